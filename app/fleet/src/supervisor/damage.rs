//! Replaces a damaged database, and tells the next supervisor of that.

use std::fs;
use std::os::unix::process::CommandExt;

use anyhow::Context;
use bridgeview_api::Home;
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};
use bridgeview_store::{Error, Store};

fn note(home: &Home) -> std::path::PathBuf {
    home.database().with_added_extension("damage")
}

pub fn take_note(home: &Home) -> Option<String> {
    read_text(&note(home), MAX_SMALL_FILE_BYTES).ok().inspect(|_| drop(fs::remove_file(note(home))))
}

/// Becomes a new process, so that no check or merge of this one goes on. Returns only on failure.
pub fn replace_and_restart(home: &Home, cause: &Error) -> anyhow::Error {
    let replace = || {
        let kept = Store::replace_damaged(&home.database())
            .with_context(|| format!("{cause}, and cannot be replaced"))?;
        let (tasks, agents) = Store::open(&home.database())?.counts()?;
        let problem = format!(
            "{cause}. It is kept in {}. Carried over: tasks {tasks}, agents {agents}",
            kept.display()
        );
        tracing::warn!("{problem}");
        fs::write(note(home), problem)?;
        Ok(std::process::Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .exec()
            .into())
    };
    replace().unwrap_or_else(|error| error)
}

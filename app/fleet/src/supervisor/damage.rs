//! Replaces a damaged database, and tells the next supervisor of that.

use std::fs;
use std::os::unix::process::CommandExt;

use anyhow::Context;
use bridgeview_store::{Error, Store};

use crate::Home;

fn note(home: &Home) -> std::path::PathBuf {
    home.database().with_added_extension("damage")
}

pub fn take_note(home: &Home) -> Option<String> {
    fs::read_to_string(note(home)).ok().inspect(|_| drop(fs::remove_file(note(home))))
}

/// Becomes a new process, so that no check or merge of this one goes on. Returns only on failure.
pub fn mend_and_restart(home: &Home, cause: &Error) -> anyhow::Error {
    let mend = || {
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
    mend().unwrap_or_else(|error| error)
}

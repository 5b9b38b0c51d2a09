//! A hook or an `ask` that waits for a person.
//!
//! The waiter listens and the supervisor connects. So a question outlives any number of
//! supervisors, and a closed connection tells the supervisor that the waiter has gone.

use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, Result};
use bridgeview_api::Home;
use bridgeview_providers::record::{Body, Record};
use bridgeview_store::AgentId;
use bridgeview_terminal::socket;
use serde::{Deserialize, Serialize};

use crate::spool;

/// The answer sent to a waiter, as one line of JSON. Fields may only be added, because the waiter may be from
/// an older build.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub version: u32,
    /// The text that the waiter prints.
    pub output: String,
    /// Why an `ask` got no answer.
    pub refusal: Option<String>,
}

/// Spools the record that `body` makes from the waiter's key, and blocks until a verdict comes
/// or the pane ends.
pub fn wait(home: &Home, agent: &AgentId, launch: u32, body: impl FnOnce(String) -> Body) -> Result<Verdict> {
    let key = uuid::Uuid::new_v4().simple().to_string();
    let path = home.waiters().join(&key);
    // Bind under a temporary name and rename the socket once it is listening, because the supervisor treats a
    // refused connection as a dead waiter.
    let draft = home.waiters().join(format!(".{key}"));
    let listener =
        socket::bind(&draft).and_then(|listener| std::fs::rename(&draft, &path).map(|()| listener));
    let listener = listener.with_context(|| format!("cannot listen at {}", path.display()))?;
    spool::write(home, &Record::new(agent, launch, body(key)))
        .inspect_err(|_| drop(std::fs::remove_file(&path)))?;

    let (sender, outcome) = mpsc::channel();
    let pane = home.pane(agent, launch);
    let ended = sender.clone();
    std::thread::spawn(move || {
        pane.lock().wait_until_free();
        ended.send(None)
    });
    std::thread::spawn(move || {
        let verdict = listener.incoming().map_while(Result::ok).find_map(|stream| {
            let mut line = String::new();
            BufReader::new(&stream).read_line(&mut line).ok()?;
            serde_json::from_str(&line).ok()
        });
        sender.send(verdict)
    });
    let verdict = outcome.recv().ok().flatten();
    // Ignore a failure, because the supervisor may have removed the socket already.
    let _ = std::fs::remove_file(path);
    verdict.context("the pane ended before an answer came")
}

/// Returns `None` if the waiter has exited. An error is a temporary failure, and the waiter may still be
/// alive.
pub fn connect(path: &Path) -> Result<Option<UnixStream>> {
    match socket::connect(path) {
        Ok(stream) => Ok(Some(stream)),
        Err(error)
            if bridgeview_terminal::is_resource_exhaustion(&error)
                || error.kind() == ErrorKind::Interrupted =>
        {
            Err(error.into())
        }
        Err(_) => Ok(None),
    }
}

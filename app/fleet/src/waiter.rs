//! A hook or an `ask` that waits for a person.
//!
//! The waiter listens and the supervisor connects. So a question outlives any number of
//! supervisors, and a closed connection tells the supervisor that the waiter has gone.

use std::io::{BufRead, BufReader};
use std::sync::mpsc;

use anyhow::{Context, Result};
use bridgeview_terminal::socket;
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::spool::{Body, Record};

/// One line of JSON. It only ever gains fields.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub version: u32,
    /// For the waiter to print.
    pub output: String,
    /// Why an `ask` got no answer.
    pub refusal: Option<String>,
}

/// Spools the record that `body` makes from the waiter's key, and blocks until a verdict comes
/// or the pane ends.
pub fn wait(home: &Home, agent: &str, launch: u32, body: impl FnOnce(String) -> Body) -> Result<Verdict> {
    let key = uuid::Uuid::new_v4().simple().to_string();
    let path = home.waiters().join(&key);
    let listener = socket::bind(&path).with_context(|| format!("cannot listen at {}", path.display()))?;
    Record::new(agent, launch, body(key)).spool(home).inspect_err(|_| drop(std::fs::remove_file(&path)))?;

    let (sender, outcome) = mpsc::channel();
    let (pane, ended) = (home.pane(agent, launch), sender.clone());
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
    let _ = std::fs::remove_file(path);
    verdict.context("the pane ended before an answer came")
}

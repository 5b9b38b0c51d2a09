//! Other machines, and tmux sessions that are shown in a pane.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Question, Stage};

const LONGEST_NAME: usize = 30;
/// A host's decisions and prompts are numbered from its own number times this.
const NUMBERS: i64 = 1_000_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Counts from 1, and is never used again.
    pub number: i64,
    pub name: String,
    /// As `ssh` takes it.
    pub destination: String,
    /// Where `bridgeview` is there, if not on the PATH.
    pub program: Option<String>,
}

impl Host {
    pub fn check(&self) -> Result<(), String> {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let is_odd = |character: char| character.is_whitespace() || character.is_control();
        if !(1..=LONGEST_NAME).contains(&self.name.len()) || !self.name.chars().all(is_plain) {
            Err(format!("a host's name is 1 to {LONGEST_NAME} letters, digits, dots, dashes or underscores"))
        } else if self.destination.is_empty()
            || self.destination.starts_with('-')
            || self.destination.contains(is_odd)
        {
            Err("the destination is one word, such as me@box, ssh://me@box:2222 or a Host of your ssh config; options go in that config".into())
        } else if self
            .program
            .as_ref()
            .is_some_and(|path| path.is_empty() || path.starts_with('-') || path.contains(char::is_control))
        {
            Err("the program is the path of bridgeview on that machine".into())
        } else {
            Ok(())
        }
    }

    pub fn qualify_number(&self, number: i64) -> i64 {
        self.number * NUMBERS + number
    }

    /// The number as the host knows it, if it is one of this host's.
    pub fn own_number(&self, number: i64) -> Option<i64> {
        (number / NUMBERS == self.number).then_some(number % NUMBERS)
    }

    pub fn is_qualified(number: i64) -> bool {
        number >= NUMBERS
    }
}

/// Stored as JSON, so fields only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TmuxSession {
    pub name: String,
    /// tmux's own, such as `$3`.
    pub id: String,
    pub socket: String,
    pub created_at: Timestamp,
    pub cwd: String,
    /// The first process of each of its panes.
    pub pids: Vec<u32>,
    /// Of the agent CLI that runs in it.
    pub kind: Option<String>,
    /// The agent whose pane shows it.
    pub agent: Option<String>,
    pub host: Option<String>,
    #[serde(flatten)]
    pub report: TmuxReport,
}

/// How the agent in a tmux session stands, by JAT's files and its CLI's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TmuxReport {
    pub stage: Option<Stage>,
    pub note: Option<String>,
    /// JAT's.
    pub task: Option<String>,
    pub title: Option<String>,
    pub questions: Vec<Question>,
    pub asked_at: Option<Timestamp>,
}

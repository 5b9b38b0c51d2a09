//! Other machines.

use serde::{Deserialize, Serialize};

use crate::DecisionId;

const MAX_NAME_BYTES: usize = 30;
/// The command line offsets a host's decision numbers by the host's number times this.
pub(crate) const NUMBERS_PER_HOST: i64 = 1_000_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Host numbers start at 1 and are never reused.
    pub number: i64,
    pub name: String,
    /// The destination argument for `ssh`.
    pub destination: String,
    /// The path of `bridgeview` on the host, if it is not on the PATH.
    pub program: Option<String>,
}

impl Host {
    pub fn check(&self) -> Result<(), String> {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let is_forbidden = |character: char| character.is_whitespace() || character.is_control();
        if !(1..=MAX_NAME_BYTES).contains(&self.name.len()) || !self.name.chars().all(is_plain) {
            Err(format!(
                "a host's name is 1 to {MAX_NAME_BYTES} letters, digits, dots, dashes or underscores"
            ))
        } else if self.destination.is_empty()
            || self.destination.starts_with('-')
            || self.destination.contains(is_forbidden)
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

    /// The number by which the command line shows and takes one of this host's decisions.
    pub fn shown_number(&self, id: &DecisionId) -> DecisionId {
        (self.number * NUMBERS_PER_HOST + id.number()).into()
    }

    /// The inverse of `shown_number`. Returns None if the number belongs to another host.
    pub fn own_number(&self, shown: &DecisionId) -> Option<DecisionId> {
        (shown.number() / NUMBERS_PER_HOST == self.number).then(|| (shown.number() % NUMBERS_PER_HOST).into())
    }

    pub fn is_shown_number(id: &DecisionId) -> bool {
        id.number() >= NUMBERS_PER_HOST
    }
}

//! Other machines.

use serde::{Deserialize, Serialize};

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

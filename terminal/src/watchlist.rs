//! The patterns that a holder looks for on its screen.

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pattern {
    pub name: String,
    pub regex: String,
    pub in_title: bool,
    /// Enter is not pressed after a prompt while this pattern matches.
    pub is_dialog: bool,
    /// None for a pattern that says nothing about a turn.
    pub shows: Option<Shows>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shows {
    Readiness,
    Work,
}

impl Pattern {
    pub fn compile(regex: &str) -> Result<Regex, regex::Error> {
        RegexBuilder::new(regex).multi_line(true).build()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watchlist {
    pub patterns: Vec<Pattern>,
    pub follows_output: bool,
}

//! What a transcript shows, picked out by position and by wording. Each list has the weightiest first.

use std::collections::HashSet;
use std::sync::LazyLock;

use bridgeview_store::history::{Entry, Role, Transcript};
use regex::Regex;

use super::briefing::without_background;
use super::secrets::mask;
use crate::text::abridged;

const DECIDED: &str = r"(?i)\b(?:decided|decision|chose|opted|settled on|going with|(?:will|we'll|i'll|let's) use|instead of|rather than|because|root cause|turned out|must not|do not|don't|never)\b";
const LEFT: &str = r"(?i)\b(?:todo|next steps?|next,|remaining|remains?|not yet|still (?:needs?|fails?|failing|to|open)|left to|follow-up|blocked|could not|couldn't|unable to)\b|\[ \]|\?$";
const BRIEF: usize = 300;
const FULL: usize = 2000;

#[derive(Default)]
pub struct Evidence {
    pub goal: Vec<String>,
    pub done: Vec<String>,
    pub decisions: Vec<String>,
    pub files: Vec<String>,
    pub commands: Vec<String>,
    pub open: Vec<String>,
    pub screen: Vec<String>,
}

/// Masked first, because the cut could leave a secret that no longer looks like one.
fn quote(text: &str, bytes: usize) -> String {
    abridged(&mask(text), bytes).into()
}

fn code(text: &str) -> String {
    let text = quote(text, BRIEF).replace('\n', " ⏎ ");
    if text.contains('`') { format!("`` {text} ``") } else { format!("`{text}`") }
}

/// Newest first, outside code blocks.
fn sentences<'a>(entries: impl DoubleEndedIterator<Item = &'a Entry>, pattern: &Regex) -> Vec<String> {
    const MOST: usize = 12;
    let of = |entry: &Entry| {
        let text = mask(without_background(&entry.text));
        let prose =
            text.split("```").step_by(2).flat_map(str::lines).flat_map(|line| line.split_inclusive(". "));
        let bare = prose.map(|sentence| sentence.trim().trim_start_matches(['-', '*', '#', ' ']));
        Vec::from_iter(
            bare.filter(|sentence| pattern.is_match(sentence)).map(|sentence| quote(sentence, BRIEF)),
        )
    };
    let mut seen = HashSet::new();
    entries.rev().flat_map(of).filter(|sentence| seen.insert(sentence.clone())).take(MOST).collect()
}

impl Evidence {
    pub fn of(transcript: &Transcript) -> Self {
        const RECENT: usize = 6;
        static PATTERNS: LazyLock<[Regex; 2]> =
            LazyLock::new(|| [DECIDED, LEFT].map(|words| Regex::new(words).expect("the words are tested")));
        let entries = &transcript.entries;
        let said =
            Vec::from_iter(entries.iter().filter(|entry| matches!(entry.role, Role::User | Role::Assistant)));
        let mut prompts = said.iter().filter(|entry| entry.role == Role::User);
        let mut evidence = Self::default();
        evidence.goal.extend(prompts.next().map(|first| quote(&first.text, FULL)));
        let later = prompts.rev().take(RECENT).map(|prompt| quote(without_background(&prompt.text), BRIEF));
        evidence.goal.extend(later.enumerate().map(|(age, text)| {
            format!("{}: {text}", if age == 0 { "Latest request" } else { "Before that" })
        }));

        let turns = said.chunk_by(|_, next| next.role != Role::User);
        let endings = Vec::from_iter(
            turns.filter_map(|turn| turn.last().copied()).filter(|last| last.role == Role::Assistant),
        );
        let replies = endings.iter().rev().take(RECENT).enumerate();
        evidence.done =
            replies.map(|(age, reply)| quote(&reply.text, if age == 0 { FULL } else { BRIEF })).collect();
        evidence.decisions = sentences(said.iter().copied(), &PATTERNS[0]);
        evidence.files = transcript.files.iter().map(|file| code(file)).collect();
        evidence.take_commands(entries);
        match entries.last() {
            Some(last) if last.role == Role::Note => {
                evidence.open.push(format!("It ended with: {}", quote(&last.text, BRIEF)))
            }
            Some(last) if last.role != Role::Assistant => {
                evidence.open.push("The latest request was not finished.".into())
            }
            _ => {}
        }
        evidence
            .open
            .extend(sentences(endings[endings.len().saturating_sub(2)..].iter().copied(), &PATTERNS[1]));
        evidence
    }

    /// Each by its last run, and those that failed then before the others.
    fn take_commands(&mut self, entries: &[Entry]) {
        const MOST: usize = 20;
        let runs = entries
            .iter()
            .rev()
            .filter_map(|entry| Some((&entry.text, entry.call.as_ref().filter(|call| call.is_command)?)));
        let mut seen = HashSet::new();
        let mut last_runs = Vec::from_iter(runs.clone().filter(|(command, _)| seen.insert(*command)));
        last_runs.sort_by_key(|(_, call)| call.failed != Some(true));
        for (command, call) in last_runs.into_iter().take(MOST) {
            let outcome = match call.failed {
                Some(true) if call.output.is_empty() => "failed".into(),
                Some(true) => format!("failed: {}", quote(&call.output, BRIEF)),
                Some(false)
                    if runs.clone().any(|(same, call)| same == command && call.failed == Some(true)) =>
                {
                    "failed at first, and then succeeded".into()
                }
                Some(false) => "succeeded".into(),
                None => "has no recorded outcome".into(),
            };
            self.commands.push(format!("{} {outcome}", code(command)));
            self.open.extend(
                (call.failed == Some(true) && self.open.len() < 3)
                    .then(|| format!("{} failed when it was last run.", code(command))),
            );
        }
    }

    pub fn of_screen(text: &str) -> Self {
        let lines = super::screen::lines(&mask(text));
        Self {
            screen: lines.iter().rev().map(|line| abridged(line, BRIEF).into()).collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        [&self.goal, &self.done, &self.files, &self.commands, &self.screen].iter().all(|list| list.is_empty())
    }
}

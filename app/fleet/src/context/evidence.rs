//! What a transcript shows, picked out by position and by wording. Each list has the weightiest first.

use std::collections::HashSet;
use std::sync::LazyLock;

use bridgeview_store::history::{Entry, Role, Transcript};
use regex::Regex;

use super::briefing::parts;
use super::secrets::mask;
use crate::text::abridged;

const DECIDED: &str = r"(?i)\b(?:decided|decision|chose|opted|settled on|going with|(?:will|we'll|i'll|let's) use|instead of|rather than|because|root cause|turned out|must not|do not|don't|never)\b";
const LEFT: &str = r"(?i)\b(?:todo|next steps?|next,|remaining|remains?|not yet|still (?:needs?|fails?|failing|to|open)|left to|follow-up|blocked|could not|couldn't|unable to)\b|\[ \]";
const REFUSED: [&str; 6] = [
    "user rejected",
    "user denied",
    "user doesn't want",
    "needs approval",
    "requires approval",
    "approval request failed",
];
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

/// Newest first, outside code blocks. A heading that matches stands for the list under it.
fn sentences<'a>(entries: impl DoubleEndedIterator<Item = &'a Entry>, pattern: &Regex) -> Vec<String> {
    const MOST: usize = 12;
    let of = |entry: &Entry| {
        let (text, mut found, mut is_under_one) = (mask(parts(&entry.text).0), Vec::new(), false);
        for line in
            text.split("```").step_by(2).flat_map(str::lines).map(str::trim).filter(|line| !line.is_empty())
        {
            let bare = line.trim_start_matches(['-', '*', '#', ' ']);
            if line.starts_with('#') || line.trim_end_matches('*').ends_with(':') {
                is_under_one = pattern.is_match(line);
            } else if is_under_one
                && line.starts_with(|first: char| "-*".contains(first) || first.is_ascii_digit())
            {
                found.push(quote(bare, BRIEF));
            } else {
                is_under_one = false;
                found.extend(
                    bare.split_inclusive(". ")
                        .filter(|sentence| pattern.is_match(sentence))
                        .map(|sentence| quote(sentence.trim(), BRIEF)),
                );
            }
        }
        found
    };
    let mut seen = HashSet::new();
    entries.rev().flat_map(of).filter(|sentence| seen.insert(sentence.clone())).take(MOST).collect()
}

impl Evidence {
    pub fn of(transcript: &Transcript) -> Self {
        static PATTERNS: LazyLock<[Regex; 2]> =
            LazyLock::new(|| [DECIDED, LEFT].map(|words| Regex::new(words).expect("the words are tested")));
        let (entries, mut evidence) = (&transcript.entries, Self::default());
        let said =
            Vec::from_iter(entries.iter().filter(|entry| matches!(entry.role, Role::User | Role::Assistant)));
        let prompts = Vec::from_iter(
            said.iter().filter(|entry| entry.role == Role::User).map(|prompt| parts(&prompt.text)),
        );
        let earlier = Self::of_handoff(prompts.first().map_or("", |(_, background)| background));
        let mut requests = prompts.iter().map(|(own, _)| *own).filter(|own| !own.is_empty());
        let mut earlier_goals = earlier.goal.into_iter();
        evidence
            .goal
            .extend(earlier_goals.next().or_else(|| requests.next().map(|first| quote(first, FULL))));
        let label = |age: usize| if age == 0 { "Latest request" } else { "Before that" };
        evidence.goal.extend(
            requests.rev().enumerate().map(|(age, text)| format!("{}: {}", label(age), quote(text, BRIEF))),
        );
        evidence.goal.extend(earlier_goals.map(|goal| goal.replacen(label(0), label(1), 1)));

        // What the agent said after its last tool, in each turn.
        let turns = entries.chunk_by(|_, next| next.role != Role::User);
        let ending = |turn: &[Entry]| {
            let last = turn
                .rsplit(|entry| entry.role == Role::Tool)
                .find(|run| run.iter().any(|entry| entry.role == Role::Assistant))?;
            let texts =
                last.iter().filter(|entry| entry.role == Role::Assistant).map(|entry| entry.text.as_str());
            Some(Entry { text: Vec::from_iter(texts).join("\n"), ..Entry::default() })
        };
        let endings = Vec::from_iter(turns.filter_map(ending));
        let reply = |(age, reply): (usize, &Entry)| {
            if age == 0 {
                quote(&reply.text, FULL)
            } else {
                format!("Earlier: {}", quote(&reply.text, BRIEF))
            }
        };
        evidence.done = endings.iter().rev().enumerate().map(reply).collect();
        let answer = |entry: &Entry| {
            let call = entry.call.as_ref().filter(|call| call.is_question && call.failed == Some(false))?;
            Some(format!("Asked “{}”: {}", quote(&entry.text, BRIEF), quote(&call.output, BRIEF)))
        };
        evidence.decisions = entries
            .iter()
            .rev()
            .filter_map(answer)
            .chain(sentences(said.iter().copied(), &PATTERNS[0]))
            .collect();
        evidence.files = transcript.files.iter().map(|file| code(file)).collect();
        let mut all = Vec::from_iter(entries.iter().chain(&transcript.delegated));
        all.sort_by_key(|entry| entry.at);
        evidence.take_commands(&all);
        match entries.last() {
            Some(last) if last.role == Role::Note => {
                evidence.open.push(format!("It ended with: {}", quote(&last.text, BRIEF)))
            }
            Some(last) if last.role != Role::Assistant => {
                evidence.open.push("The latest request was not finished.".into())
            }
            Some(last) if last.text.ends_with('?') => {
                evidence.open.extend(last.text.lines().next_back().map(|line| quote(line, BRIEF)))
            }
            _ => {}
        }
        evidence.open.extend(sentences(endings[endings.len().saturating_sub(2)..].iter(), &PATTERNS[1]));

        let before = |item: String| {
            format!("In an earlier session: {}", item.trim_start_matches("In an earlier session: "))
        };
        evidence
            .files
            .extend(Vec::from_iter(earlier.files.into_iter().filter(|file| !evidence.files.contains(file))));
        evidence.decisions.extend(earlier.decisions);
        for (own, earlier) in [
            (&mut evidence.done, earlier.done),
            (&mut evidence.commands, earlier.commands),
            (&mut evidence.open, earlier.open),
        ] {
            own.extend(earlier.into_iter().map(before));
        }
        evidence
    }

    /// The lists of a handoff that the session began with, so that a chain of them loses nothing.
    fn of_handoff(text: &str) -> Self {
        let mut evidence = Self::default();
        for section in mask(text).split("\n## ").skip(1) {
            let (title, body) = section.split_once('\n').unwrap_or_default();
            let list = match title {
                "Goal" => &mut evidence.goal,
                "Work done" => &mut evidence.done,
                "Decisions" => &mut evidence.decisions,
                "Files" => &mut evidence.files,
                "Commands" => &mut evidence.commands,
                "Open work" => &mut evidence.open,
                _ => continue,
            };
            let item =
                |item: &str| item.split("\n\n").next().unwrap_or_default().trim_end().replace("\n  ", "\n");
            list.extend(
                body.split("\n- ").skip(1).map(item).filter(|item| !item.ends_with(" more left out)")),
            );
        }
        evidence
    }

    /// Each by its last run, and those that failed then before the others.
    fn take_commands(&mut self, entries: &[&Entry]) {
        const MOST: usize = 20;
        let runs = entries
            .iter()
            .rev()
            .filter_map(|entry| Some((&entry.text, entry.call.as_ref().filter(|call| call.is_command)?)));
        let mut seen = HashSet::new();
        let mut last_runs = Vec::from_iter(runs.clone().filter(|(command, _)| seen.insert(*command)));
        last_runs.sort_by_key(|(_, call)| call.failed != Some(true));
        for (command, call) in last_runs.into_iter().take(MOST) {
            let was_refused = REFUSED.iter().any(|sign| call.output.to_lowercase().contains(sign));
            let outcome = match call.failed {
                Some(true) if was_refused => "was not allowed to run".into(),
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
                (call.failed == Some(true) && !was_refused && self.open.len() < 3)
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

//! What a transcript shows of a session's work. Each list has its most important items first.

use std::collections::HashSet;
use std::sync::LazyLock;

use bridgeview_providers::history::archive::ANSWER_PREFIX;
use bridgeview_store::history::{Call, Entry, Role, Todo};
use bridgeview_store::text::truncate_middle;
use regex::Regex;

use super::briefing::{CONTINUATION, split_prompt};
use super::secrets::mask;
use super::successes::Successes;
use crate::history::SessionState;
use crate::history::work::{Work, is_acknowledgement};

const REMAINING_WORK_PATTERN: &str = r"(?i)\b(?:todo|next steps?|next,|remaining|remains?|not yet|still (?:needs?|fails?|failing|to|open)|left to|follow-up|blocked|could not|couldn't|unable to)\b|\[ \]";
const REFUSAL_PHRASES: [&str; 7] = [
    "user rejected",
    "rejected by user",
    "user denied",
    "user doesn't want",
    "needs approval",
    "requires approval",
    "approval request failed",
];
const INTERRUPTED: &str = "aborted by user";
const SHORT_QUOTE_BYTES: usize = 300;
const LONG_QUOTE_BYTES: usize = 2000;
const EARLIER_REQUEST: &str = "Earlier request: ";
const EARLIER_SESSION: &str = "In an earlier session: ";
const OLDER_PLAN: &str = "The plan below was approved before the current request was made.";
const IN_PROGRESS: &str = "In progress: ";
const TO_DO: &str = "To do: ";

#[derive(Default)]
pub struct Evidence {
    /// The request's prompts, oldest first. The request, the plan, the to-dos and the summary are not
    /// abridged.
    pub request: Vec<String>,
    pub plan: Vec<String>,
    pub todos: Vec<String>,
    pub summary: Vec<String>,
    pub goal: Vec<String>,
    pub done: Vec<String>,
    pub decisions: Vec<String>,
    pub files: Vec<String>,
    pub commands: Vec<String>,
    pub open: Vec<String>,
    pub screen: Vec<String>,
}

/// Masks before abridging, because a truncated secret might no longer match its pattern.
fn quote(text: &str, bytes: usize) -> String {
    truncate_middle(&mask(text), bytes).into()
}

fn code(text: &str) -> String {
    let text = quote(text, SHORT_QUOTE_BYTES).replace('\n', " ⏎ ");
    if text.contains('`') { format!("`` {text} ``") } else { format!("`{text}`") }
}

/// The sentences outside code blocks that describe remaining work. A matching heading selects the list under
/// it.
fn remaining_work(reply: &str) -> Vec<String> {
    const MAX_SENTENCES: usize = 12;
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(REMAINING_WORK_PATTERN).expect("the words are tested"));
    let text = mask(reply);
    let mut found = Vec::new();
    let mut is_under_matching_heading = false;
    for line in
        text.split("```").step_by(2).flat_map(str::lines).map(str::trim).filter(|line| !line.is_empty())
    {
        let bare = line.trim_start_matches(['-', '*', '#', ' ']);
        if line.starts_with('#') || line.trim_end_matches('*').ends_with(':') {
            is_under_matching_heading = PATTERN.is_match(line);
        } else if is_under_matching_heading
            && line.starts_with(|first: char| "-*".contains(first) || first.is_ascii_digit())
        {
            found.push(quote(bare, SHORT_QUOTE_BYTES));
        } else {
            is_under_matching_heading = false;
            found.extend(
                bare.split_inclusive(". ")
                    .filter(|sentence| PATTERN.is_match(sentence))
                    .map(|sentence| quote(sentence.trim(), SHORT_QUOTE_BYTES)),
            );
        }
    }
    let mut seen = HashSet::new();
    found.into_iter().filter(|sentence| seen.insert(sentence.clone())).take(MAX_SENTENCES).collect()
}

/// What the agent said after its last tool, in each turn.
fn final_replies(entries: &[Entry]) -> Vec<String> {
    let ending = |turn: &[Entry]| {
        let last = turn
            .rsplit(|entry| entry.role == Role::Tool)
            .find(|run| run.iter().any(|entry| entry.role == Role::Assistant))?;
        let texts =
            last.iter().filter(|entry| entry.role == Role::Assistant).map(|entry| entry.text.as_str());
        Some(Vec::from_iter(texts).join("\n"))
    };
    entries.chunk_by(|_, next| next.role != Role::User).filter_map(ending).collect()
}

/// The user's answer in a question dialog, if the entry is one. Nothing else is known to be a decision.
fn decision(entry: &Entry) -> Option<String> {
    if entry.role == Role::User {
        return entry.text.starts_with(ANSWER_PREFIX).then(|| quote(&entry.text, 2 * SHORT_QUOTE_BYTES));
    }
    let call = entry.call.as_ref().filter(|call| call.is_question && call.failed == Some(false))?;
    Some(format!(
        "{ANSWER_PREFIX}{}”: {}",
        quote(&entry.text, SHORT_QUOTE_BYTES),
        quote(&call.output, SHORT_QUOTE_BYTES)
    ))
}

fn was_refused(call: &Call) -> bool {
    REFUSAL_PHRASES.iter().any(|sign| call.output.to_lowercase().contains(sign))
}

fn was_interrupted(call: &Call) -> bool {
    call.output.trim_end().ends_with(INTERRUPTED)
}

/// Whether a failed call says nothing about its command, because the user refused or stopped it.
pub fn was_not_run(call: &Call) -> bool {
    call.failed == Some(true) && (was_refused(call) || was_interrupted(call))
}

fn open_todo(todo: &Todo) -> Option<String> {
    let label = match todo.status.as_str() {
        "completed" | "cancelled" | "deleted" => return None,
        "in_progress" => IN_PROGRESS,
        _ => TO_DO,
    };
    (!todo.text.is_empty()).then(|| format!("{label}{}", mask(&todo.text)))
}

fn unabridged(text: &str) -> Vec<String> {
    Vec::from_iter((!text.trim().is_empty()).then(|| mask(text)))
}

impl Evidence {
    pub fn of(state: &SessionState) -> Self {
        let SessionState { transcript, work, .. } = state;
        let entries = &transcript.entries;
        let first_prompt = work.first_prompt.as_deref().unwrap_or_default();
        let mut earlier = Self::from_handoff(split_prompt(first_prompt).1);
        let mut evidence = Self::default();
        evidence.collect_request(work, &mut earlier);
        evidence.collect_goal(entries, work, &mut earlier);
        evidence.collect_notes(work, &mut earlier);

        let endings = final_replies(entries);
        let reply = |(age, reply): (usize, &String)| {
            if age == 0 {
                quote(reply, LONG_QUOTE_BYTES)
            } else {
                format!("Earlier: {}", quote(reply, SHORT_QUOTE_BYTES))
            }
        };
        evidence.done = endings.iter().rev().enumerate().map(reply).collect();
        evidence.decisions = entries.iter().rev().filter_map(decision).chain(earlier.decisions).collect();
        evidence.files = transcript.files.iter().map(|file| code(file)).collect();
        earlier.files.retain(|file| !evidence.files.contains(file));
        evidence.files.extend(earlier.files);
        let mut all = Vec::from_iter(entries.iter().chain(&transcript.delegated));
        all.sort_by_key(|entry| entry.at);
        let successes = evidence.collect_commands(&all);
        evidence.collect_ending(entries, work);
        // Only the last reply is used, because a later turn may have done what an earlier reply left open.
        evidence.open.extend(endings.last().into_iter().flat_map(|reply| remaining_work(reply)));

        let is_fixed = |item: &str| {
            let failure = item.strip_prefix('`').and_then(|rest| rest.split_once("` failed"));
            failure.is_some_and(|(command, _)| successes.cover(command))
        };
        for (own, earlier) in [
            (&mut evidence.done, earlier.done),
            (&mut evidence.commands, earlier.commands),
            (&mut evidence.open, earlier.open),
        ] {
            let items = earlier.iter().map(|item| item.trim_start_matches(EARLIER_SESSION));
            own.extend(items.filter(|item| !is_fixed(item)).map(|item| format!("{EARLIER_SESSION}{item}")));
        }
        evidence
    }

    /// A session that was told to pick up a handoff has that handoff's request, until it gets another.
    fn collect_request(&mut self, work: &Work, earlier: &mut Self) {
        for prompt in &work.request {
            let own = mask(split_prompt(&prompt.text).0);
            match &prompt.question {
                _ if own.is_empty() => {}
                Some(question) => {
                    self.request.push(format!("Then, asked “{}”: {own}", quote(question, SHORT_QUOTE_BYTES)))
                }
                None if self.request.is_empty() => self.request.push(own),
                None => self.request.push(format!("Then: {own}")),
            }
            if prompt.text.contains(CONTINUATION) {
                earlier.request.retain(|item| !self.request.contains(item));
                self.request.append(&mut earlier.request);
            }
        }
    }

    /// The first request, and then those between it and the current one, newest first.
    fn collect_goal(&mut self, entries: &[Entry], work: &Work, earlier: &mut Self) {
        // A long entry is abridged, so prompts are compared by their start and end.
        let current: HashSet<_> =
            work.request.iter().map(|prompt| truncate_middle(&prompt.text, LONG_QUOTE_BYTES)).collect();
        let mut requests = entries
            .iter()
            .filter(|entry| entry.role == Role::User)
            .map(|entry| {
                (
                    split_prompt(&entry.text).0,
                    current.contains(&truncate_middle(&entry.text, LONG_QUOTE_BYTES)),
                )
            })
            .filter(|(own, _)| !own.is_empty());
        let mut earlier_goals = std::mem::take(&mut earlier.goal).into_iter();
        self.goal.extend(earlier_goals.next().or_else(|| {
            let (first, is_current) = requests.next()?;
            Some(quote(first, if is_current { SHORT_QUOTE_BYTES } else { LONG_QUOTE_BYTES }))
        }));
        let own = requests
            .rev()
            .filter(|(own, is_current)| !is_current && !is_acknowledgement(own))
            .map(|(own, _)| own);
        let between = own.chain(earlier.request.iter().map(String::as_str));
        for (age, text) in between.enumerate() {
            self.goal.push(format!(
                "{EARLIER_REQUEST}{}",
                quote(text, if age == 0 { LONG_QUOTE_BYTES } else { SHORT_QUOTE_BYTES })
            ));
        }
        self.goal.extend(earlier_goals.map(|goal| goal.replacen("Latest request: ", EARLIER_REQUEST, 1)));
    }

    /// Collects the plan, the to-dos and the summary. Those of a handoff apply until the session writes its
    /// own.
    fn collect_notes(&mut self, work: &Work, earlier: &mut Self) {
        if work.first_prompt.as_ref().is_some_and(|first_prompt| first_prompt.contains(CONTINUATION)) {
            self.plan = std::mem::take(&mut earlier.plan);
            self.todos = std::mem::take(&mut earlier.todos);
            self.summary = std::mem::take(&mut earlier.summary);
        }
        let mut is_plan_older = work.request.iter().all(|prompt| !prompt.text.contains(CONTINUATION));
        if !work.plan.is_empty() {
            self.plan = unabridged(&work.plan);
            is_plan_older = work.is_plan_older;
        }
        if is_plan_older && self.plan.first().is_some_and(|first| first != OLDER_PLAN) {
            self.plan.insert(0, OLDER_PLAN.into());
        }
        if let Some(todos) = &work.todos {
            self.todos = todos.iter().filter_map(open_todo).collect();
        }
        if !work.summary.is_empty() {
            self.summary = unabridged(&work.summary);
        }
    }

    fn collect_ending(&mut self, entries: &[Entry], work: &Work) {
        let Some(last) = entries.last() else { return };
        let is_summary = !work.summary.is_empty() && last.text == work.summary;
        if last.role == Role::Note && !is_summary && !last.text.starts_with(['/', '!']) {
            self.open.push(format!("It ended with: {}", quote(&last.text, SHORT_QUOTE_BYTES)));
        } else if work.is_unfinished {
            self.open.push("The current request was not finished.".into());
        } else if last.role == Role::Assistant && last.text.ends_with('?') {
            self.open.extend(last.text.lines().next_back().map(|line| quote(line, SHORT_QUOTE_BYTES)));
        }
    }

    /// Parses the handoff that the session began with, so that a chain of handoffs loses nothing.
    fn from_handoff(text: &str) -> Self {
        let mut evidence = Self::default();
        for section in mask(text).split("\n## ").skip(1) {
            let (title, body) = section.split_once('\n').unwrap_or_default();
            let list = match title {
                "Goal" => &mut evidence.goal,
                "Current request" => &mut evidence.request,
                "Approved plan" => &mut evidence.plan,
                "Latest summary" => &mut evidence.summary,
                "Work done" => &mut evidence.done,
                "Decisions" => &mut evidence.decisions,
                "Files" => &mut evidence.files,
                "Commands" => &mut evidence.commands,
                "Open work" => &mut evidence.open,
                _ => continue,
            };
            let item = |item: &str| {
                item.split("\n\nFrom source ").next().unwrap_or_default().trim_end().replace("\n  ", "\n")
            };
            list.extend(
                body.split("\n- ").skip(1).map(item).filter(|item| !item.ends_with(" more left out)")),
            );
        }
        let todos =
            evidence.open.extract_if(.., |item| item.starts_with(IN_PROGRESS) || item.starts_with(TO_DO));
        evidence.todos = todos.collect();
        evidence
    }

    /// Lists each command by its last run, failures first. A failure that a later success covers is left out.
    fn collect_commands<'a>(&mut self, entries: &[&'a Entry]) -> Successes<'a> {
        const MAX_COMMANDS: usize = 20;
        let mut successes = Successes::default();
        let mut seen = HashSet::new();
        let mut last_runs = Vec::new();
        for &entry in entries.iter().rev() {
            let Some(call) = entry.call.as_ref().filter(|call| call.is_command) else { continue };
            let command = entry.text.as_str();
            if seen.insert(command) && !(call.failed == Some(true) && successes.cover(command)) {
                last_runs.push((command, call));
            }
            if call.has_succeeded() {
                successes.add(command);
            }
        }
        last_runs.sort_by_key(|(_, call)| call.failed != Some(true));
        for (command, call) in last_runs.into_iter().take(MAX_COMMANDS) {
            let outcome = match call.failed {
                Some(true) if was_interrupted(call) => "was stopped by the user".into(),
                Some(true) if was_refused(call) => "was not allowed to run".into(),
                Some(true) if call.output.is_empty() => "failed".into(),
                Some(true) => format!("failed: {}", quote(&call.output, SHORT_QUOTE_BYTES)),
                _ if call.has_succeeded() => "succeeded".into(),
                _ => "has no recorded outcome".into(),
            };
            self.commands.push(format!("{} {outcome}", code(command)));
            if call.failed == Some(true) && !was_not_run(call) && self.open.len() < 3 {
                self.open.push(format!("{} failed when it was last run.", code(command)));
            }
        }
        successes
    }

    pub fn from_screen(text: &str) -> Self {
        let lines = super::screen::lines(&mask(text));
        Self {
            screen: lines.iter().rev().map(|line| truncate_middle(line, SHORT_QUOTE_BYTES).into()).collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        [&self.goal, &self.request, &self.summary, &self.done, &self.files, &self.commands, &self.screen]
            .iter()
            .all(|list| list.is_empty())
    }
}

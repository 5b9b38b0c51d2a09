//! Where a session's work stands: the current request, the plan, the to-dos and the latest summary.
//!
//! This state is kept apart from the transcript's entries, which are limited in length and number.

use std::collections::HashMap;

use bridgeview_providers::history::archive::{ANSWER_PREFIX, INTERRUPTED};
use bridgeview_store::history::{Entry, Record, Role, Todo, WorkUpdate};

const MAX_PROMPTS: usize = 32;
const MAX_TODOS: usize = 1000;
/// A longer reply to a question is a request of its own.
const MAX_ANSWER_BYTES: usize = 200;
/// One word of this length or less says too little to be a request, in any language.
const MAX_BARE_WORD_BYTES: usize = 12;
/// A prompt of only these words agrees with what the agent proposed.
const AGREEMENT_WORDS: &str = "ahead and approve approved continue do fine go good great implement it lgtm looks now \
    ok okay on plan please proceed sounds sure that the this with y yeah yep yes";
/// A prompt that also has these words still asks for nothing new.
const RESUME_WORDS: &str =
    "again carry finish from going keep left off resume retry thank thanks try where you";

pub(crate) struct Prompt {
    pub text: String,
    /// The agent's question that this prompt answers.
    pub question: Option<String>,
}

#[derive(Default)]
pub(crate) struct Work {
    /// The session's first prompt, unabridged.
    pub first_prompt: Option<String>,
    /// The current request, and then each prompt that added to it.
    pub request: Vec<Prompt>,
    /// The last turn did not end with a reply.
    pub is_unfinished: bool,
    pub plan: String,
    /// The plan was approved before the current request was made.
    pub is_plan_older: bool,
    /// None if the session never wrote a list.
    pub todos: Option<Vec<Todo>>,
    pub summary: String,
    proposal: String,
    /// No prompt has followed the proposal yet.
    is_proposal_open: bool,
    question: Option<String>,
    /// The updates that wait for their tool call's outcome, by call id.
    pending: HashMap<String, WorkUpdate>,
}

fn has_only_words(prompt: &str, lists: &[&str]) -> bool {
    let is_listed = |word: &str| {
        lists.iter().flat_map(|list| list.split(' ')).any(|listed| listed.eq_ignore_ascii_case(word))
    };
    prompt.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).all(is_listed)
}

/// Whether a prompt such as "continue" or "yes" has no meaning without the one before it.
fn is_follow_up(prompt: &str) -> bool {
    let is_bare_word = prompt.len() <= MAX_BARE_WORD_BYTES && !prompt.contains([' ', '/']);
    is_bare_word || is_acknowledgement(prompt)
}

/// Whether the prompt only answers, agrees or says to continue. Unlike a bare word, which may be "Refactor",
/// such a prompt can be left out.
pub(crate) fn is_acknowledgement(prompt: &str) -> bool {
    prompt.starts_with(ANSWER_PREFIX) || has_only_words(prompt, &[AGREEMENT_WORDS, RESUME_WORDS])
}

impl Work {
    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Entry(entry) => self.record_entry(entry),
            Record::Work { call: None, update } => self.apply(update.clone()),
            Record::Work { call: Some(call), update } => {
                self.pending.insert(call.clone(), update.clone());
            }
            Record::Outcome { call, failed, .. } => {
                if let Some(update) = self.pending.remove(call).filter(|_| !failed) {
                    self.apply(update);
                }
            }
            Record::Spent { .. } | Record::Rewound(_) => {}
        }
    }

    fn record_entry(&mut self, entry: &Entry) {
        match entry.role {
            Role::User => self.record_prompt(&entry.text),
            Role::Assistant => {
                self.is_unfinished = false;
                self.question =
                    entry.text.lines().next_back().filter(|line| line.ends_with('?')).map(Into::into);
            }
            Role::Tool => {
                self.is_unfinished = true;
                self.question = None;
            }
            Role::Note => self.is_unfinished |= entry.text == INTERRUPTED,
        }
    }

    fn record_prompt(&mut self, text: &str) {
        self.first_prompt.get_or_insert_with(|| text.into());
        let question = self.question.take().filter(|_| text.len() <= MAX_ANSWER_BYTES);
        if !self.is_unfinished && question.is_none() && !is_follow_up(text) {
            self.request.clear();
            self.is_plan_older = true;
        }
        if self.request.last().is_none_or(|last| last.text != text || question.is_some()) {
            self.request.push(Prompt { text: text.into(), question });
        }
        if self.request.len() > MAX_PROMPTS {
            let follow_up = self.request.iter().skip(1).position(|prompt| is_follow_up(&prompt.text));
            self.request.remove(1 + follow_up.unwrap_or(0));
        }
        self.is_unfinished = true;

        let agrees = text.contains(char::is_alphabetic)
            && !text.contains('?')
            && has_only_words(text, &[AGREEMENT_WORDS]);
        let names_the_plan = text.to_lowercase().starts_with("implement the plan");
        let is_next = std::mem::take(&mut self.is_proposal_open);
        if !self.proposal.is_empty() && (names_the_plan || (is_next && agrees)) {
            let plan = std::mem::take(&mut self.proposal);
            self.apply(WorkUpdate::ApprovedPlan(plan));
        }
    }

    fn apply(&mut self, update: WorkUpdate) {
        match update {
            WorkUpdate::ProposedPlan(plan) => {
                self.proposal = plan;
                self.is_proposal_open = true;
            }
            WorkUpdate::ApprovedPlan(plan) => {
                self.plan = plan;
                self.is_plan_older = false;
                self.proposal.clear();
            }
            WorkUpdate::Todos(todos) => self.todos = Some(todos),
            WorkUpdate::Todo(change) => self.change_todo(change),
            WorkUpdate::Summary(summary) => self.summary = summary,
        }
    }

    fn change_todo(&mut self, change: Todo) {
        let todos = self.todos.get_or_insert_default();
        let Some(todo) = todos.iter_mut().find(|todo| todo.id == change.id) else {
            todos.push(change);
            todos.drain(..todos.len().saturating_sub(MAX_TODOS));
            return;
        };
        if !change.text.is_empty() {
            todo.text = change.text;
        }
        if !change.status.is_empty() {
            todo.status = change.status;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry_record(role: Role, text: &str) -> Record {
        Record::Entry(Entry { role, text: text.into(), ..Entry::default() })
    }

    fn work_after(records: &[Record]) -> Work {
        let mut work = Work::default();
        records.iter().for_each(|record| work.record(record));
        work
    }

    #[test]
    fn a_follow_up_adds_to_the_request_and_a_new_request_replaces_it() {
        for (ending, prompt, is_added) in [
            (entry_record(Role::Assistant, "Half done."), "Please continue.", true),
            (entry_record(Role::Assistant, "Half done."), "weiter", true),
            (entry_record(Role::Assistant, "Which database?"), "Use the old Postgres", true),
            (entry_record(Role::Tool, "make"), "Leave the tests alone", true),
            (entry_record(Role::Assistant, "Done."), "Write the docs", false),
            (entry_record(Role::Assistant, "Done."), "/review", false),
        ] {
            let work = work_after(&[
                entry_record(Role::User, "Build the export"),
                ending,
                entry_record(Role::User, prompt),
            ]);
            let texts = Vec::from_iter(work.request.iter().map(|prompt| prompt.text.as_str()));
            let expected = if is_added { vec!["Build the export", prompt] } else { vec![prompt] };
            assert_eq!(texts, expected);
        }
    }

    #[test]
    fn a_proposed_plan_counts_only_once_the_user_agrees_to_it() {
        for (prompts, expected) in [
            (vec![], ""),
            (vec!["Implement the plan."], "Stream rows"),
            (vec!["Yes, go ahead"], "Stream rows"),
            (vec!["no"], ""),
            (vec!["No, fix the menu first", "yes"], ""),
            (vec!["Why stream them?", "Implement the plan, with tests"], "Stream rows"),
        ] {
            let update = WorkUpdate::ProposedPlan("Stream rows".into());
            let mut records = vec![Record::Work { call: None, update }];
            records.extend(prompts.iter().map(|prompt| entry_record(Role::User, prompt)));
            assert_eq!(work_after(&records).plan, expected, "{prompts:?}");
        }
    }
}

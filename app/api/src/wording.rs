//! The words that the window and the command line share.

use bridgeview_providers::Registry;
use bridgeview_store::usage::Quota;
use bridgeview_store::{
    Agent, Decision, DecisionKind, FixAttempt, PullRequest, PullRequestState, ReviewDecision, Stage, Step,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;

const MAX_SUMMARY_CHARS: usize = 300;

pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// One line about the decision. Paths lose the agent's folder, which all of its files share.
pub fn decision_summary(folder: &str, decision: &Decision) -> String {
    let text =
        decision.text.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')).unwrap_or(&decision.text);
    let first_line =
        |text: &str| shortened(text.trim_start().lines().next().unwrap_or_default(), MAX_SUMMARY_CHARS);
    match decision.kind {
        DecisionKind::Plan => "Plan ready".into(),
        DecisionKind::Error | DecisionKind::PullRequest => {
            first_line(decision.title.as_deref().unwrap_or(text))
        }
        _ => first_line(text),
    }
}

pub fn shortened(name: &str, letters: usize) -> String {
    name.char_indices().nth(letters).map_or(name.into(), |(end, _)| format!("{}…", &name[..end]))
}

/// Formats a number compactly, such as "12.3k".
pub fn amount(number: u64) -> String {
    let unit = [(1e9, "B"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| number as f64 >= *size);
    unit.map_or(number.to_string(), |(size, name)| format!("{:.1}{name}", number as f64 / size))
}

/// A dash stands for a cost that no CLI has reported.
pub fn dollars(cost: Option<f64>) -> String {
    cost.map_or("–".into(), |cost| format!("${cost:.2}"))
}

/// Formats a length of time such as "3h 20m".
pub fn duration(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60) {
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours, minutes) => format!("{hours}h {minutes}m"),
    }
}

/// A local time within the next week, with its day unless that is today.
pub fn clock_time(at: Timestamp) -> String {
    let [at, now] = [at, Timestamp::now()].map(|time| TimeZone::system().to_datetime(time));
    at.strftime(if at.date() == now.date() { "%H:%M" } else { "%a %H:%M" }).to_string()
}

pub fn account_name(quota: &Quota) -> &str {
    let built_in = Registry::built_in().find(&quota.provider).map(|provider| provider.describe().label);
    quota.preset.as_deref().or(built_in).unwrap_or(&quota.provider)
}

/// The result of the trial merge and the check of the agent's work, in lower case.
pub fn check_status(agent: &Agent) -> Option<String> {
    let status = match agent.assessment.as_ref().map(|trial| trial.passed) {
        _ if let Some(parent) = &agent.dropped_parent => return Some(format!("parent {parent} was dropped")),
        _ if agent.has_failed_its_check() => "check failed",
        _ if agent.failure().is_some() => "cannot be merged",
        Some(Some(true)) => "check passed",
        Some(_) => "not checked",
        None if agent.stage == Stage::Review && agent.in_repository => "checking…",
        None => return None,
    };
    let attempts = agent.fix_attempt.filter(|_| agent.failure().is_some());
    let after = attempts.map(|last| format!(" after {}", count(last.number as usize, "fix", "fixes")));
    Some(format!("{status}{}", after.unwrap_or_default()))
}

/// What auto mode has sent back to the agent, while the agent works on that.
pub fn fix_status(agent: &Agent) -> Option<String> {
    let is_fixing = matches!(agent.stage, Stage::Idle | Stage::Working);
    let FixAttempt { number, step, .. } = agent.fix_attempt.filter(|last| is_fixing && !last.is_exhausted)?;
    let failure = if step == Step::Check { "check" } else { "merge" };
    Some(format!("Fixing a failed {failure}, attempt {number} of {}", FixAttempt::MAX))
}

/// How much a fact about a pull request matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Failure,
    Warning,
    Plain,
    Success,
}

/// The state, checks, review and conflicts of a pull request in lower case, the most serious first.
pub fn pull_request_facts(request: &PullRequest) -> Vec<(Tone, String)> {
    match request.state {
        PullRequestState::Merged => return vec![(Tone::Success, "merged".into())],
        PullRequestState::Closed => return vec![(Tone::Failure, "closed with no merge".into())],
        PullRequestState::Open => {}
    }
    let checks = &request.checks;
    let checks = match (checks.failed.len(), checks.pending, checks.passed) {
        (0, 0, 0) => None,
        (0, 0, _) => Some((Tone::Success, "checks passed".into())),
        (0, pending, _) => Some((Tone::Plain, format!("{} running", count(pending, "check", "checks")))),
        (failed, ..) => Some((Tone::Failure, format!("{} failed", count(failed, "check", "checks")))),
    };
    let flags = [
        (request.has_conflict, Tone::Failure, "conflict"),
        (request.review == Some(ReviewDecision::ChangesRequested), Tone::Warning, "changes requested"),
        (!request.is_reviewed(), Tone::Warning, "unreviewed commits"),
        (request.is_draft, Tone::Plain, "draft"),
        (request.is_queued, Tone::Plain, "in the merge queue"),
        (request.review == Some(ReviewDecision::Required), Tone::Plain, "needs a review"),
        (request.review == Some(ReviewDecision::Approved), Tone::Success, "approved"),
    ];
    let flags = flags.into_iter().filter(|flag| flag.0).map(|(_, tone, text)| (tone, text.into()));
    let mut facts = Vec::from_iter(checks.into_iter().chain(flags));
    facts.sort_by_key(|(tone, _)| *tone);
    if request.stale.is_some() {
        facts.insert(0, (Tone::Warning, "stale".into()));
    }
    if facts.is_empty() {
        facts.push((Tone::Plain, if request.number.is_some() { "open" } else { "pushed" }.into()));
    }
    facts
}

pub fn pull_request_status(request: &PullRequest) -> String {
    bridgeview_store::text::join(pull_request_facts(request).into_iter().map(|(_, text)| text), ", ")
}

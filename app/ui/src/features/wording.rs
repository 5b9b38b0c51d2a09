//! How states and times are put into words.

use std::collections::BTreeSet;
use std::time::Duration;

use bridgeview_api::Snapshot;
pub use bridgeview_api::wording::{amount, capitalized, count, decision_summary, shortened};
use bridgeview_api::wording::{check_status, fix_status};
use bridgeview_store::{
    Activity, Agent, Decision, DecisionKind, PromptState, Stage, Step, Task, TaskStatus, Usage,
};
use egui::{Color32, Ui};
use jiff::Timestamp;

use crate::tokens::Tokens;

const MAX_NAMES: usize = 3;

fn runs_any_command(agent: &Agent) -> bool {
    agent.kind == bridgeview_providers::ANY_COMMAND
}

pub fn stage_name(agent: &Agent) -> &'static str {
    match agent.stage {
        _ if agent.waking => "Waking",
        _ if agent.launching.is_some() => "Launching",
        Stage::Starting if runs_any_command(agent) => "No state reported",
        Stage::Starting => "Starting",
        Stage::Idle if agent.waits_for_pull_request() => "Pull request",
        Stage::Idle if agent.activity == Activity::Unknown => "Running",
        Stage::Idle if agent.interrupted => "Interrupted",
        Stage::Idle => "Idle",
        Stage::Working => "Working",
        Stage::NeedsInput => "Needs input",
        Stage::Review => "Review",
        Stage::Completing => "Completing",
        Stage::Complete => "Complete",
        Stage::Paused => "Paused",
        Stage::Stopped => "Stopped",
    }
}

/// All ages change together, on the clock's minute, so that an idle window wakes once at most.
pub fn age(ui: &Ui, since: Timestamp) -> Option<String> {
    age_in(ui, since, (60, "min"))
}

/// For an agent at rest, whose age must not wake the window every minute. It is empty for the first hour.
pub fn age_in_hours(ui: &Ui, since: Timestamp) -> String {
    age_in(ui, since, (3600, "h")).unwrap_or_default().replace(' ', "")
}

fn age_in(ui: &Ui, since: Timestamp, smallest: (u64, &str)) -> Option<String> {
    let now = Timestamp::now().as_second();
    let seconds = (now - now % 60 - since.as_second()).max(0) as u64;
    let (unit, name) =
        [(86_400, "d"), (3600, "h")].into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or(smallest);
    ui.request_repaint_after(Duration::from_secs(
        (unit - seconds % unit).next_multiple_of(60) - (now % 60) as u64,
    ));
    (seconds >= unit).then(|| format!("{} {name}", seconds / unit))
}

pub fn ago(ui: &Ui, at: Option<Timestamp>) -> String {
    at.and_then(|at| age(ui, at)).map_or("just now".into(), |age| format!("{age} ago"))
}

/// Formats an age such as "6m".
pub fn short_age(ui: &Ui, since: Timestamp) -> String {
    age(ui, since).map_or("now".into(), |age| age.replace(" min", "m").replace(' ', ""))
}

/// None if the CLI has reported no cost.
pub fn cost(usage: &Usage) -> Option<String> {
    usage.cost.filter(|cost| *cost > 0.0).map(|cost| format!("${cost:.2}"))
}

/// Formats a list such as "Ada, Bo, Cy and 2 more".
pub fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    match &names.into_iter().collect::<Vec<_>>()[..] {
        all if all.len() > MAX_NAMES => {
            format!("{} and {} more", all[..MAX_NAMES].join(", "), all.len() - MAX_NAMES)
        }
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        all => all.concat(),
    }
}

/// Describes what the agent is doing now, or how it ended.
pub fn activity_text(snapshot: &Snapshot, agent: &Agent) -> String {
    let decision = snapshot.decisions.iter().find(|decision| decision.is_awaited_by(&agent.id));
    match (agent.stage, decision, agent.exit_code) {
        _ if let Some(step) = agent.launching => step.label().into(),
        (Stage::NeedsInput, Some(decision), _) if decision.kind == DecisionKind::Error => {
            format!("Error: {}", decision.text)
        }
        (Stage::NeedsInput, Some(decision), _) => decision_summary(agent.cwd.as_str(), decision),
        (Stage::Stopped, Some(Decision { title: Some(title), .. }), _) => title.clone(),
        _ if agent.cut_off => "Cut off".into(),
        (Stage::Completing, ..) if let Some(completion) = &agent.completion => completion.step.label().into(),
        (Stage::Complete, ..)
            if let Some(outcome) =
                agent.completion.as_ref().and_then(|completion| completion.outcome.as_ref()) =>
        {
            outcome.clone()
        }
        (Stage::Complete, ..) if agent.completion.is_none() => "Closed with no merge".into(),
        (Stage::Stopped, _, None) if agent.discovered => "Ended".into(),
        (Stage::Stopped, _, None) => "Lost".into(),
        // Exit code 129 comes from the SIGHUP that stops an agent.
        (Stage::Stopped, _, Some(code)) if code != 0 && code != 129 => format!("Exited with code {code}"),
        _ if let Some(fixing) = fix_status(agent) => fixing,
        _ => agent.doing.clone().unwrap_or_else(|| stage_name(agent).into()),
    }
}

pub fn blocked_by(task: &Task) -> String {
    match &task.waits_for[..] {
        [only] => format!("Blocked by {only}"),
        all => format!("Blocked by {} tasks", all.len()),
    }
}

pub fn overlaps(agent: &Agent) -> Option<String> {
    let warnings =
        Vec::from_iter(agent.overlaps.iter().filter_map(|overlap| Some(overlap.warning()?.summary())));
    if !warnings.is_empty() {
        return Some(warnings.join(". "));
    }
    let files = BTreeSet::from_iter(agent.overlaps.iter().flat_map(|overlap| overlap.files.iter()));
    let files = names(files.into_iter().map(String::as_str));
    match &agent.overlaps[..] {
        [] => None,
        [one] => Some(format!("{} is also on {files}", one.agent)),
        all => Some(format!(
            "{} agents are also on {files}: {}",
            all.len(),
            names(all.iter().map(|it| &*it.agent))
        )),
    }
}

/// An agent that has already had a prompt is not moved to a worktree for a task.
pub fn stays_in_checkout(agent: &Agent) -> bool {
    let was_prompted = agent.last_message.is_some() || agent.interrupted || !agent.prompts.is_empty();
    agent.in_repository && agent.worktree.is_none() && was_prompted
}

/// Returns whether the agent's trial or real merge is running or queued.
pub fn can_be_cancelled(agent: &Agent) -> bool {
    match &agent.completion {
        Some(completion) => completion.is_running() && completion.step != Step::End,
        None => agent.stage == Stage::Review && agent.in_repository && agent.assessment.is_none(),
    }
}

/// Returns the summary for the agent's commit, followed by any later reply.
pub fn summary_and_reply(agent: &Agent) -> Option<String> {
    match (&agent.summary, &agent.last_message) {
        (Some(summary), Some(reply)) if summary != reply => {
            Some(format!("{summary}\n\n**Latest reply:** {reply}"))
        }
        (summary, reply) => summary.as_ref().or(reply.as_ref()).cloned(),
    }
}

/// Describes the result of the trial merge and check of the agent's work.
pub fn verdict(agent: &Agent, tokens: Tokens) -> Option<(String, Color32)> {
    let is_unmerged = agent.stage == Stage::Complete
        && agent.completion.is_none()
        && agent.worktree.as_ref().is_some_and(|worktree| worktree.exists);
    if is_unmerged {
        return Some(("closed with no merge".into(), tokens.attention()));
    }
    let color = match agent.assessment.as_ref().and_then(|trial| trial.passed) {
        _ if agent.failure().is_some() => tokens.danger(),
        Some(true) => tokens.success(),
        _ => tokens.weak(),
    };
    Some((check_status(agent)?, color))
}

/// Returns the status of the agent's oldest undelivered prompt, and whether it needs attention.
pub fn prompt_status(agent: &Agent) -> Option<(String, bool)> {
    let prompt =
        agent.prompts.iter().find(|prompt| prompt.state != PromptState::Lost).or(agent.prompts.last())?;
    let outcome = if prompt.state == PromptState::Lost { "not delivered" } else { "not confirmed" };
    let noun = if prompt.task.is_some() { "Task" } else { "Prompt" };
    let more =
        if agent.prompts.len() > 1 { format!(" (+{})", agent.prompts.len() - 1) } else { String::new() };
    Some(match (prompt.state, &prompt.reason) {
        (state, Some(reason)) if state.has_failed() => (format!("{noun} {outcome}{more}: {reason}"), true),
        (_, Some(reason)) => (format!("{noun} waits{more}: {reason}"), false),
        (_, None) => (format!("Sending the {}{more}…", noun.to_lowercase()), false),
    })
}

pub fn why_not_ready(snapshot: &Snapshot, task: &Task) -> String {
    let titles: Vec<_> = task
        .waits_for
        .iter()
        .map(|id| format!("“{}”", snapshot.task(id).map_or(id.as_str(), |other| &other.title)))
        .collect();
    match &task.agent {
        _ if task.status == TaskStatus::Closed => format!("{} is closed", task.id),
        Some(agent) => format!("{} is claimed by {agent}", task.id),
        None if titles.is_empty() => format!("{} is {}", task.id, task.status),
        None => format!("{} is blocked: it waits for {}", task.id, titles.join(", ")),
    }
}

/// Formats text such as "Added by Ada, and not accepted yet".
pub fn proposal(task: &Task) -> Option<String> {
    let proposal = task.proposal.as_ref().filter(|_| task.status != TaskStatus::Closed)?;
    Some(format!("{} by {}, and not accepted yet", capitalized(proposal.change.word()), proposal.by.name()))
}

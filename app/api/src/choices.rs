//! What can be answered to a decision. The window and the terminal queue offer the same choices.

use std::time::Duration;

use bridgeview_store::text::join;
use bridgeview_store::{Agent, Answer, Channel, Decision, DecisionKind, Question, Rule, Shortage};

use crate::requests::{ContinueAfterReset, Unstack};
use crate::wording::count;
use crate::{Command, Snapshot};

/// How long a request must be visible without moving before it can be answered.
pub const READ_DELAY: Duration = Duration::from_millis(400);

#[derive(Clone, PartialEq)]
pub enum Effect {
    Send(Answer),
    /// Sends a request that leaves the decision open.
    Request(Box<Command>),
    Pick(String),
    Tick(String),
    Confirm,
    Write,
    /// Sends the comments as a prompt, which waits until the pane's dialog has closed.
    QueueComments,
    OpenPane,
    OpenDiff,
    Continue,
    Resume,
}

pub struct Choice {
    pub digit: u8,
    pub label: String,
    pub hint: String,
    pub effect: Effect,
}

/// A permission's digits never shift, so that 2 is never "deny" on one card and "always" on the next.
/// `question` is the one that is being answered, and `comments` counts those on a plan.
pub fn choices_for(
    snapshot: &Snapshot,
    decision: &Decision,
    question: Option<&Question>,
    comments: usize,
) -> Vec<Choice> {
    let agent = snapshot.agent(&decision.agent_id);
    let choice = |digit: u8, label: &str, effect: Effect| Choice {
        digit,
        label: label.into(),
        hint: String::new(),
        effect,
    };
    let allow = |label: &str| choice(1, label, Effect::Send(Answer::Allow));
    let dismiss = || choice(3, "Dismiss", Effect::Send(Answer::Deny { reason: None }));
    let with_rule = |digit: u8, label: &str, rule: &Rule, answer: Answer| match decision.kind {
        // The rule of a plan is a permission mode, which is short.
        DecisionKind::Plan => Choice {
            hint: format!("in {}", rule.saved_in),
            ..choice(digit, &format!("{label}, {}", rule.rule), Effect::Send(answer))
        },
        _ => Choice {
            hint: format!("{}, in {}", rule.rule, rule.saved_in),
            ..choice(digit, label, Effect::Send(answer))
        },
    };
    let always = |label: &str| Some(with_rule(2, label, decision.always.as_ref()?, Answer::Always));
    let comments = Some(comments).filter(|count| *count > 0);
    let send_comments = comments.map(|number| format!("Send {}", count(number, "comment", "comments")));
    let choices = match decision.kind {
        _ if decision.channel == Channel::Pane => [
            Some(choice(1, "Answer in its terminal", Effect::OpenPane)),
            None,
            send_comments.map(|label| choice(3, &label, Effect::QueueComments)),
        ],
        _ if let Some(question) = question => return of_question(question),
        DecisionKind::Permission => {
            [Some(allow("Allow")), always("Always allow"), Some(choice(3, "Deny…", Effect::Write))]
        }
        DecisionKind::Plan => [
            Some(allow(if decision.always.is_some() { "Approve, ask before edits" } else { "Approve" })),
            always("Approve"),
            Some(match send_comments {
                Some(label) => choice(3, &label, Effect::Confirm),
                None => choice(3, "Ask for changes…", Effect::Write),
            }),
        ],
        DecisionKind::Proposal => [Some(allow("Accept")), None, Some(choice(3, "Decline…", Effect::Write))],
        DecisionKind::Error | DecisionKind::PullRequest
            if agent.is_some_and(|agent| agent.stage.is_settled()) =>
        {
            [Some(choice(1, "Resume", Effect::Resume)), None, Some(dismiss())]
        }
        DecisionKind::PullRequest => [
            Some(allow("Send it to the agent")),
            Some(choice(2, "Send it with a note…", Effect::Write)),
            Some(dismiss()),
        ],
        DecisionKind::Review if let Some(parent) = agent.and_then(|agent| agent.dropped_parent.as_ref()) => {
            let parents = join(agent.iter().flat_map(|agent| &agent.stacked_on), ", ");
            let unstack = |keeps_work| {
                Effect::Request(
                    Command::from(Unstack { agent: (&decision.agent_id).into(), keeps_work }).into(),
                )
            };
            [
                Some(choice(1, "Review changes", Effect::OpenDiff)),
                Some(choice(2, &format!("Rebase without {parent}"), unstack(false))),
                Some(choice(3, &format!("Include the work of {parents}"), unstack(true))),
            ]
        }
        DecisionKind::Review => {
            let close = if decision.task.is_some() { "Close the task" } else { "Mark as reviewed" };
            let has_diff = agent.is_some_and(|agent| agent.in_repository);
            let has_ended = agent.is_some_and(|agent| agent.stage.is_settled());
            let can_fix =
                decision.failure.is_some() && !has_ended && !agent.is_some_and(Agent::is_blocked_by_user);
            // Work in a repository is approved in the Changes tab, which shows its diff.
            let choices = [
                Some(if has_diff { choice(1, "Review changes", Effect::OpenDiff) } else { allow(close) }),
                Some(if has_ended {
                    choice(2, "Resume", Effect::Resume)
                } else {
                    choice(2, "Reply…", Effect::Write)
                }),
                can_fix.then(|| choice(3, "Send the failure", Effect::Send(Answer::Deny { reason: None }))),
                (has_diff && decision.task.is_none()).then(|| Choice { digit: 4, ..allow(close) }),
            ];
            return choices.into_iter().flatten().collect();
        }
        kind => [
            Some(allow(if kind == DecisionKind::Error { "Retry" } else { "Tell it to continue" })),
            Some(choice(2, "Reply…", Effect::Write)),
            Some(dismiss()),
        ],
    };
    let stopped = agent.filter(|_| decision.kind == DecisionKind::Error);
    let has_run_out = stopped.is_some_and(|agent| agent.short_of.is_some());
    let may_wait = decision.channel == Channel::Prompt
        && stopped.is_some_and(|agent| {
            agent.short_of == Some(Shortage::Quota) && agent.continues_at.is_none() && agent.is_running()
        });
    let after_reset = Command::from(ContinueAfterReset { decision: decision.id.clone() });
    let verb = if decision.kind == DecisionKind::Plan { "Approve" } else { "Allow, and also" };
    let suggestions =
        decision.suggestions.iter().enumerate().zip(4..=9).filter(|_| decision.channel != Channel::Pane);
    choices
        .into_iter()
        .flatten()
        .chain(
            suggestions.map(|((index, rule), digit)| with_rule(digit, verb, rule, Answer::Suggestion(index))),
        )
        .chain(has_run_out.then(|| choice(4, "Continue in another provider…", Effect::Continue)))
        .chain(may_wait.then(|| choice(5, "Continue after the reset", Effect::Request(after_reset.into()))))
        .collect()
}

fn of_question(question: &Question) -> Vec<Choice> {
    let options = question.options.iter().enumerate().map(|(index, label)| {
        let effect =
            if question.multiple { Effect::Tick(label.clone()) } else { Effect::Pick(label.clone()) };
        (label.clone(), question.descriptions.get(index).cloned().unwrap_or_default(), effect)
    });
    let write = (!question.options_only).then(|| ("Type an answer…".into(), String::new(), Effect::Write));
    let mut choices: Vec<_> = (1..=u8::MAX)
        .zip(options.chain(write))
        .map(|(digit, (label, hint, effect))| Choice { digit, label, hint, effect })
        .collect();
    choices.extend(question.multiple.then(|| Choice {
        digit: 0,
        label: "Send these".into(),
        hint: String::new(),
        effect: Effect::Confirm,
    }));
    choices
}

/// What a text that was typed in place of a choice answers. None if it has to say something, and does not.
pub fn written_answer(decision: &Decision, text: Option<String>) -> Option<Answer> {
    match decision.channel {
        Channel::Waiter | Channel::Task => Some(Answer::Deny { reason: text }),
        _ => Some(Answer::Choose(vec![vec![text?]])),
    }
}

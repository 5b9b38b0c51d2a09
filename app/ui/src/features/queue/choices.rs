//! What can be answered to a decision, and what each answer does.

use bridgeview_api::Snapshot;
use bridgeview_api::requests::{AnswerDecision, Resume};
use bridgeview_store::{Answer, Channel, Decision, DecisionId, DecisionKind, Question};
use egui::Id;

use super::QueueState;
use crate::features::wording::is_blocked_by_user;
use crate::scene::{Intent, Region, Scene};

/// How long a card must be visible without moving before it can be answered.
const READ_DELAY_SECONDS: f64 = 0.4;

/// An answer that the user is still composing.
#[derive(Default)]
pub struct Draft {
    /// The expanded card's offset in the queue. `shown` is the time since when it has been visible there.
    pub place: f32,
    pub shown: Option<f64>,
    pub has_shown_start: bool,
    /// The end of the request was visible after its start was.
    pub has_shown_end: bool,
    /// The answers to the questions before the current one.
    pub answers: Vec<Vec<String>>,
    pub ticked: Vec<String>,
    pub is_writing: bool,
    pub text: String,
    pub is_sent: bool,
    /// The other decisions that get the same answer.
    pub together: Vec<DecisionId>,
    pub is_snoozed: bool,
}

impl Draft {
    fn started_over(&self) -> Self {
        Self { together: self.together.clone(), is_snoozed: self.is_snoozed, ..Self::default() }
    }

    pub fn question<'a>(&self, decision: &'a Decision) -> Option<&'a Question> {
        decision.questions.get(self.answers.len())
    }
}

#[derive(Clone, PartialEq)]
pub enum Effect {
    Send(Answer),
    Pick(String),
    Tick(String),
    Confirm,
    Write,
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

pub fn text_field(decision: &Decision) -> Id {
    Id::unique(("answer", &decision.id))
}

/// A permission's digits never shift, so that 2 is never "deny" on one card and "always" on the next.
pub fn of(snapshot: &Snapshot, decision: &Decision, draft: &Draft) -> Vec<Choice> {
    let choice = |digit: u8, label: &str, effect: Effect| Choice {
        digit,
        label: label.into(),
        hint: String::new(),
        effect,
    };
    let allow = |label: &str| choice(1, label, Effect::Send(Answer::Allow));
    let dismiss = || choice(3, "Dismiss", Effect::Send(Answer::Deny { reason: None }));
    let always = |label: &str| {
        let hint =
            decision.always.as_ref().map(|always| format!("{}, in {}", always.rule, always.saved_in))?;
        Some(Choice { hint, ..choice(2, label, Effect::Send(Answer::Always)) })
    };
    let choices = match decision.kind {
        _ if decision.channel == Channel::Pane => {
            [Some(choice(1, "Open the pane", Effect::OpenPane)), None, None]
        }
        _ if let Some(question) = draft.question(decision) => return of_question(question),
        DecisionKind::Permission => [
            Some(allow("Allow")),
            always("Always allow"),
            Some(choice(3, "Deny with a reason…", Effect::Write)),
        ],
        DecisionKind::Plan => [
            Some(allow("Approve")),
            always("Approve, and"),
            Some(choice(3, "Ask for changes…", Effect::Write)),
        ],
        DecisionKind::Proposal => [Some(allow("Accept")), None, Some(choice(3, "Decline…", Effect::Write))],
        DecisionKind::Error
            if snapshot.agent(&decision.agent_id).is_some_and(|agent| agent.stage.is_settled()) =>
        {
            [Some(choice(1, "Resume it", Effect::Resume)), None, Some(dismiss())]
        }
        DecisionKind::Review => {
            let agent = snapshot.agent(&decision.agent_id);
            let close = if decision.task.is_some() { "Close the task" } else { "Mark as reviewed" };
            let has_diff = agent.is_some_and(|agent| agent.in_repository);
            let has_ended = agent.is_some_and(|agent| agent.stage.is_settled());
            let can_fix = decision.failure.is_some() && !has_ended && !agent.is_some_and(is_blocked_by_user);
            // Work in a repository is approved in the Review view, which shows its diff.
            let choices = [
                Some(if has_diff { choice(1, "Open the diff", Effect::OpenDiff) } else { allow(close) }),
                Some(if has_ended {
                    choice(2, "Resume it", Effect::Resume)
                } else {
                    choice(2, "Reply…", Effect::Write)
                }),
                can_fix
                    .then(|| choice(3, "Send it the failure", Effect::Send(Answer::Deny { reason: None }))),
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
    let has_run_out = decision.kind == DecisionKind::Error
        && snapshot.agent(&decision.agent_id).is_some_and(|agent| agent.short_of.is_some());
    choices
        .into_iter()
        .flatten()
        .chain(has_run_out.then(|| choice(4, "Continue in another provider…", Effect::Continue)))
        .collect()
}

fn of_question(question: &Question) -> Vec<Choice> {
    let options = question.options.iter().enumerate().map(|(index, label)| {
        let effect =
            if question.multiple { Effect::Tick(label.clone()) } else { Effect::Pick(label.clone()) };
        (label.clone(), question.descriptions.get(index).cloned().unwrap_or_default(), effect)
    });
    let write = ("Type an answer…".into(), String::new(), Effect::Write);
    let mut choices: Vec<_> = (1..=u8::MAX)
        .zip(options.chain([write]))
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

pub fn choose(scene: &mut Scene<'_, QueueState>, decision: &Decision, digit: u8, now: f64) {
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let Some(Choice { effect, .. }) = of(scene.snapshot, decision, draft)
        .into_iter()
        .find(|choice| choice.digit == digit && !draft.is_sent)
    else {
        return;
    };
    // A text field always opens, or the words typed next would be treated as commands.
    if effect != Effect::Write && !require_reading(scene, decision, now) {
        return;
    }
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    match effect {
        Effect::OpenPane => scene.intents.push(Intent::Open(decision.agent_id.clone())),
        Effect::OpenDiff => scene.intents.push(Intent::Review(decision.agent_id.clone())),
        Effect::Continue => scene.intents.push(Intent::Continue(decision.agent_id.clone())),
        Effect::Resume => scene.command(Resume { agent: (&decision.agent_id).into(), is_forced: false }),
        Effect::Write => {
            draft.is_writing = true;
            scene.state.focus.request_field(text_field(decision));
            scene.state.focus.set(Region::Queue);
            scene.own.selected = Some(decision.id.clone());
        }
        Effect::Tick(label) => {
            if draft.ticked.extract_if(.., |ticked| *ticked == label).count() == 0 {
                draft.ticked.push(label);
            }
        }
        Effect::Confirm => submit_text(scene, decision, now),
        Effect::Pick(label) => answer_question(scene, decision, Some(label)),
        Effect::Send(answer) => send(scene, decision, answer),
    }
}

/// Returns whether the request has been visible for long enough. If not, a toast says so.
fn require_reading(scene: &mut Scene<'_, QueueState>, decision: &Decision, now: f64) -> bool {
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let message = if draft.shown.is_none_or(|since| now - since < READ_DELAY_SECONDS) {
        "That card has only just appeared. Read it, then answer"
    } else if !draft.has_shown_end {
        scene.own.pages_to_scroll = if draft.has_shown_start { 1.0 } else { -1.0 };
        scene.own.selected = Some(decision.id.clone());
        "There is more to read before you answer"
    } else {
        return true;
    };
    scene.state.toast(message, false);
    false
}

pub fn start_over(scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    if !draft.is_sent && !decision.questions.is_empty() {
        *draft = draft.started_over();
    }
}

/// Handles Enter in the card's text field.
pub fn submit_text(scene: &mut Scene<'_, QueueState>, decision: &Decision, now: f64) {
    if !require_reading(scene, decision, now) {
        scene.state.focus.request_field(text_field(decision));
        return;
    }
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let text = Some(draft.text.trim().to_owned()).filter(|text| !text.is_empty());
    match text {
        _ if !decision.questions.is_empty() => answer_question(scene, decision, text),
        reason if matches!(decision.channel, Channel::Waiter | Channel::Task) => {
            send(scene, decision, Answer::Deny { reason })
        }
        Some(reply) => send(scene, decision, Answer::Choose(vec![vec![reply]])),
        None => {}
    }
}

fn answer_question(scene: &mut Scene<'_, QueueState>, decision: &Decision, last: Option<String>) {
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let chosen: Vec<_> = draft.ticked.iter().cloned().chain(last).collect();
    if chosen.is_empty() {
        return scene.state.toast("Choose at least one answer", false);
    }
    let answers = [draft.answers.clone(), vec![chosen]].concat();
    if answers.len() < decision.questions.len() {
        *draft = Draft { answers, ..draft.started_over() };
    } else {
        send(scene, decision, Answer::Choose(answers));
    }
}

fn send(scene: &mut Scene<'_, QueueState>, decision: &Decision, answer: Answer) {
    let together = scene.own.drafts.entry(decision.id.clone()).or_default().together.clone();
    let alike = scene.snapshot.alike(decision);
    for id in
        [decision.id.clone()].into_iter().chain(together.into_iter().filter(|other| alike.contains(other)))
    {
        scene.own.drafts.entry(id.clone()).or_default().is_sent = true;
        scene.command(AnswerDecision { decision: id, answer: answer.clone() });
    }
}

/// Toggles answering similar decisions too. Decisions that arrive later are not included.
pub fn toggle_alike(scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    let alike = scene.snapshot.alike(decision);
    let together = &mut scene.own.drafts.entry(decision.id.clone()).or_default().together;
    *together = if together.iter().any(|other| alike.contains(other)) { Vec::new() } else { alike.clone() };
    if alike.is_empty() {
        scene.state.toast("No other decision is like this one", false);
    }
}

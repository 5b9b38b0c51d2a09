//! The answer that the user is composing, and what each choice does in the window.

use bridgeview_api::Snapshot;
use bridgeview_api::choices::{Choice, Effect, READ_DELAY, choices_for, written_answer};
use bridgeview_api::requests::{AnswerDecision, Resume, SendPrompt};
use bridgeview_store::{Answer, Decision, DecisionId, Question};
use egui::Id;

use super::QueueState;
use crate::actions::Action;
use crate::scene::{Intent, PlanComments, Region, Scene};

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
    pub comments: PlanComments,
    /// The comments from before this window have been loaded.
    pub is_restored: bool,
    /// The request was last drawn in the centre, and not on its card.
    pub is_in_reader: bool,
}

impl Draft {
    fn started_over(&self) -> Self {
        Self { together: self.together.clone(), is_snoozed: self.is_snoozed, ..Self::default() }
    }

    /// How much longer the card must stand still in sight before it takes an answer.
    pub fn remaining_read_delay(&self, now: f64) -> f64 {
        (READ_DELAY.as_secs_f64() - self.shown.map_or(0.0, |since| now - since)).max(0.0)
    }

    /// Returns the comments and the typed text as one message.
    pub fn written(&self) -> String {
        let comments = self.comments.values().filter(|(_, text)| !text.trim().is_empty());
        let comments = comments.map(|(quote, text)| format!("> {quote}\n{}", text.trim()));
        Vec::from_iter(comments.chain([self.text.trim().into()])).join("\n\n").trim().into()
    }

    pub fn comment_count(&self) -> usize {
        self.comments.values().filter(|(_, text)| !text.trim().is_empty()).count()
    }

    pub fn question<'a>(&self, decision: &'a Decision) -> Option<&'a Question> {
        decision.questions.get(self.answers.len())
    }
}

pub fn text_field(decision: &Decision) -> Id {
    Id::unique(("answer", &decision.id))
}

pub fn of(snapshot: &Snapshot, decision: &Decision, draft: &Draft) -> Vec<Choice> {
    choices_for(snapshot, decision, draft.question(decision), draft.comment_count())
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
        Effect::Request(command) => scene.command(*command),
        Effect::Write => {
            draft.is_writing = true;
            scene.state.focus.request_field(text_field(decision));
            scene.state.focus.set(if draft.is_in_reader { Region::Agents } else { Region::Queue });
            scene.own.selected = Some(decision.id.clone());
        }
        Effect::QueueComments => {
            let text = draft.written();
            draft.comments.clear();
            scene.command(SendPrompt { agent: (&decision.agent_id).into(), text });
        }
        Effect::Tick(label) => {
            if draft.ticked.extract_if(.., |ticked| *ticked == label).count() == 0 {
                draft.ticked.push(label);
            }
        }
        Effect::Confirm => submit_text(scene, decision, now),
        Effect::Pick(label) => answer_question(scene, decision, Some(label)),
        Effect::Send(answer) => {
            // An approval has no room for a message, and the comments must not be lost.
            let comments = (draft.comment_count() > 0).then(|| draft.written());
            send(scene, decision, answer);
            if let Some(comments) = comments {
                let text = format!("I approved your plan with these comments.\n\n{comments}");
                scene.command(SendPrompt { agent: (&decision.agent_id).into(), text });
            }
        }
    }
}

/// Returns whether the request has been visible for long enough. If not, a toast says so.
fn require_reading(scene: &mut Scene<'_, QueueState>, decision: &Decision, now: f64) -> bool {
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let message: String = if draft.remaining_read_delay(now) > 0.0 {
        "That decision has only just appeared. Read it, then answer".into()
    } else if !draft.has_shown_end && draft.is_in_reader {
        format!(
            "There is more to read before you answer. {} scrolls",
            scene.keymap.short_hint(Action::ScrollPageDown)
        )
    } else if !draft.has_shown_end {
        format!(
            "There is more to read before you answer. {} opens all of it",
            scene.keymap.short_hint(Action::Zoom)
        )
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
        if scene.own.drafts.get(&decision.id).is_some_and(|draft| draft.is_writing) {
            scene.state.focus.request_field(text_field(decision));
        }
        return;
    }
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let text = Some(draft.written()).filter(|text| !text.is_empty());
    match text {
        _ if !decision.questions.is_empty() => answer_question(scene, decision, text),
        text => written_answer(decision, text).into_iter().for_each(|answer| send(scene, decision, answer)),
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

//! Short messages, and the changes that can be undone.

use bridgeview_api::Command;

const SECONDS: f64 = 4.0;
const UNDO_SECONDS: f64 = 10.0;
const LONG_SECONDS: f64 = 20.0;
const MAX_TOASTS: usize = 3;
const MAX_UNDO_STEPS: usize = 50;

pub struct Toast {
    pub text: String,
    pub is_error: bool,
    /// The toast is about the newest change that can be undone.
    pub offers_undo: bool,
    pub seconds: f64,
    pub since: Option<f64>,
}

struct UndoStep {
    /// What was done, if more changes of that kind may join this one.
    verb: Option<&'static str>,
    commands: Vec<Command>,
}

#[derive(Default)]
pub struct Toasts {
    pub shown: Vec<Toast>,
    /// Oldest first.
    undo_steps: Vec<UndoStep>,
}

impl Toasts {
    pub fn add(&mut self, text: String, is_error: bool) -> &mut Toast {
        self.shown.retain(|other| other.text != text);
        self.shown.drain(..self.shown.len().saturating_sub(MAX_TOASTS - 1));
        let seconds = if is_error { LONG_SECONDS } else { SECONDS };
        self.shown.push_mut(Toast { text, is_error, offers_undo: false, seconds, since: None })
    }

    pub fn add_long(&mut self, text: String) {
        self.add(text, false).seconds = LONG_SECONDS;
    }

    pub fn add_undoable(&mut self, text: String, undo: Vec<Command>) {
        self.add_step(text, UndoStep { verb: None, commands: undo });
    }

    /// While its toast still shows, a change with the same verb is joined by this one, and both are undone together.
    pub fn add_joinable(&mut self, verb: &'static str, subject: &str, plural: &str, undo: Vec<Command>) {
        let is_offered = self.shown.iter().any(|toast| toast.offers_undo);
        match self.undo_steps.pop_if(|last| is_offered && last.verb == Some(verb)) {
            Some(mut step) => {
                step.commands.extend(undo);
                self.add_step(format!("{verb} {} {plural}", step.commands.len()), step);
            }
            None => self.add_step(format!("{verb} {subject}"), UndoStep { verb: Some(verb), commands: undo }),
        }
    }

    fn add_step(&mut self, text: String, step: UndoStep) {
        self.shown.retain(|toast| !toast.offers_undo);
        self.undo_steps.drain(..self.undo_steps.len().saturating_sub(MAX_UNDO_STEPS - 1));
        self.undo_steps.push(step);
        let toast = self.add(text, false);
        toast.offers_undo = true;
        toast.seconds = UNDO_SECONDS;
    }

    pub fn take_undo(&mut self) -> Option<Vec<Command>> {
        self.shown.retain(|toast| !toast.offers_undo);
        self.undo_steps.pop().map(|step| step.commands)
    }
}

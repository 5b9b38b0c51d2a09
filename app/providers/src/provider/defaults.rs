//! The default capabilities, for a program that uses OSC 7501, `signal` and `ask`, or a bridge.

use bridgeview_store::DecisionKind;
use bridgeview_store::lifecycle::Status;
use bridgeview_terminal::input::{Input, Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::{PaneSnapshot, Typing};
use bridgeview_terminal::screen::Modes;
use bridgeview_terminal::status::{Report, State};

use super::{Answers, Events, Hold, Interrupts, Prompts};

pub const UNSENT_DRAFT: Hold = "you have an unsent draft in the pane";

pub(super) struct Defaults;

impl Events for Defaults {}
impl Answers for Defaults {}
impl Prompts for Defaults {}
impl Interrupts for Defaults {}

pub fn ctrl_c() -> KeyPress {
    KeyPress::new(Key::Char('c'), Modifiers::CTRL)
}

pub fn status_of(report: &Report) -> Status {
    let message = report.message.clone();
    match report.state {
        State::Idle => Status::Idle,
        State::Working => Status::Busy { doing: message },
        State::Done => Status::Done { message },
        State::Error => Status::Failed { message: message.unwrap_or_else(|| "Its turn failed".into()) },
        State::Clear => Status::Withdrawn,
        State::Blocked => Status::Blocked {
            kind: match report.kind.as_deref() {
                Some("permission") => DecisionKind::Permission,
                Some("question") => DecisionKind::Question,
                _ => DecisionKind::Blocker,
            },
            text: message.unwrap_or_else(|| "A dialog is open in its pane".into()),
            announced: false,
        },
    }
}

/// Like `status_of`, for a program whose hook or bridge supplies the details of a dialog.
pub fn announced_status(report: &Report) -> Status {
    match status_of(report) {
        Status::Blocked { kind, text, .. } => Status::Blocked { kind, text, announced: true },
        status => status,
    }
}

pub fn plain_typing(text: &str, pane: &PaneSnapshot) -> Result<Typing, Hold> {
    // Outside a bracketed paste each line would be submitted alone, to whatever reads next.
    let bracketed = pane.screen.head.modes.contains(Modes::BRACKETED_PASTE);
    let text = if bracketed { text.into() } else { text.replace(['\n', '\t'], " ") };
    if pane.unfinished_line {
        Err(UNSENT_DRAFT)
    } else if pane.line_limit.is_some_and(|limit| text.lines().any(|line| line.len() > limit)) {
        Err("the program reads by lines, and this prompt is longer than a line can be")
    } else {
        Ok(Typing { steps: vec![vec![Input::Paste(text)]], ..Typing::default() })
    }
}

//! The size of an agent's work and the result of its check, as cards show them.

use bridgeview_store::Agent;
use egui::Ui;

use super::wording::{count, verdict};
use crate::tokens::{LINE, SIDEBAR_WIDTH, Tokens};
use crate::widgets::Line;

pub fn show(ui: &mut Ui, tokens: Tokens, agent: &Agent) {
    let Some((text, color)) =
        verdict(agent, tokens).filter(|_| agent.in_repository || agent.failure().is_some())
    else {
        return;
    };
    let style = tokens.small().color(color);
    if let Some(trial) = agent.assessment.as_ref().filter(|_| agent.in_repository) {
        let has_room = ui.available_width() > SIDEBAR_WIDTH;
        let mut line = Line::next(ui, LINE, tokens);
        line.label(&count(trial.files, "file", "files"), tokens.small())
            .line_counts(trial.added, trial.removed);
        if has_room {
            line.text("·", tokens.small()).label(&text, style);
            return;
        }
    }
    Line::next(ui, LINE, tokens).label(&text, style);
}

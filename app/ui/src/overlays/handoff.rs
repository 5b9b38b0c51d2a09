//! A handoff, to be read and edited. The agent gets exactly the text that is left here.

use bridgeview_fleet::context::{Basis, Briefing, Handoff};
use bridgeview_fleet::protocol::{Command, Spawn};
use egui::{Frame, Key, Modifiers, ScrollArea, TextEdit, Ui};

use super::{Overlay, first_field};
use crate::state::{Intent, Scene};
use crate::tokens::{GAP, PADDING, RADIUS, ROW};
use crate::widgets::{Line, Look, excerpt, take_key};

pub(super) const TITLE: &str = "Handoff";
const COMMAND: &str = if cfg!(target_os = "macos") { "Cmd" } else { "Ctrl" };

/// Kept while its dialog is closed, so that no edit is lost.
#[derive(Default)]
pub struct HandoffDraft {
    sources: Vec<String>,
    handoff: Option<Handoff>,
    is_edited: bool,
    wants_focus: bool,
}

impl HandoffDraft {
    pub fn open(scene: &mut Scene<'_>, sources: Vec<String>) {
        let draft = &mut scene.state.handoff;
        if !(draft.is_edited && draft.sources == sources) {
            *draft = Self { sources: sources.clone(), ..Self::default() };
            scene.command(Command::Handoff { sources });
        }
        scene.state.handoff.wants_focus = true;
        Overlay::Handoff.open(scene.state);
    }

    pub fn take(&mut self, sources: &[String], handoff: Handoff) {
        if self.sources == sources && !self.is_edited {
            self.handoff = Some(handoff);
        }
    }
}

/// Returns whether it is done.
pub(super) fn show(ui: &mut Ui, scene: &mut Scene<'_>) -> bool {
    let (tokens, target, draft) = (scene.tokens, scene.state.target(), &mut scene.state.handoff);
    let Some(handoff) = &mut draft.handoff else {
        Line::next(ui, ROW, tokens)
            .label(TITLE, tokens.name())
            .label("Reading the sessions…", tokens.small());
        return false;
    };
    let (starts, saves) =
        (take_key(ui, Key::Enter, Modifiers::COMMAND), take_key(ui, Key::S, Modifiers::COMMAND));
    let location = handoff.location.clone().unwrap_or(target);
    let mut head = Line::next(ui, ROW, tokens);
    let starts_over = draft.is_edited && head.right().button("Undo my edits", Look::Small).clicked();
    head.left()
        .label(TITLE, tokens.name())
        .label(&format!("for an agent in {}", location.folder), tokens.small());
    for source in &handoff.sources {
        let warning = match source.evidence {
            Basis::Transcript => continue,
            Basis::Terminal => "Only terminal text",
            Basis::None => "No evidence, so not used",
        };
        excerpt(ui, &format!("{warning}: {}", source.name), tokens.small().color(tokens.attention()), 1);
    }
    ui.add_space(GAP);
    let height = (ui.content_rect().height() - ui.min_rect().height() - 5.0 * ROW).min(24.0 * ROW);
    Frame::new().fill(tokens.window()).corner_radius(RADIUS).inner_margin(GAP + 1.0).show(ui, |ui| {
        ScrollArea::vertical().max_height(height).min_scrolled_height(height).auto_shrink(false).show(
            ui,
            |ui| {
                let editor = TextEdit::multiline(&mut handoff.text)
                    .id(first_field())
                    .font(tokens.code().font)
                    .cursor_at_end(false);
                let editor =
                    editor.text_color(tokens.strong()).frame(Frame::NONE).desired_width(f32::INFINITY);
                let response = ui.add(editor).accessible_name("Handoff text");
                draft.is_edited |= response.changed();
                if !ui.is_sizing_pass() && std::mem::take(&mut draft.wants_focus) {
                    response.request_focus();
                }
            },
        );
    });
    ui.add_space(PADDING);
    let mut footer = Line::next(ui, ROW, tokens);
    let starts = footer.right().button("Start an agent…", Look::Primary).clicked() || starts;
    let saves = footer
        .key(&format!("{COMMAND}+Enter"))
        .space(PADDING)
        .button("Save to recall", Look::Normal)
        .clicked()
        || saves;
    let closes = footer.key(&format!("{COMMAND}+S")).space(PADDING).button("Close", Look::Quiet).clicked();
    footer.left().label("Check it for secrets", tokens.small());

    let text = Some(handoff.text.clone());
    if saves {
        scene.intents.push(Intent::Command(Command::SaveRecall {
            project: location.project.clone(),
            text: text.clone(),
        }));
    }
    if starts {
        let spawn = Spawn {
            location,
            briefing: Briefing { attached: text, ..Briefing::default() },
            ..Spawn::default()
        };
        scene.intents.push(Intent::PickKind("Start with this handoff", spawn.into()));
    } else if saves {
        draft.is_edited = false;
    } else if starts_over {
        draft.is_edited = false;
        scene.intents.push(Intent::Handoff(draft.sources.clone()));
    }
    starts || saves || closes
}

//! The dialog for reading and editing a handoff. The agent gets exactly the edited text.

use bridgeview_api::payloads::{Basis, Briefing, Handoff};
use bridgeview_api::requests::{MakeHandoff, SaveRecall, Spawn};
use bridgeview_store::SessionId;
use egui::{Frame, Key, Modifiers, ScrollArea, TextEdit, Ui};

use super::{Dialog, first_field};
use crate::features::Features;
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, PADDING, RADIUS, ROW};
use crate::widgets::{Button, ButtonStyle, COMMAND, Line, excerpt, take_key};

pub(super) const TITLE: &str = "Handoff";

/// The draft is kept while its dialog is closed, so that no edit is lost.
#[derive(Default)]
pub struct HandoffDraft {
    sources: Vec<SessionId>,
    handoff: Option<Handoff>,
    is_edited: bool,
    wants_focus: bool,
}

impl HandoffDraft {
    pub fn open(scene: &mut Scene<'_, Features>, sources: Vec<SessionId>) {
        let draft = &mut scene.own.dialogs.handoff;
        if !(draft.is_edited && draft.sources == sources) {
            *draft = Self { sources: sources.clone(), ..Self::default() };
            scene.command(MakeHandoff { sources });
        }
        scene.own.dialogs.handoff.wants_focus = true;
        Dialog::Handoff.open(scene);
    }

    pub fn take(&mut self, sources: &[SessionId], handoff: Handoff) {
        if self.sources == sources && !self.is_edited {
            self.handoff = Some(handoff);
        }
    }
}

/// Returns whether the dialog should close.
pub(super) fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>) -> bool {
    let tokens = scene.tokens;
    let target = scene.state.target();
    let draft = &mut scene.own.dialogs.handoff;
    let Some(handoff) = &mut draft.handoff else {
        Line::next(ui, ROW, tokens)
            .label(TITLE, tokens.name())
            .label("Reading the sessions…", tokens.small());
        return false;
    };
    let starts = take_key(ui, Key::Enter, Modifiers::COMMAND);
    let saves = take_key(ui, Key::S, Modifiers::COMMAND);
    let location = handoff.location.clone().unwrap_or(target);
    let mut head = Line::next(ui, ROW, tokens);
    let starts_over = draft.is_edited && head.right().button("Undo my edits", ButtonStyle::Small).clicked();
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
    let [start_key, save_key] = ["Enter", "S"].map(|key| format!("{COMMAND}+{key}"));
    let starts = footer
        .right()
        .add(Button::new("Start an agent…", ButtonStyle::Primary).with_key(&start_key))
        .clicked()
        || starts;
    let saves =
        footer.add(Button::new("Save to recall", ButtonStyle::Normal).with_key(&save_key)).clicked() || saves;
    let closes = footer.button("Close", ButtonStyle::Quiet).clicked();
    footer.left().label("Check it for secrets", tokens.small());

    let text = Some(handoff.text.clone());
    if saves {
        scene.intents.push(Intent::Command(
            SaveRecall { project: location.project.clone(), text: text.clone() }.into(),
        ));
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

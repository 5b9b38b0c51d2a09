//! Dialogs and menus. One is open at a time, and it has the keys.

mod handoff;
mod help;
mod log;
pub mod menus;
mod picker;
mod sheet;
mod task_form;
mod text_prompt;

use bridgeview_store::ClosedDecision;
use egui::text_edit::TextEditState;
use egui::{Align2, Context, Id, Key, Modal, Modifiers, Ui, Vec2, vec2};

pub use self::handoff::HandoffDraft;
use self::picker::Picker;
use self::sheet::Sheet;
pub use self::task_form::TaskForm;
pub use self::text_prompt::TextPrompt;
use crate::state::{Scene, State};
use crate::tokens::{DIALOG_WIDTH, GAP, PADDING, TOP_BAR};
use crate::widgets::{self, take_key};

pub enum Overlay {
    Picker(Picker),
    Text(TextPrompt),
    Sheet(Sheet),
    Task,
    EditTask,
    Handoff,
    Help,
    /// None until it has come.
    Log(Option<Vec<ClosedDecision>>),
}

/// The first text field of whichever dialog is open.
fn first_field() -> Id {
    Id::unique("dialog field")
}

impl Overlay {
    pub fn open(self, state: &mut State) {
        let has_field = match &self {
            Self::Picker(picker) => picker.query.is_some(),
            Self::Text(_) | Self::Task | Self::EditTask => true,
            Self::Sheet(_) | Self::Handoff | Self::Help | Self::Log(_) => false,
        };
        state.field_to_focus = has_field.then(first_field);
        (state.overlay, state.is_dialog_new) = (Some(self), true);
    }

    pub fn is_placeholder(&self) -> bool {
        matches!(self, Self::Picker(picker) if picker.is_placeholder)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Picker(picker) => &picker.title,
            Self::Text(prompt) => &prompt.title,
            Self::Task => "New task",
            Self::EditTask => "Edit a task",
            Self::Sheet(sheet) => &sheet.title,
            Self::Handoff => handoff::TITLE,
            Self::Help => "Keys",
            Self::Log(_) => log::TITLE,
        }
    }
}

pub fn show(context: &Context, scene: &mut Scene<'_>) {
    let Some(mut overlay) = scene.state.overlay.take() else { return };
    let tokens = scene.tokens;
    // Dialogs share their fields' ids, and must not share a caret or an undo history.
    if std::mem::take(&mut scene.state.is_dialog_new) {
        context.data_mut(|data| data.remove_by_type::<TextEditState>());
    }
    let corner = if let Overlay::Picker(picker) = &overlay { picker.corner } else { None };
    let (align, offset, width) = match corner {
        Some(corner) => (corner, vec2(-PADDING * corner.x().to_sign(), TOP_BAR), DIALOG_WIDTH * 0.64),
        None if matches!(overlay, Overlay::Help) => (Align2::CENTER_CENTER, Vec2::ZERO, DIALOG_WIDTH * 2.1),
        None if matches!(overlay, Overlay::Handoff) => {
            (Align2::CENTER_CENTER, Vec2::ZERO, DIALOG_WIDTH * 1.5)
        }
        None => (Align2::CENTER_TOP, vec2(0.0, context.content_rect().height() * 0.14), DIALOG_WIDTH),
    };
    let id = Id::unique(("dialog", overlay.name()));
    let modal = Modal::new(id)
        .area(Modal::default_area(id).anchor(align, offset).accessible_name(overlay.name()))
        .backdrop_color(if corner.is_some() { egui::Color32::TRANSPARENT } else { tokens.backdrop() })
        .frame(widgets::card(tokens.card(), tokens.hover()).inner_margin(PADDING).shadow(tokens.shadow()));
    let shown = modal.show(context, |ui: &mut Ui| {
        ui.set_width(width.min(context.content_rect().width() - 8.0 * GAP));
        let escaped = take_key(ui, Key::Escape, Modifiers::NONE);
        let is_done = match &mut overlay {
            Overlay::Picker(picker) => picker.show(ui, scene),
            Overlay::Text(prompt) => prompt.show(ui, scene, escaped),
            Overlay::Task => task_form::show(ui, scene, false),
            Overlay::EditTask => task_form::show(ui, scene, true),
            Overlay::Sheet(sheet) => sheet.show(ui, scene),
            Overlay::Handoff => handoff::show(ui, scene),
            Overlay::Help => help::show(ui, scene),
            Overlay::Log(closed) => log::show(ui, scene.tokens, closed.as_deref()),
        };
        is_done || escaped
    });
    // It is placed by the size that it had in the frame before.
    if context
        .data_mut(|data| std::mem::replace(data.get_temp_mut_or_default(id), shown.response.rect.size()))
        != shown.response.rect.size()
    {
        context.request_repaint();
    }
    if shown.inner || shown.backdrop_response.clicked() {
        context.memory_mut(egui::Memory::stop_text_input);
        context.request_repaint();
    } else {
        scene.state.overlay = Some(overlay);
    }
}

//! Dialogs and menus. Only one is open at a time, and it has the keyboard focus.

mod handoff;
mod help;
mod log;
pub mod menus;
mod picker;
mod sheet;
mod task_form;
mod text_prompt;

use std::collections::HashMap;

use bridgeview_store::{ClosedDecision, TaskId};
use egui::text_edit::TextEditState;
use egui::{Align2, Context, Id, Key, Modal, Modifiers, Ui, Vec2, vec2};

pub use self::handoff::HandoffDraft;
use self::picker::Picker;
use self::sheet::Sheet;
pub use self::task_form::TaskForm;
pub use self::text_prompt::TextPrompt;
use crate::features::Features;
use crate::scene::Scene;
use crate::tokens::{DIALOG_WIDTH, GAP, PADDING, TOP_BAR};
use crate::widgets::{self, take_key};

pub enum Dialog {
    Picker(Picker),
    Text(TextPrompt),
    Sheet(Sheet),
    Task,
    EditTask,
    Handoff,
    Help,
    /// The log is `None` until the reply arrives.
    Log(Option<Vec<ClosedDecision>>),
}

#[derive(Default)]
pub struct Dialogs {
    pub open: Option<Dialog>,
    /// The dialog has opened and has not been drawn yet.
    is_new: bool,
    /// Drafts are kept while their dialog is closed, so that nothing typed is lost.
    pub task_form: TaskForm,
    pub task_edit: TaskForm,
    pub task_comments: HashMap<TaskId, String>,
    pub handoff: HandoffDraft,
}

/// The first text field of whichever dialog is open.
fn first_field() -> Id {
    Id::unique("dialog field")
}

impl Dialog {
    pub fn open(self, scene: &mut Scene<'_, Features>) {
        let has_field = match &self {
            Self::Picker(picker) => picker.query.is_some(),
            Self::Text(_) | Self::Task | Self::EditTask => true,
            Self::Sheet(_) | Self::Handoff | Self::Help | Self::Log(_) => false,
        };
        scene.state.focus.request_field(has_field.then(first_field));
        scene.own.dialogs.open = Some(self);
        scene.own.dialogs.is_new = true;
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

pub fn show(context: &Context, scene: &mut Scene<'_, Features>) {
    let Some(mut dialog) = scene.own.dialogs.open.take() else { return };
    let tokens = scene.tokens;
    // Dialogs share their fields' ids, and must not share a caret or an undo history.
    if std::mem::take(&mut scene.own.dialogs.is_new) {
        context.data_mut(|data| data.remove_by_type::<TextEditState>());
    }
    let corner = if let Dialog::Picker(picker) = &dialog { picker.corner } else { None };
    let (align, offset, width) = match corner {
        Some(corner) => (corner, vec2(-PADDING * corner.x().to_sign(), TOP_BAR), DIALOG_WIDTH * 0.64),
        None if matches!(dialog, Dialog::Help) => (Align2::CENTER_CENTER, Vec2::ZERO, DIALOG_WIDTH * 2.1),
        None if matches!(dialog, Dialog::Handoff) => (Align2::CENTER_CENTER, Vec2::ZERO, DIALOG_WIDTH * 1.5),
        None => (Align2::CENTER_TOP, vec2(0.0, context.content_rect().height() * 0.14), DIALOG_WIDTH),
    };
    let id = Id::unique(("dialog", dialog.name()));
    let modal = Modal::new(id)
        .area(Modal::default_area(id).anchor(align, offset).accessible_name(dialog.name()))
        .backdrop_color(if corner.is_some() { egui::Color32::TRANSPARENT } else { tokens.backdrop() })
        .frame(widgets::card(tokens.card(), tokens.hover()).inner_margin(PADDING).shadow(tokens.shadow()));
    let shown = modal.show(context, |ui: &mut Ui| {
        ui.set_width(width.min(context.content_rect().width() - 8.0 * GAP));
        let escaped = take_key(ui, Key::Escape, Modifiers::NONE);
        let is_done = match &mut dialog {
            Dialog::Picker(picker) => picker.show(ui, scene),
            Dialog::Text(prompt) => prompt.show(ui, scene, escaped),
            Dialog::Task => task_form::show(ui, scene, false),
            Dialog::EditTask => task_form::show(ui, scene, true),
            Dialog::Sheet(sheet) => sheet.show(ui, scene),
            Dialog::Handoff => handoff::show(ui, scene),
            Dialog::Help => help::show(ui, scene),
            Dialog::Log(closed) => log::show(ui, scene.tokens, closed.as_deref()),
        };
        is_done || escaped
    });
    // A dialog is positioned by its size in the previous frame, so a new size needs another frame.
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
        scene.own.dialogs.open = Some(dialog);
    }
}

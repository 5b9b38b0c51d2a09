//! Dialogs and menus. Only one is open at a time, and it has the keyboard focus.

mod browser;
pub mod composer;
mod handoff;
mod help;
mod log;
pub mod menus;
mod picker;
mod pull_request_form;
mod sheet;
mod task_form;
mod text_prompt;

use std::collections::HashMap;

use bridgeview_store::{AgentId, ClosedDecision, TaskId};
use egui::text_edit::TextEditState;
use egui::{Align2, Area, Color32, Context, Id, Key, Modal, Modifiers, Order, Pos2, Ui, UiKind, vec2};

pub use self::browser::Browser;
use self::composer::Composer;
pub use self::handoff::HandoffDraft;
use self::picker::Picker;
pub use self::pull_request_form::PullRequestForm;
use self::sheet::Sheet;
pub use self::task_form::TaskForm;
pub use self::text_prompt::TextPrompt;
use crate::features::Features;
use crate::scene::Scene;
use crate::tokens::{DIALOG_RADIUS, DIALOG_WIDTH, GAP, PADDING, READING_WIDTH, Tokens};
use crate::widgets::{self, take_key};

pub enum Dialog {
    Picker(Picker),
    Text(TextPrompt),
    Sheet(Sheet),
    Task,
    EditTask,
    Composer,
    Browser(Box<Browser>),
    Handoff,
    PullRequest,
    Help,
    /// The log is `None` until the reply arrives.
    Log(Option<Vec<ClosedDecision>>),
}

#[derive(Default)]
pub struct Dialogs {
    pub open: Option<Dialog>,
    /// A menu of the open dialog.
    pub menu: Option<Picker>,
    pub composer: Composer,
    /// The dialog has opened and has not been drawn yet.
    is_new: bool,
    /// Drafts are kept while their dialog is closed, so that nothing typed is lost.
    pub task_form: TaskForm,
    pub task_edit: TaskForm,
    pub task_comments: HashMap<TaskId, String>,
    pub handoff: HandoffDraft,
    pub pull_request: PullRequestForm,
    /// By the agent and the dialog's title.
    review_drafts: HashMap<(AgentId, String), String>,
    /// The text that such a dialog starts with, which is no draft.
    first_text: String,
}

/// The first text field of whichever dialog is open.
fn first_field() -> Id {
    Id::unique("dialog field")
}

impl Dialog {
    pub fn open(self, scene: &mut Scene<'_, Features>) {
        scene.state.focus.request_field(match &self {
            Self::Picker(picker) => picker.query.is_some().then(picker::search_field),
            Self::Text(_) | Self::Task | Self::EditTask | Self::Composer | Self::Browser(_) => {
                Some(first_field())
            }
            Self::Sheet(_) | Self::Handoff | Self::PullRequest | Self::Help | Self::Log(_) => None,
        });
        scene.own.dialogs.menu = None;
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
            Self::Composer => "Composer",
            Self::Browser(browser) => &browser.title,
            Self::EditTask => "Edit a task",
            Self::Sheet(sheet) => &sheet.title,
            Self::Handoff => handoff::TITLE,
            Self::PullRequest => pull_request_form::TITLE,
            Self::Help => "Keys",
            Self::Log(_) => log::TITLE,
        }
    }
}

/// Shows a dialog or a menu. Returns whether it is done, or was closed by a click beside it.
fn modal(
    context: &Context,
    tokens: Tokens,
    name: &str,
    place: Place,
    contents: impl FnOnce(&mut Ui) -> bool,
) -> bool {
    let id = Id::unique(("dialog", name));
    let window = context.content_rect();
    let area = Modal::default_area(id).accessible_name(name);
    let (area, width, margin) = match place {
        Place::Menu(corner, width) => {
            let area = Area::new(id).kind(UiKind::Modal).order(Order::Foreground).accessible_name(name);
            (area.fixed_pos(corner).constrain_to(window.shrink(GAP)), width, GAP - 1.0)
        }
        Place::Middle(width) => (area, width, PADDING + 2.0),
        Place::Top(width) => {
            (area.anchor(Align2::CENTER_TOP, vec2(0.0, window.height() * 0.14)), width, PADDING + 2.0)
        }
    };
    let frame = widgets::card(tokens.card(), tokens.hover()).corner_radius(DIALOG_RADIUS);
    let shown = Modal::new(id)
        .area(area)
        .backdrop_color(if matches!(place, Place::Menu(..)) {
            Color32::TRANSPARENT
        } else {
            tokens.backdrop()
        })
        .frame(frame.inner_margin(margin).shadow(tokens.shadow()))
        .show(context, |ui| {
            ui.set_width(width.min(window.width() - 8.0 * GAP));
            contents(ui)
        });
    // A dialog is positioned by its size in the previous frame, so a new size needs another frame.
    let size = shown.response.rect.size();
    let is_done =
        shown.inner || shown.backdrop_response.clicked() || shown.backdrop_response.secondary_clicked();
    if context.data_mut(|data| std::mem::replace(data.get_temp_mut_or_default(id), size)) != size || is_done {
        context.request_repaint();
    }
    is_done
}

/// Each has a width.
#[derive(Clone, Copy)]
enum Place {
    Menu(Pos2, f32),
    Middle(f32),
    Top(f32),
}

fn place_of(picker: &Picker) -> Place {
    let has_hints = picker.note.is_some() || picker.items.iter().any(|item| !item.hint.is_empty());
    let width = DIALOG_WIDTH * if has_hints { 0.7 } else { 0.48 };
    picker.anchor.map_or(Place::Top(DIALOG_WIDTH), |corner| Place::Menu(corner, width))
}

pub fn show(context: &Context, scene: &mut Scene<'_, Features>) {
    let Some(mut dialog) = scene.own.dialogs.open.take() else { return };
    let tokens = scene.tokens;
    // Dialogs share their fields' ids, and must not share a caret or an undo history.
    if std::mem::take(&mut scene.own.dialogs.is_new) {
        context.data_mut(|data| data.remove_by_type::<TextEditState>());
    }
    let place = match &dialog {
        Dialog::Picker(picker) => place_of(picker),
        Dialog::Help => Place::Middle(DIALOG_WIDTH * 2.2),
        Dialog::Handoff => Place::Middle(DIALOG_WIDTH * 1.5),
        Dialog::Composer | Dialog::Sheet(_) | Dialog::PullRequest => Place::Top(READING_WIDTH),
        _ => Place::Top(DIALOG_WIDTH),
    };
    // While a menu is open above the dialog, all keys are the menu's.
    let menu = scene.own.dialogs.menu.take();
    let menu_events = menu.as_ref().map(|_| context.input_mut(|input| std::mem::take(&mut input.events)));
    let menu_place = menu.as_ref().map(place_of);
    let name = dialog.name().to_owned();
    let is_done = modal(context, tokens, &name, place, |ui| {
        let escaped = !matches!(dialog, Dialog::Composer) && take_key(ui, Key::Escape, Modifiers::NONE);
        let is_done = match &mut dialog {
            Dialog::Picker(picker) => picker.show(ui, scene),
            Dialog::Text(prompt) => {
                if escaped {
                    prompt.keep_draft(&mut scene.own.dialogs);
                }
                prompt.show(ui, scene)
            }
            Dialog::Task => task_form::show(ui, scene, false),
            Dialog::EditTask => task_form::show(ui, scene, true),
            Dialog::Composer => composer::show(ui, scene, menu.is_some()),
            Dialog::Browser(browser) => browser.show(ui, scene, escaped),
            Dialog::Sheet(sheet) => sheet.show(ui, scene),
            Dialog::Handoff => handoff::show(ui, scene),
            Dialog::PullRequest => pull_request_form::show(ui, scene),
            Dialog::Help => help::show(ui, scene),
            Dialog::Log(closed) => log::show(ui, scene.tokens, closed.as_deref()),
        };
        is_done || escaped
    });
    if let Some((mut menu, events)) = menu.zip(menu_events) {
        context.input_mut(|input| input.events = events);
        let contents = |ui: &mut Ui| take_key(ui, Key::Escape, Modifiers::NONE) | menu.show(ui, scene);
        if modal(context, tokens, "Menu", menu_place.unwrap_or(place), contents) {
            scene.state.focus.request_field(first_field());
        } else {
            scene.own.dialogs.menu = Some(menu);
        }
    }
    if is_done {
        context.memory_mut(egui::Memory::stop_text_input);
    } else {
        // The dialog may have opened another in its place.
        scene.own.dialogs.open.get_or_insert(dialog);
    }
}

//! The views and dialogs. Each has its own state, and asks for anything else through an intent.

pub mod away;
mod bar_chart;
pub mod board;
pub mod dialogs;
pub mod diff;
pub mod drag;
mod fetched;
pub mod grid;
pub mod history;
pub mod notices;
pub mod page;
pub mod pull_request;
pub mod queue;
pub mod review;
pub mod settings;
pub mod sidebar;
pub mod status;
pub mod tasks;
mod tiling;
mod transcript;
pub mod usage;
pub mod welcome;
pub mod wording;
mod work_stats;

use egui::{Align, Layout, Rect, Role, Ui, UiBuilder};

use crate::tokens::{PADDING, READING_WIDTH};

/// A view gets only its own field. The shell and the dialogs act across views, so they get all of them.
#[derive(Default)]
pub struct Features {
    pub backlog: tasks::Backlog,
    pub banners: notices::Banners,
    pub board: board::BoardState,
    pub dialogs: dialogs::Dialogs,
    pub grid: grid::GridState,
    pub history: history::History,
    /// Merged work that is open over the current view.
    pub merged: Option<review::merged::Merged>,
    pub conversation: page::Conversation,
    pub queue: queue::QueueState,
    pub reviews: review::Reviews,
    pub settings: settings::SettingsState,
    pub sidebar: sidebar::SidebarState,
    pub usage: usage::UsageState,
}

pub fn region(ui: &mut Ui, name: &str, rect: Rect) -> Ui {
    let builder = UiBuilder::new().id_salt(name).max_rect(rect).layout(Layout::top_down(Align::Min));
    let mut region = ui.new_child(builder.accessibility_label(name).accessibility_role(Role::Pane));
    region.shrink_clip_rect(rect.expand(1.0));
    let bounds = egui::accesskit::Rect::new(
        rect.left().into(),
        rect.top().into(),
        rect.right().into(),
        rect.bottom().into(),
    );
    region.ctx().accesskit_node_builder(region.unique_id(), |node| node.set_bounds(bounds));
    region
}

/// The middle of `area`, as wide as prose reads well.
fn reading_column(area: Rect) -> Rect {
    area.shrink2(egui::vec2(((area.width() - READING_WIDTH) / 2.0).max(PADDING), 0.0))
}

//! The sidebar: agents by project, and the ready tasks.

mod agents;
mod tasks;

use egui::{Id, Ui};

pub use self::tasks::step_task;
use super::{drag, region};
use crate::actions::Action;
use crate::scene::{Region, Scene, View};
use crate::tokens::{GAP, LINE, ROW};
use crate::widgets::{Button, Field, Icon, Line};

/// However many agents there are, this many tasks stay in sight.
const MIN_TASK_ROWS: usize = 3;

#[derive(Default)]
pub struct SidebarState {
    /// Cached until the tasks change.
    open_tasks: Option<tasks::OpenTasks>,
    are_tasks_collapsed: bool,
    agents: agents::AgentList,
}

impl SidebarState {
    pub fn tasks_changed(&mut self) {
        self.open_tasks = None;
    }
}

pub fn filter_field() -> Id {
    Id::unique("agent filter")
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>) {
    let tokens = scene.tokens;
    let place = Line::next(ui, ROW + GAP, tokens).rect;
    let field = Field {
        id: filter_field(),
        label: "Filter agents",
        hint: "Filter agents",
        style: tokens.body(),
        rows: 0,
    };
    field.show_as_filter(ui, tokens, place, &mut scene.state.filter, scene.state.focus.requested_field());

    let projects = agents::by_project(ui, scene);
    let area = ui.available_rect_before_wrap();
    let fitting = ((area.height() - GAP) / ROW) as usize;
    let has_focus = scene.state.focus.region() == Region::Tasks;
    let spare = fitting.saturating_sub(1 + projects.iter().map(|agents| agents.len() + 1).sum::<usize>());
    let task_rows = match () {
        _ if has_focus => tasks::row_count(scene).min(spare.max(fitting / 2)),
        _ if scene.own.are_tasks_collapsed => 0,
        _ => tasks::row_count(scene).min(spare.max(MIN_TASK_ROWS.min(fitting / 4))),
    };
    let (mut list, foot) = area.split_top_bottom_at_y(area.bottom() - (task_rows + 1) as f32 * ROW - GAP);
    let rows = (list.height() / ROW) as usize;
    // The board's columns have a slot of their own.
    let has_own_slot = scene.state.layout.view == View::Board && !scene.state.layout.is_list;
    if !has_own_slot && drag::dragged_task(ui).is_some() {
        let slot;
        (list, slot) = list.split_top_bottom_at_y(list.bottom() - 2.0 * ROW);
        drag::empty_slot(ui, scene, slot.shrink(GAP / 2.0));
    }
    agents::show(&mut region(ui, "Agent list", list), scene, &projects, rows);
    tasks::show(&mut region(ui, "Open tasks", foot), scene);
}

/// The collapsed sidebar shows the number of ready tasks.
pub fn rail(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>) {
    let tokens = scene.tokens;
    let ready = tasks::groups(scene)[0].len();
    let label = format!("Show {ready} ready tasks");
    if Line::next(ui, ROW, tokens).space(GAP - 2.0).add(Button::icon(Icon::ListTodo, &label)).clicked() {
        scene.act(Action::ToggleSidebar);
    }
    let place = Line::next(ui, LINE, tokens).rect.center();
    ui.painter().text(place, egui::Align2::CENTER_CENTER, ready, tokens.small().font, tokens.weak());
}

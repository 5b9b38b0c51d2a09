//! The views, and how the window is divided among them.

mod bars;
mod board;
mod drag;
mod grid;
mod history;
mod notices;
mod queue;
mod review;
mod sidebar;
mod tally;
mod tasks;
mod tiling;
mod welcome;
mod wording;

use egui::{Align, Layout, Rect, Role, Stroke, Ui, UiBuilder, vec2};

pub use self::board::{follow_up_field, settled};
pub use self::history::{History, Period, search_field as history_field};
pub use self::queue::{QueueState, press_digit, start_over, toggle_alike, write_answer};
pub use self::review::{Anchor, Diff, Review, waiting as waiting_for_review};
pub use self::sidebar::{OpenTasks, step_task};
pub use self::tasks::{Backlog, filter_field, step as step_backlog};
pub use self::wording::{
    ago, can_be_cancelled, capitalized, count, is_held_up_by_user, names, proposal, stage_name,
    stays_in_checkout, summary_and_reply, why_not_ready,
};
use crate::pane::Panes;
use crate::state::{Focus, Scene, View};
use crate::tokens::{GAP, PADDING, QUEUE, RAIL, SIDEBAR, STATUS_BAR, TOP_BAR};

/// The widths of the sidebar and the queue. They give way, and then fold to rails, before a
/// pane is squeezed. A folded panel opens while it has the keys.
fn side_widths(width: f32, pane_width: f32, focus: Focus) -> (f32, f32) {
    let least = SIDEBAR.0 + QUEUE.0;
    let room = width - GAP;
    let columns = ((room - least) / (pane_width + GAP)).floor().max(1.0);
    let spare = room - least - columns * (pane_width + GAP);
    if spare >= 0.0 {
        // They grow no further than leaves the board its columns, where those can be had.
        let beside_board = room - GAP - least - board::LEAST_WIDTH;
        let spare = if beside_board >= 0.0 { spare.min(beside_board) } else { spare };
        let share = (spare / (SIDEBAR.1 + QUEUE.1 - least)).min(1.0);
        return (
            egui::lerp(SIDEBAR.0..=SIDEBAR.1, share).floor(),
            egui::lerp(QUEUE.0..=QUEUE.1, share).floor(),
        );
    }
    match focus {
        Focus::Tasks => (SIDEBAR.0, RAIL),
        _ if focus == Focus::Queue || spare + SIDEBAR.0 - RAIL >= 0.0 => (RAIL, QUEUE.0),
        _ => (RAIL, RAIL),
    }
}

fn region(ui: &mut Ui, name: &str, rect: Rect) -> Ui {
    let builder = UiBuilder::new().id_salt(name).max_rect(rect).layout(Layout::top_down(Align::Min));
    let mut region = ui.new_child(builder.accessibility_label(name).accessibility_role(Role::Pane));
    region.shrink_clip_rect(rect.expand(1.0));
    region
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_>, panes: &mut Panes) {
    let window = ui.content_rect();
    let (top, rest) = window.split_top_bottom_at_y(window.top() + TOP_BAR);
    let (middle, bottom) = rest.split_top_bottom_at_y(window.bottom() - STATUS_BAR);
    let least_pane = grid::least_pane(scene, panes);
    let (sidebar_width, queue_width) = side_widths(window.width(), least_pane.x, scene.state.focus);
    let (left, rest) = middle.split_left_right_at_x(middle.left() + sidebar_width);
    let (center, right) = rest.split_left_right_at_x(middle.right() - queue_width);

    let (painter, line) = (ui.painter(), Stroke::new(1.0, scene.tokens.line()));
    painter.hline(window.x_range(), top.bottom() - 0.5, line);
    painter.hline(window.x_range(), bottom.top() + 0.5, line);
    painter.vline(left.right() - 0.5, middle.y_range(), line);
    painter.vline(right.left() + 0.5, middle.y_range(), line);

    bars::top(&region(ui, "Top bar", top.shrink2(vec2(PADDING, 0.0))), scene);
    let mut sidebar = region(ui, "Sidebar", left.shrink(GAP));
    if sidebar_width == RAIL {
        sidebar::rail(&mut sidebar, scene)
    } else {
        sidebar::show(&mut sidebar, scene)
    }

    let mut main = region(ui, "Agents view", center.shrink(GAP));
    notices::banners(&mut main, scene);
    scene.state.places.clear();
    match scene.state.layout.view {
        _ if !scene.state.loaded => {}
        View::Tasks => tasks::show(&mut main, scene),
        View::Review => review::show(&mut main, scene),
        View::History => history::show(&mut main, scene),
        View::Board if !scene.agents().is_empty() => board::show(&mut main, scene),
        View::Grid if !scene.panes().is_empty() => grid::show(&mut main, scene, panes, least_pane),
        _ => welcome::show(&mut main, scene),
    }

    let mut queue = region(ui, "Decision queue", right.shrink(GAP));
    queue::arrange(&queue, scene);
    if queue_width == RAIL {
        queue::rail(&mut queue, scene)
    } else {
        queue::show(&mut queue, scene, side_widths(window.width(), least_pane.x, Focus::Agents).1 == RAIL)
    }
    bars::status(&region(ui, "Status bar", bottom.shrink2(vec2(PADDING, 0.0))), scene);
    notices::toasts(ui, scene, center);
    drag::ghost(ui, scene);
    (scene.state.reveal, scene.state.dismisses_banner) = (false, false);
}

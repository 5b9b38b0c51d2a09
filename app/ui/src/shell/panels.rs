//! How the window is divided among the views.

use egui::{Stroke, Ui, vec2};

use super::bars;
use crate::features::{
    Features, board, drag, grid, history, notices, queue, region, review, sidebar, tasks, welcome,
};
use crate::pane::Panes;
use crate::scene::{Region, Scene, View};
use crate::tokens::{GAP, PADDING, QUEUE, RAIL, SIDEBAR, STATUS_BAR, TOP_BAR};

/// Returns the widths of the sidebar and the queue. They shrink, and then collapse to rails, before a pane
/// gets too narrow. A collapsed panel opens while it has the keyboard focus.
fn side_widths(width: f32, pane_width: f32, focus: Region) -> (f32, f32) {
    let min_width = SIDEBAR.0 + QUEUE.0;
    let room = width - GAP;
    let columns = ((room - min_width) / (pane_width + GAP)).floor().max(1.0);
    let spare = room - min_width - columns * (pane_width + GAP);
    if spare >= 0.0 {
        // If the board's columns fit at all, the panels grow only as far as leaves room for them.
        let beside_board = room - GAP - min_width - board::MIN_WIDTH;
        let spare = if beside_board >= 0.0 { spare.min(beside_board) } else { spare };
        let share = (spare / (SIDEBAR.1 + QUEUE.1 - min_width)).min(1.0);
        return (
            egui::lerp(SIDEBAR.0..=SIDEBAR.1, share).floor(),
            egui::lerp(QUEUE.0..=QUEUE.1, share).floor(),
        );
    }
    match focus {
        Region::Tasks => (SIDEBAR.0, RAIL),
        _ if focus == Region::Queue || spare + SIDEBAR.0 - RAIL >= 0.0 => (RAIL, QUEUE.0),
        _ => (RAIL, RAIL),
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>, panes: &mut Panes) {
    let window = ui.content_rect();
    let (top, rest) = window.split_top_bottom_at_y(window.top() + TOP_BAR);
    let (middle, bottom) = rest.split_top_bottom_at_y(window.bottom() - STATUS_BAR);
    let min_pane_size = grid::min_pane_size(scene, panes);
    let (sidebar_width, queue_width) =
        side_widths(window.width(), min_pane_size.x, scene.state.focus.region());
    let (left, rest) = middle.split_left_right_at_x(middle.left() + sidebar_width);
    let (center, right) = rest.split_left_right_at_x(middle.right() - queue_width);

    let painter = ui.painter();
    let line = Stroke::new(1.0, scene.tokens.line());
    painter.hline(window.x_range(), top.bottom() - 0.5, line);
    painter.hline(window.x_range(), bottom.top() + 0.5, line);
    painter.vline(left.right() - 0.5, middle.y_range(), line);
    painter.vline(right.left() + 0.5, middle.y_range(), line);

    bars::top(&region(ui, "Top bar", top.shrink2(vec2(PADDING, 0.0))), scene);
    let mut sidebar = region(ui, "Sidebar", left.shrink(GAP));
    if sidebar_width == RAIL {
        sidebar::rail(&mut sidebar, &mut scene.of(|all| &mut all.sidebar))
    } else {
        sidebar::show(&mut sidebar, &mut scene.of(|all| &mut all.sidebar))
    }

    let mut main = region(ui, "Agents view", center.shrink(GAP));
    notices::banners(&mut main, &mut scene.of(|all| &mut all.banners));
    scene.state.places.clear();
    match scene.state.layout.view {
        _ if !scene.status.loaded => {}
        View::Tasks => tasks::show(&mut main, &mut scene.of(|all| &mut all.backlog)),
        View::Review => review::show(&mut main, &mut scene.of(|all| &mut all.reviews)),
        View::History => history::show(&mut main, &mut scene.of(|all| &mut all.history)),
        View::Board if !scene.agents().is_empty() => {
            board::show(&mut main, &mut scene.of(|all| &mut all.board))
        }
        View::Grid if !scene.panes().is_empty() => {
            grid::show(&mut main, &mut scene.of(|all| &mut all.grid), panes, min_pane_size)
        }
        _ => welcome::show(&mut main, scene),
    }

    let mut queue = region(ui, "Decision queue", right.shrink(GAP));
    queue::arrange(&queue, &mut scene.of(|all| &mut all.queue));
    let is_foldable = side_widths(window.width(), min_pane_size.x, Region::Agents).1 == RAIL;
    if queue_width == RAIL {
        queue::rail(&mut queue, &mut scene.of(|all| &mut all.queue))
    } else {
        queue::show(&mut queue, &mut scene.of(|all| &mut all.queue), is_foldable)
    }
    bars::status(&region(ui, "Status bar", bottom.shrink2(vec2(PADDING, 0.0))), scene);
    notices::toasts(ui, scene, center);
    drag::preview(ui, scene);
    scene.state.reveal = false;
    scene.own.banners.dismiss_requested = false;
}

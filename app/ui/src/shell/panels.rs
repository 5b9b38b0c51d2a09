//! How the window is divided among the views.

use egui::{Align2, CursorIcon, Id, Rect, Role, Sense, Stroke, Ui, vec2};

use super::bars;
use crate::features::{
    Features, board, drag, grid, history, notices, page, queue, region, review, settings, sidebar, tasks,
    usage, welcome,
};
use crate::pane::Panes;
use crate::scene::{Region, Scene, SidePanel, Tab, View};
use crate::tokens::{GAP, PADDING, QUEUE_WIDTH, RAIL, SIDEBAR_WIDTH, STATUS_BAR, TOOLBAR, TOP_BAR};
use crate::widgets::labelled;

const SIDEBAR_WIDTHS: (f32, f32) = (170.0, 480.0);
const QUEUE_WIDTHS: (f32, f32) = (250.0, 640.0);
const MIN_CENTER_WIDTH: f32 = 400.0;
/// A split diff beside its tree needs this.
const DIFF_WIDTH: f32 = 1100.0;

/// What the last frame made of the side panels.
#[derive(Default)]
pub struct Panels {
    /// Whether the sidebar and the queue are open.
    pub are_open: [bool; 2],
    /// The user has opened the panel, although it would have collapsed to make room.
    pub are_forced: [bool; 2],
    toast_height: f32,
}

/// Returns the widths of the sidebar and the queue. They collapse to rails, the sidebar first, before the
/// middle gets too narrow. A collapsed panel opens while it has the keyboard focus.
fn side_widths<S>(width: f32, scene: &Scene<'_, S>, are_forced: [bool; 2]) -> [f32; 2] {
    let layout = &scene.state.layout;
    let focus = scene.state.focus.region();
    let wants_sidebar = focus == Region::Tasks || are_forced[0];
    let wants_queue = focus == Region::Queue || are_forced[1];
    let width_of = |panel: SidePanel, default: f32, (min, max): (f32, f32), is_wanted: bool| match panel
        .is_hidden
        && !is_wanted
    {
        true => RAIL,
        false => panel.width.unwrap_or(default).min(max).min(width / 2.0).max(min),
    };
    let mut sidebar = width_of(layout.sidebar, SIDEBAR_WIDTH, SIDEBAR_WIDTHS, wants_sidebar);
    let mut queue = width_of(layout.queue, QUEUE_WIDTH, QUEUE_WIDTHS, wants_queue);

    if layout.shows_tab(Tab::Changes) && width - sidebar - queue < DIFF_WIDTH && !wants_queue {
        queue = RAIL;
    }
    let needed = if layout.view == View::Board { board::COMFORTABLE_WIDTH } else { MIN_CENTER_WIDTH };
    if width - sidebar - queue < needed && !wants_sidebar {
        sidebar = RAIL;
    }
    if width - sidebar - queue < MIN_CENTER_WIDTH {
        *(if wants_queue { &mut sidebar } else { &mut queue }) = RAIL;
    }
    [sidebar, queue]
}

/// Lets the edge at `x` be dragged. `width_at` gives the panel's width for a position of the pointer.
fn resize_handle(
    ui: &Ui,
    name: &str,
    x: f32,
    middle: Rect,
    panel: &mut SidePanel,
    width_at: impl Fn(f32) -> f32,
) {
    let edge = Rect::from_x_y_ranges(x - GAP / 2.0..=x + GAP / 2.0, middle.y_range());
    let response = ui.interact(edge, Id::unique(name), Sense::CLICK | Sense::DRAG);
    let response = labelled(response, Role::Splitter, || name.into())
        .on_hover_and_drag_cursor(CursorIcon::ResizeHorizontal);
    if response.double_clicked() {
        panel.width = None;
    } else if let Some(pointer) = response.interact_pointer_pos().filter(|_| response.dragged()) {
        panel.width = Some(width_at(pointer.x).round());
    }
}

fn center(ui: &mut Ui, scene: &mut Scene<'_, Features>, panes: &mut Panes) {
    notices::banners(ui, &mut scene.of(|all| &mut all.banners));
    scene.state.places.clear();
    let has_panes = || scene.agents().iter().any(|agent| !agent.discovered && !agent.stage.is_settled());
    match scene.state.layout.view {
        _ if !scene.status.loaded => {}
        _ if scene.own.merged.is_some() => {
            if review::merged::show(ui, &mut scene.of(|all| all.merged.as_mut().expect("it is open"))) {
                scene.own.merged = None;
            }
        }
        View::Tasks => tasks::show(ui, &mut scene.of(|all| &mut all.backlog)),
        View::Agent => page::show(ui, scene, panes),
        View::History => history::show(ui, &mut scene.of(|all| &mut all.history)),
        View::Usage => usage::show(ui, &mut scene.of(|all| &mut all.usage)),
        View::Settings => settings::show(ui, &mut scene.of(|all| &mut all.settings)),
        View::Board if !scene.agents().is_empty() => board::show(ui, &mut scene.of(|all| &mut all.board)),
        View::Grid if !scene.state.in_grid.is_empty() || has_panes() => {
            let min_pane_size = grid::min_pane_size(scene, panes);
            grid::show(ui, &mut scene.of(|all| &mut all.grid), panes, min_pane_size)
        }
        _ => welcome::show(ui, scene),
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>, panes: &mut Panes, panels: &mut Panels) {
    let window = ui.content_rect();
    let (top, rest) = window.split_top_bottom_at_y(window.top() + TOP_BAR);
    let (middle, bottom) = rest.split_top_bottom_at_y(window.bottom() - STATUS_BAR);
    let widths = side_widths(window.width(), scene, panels.are_forced);
    panels.are_open = widths.map(|width| width > RAIL);
    let (left, rest) = middle.split_left_right_at_x(middle.left() + widths[0]);
    let (main, right) = rest.split_left_right_at_x(middle.right() - widths[1]);

    let painter = ui.painter();
    let line = Stroke::new(1.0, scene.tokens.line());
    painter.rect_filled(main, 0, scene.tokens.window());
    [top, bottom, left, right]
        .into_iter()
        .for_each(|rect| _ = painter.rect_filled(rect, 0, scene.tokens.pane()));
    painter.hline(window.x_range(), top.bottom() - 0.5, line);
    painter.hline(window.x_range(), bottom.top() + 0.5, line);
    painter.vline(left.right() - 0.5, middle.y_range(), line);
    painter.vline(right.left() + 0.5, middle.y_range(), line);

    bars::top(&region(ui, "Top bar", top.shrink2(vec2(PADDING, 0.0))), scene);
    let sidebar = &mut region(ui, "Sidebar", left.shrink(GAP));
    sidebar.set_clip_rect(left);
    let show_sidebar = if panels.are_open[0] { sidebar::show } else { sidebar::rail };
    show_sidebar(sidebar, &mut scene.of(|all| &mut all.sidebar));
    let view = &mut region(ui, "Agents view", main.shrink(GAP));
    view.set_clip_rect(main);
    center(view, scene, panes);

    // Toasts take room from the queue, so that they cover nothing. With no queue they keep clear of the line
    // that is being typed, and of a dialog's buttons.
    let has_room =
        panels.are_open[1] && !(scene.has_dialog && window.width() < 4.5 * QUEUE_WIDTH - 2.0 * RAIL);
    let toast_height = match has_room {
        true => notices::toasts(ui, scene, right.shrink(GAP), Align2::RIGHT_BOTTOM),
        false if scene.state.layout.shows_tab(Tab::Changes) && !scene.has_dialog => {
            notices::toasts(
                ui,
                scene,
                main.with_min_x(main.right() - QUEUE_WIDTH).shrink(GAP),
                Align2::RIGHT_BOTTOM,
            );
            0.0
        }
        false => {
            let corner =
                if scene.has_dialog { window.right_top() } else { main.right_top() + vec2(0.0, TOOLBAR) };
            let over = Rect::from_min_size(corner - vec2(QUEUE_WIDTH, 0.0), vec2(QUEUE_WIDTH, TOP_BAR));
            notices::toasts(ui, scene, over.shrink(GAP), Align2::RIGHT_TOP);
            0.0
        }
    };
    if std::mem::replace(&mut panels.toast_height, toast_height) != toast_height {
        ui.request_repaint();
    }
    let queue =
        &mut region(ui, "Decision queue", right.shrink(GAP).with_max_y(right.bottom() - GAP - toast_height));
    queue::arrange(queue, &mut scene.of(|all| &mut all.queue));
    let show_queue = if panels.are_open[1] { queue::show } else { queue::rail };
    show_queue(queue, &mut scene.of(|all| &mut all.queue));

    let layout = &mut scene.state.layout;
    if panels.are_open[0] {
        resize_handle(ui, "Edge of the sidebar", left.right(), middle, &mut layout.sidebar, |x| {
            x - window.left()
        });
    }
    if panels.are_open[1] {
        resize_handle(ui, "Edge of the decisions", right.left(), middle, &mut layout.queue, |x| {
            window.right() - x
        });
    }
    bars::status(&region(ui, "Status bar", bottom.shrink2(vec2(PADDING, 0.0))), scene);
    drag::preview(ui, scene);
    scene.state.reveal = false;
    scene.own.banners.dismiss_requested = false;
}

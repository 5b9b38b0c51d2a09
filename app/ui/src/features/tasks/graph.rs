//! The dependency graph. Tasks that must close first are on the left.

use std::collections::{BTreeSet, HashMap, VecDeque};

use bridgeview_store::Task;
use egui::epaint::CubicBezierShape;
use egui::{Color32, Id, Rect, Role, ScrollArea, Sense, Stroke, Ui, Vec2, vec2};

use super::{Backlog, handle_response, status_label};
use crate::scene::Scene;
use crate::tokens::{CARD_RADIUS, GAP, PADDING, RADIUS, ROW};
use crate::widgets::{Line, labelled, outline};

/// A larger graph is limited to the nodes nearest to the selected task.
const MAX_NODES: usize = 60;
const NODE_SIZE: Vec2 = vec2(172.0, ROW);
const PITCH: Vec2 = vec2(NODE_SIZE.x + 40.0, NODE_SIZE.y + PADDING);

struct Node {
    place: usize,
    column: usize,
    row: usize,
}

pub struct Graph {
    center: Option<usize>,
    is_truncated: bool,
    nodes: Vec<Node>,
    /// Each edge is the node that must close first, the node that waits, and whether the first is its child.
    edges: Vec<(usize, usize, bool)>,
}

/// For each task index, the tasks that must close before it and the tasks that wait for it.
pub struct Links(Vec<(Vec<Prerequisite>, Vec<usize>)>);

/// A task's index, and whether that task is a child.
type Prerequisite = (usize, bool);

impl Links {
    pub fn of(tasks: &[Task]) -> Self {
        let places: HashMap<_, _> = tasks.iter().enumerate().map(|(place, task)| (&task.id, place)).collect();
        let mut links = Self(vec![Default::default(); tasks.len()]);
        for (place, task) in tasks.iter().enumerate() {
            for (id, is_child) in
                task.after.iter().map(|id| (id, false)).chain(task.children.iter().map(|id| (id, true)))
            {
                if let Some(other) = places.get(id) {
                    links.0[place].0.push((*other, is_child));
                    links.0[*other].1.push(place);
                }
            }
        }
        links
    }
}

impl Graph {
    pub fn around(links: &Links, center: Option<usize>, listed: &[usize]) -> Self {
        let prerequisites = |place: usize| links.0[place].0.iter().copied();
        let neighbours = |place: usize| {
            prerequisites(place).map(|(other, _)| other).chain(links.0[place].1.iter().copied())
        };
        let mut seeds = center
            .into_iter()
            .chain(listed.iter().copied())
            .filter(|place| neighbours(*place).next().is_some());
        let mut shown = BTreeSet::new();
        let mut frontier = VecDeque::new();
        while shown.len() < MAX_NODES
            && let Some(place) = frontier.pop_front().or_else(|| seeds.next())
        {
            if shown.insert(place) {
                frontier.extend(neighbours(place));
            }
        }
        let shown = Vec::from_iter(shown);
        let edges = shown.iter().enumerate().flat_map(|(to, place)| {
            prerequisites(*place).map(move |(other, is_child)| (other, to, is_child))
        });
        let edges = edges
            .filter_map(|(other, to, is_child)| Some((shown.binary_search(&other).ok()?, to, is_child)))
            .collect();
        let nodes = shown.iter().map(|place| Node { place: *place, column: 0, row: 0 }).collect();
        let mut graph = Self { center, is_truncated: shown.len() == MAX_NODES, nodes, edges };
        graph.arrange();
        graph
    }

    /// Puts each node to the right of its prerequisites, as close to their average row as space allows.
    fn arrange(&mut self) {
        let nodes = &mut self.nodes;
        for _ in 0..nodes.len() {
            self.edges
                .iter()
                .for_each(|(from, to, _)| nodes[*to].column = nodes[*to].column.max(nodes[*from].column + 1));
        }
        for column in 0..nodes.len() {
            let preferred_row = |node: usize| {
                let rows: Vec<_> =
                    self.edges.iter().filter(|edge| edge.1 == node).map(|edge| nodes[edge.0].row).collect();
                let first_follower = self.edges.iter().find(|edge| edge.0 == node).map(|edge| edge.1);
                (rows.iter().sum::<usize>() / rows.len().max(1), first_follower, node)
            };
            let mut preferred_rows: Vec<_> =
                (0..nodes.len()).filter(|node| nodes[*node].column == column).map(preferred_row).collect();
            preferred_rows.sort();
            let mut free = 0;
            for (row, _, node) in preferred_rows {
                nodes[node].row = row.max(free);
                free = nodes[node].row + 1;
            }
        }
    }

    pub fn is_valid_for(&self, selected: Option<usize>) -> bool {
        !self.is_truncated || self.center == selected
    }

    fn size(&self) -> Vec2 {
        self.nodes
            .iter()
            .fold(Vec2::ZERO, |size, node| size.max(Self::offset(node) + NODE_SIZE + Vec2::splat(PADDING)))
    }

    fn offset(node: &Node) -> Vec2 {
        vec2(PADDING + node.column as f32 * PITCH.x, node.row as f32 * PITCH.y)
    }

    pub fn height(&self) -> f32 {
        self.size().y + ROW + GAP
    }

    pub fn show(&self, ui: &mut Ui, scene: &mut Scene<'_, Backlog>) {
        let tokens = scene.tokens;
        let tasks = &scene.snapshot.tasks;
        ui.painter().rect_filled(ui.max_rect(), CARD_RADIUS, tokens.pane());
        outline(ui, ui.max_rect(), CARD_RADIUS, tokens.line());
        let note = match self.nodes.len() {
            0 => "None of these tasks waits for another".into(),
            _ if self.is_truncated => format!("The {MAX_NODES} nearest. Each waits for those to its left"),
            _ => "Each waits for those to its left".into(),
        };
        Line::next(ui, ROW + GAP, tokens)
            .space(PADDING)
            .label("Dependencies", tokens.label())
            .label(&note, tokens.small());
        ScrollArea::both().auto_shrink(false).min_scrolled_height(0.0).show(ui, |ui| {
            let (_, whole) = ui.allocate_space(self.size());
            let place = |node: &Node| Rect::from_min_size(whole.min + Self::offset(node), NODE_SIZE);
            let selected =
                self.nodes.iter().position(|node| Some(&tasks[node.place].id) == scene.state.task.as_ref());
            for (from, to, is_child) in &self.edges {
                let start = place(&self.nodes[*from]).right_center();
                let end = place(&self.nodes[*to]).left_center();
                let color = if *is_child { tokens.review() } else { tokens.text() };
                let color =
                    if [Some(*from), Some(*to)].contains(&selected) { color } else { tokens.faded(color) };
                // An edge with a node in its way bends into the gap between rows.
                let bend = vec2(PITCH.x - NODE_SIZE.x, 0.0);
                let lane = start + vec2(PITCH.x - NODE_SIZE.x, PITCH.y / 2.0);
                let stops = if self.nodes.iter().any(|node| {
                    node.row == self.nodes[*from].row
                        && (self.nodes[*from].column + 1..self.nodes[*to].column).contains(&node.column)
                }) {
                    vec![start, lane, egui::pos2(end.x - bend.x, lane.y), end]
                } else {
                    vec![start, egui::pos2(end.x - bend.x, start.y), end]
                };
                for pair in stops.windows(2).filter(|pair| {
                    pair[1].x - pair[0].x > 1.0
                        && ui.is_rect_visible(Rect::from_two_pos(pair[0], pair[1]).expand(1.0))
                }) {
                    let points = [pair[0], pair[0] + bend / 2.0, pair[1] - bend / 2.0, pair[1]];
                    ui.painter().add(CubicBezierShape::from_points_stroke(
                        points,
                        false,
                        Color32::TRANSPARENT,
                        Stroke::new(1.0, color),
                    ));
                }
                ui.painter().circle_filled(end, 2.5, color);
            }
            for (index, node) in self.nodes.iter().enumerate() {
                let rect = place(node);
                let task = &tasks[node.place];
                let is_selected = selected == Some(index);
                if is_selected && scene.state.reveal {
                    ui.scroll_to_rect(rect.expand(PADDING), None);
                }
                if !ui.is_rect_visible(rect) {
                    continue;
                }
                let response = labelled(
                    ui.interact(rect, Id::unique(("node", &task.id)), Sense::CLICK | Sense::DRAG),
                    Role::Button,
                    || format!("Node {}", task.title),
                );
                ui.painter().rect_filled(
                    rect,
                    RADIUS,
                    if response.hovered() { tokens.hover() } else { tokens.control() },
                );
                outline(ui, rect, RADIUS, if is_selected { tokens.accent() } else { tokens.line() });
                let (status, color) = status_label(task, tokens);
                let style = tokens.small().color(if task.closed_at.is_some() {
                    tokens.weak()
                } else {
                    tokens.strong()
                });
                Line::new(ui, rect.shrink2(vec2(GAP, 0.0)), tokens).dot(color).text(&task.title, style);
                handle_response(
                    &response.on_hover_text(format!("{}: {} ({status})", task.id, task.title)),
                    scene,
                    task,
                );
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_is_cut_around_the_selected_task_and_runs_left_to_right() {
        let task = |number: usize| Task {
            id: number.to_string().into(),
            after: number.checked_sub(1).iter().map(|before| before.to_string().into()).collect(),
            ..Task::default()
        };
        let graph = Graph::around(&Links::of(&(0..1000).map(task).collect::<Vec<_>>()), Some(500), &[0]);
        let places: Vec<_> = graph.nodes.iter().map(|node| (node.place, node.column, node.row)).collect();
        assert_eq!(places, (0..MAX_NODES).map(|column| (470 + column, column, 0)).collect::<Vec<_>>());
        assert!(graph.is_valid_for(Some(500)) && !graph.is_valid_for(Some(501)));
    }
}

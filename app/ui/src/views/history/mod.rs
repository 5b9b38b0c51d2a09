//! The History view: every CLI's sessions in one list, and the selected one's transcript.

mod chart;
mod details;
mod runs;
mod state;
mod transcript;

use bridgeview_fleet::protocol::Command;
use bridgeview_store::history::{Query, Session, Terms};
use egui::{Color32, Id, Rect, Role, ScrollArea, Sense, Ui, UiBuilder, vec2};

use self::state::Shelf;
pub use self::state::{History, Period};
use super::region;
use super::wording::{ago, count};
use crate::actions::Action;
use crate::state::{Focus, Scene};
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, PADDING, RADIUS, ROW, Tokens};
use crate::widgets::{Field, Line, Look, empty_state, excerpt, labelled, marked};

const PAGE: u32 = 100;
const ITEM: f32 = 2.0 * LINE + PADDING;

pub fn search_field() -> Id {
    Id::unique("history search")
}

fn provider_color(kind: &str, tokens: Tokens) -> Color32 {
    tokens.series(
        bridgeview_fleet::providers::descriptions().position(|provider| provider.kind == kind).unwrap_or(0),
    )
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_>) {
    toolbar(ui, scene);
    let (tokens, history) = (scene.tokens, &mut scene.state.history);
    let ((since, until), limit) = (history.period.bounds(), PAGE * (history.more_pages + 1));
    let provider = match history.shelf {
        Shelf::Runs => return runs::show(ui, scene),
        Shelf::Provider(provider) => Some(provider.kind.into()),
        Shelf::All => None,
    };
    let query =
        Query { provider, project: scene.state.layout.project.clone(), since, until, ..Query::default() };
    history.findings.want(
        ui,
        Command::History {
            query: Query { text: history.text.clone(), limit, ..query.clone() },
            waits: false,
        },
        scene.intents,
    );
    history.findings.is_urgent = history.sessions().is_empty() && scene.snapshot.indexing.total > 0;
    let problems = history
        .findings
        .value()
        .into_iter()
        .flat_map(|findings| &findings.problems)
        .chain(history.findings.failure());
    problems
        .clone()
        .take(3)
        .for_each(|problem| excerpt(ui, problem, tokens.small().color(tokens.danger()), 2));
    if history.sessions().is_empty() {
        let (title, text) = match () {
            _ if history.findings.answer.is_none()
                || history.findings.value().is_some_and(|findings| findings.is_partial) =>
            {
                ("Reading the sessions…", "The newest come first.")
            }
            _ if problems.count() > 0 => {
                ("Not all sessions could be read", "There may be some that are not shown here.")
            }
            _ if history.text.is_empty() && query == Query::default() => {
                ("No sessions yet", "Those of your agent CLIs show here, wherever they were started.")
            }
            _ => (
                "No session matches",
                "Every word must occur in its prompts or replies. The project, provider and dates narrow it further.",
            ),
        };
        return empty_state(ui, tokens, title, text);
    }
    let (left, right) = halves(ui);
    let has_chart = left.height() > 12.0 * ROW;
    let (list, foot) =
        left.split_top_bottom_at_y(left.bottom() - if has_chart { chart::HEIGHT } else { 0.0 });
    rows(&mut region(ui, "Session list", list), scene, limit);
    if has_chart {
        chart::show(&mut region(ui, "Tokens by day", foot), scene, query);
    }
    details::show(&mut region(ui, "Session", right), scene);
}

/// For the list, and for what is selected in it.
fn halves(ui: &Ui) -> (Rect, Rect) {
    let area = ui.available_rect_before_wrap();
    if area.width() > DIALOG_WIDTH * 1.2 {
        let (left, right) = area.split_left_right_at_x(area.left() + (area.width() * 0.42).min(DIALOG_WIDTH));
        (left.with_max_x(left.right() - GAP), right)
    } else {
        area.split_top_bottom_at_fraction(0.4)
    }
}

fn toolbar(ui: &mut Ui, scene: &mut Scene<'_>) {
    let (tokens, history) = (scene.tokens, &mut scene.state.history);
    let field = Field {
        id: search_field(),
        label: "Search the history",
        hint: "Search prompts and replies",
        ink: tokens.body(),
        rows: 0,
    };
    let edited = field.show(ui, tokens, &mut history.text, &mut scene.state.field_to_focus);
    if edited.response.changed() {
        (history.selected, history.subagent, history.more_pages, scene.state.reveal) = (None, None, 0, true);
    }
    if edited.submitted {
        edited.response.surrender_focus();
        scene.state.focus = Focus::Agents;
    }
    let mut line = Line::next(ui, ROW + 2.0 * GAP, tokens);
    let asks_period =
        line.right().named_button(&format!("{} ▾", history.period.label()), "Dates", Look::Quiet).clicked();
    let shelves = Vec::from_iter(Shelf::all().into_iter().map(|shelf| match shelf {
        Shelf::All => (shelf, "All"),
        Shelf::Provider(provider) => (shelf, provider.label),
        Shelf::Runs => (shelf, "Runs"),
    }));
    if let Some(shelf) = line.left().filters(&shelves, history.shelf, "history", DIALOG_WIDTH * 0.7) {
        (history.shelf, history.selected, history.subagent) = (shelf, None, None);
    }
    let (indexing, bar) = (scene.snapshot.indexing, line.rect);
    if indexing.done > 0 {
        line.right().label(
            &format!("Indexing {} of {}", indexing.done, indexing.total),
            tokens.small().color(tokens.working()),
        );
        let width = ui.available_width() * indexing.done as f32 / indexing.total as f32;
        let start = egui::pos2(ui.max_rect().left(), bar.bottom() - 3.0);
        ui.painter().rect_filled(Rect::from_min_size(start, vec2(width, 2.0)), RADIUS, tokens.working());
    }
    if asks_period {
        scene.act(Action::Period);
    }
}

/// A list of two-line items, of which only those in sight are drawn.
fn items(
    ui: &mut Ui,
    scene: &mut Scene<'_>,
    length: usize,
    current: Option<usize>,
    mut item: impl FnMut(&mut Ui, &mut Scene<'_>, usize),
) {
    ScrollArea::vertical().auto_shrink(false).show_rows(ui, ITEM, length, |ui, rows| {
        if let Some(current) = current.filter(|_| scene.state.reveal) {
            let top = ui.cursor().min + vec2(0.0, (current as f32 - rows.start as f32) * ITEM);
            ui.scroll_to_rect(Rect::from_min_size(top, vec2(1.0, ITEM)), None);
        }
        rows.for_each(|row| item(ui, scene, row));
    });
}

/// Returns the room for its two lines.
fn item(ui: &mut Ui, scene: &mut Scene<'_>, id: &str, label: &str, is_selected: bool) -> Ui {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ITEM));
    let response =
        labelled(ui.interact(rect, Id::unique(("history", id)), Sense::CLICK), Role::Button, || label.into());
    if is_selected || response.hovered() {
        ui.painter().rect_filled(
            rect,
            RADIUS,
            if is_selected { scene.tokens.hover() } else { scene.tokens.control() },
        );
    }
    if response.clicked() {
        (scene.state.history.selected, scene.state.history.subagent, scene.state.focus) =
            (Some(id.into()), None, Focus::Agents);
        ui.request_repaint();
    }
    if response.double_clicked() {
        scene.act(Action::Attach);
    }
    ui.new_child(UiBuilder::new().id_salt(id).max_rect(rect.shrink2(vec2(GAP, PADDING / 2.0))))
}

fn rows(ui: &mut Ui, scene: &mut Scene<'_>, limit: u32) {
    let (tokens, history) = (scene.tokens, &mut scene.state.history);
    let mut list = ui.available_rect_before_wrap();
    // Below the list, so that the first tick moves nothing.
    if !history.ticked.is_empty() {
        let foot;
        (list, foot) = list.split_top_bottom_at_y(list.bottom() - ROW);
        let (mut line, ticked) =
            (Line::new(ui, foot, tokens), count(history.ticked.len(), "session", "sessions"));
        if line.right().button("Untick all", Look::Small).clicked() {
            history.ticked.clear();
        }
        line.left().space(GAP).label(&format!("{ticked} ticked"), tokens.small());
    }
    let ui = &mut ui.new_child(UiBuilder::new().id_salt("rows").max_rect(list));
    let (terms, length) = (Terms::of(&history.text), history.sessions().len());
    let current = history.sessions().iter().position(|session| Some(session) == history.selected());
    items(ui, scene, length, current, |ui, scene, row| {
        let session = scene.state.history.sessions()[row].clone();
        let ui =
            &mut item(ui, scene, &session.id, &format!("Session {}", session.title), current == Some(row));
        session_lines(ui, scene, &session, &terms);
        if row + 1 == limit as usize {
            scene.state.history.more_pages = limit / PAGE;
            ui.request_repaint();
        }
    });
}

fn title(session: &Session) -> &str {
    if session.title.is_empty() { "No prompt" } else { &session.title }
}

fn session_lines(ui: &mut Ui, scene: &mut Scene<'_>, session: &Session, terms: &Terms) {
    let (tokens, history, when) = (scene.tokens, &mut scene.state.history, ago(ui, Some(session.updated_at)));
    let mut head = Line::next(ui, LINE, tokens);
    let tick = head.rect.with_max_x(head.rect.left() + LINE).expand(GAP / 2.0);
    head.tick(history.ticked.contains(&session.id)).right();
    match session.live {
        true => head.badge("Live", tokens.working()),
        false => head.text(&when, tokens.small()),
    };
    head.host(&session.host);
    head.left().text(title(session), tokens.title());
    if head.clickable(tick, &format!("Tick {}", session.title)).clicked() {
        history.toggle(session.id.clone());
    }
    let mut foot = Line::next(ui, LINE, tokens);
    let label = scene.config.label(&session.provider, &[]);
    let rest =
        foot.space(LINE).text(label, tokens.small().color(provider_color(&session.provider, tokens))).rect;
    let project = session.project.as_deref().and_then(|project| project.rsplit('/').next());
    let ui = &mut ui.new_child(UiBuilder::new().max_rect(rest));
    // So that what was found is not past the end of the line.
    let text = session
        .snippet
        .as_deref()
        .map_or(project.unwrap_or_default().into(), |snippet| near_start(snippet, terms));
    let galley = marked(ui, &text, terms, &tokens.small(), tokens, 1);
    ui.painter().galley(rest.left_center() - vec2(0.0, galley.size().y / 2.0), galley, tokens.weak());
}

fn near_start(snippet: &str, terms: &Terms) -> String {
    const LEAD: usize = 16;
    let found = terms.places_in(snippet).first().map_or(0, |place| place.start);
    match snippet[..snippet.floor_char_boundary(found.saturating_sub(LEAD))].rfind(' ') {
        Some(gap) => format!("…{}", &snippet[gap + 1..]),
        None => snippet.into(),
    }
}

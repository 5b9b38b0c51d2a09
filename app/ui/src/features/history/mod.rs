//! The History view: every CLI's sessions in one list, and the selected one's transcript.

mod chart;
mod details;
mod runs;
mod state;

use bridgeview_api::requests::SearchHistory;
use bridgeview_store::history::{Query, Session, Terms};
use egui::{Id, Rect, Role, ScrollArea, Sense, Ui, UiBuilder, vec2};

pub use self::state::History;
use self::state::Source;
use super::region;
use super::wording::{ago, count};
use crate::actions::Action;
use crate::scene::{Region, Scene};
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, PADDING, RADIUS, ROW};
use crate::widgets::{Button, ButtonStyle, Field, Icon, Line, empty_state, excerpt, highlighted, labelled};

const TAB_LETTER_WIDTH: f32 = 7.5;
const PAGE_SIZE: u32 = 100;
const ITEM_HEIGHT: f32 = 2.0 * LINE + PADDING;

pub fn search_field() -> Id {
    Id::unique("history search")
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, History>) {
    toolbar(ui, scene);
    let tokens = scene.tokens;
    let history = &mut *scene.own;
    let (since, until) = history.period.bounds();
    let limit = PAGE_SIZE * (history.more_pages + 1);
    let provider = match &history.source {
        Source::Runs => return runs::show(ui, scene),
        Source::Provider(kind) => Some(kind.clone()),
        Source::All => None,
    };
    let query =
        Query { provider, project: scene.state.layout.project.clone(), since, until, ..Query::default() };
    history.findings.request(
        ui,
        SearchHistory { query: Query { text: history.text.clone(), limit, ..query.clone() }, waits: false }
            .into(),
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
                ("No sessions yet", "The sessions of your agent CLIs show here, wherever you started them.")
            }
            _ => (
                "No session matches",
                "Every word must occur in its prompts or replies. The project, provider and dates narrow it further.",
            ),
        };
        return empty_state(ui, tokens, title, text);
    }
    let (left, right) = split_area(ui);
    let has_chart = left.height() > 12.0 * ROW;
    let (list, foot) =
        left.split_top_bottom_at_y(left.bottom() - if has_chart { chart::HEIGHT } else { 0.0 });
    rows(&mut region(ui, "Session list", list), scene, limit);
    if has_chart {
        chart::show(&mut region(ui, "Tokens by day", foot), scene, query);
    }
    details::show(&mut region(ui, "Session", right), scene);
}

/// Returns the areas of the list and of the selected item's details.
fn split_area(ui: &Ui) -> (Rect, Rect) {
    let area = ui.available_rect_before_wrap();
    if area.width() > DIALOG_WIDTH * 1.2 {
        let (left, right) = area.split_left_right_at_x(area.left() + (area.width() * 0.42).min(DIALOG_WIDTH));
        (left.with_max_x(left.right() - GAP), right)
    } else {
        area.split_top_bottom_at_fraction(0.4)
    }
}

fn toolbar(ui: &mut Ui, scene: &mut Scene<'_, History>) {
    let tokens = scene.tokens;
    let history = &mut *scene.own;
    let field = Field {
        id: search_field(),
        label: "Search the history",
        hint: "Search prompts and replies",
        style: tokens.body(),
        rows: 0,
    };
    let place = Line::next(ui, ROW, tokens).rect;
    let edited =
        field.show_as_filter(ui, tokens, place, &mut history.text, scene.state.focus.requested_field());
    if edited.response.changed() {
        history.selected = None;
        history.subagent = None;
        history.more_pages = 0;
        scene.state.reveal = true;
    }
    if edited.submitted {
        scene.state.focus.set(Region::Agents);
    }
    let mut line = Line::next(ui, ROW + 2.0 * GAP, tokens);
    let asks_period = line
        .right()
        .add(Button::new(&history.period.label(), ButtonStyle::Quiet).labelled("Dates").with_menu())
        .clicked();
    let starts_run = history.source == Source::Runs
        && line.add(Button::new("New run", ButtonStyle::Normal).with_icon(Icon::Plus)).clicked();
    let all = history.sources();
    let sources = Vec::from_iter(all.iter().map(|source| match source {
        Source::All => (source, "All"),
        Source::Provider(kind) => (source, scene.config.label(kind, &[])),
        Source::Runs => (source, "Runs"),
    }));
    // With less room than this, one button steps through the tabs.
    let tab_width = |(_, label): &(_, &str)| (label.chars().count() as f32 + 3.0) * TAB_LETTER_WIDTH;
    let width = sources.iter().map(tab_width).sum::<f32>().max(DIALOG_WIDTH * 0.7);
    if let Some(source) = line.left().filters(&sources, &history.source, "history", width) {
        history.source = source.clone();
        history.selected = None;
        history.subagent = None;
    }
    let indexing = scene.snapshot.indexing;
    let bar = line.rect;
    if indexing.done > 0 {
        line.right().label(
            &format!("Indexing {} of {}", indexing.done, indexing.total),
            tokens.small().color(tokens.working()),
        );
        let width = ui.available_width() * indexing.done as f32 / indexing.total as f32;
        let start = egui::pos2(ui.max_rect().left(), bar.bottom() - 3.0);
        ui.painter().rect_filled(Rect::from_min_size(start, vec2(width, 2.0)), RADIUS, tokens.working());
    }
    if starts_run {
        scene.act(Action::NewRun);
    }
    if asks_period {
        scene.act(Action::Period);
    }
}

/// A list of two-line items. Only the visible ones are drawn.
fn items(
    ui: &mut Ui,
    scene: &mut Scene<'_, History>,
    length: usize,
    current: Option<usize>,
    mut item: impl FnMut(&mut Ui, &mut Scene<'_, History>, usize),
) {
    ScrollArea::vertical().auto_shrink(false).show_rows(ui, ITEM_HEIGHT, length, |ui, rows| {
        if let Some(current) = current.filter(|_| scene.state.reveal) {
            let top = ui.cursor().min + vec2(0.0, (current as f32 - rows.start as f32) * ITEM_HEIGHT);
            ui.scroll_to_rect(Rect::from_min_size(top, vec2(1.0, ITEM_HEIGHT)), None);
        }
        rows.for_each(|row| item(ui, scene, row));
    });
}

/// Returns the area for the item's two lines.
fn item(ui: &mut Ui, scene: &mut Scene<'_, History>, id: &str, label: &str, is_selected: bool) -> Ui {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ITEM_HEIGHT));
    let response =
        labelled(ui.interact(rect, Id::unique(("history", id)), Sense::CLICK), Role::Button, || label.into());
    if is_selected || response.hovered() {
        ui.painter().rect_filled(
            rect,
            RADIUS,
            if is_selected { scene.tokens.selection() } else { scene.tokens.control() },
        );
    }
    if response.clicked() {
        scene.own.selected = Some(id.into());
        scene.own.subagent = None;
        scene.state.focus.set(Region::Agents);
        ui.request_repaint();
    }
    if response.double_clicked() {
        scene.act(Action::Attach);
    }
    ui.new_child(UiBuilder::new().id_salt(id).max_rect(rect.shrink2(vec2(GAP, PADDING / 2.0))))
}

fn rows(ui: &mut Ui, scene: &mut Scene<'_, History>, limit: u32) {
    let tokens = scene.tokens;
    let history = &mut *scene.own;
    let mut list = ui.available_rect_before_wrap();
    // The footer goes below the list, so that ticking the first session moves no row.
    if !history.ticked.is_empty() {
        let foot;
        (list, foot) = list.split_top_bottom_at_y(list.bottom() - ROW);
        let mut line = Line::new(ui, foot, tokens);
        let ticked = count(history.ticked.len(), "session", "sessions");
        if line.right().button("Clear", ButtonStyle::Small).clicked() {
            history.ticked.clear();
        }
        line.left().space(GAP).label(&format!("{ticked} selected"), tokens.small());
    }
    let ui = &mut ui.new_child(UiBuilder::new().id_salt("rows").max_rect(list));
    let terms = Terms::of(&history.text);
    let length = history.sessions().len();
    let current = history.sessions().iter().position(|session| Some(session) == history.selected());
    items(ui, scene, length, current, |ui, scene, row| {
        let session = scene.own.sessions()[row].clone();
        let ui = &mut item(
            ui,
            scene,
            &session.id.qualified(),
            &format!("Session {}", session.title),
            current == Some(row),
        );
        session_lines(ui, scene, &session, &terms);
        if row + 1 == limit as usize {
            scene.own.more_pages = limit / PAGE_SIZE;
            ui.request_repaint();
        }
    });
}

fn title(session: &Session) -> &str {
    if session.title.is_empty() { "No prompt" } else { &session.title }
}

fn session_lines(ui: &mut Ui, scene: &mut Scene<'_, History>, session: &Session, terms: &Terms) {
    let tokens = scene.tokens;
    let history = &mut *scene.own;
    let when = ago(ui, Some(session.updated_at));
    let mut head = Line::next(ui, LINE, tokens);
    let tick = head.rect.with_max_x(head.rect.left() + LINE).expand(GAP / 2.0);
    head.tick(history.ticked.contains(&session.id)).right();
    match session.live {
        true => head.badge("Live", tokens.working()),
        false => head.text(&when, tokens.small()),
    };
    head.host(&session.host);
    head.left().text(title(session), tokens.title());
    if head.clickable(tick, &format!("Select {}", session.title)).clicked() {
        history.toggle(session.id.clone());
    }
    let mut foot = Line::next(ui, LINE, tokens);
    let label = scene.config.label(&session.provider, &[]);
    let rest = foot.space(LINE).provider(&session.provider, label).rect;
    let project = session.project.as_deref().and_then(|project| project.rsplit('/').next());
    let ui = &mut ui.new_child(UiBuilder::new().max_rect(rest));
    // Trim the snippet's start, so that the match is not past the end of the line.
    let text = session
        .snippet
        .as_deref()
        .map_or(project.unwrap_or_default().into(), |snippet| near_start(snippet, terms));
    let galley = highlighted(ui, &text, terms, &tokens.small(), tokens, 1);
    ui.painter().galley(rest.left_center() - vec2(0.0, galley.size().y / 2.0), galley, tokens.weak());
}

fn near_start(snippet: &str, terms: &Terms) -> String {
    const MAX_LEADING_BYTES: usize = 16;
    let found = terms.match_ranges(snippet).first().map_or(0, |place| place.start);
    match snippet[..snippet.floor_char_boundary(found.saturating_sub(MAX_LEADING_BYTES))].rfind(' ') {
        Some(gap) => format!("…{}", &snippet[gap + 1..]),
        None => snippet.into(),
    }
}

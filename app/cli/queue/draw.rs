//! Draws the list or the open page, and records what of a page has been in sight.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::pages::{self, Subject};
use super::state::{Mode, Page, Queue};
use super::text::{Block, one_line};

const MAX_FOOTER_ROWS: usize = 5;

pub fn draw(frame: &mut Frame<'_>, queue: &mut Queue, now: Instant) {
    let width = usize::from(frame.area().width);
    let notes = notes(queue, width);
    let [header, body, above_hints, hints] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(notes.len() as u16),
        Constraint::Length(1),
    ])
    .areas(frame.area());
    let (title, keys) = match queue.pages.last_mut() {
        Some(page) => {
            let contents = pages::contents(&queue.snapshot, &page.subject, page.answers.len());
            draw_page(frame, body, page, contents.all_blocks(), now);
            (
                Line::from(one_line(&contents.title, width)).bold(),
                page_keys(page, !contents.choices.is_empty(), now),
            )
        }
        None => {
            draw_list(frame, body, queue);
            let tab =
                |text: String, is_shown: bool| if is_shown { text.bold().underlined() } else { text.into() };
            let decisions = tab(
                format!("Decisions {}", queue.snapshot.unsnoozed_decisions().count()),
                !queue.lists_agents,
            );
            let agents =
                tab(format!("Agents {}", pages::agent_items(&queue.snapshot).len()), queue.lists_agents);
            let other = if queue.lists_agents { "decisions" } else { "agents" };
            (Line::from(vec![decisions, "  ".into(), agents]), format!("Enter open · Tab {other} · q quit"))
        }
    };
    frame.render_widget(Paragraph::new(title).reversed(), header);
    frame.render_widget(Paragraph::new(notes), above_hints);
    frame.render_widget(Paragraph::new(one_line(&keys, width)).reversed(), hints);
}

/// What is being typed, and the messages.
fn notes(queue: &Queue, width: usize) -> Vec<Line<'static>> {
    let page = queue.pages.last();
    let mut lines = Vec::new();
    for cause in queue.unreachable.values() {
        lines.push(Line::from(one_line(&format!("Out of date: {cause}"), width)).red());
    }
    let paused = queue.snapshot.projects.iter().filter(|_| page.is_none()).filter_map(|project| {
        let auto = project.auto.as_ref()?;
        Some(format!(
            "Auto mode in {} waits: {}",
            project.name,
            auto.halted.as_ref().or(auto.paused.as_ref())?
        ))
    });
    lines.extend(
        paused.flat_map(|text| Block::Prose(text, Style::new().dim()).lines(width)).take(MAX_FOOTER_ROWS),
    );
    let ticked =
        page.filter(|page| !page.ticked.is_empty()).map(|page| format!("Chosen: {}", page.ticked.join(", ")));
    for text in [ticked, queue.message.clone()].into_iter().flatten() {
        lines
            .extend(Block::Prose(text, Style::new().yellow()).lines(width).into_iter().take(MAX_FOOTER_ROWS));
    }
    if let Some(page) = page.filter(|page| page.mode == Mode::Writing) {
        let mut typed = Block::plain(format!("> {}_", page.text)).lines(width);
        lines.extend(typed.drain(typed.len().saturating_sub(MAX_FOOTER_ROWS)..));
    }
    lines
}

fn draw_page(frame: &mut Frame<'_>, area: Rect, page: &mut Page, blocks: Vec<Block>, now: Instant) {
    let width = usize::from(area.width);
    let has_changed = page.blocks != blocks;
    if has_changed || page.width != width {
        page.lines = blocks.iter().flat_map(|block| block.lines(width)).collect();
        page.blocks = blocks;
        page.width = width;
    }
    if has_changed {
        page.shown_at = Some(now);
        page.has_shown_end = false;
    }
    page.height = area.height.into();
    page.scroll = page.scroll.min(page.lines.len().saturating_sub(page.height));
    page.has_shown_end |= !area.is_empty() && page.scroll + page.height >= page.lines.len();
    let visible = page.lines[page.scroll..].iter().take(page.height).cloned();
    frame.render_widget(Paragraph::new(Vec::from_iter(visible)), area);
}

fn page_keys(page: &Page, has_choices: bool, now: Instant) -> String {
    let shown = page.scroll + page.height;
    let snooze = if matches!(page.subject, Subject::Decision(_)) { " · z snooze" } else { "" };
    match page.mode {
        Mode::Writing => "Enter send · Esc cancel".into(),
        Mode::Confirming(_) => "Enter approves · Esc cancel".into(),
        Mode::Sending(_) => "Sending…".into(),
        Mode::Reading if shown < page.lines.len() => {
            format!("{}% · Space more · G end · q back", 100 * shown / page.lines.len())
        }
        Mode::Reading if has_choices && page.remaining_read_delay(now).is_zero() => {
            format!("1-9 answer{snooze} · q back")
        }
        Mode::Reading => "q back".into(),
    }
}

fn draw_list(frame: &mut Frame<'_>, area: Rect, queue: &mut Queue) {
    let items = queue.items();
    let selected = queue.keep_selection(&items);
    let width = usize::from(area.width).saturating_sub(2);
    let per_screen = (usize::from(area.height) / 2).max(1);
    let mut lines = Vec::new();
    for (place, item) in items.iter().enumerate().skip(selected - selected % per_screen).take(per_screen) {
        let (mark, style) =
            if place == selected { ("> ", Style::new().bold()) } else { ("• ", Style::new()) };
        lines.push(Line::from(vec![
            Span::styled(mark, item.style),
            Span::styled(one_line(&item.title, width), style),
        ]));
        lines.push(Line::from(format!("  {}", one_line(&item.details, width))).dim());
    }
    let empty = match (queue.is_loaded, queue.lists_agents) {
        (false, _) => "Loading…",
        (true, false) => "Nothing needs you.",
        (true, true) => "No agent is running.",
    };
    lines.extend(items.is_empty().then(|| empty.into()));
    frame.render_widget(Paragraph::new(lines), area);
}

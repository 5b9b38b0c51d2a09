//! The Review view: one agent's summary, files and diff.

mod diff;
mod lines;
mod state;
mod summary;
mod syntax;

use bridgeview_api::requests::GetDiff;
use bridgeview_git::{Change, count_lines};
use bridgeview_store::{Agent, DecisionKind};
use egui::{Id, ScrollArea, Sense, Ui};

pub use self::diff::Diff;
pub use self::state::Review;
use super::region;
use super::wording::{capitalized, count, names};
use crate::actions::Action;
use crate::scene::{Region, Scene};
use crate::tokens::{CARD_RADIUS, GAP, RAIL, ROW, SIDEBAR_WIDTH, Tokens};
use crate::widgets::{Line, empty_state, excerpt, outline, row, scroll_to_row, section};

pub type Reviews = std::collections::HashMap<bridgeview_store::AgentId, Review>;

/// The agents whose work waits for a review, in the queue's order.
pub fn waiting<'a, S>(scene: &Scene<'a, S>) -> Vec<&'a Agent> {
    let reviews = scene
        .snapshot
        .decisions
        .iter()
        .filter(|decision| decision.kind == DecisionKind::Review && scene.state.shows(&decision.project));
    let mut agents: Vec<_> =
        reviews.filter_map(|decision| scene.snapshot.agent(&decision.agent_id)).collect();
    let mut seen = std::collections::HashSet::new();
    agents.retain(|agent| seen.insert(&agent.id));
    agents
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Reviews>, agent: &Agent) {
    let tokens = scene.tokens;
    if scene.own.entry(agent.id.clone()).or_default().begin_fetch(agent) {
        scene.command(GetDiff { agent: (&agent.id).into(), since: None });
    }
    summary::show(ui, scene, agent);
    let reveals = scene.state.reveal && scene.state.focus.region() == Region::Agents;
    let review = scene.own.entry(agent.id.clone()).or_default();
    let empty_message = match (&review.diff, &review.failure) {
        (Some(diff), _) if !diff.files.is_empty() => None,
        (_, Some(failure)) => Some(("The diff cannot be read", capitalized(failure))),
        (Some(_), _) if agent.completion.is_some() => Some(("Already merged", String::new())),
        (Some(diff), _) if !diff.left_out.is_empty() => {
            let changed = names(diff.left_out.iter().map(String::as_str));
            Some((
                "Nothing to merge",
                format!("{changed} changed, and no commit of this work would hold that."),
            ))
        }
        (Some(_), _) => Some(("No changes", format!("{} has changed no file.", agent.name))),
        _ if review.is_loading => Some(("Reading the changes…", String::new())),
        _ if agent.in_repository => {
            Some(("No changes left", "Its work has been merged, or its worktree has been removed.".into()))
        }
        _ => Some(("There is no diff", format!("{} is in no repository.", agent.cwd))),
    };
    if let Some((title, text)) = empty_message {
        return empty_state(ui, tokens, title, &text);
    }
    if review.has_changed && agent.completion.is_none() {
        excerpt(
            ui,
            "The changes are not the ones you saw before. Review them again.",
            tokens.body().color(tokens.attention()),
            2,
        );
        ui.add_space(GAP);
    }
    let area = ui.available_rect_before_wrap();
    let (list, code) = if area.width() > 3.0 * SIDEBAR_WIDTH {
        let (list, code) = area.split_left_right_at_x(
            area.left() + (area.width() * 0.24).clamp(SIDEBAR_WIDTH - 1.5 * RAIL, SIDEBAR_WIDTH),
        );
        (list.with_max_x(list.right() - GAP), code)
    } else {
        let files = review.diff.as_ref().map_or(&[][..], |diff| &diff.files);
        let note = usize::from(files.iter().any(|file| file.doubtful));
        let max_rows = ((area.height() / ROW / 4.0) as usize).clamp(1, 4);
        area.split_top_bottom_at_y(area.top() + (files.len().min(max_rows) + note + 1) as f32 * ROW + GAP)
    };
    let mut is_touched = files(&mut region(ui, "Changed files", list), tokens, review, reveals);
    ui.painter().rect_filled(code, CARD_RADIUS, tokens.pane());
    outline(ui, code, CARD_RADIUS, tokens.line());
    let click = lines::show(&mut region(ui, "Diff", code.shrink(GAP / 2.0)), tokens, review, reveals);
    is_touched |= click.is_some();
    if is_touched {
        scene.state.focus.set(Region::Agents);
    }
    if click.is_some_and(|click| click.double_clicked() || click.secondary_clicked()) {
        scene.act(Action::Comment);
    }
}

/// Returns whether the list was clicked.
fn files(ui: &mut Ui, tokens: Tokens, review: &mut Review, reveals: bool) -> bool {
    let Some(diff) = &review.diff else { return false };
    let current = review.file();
    let (added, removed) = count_lines(diff.merged_files());
    section(ui, tokens, "Files", diff.merged_files().len()).right().space(GAP).line_counts(added, removed);
    let doubtful = diff.files.iter().filter(|file| file.doubtful).count();
    if doubtful > 0 {
        let text =
            format!("{} may be somebody else’s. Select files to include.", count(doubtful, "file", "files"));
        excerpt(ui, &text, tokens.small().color(tokens.attention()), 3);
    }
    let mut picked = None;
    let mut toggled = None;
    ScrollArea::vertical().auto_shrink(false).min_scrolled_height(ROW).show_rows(
        ui,
        ROW,
        diff.files.len(),
        |ui, places| {
            current.filter(|_| reveals).inspect(|current| scroll_to_row(ui, places.start, *current));
            for place in places {
                let file = &diff.files[place];
                let (response, mut line): (_, Line<'_>) = row(
                    ui,
                    tokens,
                    Id::unique(("file", place)),
                    Sense::CLICK,
                    current == Some(place),
                    || format!("File {}", file.path),
                );
                if file.doubtful {
                    let checkbox_rect = line.rect.with_max_x(line.rect.left() + ROW - GAP);
                    let tick = line
                        .tick(review.included.contains(&file.path))
                        .clickable(checkbox_rect, &format!("Include {}", file.path));
                    toggled = toggled.or(tick.clicked().then_some(place));
                }
                let (letter, color) = match file.change {
                    // These are the kept commits.
                    _ if place >= diff.merged_files().len() => ("·", tokens.weak()),
                    Change::Added => ("A", tokens.success()),
                    Change::Modified => ("M", tokens.weak()),
                    Change::Deleted => ("D", tokens.danger()),
                    Change::Renamed => ("R", tokens.working()),
                };
                let (folder, name) = file.path.rsplit_once('/').unwrap_or(("", &file.path));
                line.right()
                    .text(if file.binary { "binary" } else { "" }, tokens.small())
                    .line_counts(file.added, file.removed);
                line.left()
                    .text(letter, tokens.code().color(color))
                    .text(name, tokens.body())
                    .text(folder, tokens.small());
                picked = picked.or(response.on_hover_text(&file.path).clicked().then_some(place));
            }
        },
    );
    toggled.map(|file| review.toggle(file));
    picked.inspect(|file| review.go_to_file(*file)).or(toggled).is_some()
}

//! One-shot runs, and the selected one's result.

use bridgeview_api::requests::{GetRun, ListRuns};
use bridgeview_store::{Run, RunStatus};
use egui::{Color32, ScrollArea, Ui};

use super::{History, item, items, split_area};
use crate::actions::Action;
use crate::document::markdown;
use crate::features::region;
use crate::features::wording::{ago, capitalized};
use crate::scene::{Region, Scene};
use crate::tokens::{GAP, LINE, ROW, Tokens};
use crate::widgets::{ButtonStyle, Line, card, empty_state, excerpt};

fn status(run: &Run, tokens: Tokens) -> (String, Color32) {
    let color = match run.status {
        RunStatus::Running => tokens.working(),
        RunStatus::Succeeded => tokens.success(),
        RunStatus::Failed | RunStatus::TimedOut => tokens.danger(),
        RunStatus::Cancelled => tokens.weak(),
    };
    (capitalized(&run.status.word().replace('_', " ")), color)
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, History>) {
    let tokens = scene.tokens;
    let history = &mut *scene.own;
    history.runs.request(ui, ListRuns { project: scene.state.layout.project.clone() }.into(), scene.intents);
    let Some(selected) = history.selected_run().cloned() else {
        let how = format!(
            "New run, or `bridgeview run {} PROMPT`, runs a CLI without a pane. An agent’s questions to another CLI show here too.",
            bridgeview_providers::default_kind()
        );
        return empty_state(ui, tokens, "No runs", history.runs.failure().map_or(&how, |failure| failure));
    };
    history.run.request(
        ui,
        GetRun { project: selected.project.clone(), id: selected.id.clone(), waits: false }.into(),
        scene.intents,
    );
    let whole =
        history.run.value().filter(|run| (&run.id, run.status) == (&selected.id, selected.status)).cloned();
    let runs = Vec::from_iter(history.listed_runs().into_iter().cloned());
    let (left, right) = split_area(ui);
    let current = runs.iter().position(|run| run.id == selected.id);
    items(&mut region(ui, "Run list", left), scene, runs.len(), current, |ui, scene, row| {
        let run = &runs[row];
        let when = ago(ui, Some(runs[row].started_at));
        let ui = &mut item(ui, scene, &run.id, &format!("Run {}", run.prompt), current == Some(row));
        let (word, color) = status(run, tokens);
        Line::next(ui, LINE, tokens)
            .right()
            .text(&when, tokens.small())
            .left()
            .text(&run.prompt, tokens.title());
        let place =
            format!("{} · {}", scene.config.label(&run.kind, &[]), scene.snapshot.project_name(&run.project));
        Line::next(ui, LINE, tokens).text(&word, tokens.small().color(color)).text(&place, tokens.small());
    });
    card(tokens.card(), tokens.line())
        .show(&mut region(ui, "Run", right), |ui| details(ui, scene, &whole.unwrap_or(selected)));
}

fn details(ui: &mut Ui, scene: &mut Scene<'_, History>, run: &Run) {
    let tokens = scene.tokens;
    let (word, color) = status(run, scene.tokens);
    let mut line = Line::next(ui, ROW + GAP, tokens);
    let button = match run.status {
        RunStatus::Running => Some(("Cancel…", Action::Stop)),
        _ => run.session_id.as_ref().map(|_| ("Resume in a pane", Action::Attach)),
    };
    if let Some((_, action)) =
        button.filter(|(text, _)| line.right().button(text, ButtonStyle::Normal).clicked())
    {
        scene.state.focus.set(Region::Agents);
        scene.act(action);
    }
    line.left().label(&word, tokens.name().color(color)).text(&run.id, tokens.small());
    excerpt(ui, &format!("Logs: {}", run.folder), tokens.small(), 2);
    let page = ui.available_height() * 0.9 * std::mem::take(&mut scene.own.transcript_view.pages_to_scroll);
    ScrollArea::vertical().id_salt(&run.id).auto_shrink(false).show(ui, |ui| {
        ui.scroll_with_delta(egui::vec2(0.0, -page));
        for (title, text) in [
            ("Prompt", Some(&run.prompt)),
            ("Failure", run.failure.as_ref()),
            ("Result", run.result.as_ref()),
        ] {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                Line::next(ui, ROW, tokens).text(title, tokens.label());
                markdown(ui, tokens, text, tokens.body());
            }
        }
    });
}

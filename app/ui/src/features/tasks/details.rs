//! Everything about one task.

use bridgeview_api::requests::AcceptTask;
use bridgeview_store::{Task, TaskId};
use egui::{ScrollArea, Sense, Ui};

use super::{Backlog, handle_response, status_label};
use crate::actions::Action;
use crate::document::markdown;
use crate::features::wording::{ago, proposal};
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, LINE, ROW};
use crate::widgets::{Button, ButtonStyle, Icon, Line, card, excerpt, paragraph, row};

/// The filter lists all of an epic's tasks, and `task show` lists all comments.
const MAX_LISTED_ITEMS: usize = 20;

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Backlog>, task: &Task) {
    let tokens = scene.tokens;
    card(tokens.card(), tokens.line()).show(ui, |ui| {
        let (status, color) = status_label(task, tokens);
        let mut line = Line::next(ui, ROW, tokens);
        for (text, icon, action) in [
            ("More…", Icon::Ellipsis, Action::Menu),
            ("Comment", Icon::MessageSquare, Action::Comment),
            ("Edit", Icon::Pencil, Action::Edit),
        ] {
            if line.right().add(Button::icon(icon, &format!("{text} {}", task.id))).clicked() {
                scene.intents.push(Intent::OnTask(action, task.id.clone()));
            }
        }
        line.left()
            .priority(task.priority)
            .label(&task.id, tokens.small())
            .text(&status, tokens.small().color(color));
        ScrollArea::vertical().id_salt(&task.id).auto_shrink(false).show(ui, |ui| {
            paragraph(ui, &task.title, tokens.heading_at(3));
            let tags: Vec<_> = Some(&task.kind)
                .filter(|kind| *kind != "task")
                .into_iter()
                .chain(&task.labels)
                .map(String::as_str)
                .collect();
            excerpt(ui, &tags.join(" · "), tokens.small(), 3);
            if let Some(proposal) = proposal(task) {
                paragraph(ui, &proposal, tokens.small().color(tokens.review()));
                if Line::next(ui, ROW, tokens)
                    .named_button("Accept", &format!("Accept {}", task.id), ButtonStyle::Normal)
                    .clicked()
                {
                    scene.command(AcceptTask { task: task.id.clone() });
                }
                ui.add_space(GAP);
            }
            if let Some(description) = &task.description {
                ui.add_space(GAP);
                markdown(ui, tokens, description, tokens.body());
            }
            if !task.merged.is_empty() {
                heading(ui, scene, "Merged", task.merged.len());
            }
            for work in &task.merged {
                let text = format!("{:.7} by {} · {}", work.commit, work.agent, ago(ui, Some(work.at)));
                let label = format!("Show the diff of {:.7}", work.commit);
                if Line::next(ui, ROW, tokens)
                    .add(Button::new(&text, ButtonStyle::Quiet).labelled(&label).with_icon(Icon::FileDiff))
                    .clicked()
                {
                    scene.intents.push(Intent::ShowMerged(
                        task.project.clone(),
                        task.title.clone(),
                        work.clone(),
                    ));
                }
            }
            if !task.files.is_empty() {
                heading(ui, scene, "Files", task.files.len());
                paragraph(ui, &task.files.join("\n"), tokens.code().color(tokens.text()));
            }
            let inherited: Vec<_> = task.inherited_blockers().take(MAX_LISTED_ITEMS).cloned().collect();
            for (title, ids) in [
                ("Part of", task.parent.as_slice()),
                ("After", &task.after),
                ("Its epic is blocked by", &inherited),
                ("Children", &task.children),
            ] {
                related(ui, scene, title, ids);
            }
            if !task.comments.is_empty() {
                heading(ui, scene, "Comments", task.comments.len());
            }
            for comment in &task.comments[task.comments.len().saturating_sub(MAX_LISTED_ITEMS)..] {
                let when = ago(ui, Some(comment.created_at));
                excerpt(
                    ui,
                    &format!("{} · {when}", comment.author.as_deref().unwrap_or("You")),
                    tokens.small(),
                    1,
                );
                markdown(ui, tokens, &comment.text, tokens.body());
            }
        });
    });
}

fn heading(ui: &mut Ui, scene: &Scene<'_, Backlog>, title: &str, count: usize) {
    ui.add_space(GAP);
    let count = if count > 1 { count.to_string() } else { String::new() };
    Line::next(ui, LINE, scene.tokens).label(title, scene.tokens.label()).text(&count, scene.tokens.small());
}

fn related(ui: &mut Ui, scene: &mut Scene<'_, Backlog>, title: &str, ids: &[TaskId]) {
    let tokens = scene.tokens;
    let snapshot = scene.snapshot;
    if !ids.is_empty() {
        heading(ui, scene, title, ids.len());
    }
    for other in ids.iter().take(MAX_LISTED_ITEMS).filter_map(|id| snapshot.task(id)) {
        let (response, mut line) =
            row(ui, tokens, ui.scope_id().with((title, &other.id)), Sense::CLICK, false, || {
                format!("{title} {}", other.title)
            });
        line.dot(status_label(other, tokens).1)
            .text(&other.title, tokens.body())
            .text(&other.id, tokens.small());
        handle_response(&response, scene, other);
    }
}

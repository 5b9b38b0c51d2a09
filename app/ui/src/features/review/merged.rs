//! A diff that takes no comments: that of merged work, or of the unreviewed commits of a pull request.

use bridgeview_store::review::MergedWork;
use bridgeview_store::{AgentId, ProjectId};
use egui::Ui;

use super::{Diff, request_contents};
use crate::features::diff::{self, Viewer};
use crate::features::wording::{ago, capitalized};
use crate::scene::{Scene, View};
use crate::tokens::{GAP, TOOLBAR};
use crate::widgets::{Button, Icon, Line, empty_state, rule};

#[derive(PartialEq)]
pub enum Subject {
    Merged(MergedWork),
    Unreviewed(AgentId),
}

pub struct Merged {
    pub project: ProjectId,
    pub title: String,
    pub subject: Subject,
    /// The view that it covers. It closes when another is shown.
    pub over: View,
    failure: Option<String>,
    pub viewer: Viewer,
}

impl Merged {
    pub fn new(project: ProjectId, title: String, subject: Subject, over: View) -> Self {
        Self { project, title, subject, over, failure: None, viewer: Viewer::default() }
    }

    pub fn take(&mut self, fetched: Result<Diff, String>) {
        match fetched {
            Ok(diff) => self.viewer.set_files(diff.list(None, |file| file), Vec::new()),
            Err(cause) => self.failure = Some(cause),
        }
    }
}

/// Returns whether it was closed.
pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Merged>) -> bool {
    let tokens = scene.tokens;
    let rect = Line::next(ui, TOOLBAR, tokens).rect;
    let rest = diff::tools(ui, &mut scene.of(|merged| &mut merged.viewer), rect);
    let Merged { title, subject, .. } = &*scene.own;
    let mut line = Line::new(ui, rest, tokens);
    let (close, facts) = match subject {
        Subject::Merged(work) => (
            "Close the merged diff",
            format!("Merged as {:.7} · {} · {}", work.commit, work.agent, ago(ui, Some(work.at))),
        ),
        Subject::Unreviewed(_) => {
            ("Close the new commits", "New in its pull request since your review".into())
        }
    };
    let is_closed = line.add(Button::icon(Icon::ArrowLeft, close)).clicked();
    line.text_leaving(title, tokens.heading_at(3), 10.0 * TOOLBAR).space(GAP).label(&facts, tokens.detail());
    rule(ui, tokens, ui.cursor().top());
    match &scene.own.failure {
        Some(failure) => empty_state(ui, tokens, "The diff cannot be read", &capitalized(failure)),
        None => diff::show(ui, &mut scene.of(|merged| &mut merged.viewer), None),
    }
    let project = scene.own.project.clone();
    request_contents(&mut scene.of(|merged| &mut merged.viewer), &project, None);
    is_closed
}

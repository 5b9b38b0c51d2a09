//! The title and the description of the pull request that an approval opens.

use std::collections::HashMap;

use bridgeview_api::requests::{Complete, GetPullRequestDraft};
use bridgeview_api::review::PullRequestDraft;
use bridgeview_store::{AgentId, PullRequestText};
use egui::{Id, Key, ScrollArea, Ui};

use super::{Dialog, first_field};
use crate::features::Features;
use crate::scene::Scene;
use crate::tokens::{GAP, PADDING, ROW};
use crate::widgets::{Button, ButtonStyle, Field, Line, take_alt_key, take_key};

pub const TITLE: &str = "Open a pull request";

#[derive(Default)]
pub struct PullRequestForm {
    agent: AgentId,
    approval: Complete,
    /// None until the supervisor has answered.
    draft: Option<PullRequestDraft>,
    /// What was typed is kept until an approval has taken it.
    edits: HashMap<AgentId, PullRequestText>,
}

impl PullRequestForm {
    pub fn open(scene: &mut Scene<'_, Features>, agent: AgentId, approval: Complete) {
        let diff = scene.own.reviews.get(&agent).and_then(|review| review.diff.as_ref());
        let base =
            approval.onto.clone().or(diff.and_then(|diff| diff.changes.base.clone())).unwrap_or_default();
        scene.command(GetPullRequestDraft { agent: approval.agent.clone(), base });
        let form = &mut scene.own.dialogs.pull_request;
        *form = Self { agent, approval, draft: None, edits: std::mem::take(&mut form.edits) };
        Dialog::PullRequest.open(scene);
    }

    pub fn take(scene: &mut Scene<'_, Features>, agent: &AgentId, draft: PullRequestDraft) {
        let dialogs = &mut scene.own.dialogs;
        if matches!(dialogs.open, Some(Dialog::PullRequest)) && dialogs.pull_request.agent == *agent {
            dialogs.pull_request.draft = Some(draft);
            scene.state.focus.request_field(first_field());
        }
    }

    pub fn forget(&mut self, agent: &AgentId) {
        self.edits.remove(agent);
    }
}

/// Returns whether the dialog should close.
pub(super) fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>) -> bool {
    let tokens = scene.tokens;
    let PullRequestForm { agent, approval, draft, edits } = &mut scene.own.dialogs.pull_request;
    let mut heading = Line::next(ui, ROW, tokens);
    heading.label(TITLE, tokens.name());
    let Some(draft) = draft else {
        Line::next(ui, ROW, tokens).label("Reading the template…", tokens.small());
        return false;
    };
    heading.label(&format!("for {}", draft.target), tokens.body().color(tokens.weak()));
    ui.add_space(GAP);
    // These are taken before the fields, which would type them.
    approval.is_draft ^= take_alt_key(ui, Key::D);
    let mut text = edits.remove(agent).unwrap_or(draft.text.clone());
    let to_focus = scene.state.focus.requested_field();
    let title = Field { id: first_field(), label: "Title", hint: "Title", style: tokens.body(), rows: 0 };
    let mut is_submitted = title.show(ui, tokens, &mut text.title, to_focus).submitted;
    ui.add_space(GAP);
    let height = ui.content_rect().height() * 0.5;
    ScrollArea::vertical().max_height(height).min_scrolled_height(height).show(ui, |ui| {
        let hint = "Description. Shift+Enter makes a new line";
        let body = Field {
            id: Id::unique("pull request body"),
            label: "Description",
            hint,
            style: tokens.code(),
            rows: 10,
        };
        is_submitted |= body.show(ui, tokens, &mut text.body, to_focus).submitted;
    });
    is_submitted |= take_key(ui, Key::Enter, egui::Modifiers::NONE);
    ui.add_space(PADDING);
    let mut footer = Line::next(ui, ROW, tokens);
    let verb = if approval.is_draft { "Open the draft" } else { "Open the pull request" };
    is_submitted |= footer.right().add(Button::new(verb, ButtonStyle::Primary).with_key("↵")).clicked();
    let is_cancelled = footer.button("Cancel", ButtonStyle::Quiet).clicked();
    let start = footer.left().rect;
    footer.tick(approval.is_draft).text("Draft", tokens.detail()).key("Alt+D");
    approval.is_draft ^= footer.clickable(start.with_max_x(footer.rect.left()), "Draft").clicked();
    if text != draft.text {
        edits.insert(agent.clone(), text.clone());
    }
    if !is_submitted || text.title.trim().is_empty() {
        return is_cancelled;
    }
    let approval = Complete { title: Some(text.title), body: Some(text.body), ..approval.clone() };
    scene.command(approval);
    true
}

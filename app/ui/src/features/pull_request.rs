//! How an agent's pull request looks on its card and its page.

use bridgeview_api::wording::{Tone, pull_request_facts, pull_request_status};
use bridgeview_store::{Agent, PullRequest};
use egui::Color32;

use super::wording::capitalized;
use crate::actions::Action;
use crate::scene::{Intent, Scene};
use crate::tokens::Tokens;
use crate::widgets::{ButtonStyle, Icon, Line};

pub fn unmerged(agent: &Agent) -> Option<&PullRequest> {
    agent.pull_request.as_ref().filter(|request| !request.is_merged())
}

fn color_of(tone: Tone, tokens: Tokens) -> Color32 {
    match tone {
        Tone::Failure => tokens.danger(),
        Tone::Warning => tokens.attention(),
        Tone::Plain => tokens.weak(),
        Tone::Success => tokens.success(),
    }
}

/// Its checks, review and conflict, each with its colour.
pub fn facts(request: &PullRequest, tokens: Tokens) -> Vec<(String, Color32)> {
    pull_request_facts(request)
        .into_iter()
        .map(|(tone, text)| (capitalized(&text), color_of(tone, tokens)))
        .collect()
}

/// Its number and its state in one line.
pub fn summary(agent: &Agent, tokens: Tokens) -> Option<(String, Color32)> {
    let request = unmerged(agent)?;
    let name = request.number.map_or("Branch".into(), |number| format!("#{number}"));
    Some((format!("{name}: {}", pull_request_status(request)), facts(request, tokens).first()?.1))
}

/// Draws its number as a link to its page, and the button that merges it.
pub fn controls<S>(line: &mut Line<'_>, scene: &mut Scene<'_, S>, agent: &Agent, request: &PullRequest) {
    let tokens = scene.tokens;
    let Some((number, url)) = request.number.zip(request.url.as_ref()) else {
        line.label(&request.branch.to_string(), tokens.detail());
        return;
    };
    let merge = format!("Merge the pull request of {}…", agent.name);
    if request.is_open()
        && !request.is_queued
        && line.right().named_button("Merge…", &merge, ButtonStyle::Small).clicked()
    {
        scene.select(agent);
        scene.act(Action::PullRequest);
    }
    let before = line.left().rect;
    line.icon(Icon::ExternalLink, tokens.accent())
        .text(&format!("#{number}"), tokens.detail().color(tokens.accent()));
    let link = line.clickable(
        before.with_max_x(line.rect.left()),
        &format!("Open pull request #{number} in the browser"),
    );
    if link.on_hover_text(url).clicked() {
        scene.intents.push(Intent::OpenLink(url.clone()));
    }
}

//! How an agent's state and identity look, wherever it is listed.

use std::path::Path;

use bridgeview_api::Snapshot;
use bridgeview_api::wording::{clock_time, fix_status};
use bridgeview_store::{Agent, DecisionKind, Overlap, Stage};
use egui::Color32;

use super::pull_request;
use super::wording::{activity_text, capitalized, count, names, overlaps, prompt_status, verdict};
use crate::document::preview;
use crate::scene::{Group, Scene, Tab};
use crate::tokens::Tokens;
use crate::widgets::{Icon, Line};

const CONTEXT_WARNING_SHARE: f32 = 0.8;
pub const IN_CHECKOUT: &str = "Works in your checkout, with no worktree";

pub fn group_icon(group: Group, tokens: Tokens) -> (Icon, Color32) {
    match group {
        Group::NeedsYou => (Icon::CircleAlert, tokens.attention()),
        Group::Review => (Icon::CircleDot, tokens.review()),
        Group::Working => (Icon::LoaderCircle, tokens.working()),
        Group::Idle => (Icon::CircleDashed, tokens.weak()),
        Group::Stopped => (Icon::CircleStop, tokens.weak()),
        Group::Done => (Icon::CircleCheck, tokens.success()),
    }
}

/// Each state has a shape of its own, so that none depends on colour.
pub fn icon<S>(scene: &Scene<'_, S>, agent: &Agent) -> (Icon, Color32) {
    let tokens = scene.tokens;
    let group = Group::of(scene.snapshot, agent);
    let has_error = || {
        let mut decisions = scene.snapshot.decisions.iter();
        decisions.any(|decision| decision.kind == DecisionKind::Error && decision.agent_id == agent.id)
    };
    let (icon, color) = match (group, agent.stage) {
        (Group::NeedsYou, _) if has_error() => (Icon::CircleX, tokens.danger()),
        (_, _) if agent.waits_for_pull_request() => (Icon::GitPullRequest, group_icon(group, tokens).1),
        (_, Stage::Completing) => (Icon::GitMerge, tokens.review()),
        (Group::Stopped, Stage::Paused) => (Icon::CirclePause, tokens.weak()),
        (Group::Done, _) if agent.completion.is_none() => (Icon::CircleSlash, tokens.weak()),
        _ => group_icon(group, tokens),
    };
    (icon, if agent.stale { tokens.faded(tokens.weak()) } else { color })
}

/// What matters most about the agent now, in one line.
pub fn now<S>(scene: &Scene<'_, S>, agent: &Agent) -> (String, Color32) {
    let tokens = scene.tokens;
    let reply = agent.last_message.as_ref().filter(|_| !agent.interrupted && agent.launching.is_none());
    match agent.stage {
        _ if let Some(fixing) = fix_status(agent) => (fixing, tokens.weak()),
        _ if let Some(status) =
            pull_request::summary(agent, tokens).filter(|_| agent.waits_for_pull_request()) =>
        {
            status
        }
        Stage::Review if let Some((text, color)) = verdict(agent, tokens) => {
            (capitalized(&text), if color == tokens.success() { tokens.weak() } else { color })
        }
        Stage::Idle | Stage::Review if let Some(reply) = reply => {
            (preview(reply), if agent.unread { tokens.strong() } else { tokens.weak() })
        }
        _ => {
            let is_error = icon(scene, agent).1 == tokens.danger();
            (activity_text(scene.snapshot, agent), if is_error { tokens.danger() } else { tokens.weak() })
        }
    }
}

/// Warnings, and the states that the stage does not show.
pub fn notes<S>(scene: &Scene<'_, S>, agent: &Agent) -> Vec<(String, Color32)> {
    let tokens = scene.tokens;
    let [warning, plain] = [tokens.attention(), tokens.weak()];
    let has_ended = agent.stage.is_settled();
    let mut notes = Vec::new();
    let mut add = |text: Option<String>, color: Color32| notes.extend(text.map(|text| (text, color)));
    let unreachable = |host: &String| format!("{host} is unreachable. This may be out of date");
    add(agent.host.as_ref().filter(|_| agent.stale).map(unreachable), tokens.danger());
    if let Some(request) = agent.open_pull_request() {
        add(request.refusal.as_ref().map(|cause| format!("Not merged: {cause}")), tokens.danger());
        add(request.stale.as_deref().map(capitalized), warning);
    }
    if let Some((status, needs_attention)) = prompt_status(agent) {
        add(Some(status), if needs_attention { warning } else { tokens.working() });
    }
    add(agent.silent.then(|| "Gone silent".into()), warning);
    add(agent.continues_at.map(|at| format!("Continues at {}", clock_time(at))), plain);
    add(
        agent
            .short_of
            .filter(|_| agent.stage != Stage::Complete && agent.continues_at.is_none())
            .map(|it| format!("Its {it} is running out")),
        warning,
    );
    // The Changes tab has a clash among its labels.
    let is_labelled =
        scene.state.layout.shows_tab(Tab::Changes) && agent.overlaps.iter().any(Overlap::is_clash);
    add(overlaps(agent).filter(|_| !is_labelled), warning);
    add(agent.limitation.clone().filter(|_| !has_ended), warning);
    add(
        (agent.unmerged_files > 0).then(|| count(agent.unmerged_files, "unmerged file", "unmerged files")),
        warning,
    );
    if has_ended && agent.task.is_some() && !agent.waits_for_pull_request() {
        let has_review = Group::of(scene.snapshot, agent) == Group::Review;
        add(
            Some(if has_review { "Its work waits for review" } else { "Its task is still open" }.into()),
            warning,
        );
    }
    let parents = agent.stacked_on.iter().map(|task| task.as_str());
    add((!agent.stacked_on.is_empty()).then(|| format!("Built on {}", names(parents))), plain);
    add(agent.asleep.then(|| "Asleep".into()), plain);
    add((agent.background > 0).then(|| format!("{} in background", agent.background)), plain);
    add(agent.discovered.then(|| "In another terminal".into()), plain);
    add(agent.fork_of.as_ref().map(|name| format!("Fork of {name}")), plain);
    add(agent.lead.then(|| "Lead".into()), tokens.review());
    add(agent.archived.then(|| "Archived".into()), plain);
    notes
}

/// Draws one icon for all of the agent's notes, where there is no room for their text.
pub fn notes_mark<S>(line: &mut Line<'_>, scene: &Scene<'_, S>, agent: &Agent) {
    if let notes @ [(_, color), ..] = &notes(scene, agent)[..] {
        let text = Vec::from_iter(notes.iter().map(|(text, _)| text.as_str())).join(". ");
        let is_only_asleep = agent.asleep && *color == scene.tokens.weak();
        line.name(&text).mark(if is_only_asleep { Icon::Moon } else { Icon::Info }, *color, &text);
    }
}

pub fn is_in_checkout(snapshot: &Snapshot, agent: &Agent) -> bool {
    let mut worktrees = snapshot.agents.iter().filter_map(|other| other.worktree.as_ref());
    agent.in_repository
        && agent.worktree.is_none()
        && agent.takes_prompts
        && agent.launching.is_none()
        && !worktrees.any(|worktree| Path::new(&agent.cwd).starts_with(&worktree.path))
}

/// Marks an agent that works in the user's own checkout.
pub fn checkout_mark(line: &mut Line<'_>, snapshot: &Snapshot, agent: &Agent) {
    if is_in_checkout(snapshot, agent) {
        let color = line.tokens.attention();
        line.name(&format!("{} works in your checkout", agent.name)).mark(Icon::House, color, IN_CHECKOUT);
    }
}

/// Draws the kind of agent, its project and its name.
pub fn identity<S>(line: &mut Line<'_>, scene: &Scene<'_, S>, agent: &Agent) {
    let project = scene.snapshot.project_name(&agent.project);
    let text =
        if scene.title_of(agent) == agent.name { project } else { format!("{project} · {}", agent.name) };
    line.provider(&agent.kind, scene.kind_label(agent));
    checkout_mark(line, scene.snapshot, agent);
    line.text(&text, scene.tokens.small());
}

pub fn context_meter(line: &mut Line<'_>, share: f32) {
    let tokens = line.tokens;
    let color = if share > CONTEXT_WARNING_SHARE { tokens.attention() } else { tokens.weak() };
    let text = format!("{:.0}%", share * 100.0);
    line.name(&format!("{text} of the context"));
    match line.from_right {
        true => line.text(&text, tokens.detail()).meter(share, color),
        false => line.meter(share, color).text(&text, tokens.detail()),
    };
}

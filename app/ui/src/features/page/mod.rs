//! One agent's page: its heading, and its tabs.

mod conversation;
mod terminals;

use bridgeview_store::{Agent, PaneRole};
use egui::Ui;

pub use self::conversation::Conversation;
use super::wording::amount;
use super::{Features, drag, pull_request, queue, region, review, status};
use crate::actions::Action;
use crate::features::wording::cost;
use crate::pane::Panes;
use crate::scene::{Intent, Scene, Tab};
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, RADIUS, ROW};
use crate::widgets::{Button, ButtonStyle, Icon, Line, empty_state, outline, rule};

const TABS: [(Tab, &str, Icon); 6] = [
    (Tab::Terminal, "Terminal", Icon::SquareTerminal),
    (Tab::Conversation, "Conversation", Icon::MessagesSquare),
    (Tab::Changes, "Changes", Icon::FileDiff),
    (Tab::Shell, "Shell", Icon::Terminal),
    (Tab::Run, "Run", Icon::Play),
    (Tab::Editor, "Editor", Icon::SquarePen),
];

/// The Editor tab is there only while an editor is open.
pub fn tabs<S>(scene: &Scene<'_, S>, agent: &Agent) -> Vec<Tab> {
    let has_editor = scene.state.layout.tab == Tab::Editor
        || scene.companion(agent, PaneRole::Editor).is_some_and(|pane| !pane.stage.is_settled());
    TABS.iter().map(|(tab, ..)| *tab).filter(|tab| *tab != Tab::Editor || has_editor).collect()
}

/// The page is made of other views, and so gets the state of all.
pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>, panes: &mut Panes) {
    let tokens = scene.tokens;
    let Some(agent) = scene.selected() else {
        let text = "When an agent has finished a task, its summary, its diff and the result of your check command show here.";
        return empty_state(ui, tokens, "Nothing to review", text);
    };
    heading(ui, scene, agent);
    tab_bar(ui, scene, agent);
    rule(ui, tokens, ui.cursor().top());
    ui.add_space(GAP);
    if let Some(request) = pull_request::unmerged(agent) {
        let mut line = Line::next(ui, ROW, tokens);
        pull_request::controls(line.right().space(GAP).left().space(GAP), scene, agent, request);
        for (text, color) in pull_request::facts(request, tokens) {
            line.space(GAP).label(&text, tokens.detail().color(color));
        }
    }
    for (text, color) in status::notes(scene, agent) {
        Line::next(ui, LINE + 2.0, tokens)
            .space(GAP)
            .icon(Icon::Info, color)
            .label(&text, tokens.detail().color(color));
    }
    let area = ui.available_rect_before_wrap();
    let ui = &mut region(ui, "Tab", area);
    match (scene.state.layout.tab, scene.decision_being_read()) {
        (_, Some(decision)) => queue::reader::show(ui, &mut scene.of(|all| &mut all.queue), decision),
        (Tab::Conversation, _) => conversation::show(ui, &mut scene.of(|all| &mut all.conversation), agent),
        (Tab::Changes, _) => review::show(ui, &mut scene.of(|all| &mut all.reviews), agent),
        (tab, _) => terminals::show(ui, scene, panes, agent, tab),
    }
    if drag::target(ui, scene, area, Some(agent)).is_some() {
        outline(ui, area, RADIUS, tokens.accent());
    }
}

fn heading(ui: &mut Ui, scene: &mut Scene<'_, Features>, agent: &Agent) {
    let tokens = scene.tokens;
    let mut line = Line::next(ui, ROW + GAP, tokens);
    if line.right().add(Button::icon(Icon::Minimize2, "Close the page")).clicked() {
        scene.state.layout.view = scene.state.back;
        scene.state.focus.leave_pane();
    }
    if line.add(Button::icon(Icon::Ellipsis, &format!("Menu of {}", agent.name))).clicked() {
        scene.select(agent);
        scene.act(Action::Menu);
    }
    if agent.stage.is_settled()
        && line.named_button("Resume", &format!("Resume {}", agent.name), ButtonStyle::Small).clicked()
    {
        scene.select(agent);
        scene.act(Action::Resume);
    }
    if scene.state.layout.tab == Tab::Changes && agent.tmux.is_none() {
        review::buttons(&mut line, &mut scene.of(|all| &mut all.reviews), agent);
    }
    let (icon, color) = status::icon(scene, agent);
    line.left().space(GAP).name(&format!("Page of {}", agent.name)).icon(icon, color);
    line.text_leaving(scene.title_of(agent), tokens.heading_at(3), 6.0 * ROW).space(GAP);
    status::identity(&mut line, scene, agent);
    let branch = match &agent.worktree {
        Some(worktree) => {
            let diff = scene.own.reviews.get(&agent.id).and_then(|review| review.diff.as_ref());
            let base = diff.map_or(Some(&worktree.base), |diff| diff.changes.base.as_ref());
            Some(format!("{} → {}", worktree.branch, base.unwrap_or(&format!("{} (gone)", worktree.base))))
        }
        None => agent.branch.clone(),
    };
    if let Some(branch) = branch.filter(|_| line.rect.width() > 3.0 * ROW) {
        let short = branch
            .trim_start_matches(scene.config.workflow.branch_prefix())
            .replace(&format!("-{}", agent.id), "");
        line.mark(Icon::GitBranch, tokens.weak(), &format!("{branch}, in {}", agent.cwd))
            .label(&short, tokens.small());
    }
}

fn tab_bar(ui: &mut Ui, scene: &mut Scene<'_, Features>, agent: &Agent) {
    let tokens = scene.tokens;
    let has_room = ui.available_width() > DIALOG_WIDTH;
    let offered = tabs(scene, agent);
    let mut line = Line::next(ui, ROW + 2.0 * GAP, tokens);
    for (tab, name, icon) in TABS.into_iter().filter(|(tab, ..)| offered.contains(tab)) {
        let is_shown = scene.state.layout.tab == tab;
        let label = format!("{name} tab");
        let button = Button::new(name, ButtonStyle::tab(is_shown)).labelled(&label).with_icon(icon);
        if line.add(button.compact_unless(has_room || is_shown)).clicked() {
            scene.intents.push(match tab {
                Tab::Terminal if !agent.discovered => Intent::Open(agent.id.clone()),
                Tab::Shell => Intent::Action(Action::Shell),
                tab => Intent::Page(agent.id.clone(), tab),
            });
        }
        line.rect.min.x -= GAP / 2.0;
    }
    let usage = &agent.usage;
    line.right().space(GAP);
    if let Some(share) = usage.context_fraction().filter(|_| line.rect.width() > 5.0 * ROW) {
        status::context_meter(&mut line, share);
        line.text("Context", tokens.detail());
    }

    let spent = cost(usage).or(usage.tokens.map(|tokens| format!("{} tokens", amount(tokens))));
    let facts = Vec::from_iter(usage.model.iter().cloned().chain(spent)).join(" · ");
    if !facts.is_empty() {
        line.space(GAP).label(&facts, tokens.detail());
    }
}

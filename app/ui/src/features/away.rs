//! The summary on return: what finished, what failed, what it cost and what needs the user, each with a link.

use bridgeview_api::Snapshot;
use bridgeview_api::wording::{clock_time, dollars};
use bridgeview_store::{Agent, Decision, DecisionKind, Stage, Task};
use egui::{Color32, Ui};
use jiff::Timestamp;

use super::wording::shortened;
use crate::actions::Action;
use crate::scene::{Intent, Scene, Tab};
use crate::tokens::{GAP, ROW};
use crate::widgets::{Button, ButtonStyle, Icon, Line, card};

const MAX_LINK_LETTERS: usize = 28;
const HEADING_WIDTH: f32 = 4.4 * ROW;

/// What had happened when the user came back. It stays as it was then, so that no link moves under the pointer.
#[derive(Default)]
pub struct Absence {
    since: Timestamp,
    cost: Option<f64>,
    needs_you: Vec<Link>,
    failed: Vec<Link>,
    finished: Vec<Link>,
}

struct Link(String, Intent);

impl Absence {
    /// None if nothing has happened.
    pub fn since(snapshot: &Snapshot, since: Timestamp, cost: Option<f64>) -> Option<Self> {
        let mut absence = Self { since, cost, ..Self::default() };
        let title = |agent: &Agent| {
            let task = agent.task.as_ref().and_then(|id| snapshot.task(id));
            task.map(|task| &task.title).or(agent.title.as_ref()).unwrap_or(&agent.name).clone()
        };
        for decision in snapshot.decisions.iter().filter(|decision| decision.created_at > since) {
            let agent = snapshot.agent(&decision.agent_id);
            let Decision { id, agent_id, .. } = decision;
            let (links, intent) = match decision.kind {
                DecisionKind::Review if decision.failure.is_some() => {
                    (&mut absence.failed, Intent::Review(agent_id.clone()))
                }
                DecisionKind::Review => (&mut absence.finished, Intent::Review(agent_id.clone())),
                DecisionKind::Error => (&mut absence.failed, Intent::Read(id.clone())),
                _ => (&mut absence.needs_you, Intent::Read(id.clone())),
            };
            links.push(Link(agent.map_or(decision.agent.clone(), title), intent));
        }
        let has_decision =
            |agent: &Agent| snapshot.decisions.iter().any(|open| open.is_awaited_by(&agent.id));
        for agent in snapshot.agents.iter().filter(|agent| !agent.is_companion() && !has_decision(agent)) {
            let (links, tab) = match agent.stage {
                _ if agent.silent => (&mut absence.failed, Tab::Terminal),
                _ if agent.since <= since => continue,
                Stage::Stopped
                    if agent.task.is_some()
                        || agent.cut_off
                        || agent.exit_code.is_some_and(|code| code != 0) =>
                {
                    (&mut absence.failed, Tab::Terminal)
                }
                // Its task is listed below.
                Stage::Complete if agent.completion.as_ref().is_none_or(|it| it.task.is_some()) => continue,
                stage if stage.is_settled() => (&mut absence.finished, Tab::Terminal),
                _ if agent.unread => (&mut absence.finished, Tab::Conversation),
                _ => continue,
            };
            links.push(Link(title(agent), Intent::Page(agent.id.clone(), tab)));
        }
        absence
            .finished
            .extend(snapshot.tasks.iter().filter(|task| task.closed_at > Some(since)).map(link_to));
        let is_empty =
            [&absence.needs_you, &absence.failed, &absence.finished].iter().all(|links| links.is_empty());
        (cost.is_some() || !is_empty).then_some(absence)
    }
}

fn link_to(task: &Task) -> Link {
    let intent = match task.merged.last() {
        Some(work) => Intent::ShowMerged(task.project.clone(), task.title.clone(), work.clone()),
        None => Intent::OnTask(Action::Zoom, task.id.clone()),
    };
    Link(task.title.clone(), intent)
}

/// Returns whether the summary was dismissed.
pub fn show<S>(ui: &mut Ui, scene: &mut Scene<'_, S>, absence: &Absence) -> bool {
    let tokens = scene.tokens;
    let shown = card(tokens.card(), tokens.line()).show(ui, |ui| {
        let mut line = Line::next(ui, ROW, tokens);
        let is_dismissed =
            line.right().space(-GAP).add(Button::icon(Icon::X, "Dismiss the summary")).clicked();
        line.left().label("While you were away", tokens.name());
        line.text(&format!("since {}", clock_time(absence.since)), tokens.detail());
        if absence.cost.is_some()
            && line.right().button(&format!("{} spent", dollars(absence.cost)), ButtonStyle::Normal).clicked()
        {
            scene.act(Action::Usage);
        }
        let needs_you = if absence.needs_you.len() == 1 { "needs you" } else { "need you" };
        for (name, icon, color, links) in [
            (needs_you, Icon::CircleAlert, tokens.attention(), &absence.needs_you),
            ("failed", Icon::CircleX, tokens.danger(), &absence.failed),
            ("finished", Icon::CircleCheck, tokens.success(), &absence.finished),
        ] {
            if !links.is_empty() {
                ui.push_id(name, |ui| {
                    section(ui, scene, &format!("{} {name}", links.len()), (icon, color), links)
                });
            }
        }
        is_dismissed
    });
    ui.add_space(GAP);
    shown.inner
}

/// The links that do not fit in one line are in a menu.
fn section<S>(
    ui: &mut Ui,
    scene: &mut Scene<'_, S>,
    heading: &str,
    (icon, color): (Icon, Color32),
    links: &[Link],
) {
    let tokens = scene.tokens;
    let mut line = Line::next(ui, ROW + 2.0, tokens);
    let end_of_heading = line.rect.left() + HEADING_WIDTH;
    line.icon(icon, color).label(heading, tokens.body().color(tokens.strong())).rect.min.x = end_of_heading;
    for (place, Link(title, intent)) in links.iter().enumerate() {
        let text = shortened(title, MAX_LINK_LETTERS);
        let room_for_more = if place + 1 < links.len() { 3.5 * ROW } else { 0.0 };
        if line.width_of(&text, &tokens.title()) + ROW + room_for_more > line.rect.width() {
            if line
                .add(Button::new(&format!("{} more", links.len() - place), ButtonStyle::Quiet).with_menu())
                .clicked()
            {
                let all = links.iter().map(|Link(title, intent)| (title.clone(), intent.clone()));
                scene
                    .intents
                    .push(Intent::PickLink(format!("While you were away: {heading}"), all.collect()));
            }
            return;
        }
        // Two tasks may have one title, and a button's label is also its id.
        if line
            .named_button(&text, &format!("{title} ({} of {heading})", place + 1), ButtonStyle::Normal)
            .clicked()
        {
            scene.intents.push(intent.clone());
        }
    }
}

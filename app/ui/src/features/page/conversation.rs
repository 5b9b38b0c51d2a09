//! The agent's live transcript.

use bridgeview_api::requests::{GetTranscript, MarkRead};
use bridgeview_api::{Command, Replied};
use bridgeview_store::history::{Terms, Transcript};
use bridgeview_store::{Agent, AgentId, DecisionKind, Stage};
use egui::{ScrollArea, Ui};
use jiff::Timestamp;

use crate::actions::Action;
use crate::document::markdown;
use crate::features::fetched::Fetched;
use crate::features::transcript::TranscriptView;
use crate::features::wording::{capitalized, decision_summary};
use crate::features::{reading_column, region, status};
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, PADDING, ROW};
use crate::widgets::{Button, ButtonStyle, Icon, Line, empty_state, paragraph, rule};

/// A CLI may write its last message a moment after it reports that its turn has ended.
const WRITE_DELAY_SECONDS: f64 = 2.5;

/// An agent, the start of its stage and its last message.
type AgentState = (AgentId, Timestamp, Option<String>);

#[derive(Default)]
pub struct Conversation {
    transcript: Fetched<Transcript>,
    pub view: TranscriptView,
    /// The agent's state when it last changed, and the time of that.
    last_change: Option<(AgentState, f64)>,
}

impl Conversation {
    pub fn take(&mut self, replied: &Replied) {
        if let Replied::GetTranscript(request, transcript) = replied
            && self.transcript.awaits(&request.clone().into())
        {
            self.transcript.take(transcript.clone());
            self.view.is_outdated = true;
        }
    }

    /// Returns whether this view sent the command, in which case it shows the failure itself.
    pub fn fail(&mut self, command: &Command, cause: &str) -> bool {
        self.transcript.fail(command, cause)
    }

    /// Reloads only while the agent works and just after that, so that an idle window stays idle.
    fn reload_if_due(&mut self, ui: &Ui, agent: &Agent, intents: &mut Vec<Intent>) {
        let now = ui.input(|input| input.time);
        let state = (agent.id.clone(), agent.since, agent.last_message.clone());
        self.last_change.take_if(|(known, _)| *known != state);
        let (_, changed_at) = self.last_change.get_or_insert((state, now));
        self.transcript.is_outdated |=
            agent.stage == Stage::Working || now - *changed_at < WRITE_DELAY_SECONDS;
        if let Some(session) = agent.session_id.clone() {
            self.transcript.request(ui, GetTranscript { session }.into(), intents);
        }
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Conversation>, agent: &Agent) {
    let tokens = scene.tokens;
    let is_new = scene
        .own
        .last_change
        .as_ref()
        .is_none_or(|((id, since, _), _)| (id, since) != (&agent.id, &agent.since));
    if is_new && agent.unread {
        scene.command(MarkRead { agent: (&agent.id).into() });
    }
    scene.own.reload_if_due(ui, agent, scene.intents);
    let area = ui.available_rect_before_wrap();
    let (body, foot) = area.split_top_bottom_at_y(area.bottom() - ROW - 2.0 * GAP);
    footer(&mut region(ui, "Conversation actions", foot), scene, agent);

    let ui = &mut region(ui, "Conversation", reading_column(body));
    let task = scene.task_of(agent).map(|task| task.description.as_ref().unwrap_or(&task.title).clone());
    let Conversation { transcript, view, .. } = &mut *scene.own;
    let own =
        transcript.value().filter(|transcript| Some(&transcript.session.id) == agent.session_id.as_ref());
    match (own, &agent.last_message) {
        (Some(transcript), _) => view.show(ui, tokens, transcript, &Terms::of(""), true, |ui, _| {
            if transcript.omitted > 0 {
                paragraph(
                    ui,
                    &format!("{} earlier entries are too many to show", transcript.omitted),
                    tokens.small(),
                );
            }
        }),
        (None, reply) if reply.is_some() || task.is_some() => {
            let page = ui.available_height() * std::mem::take(&mut view.pages_to_scroll);
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
                ui.scroll_with_delta(egui::vec2(0.0, -page));
                for (title, text) in [("Task", &task), ("Latest reply", reply)] {
                    if let Some(text) = text {
                        Line::next(ui, ROW + GAP, tokens).label(title, tokens.label());
                        markdown(ui, tokens, text, tokens.prose());
                    }
                }
            });
        }
        (None, _) => {
            let failure = transcript.failure().filter(|_| agent.session_id.is_some() && !agent.free);
            let text = failure
                .map_or("Prompts and replies show here once the agent has a session.".into(), |it| {
                    capitalized(it)
                });
            empty_state(ui, tokens, "No conversation yet", &text)
        }
    }
}

fn footer(ui: &mut Ui, scene: &mut Scene<'_, Conversation>, agent: &Agent) {
    let tokens = scene.tokens;
    rule(ui, tokens, ui.max_rect().top() + 1.0);
    let mut line = Line::new(ui, ui.max_rect().with_min_y(ui.max_rect().top() + GAP), tokens);
    let mut waiting = scene.snapshot.decisions.iter().filter(|decision| decision.is_awaited_by(&agent.id));
    if let Some(decision) = waiting.find(|decision| decision.kind != DecisionKind::Review) {
        let key = scene.keymap.hint(Action::Conversation);
        if line.add(Button::new("Answer", ButtonStyle::Primary).with_key(&key)).clicked() {
            scene.intents.push(Intent::Read(decision.id.clone()));
        }
        line.icon(Icon::CircleAlert, tokens.attention())
            .label(&decision_summary(&agent.cwd, decision), tokens.body());
        return;
    }
    let key = scene.keymap.hint(Action::FollowUp);
    let button = Button::new("Send prompt…", ButtonStyle::Normal).with_icon(Icon::Send).with_key(&key);
    if agent.takes_prompts && !agent.stage.is_settled() && line.add(button).clicked() {
        scene.select(agent);
        scene.act(Action::FollowUp);
    }
    if agent.stage != Stage::Idle {
        let (text, color) = status::now(scene, agent);
        line.space(PADDING).label(&text, tokens.detail().color(color));
    }
}

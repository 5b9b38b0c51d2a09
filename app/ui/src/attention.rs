//! What the user is looking at, and what they missed while they were away.

use bridgeview_fleet::Snapshot;
use bridgeview_fleet::protocol::Command;
use bridgeview_store::{Agent, AgentId, Decision, DecisionId};
use egui::Context;
use jiff::{SignedDuration, Timestamp};

use crate::App;
use crate::state::{SECONDS_TO_PONDER, Toast};
use crate::views::{count, names};

const ABSENCE: SignedDuration = SignedDuration::from_mins(10);
/// So that the layout is not saved with each key.
const PRECISION: SignedDuration = SignedDuration::from_secs(15);

/// What the supervisor was last told.
#[derive(Default)]
pub struct Attention {
    pub beheld: Option<AgentId>,
    attended: Option<(Timestamp, Vec<DecisionId>)>,
}

impl App {
    /// The attached pane, while nothing covers it and the window is in front.
    pub(crate) fn behold(&mut self, context: &Context) {
        let is_looking = context.input(|input| input.focused) && self.state.overlay.is_none();
        let agent = self.state.attached().filter(|_| is_looking).cloned();
        if agent != self.attention.beheld {
            self.attention.beheld.clone_from(&agent);
            self.send(Command::Behold { agent });
        }
    }

    pub(crate) fn unseen_decisions(&self) -> usize {
        self.snapshot.awake_decisions().filter(|decision| !self.is_in_attached_pane(decision)).count()
    }

    pub(crate) fn is_in_attached_pane(&self, decision: &Decision) -> bool {
        self.attention.beheld.as_ref().is_some_and(|agent| decision.is_awaited_by(agent))
    }

    /// Tells the supervisor when a reply or a hidden dialog comes up in the attached pane.
    pub(crate) fn attend(&mut self, context: &Context) {
        self.behold(context);
        let Some(agent) = self.attention.beheld.as_ref().and_then(|id| self.snapshot.agent(id)) else {
            self.attention.attended = None;
            return;
        };
        // A question that JAT has deleted is kept until its pane is opened.
        let hidden = self.snapshot.decisions.iter().filter(|decision| {
            decision.agent_id == agent.id && (decision.hides_dialog || agent.tmux.is_some())
        });
        let now = (agent.since, hidden.map(|decision| decision.id).collect::<Vec<_>>());
        if (agent.unread || !now.1.is_empty()) && self.attention.attended.as_ref() != Some(&now) {
            self.send(Command::Attend { agent: agent.id.clone() });
            self.attention.attended = Some(now);
        }
    }

    pub(crate) fn welcome_back(&mut self, context: &Context) {
        if !self.state.loaded || context.input(|input| input.events.is_empty()) {
            return;
        }
        let now = Timestamp::now();
        let last = *self.state.layout.last_input.get_or_insert(now);
        if last.duration_until(now).abs() >= PRECISION {
            self.state.layout.last_input = Some(now);
        }
        if let Some(text) = (last + ABSENCE <= now).then(|| summary(&self.snapshot, last)).flatten() {
            self.state.show(Toast { text, is_error: false, seconds: SECONDS_TO_PONDER, since: None });
        }
    }
}

fn summary(snapshot: &Snapshot, left: Timestamp) -> Option<String> {
    let agents = |verb: &str, did: fn(&Agent) -> bool| {
        let agents: Vec<_> =
            snapshot.agents.iter().filter(|agent| agent.since > left && did(agent)).collect();
        (!agents.is_empty()).then(|| format!("{} {verb}", names(agents.iter().map(|agent| &*agent.name))))
    };
    let asked = snapshot.decisions.iter().filter(|decision| decision.created_at > left).count();
    let closed = snapshot.tasks.iter().filter(|task| task.closed_at > Some(left)).count();
    let silent: Vec<_> =
        snapshot.agents.iter().filter(|agent| agent.silent).map(|agent| &*agent.name).collect();
    let news = [
        (asked > 0).then(|| count(asked, "new decision waits", "new decisions wait")),
        agents("replied", |agent| agent.unread && !agent.stage.is_settled()),
        agents("ended", |agent| agent.stage.is_settled()),
        (!silent.is_empty()).then(|| format!("{} went silent", names(silent))),
        (closed > 0).then(|| count(closed, "task was closed", "tasks were closed")),
    ];
    let news: Vec<_> = news.into_iter().flatten().collect();
    (!news.is_empty()).then(|| format!("While you were away: {}.", news.join("; ")))
}

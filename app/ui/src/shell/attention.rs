//! What the user is looking at, and what they missed while they were away.

use bridgeview_api::requests::{Attend, SetViewedPane};
use bridgeview_store::{AgentId, Decision, DecisionId};
use egui::Context;
use jiff::{SignedDuration, Timestamp};

use super::App;
use crate::features::away::Absence;

const AWAY_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// The last input time is updated only this often, so that the layout is not saved on every key.
const LAST_INPUT_INTERVAL: SignedDuration = SignedDuration::from_secs(15);

/// What was last reported to the supervisor.
#[derive(Default)]
pub struct Attention {
    pub viewed: Option<AgentId>,
    attended: Option<(Timestamp, Vec<DecisionId>)>,
}

impl App {
    /// A pane counts as viewed while it is attached, no dialog covers it and the window has the focus.
    pub(crate) fn report_viewed_pane(&mut self, context: &Context) {
        let is_looking = context.input(|input| input.focused) && self.features.dialogs.open.is_none();
        let agent = self.state.attached().filter(|_| is_looking).cloned();
        if agent != self.attention.viewed {
            self.attention.viewed.clone_from(&agent);
            self.send(SetViewedPane { agent });
        }
    }

    pub(crate) fn unseen_decisions(&self) -> usize {
        self.snapshot.unsnoozed_decisions().filter(|decision| !self.is_in_attached_pane(decision)).count()
    }

    pub(crate) fn is_in_attached_pane(&self, decision: &Decision) -> bool {
        self.attention.viewed.as_ref().is_some_and(|agent| decision.is_awaited_by(agent))
    }

    /// Tells the supervisor when a reply or a hidden dialog comes up in the attached pane.
    pub(crate) fn attend(&mut self, context: &Context) {
        self.report_viewed_pane(context);
        let Some(agent) = self.attention.viewed.as_ref().and_then(|id| self.snapshot.agent(id)) else {
            self.attention.attended = None;
            return;
        };
        // A question that JAT has deleted is kept until its pane is opened.
        let hidden = self.snapshot.decisions.iter().filter(|decision| {
            decision.agent_id == agent.id && (decision.hides_dialog || agent.tmux.is_some())
        });
        let now = (agent.since, hidden.map(|decision| decision.id.clone()).collect::<Vec<_>>());
        if (agent.unread || !now.1.is_empty()) && self.attention.attended.as_ref() != Some(&now) {
            self.send(Attend { agent: (&agent.id).into() });
            self.attention.attended = Some(now);
        }
    }

    pub(crate) fn summarize_absence(&mut self, context: &Context) {
        if !self.status.loaded || context.input(|input| input.events.is_empty()) {
            return;
        }
        let now = Timestamp::now();
        let last = self.state.layout.last_input.unwrap_or(now - LAST_INPUT_INTERVAL);
        if last.duration_until(now).abs() < LAST_INPUT_INTERVAL {
            return;
        }
        self.state.layout.last_input = Some(now);
        let mut cost = 0.0;
        for status in &self.snapshot.usage {
            let known = self
                .state
                .layout
                .total_costs
                .insert(status.host.clone().unwrap_or_default(), status.total_cost);
            cost += known.map_or(0.0, |known| (status.total_cost - known).max(0.0));
        }
        if last + AWAY_TIMEOUT <= now {
            self.features.banners.absence =
                Absence::since(&self.snapshot, last, Some(cost).filter(|cost| *cost > 0.0));
        }
    }
}

use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{Json, Result, Store, Time, optional_json, optional_time, refuse};
use crate::usage::UsageTotals;
use crate::{Actor, AgentId, Answer, DecisionId, Request};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Answered(Answer),
    /// The decision was answered in the pane, was withdrawn, or ended with its agent.
    Gone,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DecisionRecord {
    pub id: DecisionId,
    /// None for a proposal.
    pub agent: Option<AgentId>,
    pub request: Request,
    pub created_at: Timestamp,
    pub snoozed_until: Option<Timestamp>,
    /// A desktop notification has been sent, or none is needed.
    pub is_announced: bool,
    pub closed_at: Option<Timestamp>,
    pub outcome: Option<Outcome>,
    pub answered_by: Option<Actor>,
}

pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<DecisionRecord> {
    Ok(DecisionRecord {
        id: row.get("id")?,
        agent: row.get("agent")?,
        request: row.get::<_, Json<_>>("request")?.0,
        created_at: row.get::<_, Time>("created_at")?.0,
        snoozed_until: optional_time(row, "snoozed_until")?,
        is_announced: row.get("is_announced")?,
        closed_at: optional_time(row, "closed_at")?,
        outcome: optional_json(row, "outcome")?,
        answered_by: optional_json(row, "answered_by")?,
    })
}

impl Store {
    /// Updates an agent's open decisions to match `requests`. A decision that remains keeps its id.
    pub fn sync_decisions(&self, agent: &AgentId, requests: &[Request], at: Timestamp) -> Result<()> {
        self.sync_requests(Some(agent), requests, at)
    }

    pub(super) fn sync_requests(
        &self,
        agent: Option<&AgentId>,
        requests: &[Request],
        at: Timestamp,
    ) -> Result<()> {
        let open = self.open_decisions_of(agent)?;
        for decision in &open {
            // Changed text makes a new decision, so that nobody approves text that they have not read.
            let same = |request: &&Request| {
                request.key == decision.request.key && request.text == decision.request.text
            };
            match requests.iter().find(same) {
                None => self.close_decision(&decision.id, &Outcome::Gone)?,
                Some(request) if *request == decision.request => {}
                Some(request) => drop(self.execute(
                    "UPDATE decisions SET request = ? WHERE id = ?",
                    params![Json(request), decision.id],
                )?),
            }
        }
        for request in requests {
            self.execute(
                "INSERT INTO decisions (agent, key, request, created_at) SELECT ?1, ?2, ?3, ?4
                 WHERE NOT EXISTS (SELECT 1 FROM decisions WHERE agent IS ?1 AND key = ?2 AND outcome IS NULL)",
                params![agent, request.key, Json(request), Time(at)],
            )?;
        }
        Ok(())
    }

    /// Returns the agent's open decisions, or the open proposals if `agent` is None.
    pub fn open_decisions_of(&self, agent: Option<&AgentId>) -> Result<Vec<DecisionRecord>> {
        self.rows(
            "SELECT * FROM decisions INDEXED BY open_decisions WHERE agent IS ? AND outcome IS NULL",
            [agent],
            read,
        )
    }

    pub fn open_decisions(&self) -> Result<Vec<DecisionRecord>> {
        self.rows("SELECT * FROM decisions INDEXED BY open_decisions WHERE outcome IS NULL", [], read)
    }

    pub fn decision(&self, id: &DecisionId) -> Result<Option<DecisionRecord>> {
        Ok(self.rows("SELECT * FROM decisions WHERE id = ?", [id], read)?.pop())
    }

    /// Returns the decision, or an error if it can no longer be answered.
    pub fn open_decision(&self, id: &DecisionId) -> Result<DecisionRecord> {
        match self.decision(id)? {
            Some(decision @ DecisionRecord { outcome: None, .. }) => Ok(decision),
            Some(DecisionRecord { outcome: Some(Outcome::Answered(_)), .. }) => {
                refuse(format!("decision {id} was already answered; this answer was not sent"))
            }
            Some(_) => refuse(format!(
                "decision {id} was already answered in the pane, or withdrawn; this answer was not sent"
            )),
            None => Err(super::Error::NotFound(format!(
                "there is no decision {id}; `bridgeview decisions` lists them"
            ))),
        }
    }

    /// Returns closed decisions, newest first.
    pub fn closed_decisions(&self, limit: u32) -> Result<Vec<DecisionRecord>> {
        let closed =
            "SELECT * FROM decisions WHERE outcome IS NOT NULL ORDER BY closed_at DESC, id DESC LIMIT ?";
        self.rows(closed, [limit], read)
    }

    /// The decision is announced again at `until`. None ends the snooze and marks it as announced.
    pub fn snooze_decision(&self, id: &DecisionId, until: Option<Timestamp>) -> Result<()> {
        let snooze = "UPDATE decisions SET snoozed_until = ?1, is_announced = ?1 IS NULL WHERE id = ?2";
        self.execute(snooze, params![until.map(Time), id]).map(drop)
    }

    pub fn decision_of_waiter(&self, key: &str) -> Result<Option<DecisionRecord>> {
        Ok(self.rows("SELECT * FROM decisions WHERE key = ?", [key], read)?.pop())
    }

    pub fn close_decision(&self, id: &DecisionId, outcome: &Outcome) -> Result<()> {
        let close = "UPDATE decisions SET outcome = ?, closed_at = ?, answered_by = ? WHERE id = ?";
        let answered_by = (*outcome != Outcome::Gone).then(|| Json(self.actor()));
        self.execute(close, params![Json(outcome), Time(self.now()), answered_by, id])?;
        self.count_wait(id)
    }

    /// Adds the time that a closed decision waited for a person to the ledger.
    fn count_wait(&self, id: &DecisionId) -> Result<()> {
        let Some(decision) = self.decision(id)? else { return Ok(()) };
        let is_by_rule = matches!(decision.answered_by, Some(Actor::Rule { .. }));
        let agent = decision.agent.filter(|_| !is_by_rule).map(|id| self.agent(&id)).transpose()?.flatten();
        let Some(mut agent) = agent else { return Ok(()) };
        agent.task = decision.request.task.or(agent.task);
        let waited_seconds = decision.created_at.duration_until(self.now()).as_secs().try_into().unwrap_or(0);
        let totals = UsageTotals { decisions: 1, waited_seconds, ..UsageTotals::default() };
        self.add_usage(&agent, None, totals, self.now())
    }
}

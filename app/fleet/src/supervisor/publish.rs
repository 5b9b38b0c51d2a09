//! Acts on what has changed in the store, and tells the watchers.

use std::path::Path;

use anyhow::Result;
use bridgeview_git::Checkout;
use bridgeview_store::{
    Actor, Agent, Channel, ClosedDecision, Decision, DecisionKind, DecisionRecord, Outcome, Shown,
    queue_order,
};
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::ended::may_have_unmerged_files;
use super::{Supervisor, instant_of};
use crate::protocol::{self, Update};
use crate::providers;

impl Supervisor {
    pub(super) fn add_watcher(
        &mut self,
        after_event: Option<i64>,
        updates: mpsc::Sender<String>,
    ) -> Result<()> {
        self.drain_spool()?;
        self.publish()?;
        // A pane's tools may predate proposals, and they skip a whole line that they cannot read.
        let mut snapshot = self.published.clone();
        snapshot.decisions.retain(|decision| decision.kind != DecisionKind::Proposal);
        let has_proposals = snapshot.decisions.len() < self.published.decisions.len();
        let mut lines = protocol::line(&Update::Snapshot(snapshot.into()));
        if has_proposals {
            lines += &protocol::line(&Update::Decisions(self.published.decisions.clone()));
        }
        for event in after_event.map(|id| self.store.events_after(id)).transpose()?.unwrap_or_default() {
            lines += &protocol::line(&Update::Event(event));
        }
        if updates.try_send(lines).is_ok() {
            self.watchers.push(updates);
        }
        Ok(())
    }

    /// What follows from a change is the system's doing, whoever made that change.
    pub(super) fn publish(&mut self) -> Result<()> {
        self.acting_as(Actor::System, Self::publish_changes)
    }

    fn publish_changes(&mut self) -> Result<()> {
        let changed = !self.changed_agents.is_empty() || self.tasks_changed;
        self.has_moved |= changed;
        if std::mem::take(&mut self.projects_changed) || self.tasks_changed {
            let projects = self.projects()?;
            if projects != self.published.projects {
                self.has_moved = true;
                self.broadcast(Update::Projects(projects));
            }
        }
        if self.tasks_changed {
            let mut tasks = self.store.tasks()?;
            self.store.sync_proposals(&tasks)?;
            tasks.retain(|task| self.published.task(&task.id) != Some(task));
            self.tasks_changed = false;
            // A task's files are its agent's.
            self.changed_agents.extend(tasks.iter().filter_map(|task| task.agent_id.clone()));
            if !tasks.is_empty() {
                self.broadcast(Update::Tasks(tasks));
            }
        }
        while let Some(id) = self.changed_agents.pop_first() {
            let agent = self.follow_up(&id)?;
            if self.published.agent(&id) != Some(&agent) {
                self.broadcast(Update::Agent(agent.into()));
            }
        }
        if changed {
            let open = self.store.open_decisions()?;
            self.serve_waiters(&open)?;
            self.attention.follow(&open);
            self.keep_awake();
            let mut decisions: Vec<_> = open.into_iter().filter_map(|record| self.decision(record)).collect();
            decisions.sort_by_key(queue_order);
            for index in 0..decisions.len() {
                let alike = decisions.iter().filter(|other| decisions[index].is_like(other));
                decisions[index].alike = alike.map(|other| other.id).collect();
            }
            if decisions != self.published.decisions {
                self.broadcast(Update::Decisions(decisions));
            }
        }
        for event in self.store.events_after(self.published.last_event)? {
            self.broadcast(Update::Event(event));
        }
        self.publish_problems();
        Ok(())
    }

    pub(super) fn publish_problems(&mut self) {
        if self.problems != self.published.problems {
            self.broadcast(Update::Problems(self.problems.clone()));
        }
    }

    pub(super) fn broadcast(&mut self, update: Update) {
        if !self.watchers.is_empty() {
            let line = protocol::line(&update);
            self.watchers.retain(|watcher| watcher.try_send(line.clone()).is_ok());
        }
        self.published.apply(update);
    }

    /// Brings timers, watches and deliveries in step with a changed agent, and returns its view.
    fn follow_up(&mut self, id: &str) -> Result<Agent> {
        self.find_session(&self.record(id)?)?;
        let agent = self.record(id)?;
        let provider = providers::of(&agent.kind);
        let checkout = Checkout::around(Path::new(&agent.cwd));
        if self.live.contains_key(id)
            || self.published.agent(id).is_some_and(|before| before.task != agent.task)
        {
            self.keep_spare(&agent);
        }
        if agent.life.stage().is_settled() {
            self.release_settled(&agent);
            self.report_failed_setup(&agent)?;
            let has_just_ended = self.published.agent(id).is_none_or(|before| !before.stage.is_settled());
            if has_just_ended && agent.details.unmerged_files.is_none() && may_have_unmerged_files(&agent) {
                self.uncounted.insert(id.into());
            }
            if agent.details.tmux.is_some()
                && self.published.agent(id).is_some_and(|before| !before.stage.is_settled())
            {
                // Its CLI goes on, and is from now on one in another terminal.
                super::errands::notice(&self.sender, |supervisor| supervisor.take_found(Vec::new()));
            }
            if self.live.remove(id).is_some() && self.live.is_empty() {
                self.files.unwatch_all();
            }
        } else if let Some(live) = self.live.get_mut(id) {
            live.interrupts.retain(|(before, _)| agent.life.is_busy() && agent.life.last_worked == *before);
            live.tick_at = agent.life.deadline(Timestamp::now()).map(instant_of);
            if let Some(checkout) = &checkout {
                self.files.watch(&checkout.git_folder);
            }
            if provider.live_sessions_folder(&agent.life).is_some_and(|folder| self.files.watch(&folder)) {
                self.read_live_sessions()?;
            }
        }
        self.time_silence(&agent);
        let rule_at = self.run_rules(&agent)?;
        self.live.entry(id.into()).and_modify(|live| live.rule_at = rule_at.map(instant_of));
        let prompts = self.deliver(&self.record(id)?)?;
        let mut view = agent.view(provider.describe().takes_prompts, prompts);
        if !may_have_unmerged_files(&agent) {
            view.unmerged_files = 0;
        }
        view.in_repository = checkout.is_some() || view.worktree.is_some();
        // A reftable repository does not say its branch in a file.
        let of_worktree = || Some(view.worktree.as_ref()?.branch.clone());
        view.branch = checkout.as_ref().and_then(|checkout| checkout.branch().or_else(of_worktree));
        self.compare_files(
            &agent,
            checkout.as_ref().map_or(Path::new(&agent.project), |checkout| &checkout.top),
            &mut view,
        );
        // A CLI cannot end itself from within a turn.
        if agent.life.has_signalled_pause()
            && agent.life.hooked
            && !agent.life.is_ending()
            && !agent.details.is_discovered
        {
            self.pause(&agent)?;
        }
        Ok(view)
    }

    pub(super) fn closed_decisions(&self, limit: u32) -> Result<Vec<ClosedDecision>> {
        let closed = |record: DecisionRecord| {
            let answer = if let Some(Outcome::Answered(answer)) = &record.outcome {
                Some(answer.clone())
            } else {
                None
            };
            let answered_by = record.answered_by.clone();
            Some(ClosedDecision {
                answer,
                answered_by,
                closed_at: record.closed_at,
                decision: self.decision(record)?,
            })
        };
        Ok(self.store.closed_decisions(limit)?.into_iter().filter_map(closed).collect())
    }

    fn decision(&self, record: DecisionRecord) -> Option<Decision> {
        let DecisionRecord { id, request, created_at, snoozed_until, .. } = record;
        // Whoever made a proposal may be forgotten by now, or may never have been on the board.
        let proposer = request.proposed.map(|proposed| {
            let id = proposed.by.agent_id().unwrap_or_default();
            let name = self.published.agent(id).map_or(proposed.by.name(), |agent| &agent.name);
            Agent { id: id.into(), name: name.into(), project: proposed.project, ..Agent::default() }
        });
        let agent = proposer.as_ref().or_else(|| self.published.agent(record.agent.as_ref()?))?;
        let task = request.task.as_ref().or(agent.task.as_ref()).and_then(|task| self.published.task(task));
        Some(Decision {
            id,
            agent: agent.name.clone(),
            agent_id: agent.id.clone(),
            kind: request.kind,
            title: request.title,
            text: request.text,
            questions: request.questions,
            always: request.always,
            // No prompt of ours reaches another terminal.
            channel: if (agent.discovered || agent.tmux.is_some()) && request.channel == Channel::Prompt {
                Channel::Pane
            } else {
                request.channel
            },
            hides_dialog: request.shown == Shown::AfterRelease,
            task: task.map(|task| task.id.clone()),
            priority: task.map(|task| task.priority),
            tasks_waiting: task.map_or(0, |task| self.published.tasks.waiting_behind(&task.id)),
            project: agent.project.clone(),
            host: None,
            created_at,
            expires_at: request.seconds_to_answer.and_then(|seconds| {
                created_at.checked_add(jiff::SignedDuration::from_secs(seconds.into())).ok()
            }),
            snoozed_until,
            alike: Vec::new(),
            failure: agent
                .failure()
                .filter(|_| request.kind == DecisionKind::Review && request.task == agent.task)
                .map(str::to_owned),
        })
    }
}

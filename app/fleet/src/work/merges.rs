//! Runs trial merges and the steps of completions: one at a time in each project.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::requests::CancelCompletion;
use bridgeview_git::{BatchOutcome, Cancel, MergeJob};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::review::MergedWork;
use bridgeview_store::{
    Actor, Agent, AgentId, AgentRecord, Assessment, Completion, EventKind, ProjectId, Step, TaskId,
};

use super::approval::is_approved_by_rule;
use super::batches::{Next, next_step};
use super::completions::{PendingApprovals, begin_completion};
use super::stacks::{self, ParentWork};
use super::{auto_mode, merge_job, notes, pushes, worktrees};
use crate::agents::git_env::GitEnvironments;
use crate::agents::observe::{amend, save_with};
use crate::agents::tasks::{self, TaskEnd};
use crate::agents::{companions, panes, turns};
use crate::projects::{self, trusted_config_of};
use crate::review::waiting_for_review;
use crate::runtime::{Caller, Changes, Context, Entry, Handler, Job, JobKind, Service};

/// How soon a check that waits for more approvals looks again.
const APPROVAL_DELAY: Duration = Duration::from_millis(100);
const CANCELLED: &str = "it was cancelled";

#[derive(Default)]
pub struct Merges {
    /// The job that runs in each project.
    running: HashMap<ProjectId, Running>,
    /// For each agent whose trial merge runs, or whose completion is under way.
    cancels: HashMap<AgentId, Cancel>,
    look_again_at: Option<Instant>,
}

struct Running {
    agents: Vec<AgentId>,
    /// The first agent's count when the job began.
    user_edits: u32,
    cancel: Cancel,
}

impl Running {
    fn of(agent: &AgentRecord, cancel: Cancel) -> Self {
        Self { agents: vec![agent.id.clone()], user_edits: agent.details.user_edits, cancel }
    }
}

impl Service for Merges {
    /// Completions come before trial merges, and in the order of their approval.
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if cx.is_closing() {
            return Ok(());
        }
        // The user has changed what that trial merge is about.
        for Running { agents, user_edits, cancel } in self.running.values() {
            if changes
                .agents
                .iter()
                .any(|entry| entry.record.id == agents[0] && entry.record.details.user_edits > *user_edits)
            {
                cancel.cancel();
            }
        }
        let mut result = self.advance_completions(cx);
        let board = cx.board();
        let completing = board.agents().filter(|agent| agent.is_completing()).map(|agent| &agent.project);
        let mut taken: HashSet<_> = self.running.keys().chain(completing).cloned().collect();
        for entry in waiting_for_review(cx) {
            let agent = &entry.record;
            let may_have_changed = changes.tasks || changes.may_affect(&agent.id);
            if let Some(onto) = stacks::due_rebase(cx, agent) {
                if taken.insert(agent.project.clone()) {
                    self.rebase(cx, agent, onto);
                }
                continue;
            }
            match &entry.view.assessment {
                None if taken.insert(agent.project.clone()) => result = result.and(self.assess(cx, agent)),
                Some(trial)
                    if trial.passed == Some(true)
                        && may_have_changed
                        && is_approved_by_rule(cx, &entry, trial)? =>
                {
                    let Assessment { fingerprint, deletes, .. } = trial.clone();
                    let completion = Completion {
                        fingerprint,
                        deletes,
                        approved_at: cx.clock.time(),
                        ..Completion::default()
                    };
                    let rule = Actor::Rule { name: "approve".into() };
                    result =
                        result.and(cx.store.acting_as(rule, || {
                            begin_completion(cx, &agent.id, completion, None, "by a rule")
                        }));
                }
                _ => {}
            }
        }
        result
    }

    fn deadline(&self) -> Option<Instant> {
        self.look_again_at
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.look_again_at = None;
        if cx.is_closing() { Ok(()) } else { self.advance_completions(cx) }
    }
}

fn checks_and_merges_locally(cx: &Context, project: &ProjectId) -> bool {
    let settings = trusted_config_of(cx, project).map(|config| config.workflow.git_settings());
    settings.is_ok_and(|settings| settings.check.is_some() && !settings.opens_pull_request)
}

/// The size of the changes, and why nothing was tried.
fn untried(job: &MergeJob, output: String) -> Assessment {
    let size = job.checkout.changes(&job.env).map(|changes| changes.initial_assessment());
    Assessment { output, ..size.unwrap_or_default() }
}

async fn rebase(cx: &Context, id: &AgentId, onto: ParentWork) -> Result<()> {
    let agent = cx.record(id)?;
    if agent.life.is_busy() || agent.running_completion().is_some() {
        return Ok(());
    }
    let prepared = merge_job::prepare(cx, &agent)?;
    let changes = onto.changes.clone();
    let work = move |cancel: &Cancel| {
        let (job, _) = prepared(cancel);
        let rebased = job.checkout.restack(&changes, &job.env);
        Ok(rebased.map_err(|error| untried(&job, format!("it could not be rebased: {error:#}"))))
    };
    let rebased = cx.run(JobKind::Merge, work).await?;
    match rebased {
        Ok(fork) => stacks::record_rebase(cx, id, &onto, fork),
        Err(trial) => amend(cx, id, |details| {
            details.assessment =
                Some(Assessment { passed: Some(false), since: agent.life.last_worked, ..trial });
            details.stack.iter_mut().for_each(|stack| stack.failed_onto = Some(onto.parents.clone()));
        }),
    }
}

/// The completion goes back to building its commit on the base.
fn rebuilt(completion: Completion) -> Completion {
    Completion { step: Step::Commit, is_stacked: false, is_in_base: false, candidate: None, ..completion }
}

impl Merges {
    pub fn is_running_in(&self, project: &ProjectId) -> bool {
        self.running.contains_key(project)
    }

    fn advance_completions(&mut self, cx: &Context) -> Result<()> {
        let mut queues = BTreeMap::<ProjectId, Vec<AgentRecord>>::new();
        for agent in
            cx.board().agents().filter(|agent| agent.is_completing() && !self.is_running_in(&agent.project))
        {
            queues.entry(agent.project.clone()).or_default().push(cx.record(&agent.id)?);
        }
        // A failure in one project holds no other up.
        let results =
            Vec::from_iter(queues.iter().map(|(project, agents)| self.advance_queue(cx, project, agents)));
        results.into_iter().collect()
    }

    fn advance_queue(&mut self, cx: &Context, project: &ProjectId, agents: &[AgentRecord]) -> Result<()> {
        let mut queue =
            Vec::from_iter(agents.iter().filter_map(|agent| Some((agent, agent.running_completion()?))));
        queue.sort_by_key(|(_, completion)| completion.approved_at);
        let Some(&(first, completion)) = queue.first() else { return Ok(()) };
        for (place, (agent, completion)) in
            queue.iter().enumerate().filter(|(_, (_, it))| it.step <= Step::Check)
        {
            let is_ahead = |id: &AgentId| queue[..place].iter().any(|(other, _)| other.id == *id);
            if let Some(parent) = stacks::missing_parent(agent, is_ahead) {
                let failure = Some(format!("it is built on the work of {parent}, which was not merged"));
                return self.store_step(
                    cx,
                    (*agent).clone(),
                    Completion { failure, ..(*completion).clone() },
                );
            }
        }
        let has_pending_approvals = cx.service::<PendingApprovals>().has(project);
        match next_step(&queue, has_pending_approvals, || checks_and_merges_locally(cx, project)) {
            Next::Step(place) => self.take_step(cx, queue[place].0.clone()),
            Next::Rebuild => self.store_step(cx, first.clone(), rebuilt(completion.clone())),
            Next::Stack(place, _) if queue[place].1.step == Step::Queued => {
                self.take_step(cx, queue[place].0.clone())
            }
            Next::Stack(place, top) => {
                self.run_step(cx, queue[place].0, rebuilt(queue[place].1.clone()), Some(top))
            }
            Next::Batch(places) => {
                self.merge_batch(cx, &Vec::from_iter(places.into_iter().map(|place| queue[place])))
            }
            Next::Wait => {
                self.look_again_at = Some(cx.now() + APPROVAL_DELAY);
                Ok(())
            }
        }
    }

    /// Runs `work` while nothing else is checked or merged in the agent's project. Its second argument
    /// is an error if the project's workflow cannot be read or is not trusted.
    fn run_job<T: Send + 'static>(
        &mut self,
        cx: &Context,
        agent: &AgentRecord,
        running: Running,
        work: impl FnOnce(MergeJob, Result<()>) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, &Context, AgentRecord, T) -> Result<()> + 'static,
    ) -> Result<()> {
        let id = agent.id.clone();
        let project = agent.project.clone();
        let prepared = merge_job::prepare(cx, agent)?;
        let job = Job::from(JobKind::Merge).cancelled_by(&running.cancel);
        self.running.insert(project.clone(), running);
        let work = move |cancel: &Cancel| {
            let (job, trusted) = prepared(cancel);
            Ok(work(job, trusted))
        };
        cx.spawn(async move |cx| {
            let done = cx.run(job, work).await;
            let mut merges = cx.service::<Self>();
            merges.running.remove(&project);
            then(&mut merges, cx, cx.record(&id)?, done?)
        });
        Ok(())
    }

    fn own_job(&mut self, agent: &AgentRecord) -> Running {
        Running::of(agent, self.cancels.entry(agent.id.clone()).or_default().clone())
    }

    fn assess(&mut self, cx: &Context, agent: &AgentRecord) -> Result<()> {
        projects::refresh(cx, &agent.project)?;
        let since = agent.life.last_worked;
        let user_edits = agent.details.user_edits;
        let stack = agent.details.stack.clone();
        let dropped = stacks::dropped_message(agent);
        let assess = |mut job: MergeJob, trusted: Result<()>| match (trusted, dropped) {
            (Ok(()), None) => job.assess(),
            (Ok(()), Some(dropped)) => Assessment { passed: Some(false), ..untried(&job, dropped) },
            (Err(error), _) => untried(&job, format!("{error:#}")),
        };
        let running = self.own_job(agent);
        self.run_job(cx, agent, running, assess, move |merges, cx, agent, assessment| {
            merges.cancels.remove(&agent.id);
            amend(cx, &agent.id, |details| {
                details.evidence.take_if(|evidence| evidence.fingerprint != assessment.fingerprint);
                let is_current = details.user_edits == user_edits && details.stack == stack;
                details.assessment = is_current.then_some(Assessment { since, ..assessment });
            })
        })
    }

    /// It takes the project's turn, so that no trial merge reads files that are half replaced.
    fn rebase(&mut self, cx: &Context, agent: &AgentRecord, onto: ParentWork) {
        self.running.insert(agent.project.clone(), Running::of(agent, Cancel::default()));
        let agent = agent.clone();
        cx.spawn(async move |cx| {
            turns::until_free(cx, &agent.id).await;
            let rebased = turns::between_turns(cx, &agent, async || rebase(cx, &agent.id, onto).await).await;
            let mut merges = cx.service::<Self>();
            merges.running.remove(&agent.project);
            // The project's next job is due even if nothing was written.
            rebased.and(amend(cx, &agent.id, |details| details.review_version += 1))
        });
    }

    fn take_step(&mut self, cx: &Context, agent: AgentRecord) -> Result<()> {
        let Some(completion) = agent.running_completion().cloned() else { return Ok(()) };
        match completion.step {
            Step::Queued => self.store_step(cx, agent, Completion { step: Step::Commit, ..completion }),
            Step::End if completion.keeps_session || agent.life.stage().is_settled() => {
                self.begin_release(cx, agent, completion)
            }
            Step::End if agent.life.is_ending() => Ok(()),
            Step::End => panes::request_stop(cx, &agent.id),
            Step::Commit => self.run_step(cx, &agent, rebuilt(completion), None),
            _ => self.run_step(cx, &agent, completion, None),
        }
    }

    fn run_step(
        &mut self,
        cx: &Context,
        agent: &AgentRecord,
        before: Completion,
        on_top_of: Option<String>,
    ) -> Result<()> {
        let work = move |job: MergeJob, trusted: Result<()>| {
            let is_stacked = on_top_of.is_some();
            let mut job = MergeJob { on_top_of, ..job };
            let mut completion = Completion { is_stacked, ..before.clone() };
            // The merge itself may have changed the project's workflow, and then only has to be recorded and cleaned up
            // after. The settings never have a workflow that is not trusted.
            let is_merged = before.is_in_base && before.step == Step::Merge;
            job.checkout.settings.opens_pull_request &= !is_merged;
            if trusted.is_err() && before.step == Step::Release && !before.keeps_session {
                completion.add_to_outcome(
                    "No teardown of the project's was run, since its workflow is not trusted now",
                );
            }
            let advanced = if is_merged || before.step == Step::Release { Ok(()) } else { trusted }
                .and_then(|()| job.advance(&mut completion));
            completion.is_fixable = advanced.as_ref().is_err_and(|error| job.is_fixable(error));
            completion.failure = advanced.err().map(|error| format!("{error:#}"));
            // What it was built on may never be merged, so it is tried alone before a failure counts.
            let is_final = completion.fingerprint != before.fingerprint || job.env.is_cancelled();
            if is_stacked && completion.candidate.is_none() && !is_final {
                completion = Completion { max_batch: Some(1), ..before };
            }
            (completion, job.checkout.worktree)
        };
        let running = self.own_job(agent);
        self.run_job(cx, agent, running, work, |merges, cx, mut agent, (completion, worktree)| {
            agent.details.worktree = worktree;
            let approved = agent.running_completion().map(|before| before.fingerprint.clone());
            if approved.as_ref() != Some(&completion.fingerprint) {
                // A hook has rewritten the files, so the next approval has to follow a new look at them.
                agent.details.shown = approved;
                agent.details.assessment = None;
            }
            let is_cancelled = completion.step == Step::Check && merges.is_cancelled(&agent.id);
            let failure = completion.failure.clone().or(is_cancelled.then(|| CANCELLED.into()));
            merges.store_step(cx, agent, Completion { failure, ..completion })
        })
    }

    fn is_cancelled(&self, id: &AgentId) -> bool {
        self.cancels.get(id).is_some_and(Cancel::is_cancelled)
    }

    fn merge_batch(&mut self, cx: &Context, batch: &[(&AgentRecord, &Completion)]) -> Result<()> {
        let candidate = |place: usize| batch[place].1.candidate.clone().unwrap_or_default();
        let onto = candidate(0).onto;
        let commit = candidate(batch.len() - 1).commit;
        let ids = Vec::from_iter(batch.iter().map(|(agent, _)| agent.id.clone()));
        let running = Running { agents: ids.clone(), ..Running::of(batch[0].0, Cancel::default()) };
        let work =
            |mut job: MergeJob, trusted: Result<()>| trusted.and_then(|()| job.merge_batch(onto, commit));
        self.run_job(cx, batch[0].0, running, work, move |merges, cx, _, outcome| {
            let was_interrupted = ids.iter().any(|id| merges.is_cancelled(id));
            if let Ok(BatchOutcome::Merged(Some(warning))) = &outcome {
                cx.report(format!("After {} changes were merged, {warning}", ids.len()));
            }
            cx.store.atomically(|| {
                ids.iter().try_for_each(|id| {
                    let agent = cx.record(id)?;
                    let Some(before) = agent.running_completion().cloned() else { return Ok(()) };
                    let completion = match &outcome {
                        // That step finds its commit in the base, and records the merge.
                        Ok(BatchOutcome::Merged(_)) => {
                            merges.cancels.remove(id);
                            Completion { step: Step::Merge, is_in_base: true, ..before }
                        }
                        _ if merges.is_cancelled(id) => {
                            Completion { failure: Some(CANCELLED.into()), ..before }
                        }
                        _ if was_interrupted => return Ok(()),
                        Ok(BatchOutcome::BaseMoved) => rebuilt(before),
                        Ok(BatchOutcome::CheckFailed) => {
                            Completion { max_batch: Some(ids.len() / 2), ..before }
                        }
                        // Merged alone, each one finds out whether the error concerns it.
                        Err(_) => Completion { max_batch: Some(1), ..before },
                    };
                    merges.store_step(cx, agent, completion)
                })
            })
        })
    }

    /// The panes on the agent's page would keep its worktree in use, so they are stopped first.
    fn begin_release(&mut self, cx: &Context, agent: AgentRecord, completion: Completion) -> Result<()> {
        let is_its_own = |entry: &Rc<Entry>| entry.record.is_companion_of(&agent.id);
        let completion = Completion { step: Step::Release, ..completion };
        if completion.keeps_session || !cx.board().live().any(is_its_own) {
            return self.store_step(cx, agent, completion);
        }
        self.running.insert(agent.project.clone(), Running::of(&agent, Cancel::default()));
        cx.spawn(async move |cx| {
            let stopped = companions::stop_unused(cx, &agent.id).await;
            let mut merges = cx.service::<Self>();
            merges.running.remove(&agent.project);
            merges.store_step(cx, cx.record(&agent.id)?, completion).and(stopped)
        });
        Ok(())
    }

    /// The task closes in the transaction that records the merge.
    fn store_step(&mut self, cx: &Context, mut agent: AgentRecord, mut completion: Completion) -> Result<()> {
        let id = agent.id.clone();
        let project = agent.project.clone();
        let is_merged = completion.step == Step::End;
        let mut facts = vec![Fact::Completing(completion.is_running())];
        let is_pushed = completion
            .pull_request
            .take()
            .map(|it| pushes::record_push(&mut agent, &mut completion, it))
            .is_some();
        if is_pushed {
            facts.push(Fact::Pushed);
        }
        // Feedback on an earlier head is out of date, and the next fetch brings back what still holds.
        if is_merged || (is_pushed && completion.candidate.as_ref().is_some_and(|it| it.commit != it.onto)) {
            facts.push(Fact::PullRequestFeedback(Vec::new()));
        }
        // Work with no task settles as work with one does.
        facts.extend((is_merged && completion.task.is_none()).then(|| Fact::TaskEnded {
            task: TaskId::default(),
            closed: true,
            is_current: true,
        }));
        let kind = if completion.failure.is_some() {
            EventKind::CompletionFailed
        } else {
            EventKind::Completing(completion.step)
        };
        let step =
            Observation::own(kind, facts).detail(completion.failure.as_ref().or(completion.outcome.as_ref()));
        let failure =
            completion.failure.as_ref().filter(|_| agent.details.is_auto && !completion.is_fixable).map(
                |failure| {
                    format!(
                        "the work of {} was not merged: {}",
                        agent.name,
                        failure.lines().next().unwrap_or_default()
                    )
                },
            );
        if completion.failure.is_some()
            && (self.is_cancelled(&id) || completion.failure.as_deref() == Some(CANCELLED))
        {
            agent.details.user_edits += 1;
        }
        // A cancellation that came too late for the merge does not stop the clean-up. One for a
        // queued completion belongs to the trial merge that it waits for.
        if is_merged || is_pushed || (!completion.is_running() && completion.step != Step::Queued) {
            self.cancels.remove(&id);
        }
        if !completion.is_running() && agent.open_pull_request().is_none() {
            cx.service::<GitEnvironments>().forget_approval(&id);
        }
        if completion.step == Step::Done {
            worktrees::empty_trash(cx);
        }
        let mut merged_tasks = Vec::new();
        if is_merged {
            let unmerged = agent.details.pull_request.take().filter(|it| !it.request.is_merged());
            if let Some(open) = unmerged.as_ref().map(|it| &it.request).filter(|it| it.is_open()) {
                completion.add_to_outcome(&format!(
                    "Close {} on the forge, since it is no longer followed",
                    open.name()
                ));
            }
            let mut earlier = unmerged.map(|followed| followed.tasks).unwrap_or_default();
            earlier.retain(|task| cx.store.task(task).is_ok_and(|task| task.agent_id.as_ref() == Some(&id)));
            merged_tasks =
                [earlier, agent.life.earlier_tasks(), Vec::from_iter(completion.task.clone())].concat();
            notes::write_for_merge(cx, &agent, &completion)?;
        }
        let merged = is_merged.then(|| (agent.clone(), completion.fingerprint.clone()));
        if is_merged || is_pushed {
            let details = &mut agent.details;
            details.stack = None;
            details.fix_attempt = None;
            details.shown = None;
            details.assessment = None;
            details.declared = None;
            details.has_left_work = false;
            details.unmerged_files = None;
            details.evidence = None;
            details.user_edits = 0;
            details.saved_turn = agent.life.last_worked;
            details.review_version += 1;
        }
        let new_commit = completion.candidate.as_ref().filter(|candidate| candidate.commit != candidate.onto);
        let merged_work = new_commit.map(|candidate| MergedWork {
            pull_request: None,
            agent: agent.name.clone(),
            at: cx.clock.time(),
            commit: candidate.commit.clone(),
        });
        agent.details.completion = Some(completion);
        cx.store.atomically(|| {
            save_with(cx, agent, step)?;
            if is_merged || is_pushed {
                cx.store.close_review(&id)?;
            }
            if let Some((agent, fingerprint)) = &merged {
                stacks::release_children(cx, agent, fingerprint)?;
            }
            if let Some(work) = &merged_work {
                merged_tasks.iter().try_for_each(|task| cx.store.add_merged_work(task, work))?;
            }
            merged_tasks
                .iter()
                .try_for_each(|task| tasks::end(cx, task, TaskEnd::Close).map(drop))
                .context("cannot close the task")?;
            match failure {
                Some(failure) => auto_mode::count_failure(cx, &project, &failure),
                None if is_merged => {
                    auto_mode::count_success(cx, &project).and_then(|()| reassess_overlapping_agents(cx, &id))
                }
                None => Ok(()),
            }
        })
    }
}

/// Their work may now conflict. Other trial merges are repeated only once their diff is asked for.
fn reassess_overlapping_agents(cx: &Context, merged: &AgentId) -> Result<()> {
    let board = cx.board();
    let overlaps = board.agent(merged).map_or(&[][..], |agent| &agent.overlaps);
    let mut others =
        board.agents().filter(|other| overlaps.iter().any(|overlap| overlap.agent == other.name));
    others.try_for_each(|other| amend(cx, &other.id, |details| details.assessment = None))
}

impl Handler for CancelCompletion {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let agent = cx.store.find_agent(&self.agent)?;
        let id = agent.id.clone();
        cancel(&mut cx.service(), cx, agent)?;
        cx.view(&id).await
    }
}

fn cancel(merges: &mut Merges, cx: &Context, agent: AgentRecord) -> Result<()> {
    let job = merges.running.get(&agent.project).filter(|running| running.agents.contains(&agent.id));
    let is_running = job.map(|running| running.cancel.cancel()).is_some();
    match agent.running_completion().cloned() {
        None => ensure!(is_running, "no merge or check of {} is running", agent.name),
        Some(waiting) if waiting.step == Step::Queued || (waiting.step <= Step::Check && !is_running) => {
            merges.store_step(cx, agent, Completion { failure: Some(CANCELLED.into()), ..waiting })?
        }
        Some(merged) if merged.step == Step::End => bail!("the work of {} is merged already", agent.name),
        // Its step finds out how far it had come, and says so.
        Some(_) => merges.cancels.entry(agent.id).or_default().cancel(),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bridgeview_store::{NewTask, Stage, TaskStatus, Worktree};

    use super::*;
    use crate::agents::checkouts::Removals;
    use crate::agents::ports::Ports;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn merges_run_one_at_a_time_in_the_order_of_approval_and_before_trials() {
        let mut rig = Rig::new(
            Services::default()
                .with(Ports::default())
                .with(GitEnvironments::default())
                .with(Removals::default())
                .with(PendingApprovals::default())
                .with(Merges::default()),
        );
        let [first, second] =
            [(); 2].map(|()| rig.agent(&[Fact::Signalled { stage: Stage::Idle, note: None }]));
        let task = rig.task(NewTask::default());
        rig.turn(|cx| tasks::claim(cx, &task, &first).map(drop));
        for id in [&first, &second] {
            rig.turn(|cx| {
                begin_completion(
                    cx,
                    id,
                    Completion { keeps_session: true, approved_at: cx.clock.time(), ..Completion::default() },
                    None,
                    "by the user",
                )
            });
            rig.advance(Duration::from_secs(1));
        }
        let reviewed = rig.agent(&[Fact::Signalled { stage: Stage::Review, note: None }]);
        let steps = |rig: &Rig| [&first, &second].map(|id| rig.view(id).completion.unwrap().step);
        let finish = |rig: &mut Rig, id: &AgentId, step: Step, failure: Option<&str>| {
            assert_eq!(rig.running(JobKind::Merge), 1);
            let completion =
                Completion { step, failure: failure.map(Into::into), ..rig.view(id).completion.unwrap() };
            rig.finish(JobKind::Merge, Ok((completion, None::<Worktree>)));
        };
        assert_eq!(steps(&rig), [Step::Commit, Step::Queued]);
        finish(&mut rig, &first, Step::End, None);
        assert_eq!(
            (steps(&rig), rig.cx.store.task(&task).unwrap().status),
            ([Step::Release, Step::Queued], TaskStatus::Closed)
        );
        finish(&mut rig, &first, Step::Done, None);
        finish(&mut rig, &second, Step::Check, Some("the check failed"));
        assert_eq!(rig.view(&second).failure(), Some("the check failed"));

        rig.finish(JobKind::Merge, Ok(Assessment { passed: Some(true), ..Assessment::default() }));
        assert_eq!(rig.view(&reviewed).assessment.unwrap().passed, Some(true));
        assert_eq!(rig.running(JobKind::Merge), 0);
    }
}

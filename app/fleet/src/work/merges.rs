//! Runs trial merges and the steps of completions: one at a time in each project.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::requests::CancelCompletion;
use bridgeview_git::{Cancel, MergeJob};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Actor, Agent, AgentId, AgentRecord, Assessment, Completion, DecisionKind, EventKind, ProjectId, Step,
    TaskId, prompt,
};

use super::review::begin_completion;
use super::{auto_mode, notes, worktrees};
use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::{GitEnvironments, git_env};
use crate::agents::observe::{amend, save_with};
use crate::agents::ports::{PORT_VARIABLE, Ports};
use crate::agents::tasks::{self, TaskEnd};
use crate::agents::{companions, panes};
use crate::context::mask;
use crate::projects::{self, trusted_config_of};
use crate::runtime::{Caller, Changes, Context, Entry, Handler, Job, JobKind, Service};

const MAX_SUMMARY_CHARACTERS: usize = 2000;

#[derive(Default)]
pub struct Merges {
    /// The projects in which a trial merge or a step runs.
    busy: HashSet<ProjectId>,
    /// For each agent whose trial merge runs, or whose completion is under way.
    cancels: HashMap<AgentId, Cancel>,
}

impl Service for Merges {
    /// Completions come before trial merges, and in the order of their approval.
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let board = cx.board();
        let reviews = board.decisions().filter(|decision| decision.kind == DecisionKind::Review);
        let in_review = reviews.filter_map(|review| {
            board.entry(&review.agent_id).filter(|entry| entry.view.task == review.task)
        });
        let in_review = Vec::from_iter(
            in_review.filter(|entry| entry.view.tmux.is_none() && entry.view.launching.is_none()),
        );
        let mut completing = Vec::from_iter(board.entries().filter(|entry| entry.view.is_completing()));
        completing
            .sort_by_key(|entry| entry.view.completion.as_ref().map(|completion| completion.approved_at));
        if cx.is_closing() {
            return Ok(());
        }
        let mut taken = self.busy.clone();
        let mut result = Ok(());
        for entry in completing.into_iter().filter(|entry| taken.insert(entry.record.project.clone())) {
            result = result.and(self.take_step(cx, cx.record(&entry.record.id)?));
        }
        for entry in in_review {
            let agent = &entry.record;
            let may_have_changed = changes.tasks
                || changes.config
                || changes.projects
                || changes.agents.iter().any(|other| Rc::ptr_eq(other, entry));
            match &entry.view.assessment {
                None if taken.insert(agent.project.clone()) => result = result.and(self.assess(cx, agent)),
                Some(trial)
                    if trial.passed == Some(true) && may_have_changed && is_approved_by_rule(cx, entry)? =>
                {
                    let Assessment { fingerprint, deletes, .. } = trial.clone();
                    let completion = Completion { fingerprint, deletes, ..Completion::default() };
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
}

/// A passed check implies a diff that is not empty, where there is a repository.
fn is_approved_by_rule(cx: &Context, Entry { record, view }: &Entry) -> Result<bool> {
    let Some(task) = record.task.as_ref().map(|task| cx.store.task(task)).transpose()? else {
        return Ok(false);
    };
    Ok(view.in_repository
        && task.proposal.is_none()
        && !record.details.has_left_work
        && record.life.earlier_tasks().is_empty()
        && view.completion.is_none()
        && view.prompts.is_empty()
        && record.life.has_signalled_review()
        && trusted_config_of(cx, &record.project).is_ok_and(|config| config.workflow.approves(&task)))
}

/// The subject and the body of the commit.
fn commit_message(cx: &Context, agent: &AgentRecord) -> Result<[String; 2]> {
    let tasks = agent.life.earlier_tasks().into_iter().chain(agent.task.clone());
    let titles = tasks.map(|id| cx.store.task(&id).map(|task| format!("{}: {}", task.id, task.title)));
    let subject = Some(titles.collect::<Result<Vec<_>, _>>()?.join("; "))
        .filter(|titles| !titles.is_empty())
        // A session's title may be the start of its first prompt.
        .or(agent.life.title.as_deref().map(mask))
        .unwrap_or_else(|| format!("Changes by {}", agent.name));
    // Masked before it is cut, since half a secret has no shape to find.
    let body = mask(&prompt::printable(agent.life.summary().unwrap_or_default()));
    Ok([prompt::printable(&subject), body.chars().take(MAX_SUMMARY_CHARACTERS).collect()])
}

impl Merges {
    /// Runs `work` while nothing else is checked or merged in the agent's project. Its second argument
    /// is an error if the project's workflow cannot be read or is not trusted.
    fn run_job<T: Send + 'static>(
        &mut self,
        cx: &Context,
        agent: &AgentRecord,
        work: impl FnOnce(MergeJob, Result<()>) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, &Context, AgentRecord, T) -> Result<()> + 'static,
    ) -> Result<()> {
        let id = agent.id.clone();
        let project = agent.project.clone();
        let checkout = checkout_of(cx, agent)?;
        let timeout = trusted_config_of(cx, &project).map(|config| config.workflow.check_timeout());
        let env = git_env(cx, agent);
        let job = Job::from(JobKind::Merge).cancelled_by(self.cancels.entry(id.clone()).or_default());
        let check_folder = cx.home.check_folder(&project);
        let task = agent.task.as_ref().map(TaskId::to_string);
        let [subject, summary] = commit_message(cx, agent)?;
        // The last step runs in the agent's worktree, and the others in the check checkout.
        let port = match agent.running_completion().map(|completion| completion.step) {
            Some(Step::Release) => agent.details.port,
            _ => Some(cx.service::<Ports>().for_check(cx, &project)?),
        };
        self.busy.insert(project.clone());
        let work = move |cancel: &Cancel| {
            let env = timeout
                .iter()
                .fold(env.cancelled_by(cancel).with_variable(PORT_VARIABLE, port), |env, timeout| {
                    env.with_hook_timeout(*timeout)
                });
            Ok(work(MergeJob { checkout, env, check_folder, task, subject, summary }, timeout.map(drop)))
        };
        cx.spawn(async move |cx| {
            let done = cx.run(job, work).await;
            let mut merges = cx.service::<Self>();
            merges.busy.remove(&project);
            then(&mut merges, cx, cx.record(&id)?, done?)
        });
        Ok(())
    }

    fn assess(&mut self, cx: &Context, agent: &AgentRecord) -> Result<()> {
        projects::refresh(cx, &agent.project)?;
        let since = agent.life.last_worked;
        let assess = |mut job: MergeJob, trusted: Result<()>| match trusted {
            Ok(()) => job.assess(),
            Err(error) => {
                let size = job.checkout.changes(&job.env).map(|changes| changes.initial_assessment());
                Assessment { output: format!("{error:#}"), ..size.unwrap_or_default() }
            }
        };
        self.run_job(cx, agent, assess, move |merges, cx, agent, assessment| {
            merges.cancels.remove(&agent.id);
            amend(cx, &agent.id, |details| details.assessment = Some(Assessment { since, ..assessment }))
        })
    }

    fn take_step(&mut self, cx: &Context, agent: AgentRecord) -> Result<()> {
        let Some(mut completion) = agent.running_completion().cloned() else { return Ok(()) };
        match completion.step {
            Step::Queued => self.store_step(cx, agent, Completion { step: Step::Commit, ..completion }),
            Step::End if completion.keeps_session || agent.life.stage().is_settled() => {
                self.begin_release(cx, agent, completion)
            }
            Step::End if agent.life.is_ending() => Ok(()),
            Step::End => panes::request_stop(cx, &agent.id),
            _ => self.run_job(
                cx,
                &agent,
                |mut job, trusted| {
                    let advanced = trusted.and_then(|()| job.advance(&mut completion));
                    completion.failure = advanced.err().map(|error| format!("{error:#}"));
                    (completion, job.checkout.worktree)
                },
                |merges, cx, mut agent, (completion, worktree)| {
                    agent.details.worktree = worktree;
                    let approved = agent.running_completion().map(|before| before.fingerprint.clone());
                    if approved.as_ref() != Some(&completion.fingerprint) {
                        // A hook has rewritten the files, so the next approval has to follow a new look at them.
                        agent.details.shown = approved;
                        agent.details.assessment = None;
                    }
                    merges.store_step(cx, agent, completion)
                },
            ),
        }
    }

    /// The panes on the agent's page would keep its worktree in use, so they are stopped first.
    fn begin_release(&mut self, cx: &Context, agent: AgentRecord, completion: Completion) -> Result<()> {
        let is_its_own = |entry: &Rc<Entry>| entry.record.is_companion_of(&agent.id);
        let completion = Completion { step: Step::Release, ..completion };
        if completion.keeps_session || !cx.board().live().any(is_its_own) {
            return self.store_step(cx, agent, completion);
        }
        self.busy.insert(agent.project.clone());
        cx.spawn(async move |cx| {
            let stopped = companions::stop_unused(cx, &agent.id).await;
            let mut merges = cx.service::<Self>();
            merges.busy.remove(&agent.project);
            merges.store_step(cx, cx.record(&agent.id)?, completion).and(stopped)
        });
        Ok(())
    }

    /// The task closes in the transaction that records the merge.
    fn store_step(&mut self, cx: &Context, mut agent: AgentRecord, completion: Completion) -> Result<()> {
        let id = agent.id.clone();
        let project = agent.project.clone();
        let is_merged = completion.step == Step::End;
        let mut facts = vec![Fact::Completing(completion.is_running())];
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
        let failure = completion.failure.as_ref().filter(|_| agent.details.is_auto).map(|failure| {
            format!(
                "the work of {} was not merged: {}",
                agent.name,
                failure.lines().next().unwrap_or_default()
            )
        });
        // A cancellation that came too late for the merge does not stop the clean-up. One for a
        // queued completion belongs to the trial merge that it waits for.
        if is_merged || (!completion.is_running() && completion.step != Step::Queued) {
            self.cancels.remove(&id);
        }
        if !completion.is_running() {
            cx.service::<GitEnvironments>().forget_approval(&id);
        }
        if completion.step == Step::Done {
            worktrees::empty_trash(cx);
        }
        let merged_tasks = Vec::from_iter(
            agent.life.earlier_tasks().into_iter().chain(completion.task.clone()).filter(|_| is_merged),
        );
        if is_merged {
            let details = &mut agent.details;
            details.shown = None;
            details.assessment = None;
            details.declared = None;
            details.has_left_work = false;
            details.unmerged_files = None;
            notes::write_for_merge(cx, &agent, &completion)?;
        }
        agent.details.completion = Some(completion);
        cx.store.atomically(|| {
            save_with(cx, agent, step)?;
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
    let is_running = merges.cancels.get(&agent.id).map(Cancel::cancel).is_some();
    match agent.running_completion().cloned() {
        None => ensure!(is_running, "no merge or check of {} is running", agent.name),
        Some(waiting) if waiting.step == Step::Queued => merges.store_step(
            cx,
            agent,
            Completion { failure: Some("it was cancelled".into()), ..waiting },
        )?,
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
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn merges_run_one_at_a_time_in_the_order_of_approval_and_before_trials() {
        let mut rig = Rig::new(
            Services::default()
                .with(Ports::default())
                .with(GitEnvironments::default())
                .with(Removals::default())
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
                    Completion { keeps_session: true, ..Completion::default() },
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

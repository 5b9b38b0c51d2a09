//! Review and completion: one check or one step at a time in each project.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bridgeview_git::{Changes, MergeJob};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Actor, Agent, AgentRecord, Answer, Assessment, Completion, DecisionKind, Outcome, Source, Stage, Step,
};
use jiff::Timestamp;
use serde_json::Value;

use super::Supervisor;
use super::approval::completion_for;
use super::errands::Reply;
use super::ingest::store_observation;
use super::overlaps::edited_in;
use super::tasks::end_task;
use super::worktrees::ForkUpdate;
use crate::context::{mask, memory};
use crate::observation::Observation;
use crate::protocol::Approval;
use crate::{Environment, prompt};

const MAX_SUMMARY_CHARACTERS: usize = 2000;

pub(super) fn refuse_while_completing(agent: &AgentRecord) -> Result<()> {
    ensure!(
        agent.running_completion().is_none(),
        "{} is being completed; wait for that to end, or cancel it with `complete --cancel`",
        agent.name
    );
    Ok(())
}

fn can_be_completed(agent: &AgentRecord) -> Result<()> {
    let name = &agent.name;
    ensure!(agent.running_completion().is_none(), "{name} is already being completed");
    let has_worktree = agent.details.worktree.as_ref().is_some_and(|worktree| worktree.exists);
    ensure!(agent.life.stage() != Stage::Complete || has_worktree, "{name} is already complete");
    ensure!(!agent.life.is_busy(), "{name} is still working; wait for its turn to end, or interrupt it");
    Ok(())
}

impl Supervisor {
    /// An agent that looks at its own diff changes nothing of what a person has seen.
    pub(super) fn diff(&mut self, agent: &str, is_for_a_person: bool) -> Result<Reply> {
        let agent = self.store.find_agent(agent)?;
        let checkout = self.checkout_of(&agent)?;
        let env = self.git_env(&agent);
        self.projects_changed = true;
        Reply::later(
            move || {
                checkout
                    .changes(&env.get())
                    .map(|changes| (ForkUpdate::new(&checkout, changes.fork.clone()), changes))
            },
            move |supervisor, (fork, changes): (ForkUpdate, Changes)| {
                supervisor.store_fork(&agent.id, fork)?;
                supervisor.amend(&agent.id, |details| {
                    let outdated = details.assessment.take_if(|trial| {
                        (&trial.fingerprint, &trial.onto) != (&changes.fingerprint, &changes.onto)
                    });
                    // Its failure would hide the result of the next trial.
                    details.completion.take_if(|failed| {
                        let is_tried_again = outdated.is_some() && failed.step < Step::Merge;
                        failed.failure.is_some()
                            && (is_tried_again || failed.fingerprint != changes.fingerprint)
                    });
                    details.unmerged_files = details.unmerged_files.map(|_| changes.own_files());
                    details.shown =
                        is_for_a_person.then(|| changes.fingerprint.clone()).or(details.shown.take());
                })?;
                Ok(changes)
            },
        )
    }

    pub(super) fn approve(&mut self, approval: Approval, environment: Environment) -> Result<Reply> {
        let agent = self.store.find_agent(&approval.agent)?;
        can_be_completed(&agent)?;
        self.projects_changed = true;
        self.trusted_config_of(&agent.project)?;
        let tried =
            agent.assessment().map(|trial| trial.fingerprint.clone()).filter(|tried| !tried.is_empty());
        let seen = approval.fingerprint.clone().or(agent.details.shown.clone()).or(tried);
        let checkout = self.checkout_of(&agent)?;
        let env = self.git_env(&agent);
        let AgentRecord { id, name, project, .. } = agent;
        let look = move || completion_for(&name, &checkout, &checkout.changes(&env.get())?, approval, seen);
        Reply::later(look, move |supervisor, (completion, base)| {
            supervisor.begin_completion(&id, completion, base, "by the user")?;
            supervisor.git_environments.approved(&id, &project, environment);
            supervisor.current(&id)
        })
    }

    pub(super) fn cancel_completion(&mut self, agent: &str) -> Result<Value> {
        let agent = self.store.find_agent(agent)?;
        let id = agent.id.clone();
        let running = self.cancels.get(&id).inspect(|running| running.cancel());
        match agent.running_completion().cloned() {
            None => ensure!(running.is_some(), "no merge or check of {} is running", agent.name),
            Some(waiting) if waiting.step == Step::Queued => {
                self.store_step(agent, Completion { failure: Some("it was cancelled".into()), ..waiting })?
            }
            Some(merged) if merged.step == Step::End => bail!("the work of {} is merged already", agent.name),
            // Its step finds out how far it had come, and says so.
            Some(_) => self.cancels.entry(id.clone()).or_default().cancel(),
        }
        self.current(&id)
    }

    /// `base` becomes its worktree's.
    fn begin_completion(
        &mut self,
        id: &str,
        completion: Completion,
        base: Option<String>,
        by: &str,
    ) -> Result<()> {
        let mut agent = self.record(id)?;
        can_be_completed(&agent)?;
        if let Some((worktree, base)) = agent.details.worktree.as_mut().zip(base) {
            worktree.base = base;
        }
        let deletes = Some(completion.deletes.join(", ")).filter(|names| !names.is_empty());
        let detail =
            deletes.map_or(by.into(), |names| format!("{by}; removing its worktree deletes {names}"));
        let has_more_to_do = self
            .store
            .pending_prompts(id)?
            .iter()
            .any(|prompt| prompt.task.is_some() && prompt.task != agent.task);
        let keeps_session = completion.keeps_session || has_more_to_do || agent.details.is_discovered;
        agent.details.completion = Some(Completion {
            task: agent.task.clone(),
            // Not before the work that it approves, although the clock may have been set back.
            approved_at: Timestamp::now().max(agent.life.last_worked),
            launch: Some(agent.launch),
            keeps_session,
            ..completion
        });
        self.changed_agents.insert(id.into());
        self.store.atomically(|| {
            let mut reviews = self.store.open_decisions()?;
            reviews.retain(|open| {
                open.agent.as_deref() == Some(id)
                    && open.request.kind == DecisionKind::Review
                    && open.request.task == agent.task
            });
            reviews.iter().try_for_each(|review| {
                self.store.close_decision(review.id, &Outcome::Answered(Answer::Allow))
            })?;
            let approved =
                Observation::new(Source::Process, "approved", [Fact::Completing(true), Fact::Seen])
                    .detail(Some(detail));
            store_observation(&self.store, agent, approved, Timestamp::now(), None)
        })
    }

    /// Completions come before trials, and in the order of their approval.
    pub(super) fn move_work(&mut self) -> Result<()> {
        let mut completing: Vec<_> =
            self.published.agents.iter().filter(|agent| agent.is_completing()).cloned().collect();
        completing.sort_by_key(|agent| agent.completion.as_ref().map(|completion| completion.approved_at));
        let mut held = self.merging_in.clone();
        for agent in completing {
            if held.insert(agent.project) {
                self.take_step(self.record(&agent.id)?)?;
            }
        }
        let is_in_review = |agent: &&Agent| {
            agent.tmux.is_none()
                && self.published.decisions.iter().any(|decision| {
                    decision.agent_id == agent.id
                        && decision.kind == DecisionKind::Review
                        && decision.task == agent.task
                })
        };
        for agent in self.published.agents.iter().filter(is_in_review).cloned().collect::<Vec<_>>() {
            match &agent.assessment {
                None if held.insert(agent.project.clone()) => self.assess(self.record(&agent.id)?)?,
                Some(assessment) if assessment.passed == Some(true) && self.is_low_risk(&agent)? => {
                    let Assessment { fingerprint, deletes, .. } = assessment.clone();
                    let completion = Completion { fingerprint, deletes, ..Completion::default() };
                    self.acting_as(Actor::Rule { name: "approve".into() }, |supervisor| {
                        supervisor.begin_completion(&agent.id, completion, None, "by a rule")
                    })?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A passed check implies a diff that is not empty, where there is a repository.
    fn is_low_risk(&self, agent: &Agent) -> Result<bool> {
        let Some(task) = agent.task.as_ref().and_then(|task| self.published.task(task)) else {
            return Ok(false);
        };
        let AgentRecord { life, details, .. } = self.record(&agent.id)?;
        Ok(agent.in_repository
            && task.proposal.is_none()
            && !details.has_left_work
            && life.earlier_tasks().is_empty()
            && agent.completion.is_none()
            && agent.prompts.is_empty()
            && life.has_signalled_review()
            && self.trusted_config_of(&agent.project).is_ok_and(|config| config.workflow.approves(task)))
    }

    /// The subject and the body of the commit.
    fn commit_message(&self, agent: &AgentRecord) -> [String; 2] {
        let tasks = agent.life.earlier_tasks().into_iter().chain(agent.task.clone());
        let subject = tasks
            .filter_map(|task| self.published.task(&task))
            .map(|task| format!("{}: {}", task.id, task.title))
            .reduce(|earlier, later| format!("{earlier}; {later}"))
            // A session's title may be the start of its first prompt.
            .or(agent.life.title.as_deref().map(mask))
            .unwrap_or_else(|| format!("Changes by {}", agent.name));
        // Masked before it is cut, since half a secret has no shape to find.
        let body = mask(&prompt::printable(agent.life.summary().unwrap_or_default()));
        [prompt::printable(&subject), body.chars().take(MAX_SUMMARY_CHARACTERS).collect()]
    }

    /// Runs `work` while nothing else is checked or merged in the agent's project. Its second
    /// argument is an error if the project's workflow cannot be read or is not trusted.
    fn run_merge_job<T: Send + 'static>(
        &mut self,
        agent: &AgentRecord,
        work: impl FnOnce(MergeJob, Result<()>) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, AgentRecord, T) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (id, project) = (agent.id.clone(), agent.project.clone());
        let checkout = self.checkout_of(agent)?;
        let timeout = self.trusted_config_of(&project).map(|config| config.workflow.check_timeout());
        let env = self.git_env(agent);
        let cancel = self.cancels.entry(id.clone()).or_default().clone();
        let check_folder = self.home.check_folder(&project);
        let task = agent.task.clone();
        let [subject, summary] = self.commit_message(agent);
        self.merging_in.insert(project.clone());
        self.in_background(
            move || {
                let env = timeout
                    .iter()
                    .fold(env.get().with_cancel(cancel), |env, timeout| env.with_hook_timeout(*timeout));
                work(MergeJob { checkout, env, check_folder, task, subject, summary }, timeout.map(drop))
            },
            move |supervisor, done| {
                supervisor.merging_in.remove(&project);
                supervisor.changed_agents.insert(id.clone());
                supervisor.drain_spool()?;
                then(supervisor, supervisor.record(&id)?, done)
            },
        );
        Ok(())
    }

    fn assess(&mut self, agent: AgentRecord) -> Result<()> {
        let since = agent.life.last_worked;
        let assess = |mut job: MergeJob, trusted: Result<()>| match trusted {
            Ok(()) => job.assess(),
            Err(error) => {
                let size = job.checkout.changes(&job.env).map(|changes| changes.measure());
                Assessment { output: format!("{error:#}"), ..size.unwrap_or_default() }
            }
        };
        self.run_merge_job(&agent, assess, move |supervisor, agent, assessment| {
            supervisor.cancels.remove(&agent.id);
            supervisor
                .amend(&agent.id, |details| details.assessment = Some(Assessment { since, ..assessment }))
        })
    }

    fn take_step(&mut self, agent: AgentRecord) -> Result<()> {
        let Some(mut completion) = agent.running_completion().cloned() else { return Ok(()) };
        match completion.step {
            Step::Queued => self.store_step(agent, Completion { step: Step::Commit, ..completion }),
            Step::End if completion.keeps_session || agent.life.stage().is_settled() => {
                self.store_step(agent, Completion { step: Step::Release, ..completion })
            }
            Step::End if agent.life.is_ending() => Ok(()),
            Step::End => self.stop(&agent),
            _ => self.run_merge_job(
                &agent,
                |mut job, trusted| {
                    let advanced = trusted.and_then(|()| job.advance(&mut completion));
                    completion.failure = advanced.err().map(|error| format!("{error:#}"));
                    (completion, job.checkout.worktree)
                },
                |supervisor, mut agent, (completion, worktree)| {
                    agent.details.worktree = worktree;
                    let approved = agent.running_completion().map(|before| before.fingerprint.clone());
                    if approved.as_ref() != Some(&completion.fingerprint) {
                        // A hook has rewritten the files, so the next approval has to follow a new look at them.
                        (agent.details.shown, agent.details.assessment) = (approved, None);
                    }
                    supervisor.store_step(agent, completion)
                },
            ),
        }
    }

    /// One for each task that has landed.
    fn write_notes(&self, agent: &AgentRecord, completion: &Completion) -> Result<()> {
        let files = match &completion.candidate {
            Some(candidate) => candidate.paths.clone(),
            None => edited_in(agent, Path::new(&agent.project)).into_iter().collect(),
        };
        let summary = agent.life.summary().or(agent.life.last_message.as_deref()).unwrap_or_default();
        let latest = completion.task.clone().map(|task| (task, summary.to_owned()));
        let earlier =
            agent.life.open_requests().into_iter().filter(|request| request.task != completion.task);
        for (task, summary) in earlier.filter_map(|review| Some((review.task?, review.text))).chain(latest) {
            memory::note_completion(&self.store.task(&task)?, &agent.name, &summary, &files)?;
        }
        Ok(())
    }

    /// The task closes in the transaction that records the merge.
    fn store_step(&mut self, mut agent: AgentRecord, completion: Completion) -> Result<()> {
        let (id, project, is_merged) =
            (agent.id.clone(), agent.project.clone(), completion.step == Step::End);
        let mut facts = vec![Fact::Completing(completion.is_running())];
        // Work with no task settles as work with one does.
        facts.extend((is_merged && completion.task.is_none()).then(|| Fact::TaskEnded {
            task: String::new(),
            closed: true,
            is_current: true,
        }));
        let kind = if completion.failure.is_some() {
            "completion failed".into()
        } else {
            format!("completing: {}", completion.step)
        };
        let step = Observation::new(Source::Process, kind, facts)
            .detail(completion.failure.as_ref().or(completion.outcome.as_ref()));
        let failure = completion.failure.as_ref().filter(|_| agent.details.is_auto).map(|failure| {
            format!(
                "the work of {} was not merged: {}",
                agent.name,
                failure.lines().next().unwrap_or_default()
            )
        });
        if is_merged {
            (agent.details.shown, agent.details.assessment, agent.details.declared) = (None, None, None);
            (agent.details.has_left_work, agent.details.unmerged_files) = (false, None);
            // Theirs may now conflict. Other trials are repeated only once their diff is asked for.
            for (other, _) in self.overlaps.of(&id) {
                self.amend(&other, |details| details.assessment = None)?;
            }
            self.overlaps.forget(&id);
        }
        // A cancellation that came too late for the merge does not stop the clean-up. One for a
        // queued completion belongs to the trial that it waits for.
        if is_merged || (!completion.is_running() && completion.step != Step::Queued) {
            self.cancels.remove(&id);
        }
        if !completion.is_running() {
            self.git_environments.forget_approval(&id);
        }
        if completion.step == Step::Done {
            self.empty_trash();
        }
        let tasks = Vec::from_iter(agent.life.earlier_tasks().into_iter().chain(completion.task.clone()));
        if is_merged && let Err(error) = self.write_notes(&agent, &completion) {
            self.report(format!("No note was kept of the work of {}: {error:#}", agent.name));
        }
        agent.details.completion = Some(completion);
        self.tasks_changed |= is_merged;
        self.changed_agents.insert(id);
        self.store.atomically(|| {
            store_observation(&self.store, agent, step, Timestamp::now(), None)?;
            tasks
                .into_iter()
                .filter(|_| is_merged)
                .try_for_each(|task| end_task(&self.store, &task, true).map(drop))
                .context("cannot close the task")
        })?;
        match failure {
            Some(failure) => self.count_failure(&project, &failure),
            None if is_merged => self.count_success(&project),
            None => Ok(()),
        }
    }
}

//! Review and completion: one check or one step at a time in each project.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Agent, AgentRecord, Answer, Assessment, Candidate, Completion, DecisionKind, Outcome, Source, Stage, Step,
};
use jiff::Timestamp;

use super::Supervisor;
use super::errands::Reply;
use super::ingest::store_observation;
use super::overlaps::edited_in;
use super::tasks::end_task;
use crate::context::memory;
use crate::observation::Observation;
use crate::project::Checkout;
use crate::protocol::Approval;
use crate::work::{Changes, Git, Landing, Site};
use crate::{Environment, prompt};

const LONGEST_SUMMARY: usize = 2000;

pub(super) fn refuse_while_completing(agent: &AgentRecord) -> Result<()> {
    ensure!(agent.running_completion().is_none(), "{} is being completed; wait for that to end", agent.name);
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
    fn site(&self, agent: &AgentRecord) -> Result<Site> {
        let worktree = agent.details.worktree.clone();
        let top = worktree
            .as_ref()
            .map(|worktree| worktree.path.clone().into())
            .or_else(|| Some(Checkout::around(Path::new(&agent.cwd))?.top));
        let mut site = Site {
            project: agent.project.clone(),
            cwd: agent.cwd.clone(),
            baseline: self.home.baseline(&agent.id),
            declared: self.declared_by(agent),
            top,
            worktree,
            ..Site::default()
        };
        site.has_guests =
            site.top.as_ref().is_some_and(|top| self.live_in(top).any(|other| other.id != agent.id));
        if let (Some(top), None) = (&site.top, &site.worktree) {
            let is_at_work = |other: &&AgentRecord| {
                other.id != agent.id && (other.task.is_some() || !other.life.stage().is_settled())
            };
            site.edited = edited_in(agent, top);
            site.edited_by_others = self
                .store
                .agents()?
                .iter()
                .filter(is_at_work)
                .flat_map(|other| edited_in(other, top))
                .collect();
        }
        Ok(site)
    }

    /// An agent that looks at its own diff changes nothing of what a person has seen.
    pub(super) fn diff(&mut self, agent: &str, is_for_a_person: bool) -> Result<Reply> {
        let agent = self.store.find_agent(agent)?;
        let site = self.site(&agent)?;
        self.projects_changed = true;
        Reply::later(
            move || Ok((site.changes(&Environment::current())?, site.tip_of_base(&Environment::current()))),
            move |supervisor, (changes, base): (Changes, Option<String>)| {
                supervisor.amend(&agent.id, |details| {
                    let outdated = details
                        .assessment
                        .take_if(|trial| (&trial.fingerprint, &trial.onto) != (&changes.fingerprint, &base));
                    // Its failure would hide the result of the next trial.
                    details.completion.take_if(|failed| {
                        let is_tried_again = outdated.is_some() && failed.step < Step::Merge;
                        failed.failure.is_some()
                            && (is_tried_again || failed.fingerprint != changes.fingerprint)
                    });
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
        let (site, read) =
            (self.site(&agent)?, approval.fingerprint.or(agent.details.shown.clone()).or(tried));
        let (id, name) = (agent.id, agent.name);
        let look = move || {
            let Changes { fingerprint, files, .. } = site.changes(&Environment::current())?;
            ensure!(
                read.is_none_or(|read| read == fingerprint),
                "the files of {name} have changed since you saw them; review them again, as with `bridgeview diff {name}`"
            );
            let doubtful: Vec<_> =
                files.iter().filter(|file| file.doubtful).map(|file| file.path.as_str()).collect();
            ensure!(
                doubtful.is_empty() || approval.include.is_some(),
                "{name} shares its checkout, and these may not be its own: {}. Name those that are with --include, or leave all out with --only-sure",
                doubtful.join(", ")
            );
            let include = approval.include.unwrap_or_default();
            if let Some(stray) = include.iter().find(|path| !files.iter().any(|file| file.path == **path)) {
                bail!("{stray} is not among the changes of {name}; give its path as `bridgeview diff` does");
            }
            Ok(Completion {
                fingerprint,
                include,
                keeps_session: approval.keep_session,
                ..Completion::default()
            })
        };
        Reply::later(look, move |supervisor, completion| {
            supervisor.begin_completion(&id, completion, "by the user")?;
            if !environment.variables().is_empty() {
                supervisor.environments.insert(id.clone(), environment);
            }
            supervisor.current(&id)
        })
    }

    fn begin_completion(&mut self, id: &str, completion: Completion, by: &str) -> Result<()> {
        let mut agent = self.record(id)?;
        can_be_completed(&agent)?;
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
                open.agent == id
                    && open.request.kind == DecisionKind::Review
                    && open.request.task == agent.task
            });
            reviews.iter().try_for_each(|review| {
                self.store.close_decision(review.id, &Outcome::Answered(Answer::Allow))
            })?;
            let approved =
                Observation::new(Source::Process, "approved", [Fact::Completing(true), Fact::Seen])
                    .detail(Some(by));
            store_observation(&self.store, agent, approved, Timestamp::now(), None)
        })
    }

    /// Completions come before trials, and in the order of their approval.
    pub(super) fn move_work(&mut self) -> Result<()> {
        let mut completing: Vec<_> =
            self.published.agents.iter().filter(|agent| agent.is_completing()).cloned().collect();
        completing.sort_by_key(|agent| agent.completion.as_ref().map(|completion| completion.approved_at));
        let mut held = self.landing_in.clone();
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
                    let completion =
                        Completion { fingerprint: assessment.fingerprint.clone(), ..Completion::default() };
                    self.begin_completion(&agent.id, completion, "by a rule")?;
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
        let life = self.record(&agent.id)?.life;
        Ok(agent.in_repository
            && life.earlier_tasks().is_empty()
            && agent.completion.is_none()
            && agent.prompts.is_empty()
            && life.has_signalled_review()
            && self.trusted_config_of(&agent.project).is_ok_and(|config| config.workflow.approves(task)))
    }

    /// Runs `work` while nothing else is checked or merged in the agent's project.
    fn land<T: Send + 'static>(
        &mut self,
        agent: &AgentRecord,
        work: impl FnOnce(Result<Landing>) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, AgentRecord, T) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (id, project, site) = (agent.id.clone(), agent.project.clone(), self.site(agent)?);
        let (workflow, environment) = (
            self.trusted_config_of(&project).map(|config| config.workflow),
            self.environments.get(&id).cloned(),
        );
        let tasks = agent
            .life
            .earlier_tasks()
            .into_iter()
            .chain(agent.task.clone())
            .filter_map(|task| self.published.task(&task));
        let subject = tasks
            .map(|task| format!("{}: {}", task.id, task.title))
            .reduce(|earlier, later| format!("{earlier}; {later}"))
            .or(agent.life.title.clone())
            .unwrap_or_else(|| format!("Changes by {}", agent.name));
        let summary: String = agent
            .life
            .last_message
            .iter()
            .flat_map(|message| message.chars())
            .take(LONGEST_SUMMARY)
            .collect();
        let [subject, summary] = [subject, summary].map(|text| prompt::printable(&text));
        let bench = self.home.bench(self.published.project_name(&project));
        self.landing_in.insert(project.clone());
        self.in_background(
            move || {
                let environment = environment
                    .unwrap_or_else(|| Environment::current().with_login_shell(Path::new(&site.project)));
                (
                    environment.clone(),
                    work(workflow.map(|workflow| Landing {
                        site,
                        workflow,
                        environment,
                        bench,
                        subject,
                        summary,
                    })),
                )
            },
            move |supervisor, (environment, done)| {
                supervisor.landing_in.remove(&project);
                supervisor.environments.entry(id.clone()).or_insert(environment);
                supervisor.changed_agents.insert(id.clone());
                supervisor.drain_spool()?;
                then(supervisor, supervisor.record(&id)?, done)
            },
        );
        Ok(())
    }

    fn assess(&mut self, agent: AgentRecord) -> Result<()> {
        let (since, site) = (agent.life.last_worked, self.site(&agent)?);
        let untried = move |error: anyhow::Error| {
            let environment = &Environment::current();
            let size = site.changes(environment).map(|changes| site.measure(&changes, environment));
            Assessment { output: format!("{error:#}"), ..size.unwrap_or_default() }
        };
        self.land(
            &agent,
            |landing| landing.map_or_else(untried, |landing| landing.assess()),
            move |supervisor, agent, assessment| {
                supervisor
                    .amend(&agent.id, |details| details.assessment = Some(Assessment { since, ..assessment }))
            },
        )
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
            _ => self.land(
                &agent,
                |landing| {
                    let advanced = landing.and_then(|mut landing| {
                        landing.advance(&mut completion).map(|()| landing.site.worktree)
                    });
                    completion.failure = advanced.as_ref().err().map(|error| format!("{error:#}"));
                    (completion, advanced.ok().flatten())
                },
                |supervisor, mut agent, (completion, worktree)| {
                    agent.details.worktree = worktree.or(agent.details.worktree);
                    supervisor.store_step(agent, completion)
                },
            ),
        }
    }

    /// One for each task that has landed.
    fn write_notes(&self, agent: &AgentRecord, completion: &Completion) -> Result<()> {
        let environment = Environment::current();
        let changed = |Candidate { onto, commit, .. }: &Candidate| {
            Git::new(&agent.project, &environment)
                .list(&["diff-tree", "-r", "-z", "--name-only", onto, commit])
                .ok()
        };
        let files = completion.candidate.as_ref().and_then(changed);
        let files =
            files.unwrap_or_else(|| edited_in(agent, Path::new(&agent.project)).into_iter().collect());
        let latest =
            completion.task.clone().map(|task| (task, agent.life.last_message.clone().unwrap_or_default()));
        let earlier =
            agent.life.open_requests().into_iter().filter(|request| request.task != completion.task);
        for (task, summary) in earlier.filter_map(|review| Some((review.task?, review.text))).chain(latest) {
            memory::note_completion(&self.store.task(&task)?, &agent.name, &summary, &files)?;
        }
        Ok(())
    }

    /// The task closes in the transaction that records the merge.
    fn store_step(&mut self, mut agent: AgentRecord, completion: Completion) -> Result<()> {
        let (id, project, has_landed) =
            (agent.id.clone(), agent.project.clone(), completion.step == Step::End);
        let mut facts = vec![Fact::Completing(completion.is_running())];
        // Work with no task settles as work with one does.
        facts.extend((has_landed && completion.task.is_none()).then(|| Fact::TaskEnded {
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
        if has_landed {
            (agent.details.shown, agent.details.assessment, agent.details.declared) = (None, None, None);
            // Theirs may now conflict. Other trials are repeated only once their diff is asked for.
            for (other, _) in self.overlaps.of(&id) {
                self.amend(&other, |details| details.assessment = None)?;
            }
            self.overlaps.forget(&id);
        }
        if completion.step == Step::Done {
            self.environments.remove(&id);
        }
        let tasks = Vec::from_iter(agent.life.earlier_tasks().into_iter().chain(completion.task.clone()));
        if has_landed && let Err(error) = self.write_notes(&agent, &completion) {
            self.report(format!("No note was kept of the work of {}: {error:#}", agent.name));
        }
        agent.details.completion = Some(completion);
        self.tasks_changed |= has_landed;
        self.changed_agents.insert(id);
        self.store.atomically(|| {
            store_observation(&self.store, agent, step, Timestamp::now(), None)?;
            tasks
                .into_iter()
                .filter(|_| has_landed)
                .try_for_each(|task| end_task(&self.store, &task, true).map(drop))
                .context("cannot close the task")
        })?;
        match failure {
            Some(failure) => self.count_failure(&project, &failure),
            None if has_landed => self.count_success(&project),
            None => Ok(()),
        }
    }
}

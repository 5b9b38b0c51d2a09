//! What each `Command` does, and what it answers with.

use anyhow::{Result, bail, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Actor, AgentRecord, Source, Standing, Task, TaskStatus, Visit, files};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Supervisor;
use super::delivery::{has_pane, queue_prompt};
use super::errands::Reply;
use super::ingest::store_observation;
use crate::context::{memory, recall};
use crate::observation::Observation;
use crate::protocol::Update;
use crate::protocol::{Command, Envelope};
use crate::{Location, account, in_home, prompt, runs};

impl Supervisor {
    pub(super) fn execute(
        &mut self,
        Envelope { command, environment, .. }: Envelope,
        peer: Option<u32>,
    ) -> Result<Reply> {
        ensure!(self.closing.is_none() || !command.launches(), "the supervisor is shutting down; try again");
        self.authorize(&command)?;
        Reply::now(match command {
            Command::Spawn(spawn) => {
                let started = self.spawn(&spawn, &environment)?;
                started.iter().map(|id| self.current(id)).collect::<Result<_>>()?
            }
            Command::Resume { agent, is_forced } => {
                let mut agent = self.store.find_agent(&agent)?;
                if let Some(session) = agent.details.tmux {
                    return self.adopt_tmux(Some(session.socket), session.name, environment);
                }
                self.refuse_second_resume(&agent, &account::with_homes(&agent, environment.clone()))?;
                if is_forced {
                    self.switch_account(&mut agent, &environment)?;
                }
                self.resume(agent.clone(), &environment)?;
                self.current(&agent.id)?
            }
            Command::Stop { agent } => {
                let agent = self.store.find_agent(&agent)?;
                self.stop(&agent)?;
                self.current(&agent.id)?
            }
            Command::Interrupt { agent } => return self.interrupt(self.store.find_agent(&agent)?),
            Command::Rename { agent, name } => {
                let agent = self.store.find_agent(&agent)?;
                // Its tasks carry its name.
                self.tasks_changed = true;
                self.change(
                    AgentRecord { name: self.store.free_name(&name, &agent.id)?, ..agent },
                    "renamed",
                )?
            }
            Command::Archive { agent, is_archived } => {
                self.archive(self.store.find_agent(&agent)?, is_archived)?
            }
            Command::Visit { agent, kind, arguments, cwd, group } => {
                json!(self.begin_visit(&agent, Visit { group, kind, arguments, cwd }, &environment)?)
            }
            Command::Snooze { decision, seconds } => {
                self.snooze(decision, seconds)?;
                self.publish()?;
                json!(self.published.decisions.iter().find(|open| open.id == decision))
            }
            Command::Behold { agent } => json!(self.attention.behold(peer.unwrap_or_default(), agent)),
            Command::Assign { task, agent, reuse } => {
                let id = self.assign(&task, &agent, reuse, environment)?;
                self.current(&id)?
            }
            Command::Send { agent, text } => {
                let (agent, text) = (self.store.find_agent(&agent)?, prompt::as_plain_text(&text)?);
                self.changed_agents.insert(agent.id.clone());
                json!(self.store.atomically(|| queue_prompt(&self.store, agent, &text, None))?)
            }
            Command::CancelPrompt { id } => json!(self.cancel_prompt(id)?),
            Command::Answer { decision, answer } => match self.approval_in(decision, &answer)? {
                Some(approval) => return self.approve(approval, environment),
                None => json!(self.answer(decision, answer)?),
            },
            Command::Attend { agent } => {
                let id = self.store.find_agent(&agent)?.id;
                has_pane(&self.record(&id)?)?;
                self.release_hidden_requests(&id)?;
                self.follow_tmux(Some(&id))?;
                self.mark_read(&id)?
            }
            Command::MarkRead { agent } => self.mark_read(&self.store.find_agent(&agent)?.id)?,
            Command::Swap { agent, other } => {
                let mut pair = [self.record(&agent)?, self.record(&other)?];
                (pair[0].position, pair[1].position) = (pair[1].position, pair[0].position);
                self.changed_agents.extend([agent, other]);
                json!(
                    self.store
                        .atomically(|| pair.iter().try_for_each(|agent| self.store.save_agent(agent)))?
                )
            }
            Command::AddProject { project } => {
                self.projects_changed = true;
                json!(self.store.add_project(&project)?)
            }
            Command::AddTask { project, task } => {
                json!(self.change_task("task added", |store| store.add_task(&project, &task))?)
            }
            Command::AcceptTask { task } => json!(self.accept_task(&task)?),
            Command::CloseTask { task } => json!(self.end_task(&task, true)?),
            Command::ReleaseTask { task } => json!(self.end_task(&task, false)?),
            Command::EditTask { task, change } => {
                json!(self.change_task("task edited", |store| store.edit_task(&task, change))?)
            }
            Command::ReopenTask { task } => {
                json!(self.change_task("task reopened", |store| store.reopen_task(&task))?)
            }
            Command::ImportTasks { project, file } => json!(self.import_tasks(&project, file.as_deref())?),
            Command::Claim { task, agent } => json!(self.claim(&task, self.store.find_agent(&agent)?)?),
            Command::Declare { agent, globs } => {
                let mut agent = self.store.find_agent(&agent)?;
                agent.details.declared = Some(files::declare(&globs).map_err(anyhow::Error::msg)?);
                self.change(agent, "declared its files")?
            }
            Command::Survey { project } => return self.survey(project),
            Command::Diff { agent } => return self.diff(&agent, self.store.actor() == Actor::User),
            Command::Complete(approval) => return self.approve(approval, environment),
            Command::CancelCompletion { agent } => self.cancel_completion(&agent)?,
            Command::Pause { agent } => {
                let agent = self.store.find_agent(&agent)?;
                self.pause(&agent)?;
                self.current(&agent.id)?
            }
            Command::Auto { project, auto } => json!(self.set_auto_mode(&project, auto, environment)?),
            Command::Trust { project, text } => json!(self.trust(&project, text)?),
            Command::Project { project } => json!(self.project(&project)?),
            Command::Worktrees { project } => return self.list_worktrees(project),
            Command::RemoveWorktree(preview) => return self.remove_worktree(*preview),
            Command::FindTasks(filter) => {
                let tasks = &self.published.tasks;
                let mut found = Vec::new();
                for task in filter.places(tasks).into_iter().map(|place| &tasks[place]) {
                    if filter.standing != Standing::Ready || self.store.may_start(task)? {
                        found.push(task);
                    }
                }
                return Reply::now(found);
            }
            Command::History { query, waits } => return self.search_history(query, waits, &environment),
            Command::Session { session } => {
                let visitor = self.visitor_for(std::slice::from_ref(&session), &environment)?;
                return Reply::of(move || Ok(visitor.session(&session)?.0));
            }
            Command::Transcript { session } => return self.transcript(session, &environment),
            Command::ResumeSession(wanted) => return self.resume_session(wanted, environment),
            Command::Handoff { sources } => return self.handoff(&sources, &environment),
            Command::Continue { agent, kind, arguments, preset } => {
                return self.continue_in(&agent, &kind, arguments, preset, environment);
            }
            Command::Recall { project } => return Reply::of(move || recall::read(&project)),
            Command::SaveRecall { project, text } => json!(recall::save(&project, text.as_deref())?),
            Command::Notes { project, text, limit } => {
                return Reply::of(move || Ok(memory::search(&project, &environment, &text, limit as usize)));
            }
            Command::AddNote { project, text } => json!(memory::add(&project, &text)?),
            Command::StartRun(new) => return self.start_run(new, environment),
            Command::Runs { project } => return self.list_runs(project),
            Command::Run { project, id } => return Reply::of(move || runs::find(&project, &id)),
            Command::CancelRun { project, id } => return Reply::of(move || runs::cancel(&project, &id)),
            Command::Hosts => json!(self.published.hosts),
            Command::AddHost(host) => {
                self.store.add_host(&host)?;
                self.broadcast(Update::Hosts(self.store.hosts()?));
                json!(self.published.hosts.last())
            }
            Command::RemoveHost { name } => {
                self.store.remove_host(&name)?;
                json!(self.broadcast(Update::Hosts(self.store.hosts()?)))
            }
            Command::Settle { token } => json!(self.settle(&token)?),
            Command::Locate { folder } => json!(Location::of(&in_home(&folder))?),
            Command::TmuxSessions { socket, .. } => return self.tmux_sessions(socket, environment),
            Command::Adopt { socket, session, .. } => return self.adopt_tmux(socket, session, environment),
            Command::DismissProblems => json!(std::mem::take(&mut self.problems)),
            Command::Shutdown { agents } => {
                let mut stopped = Ok(());
                for id in self.live.keys().filter(|_| agents).cloned().collect::<Vec<_>>() {
                    match self.record(&id)? {
                        // It is not ours to end, nor to wait for.
                        agent if agent.details.is_discovered => drop(self.live.remove(&id)),
                        agent => stopped = stopped.and(self.stop(&agent)),
                    }
                }
                stopped?;
                self.closing = Some(agents);
                Value::Null
            }
            Command::Actor => json!(self.store.actor()),
            Command::Agent { agent } => self.current(&self.store.find_agent(&agent)?.id)?,
            Command::Agents => return Reply::now(&self.published.agents),
            Command::Decisions => json!(self.published.decisions),
            Command::ClosedDecisions { limit } => json!(self.closed_decisions(limit)?),
            Command::Task { task } => json!(self.store.task(&task)?),
            Command::Tasks => return Reply::now(&self.published.tasks),
            Command::Prompt { id } => json!(self.store.prompt(id)?.1),
            Command::Problems => json!(self.problems),
            Command::Events { agent, limit } => {
                let agent = agent.map(|agent| self.store.find_agent(&agent)).transpose()?;
                json!(self.store.recent_events(agent.as_ref().map(|agent| agent.id.as_str()), limit)?)
            }
            Command::Watch { .. } => bail!("a watch takes the whole connection"),
        })
    }

    pub(super) fn current(&mut self, id: &str) -> Result<Value> {
        self.publish()?;
        Ok(json!(self.published.agent(id)))
    }

    pub(super) fn change(&mut self, agent: AgentRecord, event: &str) -> Result<Value> {
        let (id, changed) = (agent.id.clone(), Observation::new(Source::Process, event, []));
        self.store.atomically(|| store_observation(&self.store, agent, changed, Timestamp::now(), None))?;
        self.changed_agents.insert(id.clone());
        self.current(&id)
    }

    fn archive(&mut self, mut agent: AgentRecord, is_archived: bool) -> Result<Value> {
        ensure!(
            !is_archived || agent.life.stage().is_settled(),
            "{} is still running; stop it first",
            agent.name
        );
        let is_held =
            |task: &&Task| task.agent_id.as_ref() == Some(&agent.id) && task.status == TaskStatus::InProgress;
        if let Some(task) = self.published.tasks.iter().find(is_held).filter(|_| is_archived) {
            bail!("{} still has {}; close or release that first", agent.name, task.id);
        }
        if is_archived {
            agent.life.dismiss_setup_failure();
        }
        (agent.details.is_archived, agent.details.is_passing) = (is_archived, false);
        self.change(agent, if is_archived { "archived" } else { "unarchived" })
    }

    fn mark_read(&mut self, id: &str) -> Result<Value> {
        if self.record(id)?.life.is_unread() {
            self.observe(id, Observation::new(Source::Process, "reply read", [Fact::Seen]))?;
        }
        self.current(id)
    }
}

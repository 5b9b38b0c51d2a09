//! What each `Command` does, and what it answers with.

use anyhow::{Result, bail, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{PromptState, Source};
use serde_json::{Value, json};

use super::Supervisor;
use super::delivery::queue_prompt;
use super::tasks::log_task;
use crate::observation::Observation;
use crate::protocol::{Command, Envelope};
use crate::{ancestry, prompt, providers};

impl Supervisor {
    pub(super) fn execute(
        &mut self,
        Envelope { command, environment }: Envelope,
        peer: Option<u32>,
    ) -> Result<Value> {
        ensure!(self.closing.is_none() || !command.launches(), "the supervisor is shutting down; try again");
        Ok(match command {
            Command::Spawn(spawn) => {
                let started = self.spawn(&spawn, &environment)?;
                started.iter().map(|id| self.current(id)).collect::<Result<_>>()?
            }
            Command::Resume { agent } => {
                let agent = self.store.find_agent(&agent)?;
                self.resume(agent.clone(), &environment)?;
                self.current(&agent.id)?
            }
            Command::Stop { agent } => {
                let agent = self.store.find_agent(&agent)?;
                self.stop(&agent)?;
                self.current(&agent.id)?
            }
            Command::Interrupt { agent } => {
                let agent = self.store.find_agent(&agent)?;
                self.interrupt(&agent)?;
                self.current(&agent.id)?
            }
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
            Command::Answer { decision, answer } => {
                self.refuse_agents(peer)?;
                json!(self.answer(decision, answer)?)
            }
            Command::Attend { agent } => {
                self.refuse_agents(peer)?;
                let id = self.store.find_agent(&agent)?.id;
                self.release_hidden_requests(&id)?;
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
                self.tasks_changed = true;
                json!(self.store.add_project(&project)?)
            }
            Command::AddTask { project, task } => {
                self.tasks_changed = true;
                self.store.atomically(|| {
                    let task = self.store.add_task(&project, &task)?;
                    log_task(&self.store, "task added", &task).map(|()| json!(task))
                })?
            }
            Command::CloseTask { task } => json!(self.end_task(&task, true)?),
            Command::ReleaseTask { task } => json!(self.end_task(&task, false)?),
            Command::Reconfigure => json!(self.reconfigure()?),
            Command::DismissProblems => json!(std::mem::take(&mut self.problems)),
            Command::Shutdown { agents } => {
                for id in self.live.keys().filter(|_| agents).cloned().collect::<Vec<_>>() {
                    self.stop(&self.record(&id)?)?;
                }
                self.closing = Some(agents);
                Value::Null
            }
            Command::Agent { agent } => self.current(&self.store.find_agent(&agent)?.id)?,
            Command::Agents => json!(self.published.agents),
            Command::Decisions => json!(self.published.decisions),
            Command::Task { task } => json!(self.store.task(&task)?),
            Command::Tasks => json!(self.published.tasks),
            Command::Prompt { id } => json!(self.store.prompt(id)?.1),
            Command::Problems => json!(self.problems),
            Command::Events { agent, limit } => {
                let agent = agent.map(|agent| self.store.find_agent(&agent)).transpose()?;
                json!(self.store.recent_events(agent.as_ref().map(|agent| agent.id.as_str()), limit)?)
            }
            Command::Watch { .. } => bail!("a watch takes the whole connection"),
        })
    }

    fn current(&mut self, id: &str) -> Result<Value> {
        self.publish()?;
        Ok(json!(self.published.agent(id)))
    }

    fn mark_read(&mut self, id: &str) -> Result<Value> {
        if self.record(id)?.life.is_unread() {
            self.observe(id, Observation::new(Source::Process, "reply read", [Fact::Seen]))?;
        }
        self.current(id)
    }

    /// A task whose prompt is taken back goes back to the ready ones.
    fn cancel_prompt(&mut self, id: i64) -> Result<()> {
        let (agent, prompt) = self.store.prompt(id)?;
        ensure!(
            prompt.state == PromptState::Queued || prompt.state.has_failed(),
            "prompt {id} is already {}",
            prompt.state
        );
        if let Some(task) = prompt.task {
            return self.end_task(&task, false).map(drop);
        }
        self.store.set_prompt_state(id, PromptState::Cancelled, None)?;
        let facts = Vec::from_iter(prompt.state.awaits_receipt().then_some(Fact::ReceiptOverdue(false)));
        self.observe(
            &agent,
            Observation::new(Source::Process, "prompt cancelled", facts).detail(Some(format!("prompt {id}"))),
        )
    }

    /// A guard against accidents, not a sandbox. In a shell pane it is a person who types.
    fn refuse_agents(&self, peer: Option<u32>) -> Result<()> {
        let Some(peer) = peer else { return Ok(()) };
        let lineage: Vec<_> = ancestry::lineage(peer).collect();
        for agent in &self.published.agents {
            let pids = agent
                .holder_pid
                .zip(agent.pid)
                .map(|(holder, child)| bridgeview_terminal::Pids { holder, child });
            if pids.is_some_and(|pids| ancestry::is_inside(peer, &lineage, pids))
                && providers::find(&agent.kind)?.describe().takes_prompts
            {
                bail!("this is for a person to do, and is refused from inside the agent {}", agent.name);
            }
        }
        Ok(())
    }
}

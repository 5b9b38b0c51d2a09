//! Answers to decisions, and the waiters that they go to.

use anyhow::{Context, Result, anyhow, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Agent, Answer, Channel, DecisionId, DecisionKind, DecisionRecord, Outcome, Shown, Source, Stage,
};
use bridgeview_terminal::socket;
use jiff::Timestamp;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::delivery::{queue_prompt, queue_retry};
use super::ingest::store_observation;
use super::tasks::end_task;
use super::{Message, Supervisor};
use crate::observation::Observation;
use crate::protocol::Approval;
use crate::waiter::Verdict;
use crate::{prompt, protocol, providers};

impl Supervisor {
    /// Allowing the review of an agent's current task completes it.
    pub(super) fn approval_in(&self, id: DecisionId, answer: &Answer) -> Result<Option<Approval>> {
        let DecisionRecord { agent, request, .. } = self.store.open_decision(id)?;
        let Some((task, agent)) = request
            .task
            .zip(agent)
            .filter(|_| request.kind == DecisionKind::Review && *answer == Answer::Allow)
        else {
            return Ok(None);
        };
        let view = self.published.agent(&agent).context("there is no such agent")?;
        let (name, is_current) = (&view.name, view.task.as_ref() == Some(&task));
        ensure!(
            is_current || !view.in_repository,
            "{name} has gone on to another task in the same tree; `bridgeview complete {name}` lands {task} with that one"
        );
        Ok(is_current.then(|| Approval { agent, ..Approval::default() }))
    }

    /// The answer is committed first; `serve_waiters` then sends it, here or in the next supervisor.
    pub(super) fn answer(&mut self, id: DecisionId, answer: Answer) -> Result<()> {
        let DecisionRecord { agent, request, .. } = self.store.open_decision(id)?;
        let answer =
            request.accept(answer).map_err(|cause| anyhow!("decision {id} was not answered: {cause}"))?;
        let Some(agent) = agent else {
            return self.answer_proposal(id, &request.proposed.context("it proposes nothing")?.tasks, answer);
        };
        let (store, agent) = (&self.store, self.record(&agent)?);
        let (agent_id, task) = (agent.id.clone(), request.task.clone().or(agent.task.clone()));
        let reply = match (&answer, request.kind) {
            _ if request.channel != Channel::Prompt => None,
            (Answer::Choose(texts), _) => Some(texts.concat().join("\n")),
            (Answer::Deny { reason: None }, DecisionKind::Review) => {
                let failure = self.published.agent(&agent_id).and_then(Agent::failure);
                Some(prompt::for_failure(failure.context("say what should change, with --reason")?))
            }
            (Answer::Deny { reason }, _) => reason.clone(),
            (_, DecisionKind::Review) => None,
            _ => Some(prompt::CONTINUE.into()),
        };
        store.atomically(|| {
            store.close_decision(id, &Outcome::Answered(answer.clone()))?;
            let mut facts = vec![Fact::Answered { key: request.key.clone() }];
            if request.kind == DecisionKind::Blocker && request.channel == Channel::Prompt {
                facts.push(Fact::Signalled { stage: Stage::Idle, note: None });
            }
            match &reply {
                Some(_) if request.kind == DecisionKind::Error => facts.push(Fact::Instructed),
                // It comes first, while the review that it follows is still known.
                Some(_) if request.kind == DecisionKind::Review => facts.insert(0, Fact::Instructed),
                None if request.kind == DecisionKind::Blocker => facts.push(Fact::FollowUpDropped),
                _ => {}
            }
            let answered = Observation::new(Source::Process, "answered", facts)
                .detail(Some(format!("decision {id}: {}", answer.summary())));
            store_observation(store, agent, answered, Timestamp::now(), None)?;
            match (reply, task) {
                (Some(_), _) if request.kind == DecisionKind::Error && answer == Answer::Allow => {
                    queue_retry(store, self.record(&agent_id)?).map(drop)
                }
                (Some(reply), _) => {
                    queue_prompt(store, self.record(&agent_id)?, &prompt::as_plain_text(&reply)?, None)
                        .map(drop)
                }
                (None, Some(task)) if request.kind == DecisionKind::Review => {
                    end_task(store, &task, true).map(drop)
                }
                _ => Ok(()),
            }
        })?;
        self.tasks_changed |= request.kind == DecisionKind::Review;
        self.changed_agents.insert(agent_id);
        Ok(())
    }

    /// Lets go of the hooks that keep the pane from showing its own dialogs.
    pub(super) fn release_hidden_requests(&mut self, id: &str) -> Result<()> {
        for request in self
            .record(id)?
            .life
            .open_requests()
            .into_iter()
            .filter(|request| request.shown == Shown::AfterRelease)
        {
            self.observe(
                id,
                Observation::new(Source::Process, "moved to the pane", [Fact::Released { key: request.key }]),
            )?;
        }
        Ok(())
    }

    /// Finds the waiters that an earlier supervisor left, perhaps with an answer unsent.
    pub(super) fn adopt_waiters(&mut self) -> Result<()> {
        for entry in std::fs::read_dir(self.home.waiters())? {
            let key = entry?.file_name().to_string_lossy().into_owned();
            if self.store.decision_of_waiter(&key)?.is_some() {
                self.connect_waiter(key);
            }
        }
        Ok(())
    }

    pub(super) fn serve_waiters(&mut self, open: &[DecisionRecord]) -> Result<()> {
        let waiting: Vec<_> = open
            .iter()
            .filter(|open| open.request.channel == Channel::Waiter)
            .map(|open| &open.request.key)
            .collect();
        for key in &waiting {
            if !self.waiters.contains_key(*key) {
                self.connect_waiter((*key).clone());
            }
        }
        for (key, mut waiter) in self.waiters.extract_if(|key, _| !waiting.contains(&key)).collect::<Vec<_>>()
        {
            let line = protocol::line(&self.verdict(&key)?);
            tokio::spawn(async move { waiter.write_all(line.as_bytes()).await });
        }
        Ok(())
    }

    fn connect_waiter(&mut self, key: String) {
        let stream = socket::connect(&self.home.waiters().join(&key));
        let stream = stream
            .and_then(|stream| stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)));
        let reader = stream.ok().map(UnixStream::into_split).map(|(reader, writer)| {
            self.waiters.insert(key.clone(), writer);
            reader
        });
        let sender = self.sender.clone();
        tokio::spawn(async move {
            if let Some(mut reader) = reader {
                let _ = reader.read_u8().await;
            }
            let _ = sender.send(Message::WaiterGone { key });
        });
    }

    pub(super) fn waiter_gone(&mut self, key: &str) -> Result<()> {
        let _ = std::fs::remove_file(self.home.waiters().join(key));
        self.drain_spool()?;
        self.waiters.remove(key);
        match self.store.decision_of_waiter(key)? {
            Some(DecisionRecord { agent: Some(agent), request, outcome: None, .. })
                if request.channel == Channel::Waiter =>
            {
                self.observe(
                    &agent,
                    Observation::new(
                        Source::Process,
                        "stopped waiting",
                        [Fact::WaiterGone { key: key.into() }],
                    ),
                )
            }
            _ => Ok(()),
        }
    }

    fn verdict(&self, key: &str) -> Result<Verdict> {
        let mut verdict = Verdict { version: 1, ..Verdict::default() };
        match self.store.decision_of_waiter(key)? {
            Some(DecisionRecord {
                agent: Some(agent),
                request,
                outcome: Some(Outcome::Answered(answer)),
                ..
            }) => match answer {
                _ if request.context.is_some() => {
                    verdict.output = providers::of(&self.record(&agent)?.kind).hook_output(&request, &answer)
                }
                Answer::Deny { .. } => verdict.refusal = Some(answer.summary()),
                Answer::Choose(choices) => verdict.output = choices.concat().join("\n"),
                Answer::Allow | Answer::Always => verdict.output = "allow".into(),
            },
            _ => verdict.refusal = Some("the question was withdrawn".into()),
        }
        Ok(verdict)
    }
}

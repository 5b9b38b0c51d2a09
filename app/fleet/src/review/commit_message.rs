//! The message of the commit that an approval makes.

use anyhow::{Result, ensure};
use bridgeview_api::requests::SetCommitMessage;
use bridgeview_store::{AgentRecord, prompt};

use super::record::{forget_results, update_review};
use crate::agents::observe::amend;
use crate::context::mask;
use crate::runtime::{Caller, Context, Handler};

const MAX_SUMMARY_CHARACTERS: usize = 2000;
const MAX_MESSAGE_BYTES: usize = 32 << 10;

pub struct CommitMessage {
    pub subject: String,
    pub body: String,
    pub is_users: bool,
}

impl CommitMessage {
    pub fn of(cx: &Context, agent: &AgentRecord) -> Result<Self> {
        let written = match agent.running_completion() {
            Some(completion) => completion.message.clone(),
            None => cx.store.review(&agent.id)?.message,
        };
        if let Some(message) = written {
            let (subject, body) = message.split_once('\n').unwrap_or((&message, ""));
            return Ok(Self {
                subject: subject.into(),
                body: body.trim_start_matches('\n').into(),
                is_users: true,
            });
        }
        let tasks = agent.tasks_in_checkout().into_iter();
        let titles = tasks.map(|id| cx.store.task(&id).map(|task| format!("{}: {}", task.id, task.title)));
        let subject = Some(titles.collect::<Result<Vec<_>, _>>()?.join("; "))
            .filter(|titles| !titles.is_empty())
            // A session's title may be the start of its first prompt.
            .or(agent.life.title.as_deref().map(mask))
            .unwrap_or_else(|| format!("Changes by {}", agent.name));
        // Masked before it is cut, since half a secret has no shape to find.
        let body = mask(&prompt::printable(agent.life.summary().unwrap_or_default()));
        Ok(Self {
            subject: prompt::printable(&subject),
            body: body.chars().take(MAX_SUMMARY_CHARACTERS).collect(),
            is_users: false,
        })
    }

    pub fn text(&self) -> String {
        format!("{}\n\n{}", self.subject, self.body).trim().into()
    }
}

/// Returns the message as it will be committed.
pub fn check_commit_message(message: &str) -> Result<String> {
    ensure!(
        message.len() <= MAX_MESSAGE_BYTES,
        "the commit message is over the limit of {MAX_MESSAGE_BYTES} bytes"
    );
    let message = prompt::printable(message);
    ensure!(!message.is_empty(), "the commit message is empty");
    Ok(message)
}

impl Handler for SetCommitMessage {
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        let agent = cx.store.find_agent(&self.agent)?;
        ensure!(agent.running_completion().is_none(), "{} is already being completed", agent.name);
        update_review(cx, &agent.id, |record| {
            record.message = self.message.as_deref().map(check_commit_message).transpose()?;
            amend(cx, &agent.id, forget_results)
        })
    }
}

//! A second agent that goes on from another's session and files.

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::requests::Fork;
use bridgeview_store::{Agent, AgentRecord, Details, prompt};

use super::{Launch, NewWorktree};
use crate::agents::checkouts::checkout_of;
use crate::agents::{account, prompts};
use crate::runtime::{Caller, Context, Handler};

impl Handler for Fork {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Agent> {
        let original = super::until_launched(cx, &cx.store.find_agent(&self.agent)?.id).await?;
        let AgentRecord { name, kind, life, details, .. } = &original;
        let config = cx.config();
        let provider = config.registry.get(kind);
        let forks = provider
            .forks()
            .with_context(|| format!("{} cannot fork a session", provider.describe().label))?;
        let session = life.session_id.as_deref().filter(|_| life.had_turn);
        let session =
            session.with_context(|| format!("{name} has no session to fork yet; send it a prompt first"))?;
        ensure!(
            !life.is_busy() || original.stage().is_settled(),
            "{name} is in the middle of a turn; wait for it, or interrupt it"
        );
        let title = super::title_of(cx, &original)?;

        let mut fork = AgentRecord {
            kind: kind.clone(),
            project: original.project.clone(),
            cwd: details.worktree.as_ref().map_or(&original.cwd, |worktree| &worktree.origin).clone(),
            arguments: forks
                .fork_arguments(session, provider.arguments_for_fresh_session(original.arguments.clone())),
            details: Details {
                account: details.account.clone(),
                has_tools: details.has_tools,
                stack: details.stack.clone(),
                fork_of: Some(name.clone()),
                ..Details::default()
            },
            ..cx.store.new_agent(None)?
        };
        fork.life.title = Some(format!("{title} (fork)"));
        let old_folder = original.cwd.clone();
        let launch = Launch {
            new_worktree: Some(NewWorktree {
                base: details.worktree.as_ref().map(|worktree| worktree.base.clone()),
                copy_of: Some(checkout_of(cx, &original)?),
                ..NewWorktree::default()
            }),
            instruct: Box::new(move |cx, id, _| {
                let text = prompt::as_plain_text(&prompt::for_fork(&old_folder, &cx.record(id)?.cwd))?;
                prompts::queue(cx, id, &text, None).map(drop)
            }),
            ..Launch::fresh(account::with_homes(&original, environment))
        };
        cx.view(&launch.start_new(cx, fork, |_| Ok(())).await?).await
    }
}

//! Lists and removes agents' worktrees.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::requests::{ListWorktrees, RemoveWorktree};
use bridgeview_git::{AgentCheckout, RemovalPreview};
use bridgeview_providers::Observation;
use bridgeview_store::{AgentRecord, EventKind, LaunchStep};

use crate::agents::checkouts::{checkout_of, while_removing};
use crate::agents::companions;
use crate::agents::git_env::{LazyEnv, git_env};
use crate::agents::observe::save_with;
use crate::agents::panes::refuse_while_completing;
use crate::runtime::{Caller, Context, Handler, JobKind};

struct Removal {
    checkout: AgentCheckout,
    env: LazyEnv,
    preview: RemovalPreview,
}

impl Removal {
    /// None if it has no worktree.
    fn of(cx: &Context, agent: &AgentRecord) -> Result<Option<Self>> {
        let Some(worktree) = agent.details.worktree.clone().filter(|worktree| worktree.exists) else {
            return Ok(None);
        };
        let preview = RemovalPreview {
            agent: agent.name.clone(),
            agent_id: agent.id.clone(),
            worktree,
            in_use: !agent.stage().is_settled()
                || agent.task.is_some()
                || agent.running_completion().is_some(),
            ..RemovalPreview::default()
        };
        Ok(Some(Self { checkout: checkout_of(cx, agent)?, env: git_env(cx, agent), preview }))
    }

    /// What cannot be read is never taken for merged.
    fn preview(&self) -> RemovalPreview {
        self.checkout.preview_removal(self.preview.clone(), &self.env.get()).unwrap_or_else(|error| {
            RemovalPreview { files: vec![format!("unknown, since {error:#}")], ..self.preview.clone() }
        })
    }
}

impl Handler for ListWorktrees {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<RemovalPreview>> {
        // A worktree that is being discarded is on disk and in no record.
        let project = self.project.clone();
        cx.until(None, move |cx| {
            cx.board()
                .agents()
                .all(|agent| agent.project != project || agent.launching != Some(LaunchStep::RollBack))
        })
        .await;
        let mut entries = Vec::from_iter(
            cx.board().entries().filter(|entry| entry.record.project == self.project).cloned(),
        );
        entries.sort_by_key(|entry| entry.record.position);
        let all: Vec<_> = entries
            .iter()
            .filter_map(|entry| Removal::of(cx, &entry.record).transpose())
            .collect::<Result<_>>()?;
        cx.run(JobKind::Git, move |_| Ok(all.iter().map(Removal::preview).collect())).await
    }
}

impl Handler for RemoveWorktree {
    async fn handle(self, cx: &Context, _: Caller) -> Result<RemovalPreview> {
        let agreed = self.preview;
        if cx.record(&agreed.agent_id)?.stage().is_settled() {
            companions::stop_unused(cx, &agreed.agent_id).await?;
            cx.published().await;
        }
        let agent = cx.record(&agreed.agent_id)?;
        let name = agent.name.clone();
        let mut removal = Removal::of(cx, &agent)?.with_context(|| format!("{name} has no worktree"))?;
        refuse_while_completing(&agent)?;
        let is_inside = |cwd: &str| Path::new(cwd).starts_with(&removal.preview.worktree.path);
        let inside = Vec::from_iter(
            cx.board()
                .live()
                .filter(|entry| is_inside(&entry.record.cwd))
                .map(|entry| entry.record.name.clone()),
        );
        ensure!(
            inside.is_empty(),
            "{} is still running in that worktree; stop or pause it first",
            inside.join(" and ")
        );
        let remove = move |_: &_| {
            let mut preview = removal.preview();
            ensure!(
                preview.lines() == agreed.lines(),
                "the worktree of {name} has changed since it was listed; look again"
            );
            preview.notes = removal.checkout.remove_worktree(&preview.deletes, &removal.env.get())?;
            Ok(RemovalPreview { worktree: removal.checkout.worktree.unwrap_or_default(), ..preview })
        };
        let removed = while_removing(cx, &agent, async || cx.run(JobKind::Git, remove).await).await?;
        let mut agent = cx.record(&agent.id)?;
        agent.details.worktree = Some(removed.worktree.clone());
        empty_trash(cx);
        save_with(cx, agent, Observation::own(EventKind::WorktreeRemoved, [])).map(|()| removed)
    }
}

pub fn empty_trash(cx: &Context) {
    let trash = cx.home.trash();
    if trash.exists() {
        cx.spawn(async move |cx| {
            let empty = move |_: &_| bridgeview_git::empty_trash(&trash, SystemTime::now());
            if let Err(error) = cx.run_shared(JobKind::Scan.keyed("empty", "trash"), empty).await {
                cx.report(format!("{error:#}"));
            }
            Ok(())
        });
    }
}

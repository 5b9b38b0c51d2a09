//! Restores an earlier turn, discards a file's or a hunk's change, and undoes either.

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::requests::RollBack;
use bridgeview_api::review::{FileVersion, RollbackRequest, RolledBack};
use bridgeview_git::{FileChange, RollbackPlan, RollbackTarget};
use bridgeview_providers::Observation;
use bridgeview_store::review::{Rollback, Since};
use bridgeview_store::{AgentId, AgentRecord, EventKind};

use super::diffs::{read_review, refuse_while_launching};
use super::record::{forget_results, update_review};
use crate::agents::checkouts::{checkout_of, refuse_while_removing};
use crate::agents::git_env::git_env;
use crate::agents::observe::save_with;
use crate::agents::turns;
use crate::runtime::{Caller, Context, Handler, JobKind};

const MAX_ROLLBACKS: usize = 200;

fn idle_agent(cx: &Context, id: &AgentId) -> Result<AgentRecord> {
    let agent = cx.record(id)?;
    let name = &agent.name;
    ensure!(!agent.life.is_busy(), "{name} is still working; wait for its turn to end, or interrupt it");
    ensure!(agent.running_completion().is_none(), "{name} is being completed; cancel that first");
    refuse_while_launching(&agent)?;
    refuse_while_removing(cx, &agent).map(|()| agent)
}

async fn find_file(
    cx: &Context,
    agent: &AgentRecord,
    wanted: FileVersion,
    since: Option<Since>,
) -> Result<FileChange> {
    let FileVersion { path, version } = wanted;
    let files = read_review(cx, agent).await?.into_changes(since).files;
    let file = files.into_iter().find(|file| file.path == path.trim_start_matches("./"));
    let file = file.with_context(|| {
        format!("{path} is not among the changes of {}; give its path as `bridgeview diff` does", agent.name)
    })?;
    ensure!(
        version.is_none_or(|version| version == file.version),
        "{path} has changed meanwhile; look again"
    );
    Ok(file)
}

/// Returns the target with words that complete "The reviewer has …".
async fn resolve(
    cx: &Context,
    agent: &AgentRecord,
    request: RollbackRequest,
) -> Result<(RollbackTarget, String)> {
    let mut record = cx.store.review(&agent.id)?;
    Ok(match request {
        RollbackRequest::Turn(0) => {
            (RollbackTarget::Turn(None), "restored the files to the start of the work".into())
        }
        RollbackRequest::Turn(number) => {
            let turn = record.turns.into_iter().find(|turn| turn.number == number);
            let turn = turn.with_context(|| {
                format!("{0} has no turn {number}; `bridgeview turns {0}` lists them", agent.name)
            })?;
            (
                RollbackTarget::Turn(Some(turn.after)),
                format!("restored the files to the end of turn {number}"),
            )
        }
        RollbackRequest::Discard { file, since, line: None } => {
            let file = find_file(cx, agent, file, since).await?;
            let description = format!("discarded the change to {}", file.path);
            (RollbackTarget::WithoutFile(file), description)
        }
        RollbackRequest::Discard { mut file, since, line: Some(line) } => {
            // A line number means something only in the version that was shown.
            let shown = record
                .shown
                .into_iter()
                .flatten()
                .find(|shown| shown.path == file.path.trim_start_matches("./"));
            file.version = file.version.or(shown.map(|shown| shown.version));
            let file = find_file(cx, agent, file, since).await?;
            let hunk =
                file.hunk_at(line).with_context(|| format!("line {line} of {} is in no hunk", file.path))?;
            let description = format!("discarded the hunk at {}:{line}", file.path);
            (RollbackTarget::WithoutHunk(file, hunk), description)
        }
        RollbackRequest::Undo => {
            let last = record
                .rollbacks
                .pop()
                .with_context(|| format!("nothing of {} has been restored or discarded", agent.name))?;
            let description = "brought the files back as they were before".into();
            (RollbackTarget::Before(last), description)
        }
    })
}

async fn roll_back(cx: &Context, id: &AgentId, request: RollbackRequest) -> Result<RolledBack> {
    let agent = idle_agent(cx, id)?;
    let is_undo = request == RollbackRequest::Undo;
    let (target, description) = resolve(cx, &agent, request).await?;
    let checkout = checkout_of(cx, &cx.record(id)?)?;
    let env = git_env(cx, &agent);
    let plan = move |_: &_| Ok((checkout.plan_rollback(target, &env.get())?, checkout, env));
    let (RollbackPlan { before, after, skipped }, checkout, env) = cx.run(JobKind::Git, plan).await?;
    ensure!(is_undo || before != after, "that would change none of the files that are {}'s own", agent.name);
    idle_agent(cx, id)?;

    // The undo is stored before any file changes. If a crash comes in between, undoing changes nothing.
    let rollback = Rollback { description: description.clone(), before, after, is_reported: false };
    let mut record = cx.store.review(id)?;
    record.rollbacks.extend((!is_undo).then(|| rollback.clone()));
    cx.store.save_review(id, &record)?;
    let Rollback { before, after, .. } = rollback;
    let apply = move |_: &_| {
        let applied = checkout.apply_rollback(&before, &after, &env.get());
        let now = if applied.is_ok() { after } else { checkout.save_revision(&env.get())? };
        let has_changed = applied.is_ok() || now != before;
        Ok((applied, has_changed.then_some(now)))
    };
    let (applied, changed) = cx.run(JobKind::Git, apply).await?;
    update_review(cx, id, |record| {
        record.rollbacks.pop_if(|_| if is_undo { applied.is_ok() } else { changed.is_none() });
        record.rollbacks.drain(..record.rollbacks.len().saturating_sub(MAX_ROLLBACKS));
        let Some(now) = changed else { return Ok(()) };
        // The undo also covers what a failure has left half done.
        record.rollbacks.last_mut().filter(|_| !is_undo).into_iter().for_each(|own| own.after = now.clone());
        record.latest = Some(now);
        let mut agent = cx.record(id)?;
        forget_results(&mut agent.details);
        save_with(cx, agent, Observation::own(EventKind::FilesRolledBack, []).detail(Some(&description)))
    })?;
    applied.map(|()| RolledBack { description, skipped })
}

impl Handler for RollBack {
    async fn handle(self, cx: &Context, _: Caller) -> Result<RolledBack> {
        let agent = cx.store.find_agent(&self.agent)?;
        turns::between_turns(cx, &agent, async || roll_back(cx, &agent.id, self.target).await).await
    }
}

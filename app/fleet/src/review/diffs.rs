//! Reads an agent's changes, and records what a person was shown.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridgeview_api::requests::{GetDiff, GetFileContents, GetMergedDiff, GetReview, ListTurns};
use bridgeview_api::review::ReviewPage;
use bridgeview_git::{AgentCheckout, Changes, Env, Review, ReviewState};
use bridgeview_store::review::{Since, Turn};
use bridgeview_store::{Actor, AgentId, AgentRecord, AgentRef, Step};

use super::commit_message::CommitMessage;
use crate::agents::checkouts::{ForkUpdate, basic_checkout, checkout_of};
use crate::agents::git_env::git_env;
use crate::agents::observe::amend;
use crate::agents::turns;
use crate::projects;
use crate::runtime::{Caller, Context, Handler, JobKind};

pub fn refuse_while_launching(agent: &AgentRecord) -> Result<()> {
    // A wake leaves the worktree as it is.
    ensure!(!agent.is_launching() || agent.is_waking(), "{} is still being launched", agent.name);
    Ok(())
}

/// Reads the changes in all their scopes. Nothing counts as shown.
pub async fn read_review(cx: &Context, agent: &AgentRecord) -> Result<Review> {
    refuse_while_launching(agent)?;
    let record = cx.store.review(&agent.id)?;
    let state = ReviewState {
        turn_start: record.start_of_turn(agent.life.turn_began),
        viewed: record.viewed,
        threads: cx.store.threads(&agent.id)?,
    };
    let checkout = checkout_of(cx, agent)?;
    let env = git_env(cx, agent);
    let read = move |cancel: &bridgeview_git::Cancel| {
        let review = checkout.review(state, &env.cancelled_by(cancel))?;
        Ok((ForkUpdate::new(&checkout, review.changes.fork.clone()), review))
    };
    let (fork, review) = cx.run_shared(JobKind::Git.keyed("diff of", &agent.id), read).await?;
    fork.store(cx, &agent.id).map(|()| review)
}

async fn show(cx: &Context, agent: &AgentRef, since: Option<Since>) -> Result<(AgentId, Review)> {
    let agent = cx.store.find_agent(agent)?;
    projects::refresh(cx, &agent.project)?;
    let review = read_review(cx, &agent).await?;
    let changes = &review.changes;
    // An agent that looks at its own diff changes nothing of what a person has seen.
    let is_for_a_person = cx.store.actor() == Actor::User;
    if is_for_a_person {
        let mut record = cx.store.review(&agent.id)?;
        record.shown = Some(review.shown_files(since));
        cx.store.save_review(&agent.id, &record)?;
    }
    amend(cx, &agent.id, |details| {
        let outdated = details
            .assessment
            .take_if(|trial| (&trial.fingerprint, &trial.onto) != (&changes.fingerprint, &changes.onto));
        // Its failure would hide the result of the next trial merge.
        details.completion.take_if(|failed| {
            let is_tried_again = outdated.is_some() && failed.step < Step::Merge;
            failed.failure.is_some() && (is_tried_again || failed.fingerprint != changes.fingerprint)
        });
        details.evidence.take_if(|evidence| evidence.fingerprint != changes.fingerprint);
        details.unmerged_files = details.unmerged_files.map(|_| changes.own_files());
        details.shown = is_for_a_person.then(|| changes.fingerprint.clone()).or(details.shown.take());
    })?;
    Ok((agent.id, review))
}

impl Handler for GetDiff {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Changes> {
        Ok(show(cx, &self.agent, self.since).await?.1.into_changes(self.since))
    }
}

impl Handler for GetReview {
    async fn handle(self, cx: &Context, _: Caller) -> Result<ReviewPage> {
        let (id, review) = show(cx, &self.agent, None).await?;
        let mut record = cx.store.review(&id)?;
        Ok(ReviewPage {
            review,
            message: CommitMessage::of(cx, &cx.record(&id)?)?.text(),
            undo: record.rollbacks.pop().map(|rollback| rollback.description),
            turns: record.turns,
        })
    }
}

impl Handler for ListTurns {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Turn>> {
        let id = cx.store.find_agent(&self.agent)?.id;
        turns::until_saved(cx, &id).await;
        Ok(cx.store.review(&id)?.turns)
    }
}

impl Handler for GetMergedDiff {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Changes> {
        let folder = cx.home.merged();
        cx.run(JobKind::Files, move |_| bridgeview_git::read_merged(&folder, &self.commit)).await
    }
}

impl Handler for GetFileContents {
    async fn handle(self, cx: &Context, _: Caller) -> Result<String> {
        let Self { project, agent, path, blob } = self;
        ensure!(blob.bytes().all(|byte| byte.is_ascii_hexdigit()), "{blob:?} is not the id of a blob");
        let agent = agent.map(|id| cx.record(&id)).transpose()?;
        let env = agent.as_ref().map(|agent| git_env(cx, agent));
        let checkout = match &agent {
            Some(agent) => basic_checkout(&cx.home, agent),
            None => AgentCheckout {
                project: project.as_str().into(),
                state: cx.home.merged(),
                ..AgentCheckout::default()
            },
        };
        cx.run(JobKind::Git, move |cancel| {
            let env = env.map_or_else(|| Env::new(std::env::vars_os()), |env| env.cancelled_by(cancel));
            Ok(BASE64_STANDARD.encode(checkout.file_contents(&path, &blob, &env)?))
        })
        .await
    }
}

//! Decides whether an approval holds for an agent's changes as they are now, and whether a rule gives one.

use anyhow::{Result, bail, ensure};
use bridgeview_api::requests::Complete;
use bridgeview_git::{AgentCheckout, Changes};
use bridgeview_store::evidence::Evidence;
use bridgeview_store::{Assessment, Completion};

use crate::projects::trusted_config_of;
use crate::runtime::{Context, Entry};

const MAX_NAMED: usize = 20;

fn first_few<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().take(MAX_NAMED).map(String::as_str)).join(", ")
}

/// Returns the completion to start, and the branch that the work goes into. `seen` is the
/// fingerprint of the changes that the user saw.
pub(super) fn completion_for(
    name: &str,
    checkout: &AgentCheckout,
    changes: &Changes,
    approval: Complete,
    seen: Option<String>,
) -> Result<(Completion, Option<String>)> {
    ensure!(
        seen.is_none_or(|seen| seen == changes.fingerprint),
        "the files of {name} have changed since you saw them; review them again, as with `bridgeview diff {name}`"
    );
    let doubtful =
        Vec::from_iter(changes.files.iter().filter(|file| file.doubtful).map(|file| file.path.clone()));
    ensure!(
        doubtful.is_empty() || approval.include.is_some(),
        "{name} shares its checkout, and these may not be its own: {}. Name those that are with --include, or leave all out with --only-sure",
        doubtful.join(", ")
    );
    let include = approval.include.unwrap_or_default();
    if let Some(stray) = include.iter().find(|path| !changes.files.iter().any(|file| file.path == **path)) {
        bail!("{stray} is not among the changes of {name}; give its path as `bridgeview diff` does");
    }
    let is_empty = changes.files.iter().all(|file| file.doubtful && !include.contains(&file.path));
    let left_out = first_few(doubtful.iter().chain(&changes.left_out));
    ensure!(
        !is_empty || left_out.is_empty() || approval.allow_empty,
        "this would commit nothing, although files changed while {name} worked: {left_out}. To close its work all the same, run `bridgeview complete {name} --allow-empty`"
    );

    match (&checkout.worktree, &approval.onto) {
        (None, Some(_)) => bail!("{name} has no worktree, so its work cannot go into another branch"),
        (Some(_), Some(onto)) if !changes.branches.contains(onto) => {
            bail!("there is no branch {onto} to merge into; there are: {}", first_few(&changes.branches))
        }
        (Some(worktree), None) if changes.base.is_none() && !is_empty => bail!(
            "{}, the branch that {name} started from, is gone. Choose another with `bridgeview complete {name} --onto BRANCH`; there are: {}",
            worktree.base,
            first_few(&changes.branches)
        ),
        _ => {}
    }
    let approved = changes.files.iter().filter(|file| !file.doubtful || include.contains(&file.path));
    let completion = Completion {
        unviewed_files: approved.filter(|file| !file.viewed).count() + changes.history_files(),
        fingerprint: changes.fingerprint.clone(),
        include,
        keeps_session: approval.keep_session,
        skips_hooks: approval.no_verify,
        opens_pull_request: Some(approval.pull_request.unwrap_or(changes.opens_pull_request)),
        is_draft: approval.is_draft,
        deletes: approval.deletes.unwrap_or_else(|| changes.deletes.clone()),
        ..Completion::default()
    };
    Ok((completion, approval.onto.or(changes.base.clone())))
}

/// A passed check implies a diff that is not empty, where there is a repository.
pub(super) fn is_approved_by_rule(
    cx: &Context,
    Entry { record, view }: &Entry,
    trial: &Assessment,
) -> Result<bool> {
    let Some(task) = record.task.as_ref().map(|task| cx.store.task(task)).transpose()? else {
        return Ok(false);
    };
    let is_allowed_by_config = || {
        let Ok(config) = trusted_config_of(cx, &record.project) else { return false };
        let is_current = |evidence: &&Evidence| {
            evidence.fingerprint == trial.fingerprint
                && evidence.check == config.workflow.git_settings().check
        };
        config.workflow.approves(&task)
            && view.evidence.as_ref().filter(is_current).is_some_and(Evidence::allows_rule)
    };
    Ok(view.in_repository
        && task.proposal.is_none()
        && !record.details.has_left_work
        && record.details.stack.as_ref().is_none_or(|stack| stack.parents.is_empty() && !stack.is_outdated)
        && record.life.earlier_tasks().is_empty()
        && view.completion.is_none()
        && view.prompts.is_empty()
        && record.life.has_signalled_review()
        && is_allowed_by_config()
        // A person who has begun to change the work, or to comment on it, also decides about it.
        && record.details.user_edits == 0
        && cx.store.threads(&record.id)?.iter().all(|thread| thread.unsent().next().is_none()))
}

//! Prepares the git work of a trial merge, a forecast or a completion.

use anyhow::Result;
use bridgeview_git::{Cancel, MergeJob};
use bridgeview_store::{AgentRecord, Step, TaskId};

use super::pushes::options_for;
use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::git_env;
use crate::agents::ports::{PORT_VARIABLE, Ports};
use crate::projects::trusted_config_of;
use crate::review::CommitMessage;
use crate::runtime::Context;

/// Returns a function for the job's thread. The second part of its result is an error if the project's
/// workflow cannot be read or is not trusted.
pub fn prepare(
    cx: &Context,
    agent: &AgentRecord,
) -> Result<impl FnOnce(&Cancel) -> (MergeJob, Result<()>) + Send + use<>> {
    let checkout = checkout_of(cx, agent)?;
    let timeout = trusted_config_of(cx, &agent.project).map(|config| config.workflow.check_timeout());
    let env = git_env(cx, agent);
    let check_folder = cx.home.check_folder(&agent.project);
    let merged_folder = cx.home.merged();
    let task = agent.task.as_ref().map(TaskId::to_string);
    let CommitMessage { subject, body: summary, is_users: has_users_message } = CommitMessage::of(cx, agent)?;
    let pull_request = options_for(cx, agent)?;
    // The last step runs in the agent's worktree, and the others in the check checkout.
    let port = match agent.running_completion().map(|completion| completion.step) {
        Some(Step::Release) => agent.details.port,
        _ => Some(cx.service::<Ports>().for_check(cx, &agent.project)?),
    };
    Ok(move |cancel: &Cancel| {
        let env = env.cancelled_by(cancel).with_variable(PORT_VARIABLE, port);
        let env = timeout.iter().fold(env, |env, timeout| env.with_hook_timeout(*timeout));
        let job = MergeJob {
            checkout,
            env,
            check_folder,
            merged_folder,
            on_top_of: None,
            has_users_message,
            task,
            subject,
            summary,
            pull_request,
        };
        (job, timeout.map(drop))
    })
}

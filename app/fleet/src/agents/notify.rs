//! Sends notifications to the desktop and to `notifications.command`, and runs the commands of rules.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bridgeview_api::launching::LOGIN_ENVIRONMENT;
use bridgeview_api::notification::{self, Notification};
use bridgeview_git::{Env, Repo};
use bridgeview_store::{AgentId, AgentRecord, Decision, DecisionId, ProjectId, TaskId};
use serde::Serialize;

use crate::context::mask;
use crate::runtime::{Context, JobKind};

/// One thing that a notification or a rule is about. Users' programs read these fields.
#[derive(Default, Serialize)]
pub struct Item {
    /// A decision's kind, `rule` or `auto_mode_stopped`.
    pub kind: String,
    pub project: ProjectId,
    pub agent: Option<String>,
    pub agent_id: Option<AgentId>,
    pub task: Option<TaskId>,
    pub task_title: Option<String>,
    pub decision: Option<DecisionId>,
    pub rule: Option<String>,
    /// It may hold code or secrets, so it leaves the supervisor only with `notifications.include_text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl Item {
    pub fn of_decision(cx: &Context, decision: &Decision) -> Self {
        Self {
            kind: decision.kind.to_string(),
            project: decision.project.clone(),
            agent: Some(decision.agent.clone()),
            agent_id: Some(decision.agent_id.clone()),
            decision: Some(decision.id.clone()),
            text: Some(decision.text.clone()),
            ..Self::of_task(cx, decision.task.as_ref())
        }
    }

    pub fn of_rule(cx: &Context, rule: &str, agent: &AgentRecord) -> Self {
        Self {
            kind: "rule".into(),
            project: agent.project.clone(),
            agent: Some(agent.name.clone()),
            agent_id: Some(agent.id.clone()),
            rule: Some(rule.into()),
            ..Self::of_task(cx, agent.task.as_ref())
        }
    }

    /// A title may have been taken from a prompt that holds a key.
    fn of_task(cx: &Context, task: Option<&TaskId>) -> Self {
        let task_title = task.and_then(|id| cx.store.task(id).ok()).map(|task| mask(&task.title).to_string());
        Self { task: task.cloned(), task_title, ..Self::default() }
    }

    fn line(&self) -> String {
        let task = self.task.iter().zip(&self.task_title).map(|(id, title)| format!(", {id} {title}"));
        let text = self.text.iter().map(|text| format!(": {:.200}", text.lines().next().unwrap_or_default()));
        let subject = self.agent.as_deref().unwrap_or(self.project.rsplit('/').next().unwrap_or_default());
        format!("{subject} ({}{}){}", self.kind, String::from_iter(task), String::from_iter(text))
    }
}

/// What `notifications.command` reads on stdin.
#[derive(Serialize)]
struct CommandInput {
    title: String,
    message: String,
    items: Vec<Item>,
}

pub fn notify_desktop(cx: &Context, notification: Notification) {
    cx.spawn(async move |cx| {
        if let Err(error) = cx.run(JobKind::Notify, move |_| notification::show(&notification)).await {
            tracing::warn!("cannot notify the desktop: {error:#}");
        }
        Ok(())
    });
}

/// `message` defaults to one line for each item.
pub fn notify_command(cx: &Context, title: String, message: Option<String>, mut items: Vec<Item>) {
    let settings = &cx.config().notifications;
    let Some(command) = &settings.command else { return };
    items.iter_mut().for_each(|item| _ = item.text.take_if(|_| !settings.include_text));
    let message = message.unwrap_or_else(|| Vec::from_iter(items.iter().map(Item::line)).join("\n"));
    let place = || {
        let home = LOGIN_ENVIRONMENT.get("HOME").map_or("/".as_ref(), Path::new);
        (home.into(), Env::new(LOGIN_ENVIRONMENT.variables().clone()))
    };
    let input = CommandInput { title, message, items };
    run_command(cx, "The notification command".into(), &command.0, &input, settings.command_timeout, place);
}

/// Runs the program with `input` as JSON on stdin, and reports a failure. `place` gives its folder and its
/// environment, and may wait for the login shell.
pub(super) fn run_command(
    cx: &Context,
    name: String,
    words: &[String],
    input: &impl Serialize,
    timeout: Duration,
    place: impl FnOnce() -> (PathBuf, Env) + Send + 'static,
) {
    let mut words = words.to_vec();
    words[0] = bridgeview_api::expand_home(&words[0]).to_string_lossy().into();
    let input = bridgeview_api::protocol::line(input);
    cx.spawn(async move |cx| {
        let run = cx.run(JobKind::Command, move |cancel| {
            let (folder, env) = place();
            Repo::new(folder, &env.with_cancel(cancel.clone())).run_program(&words, input, timeout)
        });
        if let Err(error) = run.await {
            cx.report(format!("{name} failed: {:.500}", format!("{error:#}")));
        }
        Ok(())
    });
}

//! A host's things beside ours, in one window. Their ids and paths get `HOST:` in front, and their
//! numbers an offset. A command goes to the host that its own ids and paths name.

use anyhow::{Context, Result, bail};
use bridgeview_git::RemovalPreview;
use bridgeview_store::history::{Findings, Session, Transcript};
use bridgeview_store::{Agent, Decision, Host, Project, Run, Task, TmuxSession};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::context::Handoff;
use crate::protocol::{Command, Resumed, Update};
use crate::{Location, Snapshot};

pub trait Qualify {
    fn qualify(&mut self, host: &Host);
}

impl Qualify for String {
    fn qualify(&mut self, host: &Host) {
        self.insert_str(0, &format!("{}:", host.name));
    }
}

impl Qualify for i64 {
    fn qualify(&mut self, host: &Host) {
        *self = host.qualify_number(*self);
    }
}

impl<T: Qualify> Qualify for Option<T> {
    fn qualify(&mut self, host: &Host) {
        self.iter_mut().for_each(|item| item.qualify(host));
    }
}

impl<T: Qualify> Qualify for Vec<T> {
    fn qualify(&mut self, host: &Host) {
        self.iter_mut().for_each(|item| item.qualify(host));
    }
}

/// The fields to qualify, after the one that is to hold the host's name, if there is one.
macro_rules! qualified {
    ($($kind:ty $([$named:ident])? { $($field:ident),* })*) => {$(
        impl Qualify for $kind {
            fn qualify(&mut self, host: &Host) {
                $(self.$named = Some(host.name.clone());)?
                $(self.$field.qualify(host);)*
            }
        }
    )*};
}

qualified! {
    Agent [host] { id, task, project, cwd, session_id, position, prompts, worktree, completion }
    bridgeview_store::Prompt { id, task }
    bridgeview_store::Worktree { origin }
    bridgeview_store::Completion { task }
    bridgeview_store::Auto { epic }
    Task [host] { id, project, parent, children, after, waits_for, agent_id }
    Decision [host] { id, agent_id, task, project, alike }
    Project [host] { path, name, auto, importable }
    Session [host] { id, cwd, project }
    Transcript { session, children }
    Findings { sessions }
    Run [host] { id, project, folder, session_id }
    RemovalPreview { agent_id }
    Location { project, folder }
    Handoff { location }
    TmuxSession [host] {}
    Snapshot { projects, agents, tasks, decisions, problems }
}

impl Qualify for Resumed {
    fn qualify(&mut self, host: &Host) {
        match self {
            Self::Agent(agent) | Self::LiveElsewhere(agent) => agent.qualify(host),
            Self::FolderGone(folder) => folder.qualify(host),
        }
    }
}

impl Qualify for Update {
    fn qualify(&mut self, host: &Host) {
        match self {
            Self::Snapshot(snapshot) => snapshot.qualify(host),
            Self::Agent(agent) => agent.qualify(host),
            Self::AgentGone(id) => id.qualify(host),
            Self::Tasks(tasks) => tasks.qualify(host),
            Self::Decisions(decisions) => decisions.qualify(host),
            Self::Projects(projects) => projects.qualify(host),
            Self::Problems(problems) => problems.qualify(host),
            Self::Indexing(_) | Self::Hosts(_) | Self::Event(_) => {}
        }
    }
}

/// Of the answers that the window reads.
pub fn qualify_answer(command: &Command, answer: Value, host: &Host) -> Result<Value> {
    fn of<T: Qualify + Serialize + DeserializeOwned>(answer: Value, host: &Host) -> Result<Value> {
        let mut answer: T = serde_json::from_value(answer)?;
        answer.qualify(host);
        Ok(json!(answer))
    }
    let qualify = match command {
        Command::Spawn(_) => of::<Vec<Agent>>,
        Command::Adopt { .. } => of::<Agent>,
        Command::AddTask { .. } => of::<Task>,
        Command::Worktrees { .. } => of::<Vec<RemovalPreview>>,
        Command::ResumeSession(_) => of::<Resumed>,
        Command::Handoff { .. } => of::<Handoff>,
        Command::History { .. } => of::<Findings>,
        Command::Transcript { .. } => of::<Transcript>,
        Command::Runs { .. } => of::<Vec<Run>>,
        Command::Run { .. } => of::<Run>,
        Command::Locate { .. } => of::<Location>,
        Command::TmuxSessions { .. } => of::<Vec<TmuxSession>>,
        _ => return Ok(answer),
    };
    qualify(answer, host)
}

/// The host that an id or a path names, and the rest of it.
pub fn split<'a, 'b>(hosts: &'a [Host], text: &'b str) -> Option<(&'a Host, &'b str)> {
    let (name, rest) = text.split_once(':')?;
    Some((hosts.iter().find(|host| host.name.eq_ignore_ascii_case(name))?, rest))
}

/// Returns the host that the command is for, and leaves it as that host will understand it.
pub fn route<'a>(hosts: &'a [Host], command: &mut Command) -> Result<Option<&'a Host>> {
    use Command::*;
    // What the command is about, and then what the user may have typed with no host in front.
    let (mut subjects, mut typed): (Vec<&mut String>, Vec<&mut String>) = Default::default();
    match command {
        Answer { decision: number, .. }
        | Snooze { decision: number, .. }
        | CancelPrompt { id: number }
        | Prompt { id: number } => {
            let found = hosts.iter().find_map(|host| Some((host, host.own_number(*number)?)));
            let Some((host, own)) = found else { return Ok(None) };
            *number = own;
            return Ok(Some(host));
        }
        TmuxSessions { host, .. } | Adopt { host, .. } => {
            let named = |name| {
                hosts
                    .iter()
                    .find(|host| host.name == name)
                    .with_context(|| format!("there is no host {name}"))
            };
            return host.take().map(named).transpose();
        }
        Spawn(spawn) => subjects.extend(
            [&mut spawn.location.project, &mut spawn.location.folder].into_iter().chain(&mut spawn.task),
        ),
        StartRun(run) => subjects.extend([&mut run.location.project, &mut run.location.folder]),
        Resume { agent, .. }
        | Stop { agent }
        | Interrupt { agent }
        | Rename { agent, .. }
        | Archive { agent, .. }
        | Send { agent, .. }
        | Attend { agent }
        | MarkRead { agent }
        | Declare { agent, .. }
        | Diff { agent }
        | Pause { agent }
        | CancelCompletion { agent }
        | Continue { agent, .. }
        | Agent { agent } => subjects.push(agent),
        Assign { task, agent, .. } | Claim { task, agent } => subjects.extend([task, agent]),
        Swap { agent, other } => subjects.extend([agent, other]),
        Complete(approval) => subjects.push(&mut approval.agent),
        RemoveWorktree(preview) => subjects.push(&mut preview.agent_id),
        AcceptTask { task }
        | CloseTask { task }
        | ReleaseTask { task }
        | ReopenTask { task }
        | Task { task } => subjects.push(task),
        AddTask { project, task } => {
            subjects.extend([project].into_iter().chain(&mut task.after).chain(&mut task.parent))
        }
        EditTask { task, change } => {
            subjects.extend([task].into_iter().chain(&mut change.add_after).chain(&mut change.remove_after));
            subjects.extend(change.parent.iter_mut().filter(|parent| !parent.is_empty()));
        }
        Auto { project, auto } => {
            subjects.extend([project].into_iter().chain(auto.iter_mut().flat_map(|auto| &mut auto.epic)))
        }
        ImportTasks { project, file } => (subjects, typed) = (vec![project], Vec::from_iter(file)),
        ResumeSession(wanted) => {
            (subjects, typed) = (vec![&mut wanted.session], Vec::from_iter(&mut wanted.folder))
        }
        AddProject { project }
        | Survey { project }
        | Trust { project, .. }
        | Worktrees { project }
        | Project { project }
        | Recall { project }
        | SaveRecall { project, .. }
        | Notes { project, .. }
        | AddNote { project, .. } => subjects.push(project),
        Run { project, id } | CancelRun { project, id } => subjects.extend([project, id]),
        Runs { project } => subjects.extend(project),
        History { query, .. } => subjects.extend(&mut query.project),
        FindTasks(filter) => subjects.extend(&mut filter.project),
        Session { session } | Transcript { session } | Locate { folder: session } => subjects.push(session),
        Handoff { sources } => subjects.extend(sources),
        Visit { .. }
        | Behold { .. }
        | DismissProblems
        | Shutdown { .. }
        | Actor
        | Agents
        | Decisions
        | ClosedDecisions { .. }
        | Tasks
        | Problems
        | Events { .. }
        | Watch { .. }
        | Hosts
        | AddHost(_)
        | RemoveHost { .. }
        | Settle { .. } => {}
    }
    let host = subjects.first().and_then(|subject| split(hosts, subject)).map(|(host, _)| host);
    let is_here = |text: &&mut String| split(hosts, text).map(|(other, _)| other) == host;
    if !subjects.iter().all(is_here)
        || typed.iter().any(|text| !is_here(text) && split(hosts, text).is_some())
    {
        bail!("those are on different machines, and each machine keeps its own agents, tasks and sessions");
    }
    for text in subjects.into_iter().chain(typed) {
        if let Some((_, rest)) = split(hosts, text) {
            *text = rest.into();
        }
    }
    Ok(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_goes_to_the_one_host_that_it_names() {
        let hosts = [(1, "box"), (3, "big")].map(|(number, name)| Host {
            number,
            name: name.into(),
            ..Host::default()
        });
        let routed = |mut command: Command| {
            route(&hosts, &mut command).map(|host| (host.map(|host| host.number), command)).ok()
        };
        let assign = |task: &str, agent: &str| Command::Assign {
            task: task.into(),
            agent: agent.into(),
            reuse: false,
        };
        assert_eq!(routed(assign("big:shop-1", "big:a")), Some((Some(3), assign("shop-1", "a"))));
        assert_eq!(routed(assign("x:shop-1", "a")), Some((None, assign("x:shop-1", "a"))));
        assert_eq!([routed(assign("shop-1", "big:a")), routed(assign("box:shop-1", "big:a"))], [None, None]);
        let send = |agent: &str| Command::Send { agent: agent.into(), text: "box: hello".into() };
        assert_eq!(routed(send("box:a")), Some((Some(1), send("a"))));
        let snooze = |decision| Command::Snooze { decision, seconds: 0 };
        assert_eq!(
            [routed(snooze(hosts[1].qualify_number(7))), routed(snooze(7))],
            [Some((Some(3), snooze(7))), Some((None, snooze(7)))]
        );
    }
}

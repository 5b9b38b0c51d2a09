//! Who may send each request, and how a process tells whom it acts for.
//!
//! This guards against an eager agent that uses our own commands. It is not a sandbox.

use crate::hosts::Caller;
use crate::protocol::{Command, Spawn};

/// Holds an agent's id in every process that acts as that agent. Unlike ancestry, it reaches a daemon.
pub(crate) const ACTOR_VARIABLE: &str = "BRIDGEVIEW_ACTOR";

/// The agent that this process acts as, as far as it knows.
pub(crate) fn claimed_agent() -> Option<String> {
    match Caller::current() {
        Some(caller) => caller.agent.clone(),
        None => std::env::var(ACTOR_VARIABLE).ok().filter(|id| !id.is_empty()),
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Access<'a> {
    Anyone,
    Person,
    /// An agent may withdraw this task while it is that agent's own proposal.
    PersonOrProposer(&'a str),
}

impl Command {
    /// The match has no wildcard, so that a new request does not compile until it is listed.
    pub(crate) fn access(&self) -> Access<'_> {
        use Command::*;
        match self {
            Answer { .. }
            | Snooze { .. }
            | Attend { .. }
            | AcceptTask { .. }
            | Complete(_)
            | CancelCompletion { .. }
            | Auto { .. }
            | Trust { .. }
            | RemoveWorktree(_)
            | Spawn(self::Spawn { lead: true, .. })
            | Resume { is_forced: true, .. }
            | AddHost(_)
            | RemoveHost { .. } => Access::Person,
            CloseTask { task } => Access::PersonOrProposer(task),
            Spawn(_)
            | Resume { .. }
            | Stop { .. }
            | Interrupt { .. }
            | Rename { .. }
            | Archive { .. }
            | Visit { .. }
            | Assign { .. }
            | Send { .. }
            | CancelPrompt { .. }
            | Behold { .. }
            | MarkRead { .. }
            | Swap { .. }
            | AddProject { .. }
            | AddTask { .. }
            | ReleaseTask { .. }
            | EditTask { .. }
            | ReopenTask { .. }
            | ImportTasks { .. }
            | Claim { .. }
            | Declare { .. }
            | Survey { .. }
            | Diff { .. }
            | Pause { .. }
            | Worktrees { .. }
            | ResumeSession(_)
            | Continue { .. }
            | SaveRecall { .. }
            | AddNote { .. }
            | StartRun(_)
            | CancelRun { .. }
            | Adopt { .. }
            | Settle { .. }
            | DismissProblems
            | Shutdown { .. }
            | Actor
            | Agent { .. }
            | Agents
            | Decisions
            | ClosedDecisions { .. }
            | Task { .. }
            | Tasks
            | FindTasks(_)
            | Project { .. }
            | Prompt { .. }
            | History { .. }
            | Session { .. }
            | Transcript { .. }
            | Handoff { .. }
            | Recall { .. }
            | Notes { .. }
            | Runs { .. }
            | Run { .. }
            | Hosts
            | Locate { .. }
            | TmuxSessions { .. }
            | Problems
            | Events { .. }
            | Watch { .. } => Access::Anyone,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    const FOR_A_PERSON: &str =
        "accept_task add_host answer attend auto cancel_completion complete remove_host
        remove_worktree snooze trust";
    const FOR_THE_PROPOSER_TOO: &str = "close_task";
    const FOR_ANYONE: &str = "actor add_note add_project add_task adopt agent agents archive assign behold
        cancel_prompt cancel_run claim closed_decisions continue decisions declare diff dismiss_problems edit_task
        events find_tasks handoff history hosts import_tasks interrupt locate mark_read notes pause problems project
        prompt recall release_task rename reopen_task resume resume_session run runs save_recall send session settle
        shutdown spawn start_run stop survey swap task tasks tmux_sessions transcript visit watch worktrees";

    /// The fields that do not matter here get any value of the right type.
    fn request(name: &str) -> Command {
        let mut fields = json!({
            "agent": "a", "other": "b", "name": "n", "kind": "k", "cwd": "/", "folder": "/", "project": "/",
            "task": "t-1", "text": "", "session": "s", "token": "t", "id": 1, "decision": 1, "group": 1,
            "limit": 1, "seconds": 1, "answer": "allow", "arguments": [], "globs": [], "sources": [],
            "change": {}, "query": {}, "agents": false, "is_archived": false, "reuse": false, "waits": false,
        });
        match name {
            "add_task" => fields["task"] = json!({}),
            "run" | "cancel_run" => fields["id"] = json!("r"),
            "find_tasks" => fields["query"] = json!(""),
            "remove_worktree" => fields = json!(bridgeview_git::RemovalPreview::default()),
            _ => {}
        }
        serde_json::from_value(json!(name))
            .or_else(|_| serde_json::from_value(json!({ name: fields })))
            .expect(name)
    }

    #[test]
    fn every_request_says_who_may_send_it() {
        let mut listed = BTreeSet::new();
        for (names, access) in [
            (FOR_A_PERSON, Access::Person),
            (FOR_THE_PROPOSER_TOO, Access::PersonOrProposer("t-1")),
            (FOR_ANYONE, Access::Anyone),
        ] {
            for name in names.split_whitespace() {
                assert_eq!(request(name).access(), access, "{name}");
                listed.insert(name);
            }
        }
        // Serde names every variant when it meets an unknown one.
        let refusal = serde_json::from_value::<Command>(json!("?")).unwrap_err().to_string();
        assert_eq!(listed, refusal.split('`').skip(3).step_by(2).collect());

        let lead = Command::Spawn(Spawn { lead: true, ..Spawn::default() });
        let forced = Command::Resume { agent: "a".into(), is_forced: true };
        assert_eq!([lead.access(), forced.access()], [Access::Person, Access::Person]);
    }
}

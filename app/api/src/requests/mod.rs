//! Every request, with its reply and who may send it. The supervisor has one `Handler` for each.
//!
//! The commands in a running pane may be older than the supervisor. So a request that the command
//! line sends keeps its name on the wire, and only gains optional fields.

mod definition;

use bridgeview_git::forge::{Item, ItemFilter};
use bridgeview_git::{Changes, RemovalPreview};
use bridgeview_store::history::{Query, SearchResults, Session, Transcript};
use bridgeview_store::import::Report;
use bridgeview_store::review::{Anchor, Since, Thread, Turn};
use bridgeview_store::{
    Actor, Agent, AgentId, AgentRef, Answer, Auto, ClosedDecision, Decision, DecisionId, DeletedTask, Event,
    Host, Machine, MergeMethod, NewTask, PaneRole, Problem, Project, ProjectId, Prompt, PromptId, Run,
    SessionId, Task, TaskChange, TaskFilter, TaskId, ThreadId, TmuxSession,
};
use serde::{Deserialize, Serialize};

pub use self::definition::{Access, Kind, Request};
use self::definition::{anyone, person, requests};
use crate::location::Location;
use crate::payloads::{
    Briefing, Diagnosis, Folder, Handoff, LaunchOptions, Note, Outcome, Paths, Recall, ResolvedKind, Resumed,
    ShellCommand, TaskPage, UsageReport,
};
use crate::review::{FileVersion, PullRequestDraft, ReviewPage, RollbackRequest, RolledBack};

requests! {
    $

    // Agents.

    /// Replies once the agents' programs have started.
    #[derive(Default)]
    #[serde(default)]
    Spawn = "spawn" {
        location: Location,
        kind: String,
        arguments: Vec<String>,
        /// The label of the preset that supplies the agent's variables and command.
        preset: Option<String>,
        count: u32,
        name: Option<String>,
        task: Option<TaskId>,
        prompt: Option<String>,
        /// If `None`, an agent with a task gets a worktree where possible.
        worktree: Option<bool>,
        /// An agent with no task gets a worktree where possible too.
        prefers_worktree: bool,
        /// The branch that the worktree starts from and merges into. Defaults to the one that is checked out.
        base: Option<String>,
        /// The worktree's branch, which may exist.
        branch: Option<String>,
        /// Each agent gets a new task like this one.
        new_task: Option<NewTask>,
        lead: bool,
        /// The title of a single-purpose pane, such as an editor. Such a pane is archived when its program
        /// exits successfully.
        purpose: Option<String>,
        briefing: Briefing,
    } -> Vec<Agent>, Launch, |spawn| if spawn.lead { Access::Person } else { Access::Anyone };
    Resume = "resume" {
        agent: AgentRef,
        /// Resume even if the environment selects a different account than the agent was launched with.
        #[serde(default)]
        is_forced: bool,
    } -> Agent, Launch, |resume| if resume.is_forced { Access::Person } else { Access::Anyone };
    /// Starts a copy of the agent's session in a new worktree, which gets its commits and uncommitted files.
    Fork = "fork" { agent: AgentRef } -> Agent, Launch, anyone;
    /// Starts a pane for the agent's page, unless one with this role is running.
    OpenCompanion = "open_companion" { agent: AgentRef, role: PaneRole } -> Agent, Launch, person;
    /// Starts a pane with the user's editor at this line. A relative path starts at `folder`, or at the agent's.
    EditFile = "edit_file" { agent: AgentRef, folder: Option<String>, path: String, line: u32, column: Option<u32> } -> Agent, Launch, person;
    /// Lists what an agent that starts in this folder can be given.
    GetLaunchOptions = "launch_options" { location: Location } -> LaunchOptions, ShellQuery, anyone;
    /// Stores a file on the project's machine, and replies with its path there. `contents` is in Base64.
    SaveAttachment = "save_attachment" { project: ProjectId, name: String, contents: String } -> String, SlowChange, person;
    /// Replies once the agent has exited.
    Stop = "stop" { agent: AgentRef } -> Agent, SlowChange, anyone;
    /// Replies once the agent has exited. The agent keeps its task, files and session.
    Pause = "pause" { agent: AgentRef } -> Agent, SlowChange, anyone;
    /// Replies once a sleeping agent's program has started again. Does nothing to an agent that is awake.
    Wake = "wake" { agent: AgentRef } -> Agent, SlowChange, person;
    /// Replies once the turn has ended.
    Interrupt = "interrupt" { agent: AgentRef } -> Agent, SlowChange, anyone;
    Rename = "rename" { agent: AgentRef, name: String } -> Agent, Change, anyone;
    Archive = "archive" { agent: AgentRef, is_archived: bool } -> Agent, Change, anyone;
    /// Swaps the places of two agents in the grid.
    Swap = "swap" { agent: AgentId, other: AgentId } -> (), Change, anyone;
    /// Reports that the user has typed a CLI's command in this shell pane.
    StartInShell = "visit" { agent: AgentId, kind: String, arguments: Vec<String>, cwd: String, group: u32 } -> ShellCommand, SlowChange, anyone;
    /// Replies with the agent whose pane shows the tmux session.
    Adopt = "adopt" { host: Machine, socket: Option<String>, session: String } -> Agent, Launch, anyone;
    /// Lists the tmux sessions that run an agent CLI or belong to JAT.
    ListTmuxSessions = "tmux_sessions" { host: Machine, socket: Option<String> } -> Vec<TmuxSession>, ShellQuery, anyone;
    SendPrompt = "send" { agent: AgentRef, text: String } -> Prompt, SlowChange, anyone;
    /// Queues a slash command, which is typed into the CLI as it is.
    SendSlashCommand = "send_slash_command" { agent: AgentRef, text: String } -> Prompt, SlowChange, person;
    CancelPrompt = "cancel_prompt" { id: PromptId } -> (), SlowChange, anyone;
    GetPrompt = "prompt" { id: PromptId } -> Prompt, Query, anyone;
    /// Reports that a person is using this pane. Marks the agent's reply as read, and releases the hooks that
    /// hide the CLI's own dialogs.
    Attend = "attend" { agent: AgentRef } -> Agent, Notice, person;
    MarkRead = "mark_read" { agent: AgentRef } -> Agent, Notice, anyone;
    GetAgent = "agent" { agent: AgentRef } -> Agent, Query, anyone;
    ListAgents = "agents" -> Vec<Agent>, Query, anyone;
    /// Resolves a kind or a preset's label, and checks whether `count` such agents fit in memory.
    ResolveKind = "resolve_kind" { name: String, arguments: Vec<String>, count: u32 } -> ResolvedKind, Query, anyone;
    /// Replies with a warning if agents of these kinds would not fit in free memory.
    CheckMemory = "check_memory" { kinds: Vec<String> } -> Option<String>, Query, anyone;

    // Decisions.

    /// Replies with the agent if its work is now being completed.
    AnswerDecision = "answer" { decision: DecisionId, answer: Answer } -> Option<Agent>, Change, person;
    /// Zero seconds cancels the snooze.
    Snooze = "snooze" { decision: DecisionId, seconds: u32 } -> Decision, Change, person;
    /// Retries a turn that has run out of quota, once that has been reset. Replies with the agent.
    ContinueAfterReset = "continue_after_reset" { decision: DecisionId } -> Agent, Change, person;
    /// Records which pane this client's user is viewing. The record lasts only while the client runs.
    SetViewedPane = "behold" { agent: Option<AgentId> } -> (), Notice, anyone;
    ListDecisions = "decisions" -> Vec<Decision>, Query, anyone;
    ListClosedDecisions = "closed_decisions" { limit: u32 } -> Vec<ClosedDecision>, Query, anyone;

    // Tasks.

    AddTask = "add_task" { project: ProjectId, task: NewTask } -> Task, SlowChange, anyone;
    EditTask = "edit_task" { task: TaskId, change: TaskChange } -> Task, Change, anyone;
    /// Accepts a task, or changes to a task, that an agent has proposed.
    AcceptTask = "accept_task" { task: TaskId } -> Task, Change, person;
    CloseTask = "close_task" { task: TaskId } -> Task, SlowChange, |close| Access::PersonOrProposer(&close.task);
    ReleaseTask = "release_task" { task: TaskId } -> Task, SlowChange, anyone;
    ReopenTask = "reopen_task" { task: TaskId } -> Task, Change, anyone;
    DeleteTask = "delete_task" { task: TaskId } -> DeletedTask, Change, person;
    RestoreTask = "restore_task" { deleted: DeletedTask } -> Task, Change, person;
    /// With no file, declines the offer to import the project's tasks.
    ImportTasks = "import_tasks" { project: ProjectId, file: Option<String> } -> Report, SlowChange, anyone;
    /// Replies with the agent that got the task.
    Assign = "assign" { task: TaskId, agent: AgentRef, reuse: bool } -> Agent, Launch, anyone;
    /// Lets an agent take a task itself. No prompt is sent.
    Claim = "claim" { task: TaskId, agent: AgentRef } -> Task, SlowChange, anyone;
    GetTask = "task" { task: TaskId } -> Task, Query, anyone;
    ListTasks = "tasks" -> Vec<Task>, Query, anyone;
    /// Lists all tasks, one page at a time. Pass 0 as `after` for the first page.
    GetTaskPage = "task_page" { after: i64 } -> TaskPage, Query, anyone;
    FindTasks = "find_tasks" { #[serde(flatten)] filter: TaskFilter } -> Vec<Task>, Query, anyone;

    // Review and merging.

    Declare = "declare" { agent: AgentRef, globs: Vec<String> } -> Agent, SlowChange, anyone;
    /// Rescans the files of the project's live agents, and replies with those agents.
    ListOverlaps = "survey" { project: ProjectId } -> Vec<Agent>, Query, anyone;
    GetDiff = "diff" { agent: AgentRef, since: Option<Since> } -> Changes, Query, anyone;
    GetReview = "review" { agent: AgentRef } -> ReviewPage, Query, person;
    /// Replies with the diff that was kept when this commit was merged.
    GetMergedDiff = "merged_diff" { project: ProjectId, commit: String } -> Changes, Query, anyone;
    /// Replies with one version of a file in a diff, in Base64.
    GetFileContents = "file_contents" { project: ProjectId, agent: Option<AgentId>, path: String, blob: String }
        -> String, Query, person;
    /// With no files, marks all that the last diff showed. Replies with their paths.
    MarkViewed = "mark_viewed" { agent: AgentRef, files: Vec<FileVersion>, is_viewed: bool }
        -> Vec<String>, Change, person;
    /// Anchors a comment to these lines of the file as it is now.
    GetAnchor = "anchor" { agent: AgentRef, path: String, lines: Option<(u32, u32)> } -> Anchor, Query, person;
    /// Starts a thread. Replies with None if a comment with this import key was added before.
    AddComment = "add_comment" { agent: AgentRef, anchor: Anchor, text: String, import_key: Option<String> }
        -> Option<Thread>, Change, person;
    /// An agent may reply only in the threads on its own work.
    AddReply = "add_reply" { thread: ThreadId, text: String } -> Thread, Change, anyone;
    /// Replaces the last unsent comment of the thread, or deletes it if `text` is `None`.
    EditComment = "edit_comment" { thread: ThreadId, text: Option<String> } -> Thread, Change, person;
    ResolveThread = "resolve_thread" { thread: ThreadId, is_resolved: bool } -> Thread, Change, person;
    /// Only a person gets the comments that have not been sent.
    ListThreads = "threads" { agent: AgentRef } -> Vec<Thread>, Query, anyone;
    /// Sends the unsent comments and the note as one prompt, which answers the agent's review.
    SendComments = "send_comments" { agent: AgentRef, note: Option<String> } -> Vec<Thread>, SlowChange, person;
    /// `None` goes back to the message from the task and the summary.
    SetCommitMessage = "commit_message" { agent: AgentRef, message: Option<String> } -> (), Change, person;
    ListTurns = "turns" { agent: AgentRef } -> Vec<Turn>, Query, anyone;
    RollBack = "roll_back" { agent: AgentRef, target: RollbackRequest } -> RolledBack, SlowChange, person;
    /// Replies with the agent, whose `completion` field then reports the progress.
    #[derive(Default)]
    #[serde(default)]
    Complete = "complete" {
        agent: AgentRef,
        /// The fingerprint of the reviewed changes. Defaults to the changes that `GetDiff` last returned.
        fingerprint: Option<String>,
        /// Which files of uncertain authorship belong to the agent. Required if there are any such files.
        include: Option<Vec<String>>,
        keep_session: bool,
        /// The branch to merge into, in place of the worktree's base.
        onto: Option<String>,
        /// Close the task even if files have changed and nothing is committed.
        allow_empty: bool,
        no_verify: bool,
        /// The large folders that the user was warned would be deleted. Defaults to all of them.
        deletes: Option<Vec<String>>,
        /// The commit message, which is also kept for a later approval if this one fails.
        message: Option<String>,
        /// Whether to open a pull request, or to merge. Defaults to the project's `finish`.
        pull_request: Option<bool>,
        is_draft: bool,
        /// The title and the description of a new pull request. They are kept as the message is.
        title: Option<String>,
        body: Option<String>,
    } -> Agent, Launch, person;
    /// Approves all of these or none, and replies with the agents in the order of their merges.
    CompleteAll = "complete_all" { approvals: Vec<Complete> } -> Vec<Agent>, Launch, person;
    /// Frees work from a dropped parent. With `keeps_work`, all that it was built on becomes its own change.
    Unstack = "unstack" { agent: AgentRef, keeps_work: bool } -> Agent, SlowChange, person;
    /// Stops the agent's completion or trial merge.
    CancelCompletion = "cancel_completion" { agent: AgentRef } -> Agent, Change, person;
    ListWorktrees = "worktrees" { project: ProjectId } -> Vec<RemovalPreview>, Query, anyone;
    /// Removes the worktree, provided that this loses only what the preview lists.
    RemoveWorktree = "remove_worktree" { #[serde(flatten)] preview: RemovalPreview } -> RemovalPreview, SlowChange, person;

    // Pull requests and issues.

    /// Replies with what a new pull request for the agent's work would say.
    GetPullRequestDraft = "pull_request_draft" { agent: AgentRef, base: String } -> PullRequestDraft, Query, person;
    /// Fetches all pull requests now, or those of this agent's repository. Replies with the agents that have one.
    RefreshPullRequests = "refresh_pull_requests" { agent: Option<AgentRef> } -> Vec<Agent>, Launch, anyone;
    /// Replies with what the pull request has gained since its reviewed head. For a person it then counts as
    /// reviewed.
    GetUnreviewedDiff = "unreviewed_diff" { agent: AgentRef } -> Changes, Query, anyone;
    /// `head` is the commit that the user has reviewed. It defaults to the last one that Bridgeview has shown.
    MergePullRequest = "merge_pull_request" { agent: AgentRef, head: Option<String>, method: Option<MergeMethod> }
        -> Agent, Launch, person;
    MarkPullRequestReady = "mark_pull_request_ready" { agent: AgentRef } -> Agent, Launch, person;
    ImportIssues = "import_issues" { project: ProjectId, filter: ItemFilter } -> Report, Launch, anyone;
    /// Lists the open pull requests and issues that a new agent can start from.
    ListForgeItems = "forge_items" { project: ProjectId } -> Vec<Item>, ShellQuery, person;

    // Projects.

    AddProject = "add_project" { project: ProjectId } -> (), Change, anyone;
    /// Hides the project. Its tasks are kept, and it comes back when it is opened or used.
    RemoveProject = "remove_project" { project: ProjectId } -> (), Change, person;
    /// `path` may start with `~`.
    ListFolder = "list_folder" { host: Machine, path: String } -> Folder, Query, person;
    GetProject = "project" { project: ProjectId } -> Project, Query, anyone;
    /// Finds the project of the first of these folders that exists. Each path may start with `~`.
    Locate = "locate" { host: Machine, folders: Vec<String> } -> Location, Query, anyone;
    /// Configures auto mode, or turns it off if `auto` is `None`.
    SetAuto = "auto" { project: ProjectId, auto: Option<Auto> } -> Project, Launch, person;
    /// `text` is the project's `untrusted` text, as the user reviewed it. `None` revokes the trust.
    Trust = "trust" { project: ProjectId, text: Option<String> } -> Project, Change, person;

    // History and context.

    /// If `waits` is false, searches the index without waiting for it to be updated.
    SearchHistory = "history" { query: Query, waits: bool } -> SearchResults, HistoryQuery, anyone;
    GetSession = "session" { session: SessionId } -> Session, HistoryQuery, anyone;
    GetTranscript = "transcript" { session: SessionId } -> Transcript, HistoryQuery, anyone;
    #[derive(Default)]
    #[serde(default)]
    ResumeSession = "resume_session" {
        session: SessionId,
        /// Overrides the session's folder.
        folder: Option<String>,
        /// Resume even if the session is live in another terminal.
        is_forced: bool,
        name: Option<String>,
        arguments: Vec<String>,
    } -> Resumed, Launch, anyone;
    /// Each source is a session or an agent.
    MakeHandoff = "handoff" { sources: Vec<SessionId> } -> Handoff, HistoryQuery, anyone;
    /// Hands an agent's work to another provider, and replies with the agent that continues it.
    Continue = "continue" { agent: AgentRef, kind: String, arguments: Vec<String>, preset: Option<String> } -> Agent, Launch, anyone;
    GetRecall = "recall" { project: ProjectId } -> Option<Recall>, Query, anyone;
    /// Saves the project's recall, or clears it if `text` is `None`.
    SaveRecall = "save_recall" { project: ProjectId, text: Option<String> } -> Option<Recall>, SlowChange, anyone;
    SearchNotes = "notes" { project: ProjectId, text: String, limit: u32 } -> Vec<Note>, HistoryQuery, anyone;
    AddNote = "add_note" { project: ProjectId, text: String } -> Note, SlowChange, anyone;

    // Runs.

    /// Replies as soon as the run has started.
    #[derive(Default)]
    #[serde(default)]
    StartRun = "start_run" {
        location: Location,
        kind: String,
        prompt: String,
        arguments: Vec<String>,
        /// In seconds.
        timeout: Option<u64>,
    } -> Run, Launch, anyone;
    CancelRun = "cancel_run" { project: ProjectId, id: String } -> Run, SlowChange, anyone;
    /// If `waits` is true, replies only once the run has ended.
    GetRun = "run" { project: ProjectId, id: String, #[serde(default)] waits: bool } -> Run, Query, anyone;
    /// Lists the runs of one project, or of all projects.
    ListRuns = "runs" { project: Option<ProjectId> } -> Vec<Run>, Query, anyone;

    // The supervisor and its machine.

    AddHost = "add_host" { #[serde(flatten)] host: Host } -> Host, Change, person;
    RemoveHost = "remove_host" { name: String } -> (), Change, person;
    ListHosts = "hosts" -> Vec<Host>, Query, anyone;
    /// Looks up the outcome of the request that had this token.
    GetOutcome = "settle" { token: String } -> Outcome, Query, anyone;
    /// Replies with the actor that the supervisor takes this client to be.
    GetActor = "actor" -> Actor, Query, anyone;
    ListEvents = "events" { agent: Option<AgentRef>, limit: u32 } -> Vec<Event>, Query, anyone;
    /// Replies with the ledger's rows for today and the days before it.
    GetUsage = "usage" { days: u32 } -> UsageReport, Query, anyone;
    ListProblems = "problems" -> Vec<Problem>, Query, anyone;
    DismissProblems = "dismiss_problems" -> Vec<Problem>, Change, anyone;
    /// Reports the desktop's theme, whose colours new panes get if the theme follows the system.
    SetSystemTheme = "system_theme" { is_light: bool } -> (), Notice, anyone;
    GetPaths = "paths" -> Paths, Query, anyone;
    /// Reports which CLIs are installed, and any problems with using them in this folder.
    Diagnose = "diagnose" { location: Location } -> Diagnosis, ShellQuery, anyone;
    /// Installs or removes a provider's plugin or hooks, or our skills. Replies with what was done.
    /// The shell's variables in `folder` say where the CLI keeps its files.
    SetUp = "set_up" { kind: String, skills: bool, remove: bool, folder: Option<String> } -> String, Launch, anyone;
    Shutdown = "shutdown" { agents: bool } -> (), Notice, anyone;
    /// The connection carries `Update`s from then on. `after_event` replays the log from there, so that a
    /// reader that reconnects misses nothing.
    Subscribe = "watch" { after_event: Option<i64> } -> (), Query, anyone;
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn these_requests_need_a_person() {
        let names =
            "accept_task add_host answer attend auto cancel_completion complete remove_host snooze trust";
        let fields = json!({
            "agent": "a", "name": "n", "project": "/", "task": "t-1", "decision": 1, "seconds": 1, "answer": "allow",
        });
        for name in names.split(' ') {
            assert_eq!(
                Command::named(name, fields.clone()).unwrap().unwrap().access(),
                Access::Person,
                "{name}"
            );
        }
        assert_eq!(RemoveWorktree { preview: RemovalPreview::default() }.access(), Access::Person);
        assert_eq!(CloseTask { task: "t-1".into() }.access(), Access::PersonOrProposer(&"t-1".into()));
        assert_eq!(Spawn { lead: true, ..Spawn::default() }.access(), Access::Person);
        assert_eq!(Resume { agent: "a".into(), is_forced: true }.access(), Access::Person);
    }
}

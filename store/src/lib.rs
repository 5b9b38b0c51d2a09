//! The model, the lifecycle as a pure function, and the SQLite store.
//!
//! Internal to Bridgeview, with no stable API. Nothing here starts a process.

mod actor;
mod agent;
mod db;
mod decision;
mod event;
pub mod evidence;
pub mod file;
pub mod files;
mod filter;
mod graph;
pub mod history;
mod host;
mod hosting;
pub mod ids;
pub mod import;
pub mod json;
pub mod lifecycle;
mod names;
mod project;
pub mod prompt;
#[cfg(test)]
mod properties;
mod proposal;
mod pull_request;
pub mod review;
mod run;
mod status;
mod string_enum;
mod task;
mod task_list;
pub mod text;
mod tmux;
pub mod usage;
mod work;

pub use actor::Actor;
pub use agent::{
    Account, Agent, AgentRecord, Companion, ContextMode, Details, PaneRole, Prompt, PromptState,
};
pub use db::{ChangeSet, DecisionRecord, Error, Outcome, Result, Store};
pub use decision::{
    Answer, Channel, ClosedDecision, Decision, DecisionKind, ProposedTasks, Question, Request, Rule, Shown,
    queue_order,
};
pub use event::{Event, EventKind};
pub use filter::{StatusFilter, TaskFilter};
pub use graph::descendants;
pub use host::Host;
pub use hosting::{Hosting, LaunchStep, Launching, ShellJob};
pub use ids::{
    AgentId, AgentRef, DecisionId, Machine, Problem, ProjectId, PromptId, SessionId, TaskId, ThreadId,
};
pub use project::{Auto, Project, ProjectSettings};
pub use pull_request::{
    Checks, FollowedPullRequest, MergeMethod, PullRequest, PullRequestState, PullRequestText, RemoteBranch,
    Repository, ReviewDecision, TaskSource,
};
pub use run::{Run, RunStatus};
pub use status::{Activity, Shortage, Source, Stage, Usage};
pub use task::{Comment, DeletedTask, NewTask, Proposal, ProposedChange, Task, TaskChange, TaskStatus};
pub use task_list::TaskList;
pub use tmux::{TmuxReport, TmuxSession};
pub use work::{
    Assessment, Candidate, Completion, FixAttempt, Overlap, OverlapKind, Stack, StackParent, Step,
    TrialCommit, Worktree,
};

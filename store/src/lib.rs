//! The model, the lifecycle as a pure function, and the SQLite store.
//!
//! Internal to Bridgeview, with no stable API. Nothing here starts a process.

mod actor;
mod agent;
mod db;
mod decision;
mod event;
pub mod files;
mod filter;
mod graph;
pub mod history;
mod host;
pub mod import;
pub mod json;
pub mod lifecycle;
mod names;
mod project;
#[cfg(test)]
mod properties;
mod proposal;
mod run;
mod task;
mod task_list;
mod tmux;
mod words;
mod work;

pub use actor::Actor;
pub use agent::{
    Account, Activity, Agent, AgentId, AgentRecord, ContextMode, Details, Prompt, PromptState, Shortage,
    Source, Stage, Usage, Visit,
};
pub use db::{DecisionRecord, Error, Outcome, Result, Store};
pub use decision::{
    Answer, Channel, ClosedDecision, Decision, DecisionId, DecisionKind, Question, Request, Rule, Shown,
    queue_order,
};
pub use event::Event;
pub use filter::{Standing, TaskFilter};
pub use graph::descendants;
pub use host::Host;
pub use project::{Auto, Project, ProjectSettings};
pub use proposal::{Proposal, ProposedChange, ProposedTasks};
pub use run::{Run, RunStatus};
pub use task::{Comment, NewTask, Task, TaskChange, TaskId, TaskStatus};
pub use task_list::TaskList;
pub use tmux::{TmuxReport, TmuxSession};
pub use work::{Assessment, Candidate, Completion, Overlap, Step, Worktree};

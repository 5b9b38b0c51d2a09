//! The model, the lifecycle as a pure function, and the SQLite store.
//!
//! Internal to Bridgeview, with no stable API. Nothing here starts a process.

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
pub mod lifecycle;
mod names;
mod project;
mod run;
mod task;
mod words;
mod work;

pub use agent::{
    Activity, Agent, AgentId, AgentRecord, ContextMode, Details, Prompt, PromptState, Shortage, Source,
    Stage, Usage, Visit,
};
pub use db::{DecisionRecord, Error, Outcome, Result, Store};
pub use decision::{
    Answer, Channel, ClosedDecision, Decision, DecisionId, DecisionKind, Question, Request, Rule, Shown,
    queue_order,
};
pub use event::Event;
pub use filter::{Standing, TaskFilter};
pub use graph::{descendants, waiting_behind};
pub use host::{Host, TmuxReport, TmuxSession};
pub use project::{Auto, Project, ProjectSettings};
pub use run::{Run, RunStatus};
pub use task::{Comment, NewTask, Task, TaskChange, TaskId, TaskStatus};
pub use work::{Assessment, Candidate, Completion, Overlap, Step, Worktree};

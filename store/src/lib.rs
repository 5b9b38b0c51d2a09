//! The model, the lifecycle as a pure function, and the SQLite store.
//!
//! Internal to Bridgeview, with no stable API. Nothing here starts a process.

mod agent;
mod db;
mod decision;
mod event;
pub mod lifecycle;
mod names;
mod task;
mod words;

pub use agent::{
    Activity, Agent, AgentId, AgentRecord, Details, Prompt, PromptState, Source, Stage, Usage, Visit,
};
pub use db::{DecisionRecord, Error, Outcome, Result, Store};
pub use decision::{
    Answer, Channel, ClosedDecision, Decision, DecisionId, DecisionKind, Question, Request, Rule, Shown,
    queue_order,
};
pub use event::Event;
pub use task::{NewTask, Project, Task, TaskId, TaskStatus, waiting_behind};

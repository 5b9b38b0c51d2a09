//! The code that is specific to one kind of agent. Each kind has its own folder.
//!
//! Internal to Bridgeview, with no stable API.

pub mod acp;
pub mod ancestry;
mod arguments;
pub mod bridge;
mod claude;
mod codex;
mod copilot;
pub mod custom;
mod environment;
mod exec;
pub mod fields;
mod form;
mod hermes;
pub mod history;
mod observation;
mod opencode;
mod pi;
pub mod process;
#[cfg(test)]
mod properties;
mod provider;
mod receipts;
pub mod record;
mod registry;
mod shell;
pub mod tmux;
pub mod tools;

pub use arguments::take_option;
pub use claude::EXTERNAL_HOOK_MARK;
pub use environment::Environment;
pub use exec::KIND as ANY_COMMAND;
pub use observation::Observation;
pub use provider::{
    Cli, Consultation, Description, ExternalProcess, Hold, Launch, PermissionMode, Plan, Provider, RunOutput,
    RunRequest,
};
pub use receipts::contains_prompt;
pub use registry::{Registry, SessionStore, clis, default_kind, home_variables, pane_environment, real_path};
pub use shell::KIND as SHELL;

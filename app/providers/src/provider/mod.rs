//! A provider is a description, a launch plan, and the capabilities that its program has.

mod capabilities;
mod defaults;

use std::path::Path;

use anyhow::Result;
use bridgeview_store::AgentRecord;
use bridgeview_store::lifecycle::Fact;

pub use self::capabilities::{
    Answers, Cli, Events, ExternalProcess, Forks, History, Hold, Interrupts, OneShot, Prompts, RunOutput,
    RunRequest, Runs, SessionFiles, Setup, Sleeps, ToolSupport, TranscriptUsage, Wrapper,
};
pub(crate) use self::capabilities::{has_no_input_since_turn, has_transcript};
use self::defaults::Defaults;
pub(crate) use self::defaults::{UNSENT_DRAFT, announced_status, ctrl_c, plain_typing};
use crate::environment::Environment;
use crate::tools::Tools;

/// The account variables of a CLI that can use any model provider.
pub(crate) const MODEL_PROVIDER_KEYS: [&str; 7] = [
    "ANTHROPIC_API_KEY",
    "AWS_PROFILE",
    "GEMINI_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENCODE_API_KEY",
    "OPENROUTER_API_KEY",
];

pub trait Provider: Send + Sync {
    fn describe(&self) -> Description<'_>;

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan>;

    fn kind(&self) -> &str {
        self.describe().kind
    }

    fn how_to_install(&self) -> &'static str {
        "check its name and your PATH"
    }

    /// Another agent's arguments, without those that tie it to a session.
    fn arguments_for_fresh_session(&self, arguments: Vec<String>) -> Vec<String> {
        arguments
    }

    fn events(&self) -> &dyn Events {
        &Defaults
    }

    fn answers(&self) -> &dyn Answers {
        &Defaults
    }

    fn prompts(&self) -> &dyn Prompts {
        &Defaults
    }

    fn interrupts(&self) -> &dyn Interrupts {
        &Defaults
    }

    fn session_files(&self) -> Option<&dyn SessionFiles> {
        None
    }

    fn sleeps(&self) -> Option<&dyn Sleeps> {
        None
    }

    fn transcript_usage(&self) -> Option<&dyn TranscriptUsage> {
        None
    }

    fn history(&self) -> Option<&dyn History> {
        None
    }

    fn forks(&self) -> Option<&dyn Forks> {
        None
    }

    fn runs(&self) -> Option<&dyn Runs> {
        None
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
        None
    }

    fn setup(&self) -> Option<&dyn Setup> {
        None
    }

    fn cli(&self) -> Option<&dyn Cli> {
        None
    }

    fn wrapper(&self) -> Option<&dyn Wrapper> {
        None
    }
}

/// What a menu needs to know of a provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Description<'a> {
    pub kind: &'a str,
    pub label: &'a str,
    /// The program that it runs, unless each agent names its own.
    pub program: Option<&'a str>,
    /// Its arguments are the command to run.
    pub needs_command: bool,
    pub takes_prompts: bool,
    /// It is a built-in agent CLI, whose program has the kind's name.
    pub is_cli: bool,
    pub speaks_acp: bool,
    /// Its sessions are in the history.
    pub has_history: bool,
    /// One for each major version that is supported, the newest first.
    pub tested_versions: &'static [&'static str],
    /// If false, its tools run without any approval.
    pub asks_permission: bool,
    /// The approximate memory use of one agent.
    pub memory_mb: u64,
    /// What `setup` would do, for the user to agree to.
    pub setup: Option<&'static str>,
    pub consultation: Option<Consultation>,
    /// Names for `--model` that stay valid as models change.
    pub models: &'static [&'static str],
    /// The modes that can be picked at launch. None of them turns the program's checks off.
    pub permission_modes: &'static [PermissionMode],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PermissionMode {
    pub label: &'static str,
    pub arguments: &'static [&'static str],
}

impl<'a> Description<'a> {
    pub(crate) const fn new(kind: &'a str, label: &'a str) -> Self {
        Self {
            kind,
            label,
            program: None,
            needs_command: false,
            takes_prompts: true,
            is_cli: false,
            speaks_acp: false,
            has_history: false,
            tested_versions: &[],
            asks_permission: true,
            memory_mb: 0,
            setup: None,
            consultation: None,
            models: &[],
            permission_modes: &[],
        }
    }

    pub(crate) const fn cli(
        kind: &'a str,
        label: &'a str,
        tested_versions: &'static [&'static str],
        memory_mb: u64,
    ) -> Self {
        Self {
            is_cli: true,
            has_history: true,
            program: Some(kind),
            tested_versions,
            memory_mb,
            ..Self::new(kind, label)
        }
    }

    /// Whether its program is known to answer `--version`.
    pub fn has_version(&self) -> bool {
        self.is_cli || !self.tested_versions.is_empty()
    }

    pub fn takes_model(&self) -> bool {
        self.is_cli || self.speaks_acp
    }

    /// The tested version with the same major number, or else the newest.
    pub fn tested_version_for(&self, installed: Option<&str>) -> Option<&'static str> {
        let major = installed.and_then(|version| version.split('.').next());
        let same = self.tested_versions.iter().find(|tested| tested.split('.').next() == major);
        same.or(self.tested_versions.first()).copied()
    }
}

/// An MCP tool that lets other agents ask this CLI a question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Consultation {
    pub tool: &'static str,
    pub description: &'static str,
    /// The arguments to `bridgeview`, which reads the question from stdin.
    pub command: &'static [&'static str],
    /// The arguments after `--`, for the CLI itself.
    pub cli_arguments: &'static [&'static str],
}

pub struct Launch<'a> {
    /// The agent's `life` still has the session of the previous launch, if any.
    pub agent: &'a AgentRecord,
    /// These words replace the first word of the plan's command.
    pub program: &'a [String],
    pub is_resume: bool,
    /// The CLIs that are tracked when the user starts them in a shell pane.
    pub cli_kinds: &'a [&'a str],
    pub environment: &'a Environment,
    /// The path of the Bridgeview binary.
    pub binary: &'a Path,
    /// The folder for files that belong to this launch.
    pub folder: &'a Path,
    pub acp_sessions: &'a Path,
    pub hook_command: &'a str,
    pub tools: Option<&'a Tools>,
}

#[derive(Default)]
pub struct Plan {
    pub command: Vec<String>,
    /// A program that gets the command as its last arguments, and runs it.
    pub wrapper: Vec<String>,
    pub environment: Vec<(&'static str, std::ffi::OsString)>,
    /// The facts that are known before the program reports anything.
    pub facts: Vec<Fact>,
}

//! The kinds of agent: those that are built in, and those of the configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::custom::{Custom, CustomKind, Protocol, REMOVED};
use crate::environment::Environment;
use crate::history::archive::Archive;
use crate::provider::{Cli, Description, Provider};
use crate::{acp, claude, codex, copilot, exec, hermes, opencode, pi, shell, tmux};

/// The first provider is the default.
static BUILT_IN: &[&dyn Provider] = &[
    &claude::Claude,
    &codex::Codex,
    &opencode::OPENCODE,
    &hermes::Hermes,
    &opencode::ATHENA_CODE,
    &pi::Pi,
    &copilot::Copilot,
    &acp::kinds::GEMINI,
    &acp::kinds::QWEN,
    &acp::kinds::KIMI,
    &acp::kinds::VIBE,
    &acp::kinds::CLINE,
    &shell::Shell,
    &exec::Exec,
];

/// The user's own kind or preset takes the place of any other built-in kind, so that adding a provider changes
/// no configuration's meaning.
const RESERVED: [&str; 8] = ["athena-code", "claude", "codex", "exec", "hermes", "opencode", "shell", "tmux"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registry {
    custom: BTreeMap<String, Custom>,
    acp: BTreeMap<String, acp::Configured>,
}

impl Registry {
    /// The registry for a process that reads no configuration, such as a hook.
    pub fn built_in() -> &'static Self {
        static REGISTRY: Registry = Registry { custom: BTreeMap::new(), acp: BTreeMap::new() };
        &REGISTRY
    }

    pub fn new(custom: impl IntoIterator<Item = (String, CustomKind)>) -> Self {
        let mut registry = Self::default();
        for (kind, settings) in custom {
            match settings.protocol {
                Some(Protocol::Acp) => {
                    _ = registry.acp.insert(kind.clone(), acp::Configured::new(kind, settings))
                }
                None => _ = registry.custom.insert(kind.clone(), Custom::new(kind, settings)),
            }
        }
        registry
    }

    pub fn is_reserved(kind: &str) -> bool {
        RESERVED.contains(&kind)
    }

    /// Whether a preset with this label takes the kind's place.
    pub fn is_replaceable(&self, kind: &str) -> bool {
        !Self::is_reserved(kind) && !self.is_configured(kind)
    }

    fn is_configured(&self, kind: &str) -> bool {
        self.custom.contains_key(kind) || self.acp.contains_key(kind)
    }

    /// The providers that can be started. tmux is left out, because its sessions are only adopted.
    pub fn all(&self) -> impl Iterator<Item = &dyn Provider> {
        let built_in: &[&dyn Provider] = BUILT_IN;
        built_in
            .iter()
            .copied()
            .filter(|provider| !self.is_configured(provider.kind()))
            .chain(self.acp.values().map(|agent| -> &dyn Provider { agent }))
            .chain(self.custom.values().map(|custom| -> &dyn Provider { custom }))
    }

    pub fn find(&self, kind: &str) -> Option<&dyn Provider> {
        self.all().chain([&tmux::Tmux as &dyn Provider]).find(|provider| provider.kind() == kind)
    }

    /// Falls back to a placeholder, because an agent is still tracked after its kind is removed from the
    /// configuration.
    pub fn get(&self, kind: &str) -> &dyn Provider {
        self.find(kind).unwrap_or(&REMOVED)
    }

    pub fn describe(&self, kind: &str) -> Description<'_> {
        self.get(kind).describe()
    }

    pub fn descriptions(&self) -> impl Iterator<Item = Description<'_>> {
        self.all().map(Provider::describe)
    }

    pub fn custom(&self, kind: &str) -> Option<&CustomKind> {
        self.custom.get(kind)?.settings()
    }

    pub fn takes_tools(&self, kind: &str, environment: &Environment) -> bool {
        self.get(kind).tools().is_some_and(|tools| tools.takes_tools(environment))
    }
}

pub fn default_kind() -> &'static str {
    BUILT_IN[0].kind()
}

pub fn clis() -> impl Iterator<Item = &'static dyn Cli> {
    BUILT_IN.iter().filter_map(|provider| provider.cli())
}

/// Keeps only the variables that determine where the CLIs store their files.
pub fn home_variables(environment: &Environment) -> Environment {
    let names = clis().flat_map(Cli::home_variables).chain(&["HOME"]);
    Vec::from_iter(names.filter_map(|name| Some((name.into(), environment.get(name)?.into())))).into()
}

/// The environment for a program that starts in `folder`, in a pane or a run.
pub fn pane_environment(mut environment: Environment, folder: &str) -> Environment {
    clis().flat_map(Cli::session_markers).for_each(|name| environment.remove(name));
    environment.for_pane(folder)
}

const ACP_STORE: &str = "acp";

/// Where one provider keeps its sessions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionStore {
    pub kind: String,
    pub root: String,
}

impl SessionStore {
    /// The stores that CLIs started in this environment would use.
    pub fn all(environment: &Environment) -> Vec<Self> {
        let store = |provider: &dyn Provider| {
            let root = std::path::absolute(provider.history()?.sessions_root(environment)?).ok()?;
            Some(Self { kind: provider.kind().into(), root: real_path(&root).to_str()?.into() })
        };
        BUILT_IN.iter().copied().filter_map(store).collect()
    }

    /// The one store in which Bridgeview keeps the sessions of all ACP agents.
    pub fn of_acp(folder: PathBuf) -> Self {
        Self { kind: ACP_STORE.into(), root: real_path(&folder).to_string_lossy().into() }
    }

    pub fn label(&self) -> &str {
        if self.kind == ACP_STORE { "ACP" } else { Registry::built_in().describe(&self.kind).label }
    }

    /// The store's name in the history index.
    pub fn store(&self) -> String {
        format!("{}:{}", self.kind, self.root)
    }

    pub fn open(&self) -> Option<Box<dyn Archive>> {
        if self.kind == ACP_STORE {
            return Some(Box::new(acp::Sessions(self.root.clone().into())));
        }
        Some(Registry::built_in().get(&self.kind).history()?.archive(self.root.clone().into()))
    }
}

/// Resolves symlinks in the part of the path that exists, because file events report the real path.
pub fn real_path(path: &Path) -> PathBuf {
    let real = |ancestor: &Path| {
        Some(PathBuf::from_iter(
            ancestor.canonicalize().ok()?.iter().chain(path.strip_prefix(ancestor).ok()?),
        ))
    };
    path.ancestors().find_map(real).unwrap_or(path.into())
}

//! The folder that holds all state, and the paths inside it.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_git::worktree::slug;
use bridgeview_store::AgentId;
use bridgeview_store::text::digest;
use bridgeview_terminal::Pane;
use directories::ProjectDirs;

#[derive(Clone, Debug, PartialEq)]
pub struct Home {
    root: PathBuf,
    config: PathBuf,
    /// Holds the worktrees and the check checkouts.
    checkouts: PathBuf,
}

impl Home {
    pub const VARIABLE: &str = "BRIDGEVIEW_HOME";

    /// Uses `$BRIDGEVIEW_HOME` if it is set, and otherwise the platform's data and configuration folders.
    pub fn locate() -> Result<Self> {
        let override_root = std::env::var_os(Self::VARIABLE).filter(|root| !root.is_empty());
        match override_root {
            Some(root) => Ok(Self::at(std::path::absolute(root)?)),
            None => Self::of_platform().context("there is no home folder; set HOME or BRIDGEVIEW_HOME"),
        }
    }

    /// Panes receive only the root path. If it is the platform's default root, the platform's separate
    /// configuration folder must still be used.
    pub fn at(root: PathBuf) -> Self {
        let platform = Self::of_platform().filter(|home| home.root == root);
        platform.unwrap_or_else(|| Self { config: root.join("config.toml"), checkouts: root.clone(), root })
    }

    fn of_platform() -> Option<Self> {
        let folders = ProjectDirs::from("", "", "bridgeview")?;
        let root = folders.data_dir();
        // make and node-gyp break on a space in a path, and macOS has one in "Application Support".
        let has_space = |path: &Path| path.to_string_lossy().contains(' ');
        let fallback = std::env::home_dir().map(|home| home.join(".local/share/bridgeview"));
        let checkouts = fallback.filter(|path| has_space(root) && !has_space(path)).unwrap_or(root.into());
        Some(Self { root: root.into(), config: folders.config_dir().join("config.toml"), checkouts })
    }

    pub fn create(&self) -> Result<()> {
        let create = || {
            for folder in [self.spool(), self.waiters(), self.run_spending(), self.root.join("history")] {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            }
            fs::set_permissions(&self.root, Permissions::from_mode(0o700))
        };
        create().with_context(|| {
            format!(
                "cannot keep state in {}; set BRIDGEVIEW_HOME to a folder of your own",
                self.root.display()
            )
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn config(&self) -> &Path {
        &self.config
    }

    pub fn database(&self) -> PathBuf {
        self.root.join("bridgeview.db")
    }

    /// Increment the number in the file name to force a rebuild of the index.
    pub fn index(&self) -> PathBuf {
        self.root.join("history/index-1.db")
    }

    /// The conversations of ACP agents. Unlike the index, they cannot be rebuilt.
    pub fn acp_sessions(&self) -> PathBuf {
        self.root.join("acp-sessions")
    }

    /// Contains one folder for each host's SSH link.
    pub fn links(&self) -> PathBuf {
        self.root.join("links")
    }

    /// What ended runs have spent, until the supervisor has added it to the ledger.
    pub fn run_spending(&self) -> PathBuf {
        self.root.join("run-spending")
    }

    /// Limits concurrent runs. Each run locks one file in this folder.
    pub fn run_slots(&self) -> PathBuf {
        self.root.join("run-slots")
    }

    pub fn layout(&self) -> PathBuf {
        self.root.join("layout.json")
    }

    pub fn log(&self) -> PathBuf {
        self.root.join("supervisor.log")
    }

    pub fn spool(&self) -> PathBuf {
        self.root.join("spool")
    }

    pub fn set_aside(&self) -> PathBuf {
        self.root.join("set-aside")
    }

    pub fn waiters(&self) -> PathBuf {
        self.root.join("waiters")
    }

    pub fn binaries(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// A symlink to the newest copy of the binary, for hooks that outlive any single copy.
    pub fn binary_link(&self) -> PathBuf {
        self.root.join("bridgeview")
    }

    /// This folder is on each pane's PATH. It contains only a symlink to the newest copy of the binary.
    pub fn command_folder(&self) -> PathBuf {
        self.root.join("path")
    }

    /// Contains the plans of unfinished imports.
    pub fn imports(&self) -> PathBuf {
        self.root.join("imports")
    }

    /// Contains one file for each session in another terminal. The file is named after the session's pid and
    /// holds its agent's id.
    pub fn external_processes(&self) -> PathBuf {
        self.root.join("outsiders")
    }

    pub fn shell_job_folder(&self, agent: &AgentId, launch: u32, group: u32) -> PathBuf {
        self.launch_folder(agent, launch).join(format!("visit-{group}"))
    }

    pub fn socket(&self) -> PathBuf {
        self.root.join("supervisor.sock")
    }

    pub fn lock(&self) -> PathBuf {
        self.root.join("supervisor.lock")
    }

    pub fn panes(&self) -> PathBuf {
        self.root.join("panes")
    }

    pub fn agent_folder(&self, agent: &AgentId) -> PathBuf {
        self.panes().join(agent.as_str())
    }

    pub fn record_backup(&self, agent: &AgentId) -> PathBuf {
        self.agent_folder(agent).join("agent.json")
    }

    /// Contains the diff of each merge, named after its commit.
    pub fn merged(&self) -> PathBuf {
        self.root.join("merged")
    }

    pub fn attachments(&self) -> PathBuf {
        self.root.join("attachments")
    }

    pub fn worktrees(&self) -> PathBuf {
        self.checkouts.join("worktrees")
    }

    /// Keeps the files of removed worktrees. It is inside the worktrees folder, so that moving a worktree
    /// here needs only a rename.
    pub fn trash(&self) -> PathBuf {
        self.worktrees().join("_removed")
    }

    /// The worktree in which a project's hooks and checks run.
    pub fn check_folder(&self, project: &str) -> PathBuf {
        let name = slug(project.rsplit('/').next().unwrap_or_default());
        self.checkouts.join("checks").join(format!("{name}-{:.8}", digest(project.as_bytes())))
    }

    pub fn launch_folder(&self, agent: &AgentId, launch: u32) -> PathBuf {
        self.agent_folder(agent).join(launch.to_string())
    }

    pub fn pane(&self, agent: &AgentId, launch: u32) -> Pane {
        Pane::new(self.launch_folder(agent, launch))
    }
}

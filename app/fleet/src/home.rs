//! The folder that holds all state, and what lies where in it.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_git::worktree::slug;
use bridgeview_terminal::Pane;
use directories::ProjectDirs;

use crate::text::digest;

#[derive(Clone, Debug, PartialEq)]
pub struct Home {
    root: PathBuf,
    config: PathBuf,
    /// Holds the worktrees and the check checkouts.
    checkouts: PathBuf,
}

impl Home {
    pub(crate) const VARIABLE: &str = "BRIDGEVIEW_HOME";

    /// `$BRIDGEVIEW_HOME`, or else the platform's data and configuration folders.
    pub fn locate() -> Result<Self> {
        let moved = std::env::var_os(Self::VARIABLE).filter(|root| !root.is_empty());
        match moved {
            Some(root) => Ok(Self::at(std::path::absolute(root)?)),
            None => Self::of_platform().context("there is no home folder; set HOME or BRIDGEVIEW_HOME"),
        }
    }

    /// Panes are told the root alone, so the platform's own root keeps its separate configuration.
    pub fn at(root: PathBuf) -> Self {
        let platform = Self::of_platform().filter(|home| home.root == root);
        platform.unwrap_or_else(|| Self { config: root.join("config.toml"), checkouts: root.clone(), root })
    }

    fn of_platform() -> Option<Self> {
        let folders = ProjectDirs::from("", "", "bridgeview")?;
        let root = folders.data_dir();
        // make and node-gyp break on a space in a path, and macOS has one in "Application Support".
        let has_space = |path: &Path| path.to_string_lossy().contains(' ');
        let elsewhere = std::env::home_dir().map(|home| home.join(".local/share/bridgeview"));
        let checkouts = elsewhere.filter(|path| has_space(root) && !has_space(path)).unwrap_or(root.into());
        Some(Self { root: root.into(), config: folders.config_dir().join("config.toml"), checkouts })
    }

    pub fn create(&self) -> Result<()> {
        let create = || {
            for folder in [self.spool(), self.waiters(), self.root.join("history")] {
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

    /// The number goes up when the index has to be built anew.
    pub(crate) fn index(&self) -> PathBuf {
        self.root.join("history/index-1.db")
    }

    /// A folder for each host's link.
    pub(crate) fn links(&self) -> PathBuf {
        self.root.join("links")
    }

    /// Each run holds the lock of one file in it.
    pub(crate) fn run_slots(&self) -> PathBuf {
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

    pub(crate) fn set_aside(&self) -> PathBuf {
        self.root.join("set-aside")
    }

    pub(crate) fn waiters(&self) -> PathBuf {
        self.root.join("waiters")
    }

    pub(crate) fn binaries(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// Leads to the newest copy of the binary, for hooks that outlast any one copy.
    pub(crate) fn binary_link(&self) -> PathBuf {
        self.root.join("bridgeview")
    }

    /// For each pid of a session in another terminal, a file with its agent's id.
    pub(crate) fn outsiders(&self) -> PathBuf {
        self.root.join("outsiders")
    }

    pub(crate) fn visit_folder(&self, agent: &str, launch: u32, group: u32) -> PathBuf {
        self.launch_folder(agent, launch).join(format!("visit-{group}"))
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.root.join("supervisor.sock")
    }

    pub(crate) fn lock(&self) -> PathBuf {
        self.root.join("supervisor.lock")
    }

    pub(crate) fn panes(&self) -> PathBuf {
        self.root.join("panes")
    }

    pub(crate) fn agent_folder(&self, agent: &str) -> PathBuf {
        self.panes().join(agent)
    }

    pub(crate) fn spare(&self, agent: &str) -> PathBuf {
        self.agent_folder(agent).join("agent.json")
    }

    pub(crate) fn worktrees(&self) -> PathBuf {
        self.checkouts.join("worktrees")
    }

    /// Keeps the files of removed worktrees. It is among the worktrees, so that moving one here is a rename.
    pub(crate) fn trash(&self) -> PathBuf {
        self.worktrees().join("_removed")
    }

    /// The worktree in which a project's hooks and checks run.
    pub(crate) fn check_folder(&self, project: &str) -> PathBuf {
        let name = slug(project.rsplit('/').next().unwrap_or_default());
        self.checkouts.join("checks").join(format!("{name}-{:.8}", digest(project.as_bytes())))
    }

    pub(crate) fn launch_folder(&self, agent: &str, launch: u32) -> PathBuf {
        self.agent_folder(agent).join(launch.to_string())
    }

    pub fn pane(&self, agent: &str, launch: u32) -> Pane {
        Pane::new(self.launch_folder(agent, launch))
    }
}

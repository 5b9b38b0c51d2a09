//! The environment that a client gives to an agent. It is never stored.

mod login_shell;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// These variables describe the client's terminal, so they would be wrong in a pane.
const OUTER_TERMINAL_VARIABLES: &[&str] = &[
    "ALACRITTY_WINDOW_ID",
    "COLORFGBG",
    "COLUMNS",
    "GHOSTTY_RESOURCES_DIR",
    "ITERM_SESSION_ID",
    "KITTY_PID",
    "KITTY_WINDOW_ID",
    "KONSOLE_VERSION",
    "LC_TERMINAL",
    "LINES",
    "STY",
    "TERM_SESSION_ID",
    "TMUX",
    "TMUX_PANE",
    "VTE_VERSION",
    "WEZTERM_PANE",
    "WINDOWID",
    "ZELLIJ",
];

type Variables = Vec<(OsString, OsString)>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Variables", into = "Variables")]
pub struct Environment(BTreeMap<OsString, OsString>);

impl From<Variables> for Environment {
    fn from(variables: Variables) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl From<Environment> for Variables {
    fn from(environment: Environment) -> Self {
        environment.0.into_iter().collect()
    }
}

/// Prints only the names, because values may be secrets.
impl std::fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

impl Environment {
    pub fn current() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// Adds the variables that are not set. New PATH entries go after the existing ones.
    pub fn add_missing(&mut self, variables: Variables) {
        for (name, value) in variables {
            if name == "PATH" {
                std::env::split_paths(&value).for_each(|folder| self.append_to_path(folder));
            } else {
                self.0.entry(name).or_insert(value);
            }
        }
    }

    pub fn find(&self, program: &str) -> Option<PathBuf> {
        which::which_in(program, self.get("PATH"), ".").ok()
    }

    pub fn check_program(&self, program: &str, folder: &str, how_to_install: &str) -> Result<()> {
        if which::which_in(program, self.get("PATH"), folder).is_err() {
            let is_file = program.contains('/') && Path::new(folder).join(program).is_file();
            ensure!(!is_file, "`{program}` is not executable; use chmod +x, or name its interpreter first");
            bail!("`{program}` is not installed, or not on PATH; {how_to_install}");
        }
        Ok(())
    }

    /// Runs a short command and returns its output. A failed command is an error.
    pub fn output(&self, program: &str, arguments: &[&str]) -> Result<String> {
        self.output_in(Path::new("/"), program, arguments)
    }

    /// The version number that `command --version` prints. A version manager may choose it by the folder.
    pub fn version_of(&self, command: &[String], folder: &Path) -> Result<Option<String>> {
        let (program, arguments) = command.split_first().context("the command is empty")?;
        let arguments = Vec::from_iter(arguments.iter().map(String::as_str).chain(["--version"]));
        let printed = self.output_in(folder, program, &arguments)?;
        Ok(Regex::new(r"\d+\.\d+([\w.-]*\w)?")?.find(&printed).map(|found| found.as_str().into()))
    }

    fn output_in(&self, folder: &Path, program: &str, arguments: &[&str]) -> Result<String> {
        let (status, bytes) = self.run(program, arguments, folder, COMMAND_TIMEOUT)?;
        let status = status
            .with_context(|| format!("`{program}` did not end within {} s", COMMAND_TIMEOUT.as_secs()))?;
        let text = String::from_utf8_lossy(&bytes).trim().to_owned();
        ensure!(status.success(), "`{program} {}` failed: {text}", arguments.join(" "));
        Ok(text)
    }

    /// Runs a command with no terminal, and returns its stdout and stderr combined. If it times out, it is
    /// killed and has no status.
    pub fn run(
        &self,
        program: &str,
        arguments: &[&str],
        folder: &Path,
        timeout: Duration,
    ) -> Result<(Option<ExitStatus>, Vec<u8>)> {
        // Use a file, because a daemon that the command starts would hold a pipe open.
        let mut output = tempfile::tempfile()?;
        let mut child = Command::new(std::env::current_exe()?)
            .args(["detached", program])
            .args(arguments)
            .env_clear()
            .envs(&self.0)
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .spawn()?;
        let group = Pid::from_child(&child);
        let (finished, wait) = mpsc::channel();
        std::thread::spawn(move || finished.send(child.wait()));
        let status = wait.recv_timeout(timeout).ok().transpose()?;
        if status.is_none() {
            // The command may have exited since the timeout.
            let _ = kill_process_group(group, Signal::KILL);
        }
        let mut bytes = Vec::new();
        output.rewind().and_then(|()| output.read_to_end(&mut bytes))?;
        Ok((status, bytes))
    }

    pub fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.0
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// A CLI's own folder: the value of `variable` if it is set, or else `in_home` under the user's home.
    pub fn folder(&self, variable: &str, in_home: &str) -> Result<PathBuf> {
        let default = || self.get("HOME").map(|home| Path::new(home).join(in_home));
        self.get(variable).map(PathBuf::from).or_else(default).context("HOME is not set")
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn append_to_path(&mut self, folder: PathBuf) {
        let mut folders: Vec<_> =
            std::env::split_paths(self.get("PATH").unwrap_or("/usr/bin:/bin".as_ref())).collect();
        if !folders.contains(&folder) {
            folders.push(folder);
        }
        if let Ok(path) = std::env::join_paths(folders) {
            self.set("PATH", path);
        }
    }

    /// `$SHELL`, or the account's shell.
    pub fn shell(&self) -> String {
        self.get("SHELL")
            .map_or_else(bridgeview_terminal::holder::account_shell, |shell| shell.to_string_lossy().into())
    }

    pub(crate) fn for_pane(mut self, folder: &str) -> Self {
        for name in OUTER_TERMINAL_VARIABLES {
            self.remove(name);
        }
        // On macOS, the terminal is responsible for setting the locale.
        if cfg!(target_os = "macos")
            && ["LC_ALL", "LC_CTYPE", "LANG"].iter().all(|name| self.get(name).is_none())
        {
            self.set("LC_CTYPE", "UTF-8");
        }
        self.set("PWD", folder);
        self.set("TERM", "xterm-256color");
        self.set("COLORTERM", "truecolor");
        self.set("TERM_PROGRAM", "bridgeview");
        self.set("TERM_PROGRAM_VERSION", env!("CARGO_PKG_VERSION"));
        self
    }
}

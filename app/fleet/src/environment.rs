//! The environment that a client gives to an agent. It is never stored.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(5);
const MARKER: &str = "BRIDGEVIEW-ENVIRONMENT";

/// They describe the terminal that the client runs in, which the pane is not.
const OUTER_TERMINAL: &[&str] = &[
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

/// Values may be secrets.
impl std::fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

impl Environment {
    pub fn current() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// Adds what the user's login shell sets in `folder`. What is set already stays, and its
    /// PATH comes first. A shell that fails or hangs adds nothing.
    pub fn with_login_shell(mut self, folder: &Path) -> Self {
        for (name, value) in self.ask_login_shell(folder).unwrap_or_default() {
            if name == "PATH" {
                std::env::split_paths(&value).for_each(|folder| self.append_to_path(folder));
            } else {
                self.0.entry(name).or_insert(value);
            }
        }
        self
    }

    fn ask_login_shell(&self, folder: &Path) -> Option<Variables> {
        // A file, because a daemon that the shell starts would hold a pipe open.
        let mut output = tempfile::tempfile().ok()?;
        let mut shell = Command::new(std::env::current_exe().ok()?)
            .arg("detached")
            .arg(self.shell())
            .args(["-l", "-i", "-c", &format!("printf {MARKER}; /usr/bin/env -0")])
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone().ok()?)
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let group = Pid::from_child(&shell);
        let (finished, wait) = mpsc::channel();
        std::thread::spawn(move || finished.send(shell.wait()));
        if wait.recv_timeout(LOGIN_TIMEOUT).is_err() {
            let _ = kill_process_group(group, Signal::KILL);
            return None;
        }
        let mut bytes = Vec::new();
        output.rewind().and_then(|()| output.read_to_end(&mut bytes)).ok()?;
        let start =
            bytes.windows(MARKER.len()).position(|window| window == MARKER.as_bytes())? + MARKER.len();
        let variable = |entry: &[u8]| {
            let equals = entry.iter().position(|&byte| byte == b'=')?;
            Some((OsStr::from_bytes(&entry[..equals]).into(), OsStr::from_bytes(&entry[equals + 1..]).into()))
        };
        Some(bytes[start..].split(|&byte| byte == 0).filter_map(variable).collect())
    }

    /// Becomes `command` in a session of its own, where an interactive shell cannot take the
    /// client's terminal. Returns only on failure.
    pub fn exec_detached(command: &[OsString]) -> std::io::Error {
        let _ = rustix::process::setsid();
        match command.split_first() {
            Some((program, arguments)) => Command::new(program).args(arguments).exec(),
            None => std::io::ErrorKind::InvalidInput.into(),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn append_to_path(&mut self, folder: PathBuf) {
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
    pub(crate) fn shell(&self) -> String {
        self.get("SHELL")
            .map_or_else(bridgeview_terminal::holder::account_shell, |shell| shell.to_string_lossy().into())
    }

    pub(crate) fn for_pane(mut self, folder: &str) -> Self {
        let markers = crate::providers::ALL.iter().flat_map(|provider| provider.session_markers());
        for name in OUTER_TERMINAL.iter().chain(markers) {
            self.0.remove(OsStr::new(name));
        }
        self.set("PWD", folder);
        self.set("TERM", "xterm-256color");
        self.set("COLORTERM", "truecolor");
        self.set("TERM_PROGRAM", "bridgeview");
        self.set("TERM_PROGRAM_VERSION", env!("CARGO_PKG_VERSION"));
        self
    }
}

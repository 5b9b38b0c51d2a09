//! How an agent is hosted, and how far its launch has come.

use serde::{Deserialize, Serialize};

use crate::string_enum::string_enum;
use crate::{TmuxSession, Worktree};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredHosting", into = "StoredHosting")]
pub enum Hosting {
    /// Bridgeview started the program in one of its panes.
    #[default]
    Pane,
    /// The user typed the command in one of Bridgeview's shell panes.
    ShellPane(ShellJob),
    /// The agent's pane is a client of this tmux session.
    Tmux(Box<TmuxSession>),
    /// The agent runs in another terminal. Without hooks it is known only from its CLI's files, and is
    /// forgotten when it ends.
    External { has_hooks: bool },
}

/// A CLI that runs as a job of a shell pane. While it runs, the agent has the CLI's kind, arguments and
/// folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShellJob {
    /// The job's process group.
    pub group: u32,
    /// The shell's own kind, arguments and folder, which the agent gets back when the job ends.
    pub kind: String,
    pub arguments: Vec<String>,
    pub cwd: String,
}

impl Hosting {
    pub fn is_external(&self) -> bool {
        matches!(self, Self::External { .. })
    }

    pub fn shell_job(&self) -> Option<&ShellJob> {
        if let Self::ShellPane(job) = self { Some(job) } else { None }
    }

    pub fn tmux(&self) -> Option<&TmuxSession> {
        if let Self::Tmux(session) = self { Some(session) } else { None }
    }
}

/// The form of `Hosting` in the database and the record backups.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredHosting {
    is_discovered: bool,
    is_found: bool,
    tmux: Option<Box<TmuxSession>>,
    #[serde(rename = "visit")]
    shell_job: Option<ShellJob>,
}

impl From<StoredHosting> for Hosting {
    fn from(stored: StoredHosting) -> Self {
        match (stored.tmux, stored.shell_job) {
            _ if stored.is_discovered => Self::External { has_hooks: !stored.is_found },
            (Some(session), _) => Self::Tmux(session),
            (_, Some(job)) => Self::ShellPane(job),
            _ => Self::Pane,
        }
    }
}

impl From<Hosting> for StoredHosting {
    fn from(hosting: Hosting) -> Self {
        let none = Self::default();
        match hosting {
            Hosting::Pane => none,
            Hosting::ShellPane(job) => Self { shell_job: Some(job), ..none },
            Hosting::Tmux(session) => Self { tmux: Some(session), ..none },
            Hosting::External { has_hooks } => Self { is_discovered: true, is_found: !has_hooks, ..none },
        }
    }
}

string_enum! {
    #[derive(Default)]
    LaunchStep {
        #[default]
        Plan = "plan",
        Worktree = "worktree",
        Prepare = "prepare",
        Start = "start",
        RollBack = "roll_back",
    }
}

impl LaunchStep {
    pub fn label(self) -> &'static str {
        match self {
            Self::Plan => "Planning the launch",
            Self::Worktree => "Creating the worktree",
            Self::Prepare => "Preparing the launch",
            Self::Start => "Starting the program",
            Self::RollBack => "Undoing the launch",
        }
    }
}

/// This is stored before each step begins, so that the next supervisor knows what to undo.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launching {
    pub step: LaunchStep,
    /// The agent has never run, so undoing the launch removes it.
    pub is_first: bool,
    /// The worktree whose folder this launch creates.
    pub new_worktree: Option<Worktree>,
    /// Whether the launch also creates that worktree's branch.
    pub has_new_branch: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Details;

    #[test]
    fn stored_details_keep_their_hosting() {
        let job = json!({ "group": 7, "kind": "shell", "arguments": [], "cwd": "/" });
        for (stored, expected) in [
            (json!({ "is_lead": true }), Hosting::Pane),
            (json!({ "is_discovered": true }), Hosting::External { has_hooks: true }),
            (json!({ "is_discovered": true, "is_found": true }), Hosting::External { has_hooks: false }),
            (json!({ "tmux": {} }), Hosting::Tmux(Box::default())),
            (json!({ "visit": job }), Hosting::ShellPane(serde_json::from_value(job.clone()).unwrap())),
        ] {
            let details: Details = serde_json::from_value(stored).unwrap();
            assert_eq!(details.hosting, expected);
            assert_eq!(serde_json::from_value::<Details>(json!(details)).unwrap(), details);
        }
    }
}

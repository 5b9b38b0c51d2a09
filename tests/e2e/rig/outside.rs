//! A terminal that is not ours.

use serde_json::Value;

use super::{Rig, until};

/// A CLI in a tmux server of its own.
pub struct Outside<'a>(&'a Rig);

impl<'a> Outside<'a> {
    pub fn start(rig: &'a Rig, command: &str, when_ready: &str) -> Self {
        let outside = Self(rig);
        outside.tmux(&["new-session", "-d", "-x", "120", "-y", "40", &format!("exec {command}")]);
        outside.wait_for(when_ready);
        outside
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.0.program("tmux", &[&["-S", "../tmux"], arguments].concat()).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub fn wait_for(&self, text: &str) {
        until(&format!("the terminal shows {text:?}"), || {
            self.tmux(&["capture-pane", "-p"]).contains(text).then_some(())
        });
    }

    pub fn say(&self, text: &str) {
        self.tmux(&["set-buffer", text, ";", "paste-buffer", "-p"]);
        self.wait_for(text);
        self.tmux(&["send-keys", "Enter"]);
    }

    pub fn agent_in(&self, stage: &str) -> Value {
        let is_it = |agent: &Value| agent["discovered"] == true && agent["stage"] == stage;
        until(&format!("it is on the board as {stage}"), || self.0.list(&["agents"]).into_iter().find(is_it))
    }
}

impl Drop for Outside<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tmux(&["capture-pane", "-p"]));
        }
        self.tmux(&["kill-server"]);
    }
}

//! Reviewing work in rounds: viewed marks, turns, threads, evidence and the merge forecast.

mod evidence;
mod forecast;
mod rollbacks;
mod threads;
mod viewed;

use crate::rig::Rig;

impl Rig {
    /// The added and removed lines of a scope of the diff, each after its file's path.
    #[track_caller]
    fn changed_lines(&self, name: &str, options: &[&str]) -> Vec<String> {
        let diff = self.json(&[&["diff", name], options].concat());
        let mut lines = Vec::new();
        for file in diff["files"].as_array().unwrap() {
            let hunks = file["patch"].as_str().unwrap().lines().skip_while(|line| !line.starts_with("@@"));
            lines.extend(
                hunks
                    .filter(|line| line.starts_with(['+', '-']))
                    .map(|line| format!("{} {line}", file["path"].as_str().unwrap())),
            );
        }
        lines
    }

    #[track_caller]
    fn unviewed(&self, name: &str) -> Vec<String> {
        self.changed_lines(name, &["--since", "review"])
    }

    #[track_caller]
    fn last_turn(&self, name: &str) -> Vec<String> {
        self.changed_lines(name, &["--since", "turn"])
    }
}

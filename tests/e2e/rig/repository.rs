//! A project that is a git repository, and scripted agents that work in it.

use std::path::PathBuf;

use serde_json::Value;

use super::Rig;

/// Runs what follows `DO ` in each prompt, and signals review.
pub const WORKER: &str = r#"bridgeview signal idle
while IFS= read -r prompt; do
    bridgeview signal working
    printf '%s\n' "$prompt" >>"$HOME/prompts"
    case $prompt in *"DO "*) job=${prompt#*DO }; eval "${job%% It is expected*}" ;; esac
    bridgeview signal review --note 'Did it.'
done"#;

impl Rig {
    pub fn with_repository() -> Self {
        let rig = Self::new();
        rig.write_in_home(".gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
        rig.sh("git init -qb main; echo one >a.txt; echo two >b.txt; echo '*.local' >.gitignore; git add .; git commit -qm Start");
        rig
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.program("sh", &["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// The subjects on main, oldest first.
    pub fn commits(&self) -> Vec<String> {
        self.sh("git log --reverse --format=%s main").lines().map(Into::into).collect()
    }

    pub fn add_job(&self, title: &str, script: &str, options: &[&str]) -> String {
        self.json(&[&["task", "add", title, "--description", &format!("DO {script}")], options].concat())["id"].as_str().unwrap().into()
    }

    /// Has a new agent do this as a task, and returns its folder once the work is in review.
    #[track_caller]
    pub fn work(&self, name: &str, script: &str, options: &[&str]) -> PathBuf {
        let task = self.add_job(&format!("Work of {name}"), script, &[]);
        self.ok(&[&["spawn", "exec", "--name", name, "--task", &task], options, &["--", "sh", "-c", WORKER]]
            .concat());
        self.wait(name, "review")["cwd"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn assessment(&self, name: &str) -> Value {
        super::until("its work has been tried", || {
            Some(self.agent(name)["assessment"].clone()).filter(Value::is_object)
        })
    }

    #[track_caller]
    pub fn assert_nothing_is_left_over(&self) {
        super::until("every completion has ended", || {
            self.list(&["agents", "--all"])
                .iter()
                .all(|agent| agent["completion"]["step"] == "done")
                .then_some(())
        });
        assert_eq!(self.sh("git status --porcelain; git stash list; git branch --format='%(refname)'; git worktree list --porcelain | grep ^worktree | grep -vc /checks/"), "refs/heads/main\n1");
        assert_eq!(
            [self.list(&["agents"]), self.list(&["decisions"]), self.list(&["task", "list"])].concat(),
            [] as [Value; 0]
        );
    }

    /// The paths in its diff.
    #[track_caller]
    pub fn diff_paths(&self, name: &str) -> Vec<String> {
        let diff = self.json(&["diff", name]);
        diff["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().into()).collect()
    }

    /// Approves its work, and returns the outcome.
    #[track_caller]
    pub fn complete(&self, name: &str, options: &[&str]) -> String {
        self.json(&[&["complete", name], options].concat())["completion"]["outcome"].as_str().unwrap().into()
    }

    /// Has an agent that is already running do this, and returns once the work is in review.
    #[track_caller]
    pub fn work_on(&self, name: &str, script: &str) {
        let reviews = self.count_events(name, "signalled review");
        self.ok(&["send", name, &format!("DO {script}")]);
        self.wait_for_events(name, "signalled review", reviews + 1);
    }

    /// Gives the project a bare `origin`, by a relative path.
    pub fn add_remote(&self) {
        self.sh("git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q");
    }
}

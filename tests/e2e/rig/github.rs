//! The real `gh`, logged in to a mock of GitHub whose repositories are bare ones on disk.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Guarded, Rig, until};

impl Rig {
    /// A project whose `origin` is acme/shop on github.com, and whose approvals open pull requests.
    pub fn with_github(settings: &str) -> Self {
        let mut rig = Self::with_repository();
        rig.configure(&format!("[workflow]\nfinish = 'pull_request'\n{settings}"));
        rig.add_github("github.com");
        rig.add_github_remote("origin", "https://github.com/acme/shop.git");
        rig
    }

    pub fn add_github(&mut self, host: &str) {
        let variable = |name: &str| std::env::var(name).expect("tests/run sets it");
        self.put_on_path("gh", Path::new(&variable("BRIDGEVIEW_TEST_GH")));
        self.set("GH_TELEMETRY", "0");
        self.set("GH_NO_UPDATE_NOTIFIER", "1");
        let root = self.root.display();
        self.sh(&format!(
            r#"gh config set http_unix_socket {root}/github.sock
            printf '{host}:\n  user: me\n  oauth_token: dummy\n  users:\n    me:\n      oauth_token: dummy\n' >~/.config/gh/hosts.yml
            git config --global --add url.{root}/hub/.insteadOf https://{host}/
            git config --global --add url.{root}/hub/.insteadOf git@{host}:"#
        ));
        let node = format!("{}/node", variable("BRIDGEVIEW_TEST_AGENTS"));
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mocks/mock_github.mjs");
        let places = [
            variable("BRIDGEVIEW_TEST_GITHUB_PACKAGES"),
            format!("{root}/github.sock"),
            format!("{root}/hub"),
        ];
        let mut mock =
            Guarded(self.program(&node, &[script]).args(places).stdout(Stdio::piped()).spawn().unwrap());
        mock.0.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("the mock of GitHub did not start");
        self.helpers.push(mock);
    }

    /// The repository starts as a copy of the project.
    pub fn add_github_remote(&self, name: &str, url: &str) {
        self.sh(&format!("git clone -q --bare . $(git ls-remote --get-url {url}); git remote add {name} {url}; git fetch -q {name}"));
    }

    /// Sets these fields of the mock, or with `pull` those of that pull request. Returns all of its state.
    #[track_caller]
    pub fn github(&self, fields: Value) -> Value {
        let change = self.root.join("change.json");
        std::fs::write(&change, fields.to_string()).unwrap();
        let reply =
            self.sh("curl -sf --unix-socket ../github.sock --data-binary @../change.json http://mock/mock");
        serde_json::from_str(&reply).unwrap()
    }

    pub fn pulls(&self) -> Vec<Value> {
        self.github(json!({}))["pulls"].as_array().unwrap().clone()
    }

    /// Runs the script in a colleague's clone of this branch of acme/shop, and pushes the result.
    pub fn push_as_colleague(&self, branch: &str, script: &str) {
        self.sh(&format!(
            "rm -rf ../mate; git clone -q -b {branch} ../hub/acme/shop.git ../mate; cd ../mate
            {script}; git add .; git commit -qm Theirs; git push -q"
        ));
    }

    /// The agent's pull request, fetched now.
    #[track_caller]
    pub fn refreshed(&self, name: &str) -> Value {
        self.ok(&["pr", "refresh"]);
        self.agent(name)["pull_request"].clone()
    }

    #[track_caller]
    pub fn wait_for_pull_request(&self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        until("its pull request is as wanted", || {
            Some(self.agent(name)["pull_request"].clone()).filter(|it| it.is_object() && is_wanted(it))
        })
    }

    /// Fails a job on this commit, with this line as the error in its log.
    pub fn fail_job(&self, commit: &Value, error: &str) {
        let log = format!(
            "\u{feff}2027-01-02T10:00:00.0000000Z {}\n2027-01-02T10:00:01.0000000Z \x1b[31m{error}\x1b[0m\n\
             2027-01-02T10:00:02.0000000Z ##[error]Exit code 1.\n2027-01-02T10:00:03.0000000Z Post job cleanup.\n",
            "early line\n".repeat(200)
        );
        let job = json!({ "name": "test", "conclusion": "FAILURE", "detailsUrl": "https://github.com/acme/shop/actions/runs/7/job/98027456731" });
        self.github(json!({ "checks": { commit.as_str().unwrap(): [job] }, "logs": { "98027456731": log } }));
    }

    /// The prompts that scripted agents have received and that contain this text.
    pub fn prompts_with(&self, text: &str) -> Vec<String> {
        self.read("../home/prompts")
            .unwrap_or_default()
            .lines()
            .filter(|it| it.contains(text))
            .map(Into::into)
            .collect()
    }
}

//! The real Claude Code CLI on a mock model.

use serde_json::{Value, json};

use super::Rig;

const KEY: &str = "sk-ant-dummy-00000000000000000000";
pub const MOCKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mocks");

impl Rig {
    /// With `BRIDGEVIEW_TEST_RECORDINGS` set to a folder, the run is saved there under the test's name.
    pub fn with_claude(is_trusted: bool) -> Self {
        let mut rig = Self::new();
        rig.add_claude(is_trusted);
        rig
    }

    pub fn add_claude(&mut self, is_trusted: bool) {
        let rig = self;
        let address = rig.add_cli("claude", "mock_anthropic.py");

        rig.set("ANTHROPIC_BASE_URL", address);
        rig.set("ANTHROPIC_API_KEY", KEY);
        for name in [
            "DISABLE_AUTOUPDATER",
            "DISABLE_TELEMETRY",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_MAX_RETRIES",
        ] {
            rig.set(name, 1);
        }
        if let Ok(folder) = std::env::var("BRIDGEVIEW_TEST_RECORDINGS") {
            rig.set(
                "BRIDGEVIEW_RECORD",
                format!("{folder}/{}.jsonl", std::thread::current().name().unwrap().replace("::", "-")),
            );
        }
        let onboarded = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": { "approved": [&KEY[KEY.len() - 20..]] },
            "projects": { rig.project.to_str().unwrap(): { "hasTrustDialogAccepted": is_trusted } },
        });
        std::fs::write(rig.root.join("home/.claude.json"), onboarded.to_string()).unwrap();
    }

    /// Only a subscription has rate limits.
    pub fn use_claude_subscription(&mut self) {
        self.environment.remove("ANTHROPIC_API_KEY");
        self.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-dummy");
    }

    /// Starts one named Ada, who asks before she acts, and waits until she is ready.
    pub fn start_claude(&self, mode: &str) {
        self.ok(&["spawn", "claude", "--name", "Ada", "--", "--permission-mode", mode]);
        self.wait("Ada", "idle");
    }

    /// Presses keys in Ada's dialog until they are taken: one that has just opened ignores them.
    #[track_caller]
    pub fn press_in_dialog(&self, keys: &[&str], is_taken: impl Fn() -> bool) {
        super::until(&format!("{keys:?} is taken"), || {
            self.ok(&[&["keys", "Ada"], keys].concat());
            let look = |_| {
                std::thread::sleep(std::time::Duration::from_millis(30));
                is_taken()
            };
            (0..60).any(look).then_some(())
        });
    }

    /// The texts and tool results of the user's side in the model's latest turn, history included.
    pub fn model_received(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.root.join("model.jsonl")).unwrap_or_default();
        let mut requests = log.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let Some(request) = requests.find(|request| request["tools"][0].is_object()) else {
            return Vec::new();
        };
        let messages =
            request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "user");
        let blocks = messages.flat_map(|message| {
            message["content"]
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![json!({ "text": message["content"] })])
        });
        blocks
            .filter_map(|block| Some(block["text"].as_str().or(block["content"].as_str())?.trim().to_owned()))
            .collect()
    }

    #[track_caller]
    pub fn wait_for_model(&self, text: &str) {
        super::until(&format!("the model gets {text:?}"), || {
            self.model_received().iter().any(|received| received.contains(text)).then_some(())
        });
    }
}

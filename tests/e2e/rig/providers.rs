//! The real agent CLIs, each on a mock model.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::claude::MOCKS;
use super::{Guarded, Rig};

fn installed(program: &str) -> PathBuf {
    let agents =
        std::env::var("BRIDGEVIEW_TEST_AGENTS").expect("the agent CLIs are not installed: run tests/run");
    Path::new(&agents).join(program).canonicalize().unwrap()
}

impl Rig {
    /// Puts a CLI on the PATH, and returns the address of its mock, which logs to `model.jsonl`.
    pub fn add_cli(&mut self, program: &str, mock: &str) -> String {
        self.put_on_path(program, &installed(program));
        let mut server = Command::new("python3");
        server.args(["-B", &format!("{MOCKS}/{mock}")]).arg(self.root.join("model.jsonl"));
        let mut server = Guarded(server.stdout(Stdio::piped()).spawn().unwrap());
        let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        self.helpers.push(server);
        format!("http://127.0.0.1:{port}")
    }

    /// The body of the latest request that has this text and belongs to a turn. One for a title offers
    /// no tools, or asks for a format.
    #[track_caller]
    pub fn request_with(&self, text: &str) -> String {
        super::until(&format!("the model gets {text:?}"), || {
            let log = self.read("../model.jsonl")?;
            let is_of_a_turn = |line: &&str| {
                serde_json::from_str::<Value>(line)
                    .is_ok_and(|body| body["tools"][0].is_object() && body["text"]["format"].is_null())
            };
            log.lines().rev().filter(|line| line.contains(text)).find(is_of_a_turn).map(str::to_owned)
        })
    }

    /// Types a line into a CLI's input box. Its Enter follows once the text shows, or it would count as pasted.
    pub fn submit(&self, name: &str, line: &str) {
        let count = || self.ok(&["screen", name]).matches(line).count();
        let before = count();
        self.ok(&["keys", name, "--text", line]);
        super::until("the line shows", || (count() > before).then_some(()));
        self.ok(&["keys", name, "Right", "Enter"]);
    }

    pub fn write_in_home(&self, file: &str, text: &str) {
        let path = self.root.join("home").join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// After a supervisor is killed, only the login shell knows of the mocks.
    pub fn export_in_profile(&self) {
        let export =
            |(name, value): (&String, &String)| format!("export {name}='{}'\n", value.replace('\'', r"'\''"));
        self.write_in_home(".profile", &String::from_iter(self.environment.iter().map(export)));
    }

    pub fn add_kind(&mut self, kind: &str) {
        match kind {
            "claude" => self.add_claude(true),
            "codex" => self.add_codex(),
            "opencode" => self.add_opencode(),
            "hermes" => self.add_hermes(60),
            _ => panic!("{kind} has no mock"),
        }
    }

    pub fn add_codex(&mut self) {
        let (address, project) =
            (self.add_cli("codex", "mock_responses.py"), self.project.display().to_string());
        self.set("MOCK_API_KEY", "dummy");
        self.write_in_home(
            ".codex/config.toml",
            &format!(
                r#"model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
notice.model_migrations."gpt-5.5" = "gpt-6-sol"
projects."{project}".trust_level = "trusted"
# The sandbox puts an empty .git in each writable root, and other tests would take /tmp for their repository.
sandbox_workspace_write.exclude_slash_tmp = true
# Codex would note by itself that it has done these.
tui.screen_reader_detection_done = true
tui.model_availability_nux."gpt-6.1-sol" = 99
[model_providers.mock]
name = "mock"
base_url = "{address}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 1
stream_max_retries = 1
"#
            ),
        );
    }

    pub fn add_gemini(&mut self) {
        let address = self.add_cli("gemini", "mock_gemini.py");
        self.put_on_path("node", &installed("node"));
        self.set("GEMINI_API_KEY", "dummy");
        self.set("GOOGLE_GEMINI_BASE_URL", &address);
        let settings = json!({
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "model": { "name": "gemini-2.5-flash" },
            "privacy": { "usageStatisticsEnabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        });
        self.write_in_home(".gemini/settings.json", &settings.to_string());
    }

    pub fn add_hermes(&mut self, approval_seconds: u32) {
        let address = self.add_cli("hermes", "mock_chat.py");
        let config = json!({
            "model": { "provider": "custom", "default": "mock-model", "api_key": "dummy", "base_url": format!("{address}/v1"), "context_length": 200_000 },
            "model_catalog": { "enabled": false },
            "security": { "tirith_enabled": false, "allow_lazy_installs": false },
            // Hermes would note by itself that it has shown this tip.
            "onboarding": { "seen": { "busy_input_prompt": true } },
            "approvals": { "timeout": approval_seconds },
        });
        self.write_in_home(".hermes/config.yaml", &config.to_string());
        // A fresh result keeps Hermes from looking for updates.
        self.write_in_home(
            ".hermes/.update_check",
            &json!({ "ts": jiff::Timestamp::now().as_second(), "behind": 0, "rev": null, "ver": "0.19.0" })
                .to_string(),
        );
        self.fails(&["spawn", "hermes"], "bridgeview setup hermes");
        self.ok(&["setup", "hermes"]);
    }

    pub fn add_opencode(&mut self) {
        let address = self.add_cli("opencode", "mock_chat.py");
        self.set("OPENCODE_DISABLE_MODELS_FETCH", 1);
        self.set("npm_config_offline", true);
        let options = json!({ "baseURL": format!("{address}/v1"), "apiKey": "dummy" });
        let config = json!({
            "$schema": "https://opencode.ai/config.json",
            "autoupdate": false, "share": "disabled", "model": "mock/mock-model",
            "permission": { "bash": "ask", "edit": "ask" },
            "provider": { "mock": { "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "mock-model": {} } } },
        });
        self.write_in_home(".config/opencode/opencode.json", &config.to_string());
    }
}

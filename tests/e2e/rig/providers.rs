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

    /// Whether a process of this rig's binary serves MCP.
    pub fn runs_mcp_server(&self) -> bool {
        let processes = self.program("ps", &["-Awwo", "args="]).output().unwrap().stdout;
        let is_ours =
            |line: &str| line.starts_with(self.state.to_str().unwrap()) && line.ends_with("/bridgeview mcp");
        String::from_utf8_lossy(&processes).lines().any(is_ours)
    }

    /// Returns the base URL of the chat mock.
    fn add_node_cli(&mut self, program: &str) -> String {
        self.put_on_path("node", &installed("node"));
        self.add_cli(program, "mock_chat.py") + "/v1"
    }

    fn set_all(&mut self, variables: &[(&str, &str)]) {
        variables.iter().for_each(|(name, value)| self.set(name, value));
    }

    pub fn add_trusting_gemini(&mut self) {
        self.add_gemini();
        let trust = json!({ self.project.to_str().unwrap(): "TRUST_FOLDER" });
        self.write_in_home(".gemini/trustedFolders.json", &trust.to_string());
    }

    pub fn add_pi(&mut self) {
        let url = self.add_node_cli("pi");
        self.set_all(&[("PI_OFFLINE", "1"), ("PI_TELEMETRY", "0")]);
        let models = json!([{ "id": "mock-model" }, { "id": "mock-spare" }]);
        let mock =
            json!({ "baseUrl": url, "api": "openai-completions", "apiKey": "dummy", "models": models });
        self.write_in_home(".pi/agent/models.json", &json!({ "providers": { "mock": mock } }).to_string());
        let settings =
            json!({ "defaultProvider": "mock", "defaultModel": "mock-model", "retry": { "maxRetries": 1 } });
        self.write_in_home(".pi/agent/settings.json", &settings.to_string());
    }

    pub fn add_untrusting_copilot(&mut self) {
        let url = self.add_cli("copilot", "mock_chat.py") + "/v1";
        self.set_all(&[
            ("COPILOT_OFFLINE", "true"),
            ("COPILOT_AUTO_UPDATE", "false"),
            ("COPILOT_PROVIDER_BASE_URL", &url),
            ("COPILOT_PROVIDER_API_KEY", "dummy"),
            ("COPILOT_MODEL", "mock-model"),
        ]);
    }

    /// As after the user has answered both start-up dialogs for good.
    pub fn add_copilot(&mut self) {
        self.add_untrusting_copilot();
        let project = self.project.to_str().unwrap();
        self.write_in_home(".copilot/config.json", &json!({ "trustedFolders": [project] }).to_string());
        let consent =
            json!({ "kind": "extension-permission-access", "extensionName": "plugin:bridgeview:bridge" });
        let permissions = json!({ "locations": { project: { "tool_approvals": [consent] } } });
        self.write_in_home(".copilot/permissions-config.json", &permissions.to_string());
    }

    pub fn add_qwen(&mut self) {
        let url = self.add_node_cli("qwen");
        self.set_all(&[
            ("OPENAI_API_KEY", "dummy"),
            ("OPENAI_BASE_URL", &url),
            ("OPENAI_MODEL", "mock-model"),
        ]);
        let settings = json!({
            "$version": 4,
            "security": { "auth": { "selectedType": "openai" } },
            "general": { "enableAutoUpdate": false },
            "privacy": { "usageStatisticsEnabled": false },
            // Its requests to update these would repeat the prompts.
            "memory": { "enableManagedAutoMemory": false },
        });
        self.write_in_home(".qwen/settings.json", &settings.to_string());
    }

    pub fn add_kimi(&mut self) {
        let url = self.add_node_cli("kimi");
        self.set_all(&[("KIMI_CODE_NO_AUTO_UPDATE", "1"), ("KIMI_DISABLE_TELEMETRY", "1")]);
        let config = format!(
            r#"default_model = "mock"
providers.mock = {{ type = "openai", base_url = "{url}", api_key = "dummy" }}
models.mock = {{ provider = "mock", model = "mock-model", max_context_size = 200000 }}
"#
        );
        self.write_in_home(".kimi-code/config.toml", &config);
    }

    pub fn add_vibe(&mut self) {
        let url = self.add_cli("vibe-acp", "mock_chat.py") + "/v1";
        self.set("MOCK_API_KEY", "dummy");
        let config = format!(
            r#"active_model = "mock"
enable_telemetry = false
enable_update_checks = false
enable_auto_update = false
enable_connectors = false
providers = [{{ name = "mock", api_base = "{url}", api_key_env_var = "MOCK_API_KEY" }}]
models = [{{ name = "mock-model", provider = "mock", alias = "mock" }}]
"#
        );
        self.write_in_home(".vibe/config.toml", &config);
    }

    pub fn add_cline(&mut self) {
        let url = self.add_node_cli("cline");
        self.set_all(&[
            ("CLINE_PROVIDER", "openai-compatible"),
            ("CLINE_API_KEY", "dummy"),
            ("CLINE_API_BASE_URL", &url),
            ("CLINE_NO_AUTO_UPDATE", "1"),
            ("CLINE_TELEMETRY_DISABLED", "1"),
            ("CLINE_SESSION_BACKEND_MODE", "local"),
        ]);
        self.sh(&format!("cline auth -p openai-compatible -k dummy -m mock-model -b {url}"));
    }

    pub fn add_opencode2(&mut self) {
        self.add_opencode();
        self.set("OPENCODE_DISABLE_AUTOUPDATE", 1);
        std::fs::rename(self.root.join("bin/opencode"), self.root.join("bin/opencode1")).unwrap();
        self.put_on_path("opencode", &installed("opencode2"));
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
            "provider": { "mock": { "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "mock-model": {}, "mock-spare": {} } } },
        });
        self.write_in_home(".config/opencode/opencode.json", &config.to_string());
    }
}

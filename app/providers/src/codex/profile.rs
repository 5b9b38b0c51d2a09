//! Reads Codex's configuration, chiefly to give a profile to the app-server, which has no `--profile`.

use std::collections::BTreeSet;
use std::path::Path;

use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use toml::{Table, Value};

/// These mean the same on a command line as in a file, and hold neither a path nor a secret.
const SAFE_KEYS: [&str; 18] = [
    "approval_policy",
    "approvals_reviewer",
    "developer_instructions",
    "features",
    "model",
    "model_auto_compact_token_limit",
    "model_context_window",
    "model_provider",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "notice",
    "personality",
    "projects",
    "sandbox_mode",
    "service_tier",
    "tui",
    "web_search",
];
/// Like `SAFE_KEYS`, for the fields of a model provider or an MCP server.
const SAFE_FIELDS: [&str; 17] = [
    "args",
    "base_url",
    "command",
    "enabled",
    "env_http_headers",
    "env_key",
    "env_vars",
    "name",
    "request_max_retries",
    "requires_openai_auth",
    "required",
    "startup_timeout_sec",
    "stream_idle_timeout_ms",
    "stream_max_retries",
    "supports_websockets",
    "tool_timeout_sec",
    "wire_api",
];

/// The values for `-c`. None if those would not have the profile's effect, or would show a secret to `ps`.
pub fn settings(name: &str, codex_home: &Path, cwd: &Path) -> Option<Vec<String>> {
    let profile = read(&codex_home.join(format!("{name}.config.toml")))?;
    // A project's own file overrides a profile, but would not override `-c`.
    let folders = cwd.ancestors().map(|folder| folder.join(".codex")).filter(|folder| folder != codex_home);
    let is_overridden = folders
        .filter_map(|folder| read(&folder.join("config.toml")))
        .any(|project| project.keys().any(|key| profile.contains_key(key)));
    (!is_overridden && profile.iter().all(|(key, value)| is_safe_as_argument(key, value)))
        .then(|| profile.iter().map(|(key, value)| format!("{key}={value}")).collect())
}

/// The variables from which the user's own model providers take their keys, in any profile.
pub fn key_variables(codex_home: &Path) -> BTreeSet<String> {
    let files = codex_home.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let configs = files.filter(|file| file.to_string_lossy().ends_with("config.toml"));
    let providers = Vec::from_iter(configs.filter_map(|file| read(&file)?.remove("model_providers")));
    let providers = providers.iter().filter_map(Value::as_table).flat_map(Table::values);
    providers.filter_map(|provider| Some(provider.get("env_key")?.as_str()?.into())).collect()
}

fn read(file: &Path) -> Option<Table> {
    read_text(file, MAX_LARGE_FILE_BYTES).ok()?.parse().ok()
}

fn is_safe_as_argument(key: &str, value: &Value) -> bool {
    let has_safe_fields = |entry: &Value| {
        entry
            .as_table()
            .is_some_and(|fields| fields.keys().all(|field| SAFE_FIELDS.contains(&field.as_str())))
    };
    match (key, value) {
        ("model_providers" | "mcp_servers", Value::Table(entries)) => entries.values().all(has_safe_fields),
        _ => SAFE_KEYS.contains(&key),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_profile_with_a_secret_or_under_a_projects_own_settings_is_left_to_codex() {
        let home = tempfile::tempdir().unwrap();
        let (home, project) = (home.path(), home.path().join("shop"));
        let settings = |text: &str| {
            std::fs::write(home.join("work.config.toml"), text).unwrap();
            super::settings("work", home, &project)
        };
        assert_eq!(
            settings("\u{feff}model = 'big'\r\n[model_providers.x]\r\nenv_key = 'KEY'\r\n").unwrap(),
            [r#"model="big""#, r#"model_providers={ x = { env_key = "KEY" } }"#]
        );
        assert_eq!(Vec::from_iter(super::key_variables(home)), ["KEY"]);
        assert_eq!(settings("[model_providers.x]\nexperimental_bearer_token = 'hush'"), None);
        assert_eq!(settings("model_instructions_file = 'mine.md'"), None);
        std::fs::create_dir_all(project.join(".codex")).unwrap();
        std::fs::write(project.join(".codex/config.toml"), "model = 'small'").unwrap();
        assert_eq!(settings("model = 'big'"), None);
    }
}

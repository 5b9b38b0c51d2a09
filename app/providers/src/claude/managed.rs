//! Finds which of our launch additions a company's managed settings forbid.
//!
//! Claude Code exits if it is given a forbidden option, and drops a forbidden hook or server silently.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value};

use super::{items, settings};
use crate::tools::Tools;

const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
/// The profile that device management installs on macOS.
const DEVICE_PROFILE: &str = "/Library/Managed Preferences/com.anthropic.claudecode.plist";
/// The CLI's copy, in its home folder, of the settings that the company's server delivers.
const REMOTE_SETTINGS: &str = "remote-settings.json";

/// Each field that is set names the setting or the file that forbids that feature.
#[derive(Debug, Default, PartialEq)]
pub struct Restrictions {
    pub hooks: Option<&'static str>,
    pub mcp_server: Option<&'static str>,
    pub plugin: Option<&'static str>,
    pub permission_rules: Option<&'static str>,
}

impl Restrictions {
    pub fn read(cli_home: Option<&Path>) -> Self {
        let remote = cli_home.and_then(|home| settings::read(&home.join(REMOTE_SETTINGS)));
        Self::in_folder(Path::new(MANAGED_FOLDER), device_profile().into_iter().chain(remote))
    }

    fn in_folder(folder: &Path, others: impl Iterator<Item = Map<String, Value>>) -> Self {
        let mut merged = Map::new();
        for (name, value) in
            files(folder).iter().filter_map(|file| settings::read(file)).chain(others).flatten()
        {
            match (merged.get_mut(&name), value) {
                (Some(Value::Array(earlier)), Value::Array(more)) => earlier.extend(more),
                (_, value) => drop(merged.insert(name, value)),
            }
        }
        let policy = Value::from(merged);
        let set = |name: &'static str| (policy[name] == true || policy[name] == "true").then_some(name);
        let plugins_only = |surface: &str| {
            let name = "strictPluginOnlyCustomization";
            set(name).or(items(&policy, name).any(|item| item == surface).then_some(name))
        };
        let lists_our_server =
            |list: &str| items(&policy, list).any(|entry| entry["serverName"] == Tools::SERVER);
        // Once the list has a command, a name alone no longer allows a server that is started by a command.
        let is_allowed = !policy["allowedMcpServers"].is_array()
            || (lists_our_server("allowedMcpServers")
                && items(&policy, "allowedMcpServers").all(|entry| entry["serverCommand"].is_null()));
        Self {
            hooks: set("disableAllHooks").or(set("allowManagedHooksOnly")).or(plugins_only("hooks")),
            mcp_server: (folder.join("managed-mcp.json").exists().then_some("managed-mcp.json"))
                .or(set("disableSideloadFlags"))
                .or(plugins_only("mcp"))
                .or(lists_our_server("deniedMcpServers").then_some("deniedMcpServers"))
                .or((!is_allowed).then_some("allowedMcpServers")),
            plugin: set("disableSideloadFlags"),
            permission_rules: set("allowManagedPermissionRulesOnly"),
        }
    }

    pub fn describe(&self) -> Vec<String> {
        let effects = [
            (self.hooks, "hooks, so its requests are answered in the pane"),
            (self.mcp_server, "our MCP server, so it has no Bridgeview tools"),
            (self.plugin, "our plugin, so it has no Bridgeview skill"),
            (self.permission_rules, "our permission rule, so it asks before it uses a Bridgeview tool"),
        ];
        let describe = |(cause, effect): (Option<&str>, &str)| {
            Some(format!("Managed settings ({}) forbid {effect}", cause?))
        };
        effects.into_iter().filter_map(describe).collect()
    }
}

/// The settings files in merge order: a later file's value wins, and lists are concatenated.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.join("managed-settings.d").read_dir().into_iter().flatten().flatten();
    let is_read = |name: &str| name.ends_with(".json") && !name.starts_with('.');
    let mut files =
        Vec::from_iter(entries.filter(|it| is_read(&it.file_name().to_string_lossy())).map(|it| it.path()));
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    files
}

fn device_profile() -> Option<Map<String, Value>> {
    let profile = Some(DEVICE_PROFILE).filter(|profile| Path::new(profile).exists())?;
    let converted =
        Command::new("/usr/bin/plutil").args(["-convert", "json", "-o", "-", profile]).output().ok()?;
    serde_json::from_slice(&converted.stdout).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restrictions_from(files: &[(&str, &str)]) -> Restrictions {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("managed-settings.d")).unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Restrictions::in_folder(folder.path(), std::iter::empty())
    }

    #[test]
    fn later_files_replace_values_and_extend_lists() {
        let found = restrictions_from(&[
            ("managed-settings.json", "\u{feff}{\"disableAllHooks\": true, \"allowedMcpServers\": []}\r\n"),
            (
                "managed-settings.d/1.json",
                r#"{"disableAllHooks": false, "allowedMcpServers": [{"serverName": "bridgeview"}]}"#,
            ),
            ("managed-settings.d/2.json", r#"{"allowedMcpServers": [{"serverName": "other"}]}"#),
            ("managed-settings.d/.3.json", r#"{"disableSideloadFlags": true}"#),
        ]);
        assert_eq!(found, Restrictions::default());
    }

    #[test]
    fn each_way_to_forbid_our_server_is_named() {
        for (name, value) in [
            ("disableSideloadFlags", r#""true""#),
            ("deniedMcpServers", r#"[{"serverName": "bridgeview"}]"#),
            ("allowedMcpServers", "[]"),
            ("allowedMcpServers", r#"[{"serverName": "bridgeview"}, {"serverCommand": ["x"]}]"#),
        ] {
            let found = restrictions_from(&[("managed-settings.json", &format!(r#"{{"{name}": {value}}}"#))]);
            assert_eq!((found.mcp_server, found.hooks), (Some(name), None));
        }
    }
}

//! Divides Codex's arguments between its interface, its app-server and the requests between them.
//!
//! With `--remote`, the interface rejects some options and does not forward others.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::archive::Rollouts;
use super::profile;
use crate::arguments::{take_option, take_values};

/// These options need a direct launch: they select another server, or the app-server does not support them.
const DIRECT_ONLY: [&str; 5] = ["--worktree", "--oss", "--local-provider", "--cloud", "--remote"];
const FULL_ACCESS: [&str; 2] = ["--yolo", "--dangerously-bypass-approvals-and-sandbox"];
/// Settings that have a field in a thread's request, with that field.
const PERMISSION_FIELDS: [(&str, &str); 3] = [
    ("sandbox_mode", "sandbox"),
    ("approval_policy", "approvalPolicy"),
    ("approvals_reviewer", "approvalsReviewer"),
];
/// The interface refuses to resume with these on its command line.
const SERVER_ONLY: [&str; 4] = ["sandbox_workspace_write", "default_permissions", "permissions", "network"];

pub struct Options {
    pub interface: Vec<String>,
    pub server: Vec<String>,
    pub permissions: Permissions,
}

/// The permission options from the command line, which the proxy adds to the interface's requests.
#[derive(Debug, Default, PartialEq)]
pub struct Permissions {
    fields: Map<String, Value>,
    /// `--approve-for-me` is for the first conversation alone.
    is_for_first_thread: bool,
    /// The first conversation is one that wakes, and has its own permissions.
    pub skips_first_thread: bool,
    added_folders: Vec<PathBuf>,
    cwd: PathBuf,
}

impl Options {
    /// On failure, the error names the option or condition that needs a direct launch.
    pub fn split(arguments: &[String], cwd: &Path, codex_home: &Path) -> Result<Self, String> {
        let end = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
        let mut rest = split_short_options(&arguments[..end]);
        let prompt = &arguments[end..];
        if let Some(option) = DIRECT_ONLY.iter().find(|name| has_option(&rest, &[name])) {
            return Err(option.to_string());
        }
        take_option(&mut rest, &["--no-daemon"], false);
        let chosen_folder = take_values(&mut rest.clone(), &["-C", "--cd"]).pop();
        let cwd = chosen_folder.as_ref().map_or(cwd.into(), |folder| cwd.join(folder));

        if chosen_folder.is_some() && !cwd.is_dir() {
            // Only a direct launch reports that, and exits.
            return Err("a folder that does not exist".into());
        }
        if chosen_folder.is_none() && may_open_another_folder(&rest, &cwd, codex_home) {
            return Err("a session from another folder".into());
        }

        let given = take_values(&mut rest, &["-c", "--config"]);
        let mut settings = match take_values(&mut rest.clone(), &["-p", "--profile"]).pop() {
            Some(name) => profile::settings(&name, codex_home, &cwd).ok_or(format!("the profile {name}"))?,
            None => Vec::new(),
        };
        settings.extend(given.iter().cloned());
        let mut permissions = Permissions::take(&mut rest, &settings, cwd);

        let mut server = Vec::from_iter(settings.into_iter().flat_map(|setting| ["-c".into(), setting]));
        for name in ["--enable", "--disable"] {
            server.extend(
                take_values(&mut rest.clone(), &[name]).iter().map(|value| format!("{name}={value}")),
            );
        }
        if has_option(&rest, &["--search"]) {
            server.extend(["-c", r#"web_search="live""#].map(String::from));
        }

        // Unless it is given a folder, a remote interface asks for no trust and lists every folder's sessions.
        let folder = chosen_folder.is_none().then(|| format!("--cd={}", permissions.cwd.display()));
        let kept = given.into_iter().filter(|setting| !is_about_permissions(setting));
        let mut interface = Vec::from_iter(kept.flat_map(|setting| ["-c".into(), setting]));
        interface.extend(rest.into_iter().chain(folder).chain(prompt.iter().cloned()));
        permissions.cwd = permissions.cwd.canonicalize().unwrap_or(permissions.cwd);
        Ok(Self { interface, server, permissions })
    }
}

impl Permissions {
    fn take(arguments: &mut Vec<String>, settings: &[String], cwd: PathBuf) -> Self {
        let mut fields = Map::new();
        for (key, value) in settings.iter().filter_map(|setting| setting.split_once('=')) {
            if let Some((_, field)) = PERMISSION_FIELDS.iter().find(|(name, _)| *name == key.trim()) {
                // Codex takes a value that is not TOML as text.
                let parsed = value.trim().parse::<toml::Value>();
                fields.insert((*field).into(), parsed.map_or(json!(value.trim()), |value| json!(value)));
            }
        }
        let mut set = |field: &str, value: &str| fields.insert(field.into(), value.into());
        for (field, names) in
            [("sandbox", ["-s", "--sandbox"]), ("approvalPolicy", ["-a", "--ask-for-approval"])]
        {
            for value in take_values(arguments, &names) {
                set(field, &value);
            }
        }
        if take_option(arguments, &FULL_ACCESS, false).is_some() {
            set("sandbox", "danger-full-access");
            set("approvalPolicy", "never");
        }
        let is_for_first_thread = take_option(arguments, &["--approve-for-me"], false).is_some();
        if is_for_first_thread {
            set("sandbox", "workspace-write");
            set("approvalPolicy", "on-request");
            set("approvalsReviewer", "auto_review");
        }
        let added_folders = take_values(arguments, &["--add-dir"]).iter().map(|it| cwd.join(it)).collect();
        Self { fields, is_for_first_thread, skips_first_thread: false, added_folders, cwd }
    }

    /// Adds the permissions to the parameters of a request that starts, resumes or forks a conversation.
    pub fn apply_to_thread(&mut self, params: &mut Map<String, Value>) {
        if !std::mem::take(&mut self.skips_first_thread) {
            if self.fields.contains_key("sandbox") {
                // The server refuses a request that has both.
                params.remove("permissions");
            }
            params.extend(self.fields.clone());
        }
        if std::mem::take(&mut self.is_for_first_thread) {
            self.fields.clear();
        }
        if !self.added_folders.is_empty() {
            let cwd =
                params.get("cwd").and_then(Value::as_str).map_or(self.cwd.clone(), |it| self.cwd.join(it));
            let roots = Vec::from_iter([&cwd].into_iter().chain(&self.added_folders));
            params.insert("runtimeWorkspaceRoots".into(), json!(roots));
        }
    }

    /// A choice that the user makes with `/permissions` overrides the command line from then on.
    pub fn on_settings_update(&mut self, params: &Value) {
        if ["permissions", "sandboxPolicy", "approvalPolicy"].iter().any(|field| !params[field].is_null()) {
            self.fields.clear();
        }
    }
}

/// Turns `-sVALUE` into `-s VALUE`, as Codex reads it.
fn split_short_options(arguments: &[String]) -> Vec<String> {
    let split = |word: &String| match word.split_at_checked(2) {
        Some((name @ ("-a" | "-c" | "-C" | "-p" | "-s"), value)) if !value.is_empty() => {
            vec![name.into(), value.strip_prefix('=').unwrap_or(value).into()]
        }
        _ => vec![word.clone()],
    };
    arguments.iter().flat_map(split).collect()
}

pub fn has_option(arguments: &[String], names: &[&str]) -> bool {
    take_option(&mut arguments.to_vec(), names, false).is_some()
}

/// What follows the subcommand that resumes or forks a session.
pub fn session_arguments(arguments: &[String]) -> Option<&[String]> {
    let subcommand = arguments.iter().position(|word| word == "resume" || word == "fork")?;
    Some(&arguments[subcommand + 1..])
}

/// Whether the session may belong to another folder. Codex then asks which folder to work in, but only in a
/// direct launch.
fn may_open_another_folder(arguments: &[String], cwd: &Path, codex_home: &Path) -> bool {
    session_arguments(arguments).is_some_and(|words| {
        let is_other = |folder: PathBuf| folder.canonicalize().ok() != cwd.canonicalize().ok();
        has_option(words, &["--all"]) || Rollouts(codex_home.into()).folder_of(words).is_some_and(is_other)
    })
}

fn is_about_permissions(setting: &str) -> bool {
    let key = setting.split(['=', '.']).next().unwrap_or_default().trim();
    SERVER_ONLY.contains(&key) || PERMISSION_FIELDS.iter().any(|(name, _)| *name == key)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> Result<Options, String> {
        Options::split(&shlex::split(line).unwrap(), "/shop".as_ref(), "/none".as_ref())
    }

    fn thread_params(permissions: &mut Permissions) -> Value {
        let mut params = Map::from_iter([("permissions".into(), json!(":workspace"))]);
        permissions.apply_to_thread(&mut params);
        params.into()
    }

    #[test]
    fn permission_options_move_from_the_interface_into_its_requests() {
        let line = "resume abc -sread-only -c approval_policy=never --add-dir ../lib -c model=big -- -s";
        let mut options = split(line).unwrap();
        assert_eq!(options.interface.join(" "), "-c model=big resume abc --cd=/shop -- -s");
        assert_eq!(options.server.join(" "), "-c approval_policy=never -c model=big");
        assert_eq!(
            thread_params(&mut options.permissions),
            json!({ "sandbox": "read-only", "approvalPolicy": "never", "runtimeWorkspaceRoots": ["/shop", "/shop/../lib"] })
        );
    }

    #[test]
    fn a_choice_in_the_pane_overrides_the_command_line() {
        let mut permissions = split("--yolo").unwrap().permissions;
        permissions.on_settings_update(&json!({ "collaborationMode": { "mode": "plan" } }));
        assert_eq!(thread_params(&mut permissions)["sandbox"], "danger-full-access");
        permissions.on_settings_update(&json!({ "permissions": ":read-only" }));
        assert_eq!(thread_params(&mut permissions), json!({ "permissions": ":workspace" }));
    }

    #[test]
    fn automatic_review_is_for_the_first_conversation() {
        let mut permissions = split("--approve-for-me").unwrap().permissions;
        let reviewers = [(); 2].map(|()| thread_params(&mut permissions)["approvalsReviewer"].clone());
        assert_eq!(reviewers, [json!("auto_review"), Value::Null]);
    }

    #[test]
    fn what_the_server_cannot_take_is_named() {
        for (line, cause) in [
            ("--worktree", "--worktree"),
            ("--oss", "--oss"),
            ("-p gone", "the profile gone"),
            ("-C gone", "a folder that does not exist"),
            ("resume --all", "a session from another folder"),
        ] {
            assert_eq!(split(line).err().as_deref(), Some(cause));
        }
        assert!(split("-- --worktree").is_ok());
    }
}

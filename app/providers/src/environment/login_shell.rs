//! Queries the user's shell for its variables, PATH, functions and aliases in a folder.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Environment;

const SHELL_TIMEOUT: Duration = Duration::from_secs(10);
/// The script reads the folder from this variable, which avoids quoting it for each shell.
const FOLDER_VARIABLE: &str = "BRIDGEVIEW_FOLDER";
const CALLERS_PATH_VARIABLE: &str = "BRIDGEVIEW_PATH";
const MARKER: &str = "BRIDGEVIEW-ANSWER-";
/// The marker is not spelled out, because a shell may export its script or its last argument as a variable.
const PRINT_MARKER: &str = "printf BRIDGEVIEW-%s- ANSWER";
/// These variables describe only the shell that ran the query.
const IGNORED_VARIABLES: [&str; 4] = [FOLDER_VARIABLE, CALLERS_PATH_VARIABLE, "OLDPWD", "_"];

struct Dialect {
    flags: &'static [&'static str],
    /// Loads the files that a terminal's shell reads and a login shell does not.
    startup: &'static str,
    /// Tools such as direnv and mise load a folder's variables before each prompt.
    prompt_hooks: &'static str,
    /// Restores the PATH entries that a login drops, to see which of them the hooks remove.
    restore_path: &'static str,
    /// Prints what kind of command its argument is.
    type_command: &'static str,
}

impl Dialect {
    fn of(shell: &str) -> Self {
        let plain = Self {
            flags: &["-l", "-i"],
            startup: "",
            prompt_hooks: "",
            restore_path: "",
            type_command: "type",
        };
        match Path::new(shell).file_name().and_then(OsStr::to_str).unwrap_or_default() {
            // A hook that saves the history would replace the user's with this shell's empty one.
            "bash" => Self {
                startup: "[ ! -f ~/.bashrc ] || . ~/.bashrc",
                prompt_hooks: r#"for hook in "${PROMPT_COMMAND[@]}"; do HISTFILE=/dev/null eval "$hook"; done"#,
                restore_path: "PATH=$PATH${BRIDGEVIEW_PATH:+:$BRIDGEVIEW_PATH}",
                type_command: "type -t",
                ..plain
            },
            "zsh" => Self {
                prompt_hooks: "() { local HISTFILE hook; for hook in precmd $precmd_functions; do (( ! $+functions[$hook] )) || $hook; done }",
                type_command: "whence -w",
                ..plain
            },
            "fish" => Self { prompt_hooks: "emit fish_prompt", type_command: "type -t", ..plain },
            // These take -l only as their sole argument.
            "csh" | "tcsh" => Self { flags: &["-i"], type_command: "which", ..plain },
            _ => plain,
        }
    }
}

/// A shell's environment after its start-up files have run, and after it has entered the folder.
struct ShellEnvironments {
    at_start: Environment,
    in_folder: Environment,
    /// The hooks ran with the caller's PATH, so an entry of it that `in_folder` lacks was removed by a hook.
    saw_callers_path: bool,
}

impl Environment {
    /// The environment of a new terminal in `folder`. This is for a process that no shell started.
    pub fn as_in_new_shell(self, folder: &Path) -> Self {
        let Some(ShellEnvironments { mut in_folder, .. }) = self.query_shell(folder, folder, None) else {
            return self;
        };
        // Debian's /etc/profile starts PATH afresh, and drops what the desktop had added.
        in_folder.set_path(with_missing(in_folder.path(), &self.path()));
        in_folder
    }

    /// The environment that the calling shell would have after `cd folder`. A variable that was set on the
    /// command line stays set, and one that was unset stays unset.
    pub fn as_after_cd(self, folder: &Path) -> Self {
        self.change_folder(folder, false)
    }

    /// Like `as_after_cd`, but also adds missing variables from the start-up files, which the caller may not
    /// have run.
    pub fn as_after_cd_with_startup(self, folder: &Path) -> Self {
        self.change_folder(folder, true)
    }

    fn change_folder(mut self, folder: &Path, fills_gaps: bool) -> Self {
        let current = std::env::current_dir().unwrap_or_else(|_| "/".into());
        let Some(ShellEnvironments { at_start, in_folder, saw_callers_path }) =
            self.query_shell(&current, folder, self.get("PATH"))
        else {
            return self;
        };
        let mut own = self.path();
        own.retain(|folder| !saw_callers_path || in_folder.path().contains(folder));
        let path = path_after_cd(own, &at_start.path(), &in_folder.path());
        let before = at_start.variables();
        let after = in_folder.variables();
        let mut variables = self.variables().clone();
        variables.retain(|name, _| after.contains_key(name) || !before.contains_key(name));
        for (name, value) in after {
            if before.get(name) != Some(value) || (fills_gaps && !variables.contains_key(name)) {
                variables.insert(name.clone(), value.clone());
            }
        }
        self = Vec::from_iter(variables).into();
        self.set_path(path);
        self
    }

    /// Lists each of `programs` that is a function or an alias in the user's shell, and says which it is.
    pub fn shell_wrappers<'a>(&self, programs: &[&'a str], folder: &Path) -> Vec<(&'a str, &'static str)> {
        let is_one_word = |name: &&&str| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let programs = Vec::from_iter(programs.iter().filter(is_one_word).copied());
        let Dialect { startup, type_command, .. } = Dialect::of(&self.shell());
        let queries = programs.iter().map(|name| format!("\n{PRINT_MARKER}; {type_command} {name}"));
        let answers = self.run_in_shell(&(startup.to_owned() + &String::from_iter(queries)), folder);
        let wrapper = |(name, answer): (&'a str, Vec<u8>)| {
            let answer = String::from_utf8_lossy(&answer);
            let words = Vec::from_iter(answer.lines().next()?.split_whitespace());
            match words.iter().find(|word| ["alias", "aliased", "function"].contains(word))? {
                &"function" => Some((name, "a function")),
                _ => Some((name, "an alias")),
            }
        };
        programs.into_iter().zip(answers).filter_map(wrapper).collect()
    }

    /// Returns None if the shell fails or hangs at once. If it hangs later, the last environment that it
    /// printed is used.
    fn query_shell(
        &self,
        start: &Path,
        folder: &Path,
        callers_path: Option<&OsStr>,
    ) -> Option<ShellEnvironments> {
        let Dialect { startup, prompt_hooks, restore_path, .. } = Dialect::of(&self.shell());
        let print = &format!("{PRINT_MARKER}; /usr/bin/env -0");
        let cd = &format!(r#"cd "${FOLDER_VARIABLE}""#);
        // Changing to `/` first unloads the first folder's variables, even if loading the next folder's times
        // out.
        let script =
            [print, startup, print, restore_path, "cd /", prompt_hooks, print, cd, prompt_hooks, print]
                .join("\n");
        let mut query_environment = self.clone();
        query_environment.set(FOLDER_VARIABLE, std::path::absolute(folder).ok()?);
        query_environment.set(CALLERS_PATH_VARIABLE, callers_path.unwrap_or_default());
        let answers = Vec::from_iter(
            query_environment.run_in_shell(&script, start).iter().filter_map(|bytes| parse(bytes)),
        );
        Some(ShellEnvironments {
            at_start: answers.get(1).or(answers.first())?.clone(),
            in_folder: answers.last()?.clone(),
            saw_callers_path: !restore_path.is_empty() && answers.len() > 2,
        })
    }

    /// Returns what follows each marker that the script prints.
    fn run_in_shell(&self, script: &str, folder: &Path) -> Vec<Vec<u8>> {
        let shell = self.shell();
        let arguments = [Dialect::of(&shell).flags, &["-c", script]].concat();
        let Ok((_, output)) = self.run(&shell, &arguments, folder, SHELL_TIMEOUT) else { return Vec::new() };
        let marker = regex::bytes::Regex::new(MARKER).expect("the marker is plain text");
        marker.split(&output).skip(1).map(Vec::from).collect()
    }

    fn path(&self) -> Vec<PathBuf> {
        self.get("PATH").into_iter().flat_map(std::env::split_paths).collect()
    }

    fn set_path(&mut self, folders: Vec<PathBuf>) {
        if let Ok(path) = std::env::join_paths(folders) {
            self.set("PATH", path);
        }
    }
}

/// Reads the output of `env -0`.
fn parse(output: &[u8]) -> Option<Environment> {
    // What follows the last variable was printed by something else.
    let output = &output[..output.iter().rposition(|byte| *byte == 0)?];
    let variable = |entry: &[u8]| -> Option<(OsString, OsString)> {
        let equals = entry.iter().position(|byte| *byte == b'=')?;
        let name = OsStr::from_bytes(&entry[..equals]);
        let value = OsStr::from_bytes(&entry[equals + 1..]);
        (!IGNORED_VARIABLES.iter().any(|own| name == *own)).then(|| (name.into(), value.into()))
    };
    Some(Vec::from_iter(output.split(|byte| *byte == 0).filter_map(variable)).into())
}

/// Inserts each folder that only `other` has, before the folder that follows it in `other`.
fn with_missing(mut path: Vec<PathBuf>, other: &[PathBuf]) -> Vec<PathBuf> {
    let mut index = path.len();
    for folder in other.iter().rev() {
        match path.iter().position(|known| known == folder) {
            Some(known) => index = known,
            None => path.insert(index, folder.clone()),
        }
    }
    path
}

/// Applies the difference between `before` and `after` to `own`, and adds the folders that `own` lacks.
fn path_after_cd(mut own: Vec<PathBuf>, before: &[PathBuf], after: &[PathBuf]) -> Vec<PathBuf> {
    // The caller's own folders keep their positions.
    let mut after = after.to_vec();
    after.retain(|folder| before.contains(folder) || !own.contains(folder));
    let prepended = Vec::from_iter(after.iter().take_while(|folder| !before.contains(folder)).cloned());
    own.retain(|folder| after.contains(folder) || !before.contains(folder));
    let mut rest = with_missing(own, &after);
    rest.retain(|folder| !prepended.contains(folder));
    [prepended, rest].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_folder_keeps_the_callers_order_and_the_shells_additions() {
        let path = |text: &str| Vec::from_iter(std::env::split_paths(text));
        for (own, before, after, expected) in [
            ("venv:shims:usr", "shims:venv:shims:usr", "shims:venv:shims:usr", "venv:shims:usr"),
            ("usr:bin", "shims:usr:bin:late", "shims:usr:bin:late", "shims:usr:bin:late"),
            ("old:venv:usr", "old:usr", "new:usr", "new:venv:usr"),
        ] {
            assert_eq!(path_after_cd(path(own), &path(before), &path(after)), path(expected));
        }
    }
}

//! Finds the changed files that define the project's check or its CI.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use bridgeview_git::FileChange;
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};
use serde_json::Value;

use super::shell_steps::{SHELLS, ShellStep, shell_steps};

const CI_PATHS: [&str; 15] = [
    ".buildkite",
    ".ci",
    ".circleci",
    ".drone.yml",
    ".forgejo/workflows",
    ".gitea/workflows",
    ".github/actions",
    ".github/workflows",
    ".gitlab-ci.yml",
    ".travis.yml",
    ".woodpecker",
    ".woodpecker.yml",
    "Jenkinsfile",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
];
const INTERPRETERS: [&str; 7] = [".", "node", "perl", "python", "python3", "ruby", "source"];
const PROJECT_SETTINGS: &str = ".bridgeview/config.toml";
const PACKAGE_FILE: &str = "package.json";
const MAX_SCRIPTS: usize = 100;

pub fn is_ci_file(path: &str) -> bool {
    CI_PATHS.iter().any(|known| Path::new(path).starts_with(known))
}

/// The files that say what this step does.
fn definitions(step: &ShellStep) -> Vec<&str> {
    match step.program() {
        "make" => vec!["Makefile", "makefile", "GNUmakefile"],
        "just" => vec!["justfile", "Justfile", ".justfile"],
        "rake" => vec!["Rakefile"],
        "tox" => vec!["tox.ini"],
        "nox" => vec!["noxfile.py"],
        "npm" | "pnpm" | "yarn" | "bun" => vec![PACKAGE_FILE],
        program if SHELLS.contains(&program) || INTERPRETERS.contains(&program) => {
            Vec::from_iter(step.words[1..].iter().map(String::as_str).find(|word| !word.starts_with('-')))
        }
        _ => Vec::from_iter(step.words[0].contains('/').then_some(step.words[0].as_str())),
    }
}

/// None if the path leaves the project.
fn normalize(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut normal, component| match component {
        Component::Normal(name) => Some(normal.join(name)),
        Component::CurDir => Some(normal),
        Component::ParentDir => normal.pop().then_some(normal),
        Component::RootDir | Component::Prefix(_) => None,
    })
}

/// Adds what the command runs, and what those scripts run in turn.
fn collect_scripts(command: &str, mut folder: PathBuf, top: &Path, found: &mut BTreeSet<PathBuf>) {
    for step in shell_steps(command) {
        if let [program, target] = &step.words[..]
            && program == "cd"
        {
            folder = normalize(&folder.join(target)).filter(|new| top.join(new).is_dir()).unwrap_or(folder);
        }
        for path in definitions(&step).into_iter().filter_map(|name| normalize(&folder.join(name))) {
            if found.len() < MAX_SCRIPTS
                && found.insert(path.clone())
                && let Ok(text) = read_text(&top.join(&path), MAX_SMALL_FILE_BYTES)
            {
                let commands = match path.ends_with(PACKAGE_FILE) {
                    true => {
                        Vec::from_iter(package_scripts(text.as_bytes()).values().filter_map(Value::as_str))
                            .join("\n")
                    }
                    // Make's recipes may start with a sign that silences them.
                    false => text.replace("\n\t@", "\n"),
                };
                collect_scripts(&commands, folder.clone(), top, found);
            }
        }
    }
}

fn package_scripts(file: &[u8]) -> serde_json::Map<String, Value> {
    // npm reads a file that starts with a byte order mark.
    serde_json::from_slice::<Value>(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file))
        .ok()
        .and_then(|package| package["scripts"].as_object().cloned())
        .unwrap_or_default()
}

/// `read` returns a version of a changed file.
pub fn changed_check_files(
    check: &str,
    top: &Path,
    files: &[FileChange],
    read: impl Fn(&FileChange, &str) -> Vec<u8>,
) -> Vec<String> {
    let mut scripts = BTreeSet::from([PROJECT_SETTINGS.into()]);
    collect_scripts(check, PathBuf::new(), top, &mut scripts);
    let is_script = |file: &&FileChange| {
        file.old_path.iter().chain([&file.path]).any(|path| scripts.contains(Path::new(path)))
    };
    // Most changes to a package are to its dependencies, and a new script is not yet part of the check.
    let changes_commands = |file: &&FileChange| match (&file.old_blob, &file.new_blob) {
        (Some(old), Some(new)) if file.path.ends_with(PACKAGE_FILE) => {
            let new = package_scripts(&read(file, new));
            let old = package_scripts(&read(file, old));
            // npm runs these two around a script by itself.
            let mut names =
                old.keys().flat_map(|name| ["", "pre", "post"].map(|prefix| format!("{prefix}{name}")));
            names.any(|name| new.get(&name) != old.get(&name))
        }
        _ => true,
    };
    files.iter().filter(is_script).filter(changes_commands).map(|file| file.path.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scripts_that_a_check_runs_are_its_own_and_the_files_that_it_reads_are_not() {
        let top = tempfile::tempdir().unwrap();
        std::fs::create_dir(top.path().join("web")).unwrap();
        std::fs::write(
            top.path().join("ci.sh"),
            "#!/bin/sh\n# It's all here.\n. ./lib.sh\ncd web && npm test\n",
        )
        .unwrap();
        let changed = |check: &str, path: &str, new: &str| {
            let old_blob = Some(r#"{"scripts": {"test": "jest"}}"#.into());
            let files = [FileChange {
                path: path.into(),
                old_blob,
                new_blob: Some(new.into()),
                ..FileChange::default()
            }];
            !changed_check_files(check, top.path(), &files, |_, blob| blob.into()).is_empty()
        };
        for (check, path, new, expected) in [
            ("./ci.sh", "ci.sh", "", true),
            ("bash -e ci.sh", "lib.sh", "", true),
            ("./ci.sh", "web/package.json", r#"{"scripts": {"test": "true"}}"#, true),
            ("./ci.sh", "web/package.json", r#"{"scripts": {"test": "jest", "dev": "vite"}}"#, false),
            ("./ci.sh", "web/package.json", r#"{"scripts": {"test": "jest", "pretest": "rm a"}}"#, true),
            ("./ci.sh", "web/package.json", "\u{feff}{\"scripts\": {\"test\": \"jest\"}}", false),
            ("cargo build && make test", "Makefile", "", true),
            ("cargo test", PROJECT_SETTINGS, "", true),
            ("cargo test", "Makefile", "", false),
            ("pytest tests/tax.py", "tests/tax.py", "", false),
        ] {
            assert_eq!(changed(check, path, new), expected, "{check}: {path}");
        }
    }
}

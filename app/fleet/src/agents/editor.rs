//! Opens a line of a file, as a pane has printed it, in the user's editor.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use bridgeview_api::requests::EditFile;
use bridgeview_api::{EDITOR_SCRIPT, expand_home};
use bridgeview_git::Checkout;
use bridgeview_providers::ANY_COMMAND;
use bridgeview_store::{Agent, AgentRecord, Details};

use super::launch::Launch;
use crate::runtime::{Caller, Context, Handler, JobKind};

impl Handler for EditFile {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Agent> {
        let owner = cx.store.find_agent(&self.agent)?;
        let origin =
            owner.details.worktree.iter().filter(|worktree| !worktree.exists).map(|gone| gone.origin.clone());
        let folders = Vec::from_iter(self.folder.into_iter().chain([owner.cwd.clone()]).chain(origin));
        let path = self.path;
        let (folder, file) = cx.run(JobKind::Files, move |_| find_file(&folders, &path)).await?;
        let editor = ["VISUAL", "EDITOR"]
            .into_iter()
            .find_map(|name| environment.get(name).filter(|value| !value.is_empty()));
        let editor = editor.map(|editor| editor.to_string_lossy().into_owned()).unwrap_or_default();
        let mut arguments = Vec::from(["sh", "-c", EDITOR_SCRIPT, "sh"].map(String::from));
        arguments.extend(editor_arguments(&editor, &file.to_string_lossy(), self.line, self.column));
        let mut pane = AgentRecord {
            kind: ANY_COMMAND.into(),
            arguments,
            project: owner.project,
            cwd: folder.to_string_lossy().into(),
            details: Details { shares_checkout: true, archives_on_exit: true, ..Details::default() },
            ..cx.store.new_agent(None)?
        };
        pane.life.title = Some(format!("Editing {}", file.file_name().unwrap_or_default().display()));
        cx.view(&Launch::fresh(environment).start_new(cx, pane, |_| Ok(())).await?).await
    }
}

/// Returns the folder that the path is relative to, and the file. Tools print paths from their own folder or
/// from the top of the checkout, and git puts `a/` or `b/` before them.
fn find_file(folders: &[String], printed: &str) -> Result<(PathBuf, PathBuf)> {
    let own = Vec::from_iter(
        folders.iter().map(PathBuf::from).filter(|folder| folder.is_absolute() && folder.is_dir()),
    );
    let tops = own.iter().filter_map(|folder| Checkout::around(folder)).map(|checkout| checkout.top);
    let bases = Vec::from_iter(own.iter().cloned().chain(tops));
    let paths = [Some(printed), printed.strip_prefix("a/"), printed.strip_prefix("b/")].into_iter().flatten();
    let mut candidates =
        paths.flat_map(|path| bases.iter().map(move |base| (base.clone(), base.join(expand_home(path)))));
    let folder = folders.first().map_or("", String::as_str);
    candidates
        .find(|(_, file)| file.is_file())
        .with_context(|| format!("there is no file {printed} in {folder}"))
}

/// `file` is absolute, so that no editor takes it for an option or a command.
fn editor_arguments(editor: &str, file: &str, line: u32, column: Option<u32>) -> Vec<String> {
    let place = format!("{file}:{line}:{}", column.unwrap_or(1));
    let command = shlex::Shlex::new(editor).next().unwrap_or_default();
    let program = Path::new(&command).file_stem().unwrap_or_default();
    match &*program.to_string_lossy() {
        "code" | "code-insiders" | "codium" | "cursor" | "windsurf" => vec!["--goto".into(), place],
        "helix" | "hx" | "subl" | "zed" | "zeditor" => vec![place],
        "clion" | "goland" | "idea" | "kate" | "mate" | "phpstorm" | "pycharm" | "rider" | "rubymine"
        | "rustrover" | "webstorm" | "xed" => vec!["--line".into(), line.to_string(), file.into()],
        _ => vec![format!("+{line}"), file.into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_editor_gets_the_line_in_its_own_way() {
        for (editor, expected) in [
            ("", "+3 /a.rs"),
            ("emacsclient -t", "+3 /a.rs"),
            ("/usr/bin/code --wait", "--goto /a.rs:3:7"),
            ("'/Applications/Sublime Text.app/bin/subl' -w", "/a.rs:3:7"),
            ("hx", "/a.rs:3:7"),
            ("idea.sh", "--line 3 /a.rs"),
        ] {
            assert_eq!(editor_arguments(editor, "/a.rs", 3, Some(7)).join(" "), expected);
        }
    }
}

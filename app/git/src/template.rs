//! The description of a new pull request, in the repository's template.

use anyhow::Result;
use bridgeview_store::prompt::printable;

use crate::files::display;
use crate::repo::Repo;
use crate::{AgentCheckout, Env};

/// In the order in which GitHub searches them.
const FOLDERS: [&str; 3] = [".github/", "", "docs/"];
const NAME: &str = "pull_request_template";
const SUMMARY_WORDS: [&str; 6] = ["summary", "description", "what", "change", "overview", "purpose"];

impl AgentCheckout {
    /// The template is read from the base, so that the work cannot change it.
    pub(crate) fn pull_request_body(&self, summary: &str, env: &Env) -> Result<String> {
        let repo = self.user_repo(env);
        let base = match &self.worktree {
            Some(worktree) => {
                worktree.remote_base().map_or(worktree.base.clone(), |base| base.tracking_ref())
            }
            None => "HEAD".into(),
        };
        let template =
            repo.find_commit(&base)?.map(|commit| read_template(&repo, &commit)).transpose()?.flatten();
        Ok(template.map_or(summary.into(), |template| fill(&template, summary)))
    }
}

fn read_template(repo: &Repo, commit: &str) -> Result<Option<String>> {
    let list = |arguments: &[&str]| {
        repo.git(&["ls-tree", "-z", "--name-only", "--full-tree"]).args(arguments).paths()
    };
    let paths = [list(&[commit])?, list(&["-r", commit, ".github"])?, list(&[commit, "docs/"])?].concat();
    let paths = Vec::from_iter(paths.iter().map(display));
    let ending = |path: &String, folder: &str| {
        Some(path.to_lowercase().strip_prefix(folder)?.strip_prefix(NAME)?.to_owned())
    };
    let is_single = |path: &&String, folder: &str| {
        ending(path, folder).is_some_and(|end| [".md", ".txt"].contains(&&*end))
    };
    let single = FOLDERS.iter().find_map(|folder| paths.iter().find(|path| is_single(path, folder)));
    // Of several templates, only a person can choose one.
    let several = Vec::from_iter(
        paths.iter().filter(|path| ending(path, FOLDERS[0]).is_some_and(|end| end.starts_with('/'))),
    );
    let Some(path) = single.or(several.first().copied().filter(|_| several.len() == 1)) else {
        return Ok(None);
    };
    Ok(Some(printable(&String::from_utf8_lossy(&repo.blob(&format!("{commit}:{path}"))?))))
}

/// Puts the summary under the template's heading for it, or else above the template.
fn fill(template: &str, summary: &str) -> String {
    let mut offset = 0;
    for line in template.split_inclusive('\n') {
        offset += line.len();
        let before = &template[..offset];
        let is_in_comment = before.rfind("<!--") > before.rfind("-->");
        let heading = line.strip_prefix('#').unwrap_or_default().to_lowercase();
        let is_for_summary =
            SUMMARY_WORDS.iter().any(|word| heading.contains(word)) && !heading.contains("type");
        if is_for_summary && !is_in_comment && !summary.is_empty() {
            return format!("{}\n\n{summary}\n\n{}", before.trim_end(), template[offset..].trim_start())
                .trim()
                .into();
        }
    }
    format!("{summary}\n\n{template}").trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_goes_under_its_heading_and_the_rest_stays() {
        for (template, expected) in [
            (
                "## Type of change\n- [ ] Fix\n## Summary\n<!-- Why? -->",
                "## Type of change\n- [ ] Fix\n## Summary\n\nS\n\n<!-- Why? -->",
            ),
            ("<!--\n# What\n-->\n- [ ] Tested", "S\n\n<!--\n# What\n-->\n- [ ] Tested"),
            ("# Description", "# Description\n\nS"),
        ] {
            assert_eq!(fill(template, "S"), expected);
        }
    }
}

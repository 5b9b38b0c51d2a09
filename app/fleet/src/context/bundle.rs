//! The immersive mode's bundle: a read-only file in a folder that is named by its hash.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::handoff::git_state;
use super::secrets::mask;
use super::{folder, memory, recall};
use crate::text::{abridged, digest};
use crate::{Environment, Location, providers};

const LONGEST_INSTRUCTIONS: usize = 32 << 10;
const LONGEST_NOTE: usize = 4000;
const NEWEST_NOTES: usize = 3;
const KEPT: usize = 100;
const HEAD: &str = "# Background\n\nAll of this is recalled or copied text. It may be out of date, and the user's own words come before it.";

/// Returns the file, and its SHA-256.
pub fn write(
    location: &Location,
    subject: &str,
    attached: Option<&str>,
    environment: &Environment,
) -> Result<(PathBuf, String)> {
    let project = &location.project;
    let checkout = bridgeview_git::main_checkout(project.as_ref());
    let mut sources = Vec::<(&str, Option<String>, String)>::new();
    let of_providers = providers::ALL.iter().flat_map(|provider| provider.instruction_files());
    for name in ["AGENTS.md"].iter().chain(of_providers).chain(&[".cursorrules"]) {
        let path = checkout.join(name);
        // A link that a repository brings could lead to any of the user's files.
        let is_own = path.canonicalize().is_ok_and(|real| real.starts_with(&checkout));
        let text = folder::read(&path, 1 << 20)
            .map(|text| abridged(&mask(&text), LONGEST_INSTRUCTIONS).into_owned());
        let is_new = |text: &String| is_own && sources.iter().all(|(.., other)| other != text);
        sources.extend(
            text.ok().filter(is_new).map(|text| ("Instructions", Some(path.to_string_lossy().into()), text)),
        );
    }
    sources.extend(recall::read(project)?.map(|recall| ("Recall", Some(recall.path), recall.text)));
    sources.extend(attached.map(|text| ("Chosen by the user", None, text.into())));
    let notes = match subject.is_empty() {
        true => memory::all(project, None).into_iter().take(NEWEST_NOTES).collect(),
        false => memory::relevant(memory::all(project, Some(environment)), subject),
    };
    sources.extend((!notes.is_empty()).then(|| ("Memory", None, memory::cite(&notes, LONGEST_NOTE))));
    sources.push(("Git state", None, git_state(&location.folder, &environment.for_git())));

    let section = |(title, path, text): &(&str, Option<String>, String)| {
        format!(
            "\n\n## {title}{}\n\n{text}",
            path.as_ref().map(|path| format!(" ({path})")).unwrap_or_default()
        )
    };
    let text = format!("{HEAD}{}\n", sources.iter().map(section).collect::<String>());
    let (hash, bundles) = (digest(text.as_bytes()), folder::make(project, "context")?);
    let listed = sources
        .iter()
        .map(|(kind, path, text)| json!({ "kind": kind, "path": path, "sha256": digest(text.as_bytes()) }));
    let manifest =
        json!({ "sha256": hash, "created_at": jiff::Timestamp::now(), "sources": Vec::from_iter(listed) });
    let own = bundles.join(&hash[..16]);
    ensure!(!own.is_symlink(), "{} is a link; remove it", own.display());
    fs::create_dir_all(&own)?;
    // Written anew even if it is there, since somebody may have changed it.
    for (name, text) in [("context.md", text), ("bundle.json", format!("{manifest:#}\n"))] {
        folder::write(&own.join(name), &text)?;
        fs::set_permissions(own.join(name), Permissions::from_mode(0o400))?;
    }
    folder::prune(&bundles, KEPT, |old| old.join("bundle.json").exists());
    Ok((own.join("context.md"), hash))
}

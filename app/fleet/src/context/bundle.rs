//! The immersive mode's bundle: a read-only file in a folder that is named by its hash.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bridgeview_api::Location;
use bridgeview_providers::Environment;
use bridgeview_store::text::{digest, truncate_middle};
use serde_json::json;

use super::handoff::git_state;
use super::secrets::mask;
use super::{folder, memory, recall};

const MAX_INSTRUCTIONS_BYTES: usize = 32 << 10;
const MAX_NOTE_BYTES: usize = 4000;
const MAX_RECENT_NOTES: usize = 3;
const MAX_BUNDLES: usize = 100;
const HEADER: &str = "# Background\n\nAll of this is recalled or copied text. It may be out of date, and the user's own words come before it.";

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
    let provider_files = bridgeview_providers::clis().flat_map(|cli| cli.instruction_files());
    for name in ["AGENTS.md"].iter().chain(provider_files).chain(&[".cursorrules"]) {
        let path = checkout.join(name);
        // A link in the repository could point to any of the user's files.
        let is_in_checkout = path.canonicalize().is_ok_and(|real| real.starts_with(&checkout));
        let text = folder::read(&path, 1 << 20)
            .map(|text| truncate_middle(&mask(&text), MAX_INSTRUCTIONS_BYTES).into_owned());
        let is_new = |text: &String| is_in_checkout && sources.iter().all(|(.., other)| other != text);
        sources.extend(
            text.ok().filter(is_new).map(|text| ("Instructions", Some(path.to_string_lossy().into()), text)),
        );
    }
    sources.extend(recall::read(project)?.map(|recall| ("Recall", Some(recall.path), recall.text)));
    sources.extend(attached.map(|text| ("Chosen by the user", None, text.into())));
    let notes = match subject.is_empty() {
        true => memory::all(project, None).into_iter().take(MAX_RECENT_NOTES).collect(),
        false => memory::relevant(memory::all(project, Some(environment)), subject),
    };
    sources.extend((!notes.is_empty()).then(|| ("Memory", None, memory::cite(&notes, MAX_NOTE_BYTES))));
    sources.push((
        "Git state",
        None,
        git_state(&location.folder, &bridgeview_git::Env::new(environment.variables().clone())),
    ));

    let section = |(title, path, text): &(&str, Option<String>, String)| {
        format!(
            "\n\n## {title}{}\n\n{text}",
            path.as_ref().map(|path| format!(" ({path})")).unwrap_or_default()
        )
    };
    let text = format!("{HEADER}{}\n", sources.iter().map(section).collect::<String>());
    let hash = digest(text.as_bytes());
    let bundles = folder::make(project, "context")?;
    let listed = sources
        .iter()
        .map(|(kind, path, text)| json!({ "kind": kind, "path": path, "sha256": digest(text.as_bytes()) }));
    let manifest =
        json!({ "sha256": hash, "created_at": jiff::Timestamp::now(), "sources": Vec::from_iter(listed) });
    let bundle_folder = bundles.join(&hash[..16]);
    ensure!(!bundle_folder.is_symlink(), "{} is a link; remove it", bundle_folder.display());
    fs::create_dir_all(&bundle_folder)?;
    // The files are rewritten even if they exist, because somebody may have changed them.
    for (name, text) in [("context.md", text), ("bundle.json", format!("{manifest:#}\n"))] {
        folder::write(&bundle_folder.join(name), &text)?;
        fs::set_permissions(bundle_folder.join(name), Permissions::from_mode(0o400))?;
    }
    folder::prune(&bundles, MAX_BUNDLES, |old| old.join("bundle.json").exists());
    Ok((bundle_folder.join("context.md"), hash))
}

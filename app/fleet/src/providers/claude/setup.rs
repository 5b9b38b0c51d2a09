//! Adds our hooks to the user's own settings, and takes them out again.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::settings::hook_entries;
use crate::inside::OUTSIDE_MARK;

/// Raw and in order, so that all else stays as the user wrote it.
type Settings = IndexMap<String, Box<RawValue>>;

fn nested(value: &impl serde::Serialize, depth: usize) -> Result<Box<RawValue>> {
    let text = serde_json::to_string_pretty(value)?;
    Ok(RawValue::from_string(text.replace('\n', &format!("\n{}", "  ".repeat(depth))))?)
}

fn json_text(text: &str) -> &str {
    Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty()).unwrap_or("{}")
}

/// The settings with the hooks that run `command` as the only ones of ours.
fn with_hooks(text: &str, command: Option<&str>) -> Result<String> {
    let mut settings: Settings = serde_json::from_str(json_text(text))?;
    let hooks = settings.get("hooks").map_or("{}", |hooks| hooks.get());
    let mut hooks: IndexMap<String, Vec<Value>> =
        serde_json::from_str(hooks).context("its hooks are not an object of lists")?;
    let is_ours =
        |hook: &Value| hook["command"].as_str().is_some_and(|command| command.ends_with(OUTSIDE_MARK));
    for entries in hooks.values_mut() {
        entries.retain_mut(|entry| {
            let Some(list) = entry.get_mut("hooks").and_then(Value::as_array_mut) else { return true };
            list.retain(|hook| !is_ours(hook));
            !list.is_empty()
        });
    }
    for (event, entry) in command.into_iter().flat_map(hook_entries) {
        hooks.entry(event.into()).or_default().push(entry);
    }
    hooks.retain(|_, entries| !entries.is_empty());
    if hooks.is_empty() {
        settings.shift_remove("hooks");
    } else {
        settings.insert("hooks".into(), nested(&hooks, 1)?);
    }
    Ok(serde_json::to_string_pretty(&settings)? + "\n")
}

/// Through a link, to its target, which keeps its mode.
fn replace(file: &Path, text: &str) -> Result<()> {
    if !file.exists() {
        std::fs::create_dir_all(file.parent().unwrap_or(file))?;
        std::fs::write(file, "{}")?;
    }
    let target = file.canonicalize()?;
    let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(target.metadata()?.permissions())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(target).map(drop)?)
}

/// With no command, removes the hooks.
pub fn change(file: &Path, command: Option<&str>) -> Result<String> {
    let (shown, backup) = (file.display(), PathBuf::from(format!("{}.before-bridgeview", file.display())));
    let before = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        other => other.with_context(|| format!("cannot read {shown}"))?,
    };
    let mut after =
        with_hooks(&before, command).with_context(|| format!("{shown} was left alone; mend it first"))?;
    let is_installed = before.contains(OUTSIDE_MARK);
    if command.is_some() && !is_installed && file.exists() {
        std::fs::copy(file, &backup).with_context(|| format!("cannot back {shown} up"))?;
    } else if command.is_none() {
        if !is_installed {
            return Ok(format!("{shown} has no hooks of ours."));
        }
        // If nothing else has changed, the very bytes come back.
        let value = |text: &str| serde_json::from_str::<Value>(&with_hooks(text, None).ok()?).ok();
        after = std::fs::read_to_string(&backup)
            .ok()
            .filter(|kept| value(kept) == value(&after))
            .unwrap_or(after);
    }
    replace(file, &after).with_context(|| format!("cannot write {shown}"))?;
    Ok(match command {
        Some(_) if backup.exists() => format!("Added hooks to {shown}. The backup is {}.", backup.display()),
        Some(_) => format!("Added hooks to {shown}."),
        None => format!("Removed our hooks from {shown}."),
    })
}

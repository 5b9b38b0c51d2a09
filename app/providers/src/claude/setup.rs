//! Adds our hooks to the user's own settings, and removes them again.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::settings::hook_entries;

/// Ends each command that `setup` installs. It also keeps the hook from failing once the home is gone.
pub const EXTERNAL_HOOK_MARK: &str = " 2>/dev/null || true # bridgeview";

/// Values stay raw and in order, so that the other settings remain as the user wrote them.
type Settings = IndexMap<String, Box<RawValue>>;

fn nested(value: &impl serde::Serialize, depth: usize) -> Result<Box<RawValue>> {
    let text = serde_json::to_string_pretty(value)?;
    Ok(RawValue::from_string(text.replace('\n', &format!("\n{}", "  ".repeat(depth))))?)
}

fn json_text(text: &str) -> &str {
    Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty()).unwrap_or("{}")
}

/// Returns the settings with all of our hooks replaced by those that run `command`.
fn with_hooks(text: &str, command: Option<&str>) -> Result<String> {
    let mut settings: Settings = serde_json::from_str(json_text(text))?;
    let hooks = settings.get("hooks").map_or("{}", |hooks| hooks.get());
    let mut hooks: IndexMap<String, Vec<Value>> =
        serde_json::from_str(hooks).context("its hooks are not an object of lists")?;
    let is_ours =
        |hook: &Value| hook["command"].as_str().is_some_and(|command| command.ends_with(EXTERNAL_HOOK_MARK));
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

/// Replaces the file atomically. A symlink is followed, and its target keeps its mode.
fn replace(file: &Path, text: &str) -> Result<()> {
    if !file.exists() {
        std::fs::create_dir_all(file.parent().unwrap_or(file))?;
        std::fs::write(file, "{}")?;
    }
    let target = file.canonicalize()?;
    let mut temporary = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    temporary.write_all(text.as_bytes())?;
    temporary.as_file().set_permissions(target.metadata()?.permissions())?;
    temporary.as_file().sync_all()?;
    Ok(temporary.persist(target).map(drop)?)
}

/// Installs hooks that run `command`, or removes ours if it is None.
pub fn change(file: &Path, command: Option<&str>) -> Result<String> {
    let shown = file.display();
    let backup = PathBuf::from(format!("{}.before-bridgeview", file.display()));
    // Avoid `read_text`, because a removal must restore the exact bytes.
    let before = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        other => other.with_context(|| format!("cannot read {shown}"))?,
    };
    let mut after =
        with_hooks(&before, command).with_context(|| format!("{shown} was left alone; fix it first"))?;
    let is_installed = before.contains(EXTERNAL_HOOK_MARK);
    if command.is_some() && !is_installed && file.exists() {
        std::fs::copy(file, &backup).with_context(|| format!("cannot back {shown} up"))?;
    } else if command.is_none() {
        if !is_installed {
            return Ok(format!("{shown} has no hooks of ours."));
        }
        // If nothing else has changed, restore the backup byte for byte.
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

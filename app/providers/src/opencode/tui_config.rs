//! OpenCode 1's interface configuration for one launch: the user's `OPENCODE_TUI_CONFIG`, with our plugin added.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

pub const VARIABLE: &str = "OPENCODE_TUI_CONFIG";
pub const PLUGIN_FILE: &str = "plugin.js";

pub fn with_plugin(theirs: Option<&Path>, plugin: &Path, hook_command: &str) -> Result<Value> {
    let read = |file: &Path| {
        read(file).with_context(|| format!("cannot use {}, which {VARIABLE} names", file.display()))
    };
    let mut config = theirs.map(read).transpose()?.unwrap_or_default();
    let plugins = config.entry("plugin").or_insert(json!([])).as_array_mut();
    let plugins =
        plugins.with_context(|| format!("`plugin` is not a list in the file that {VARIABLE} names"))?;
    // An agent that starts another passes on the file of its own launch.
    plugins.retain(|entry| {
        !(entry[0].as_str().is_some_and(|it| it.ends_with(PLUGIN_FILE)) && entry[1]["hook"].is_string())
    });
    plugins.push(json!([plugin, { "hook": hook_command }]));
    Ok(config.into())
}

/// The copy is written to another folder, so each relative path in it is made absolute.
fn read(file: &Path) -> Result<Map<String, Value>> {
    let text = match read_text(file, MAX_LARGE_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Map::new()),
        text => text?,
    };
    let folder = file.parent().unwrap_or(file);
    let absolute = |path: &str| {
        if path.starts_with('~') { path.into() } else { folder.join(path).to_string_lossy().into_owned() }
    };
    let parsed: Option<Map<String, Value>> = jsonc_parser::parse_to_serde_value(&text, &Default::default())?;
    let mut config = parsed.unwrap_or_default();
    // OpenCode reads the fields of a `tui` object as if they were at the top level.
    if let Some(Value::Object(nested)) = config.remove("tui") {
        config = nested.into_iter().chain(config).collect();
    }
    for entry in config.get_mut("plugin").and_then(Value::as_array_mut).into_iter().flatten() {
        let name = if entry.is_array() { entry.get_mut(0) } else { Some(entry) };
        if let Some(Value::String(name)) = name
            && name.starts_with('.')
        {
            *name = absolute(name);
        }
    }
    let sounds = config.get_mut("attention").and_then(|it| it.get_mut("sounds")?.as_object_mut());
    for sound in sounds.into_iter().flat_map(Map::values_mut) {
        if let Value::String(path) = sound
            && !path.starts_with('{')
            && !path.contains("://")
        {
            *path = absolute(path);
        }
    }
    let reference = Regex::new(r"\{file:([^}]+)\}")?;
    let relocate = |text: &str| {
        reference.replace_all(text, |found: &Captures<'_>| format!("{{file:{}}}", absolute(&found[1]))).into()
    };
    config.values_mut().for_each(|value| map_strings(value, &relocate));
    Ok(config)
}

fn map_strings(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_strings(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| map_strings(field, change)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(text: &str) -> Result<String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("tui.jsonc");
        std::fs::write(&file, text).unwrap();
        let config = with_plugin(Some(&file), "/new/plugin.js".as_ref(), "new")?;
        Ok(config.to_string().replace(folder.path().to_str().unwrap(), "/theirs"))
    }

    #[test]
    fn the_users_file_keeps_its_meaning_in_another_folder() {
        let theirs = "\u{feff}{ // Mine\r\n\"tui\": {\"theme\": \"{file:theme.txt}\"},\r\n\"plugin\": [\"npm-name\", [\"./a.js\", {}], [\"/old/plugin.js\", {\"hook\": \"old\"}],],}";
        let plugins = json!(["npm-name", ["/theirs/./a.js", {}], ["/new/plugin.js", { "hook": "new" }]]);
        let config: Value = serde_json::from_str(&merged(theirs).unwrap()).unwrap();
        assert_eq!(config, json!({ "plugin": plugins, "theme": "{file:/theirs/theme.txt}" }));
        assert_eq!(merged("\n").unwrap(), merged("{}").unwrap());
    }

    #[test]
    fn a_broken_file_is_named() {
        let error = format!("{:#}", merged("{\"theme\": ").unwrap_err());
        assert!(error.contains("tui.jsonc, which OPENCODE_TUI_CONFIG names"), "{error}");
    }
}

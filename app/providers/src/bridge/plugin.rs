//! Writes a JavaScript bridge into a launch's folder.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::tools::write;

/// As in this source tree, the plugin imports `../bridge/hook.mjs`. That module reads `settings`, whose `hook` is
/// the hook's command. A variable would also reach every program that the agent starts.
pub fn write_plugin(file: &Path, source: &str, settings: &Value) -> Result<()> {
    let shared = file.ancestors().nth(2).context("the plugin has no folder")?.join("bridge");
    write(&shared.join("hook.mjs"), include_str!("hook.mjs"))?;
    write(&shared.join("settings.json"), &settings.to_string())?;
    write(file, source)
}

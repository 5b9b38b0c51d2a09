//! Makes the interface ask about a folder's trust as it does in a direct launch.
//!
//! With `--remote` it looks up only the exact folder, so it would ask again in each worktree and subfolder.

use std::path::{Path, PathBuf};

use bridgeview_git::{Checkout, project_of};
use serde_json::{Value, json};

use crate::fields::{items, text};

/// Returns the folder if this request is the interface's trust check.
pub fn checked_folder(request: &Value) -> Option<PathBuf> {
    let is_check =
        request["method"] == "config/read" && text(request, "id").starts_with("tui-project-trust-read");
    request["params"]["cwd"].as_str().filter(|_| is_check).map(PathBuf::from)
}

/// When a project's settings layer is awaiting trust, the interface looks up and asks about that project. So
/// this adds such a layer for the repository to the reply. The server's own trust state does not change.
pub fn add_repository_layer(reply: &mut Value, folder: &Path) {
    let result = &reply["result"];
    let has_project_layer = items(result, "layers").any(|layer| layer["name"]["type"] == "project");
    let Some(checkout) = Checkout::around(folder).filter(|_| !has_project_layer) else { return };
    let is_decided =
        result["config"]["projects"][&*checkout.top.to_string_lossy()]["trust_level"].is_string();
    let root = if is_decided { checkout.top } else { project_of(folder) };
    let name = json!({ "type": "project", "dotCodexFolder": root.join(".codex").to_string_lossy() });
    if let Some(Value::Array(layers)) = reply.pointer_mut("/result/layers") {
        layers.push(json!({ "name": name, "disabledReason": "Its trust is that of the repository" }));
    }
}

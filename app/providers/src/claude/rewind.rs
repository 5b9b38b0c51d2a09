//! Finds the turns that `/rewind` abandoned.
//!
//! They stay in the file, and the next prompt names an earlier parent.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::history::lines;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line<'a> {
    r#type: String,
    uuid: Option<String>,
    /// Only an explicit null starts the conversation anew.
    #[serde(default = "unknown_parent")]
    parent_uuid: Option<String>,
    logical_parent_uuid: Option<String>,
    compact_metadata: Value,
    subtype: Option<String>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    repeats_compact_summary: Option<bool>,
}

fn unknown_parent() -> Option<String> {
    Some(String::new())
}

impl Line<'_> {
    fn is_prompt(&self) -> bool {
        self.r#type == "user"
            && ![self.is_meta, self.is_compact_summary, self.repeats_compact_summary].contains(&Some(true))
            && self.message.is_some_and(|message| !message.get().contains(r#""tool_result""#))
    }

    /// None for the start of a conversation. An empty id stands for the record before this one.
    fn parent(&self) -> Option<&str> {
        let is_compaction =
            self.subtype.as_deref() == Some("compact_boundary") || self.is_compact_summary == Some(true);
        // A partial compaction may name a parent from before the turns that it keeps or sums up.
        let is_partial = ["preservedSegment", "preservedMessages", "messagesSummarized"]
            .iter()
            .any(|field| !self.compact_metadata[*field].is_null());
        match self.parent_uuid.as_deref() {
            None if is_partial => Some(""),
            None if is_compaction => Some(self.logical_parent_uuid.as_deref().unwrap_or_default()),
            parent => parent,
        }
    }
}

struct Node {
    /// The index of the parent, which is always an earlier node.
    parent: Option<usize>,
    is_prompt: bool,
}

/// The ids of each prompt that the last prompt does not descend from, and of all that descends from those.
///
/// Parallel tool calls and hooks branch the chain too, but such a branch does not start with a prompt.
pub fn abandoned_records(path: &Path) -> Result<HashSet<String>> {
    let mut nodes = Vec::<Node>::new();
    let mut indices = HashMap::<String, usize>::new();
    lines::scan(path, |line, _| {
        let line: Line<'_> = serde_json::from_str(line)?;
        if let Some(id) = &line.uuid
            && line.is_sidechain != Some(true)
            && !indices.contains_key(id)
        {
            // A parent that is missing from the file does not indicate a rewind.
            let parent = line.parent().and_then(|id| indices.get(id).copied().or(nodes.len().checked_sub(1)));
            indices.insert(id.clone(), nodes.len());
            nodes.push(Node { parent, is_prompt: line.is_prompt() });
        }
        Ok(())
    })?;
    let last_prompt = nodes.iter().rposition(|node| node.is_prompt);
    let current: HashSet<usize> = std::iter::successors(last_prompt, |index| nodes[*index].parent).collect();
    let mut abandoned = HashSet::new();
    for (index, node) in nodes.iter().enumerate() {
        let has_abandoned_parent = node.parent.is_some_and(|parent| abandoned.contains(&parent));
        if has_abandoned_parent || (node.is_prompt && !current.contains(&index)) {
            abandoned.insert(index);
        }
    }
    Ok(indices.into_iter().filter(|(_, index)| abandoned.contains(index)).map(|(id, _)| id).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn prompt(id: &str, parent: Option<&str>) -> Value {
        json!({ "type": "user", "uuid": id, "parentUuid": parent, "message": { "content": "Go" } })
    }

    fn reply(id: &str, parent: &str) -> Value {
        json!({ "type": "assistant", "uuid": id, "parentUuid": parent })
    }

    /// The ids that are abandoned when these records follow the turn `a`, `b`.
    fn abandoned(records: &[Value]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let first = [prompt("a", None), reply("b", "a")];
        let lines = Vec::from_iter(first.iter().chain(records).map(Value::to_string));
        std::fs::write(&file, lines.join("\n")).unwrap();
        let mut ids = Vec::from_iter(abandoned_records(file.path()).unwrap());
        ids.sort();
        ids.concat()
    }

    #[test]
    fn a_prompt_with_an_earlier_parent_abandons_the_turns_between() {
        assert_eq!(abandoned(&[prompt("c", Some("b")), reply("d", "c"), prompt("e", Some("b"))]), "cd");
        assert_eq!(abandoned(&[prompt("c", None)]), "ab");
    }

    #[test]
    fn compaction_parallel_calls_and_a_missing_parent_are_not_rewinds() {
        let result = |id: &str, parent: &str| {
            let message = json!({ "content": [{ "type": "tool_result" }] });
            json!({ "type": "user", "uuid": id, "parentUuid": parent, "message": message })
        };
        assert_eq!(
            abandoned(&[reply("c", "b"), result("d", "b"), result("e", "c"), prompt("f", Some("e"))]),
            ""
        );
        assert_eq!(abandoned(&[prompt("c", Some("gone"))]), "");
        for parent in [Some("b"), Some("gone"), None] {
            let mut boundary = json!({ "subtype": "compact_boundary", "uuid": "c", "parentUuid": null });
            boundary["logicalParentUuid"] = json!(parent);
            assert_eq!(abandoned(&[boundary, prompt("d", Some("c"))]), "");
        }
    }
}

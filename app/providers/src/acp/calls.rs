//! A tool call, merged from all its updates. No single message is sure to have its whole input.

use std::collections::BTreeSet;

use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use bridgeview_store::history::Call;
use serde_json::{Map, Value};
use similar::TextDiff;

use crate::fields::{items, optional, text};

const COMMAND_FIELDS: [&str; 3] = ["command", "commands", "cmd"];
/// A longer remark may not fit a card's title, so it joins the text.
const MAX_TITLE_BYTES: usize = 120;

#[derive(Clone, Debug, Default)]
pub struct ToolCall {
    pub id: String,
    pub kind: String,
    pub status: String,
    title: String,
    input: Value,
    /// The texts of the last update that had content.
    texts: Vec<String>,
    diffs: Vec<Value>,
    locations: Vec<String>,
    output: Value,
    pub is_logged: bool,
}

fn is_given(input: &Value) -> bool {
    !input.is_null() && input.as_object().is_none_or(|fields| !fields.is_empty())
}

impl ToolCall {
    pub fn update(&mut self, update: &Value) {
        for (field, name) in [
            (&mut self.id, "toolCallId"),
            (&mut self.kind, "kind"),
            (&mut self.status, "status"),
            (&mut self.title, "title"),
        ] {
            if let Some(value) = optional(update, name) {
                *field = value;
            }
        }
        if update["content"].is_array() {
            self.texts =
                items(update, "content").filter_map(|item| optional(&item["content"], "text")).collect();
        }
        let diffs = Vec::from_iter(items(update, "content").filter(|item| item["type"] == "diff").cloned());
        if !diffs.is_empty() {
            self.diffs = diffs;
        }
        self.locations.extend(items(update, "locations").filter_map(|location| optional(location, "path")));
        if is_given(&update["rawInput"]) {
            self.input = update["rawInput"].clone();
        }
        if !update["rawOutput"].is_null() {
            self.output = update["rawOutput"].clone();
        }
    }

    /// Merges a permission request's view of the call. That may cut a text short, so the earlier texts stay.
    pub fn update_for_request(&mut self, update: &Value) {
        let earlier = self.clone();
        self.update(update);
        // Kimi Code streams the input as text.
        let (inputs, mut texts): (Vec<_>, Vec<_>) = earlier.texts.into_iter().partition(|text| {
            !is_given(&self.input) && serde_json::from_str::<Map<String, Value>>(text).is_ok()
        });
        if let [input] = &inputs[..] {
            self.input = serde_json::from_str(input).unwrap_or_default();
        } else {
            texts.extend(inputs.clone());
        }
        self.texts.retain(|text| !texts.contains(text) && !inputs.contains(text));
        self.texts.splice(..0, texts);
        if earlier.title.len() > self.title.len() && !is_given(&self.input) {
            self.texts.push(earlier.title);
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.as_str(), "completed" | "failed")
    }

    /// A pending call may still be getting its input.
    pub fn is_described(&self) -> bool {
        self.has_ended() || (self.status == "in_progress" && is_given(&self.input))
    }

    fn command(&self) -> Option<String> {
        let field = self.command_field()?;
        let word = |word: &Value| word.as_str().map_or_else(|| word.to_string(), Into::into);
        Some(match &self.input[field] {
            Value::Array(commands) if field == "commands" => {
                Vec::from_iter(commands.iter().map(word)).join("\n")
            }
            Value::Array(words) => {
                let words = Vec::from_iter(words.iter().map(word));
                shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| format!("{words:?}"))
            }
            other => word(other),
        })
    }

    /// The command, or else the agent's own title.
    pub fn summary(&self) -> String {
        self.command().filter(|_| self.kind == "execute").unwrap_or(self.title.clone())
    }

    pub fn files(&self) -> Vec<String> {
        let is_edit = matches!(self.kind.as_str(), "edit" | "delete" | "move");
        let diffs = self.diffs.iter().filter_map(|diff| optional(diff, "path"));
        let paths = diffs.chain(self.locations.iter().filter(|_| is_edit).cloned());
        let mut files = Vec::from_iter(
            paths.filter_map(|path| Some(std::path::absolute(path).ok()?.to_str()?.to_owned())),
        );
        files.sort();
        files.dedup();
        files
    }

    pub fn for_history(&self, reports_exit_codes: bool) -> Call {
        Call {
            id: self.id.clone(),
            tool: if self.kind.is_empty() { "other" } else { &self.kind }.into(),
            is_command: self.kind == "execute",
            hides_exit_code: self.kind == "execute" && !reports_exit_codes,
            is_question: self.input["questions"].is_array(),
            files: self.files(),
            ..Call::default()
        }
    }

    /// Whether it has failed, and its output.
    pub fn outcome(&self) -> (bool, String) {
        let output = &self.output;
        let codes =
            [&output["exitCode"], &output["exit_code"], &output["returncode"], &output["metadata"]["exit"]];
        let has_failed = self.status == "failed"
            || codes.iter().any(|code| code.as_i64().is_some_and(|code| code != 0))
            || output.as_array().into_iter().flatten().any(|result| result["success"] == false);
        let results = output.as_array().map_or(std::slice::from_ref(output), Vec::as_slice);
        let plain = |result: &Value| {
            let known =
                ["output", "result", "stdout", "message"].iter().find_map(|field| result[field].as_str());
            result.as_str().or(known).map(Into::into).or(is_given(result).then(|| result.to_string()))
        };
        let texts = if self.texts.is_empty() {
            results.iter().filter_map(plain).collect()
        } else {
            self.texts.clone()
        };
        (has_failed, texts.join("\n"))
    }

    /// The plan, if this call asks to leave plan mode. Only Qwen Code marks that by its kind.
    pub fn plan(&self) -> Option<String> {
        // A command's title is the model's own text, so it must not pass for a plan's.
        if !matches!(self.kind.as_str(), "switch_mode" | "think" | "other" | "") {
            return None;
        }
        if let Some(file) = self.title.strip_prefix("Requesting plan approval for: ") {
            return read_text(file.as_ref(), MAX_LARGE_FILE_BYTES).ok();
        }
        let longest = self.texts.iter().max_by_key(|text| text.len()).cloned();
        let plan = optional(&self.input, "plan").or(longest).unwrap_or(self.title.clone());
        (self.kind == "switch_mode" || self.title == "ExitPlanMode").then_some(plan)
    }

    /// The text that ends in an ellipsis, if the agent has said nothing more of the call.
    pub fn cut_text(&self) -> Option<&str> {
        let texts = || self.texts.iter().chain([&self.title]);
        let cut = texts().find(|text| text.ends_with('…'))?;
        let has_more = texts().any(|text| text.len() > cut.len() && !text.ends_with('…'));
        (!is_given(&self.input) && self.diffs.is_empty() && !has_more).then_some(cut)
    }

    fn command_field(&self) -> Option<&'static str> {
        COMMAND_FIELDS.into_iter().find(|field| is_given(&self.input[field]))
    }

    /// Whether the command or a diff shows this field of the input.
    fn is_in_body(&self, name: &str, value: &Value) -> bool {
        let is_in_diff = |diff: &Value| {
            let Some(value) = value.as_str() else { return false };
            text(diff, "path").ends_with(value)
                || ["oldText", "newText"].iter().any(|side| text(diff, side).contains(value))
        };
        value.is_null() || self.command_field() == Some(name) || self.diffs.iter().any(is_in_diff)
    }

    /// The title and the text of its permission card. Together they have all that the agent has said of it.
    pub fn for_permission(&self) -> (String, String) {
        let diff = |diff: &Value| {
            let lines = TextDiff::from_lines(text(diff, "oldText"), text(diff, "newText"));
            format!("{}\n{}", text(diff, "path"), lines.unified_diff().missing_newline_hint(false))
        };
        let mut remarks = vec![if self.kind == "execute" { "Command".into() } else { self.title.clone() }];
        let mut parts = Vec::from_iter(self.command().into_iter().chain(self.diffs.iter().map(diff)));
        if !parts.is_empty() {
            let others = self
                .input
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, value)| !self.is_in_body(name, value));
            remarks.extend(others.map(|(name, value)| format!("{name}: {value}")));
        } else if is_given(&self.input) {
            parts.push(format!("{:#}", self.input));
        } else if self.title.is_empty() {
            parts.push(format!("The agent has not said what its call {} does", self.id));
        } else {
            remarks.retain(|remark| *remark != self.title);
            parts.push(self.title.clone());
        }
        let body = parts.join("\n");
        let is_new = |path: &&String| !body.contains(*path);
        remarks.extend(BTreeSet::from_iter(self.locations.iter().filter(is_new)).into_iter().cloned());
        // A text that was cut short only repeats the start of the command.
        let is_cut = |text: &&String| text.ends_with('…') && is_given(&self.input);
        remarks.extend(self.texts.iter().filter(|text| !is_cut(text)).cloned());
        remarks.retain(|remark| !remark.is_empty());
        let mut length = 0;
        let (short, long): (Vec<_>, Vec<_>) = remarks.into_iter().partition(|remark| {
            length += remark.len();
            length <= MAX_TITLE_BYTES && !remark.contains('\n')
        });
        (short.join(" · "), [vec![body.trim_end().to_owned()], long].concat().join("\n\n"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn card(earlier: Value, request: Value) -> (String, String) {
        let mut call = ToolCall::default();
        call.update(&earlier);
        call.update_for_request(&request);
        call.for_permission()
    }

    #[test]
    fn a_card_has_the_whole_command_wherever_the_agent_puts_it() {
        let command = format!("rm -rf ./{}name", "long-".repeat(40));
        let cut = format!("{}…", &command[..50]);
        let said = |text: &str| json!([{ "type": "content", "content": { "type": "text", "text": text } }]);
        let input = json!({ "command": command });
        for (earlier, request) in [
            (json!({ "kind": "execute", "rawInput": {} }), json!({ "title": cut, "rawInput": input })),
            (json!({}), json!({ "kind": "execute", "title": cut, "rawInput": { "commands": [command] } })),
            (json!({}), json!({ "kind": "execute", "title": command })),
            (json!({ "kind": "execute", "rawInput": input }), json!({ "toolCallId": "1" })),
            (
                json!({ "kind": "execute", "content": said(&input.to_string()) }),
                json!({ "title": "Bash", "content": said(&cut) }),
            ),
        ] {
            assert_eq!(card(earlier, request), ("Command".into(), command.clone()));
        }
        for earlier in [json!({ "title": command }), json!({ "content": said(&command) })] {
            assert!(card(earlier, json!({ "title": cut, "content": said(&cut) })).1.contains(&command));
        }
    }

    #[test]
    fn a_card_hides_no_input() {
        let diff = json!([{ "type": "diff", "path": "/p/a", "oldText": "x", "newText": "y" }]);
        for (call, expected) in [
            (
                json!({ "content": diff, "rawInput": { "path": "a", "old": "x", "replace_all": true } }),
                "replace_all: true",
            ),
            (json!({ "content": diff, "rawInput": { "command": "reboot" } }), "reboot"),
            (json!({ "rawInput": { "command": "ls", "commands": ["reboot"] } }), "reboot"),
            (
                json!({ "kind": "delete", "rawInput": { "force": true }, "locations": [{ "path": "/etc" }] }),
                "/etc",
            ),
        ] {
            let shown = format!("{:?}", card(json!({}), call));
            assert!(shown.contains(expected) && !shown.contains("old:"), "{shown}");
        }
    }

    #[test]
    fn a_card_shows_an_edit_as_a_diff_and_a_commands_other_input() {
        let diff = json!({ "type": "diff", "path": "/a", "oldText": "one\ntwo\n", "newText": "one\n2\n" });
        assert_eq!(card(json!({ "content": [diff] }), json!({})).1, "/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2");
        let input = json!({ "command": ["rm", "a b"], "cwd": "/etc" });
        assert_eq!(
            card(json!({}), json!({ "kind": "execute", "rawInput": input })),
            ("Command · cwd: \"/etc\"".into(), "rm 'a b'".into())
        );
    }
}

//! Sessions as the CLIs leave them on disk.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Rig;

pub const AT: &str = "2026-03-01T10:00:00Z";

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

pub fn reply(id: &str, content: Value) -> Value {
    let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5 });
    json!({ "type": "assistant", "timestamp": AT, "message": { "id": id, "model": "opus", "content": content, "usage": usage } })
}

pub fn says(id: &str, text: &str) -> Value {
    reply(id, json!([{ "type": "text", "text": text }]))
}

pub fn event(payload: Value) -> Value {
    json!({ "timestamp": AT, "type": "event_msg", "payload": payload })
}

impl Rig {
    /// In Claude Code's format.
    pub fn prompt(&self, content: impl Into<Value>) -> Value {
        json!({ "type": "user", "timestamp": AT, "cwd": self.project, "message": { "role": "user", "content": content.into() } })
    }

    pub fn save_claude(&self, id: &str, records: &[Value]) -> PathBuf {
        let file = format!(".claude/projects/-shop/{id}.jsonl");
        self.write_in_home(&file, &lines(records));
        self.root.join("home").join(file)
    }

    /// `meta` adds to the first line.
    pub fn save_codex(&self, id: &str, mut meta: Value, records: &[Value]) -> PathBuf {
        (meta["id"], meta["cwd"]) = (id.into(), json!(self.project));
        let first = json!({ "timestamp": AT, "type": "session_meta", "payload": meta });
        let file = format!(".codex/sessions/2026/03/01/rollout-2026-03-01T10-00-00-{id}.jsonl");
        self.write_in_home(&file, &(lines(&[first]) + &lines(records)));
        self.root.join("home").join(file)
    }

    /// The ids of the sessions that these arguments find, sorted.
    #[track_caller]
    pub fn found(&self, arguments: &[&str]) -> Vec<String> {
        let sessions = self.list(&[&["history"], arguments].concat());
        let mut ids =
            Vec::from_iter(sessions.iter().map(|session| session["id"].as_str().unwrap().to_owned()));
        ids.sort();
        ids
    }

    /// Each entry as `role: text`.
    #[track_caller]
    pub fn said(&self, session: &str) -> Vec<String> {
        let line = |entry: &Value| {
            format!("{}: {}", entry["role"].as_str().unwrap(), entry["text"].as_str().unwrap())
        };
        self.json(&["transcript", session])["entries"].as_array().unwrap().iter().map(line).collect()
    }
}

pub fn append(path: &std::path::Path, text: impl AsRef<[u8]>) {
    std::fs::File::options().append(true).open(path).unwrap().write_all(text.as_ref()).unwrap();
}

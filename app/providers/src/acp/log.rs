//! The conversations of ACP agents, which Bridgeview keeps as `KIND/SESSION.jsonl`.
//!
//! These files are the user's data, so the format only gains kinds of line and optional fields.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::history::{Call, Role, Tokens, WorkUpdate};
use bridgeview_store::text::digest;
use bridgeview_store::usage::TokenCounts;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::history::archive::{Archive, Listing, Reader, time, todo_list};
use crate::history::external::{ExternalSession, KnownAgents};
use crate::history::lines;

const MAX_NAME_CHARS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    /// The first line of each launch that has a prompt.
    Session {
        kind: String,
        id: String,
        cwd: String,
    },
    Prompt {
        text: String,
    },
    Reply {
        text: String,
    },
    Call {
        call: Call,
        text: String,
    },
    Outcome {
        call: String,
        failed: bool,
        output: String,
    },
    Note {
        text: String,
    },
    /// The entries of the protocol's plan.
    Todos {
        entries: Value,
    },
    ApprovedPlan {
        text: String,
    },
    Title {
        title: String,
    },
    Selection {
        mode: Option<String>,
        model: Option<String>,
        model_name: Option<String>,
    },
    Spent {
        tokens: TokenCounts,
    },
    /// The agent's running totals, so that a later launch counts only what they grow by.
    Totals {
        tokens: TokenCounts,
        cost: f64,
    },
    #[serde(other)]
    Unknown,
}

/// A kind or an id as one harmless part of a path.
pub fn file_name(name: &str) -> String {
    let is_safe = |character: &char| character.is_ascii_alphanumeric() || "-_".contains(*character);
    let safe = String::from_iter(name.chars().filter(is_safe).take(MAX_NAME_CHARS));
    if safe == name && !safe.is_empty() { safe } else { format!("{safe}.{:.12}", digest(name.as_bytes())) }
}

pub fn path(folder: &Path, session: &str) -> PathBuf {
    folder.join(format!("{}.jsonl", file_name(session)))
}

/// The mode and the model. A file that cannot be read has neither.
pub fn last_selection(file: &Path) -> [Option<String>; 2] {
    let mut selection = Default::default();
    let _ = replay(file, |line| {
        if let Line::Selection { mode, model, .. } = line {
            selection = [mode, model];
        }
    });
    selection
}

pub fn append(file: &Path, line: &Line) -> Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut fields = serde_json::to_value(line)?;
    fields["at"] = Timestamp::now().to_string().into();
    // A launch that was killed may have left half a line.
    let start = if matches!(line, Line::Session { .. }) && file.exists() { "\n" } else { "" };
    let mut file = std::fs::File::options().create(true).append(true).open(file)?;
    Ok(file.write_all(format!("{start}{fields}\n").as_bytes())?)
}

pub fn replay(file: &Path, mut on_line: impl FnMut(Line)) -> Result<()> {
    lines::scan(file, |line, _| serde_json::from_str(line).map(&mut on_line))
}

pub struct Sessions(pub PathBuf);

impl Archive for Sessions {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        let mut files = listing.files(&self.0, 2, |path| path.extension().is_some_and(|end| end == "jsonl"));
        for file in &mut files {
            let path = Path::new(&file.key);
            let folder =
                path.parent().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
            // A name with a dot was changed to fit a path, and only the first line has the real one.
            let header =
                || lines::head_or_tail(path, 16 << 10).ok()?.next()?["kind"].as_str().map(Into::into);
            file.kind = folder.filter(|name| !name.contains('.')).or_else(header);
        }
        listing.sessions.extend(files);
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        lines::read(key.as_ref(), reader, |line, reader| {
            let fields: Value = serde_json::from_str(line)?;
            Line::deserialize(&fields).map(|line| parse_line(line, time(&fields["at"]), reader))
        })
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.clone()]
    }

    /// They run only in our panes.
    fn live(&self, _known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        Ok(Vec::new())
    }
}

fn parse_line(line: Line, at: Option<Timestamp>, reader: &mut Reader<'_>) {
    let about = reader.about();
    about.record_activity(at);
    match line {
        Line::Session { id, cwd, .. } => {
            about.id = id;
            about.cwd = Some(cwd);
        }
        Line::Title { title } => about.title = Some(title),
        Line::Selection { model_name, .. } => about.model = model_name,
        Line::Prompt { text } => reader.message(Role::User, at, &text),
        Line::Reply { text } => reader.message(Role::Assistant, at, &text),
        Line::Note { text } => reader.message(Role::Note, at, &text),
        Line::Call { call, text } => reader.call(at, call, &text),
        Line::Outcome { call, failed, output } => reader.outcome(&call, failed, &output),
        Line::Todos { entries } => reader.update(todo_list(&entries, "content")),
        Line::ApprovedPlan { text } => reader.update(WorkUpdate::ApprovedPlan(text)),
        Line::Spent { tokens } => {
            let request = format!("acp {} {at:?}", about.id);
            reader.usage(
                request,
                at,
                Tokens { input: tokens.total() - tokens.output, output: tokens.output },
            );
        }
        Line::Totals { .. } | Line::Unknown => {}
    }
}

#[cfg(test)]
mod tests {
    use super::file_name;

    #[test]
    fn an_agents_id_stays_inside_its_folder() {
        assert_eq!(file_name("session_40a5-b"), "session_40a5-b");
        let names = ["../../x", "x/", "", "..", &"x".repeat(500)].map(file_name);
        assert!(
            names.iter().all(|name| !name.contains('/') && !name.contains("..") && name.len() < 200),
            "{names:?}"
        );
        assert_ne!(names[0], names[1]);
    }
}

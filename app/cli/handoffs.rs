//! Handoffs, the project's recall, and its notes.

use std::path::Path;

use anyhow::Result;
use bridgeview_api::payloads::{Basis, Note, Recall, ResolvedKind};
use bridgeview_api::requests::{AddNote, Continue, GetRecall, MakeHandoff, SaveRecall, SearchNotes};
use bridgeview_store::{AgentRef, SessionId};
use clap::Subcommand;
use serde_json::json;

use crate::output::{table, warn};
use crate::{Context, text_argument};

#[derive(Subcommand)]
pub enum MemoryAction {
    /// Search the project's notes, JAT's memory and the CLIs' own; with no words, list them
    Search {
        #[arg(value_name = "QUERY")]
        words: Vec<String>,
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u32,
    },
    /// Add a note; its first line is its title
    Add {
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
}

pub fn handoff(context: &Context, sources: Vec<SessionId>, save: bool) -> Result<()> {
    let handoff = context.request(MakeHandoff { sources })?;
    for source in handoff.sources.iter().filter(|source| source.evidence == Basis::None) {
        warn(&format!("{} has no evidence, and was not used", source.name));
    }
    let saved = if save { save_recall(context, Some(handoff.text.clone()))? } else { None };
    let path = saved.map(|recall| recall.path);
    path.iter()
        .filter(|_| !context.output.json)
        .for_each(|path| warn(&format!("saved as {path}, for `spawn KIND --recall`")));
    context.output.show(&json!({ "text": handoff.text, "sources": handoff.sources, "path": path }), || {
        handoff.text.clone()
    })
}

fn save_recall(context: &Context, text: Option<String>) -> Result<Option<Recall>> {
    context.request(SaveRecall { project: context.location()?.project, text })
}

pub fn recall(context: &Context, text: Option<String>, clear: bool) -> Result<()> {
    let is_change = clear || text.is_some();
    let recall = match is_change {
        true => save_recall(context, text)?,
        false => context.request(GetRecall { project: context.location()?.project })?,
    };
    context.output.show(&recall, || match &recall {
        None if clear => "Cleared. The last one is kept in .bridgeview/recall.".into(),
        None => "The project has no recall.".into(),
        Some(recall) if is_change => format!("Saved as {}.", recall.path),
        Some(recall) => recall.text.clone(),
    })
}

pub fn continue_in(context: &Context, agent: AgentRef, kind: String, arguments: Vec<String>) -> Result<()> {
    let ResolvedKind { kind, arguments, preset, .. } = context.resolve_kind(kind, arguments, 0)?;
    let agent = context.request(Continue { agent, kind, arguments, preset })?;
    context.output.show(&agent, || {
        format!(
            "{} has the work, in {}. The handoff is now the recall; the one before is kept in .bridgeview/recall.",
            agent.name, agent.kind
        )
    })
}

pub fn memory(context: &Context, action: MemoryAction) -> Result<()> {
    let project = context.location()?.project;
    match action {
        MemoryAction::Search { words, limit } => {
            let notes =
                context.request(SearchNotes { project: project.clone(), text: words.join(" "), limit })?;
            let row = |note: &Note| {
                let path = Path::new(&note.path).strip_prefix(&project).unwrap_or(note.path.as_ref());
                [path.display().to_string(), note.snippet.clone().unwrap_or_default()]
            };
            context
                .output
                .show(&notes, || table(["NOTE", "FOUND"], notes.iter().map(row), "No note was found."))
        }
        MemoryAction::Add { text } => {
            let note = context.request(AddNote { project, text: text_argument(text)? })?;
            context.output.show(&note, || format!("Saved as {}.", note.path))
        }
    }
}

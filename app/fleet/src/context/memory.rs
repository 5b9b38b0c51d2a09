//! Notes: ours in the project, JAT's beside them, and the CLIs' own.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_git::main_checkout;
use bridgeview_git::worktree::slug;
use bridgeview_store::Task;
use bridgeview_store::history::Terms;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder;
use super::secrets::mask;
use crate::prompt::printable;
use crate::text::abridged;
use crate::{Environment, providers};

const FOLDER: &str = "memory";
const LONGEST_NOTE: usize = 64 << 10;
const LONGEST_SUMMARY: usize = 2000;
const LONGEST_TITLE: usize = 100;
const MOST_FILES: usize = 30;
const MOST_RELEVANT: usize = 3;
/// Words that tasks have whatever they are about.
const COMMON: &str = "about add added adds after all also and any are before bug but can change changed done each file files fix \
    fixed for from has have into its make more need needs new not now one only should src task test tests than that the their them then \
    there this update use used was when which will with work you your";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// `bridgeview`, `jat`, or the kind of the CLI that keeps it.
    pub source: String,
    pub path: String,
    pub title: String,
    pub text: String,
    pub updated_at: Option<Timestamp>,
    pub snippet: Option<String>,
}

impl Note {
    fn new(source: &str, path: &Path, text: &str) -> Self {
        let mut note = Self {
            source: source.into(),
            path: path.to_string_lossy().into(),
            text: text.trim().into(),
            updated_at: folder::modified(path),
            ..Self::default()
        };
        note.title = note
            .body()
            .lines()
            .next()
            .unwrap_or_default()
            .trim_matches(['#', ' '])
            .chars()
            .take(LONGEST_TITLE)
            .collect();
        note
    }

    fn parts(&self) -> (&str, &str) {
        self.text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---")).unwrap_or(("", &self.text))
    }

    /// Without its front matter.
    fn body(&self) -> &str {
        self.parts().1.trim()
    }

    fn topics(&self) -> BTreeSet<String> {
        let is_topical = |line: &&str| {
            ["files:", "tags:", "labels:", "- "].iter().any(|start| line.trim().starts_with(start))
        };
        let front = self
            .parts()
            .0
            .lines()
            .filter(is_topical)
            .map(|line| line.trim().split_once(' ').map_or("", |(_, values)| values));
        topics(&Vec::from_iter(front.chain([self.body()])).join(" "))
    }
}

/// Cut to a stem, so that "rounding" meets "rounded".
fn topics(text: &str) -> BTreeSet<String> {
    const STEM: usize = 5;
    let is_telling = |word: &String| {
        word.len() > 2
            && word.contains(char::is_alphabetic)
            && !COMMON.split_whitespace().any(|common| common == word)
    };
    Terms::words(text)
        .into_iter()
        .filter(is_telling)
        .map(|word| word.trim_end_matches('s').chars().take(STEM).collect())
        .collect()
}

/// Newest first. With an environment, the CLIs' own come last.
pub fn all(project: &str, environment: Option<&Environment>) -> Vec<Note> {
    let mut notes = Vec::new();
    for (source, folder) in [
        ("bridgeview", folder::path(project, FOLDER)),
        ("jat", main_checkout(project.as_ref()).join(".jat/memory")),
    ] {
        let is_note =
            |path: &std::path::PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"));
        let read = |path: std::path::PathBuf| {
            Some(Note::new(source, &path, &folder::read_own(&path, LONGEST_NOTE).ok()?))
        };
        notes.extend(folder::newest_first(&folder).into_iter().filter(is_note).filter_map(read));
    }
    notes.sort_by_key(|note| std::cmp::Reverse(note.updated_at));
    for provider in providers::ALL {
        let Some((path, divider)) = environment.and_then(|environment| provider.memory_file(environment))
        else {
            continue;
        };
        let text = folder::read(&path, LONGEST_NOTE).unwrap_or_default();
        let lines = Vec::from_iter(text.lines());
        notes.extend(
            lines
                .split(|line| line.trim() == divider)
                .map(|entry| Note::new(provider.kind(), &path, &entry.join("\n"))),
        );
    }
    notes.retain(|note| !note.text.is_empty());
    notes
}

pub fn search(project: &str, environment: &Environment, typed: &str, limit: usize) -> Vec<Note> {
    let terms = Terms::of(typed);
    let found = all(project, Some(environment)).into_iter().filter(|note| terms.are_all_in(&note.text));
    found.take(limit).map(|note| Note { snippet: Some(terms.snippet(note.body())), ..note }).collect()
}

/// Those that share the most and the rarest words with the subject: two at least, unless it has few.
pub fn relevant(notes: Vec<Note>, subject: &str) -> Vec<Note> {
    let wanted = topics(subject);
    let shared = Vec::from_iter(notes.iter().map(|note| &note.topics() & &wanted));
    let rarity = |word: &String| {
        (1.0 + notes.len() as f64 / shared.iter().filter(|words| words.contains(word)).count() as f64).ln()
    };
    let weights: std::collections::HashMap<_, _> = wanted.iter().map(|word| (word, rarity(word))).collect();
    let least = if wanted.len() <= 3 { 1 } else { 2 };
    let score = |(note, words): (Note, &BTreeSet<String>)| {
        (words.len() >= least).then(|| (words.iter().map(|word| weights[word]).sum::<f64>(), note))
    };
    let mut scored = Vec::from_iter(notes.into_iter().zip(&shared).filter_map(score));
    scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    scored.into_iter().take(MOST_RELEVANT).map(|(_, note)| note).collect()
}

pub fn subject(task: &Task) -> String {
    Vec::from_iter(
        [&task.title].into_iter().chain(&task.description).chain(&task.labels).chain(&task.files).cloned(),
    )
    .join(" ")
}

/// For an agent to read.
pub fn cite(notes: &[Note], bytes: usize) -> String {
    let each = |note: &Note| format!("From {}:\n{}", note.path, abridged(&mask(note.body()), bytes));
    Vec::from_iter(notes.iter().map(each)).join("\n\n")
}

fn write(project: &str, name: &str, text: &str) -> Result<Note> {
    let name = format!("{}-{}.md", Timestamp::now().strftime("%Y-%m-%d"), slug(name));
    let path = folder::make(project, FOLDER)?.join(name);
    folder::write(&path, &format!("{text}\n"))?;
    Ok(Note::new("bridgeview", &path, text))
}

pub fn add(project: &str, text: &str) -> Result<Note> {
    ensure!(text.len() <= LONGEST_NOTE, "the note is over the limit of {LONGEST_NOTE} bytes");
    let text = printable(text);
    ensure!(!text.is_empty(), "the note is empty");
    write(project, &format!("{:.8} {text:.40}", crate::text::digest(text.as_bytes())), &text)
}

/// The same work gives the same file, so a step that is repeated writes no second note.
pub fn note_completion(task: &Task, agent: &str, summary: &str, files: &[String]) -> Result<Note> {
    let list = |items: &[String]| serde_json::json!(items[..items.len().min(MOST_FILES)]).to_string();
    let summary = Some(summary)
        .filter(|summary| !summary.is_empty())
        .or(task.description.as_deref())
        .unwrap_or_default();
    let text = format!(
        "---\ntask: {}\nagent: {agent}\ncompleted: {:.0}\ntype: {}\nlabels: {}\nfiles: {}\n---\n\n# {}\n\n{}",
        task.id,
        Timestamp::now(),
        task.kind,
        list(&task.labels),
        list(files),
        mask(&task.title),
        abridged(&mask(summary), LONGEST_SUMMARY)
    );
    let mark = crate::text::digest(format!("{} {summary}", task.id).as_bytes());
    write(&task.project, &format!("{mark:.8} {}", task.id), &printable(&text))
}

//! Memory notes: Bridgeview's and JAT's in the project, and the CLIs' own.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_api::payloads::Note;
use bridgeview_git::main_checkout;
use bridgeview_git::worktree::slug;
use bridgeview_providers::{Environment, Registry};
use bridgeview_store::Task;
use bridgeview_store::history::Terms;
use bridgeview_store::prompt::printable;
use bridgeview_store::text::truncate_middle;
use jiff::Timestamp;

use super::folder;
use super::secrets::mask;

const FOLDER: &str = "memory";
const MAX_NOTE_BYTES: usize = 64 << 10;
const MAX_SUMMARY_BYTES: usize = 2000;
const MAX_TITLE_CHARACTERS: usize = 100;
const MAX_FILES: usize = 30;
const MAX_RELEVANT_NOTES: usize = 3;
/// Words that are common in tasks on any subject.
const STOP_WORDS: &str = "about add added adds after all also and any are before bug but can change changed done each file files fix \
    fixed for from has have into its make more need needs new not now one only should src task test tests than that the their them then \
    there this update use used was when which will with work you your";

fn note_at(source: &str, path: &Path, text: &str) -> Note {
    let mut note = Note {
        source: source.into(),
        path: path.to_string_lossy().into(),
        text: text.trim().into(),
        updated_at: folder::modified(path),
        ..Note::default()
    };
    note.title = body(&note)
        .lines()
        .next()
        .unwrap_or_default()
        .trim_matches(['#', ' '])
        .chars()
        .take(MAX_TITLE_CHARACTERS)
        .collect();
    note
}

fn split_front_matter(note: &Note) -> (&str, &str) {
    note.text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---")).unwrap_or(("", &note.text))
}

/// The note's text without its front matter.
fn body(note: &Note) -> &str {
    split_front_matter(note).1.trim()
}

fn topics_of(note: &Note) -> BTreeSet<String> {
    let is_topical =
        |line: &&str| ["files:", "tags:", "labels:", "- "].iter().any(|start| line.trim().starts_with(start));
    let front = split_front_matter(note)
        .0
        .lines()
        .filter(is_topical)
        .map(|line| line.trim().split_once(' ').map_or("", |(_, values)| values));
    topics(&Vec::from_iter(front.chain([body(note)])).join(" "))
}

/// Each word is cut to a stem, so that "rounding" matches "rounded".
fn topics(text: &str) -> BTreeSet<String> {
    const STEM_CHARACTERS: usize = 5;
    let is_significant = |word: &String| {
        word.len() > 2
            && word.contains(char::is_alphabetic)
            && !STOP_WORDS.split_whitespace().any(|common| common == word)
    };
    Terms::words(text)
        .into_iter()
        .filter(is_significant)
        .map(|word| word.trim_end_matches('s').chars().take(STEM_CHARACTERS).collect())
        .collect()
}

/// Lists the notes, newest first. If `environment` is given, the CLIs' own notes follow at the end.
pub fn all(project: &str, environment: Option<&Environment>) -> Vec<Note> {
    let mut notes = Vec::new();
    for (source, folder) in [
        ("bridgeview", folder::path(project, FOLDER)),
        ("jat", main_checkout(project.as_ref()).join(".jat/memory")),
    ] {
        let is_note =
            |path: &std::path::PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"));
        let read = |path: std::path::PathBuf| {
            Some(note_at(source, &path, &folder::read_without_links(&path, MAX_NOTE_BYTES).ok()?))
        };
        notes.extend(folder::newest_first(&folder).into_iter().filter(is_note).filter_map(read));
    }
    notes.sort_by_key(|note| std::cmp::Reverse(note.updated_at));
    for provider in Registry::built_in().all() {
        let Some((path, divider)) =
            environment.and_then(|environment| provider.history()?.memory_file(environment))
        else {
            continue;
        };
        let text = folder::read(&path, MAX_NOTE_BYTES).unwrap_or_default();
        let lines = Vec::from_iter(text.lines());
        notes.extend(
            lines
                .split(|line| line.trim() == divider)
                .map(|entry| note_at(provider.kind(), &path, &entry.join("\n"))),
        );
    }
    notes.retain(|note| !note.text.is_empty());
    notes
}

pub fn search(project: &str, environment: &Environment, query: &str, limit: usize) -> Vec<Note> {
    let terms = Terms::of(query);
    let found = all(project, Some(environment)).into_iter().filter(|note| terms.are_all_in(&note.text));
    found.take(limit).map(|note| Note { snippet: Some(terms.snippet(body(&note))), ..note }).collect()
}

/// The notes that share the most and the rarest words with the subject. A note must share at least two words,
/// unless the subject has very few.
pub fn relevant(notes: Vec<Note>, subject: &str) -> Vec<Note> {
    let wanted = topics(subject);
    let shared = Vec::from_iter(notes.iter().map(|note| &topics_of(note) & &wanted));
    let rarity = |word: &String| {
        (1.0 + notes.len() as f64 / shared.iter().filter(|words| words.contains(word)).count() as f64).ln()
    };
    let weights: std::collections::HashMap<_, _> = wanted.iter().map(|word| (word, rarity(word))).collect();
    let min_shared = if wanted.len() <= 3 { 1 } else { 2 };
    let score = |(note, words): (Note, &BTreeSet<String>)| {
        (words.len() >= min_shared).then(|| (words.iter().map(|word| weights[word]).sum::<f64>(), note))
    };
    let mut scored = Vec::from_iter(notes.into_iter().zip(&shared).filter_map(score));
    scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    scored.into_iter().take(MAX_RELEVANT_NOTES).map(|(_, note)| note).collect()
}

pub fn subject(task: &Task) -> String {
    Vec::from_iter(
        [&task.title].into_iter().chain(&task.description).chain(&task.labels).chain(&task.files).cloned(),
    )
    .join(" ")
}

/// Formats the notes for an agent to read.
pub fn cite(notes: &[Note], bytes: usize) -> String {
    let each = |note: &Note| format!("From {}:\n{}", note.path, truncate_middle(&mask(body(note)), bytes));
    Vec::from_iter(notes.iter().map(each)).join("\n\n")
}

fn write(project: &str, name: &str, text: &str) -> Result<Note> {
    let name = format!("{}-{}.md", Timestamp::now().strftime("%Y-%m-%d"), slug(name));
    let path = folder::make(project, FOLDER)?.join(name);
    folder::write(&path, &format!("{text}\n"))?;
    Ok(note_at("bridgeview", &path, text))
}

pub fn add(project: &str, text: &str) -> Result<Note> {
    ensure!(text.len() <= MAX_NOTE_BYTES, "the note is over the limit of {MAX_NOTE_BYTES} bytes");
    let text = printable(text);
    ensure!(!text.is_empty(), "the note is empty");
    write(project, &format!("{:.8} {text:.40}", bridgeview_store::text::digest(text.as_bytes())), &text)
}

/// The same work gives the same file, so a step that is repeated writes no second note.
pub fn write_completion_note(task: &Task, agent: &str, summary: &str, files: &[String]) -> Result<Note> {
    let list = |items: &[String]| serde_json::json!(items[..items.len().min(MAX_FILES)]).to_string();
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
        truncate_middle(&mask(summary), MAX_SUMMARY_BYTES)
    );
    let hash = bridgeview_store::text::digest(format!("{} {summary}", task.id).as_bytes());
    write(&task.project, &format!("{hash:.8} {}", task.id), &printable(&text))
}

//! `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`, which may be archived or compressed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_git::Checkout;
use bridgeview_store::lifecycle::{Fact, Status};
use serde_json::Value;

use super::{rollback, rollout};
use crate::fields::{optional, text};
use crate::history::archive::{Archive, ListedSession, Listing, Reader};
use crate::history::external::{ExternalSession, KnownAgents, lock_holder};
use crate::history::lines;

const ROLLOUT_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];
const NAME_INDEX: &str = "session_index.jsonl";
const LOCK_FOLDER: &str = "thread-writer-locks";
/// This file is in the git folder of each worktree that Codex has created.
const WORKTREE_OWNER_FILE: &str = "codex-thread.json";
/// How much to read from either end of a rollout. It is large because the first line has the model's whole
/// instructions.
const SCAN_BYTES: i64 = 256 << 10;
const MAX_NAME_INDEX_BYTES: i64 = 16 << 20;

pub struct Rollouts(pub PathBuf);

/// The thread id is the UUID at the end of the file name.
fn thread_id(path: &str) -> &str {
    let stem = path.trim_end_matches(".zst").trim_end_matches(".jsonl");
    stem.get(stem.len().saturating_sub(36)..).unwrap_or(stem)
}

impl Rollouts {
    fn files(&self, listing: &mut Listing, is_wanted: impl Fn(&str) -> bool) -> Vec<ListedSession> {
        let is_rollout = |path: &Path| {
            path.to_str()
                .is_some_and(|path| path.trim_end_matches(".zst").ends_with(".jsonl") && is_wanted(path))
        };
        ROLLOUT_FOLDERS.iter().flat_map(|folder| listing.files(&self.0.join(folder), 4, is_rollout)).collect()
    }

    /// The process that has a thread open holds its lock. A thread has a rollout only after its first prompt.
    fn open_threads(&self, is_wanted: &dyn Fn(u32) -> bool) -> Vec<ExternalSession> {
        let locks =
            self.0.join(LOCK_FOLDER).read_dir().into_iter().flatten().flatten().map(|lock| lock.path());
        let held = |lock: PathBuf| Some((lock.file_stem()?.to_str()?.to_owned(), lock_holder(&lock)?));
        let holders: HashMap<_, _> = locks.filter_map(held).filter(|(_, pid)| is_wanted(*pid)).collect();
        if holders.is_empty() {
            return Vec::new();
        }
        let names = self.names();
        let found = |file: ListedSession| {
            let id = thread_id(&file.key);
            let path = Path::new(&file.key);
            let meta = lines::head_or_tail(path, SCAN_BYTES).ok()?.next()?["payload"].take();
            let is_interactive =
                rollout::parent(&meta).is_none() && meta["source"].is_string() && meta["source"] != "exec";
            let last =
                lines::head_or_tail(path, -SCAN_BYTES).ok()?.rev().find_map(|line| status(&line["payload"]));
            Some(ExternalSession {
                pid: *holders.get(id).filter(|_| is_interactive)?,
                id: id.into(),
                cwd: optional(&meta, "cwd")?,
                title: names.get(id).cloned(),
                status: last.unwrap_or(Status::Done { message: None }),
                transcript: Some(file.key.clone()),
            })
        };
        self.files(&mut Listing::default(), |path| holders.contains_key(thread_id(path)))
            .into_iter()
            .filter_map(found)
            .collect()
    }

    /// For Codex with no bridge, finds the thread that it wrote to last and the worktree that it created for
    /// that thread.
    pub fn session_of(&self, is_agent_process: &dyn Fn(u32) -> bool) -> Vec<Fact> {
        let modified_at = |thread: &ExternalSession| {
            Path::new(thread.transcript.as_ref()?).metadata().ok()?.modified().ok()
        };
        let Some(thread) = self.open_threads(is_agent_process).into_iter().max_by_key(modified_at) else {
            return Vec::new();
        };
        let worktree = Checkout::around(Path::new(&thread.cwd))
            .filter(|checkout| checkout.git_folder.join(WORKTREE_OWNER_FILE).exists())
            .map(|checkout| Fact::EnteredWorktree(checkout.top.to_string_lossy().into()));
        [Fact::Session { id: thread.id, transcript: thread.transcript }].into_iter().chain(worktree).collect()
    }

    /// Finds the thread whose id or name is one of `words`, and returns the folder of its last turn.
    pub fn folder_of(&self, words: &[String]) -> Option<PathBuf> {
        let named = self.names().into_iter().filter(|(_, name)| words.contains(name)).map(|(id, _)| id);
        let ids: HashSet<_> = named.chain(words.iter().cloned()).collect();
        let file = self.files(&mut Listing::default(), |path| ids.contains(thread_id(path))).pop()?;
        last_folder(Path::new(&file.key))
    }

    /// The latest name of each thread, by thread id.
    fn names(&self) -> HashMap<String, String> {
        let lines =
            lines::head_or_tail(&self.0.join(NAME_INDEX), -MAX_NAME_INDEX_BYTES).into_iter().flatten();
        lines.filter_map(|line| optional(&line, "id").zip(optional(&line, "thread_name"))).collect()
    }
}

impl Archive for Rollouts {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        let mut files = self.files(listing, |_| true);
        let names = self.names();
        // Both forms of a rollout exist while it is being compressed or unpacked.
        let keys: HashSet<_> = files.iter().map(|file| file.key.clone()).collect();
        files.retain(|file| !file.key.strip_suffix(".zst").is_some_and(|plain| keys.contains(plain)));
        for file in &mut files {
            file.title = names.get(thread_id(&file.key)).cloned();
            file.stamp.extend(file.title.clone());
        }
        listing.sessions = files;
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        let read = rollout::read(Path::new(key), &[], None, reader);
        if reader.about().id.is_empty() {
            reader.about().id = thread_id(key).into();
        }
        read
    }

    fn read_current(&self, key: &str, fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        let path = Path::new(key);
        rollout::read(path, &rollback::rolled_back(path)?, fork_point, reader)
    }

    fn parent(&self, key: &str) -> Option<String> {
        rollout::parent(&lines::head_or_tail(Path::new(key), SCAN_BYTES).ok()?.next()?["payload"])
    }

    fn contents(&self) -> Vec<PathBuf> {
        ROLLOUT_FOLDERS.iter().chain([&NAME_INDEX]).map(|name| self.0.join(name)).collect()
    }

    fn live(&self, known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        Ok(self.open_threads(&|pid| !known.has_process(pid)))
    }

    fn liveness_paths(&self) -> Vec<PathBuf> {
        vec![self.0.join(LOCK_FOLDER), self.0.join(NAME_INDEX)]
    }
}

pub fn last_folder(rollout: &Path) -> Option<PathBuf> {
    let is_context = |line: &Value| line["type"] == "turn_context";
    let context =
        lines::head_or_tail(rollout, -SCAN_BYTES).ok().and_then(|mut lines| lines.rfind(is_context));
    let line = context.or_else(|| lines::head_or_tail(rollout, SCAN_BYTES).ok()?.next())?;
    optional(&line["payload"], "cwd").map(PathBuf::from)
}

fn status(event: &Value) -> Option<Status> {
    Some(match text(event, "type") {
        "task_complete" if let Some(message) = optional(&event["error"], "message") => {
            Status::Failed { message }
        }
        "task_complete" => Status::Done { message: optional(event, "last_agent_message") },
        "turn_aborted" => Status::Over,
        "task_started" | "function_call" | "function_call_output" | "custom_tool_call" | "reasoning" => {
            Status::Busy { doing: None }
        }
        _ => return None,
    })
}

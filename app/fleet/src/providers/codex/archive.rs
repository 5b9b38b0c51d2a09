//! `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`, which may be archived or compressed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_git::Checkout;
use bridgeview_store::lifecycle::{Fact, Status};
use serde_json::Value;

use super::{rollback, rollout};
use crate::history::archive::{Archive, Listed, Listing, Reader};
use crate::history::elsewhere::{Elsewhere, Ours, lock_holder};
use crate::history::lines;
use crate::providers::{optional, text};

const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];
const NAMES: &str = "session_index.jsonl";
const LOCKS: &str = "thread-writer-locks";
/// In the git folder of a worktree that Codex has made.
const WORKTREE_OWNER: &str = "codex-thread.json";
/// The first line has the model's whole instructions.
const EDGE: i64 = 256 << 10;
const MOST_NAME_BYTES: i64 = 16 << 20;

pub struct Rollouts(pub PathBuf);

/// A UUID, at the end of the file's name.
fn thread_in(path: &str) -> &str {
    let stem = path.trim_end_matches(".zst").trim_end_matches(".jsonl");
    stem.get(stem.len().saturating_sub(36)..).unwrap_or(stem)
}

impl Rollouts {
    fn files(&self, listing: &mut Listing, is_wanted: impl Fn(&str) -> bool) -> Vec<Listed> {
        let is_rollout = |path: &Path| {
            path.to_str()
                .is_some_and(|path| path.trim_end_matches(".zst").ends_with(".jsonl") && is_wanted(path))
        };
        FOLDERS.iter().flat_map(|folder| listing.files(&self.0.join(folder), 4, is_rollout)).collect()
    }

    /// Whoever has a thread open holds its lock. It has a rollout from its first prompt on.
    fn open_threads(&self, is_wanted: &dyn Fn(u32) -> bool) -> Vec<Elsewhere> {
        let locks = self.0.join(LOCKS).read_dir().into_iter().flatten().flatten().map(|lock| lock.path());
        let held = |lock: PathBuf| Some((lock.file_stem()?.to_str()?.to_owned(), lock_holder(&lock)?));
        let holders: HashMap<_, _> = locks.filter_map(held).filter(|(_, pid)| is_wanted(*pid)).collect();
        if holders.is_empty() {
            return Vec::new();
        }
        let names = self.names();
        let found = |file: Listed| {
            let (id, path) = (thread_in(&file.key), Path::new(&file.key));
            let meta = lines::at_edge(path, EDGE).ok()?.next()?["payload"].take();
            let has_a_person =
                rollout::parent(&meta).is_none() && meta["source"].is_string() && meta["source"] != "exec";
            let last = lines::at_edge(path, -EDGE).ok()?.rev().find_map(|line| status(&line["payload"]));
            Some(Elsewhere {
                pid: *holders.get(id).filter(|_| has_a_person)?,
                id: id.into(),
                cwd: optional(&meta, "cwd")?,
                title: names.get(id).cloned(),
                status: last.unwrap_or(Status::Done { message: None }),
                transcript: Some(file.key.clone()),
            })
        };
        self.files(&mut Listing::default(), |path| holders.contains_key(thread_in(path)))
            .into_iter()
            .filter_map(found)
            .collect()
    }

    /// For Codex with no bridge: the thread that it wrote to last, and the worktree that it made for it.
    pub fn session_of(&self, is_its_process: &dyn Fn(u32) -> bool) -> Vec<Fact> {
        let written =
            |thread: &Elsewhere| Path::new(thread.transcript.as_ref()?).metadata().ok()?.modified().ok();
        let Some(thread) = self.open_threads(is_its_process).into_iter().max_by_key(written) else {
            return Vec::new();
        };
        let worktree = Checkout::around(Path::new(&thread.cwd))
            .filter(|checkout| checkout.git_folder.join(WORKTREE_OWNER).exists())
            .map(|checkout| Fact::EnteredWorktree(checkout.top.to_string_lossy().into()));
        [Fact::Session { id: thread.id, transcript: thread.transcript }].into_iter().chain(worktree).collect()
    }

    /// Where the thread that one of these words names, by its id or its name, had its last turn.
    pub fn folder_of(&self, words: &[String]) -> Option<PathBuf> {
        let named = self.names().into_iter().filter(|(_, name)| words.contains(name)).map(|(id, _)| id);
        let ids: HashSet<_> = named.chain(words.iter().cloned()).collect();
        let file = self.files(&mut Listing::default(), |path| ids.contains(thread_in(path))).pop()?;
        last_folder(Path::new(&file.key))
    }

    /// By thread. The last name that it was given stands.
    fn names(&self) -> HashMap<String, String> {
        let lines = lines::at_edge(&self.0.join(NAMES), -MOST_NAME_BYTES).into_iter().flatten();
        lines.filter_map(|line| optional(&line, "id").zip(optional(&line, "thread_name"))).collect()
    }
}

impl Archive for Rollouts {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        let (mut files, names) = (self.files(listing, |_| true), self.names());
        // While it is being compressed or unpacked, there are both.
        let keys: HashSet<_> = files.iter().map(|file| file.key.clone()).collect();
        files.retain(|file| !file.key.strip_suffix(".zst").is_some_and(|plain| keys.contains(plain)));
        for file in &mut files {
            file.title = names.get(thread_in(&file.key)).cloned();
            file.stamp.extend(file.title.clone());
        }
        listing.sessions = files;
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        let read = rollout::read(Path::new(key), &[], None, reader);
        if reader.about().id.is_empty() {
            reader.about().id = thread_in(key).into();
        }
        read
    }

    fn read_current(&self, key: &str, fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        let path = Path::new(key);
        rollout::read(path, &rollback::rolled_back(path)?, fork_point, reader)
    }

    fn contents(&self) -> Vec<PathBuf> {
        FOLDERS.iter().chain([&NAMES]).map(|name| self.0.join(name)).collect()
    }

    fn live(&self, ours: &Ours) -> Result<Vec<Elsewhere>> {
        Ok(self.open_threads(&|pid| !ours.has_process(pid)))
    }

    fn signs_of_life(&self) -> Vec<PathBuf> {
        vec![self.0.join(LOCKS), self.0.join(NAMES)]
    }
}

pub fn last_folder(rollout: &Path) -> Option<PathBuf> {
    let is_context = |line: &Value| line["type"] == "turn_context";
    let context = lines::at_edge(rollout, -EDGE).ok().and_then(|mut lines| lines.rfind(is_context));
    let line = context.or_else(|| lines::at_edge(rollout, EDGE).ok()?.next())?;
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

//! Runs trial merges between the live worktrees that have the same files, and names the lines that conflict.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_git::{AgentCheckout, Cancel, ConflictLines, TrialMerges};
use bridgeview_store::review::Revision;
use bridgeview_store::{Agent, AgentId, EventKind, Overlap, OverlapKind, ProjectId, Step};

use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::{LazyEnv, git_env};
use crate::runtime::{Changes, Context, JobKind, Service, Timers};

/// After a sign of work, so that a burst of edits costs one round of merges.
const DELAY: Duration = Duration::from_secs(3);
const MAX_PAIRS: usize = 500;

#[derive(Default)]
pub struct Conflicts {
    timers: Timers<ProjectId>,
    /// An agent's count increases whenever its files may have changed.
    versions: HashMap<AgentId, u64>,
    /// Only the project's job locks its cache.
    caches: HashMap<ProjectId, Arc<Mutex<Cache>>>,
}

#[derive(Default)]
struct Cache {
    revisions: HashMap<AgentId, (u64, Revision)>,
    results: HashMap<[Revision; 2], ConflictLines>,
}

struct Worktree {
    name: String,
    version: u64,
    checkout: AgentCheckout,
    env: LazyEnv,
}

impl Worktree {
    fn base(&self) -> Option<&str> {
        self.checkout.worktree.as_ref().map(|worktree| worktree.base.as_str())
    }
}

impl Service for Conflicts {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.removed_agents.iter().for_each(|id| _ = self.versions.remove(id));
        // The trial merges are made on the base, which has moved.
        if changes.events.iter().any(|event| event.kind == EventKind::Completing(Step::End)) {
            self.caches.clear();
        }
        for agent in changes.agents.iter().map(|entry| &entry.view).filter(|agent| agent.worktree.is_some()) {
            *self.versions.entry(agent.id.clone()).or_default() += 1;
            if !agent.overlaps.is_empty() {
                self.timers.start(&agent.project, cx.now() + DELAY);
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for project in self.timers.take_due(cx.now()).into_iter().filter(|_| !cx.is_closing()) {
            cx.spawn(async move |cx| find(cx, &project).await);
        }
        Ok(())
    }
}

/// Reads every worktree again, and returns once the board shows the result.
pub(super) async fn find_now(cx: &Context, project: &ProjectId) -> Result<()> {
    cx.service::<Conflicts>().versions.values_mut().for_each(|version| *version += 1);
    find(cx, project).await?;
    cx.published().await;
    Ok(())
}

/// The pairs of live agents that have changed files, share some, and merge into the same branch.
fn pairs_in(cx: &Context, project: &ProjectId) -> Vec<[AgentId; 2]> {
    let board = cx.board();
    let live = board.live().map(|entry| &entry.view).filter(|agent| agent.project == *project);
    let agents = Vec::from_iter(live.filter(|agent| !agent.changed.is_empty() && agent.base().is_some()));
    let mut pairs = Vec::new();
    for (place, one) in agents.iter().enumerate() {
        let overlaps = |other: &&&Agent| {
            one.overlaps.iter().any(|overlap| overlap.agent == other.name) && one.base() == other.base()
        };
        pairs.extend(
            agents[place + 1..].iter().filter(overlaps).map(|other| [one.id.clone(), other.id.clone()]),
        );
    }
    pairs.truncate(MAX_PAIRS);
    pairs
}

async fn find(cx: &Context, project: &ProjectId) -> Result<()> {
    let pairs = pairs_in(cx, project);
    let mut worktrees = BTreeMap::new();
    for id in BTreeSet::from_iter(pairs.iter().flatten()) {
        let agent = cx.record(id)?;
        let version = cx.service::<Conflicts>().versions.get(id).copied().unwrap_or_default();
        let worktree = Worktree {
            version,
            checkout: checkout_of(cx, &agent)?,
            env: git_env(cx, &agent),
            name: agent.name,
        };
        worktrees.insert(id.clone(), worktree);
    }
    let cache = cx.service::<Conflicts>().caches.entry(project.clone()).or_default().clone();
    let work = move |cancel: &Cancel| {
        Ok(cache.lock().unwrap_or_else(PoisonError::into_inner).find(&pairs, &worktrees, cancel))
    };
    let mut found = cx.run_shared(JobKind::Scan.keyed("conflicts in", project), work).await?;
    for agent in cx.board().agents().filter(|agent| agent.project == *project) {
        cx.annotate(&agent.id, |known| known.conflicts = found.remove(&agent.id).unwrap_or_default());
    }
    Ok(())
}

/// `lines` are the places in this agent's files.
pub(super) fn text_conflict(other: &str, lines: Vec<String>) -> Overlap {
    let path = |place: &String| place.rsplit_once(':').map_or(place.as_str(), |(path, _)| path).to_owned();
    let files = Vec::from_iter(BTreeSet::from_iter(lines.iter().map(path))).into();
    Overlap { agent: other.into(), kind: OverlapKind::Text, files, lines, output: None }
}

impl Cache {
    /// A pair that git cannot merge just now stays known only to be on the same files.
    fn find(
        &mut self,
        pairs: &[[AgentId; 2]],
        worktrees: &BTreeMap<AgentId, Worktree>,
        cancel: &Cancel,
    ) -> HashMap<AgentId, Vec<Overlap>> {
        self.revisions.retain(|id, (version, _)| {
            worktrees.get(id).is_some_and(|worktree| worktree.version == *version)
        });
        for (id, Worktree { version, checkout, env, .. }) in worktrees {
            if !self.revisions.contains_key(id)
                && let Ok(revision) = checkout.live_revision(&env.cancelled_by(cancel).with_low_priority())
            {
                self.revisions.insert(id.clone(), (*version, revision));
            }
        }
        let mut earlier = std::mem::take(&mut self.results);
        let mut trials = HashMap::new();
        let mut found = HashMap::<_, Vec<_>>::new();
        for pair in pairs {
            let [Some((_, one)), Some((_, other))] = pair.each_ref().map(|id| self.revisions.get(id)) else {
                continue;
            };
            let key = [one.clone(), other.clone()];
            let merge = || {
                let first = &worktrees[&pair[0]];
                let trials = trials.entry(first.base()).or_insert_with(|| {
                    let all = Vec::from_iter(
                        worktrees.values().filter(|it| it.base() == first.base()).map(|it| &it.checkout),
                    );
                    TrialMerges::new(&all, &first.env.cancelled_by(cancel).with_low_priority())
                });
                trials.as_mut().ok()?.conflicts([one, other]).ok()
            };
            let Some(lines) = earlier.remove(&key).or_else(merge) else { continue };
            for side in (0..2).filter(|side| !lines[*side].is_empty()) {
                let conflict = text_conflict(&worktrees[&pair[1 - side]].name, lines[side].clone());
                found.entry(pair[side].clone()).or_default().push(conflict);
            }
            self.results.insert(key, lines);
        }
        found
    }
}

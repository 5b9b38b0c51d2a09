//! Finds the live agents that work on the same files, from what they declare and what they have changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::requests::{Declare, ListOverlaps};
use bridgeview_git::Checkout;
use bridgeview_providers::Observation;
use bridgeview_store::files::{self, FileSet};
use bridgeview_store::{Agent, AgentId, AgentRecord, EventKind, Overlap, ProjectId, Step};

use super::conflicts;
use super::stacks;
use crate::agents::checkouts::{ForkUpdate, basic_checkout, declared_by, edited_in};
use crate::agents::git_env::git_env;
use crate::agents::observe::save_with;
use crate::runtime::{Caller, Changes, Context, Entry, Handler, JobKind, Service, Timers};

/// After a sign of work, so that a burst of tool calls costs one scan.
const SCAN_DELAY: Duration = Duration::from_secs(1);
const MAX_LISTED: usize = 100;

/// The files that one agent has declared or changed.
pub struct Footprint {
    name: String,
    project: ProjectId,
    declared: Vec<String>,
    changed: Arc<Vec<String>>,
    /// The agents whose work this work is built on, which is no overlap.
    ancestors: HashSet<AgentId>,
    /// Built by the first job that needs it.
    set: OnceLock<FileSet>,
}

impl Footprint {
    pub fn set(&self) -> &FileSet {
        self.set.get_or_init(|| FileSet::new(&self.declared, &self.changed))
    }
}

#[derive(Default)]
pub struct Overlaps {
    scans: Timers<AgentId>,
    /// What git said last of each worktree.
    scanned: HashMap<AgentId, Arc<Vec<String>>>,
    footprints: BTreeMap<AgentId, Arc<Footprint>>,
    /// For each project, how many comparisons have been asked for and have not ended.
    comparing: HashMap<ProjectId, usize>,
}

impl Service for Overlaps {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let merged = changes.events.iter().filter(|event| event.kind == EventKind::Completing(Step::End));
        for id in merged.filter_map(|event| event.agent_id.as_ref()).chain(&changes.removed_agents) {
            self.scanned.remove(id);
        }
        let launched = changes
            .events
            .iter()
            .filter(|event| event.kind == EventKind::Launched)
            .filter_map(|event| event.agent_id.as_ref());
        let all = changes.agents.iter().filter(|_| changes.is_full).map(|entry| &entry.record.id);
        let board = cx.board();
        let has_worktree = |id: &&AgentId| {
            board.agent(id).is_some_and(|agent| agent.worktree.is_some() && !agent.stage.is_settled())
        };
        launched.chain(all).filter(has_worktree).for_each(|id| self.scans.set(id, Some(cx.now())));
        changes
            .active_agents()
            .filter(has_worktree)
            .for_each(|id| self.scans.start(id, cx.now() + SCAN_DELAY));

        let mut outdated = BTreeSet::from_iter(
            changes.removed_agents.iter().filter_map(|id| Some(self.footprints.remove(id)?.project.clone())),
        );
        for entry in &changes.agents {
            outdated.extend(self.update(cx, entry)?.then(|| entry.record.project.clone()));
        }
        outdated.into_iter().for_each(|project| self.compare(cx, project));
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.scans.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.scans
            .take_due(cx.now())
            .into_iter()
            .for_each(|id| cx.spawn(async move |cx| scan(cx, &id).await));
        Ok(())
    }
}

impl Overlaps {
    pub fn footprints_in(&self, project: &ProjectId) -> Vec<(AgentId, Arc<Footprint>)> {
        self.footprints
            .iter()
            .filter(|(_, own)| own.project == *project)
            .map(|(id, own)| (id.clone(), own.clone()))
            .collect()
    }

    /// Returns whether its footprint has changed.
    fn update(&mut self, cx: &Context, Entry { record: agent, view }: &Entry) -> Result<bool> {
        let is_active = !view.stage.is_settled() || view.is_completing();
        if !is_active && agent.task.is_none() {
            self.scanned.remove(&agent.id);
        }
        let changed = match &agent.details.worktree {
            Some(_) => self.scanned.get(&agent.id).cloned().unwrap_or_default(),
            None if agent.life.edited.is_empty() => Arc::default(),
            None => {
                let top = Checkout::around(Path::new(&agent.cwd))
                    .map_or(agent.project.as_str().into(), |checkout| checkout.top);
                Arc::new(Vec::from_iter(edited_in(agent, &top)))
            }
        };
        let declared = declared_by(cx, agent)?;
        let has_footprint = is_active && !(declared.is_empty() && changed.is_empty());
        cx.annotate(&agent.id, |known| {
            known.declared.clone_from(&declared);
            known.changed = changed.iter().take(MAX_LISTED).cloned().collect();
            known.overlaps.retain(|_| has_footprint);
        });
        if !has_footprint {
            return Ok(self.footprints.remove(&agent.id).is_some());
        }
        let ancestors = stacks::ancestors_of(cx, &agent.id);
        let is_same = |old: &Arc<Footprint>| {
            (&old.name, &old.declared, &old.changed, &old.ancestors)
                == (&agent.name, &declared, &changed, &ancestors)
        };
        if self.footprints.get(&agent.id).is_some_and(is_same) {
            return Ok(false);
        }
        let footprint = Footprint {
            name: agent.name.clone(),
            project: agent.project.clone(),
            declared,
            changed,
            ancestors,
            set: OnceLock::new(),
        };
        self.footprints.insert(agent.id.clone(), footprint.into());
        Ok(true)
    }

    fn compare(&mut self, cx: &Context, project: ProjectId) {
        *self.comparing.entry(project.clone()).or_default() += 1;
        let footprints = self.footprints_in(&project);
        cx.spawn(async move |cx| {
            let found = run_comparison(cx, &project, footprints).await;
            let mut overlaps = cx.service::<Self>();
            overlaps.comparing.entry(project).and_modify(|count| *count -= 1);
            for (id, own) in found?.iter().filter(|(id, _)| overlaps.footprints.contains_key(id)) {
                cx.annotate(id, |known| known.overlaps.clone_from(own));
            }
            Ok(())
        });
    }
}

type OverlapsByAgent = HashMap<AgentId, Vec<Overlap>>;

async fn run_comparison(
    cx: &Context,
    project: &ProjectId,
    footprints: Vec<(AgentId, Arc<Footprint>)>,
) -> Result<Arc<OverlapsByAgent>> {
    let shown = |id: &AgentId| Some((id.clone(), cx.board().agent(id)?.overlaps.clone()));
    let shown = footprints.iter().filter_map(|(id, _)| shown(id)).collect();
    let job = JobKind::Query.keyed("overlaps in", project);
    cx.run_shared(job, move |_| Ok(Arc::new(compare(&footprints, &shown)))).await
}

/// Reuses each list in `shown` that is still right, so that the loop has nothing to compare or free for it.
fn compare(footprints: &[(AgentId, Arc<Footprint>)], shown: &OverlapsByAgent) -> OverlapsByAgent {
    let overlaps_of = |id: &AgentId, own: &Footprint| {
        // Work is meant to change the files of the work that it is built on.
        let is_related = |other_id: &AgentId, other: &Footprint| {
            other_id == id || own.ancestors.contains(other_id) || other.ancestors.contains(id)
        };
        let others = footprints.iter().filter(|(other_id, other)| !is_related(other_id, other));
        let overlaps = others.map(|(_, other)| {
            let new = Overlap {
                agent: other.name.clone(),
                files: own.set().shared_with(other.set(), MAX_LISTED).into(),
                ..Overlap::default()
            };
            shown.get(id).into_iter().flatten().find(|old| **old == new).cloned().unwrap_or(new)
        });
        overlaps.filter(|overlap| !overlap.files.is_empty()).collect()
    };
    footprints.iter().map(|(id, own)| (id.clone(), overlaps_of(id, own))).collect()
}

/// Asks git which files differ in the agent's worktree.
async fn scan(cx: &Context, id: &AgentId) -> Result<()> {
    let is_wanted =
        |agent: &AgentRecord| agent.details.worktree.is_some() && !agent.life.stage().is_settled();
    let Some(agent) = cx.store.agent(id)?.filter(is_wanted) else { return Ok(()) };
    let checkout = basic_checkout(&cx.home, &agent);
    let env = git_env(cx, &agent);
    let scanned = cx.run_shared(JobKind::Scan.keyed("files of", id), move |cancel| {
        let (paths, fork) = checkout.changed_paths(&env.cancelled_by(cancel))?;
        Ok((Arc::new(paths), ForkUpdate::new(&checkout, fork)))
    });
    // One that git cannot read just now keeps what was known of it.
    let Ok((paths, fork)) = scanned.await else { return Ok(()) };
    let Some(entry) = cx.board().entry(id).cloned() else { return Ok(()) };
    fork.store(cx, id)?;
    let mut overlaps = cx.service::<Overlaps>();
    overlaps.scanned.insert(id.clone(), paths);
    if overlaps.update(cx, &entry)? {
        overlaps.compare(cx, agent.project);
    }
    Ok(())
}

/// Returns once the board shows the overlaps of what is known now.
async fn until_compared(cx: &Context, project: &ProjectId) {
    cx.published().await;
    let footprints = cx.service::<Overlaps>().footprints_in(project);
    if cx.service::<Overlaps>().comparing.get(project).is_some_and(|count| *count > 0) {
        // Whoever asked for the comparison takes its result, and reports its failure.
        let _ = run_comparison(cx, project, footprints).await;
        cx.published().await;
    }
}

impl Handler for Declare {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let mut agent = cx.store.find_agent(&self.agent)?;
        agent.details.declared = Some(files::declare(&self.globs).map_err(anyhow::Error::msg)?);
        save_with(cx, agent.clone(), Observation::own(EventKind::DeclaredFiles, []))?;
        until_compared(cx, &agent.project).await;
        cx.view(&agent.id).await
    }
}

impl Handler for ListOverlaps {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Agent>> {
        let listed = || {
            let mut agents = cx.board().agents_in_grid_order();
            agents.retain(|agent| {
                agent.project == self.project && !(agent.stage.is_settled() && agent.overlaps.is_empty())
            });
            agents
        };
        futures::future::try_join_all(listed().iter().map(|agent| scan(cx, &agent.id))).await?;
        until_compared(cx, &self.project).await;
        conflicts::find_now(cx, &self.project).await?;
        Ok(listed())
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::lifecycle::Fact;
    use bridgeview_store::{Stage, Worktree};

    use super::*;
    use crate::agents::git_env::GitEnvironments;
    use crate::agents::observe::{amend, signal};
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_changed_file_meets_a_declared_glob_and_scans_never_pile_up() {
        let mut rig =
            Rig::new(Services::default().with(GitEnvironments::default()).with(Overlaps::default()));
        let [writer, declarer] = [(); 2].map(|()| rig.agent(&[]));
        rig.turn(|cx| amend(cx, &writer, |details| details.worktree = Some(Worktree::default())));
        for _ in 0..10 {
            signal(&mut rig, &writer, &[Fact::Signalled { stage: Stage::Working, note: None }]);
            rig.advance(SCAN_DELAY);
        }
        assert_eq!(rig.running(JobKind::Scan), 1);
        rig.finish(
            JobKind::Scan,
            Ok((Arc::new(vec!["docs/a.md".to_owned(), "src/a.rs".into()]), ForkUpdate::default())),
        );
        rig.work(JobKind::Query);

        let declared = rig.request(Declare { agent: (&declarer).into(), globs: vec!["src/**".into()] });
        while rig.running(JobKind::Query) > 0 {
            rig.work(JobKind::Query);
        }
        let overlap = |with: &AgentId| {
            [Overlap {
                agent: rig.view(with).name,
                files: vec!["src/a.rs".into()].into(),
                ..Overlap::default()
            }]
        };
        assert_eq!(declared.take().unwrap().unwrap().overlaps, overlap(&writer));
        assert_eq!(rig.view(&writer).overlaps, overlap(&declarer));

        signal(&mut rig, &declarer, &[Fact::Exited { code: Some(0) }]);
        rig.work(JobKind::Query);
        assert!(rig.view(&writer).overlaps.is_empty() && rig.view(&declarer).overlaps.is_empty());
    }
}

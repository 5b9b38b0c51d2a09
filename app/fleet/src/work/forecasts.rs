//! Checks a project's waiting work together, whenever no approval and no trial merge needs the check.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_git::{Cancel, Forecast};
use bridgeview_store::text::truncate_middle;
use bridgeview_store::{AgentId, Overlap, OverlapKind, ProjectId};

use super::conflicts::text_conflict;
use super::merge_job;
use super::merges::Merges;
use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::git_env;
use crate::agents::observe::amend;
use crate::review::waiting_for_review;
use crate::runtime::{Changes, Context, Entry, Job, JobKind, Service, Timers};

/// So that agents which finish together, or a run of approvals, cost one forecast.
const DELAY: Duration = Duration::from_secs(2);
const MAX_OUTPUT_BYTES: usize = 4000;

/// One agent's changes, as they were checked alone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    base: String,
    id: AgentId,
    name: String,
    fingerprint: String,
    onto: Option<String>,
}

impl Member {
    fn of(entry: &Entry) -> Option<Self> {
        let agent = &entry.view;
        let trial = agent.assessment.as_ref().filter(|trial| trial.passed == Some(true));
        // Stacked work does not apply to the base before its parents do.
        let trial = trial.filter(|_| agent.stacked_on.is_empty())?;
        Some(Self {
            base: agent.base()?.into(),
            id: agent.id.clone(),
            name: agent.name.clone(),
            fingerprint: trial.fingerprint.clone(),
            onto: trial.onto.clone(),
        })
    }
}

#[derive(Default)]
struct Project {
    waiting: Vec<Member>,
    /// The last forecast covers exactly `waiting`.
    is_current: bool,
    running: Option<Cancel>,
    /// The last forecast for each base, with the work that it covers.
    results: Vec<(Vec<Member>, Forecast)>,
}

#[derive(Default)]
pub struct Forecasts {
    projects: HashMap<ProjectId, Project>,
    timers: Timers<ProjectId>,
}

impl Service for Forecasts {
    fn react(&mut self, cx: &Context, _: &Changes) -> Result<()> {
        let board = cx.board();
        let completing = board.agents().filter(|agent| agent.is_completing());
        let mut needed: HashSet<_> = completing.map(|agent| agent.project.clone()).collect();
        let mut waiting = BTreeMap::<ProjectId, Vec<Member>>::from_iter(
            self.projects.keys().map(|id| (id.clone(), Vec::new())),
        );
        for entry in waiting_for_review(cx) {
            let project = &entry.record.project;
            needed.extend(entry.view.assessment.is_none().then(|| project.clone()));
            waiting.entry(project.clone()).or_default().extend(Member::of(&entry));
        }
        for (id, mut members) in waiting {
            members.sort();
            let project = self.projects.entry(id.clone()).or_default();
            let has_changed = project.waiting != members;
            let must_wait =
                needed.contains(&id) || cx.service::<Merges>().is_running_in(&id) || cx.is_closing();
            if has_changed || must_wait {
                project.running.iter().for_each(Cancel::cancel);
                self.timers.set(&id, None);
            }
            if has_changed {
                project.waiting = members;
                project.is_current = false;
            }
            project.show(cx);
            if !must_wait && !project.is_current && project.running.is_none() && project.waiting.len() > 1 {
                self.timers.start(&id, cx.now() + DELAY);
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for id in self.timers.take_due(cx.now()).into_iter().filter(|_| !cx.is_closing()) {
            let project = self.projects.entry(id.clone()).or_default();
            let cancel = project.running.insert(Cancel::default()).clone();
            let waiting = project.waiting.clone();
            cx.spawn(async move |cx| {
                let mut results = Vec::new();
                for members in
                    waiting.chunk_by(|one, other| one.base == other.base).filter(|members| members.len() > 1)
                {
                    match forecast(cx, members, &cancel).await {
                        Ok(forecast) => results.push((members.to_vec(), forecast)),
                        Err(_) if cancel.is_cancelled() => break,
                        Err(error) => {
                            tracing::warn!("cannot check the waiting work of {id} together: {error:#}")
                        }
                    }
                }
                cx.service::<Self>().finish(cx, &id, Some(results).filter(|_| !cancel.is_cancelled()))
            });
        }
        Ok(())
    }
}

impl Forecasts {
    /// `results` is None if the forecast had to give way.
    fn finish(
        &mut self,
        cx: &Context,
        id: &ProjectId,
        results: Option<Vec<(Vec<Member>, Forecast)>>,
    ) -> Result<()> {
        let project = self.projects.entry(id.clone()).or_default();
        project.running = None;
        let Some(results) = results else { return self.react(cx, &Changes::default()) };
        for member in
            std::mem::replace(&mut project.results, results).into_iter().flat_map(|(members, _)| members)
        {
            annotate(cx, &member.id, Vec::new(), None);
        }
        project.is_current = true;
        project.show(cx);
        // Work that fails by itself on a base that has moved gets a new trial merge, which reports that.
        for (members, forecast) in &project.results {
            for (clash, _) in &forecast.clashes {
                if let [alone] = clash[..]
                    && members[alone].onto.as_ref() != Some(&forecast.onto)
                {
                    amend(cx, &members[alone].id, |details| details.assessment = None)?;
                }
            }
        }
        Ok(())
    }
}

async fn forecast(cx: &Context, members: &[Member], cancel: &Cancel) -> Result<Forecast> {
    let agents = members.iter().map(|member| cx.record(&member.id)).collect::<Result<Vec<_>>>()?;
    let prepared = merge_job::prepare(cx, &agents[0])?;
    let checkouts = agents
        .iter()
        .map(|agent| Ok((checkout_of(cx, agent)?, git_env(cx, agent))))
        .collect::<Result<Vec<_>>>()?;
    let work = move |cancel: &Cancel| {
        let (mut job, trusted) = prepared(cancel);
        trusted?;
        job.env = job.env.with_low_priority();
        job.forecast(&Vec::from_iter(
            checkouts
                .into_iter()
                .map(|(checkout, env)| (checkout, env.cancelled_by(cancel).with_low_priority())),
        ))
    };
    cx.run(Job::from(JobKind::Merge).cancelled_by(cancel), work).await
}

fn annotate(cx: &Context, id: &AgentId, clashes: Vec<Overlap>, merges_with: Option<usize>) {
    if cx.board().agent(id).is_some() {
        cx.annotate(id, |known| {
            known.clashes = clashes;
            known.merges_with = merges_with;
        });
    }
}

impl Project {
    /// A clash stays known for as long as all the work in it is unchanged and not yet merged.
    fn show(&self, cx: &Context) {
        for (members, forecast) in &self.results {
            let is_unchanged = |place: &usize| {
                let member = &members[*place];
                // The trial merge is missing while it is repeated on a base that has moved.
                cx.board().agent(&member.id).is_some_and(|agent| {
                    let tried = agent.assessment.as_ref().map(|trial| &trial.fingerprint);
                    tried.or(agent.evidence.as_ref().map(|evidence| &evidence.fingerprint))
                        == Some(&member.fingerprint)
                })
            };
            let mut clashes = vec![Vec::new(); members.len()];
            for (pair, lines) in forecast.conflicts.iter().filter(|(pair, _)| pair.iter().all(is_unchanged)) {
                (0..2).for_each(|side| {
                    clashes[pair[side]]
                        .push(text_conflict(&members[pair[1 - side]].name, lines[side].clone()))
                });
            }
            for (clash, output) in forecast.clashes.iter().filter(|(clash, _)| clash.iter().all(is_unchanged))
            {
                for own in clash {
                    clashes[*own].extend(clash.iter().filter(|other| *other != own).map(|other| Overlap {
                        agent: members[*other].name.clone(),
                        kind: OverlapKind::Check,
                        output: Some(truncate_middle(output, MAX_OUTPUT_BYTES).into()),
                        ..Overlap::default()
                    }));
                }
            }
            for ((place, member), clashes) in members.iter().enumerate().zip(clashes) {
                let is_compatible = self.is_current && forecast.compatible.contains(&place);
                annotate(cx, &member.id, clashes, is_compatible.then(|| forecast.compatible.len() - 1));
            }
        }
    }
}

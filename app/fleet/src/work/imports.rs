//! Imports tasks without holding up the supervisor.
//!
//! A process of its own reads the file and writes a plan, so that the supervisor never has all the
//! tasks in memory. The plan is stored a few tasks a turn. Its file stays until the end, so that the
//! next supervisor finishes an import that was interrupted.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, anyhow};
use bridgeview_api::requests::ImportTasks;
use bridgeview_api::{Error, expand_home, protocol};
use bridgeview_store::import::Report;
use bridgeview_store::{Actor, ProjectId, Store, Task};
use serde::{Deserialize, Serialize};

use crate::runtime::{Caller, Changes, Context, Handler, JobKind, Service};

/// Few enough that an answer which comes meanwhile does not wait for long.
const MAX_TASKS_PER_TURN: usize = 200;
const MAX_BYTES_PER_TURN: usize = 256 << 10;
const PLAN_EXTENSION: &str = "plan";

#[derive(Default)]
pub struct Imports {
    /// Two at once could bring the same id, so there is one at most.
    running: Option<ProjectId>,
    /// The projects of plans that wait from an earlier supervisor.
    interrupted: HashSet<ProjectId>,
}

impl Imports {
    /// Meanwhile, an epic may be stored without its children.
    pub fn is_importing(&self, project: &ProjectId) -> bool {
        self.running.as_ref() == Some(project) || self.interrupted.contains(project)
    }
}

impl Service for Imports {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if !changes.is_full || self.running.is_some() {
            return Ok(());
        }
        // There is no such folder before the first import.
        for path in fs::read_dir(cx.home.imports()).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if path.extension().is_none_or(|extension| extension != PLAN_EXTENSION) {
                fs::remove_file(path)?;
                continue;
            }
            let (project, _) = open(&path)?;
            if self.interrupted.insert(project.clone()) {
                cx.spawn(async move |cx| {
                    let stored = exclusively(cx, &project, store_plan(cx, path)).await;
                    cx.service::<Self>().interrupted.remove(&project);
                    stored
                });
            }
        }
        Ok(())
    }
}

pub async fn until_done(cx: &Context) {
    let is_done = |cx: &Context| {
        let imports = cx.service::<Imports>();
        imports.running.is_none() && imports.interrupted.is_empty()
    };
    while !is_done(cx) {
        cx.until(None, is_done).await;
    }
}

async fn exclusively<T>(cx: &Context, project: &ProjectId, work: impl Future<Output = T>) -> T {
    while cx.service::<Imports>().running.is_some() {
        cx.until(None, |cx| cx.service::<Imports>().running.is_none()).await;
    }
    cx.service::<Imports>().running = Some(project.clone());
    let done = work.await;
    cx.service::<Imports>().running = None;
    done
}

impl Handler for ImportTasks {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Report> {
        let Some(file) = &self.file else {
            cx.store.change_project(&self.project, |settings| settings.is_import_settled = true)?;
            return Ok(Report::default());
        };
        let plan =
            cx.home.imports().join(uuid::Uuid::new_v4().simple().to_string()).with_extension(PLAN_EXTENSION);
        let order = PlanOrder {
            database: cx.home.database(),
            project: self.project.clone(),
            actor: cx.store.actor(),
            file: expand_home(file),
            plan: plan.clone(),
        };
        let binary = cx.build.path(&cx.home);
        exclusively(cx, &self.project, async {
            let report = cx.run(JobKind::Import, move |_| run_planner(&binary, &order)).await?;
            // The plan is on disk, so the retry that this asks for finishes it.
            let stored =
                store_plan(cx, plan).await.context("the import is not finished, and will be tried again");
            stored.map(|()| report).inspect_err(|error| cx.retry_on_error(Err(anyhow!("{error:#}"))))
        })
        .await
    }
}

#[derive(Serialize, Deserialize)]
struct PlanOrder {
    database: PathBuf,
    project: ProjectId,
    actor: Actor,
    file: PathBuf,
    plan: PathBuf,
}

fn run_planner(binary: &Path, order: &PlanOrder) -> Result<Report> {
    let mut planner = Command::new(binary);
    let output =
        planner.args(["plan-import", &serde_json::to_string(order)?]).stdin(Stdio::null()).output()?;
    let outcome: Result<Report, Error> = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("the import's reader failed ({})", output.status))?;
    // Only now, so that the plan of a supervisor that has died meanwhile is never taken up.
    outcome
        .map_err(Into::into)
        .and_then(|report| Ok(fs::rename(draft_of(&order.plan), &order.plan).map(|()| report)?))
}

fn draft_of(plan: &Path) -> PathBuf {
    plan.with_extension("new")
}

/// `bridgeview plan-import ORDER`. A plan has its project on the first line, and then a task on each.
pub fn run_import_planner(arguments: &[String]) -> Result<()> {
    let order: PlanOrder = serde_json::from_str(arguments.first().context("there is no order")?)?;
    let plan = || {
        let store = Store::open_read_only(&order.database)?;
        let (tasks, report) =
            store.acting_as(order.actor.clone(), || store.plan_import(&order.project, &order.file))?;
        order.plan.parent().map(fs::create_dir_all).transpose()?;
        let mut file = BufWriter::new(File::create(draft_of(&order.plan))?);
        file.write_all(protocol::line(&order.project).as_bytes())?;
        tasks.iter().try_for_each(|task| file.write_all(protocol::line(task).as_bytes()))?;
        file.into_inner()?.sync_all()?;
        anyhow::Ok(report)
    };
    Ok(serde_json::to_writer(BufWriter::new(std::io::stdout()), &plan().map_err(|error| Error::of(&error)))?)
}

type PlanLines = Lines<BufReader<File>>;

fn open(plan: &Path) -> Result<(ProjectId, PlanLines)> {
    let mut lines = BufReader::new(File::open(plan)?).lines();
    let project = serde_json::from_str(&lines.next().context("the plan of an import is empty")??)?;
    Ok((project, lines))
}

fn read_part(mut lines: PlanLines) -> Result<(Vec<Task>, PlanLines)> {
    let mut tasks = Vec::new();
    let mut bytes = 0;
    while tasks.len() < MAX_TASKS_PER_TURN
        && bytes < MAX_BYTES_PER_TURN
        && let Some(line) = lines.next().transpose()?
    {
        bytes += line.len();
        tasks.push(serde_json::from_str(&line)?);
    }
    Ok((tasks, lines))
}

async fn store_plan(cx: &Context, plan: PathBuf) -> Result<()> {
    let (project, mut lines) = open(&plan)?;
    cx.store.add_project(&project)?;
    loop {
        let (tasks, rest) = cx.run(JobKind::Import, |_| read_part(lines)).await?;
        if tasks.is_empty() {
            break;
        }
        cx.store.store_imported(&tasks)?;
        lines = rest;
    }
    cx.store.finish_import(&project)?;
    // A large file takes a while to delete.
    cx.run(JobKind::Import, |_| Ok(fs::remove_file(plan)?)).await
}

#[cfg(test)]
mod tests {
    use bridgeview_api::requests::AddTask;
    use bridgeview_store::NewTask;

    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::{PROJECT, Rig};

    #[test]
    fn an_interrupted_import_is_finished_in_parts_before_a_new_task_takes_an_id() {
        let mut rig = Rig::new(Services::default().with(Imports::default()));
        let task =
            |number| Task { id: format!("shop-{number}").into(), project: PROJECT.into(), ..Task::default() };
        let tasks = Vec::from_iter((1..=2 * MAX_TASKS_PER_TURN).map(task));
        rig.cx.store.store_imported(&tasks[..10]).unwrap();
        fs::create_dir(rig.cx.home.imports()).unwrap();
        let plan = protocol::line(&PROJECT) + &String::from_iter(tasks.iter().map(protocol::line));
        fs::write(rig.cx.home.imports().join("a.plan"), plan).unwrap();
        rig.restart_services();

        let added = rig.request(AddTask {
            project: PROJECT.into(),
            task: NewTask { title: "New".into(), ..NewTask::default() },
        });
        rig.work(JobKind::Import);
        assert_eq!(rig.cx.store.counts().unwrap().0 as usize, MAX_TASKS_PER_TURN);
        while rig.running(JobKind::Import) > 0 {
            assert!(added.borrow().is_none());
            rig.work(JobKind::Import);
        }
        assert_eq!(added.take().unwrap().unwrap().id, task(tasks.len() + 1).id);
        assert_eq!(fs::read_dir(rig.cx.home.imports()).unwrap().count(), 0);
    }
}

//! Runs of a CLI with no pane. Each is a folder under the project's `.bridgeview/runs/`, and a process
//! that holds the folder's lock. The supervisor may come and go meanwhile.

mod log;
mod runner;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bridgeview_store::{Actor, Run, RunStatus};
use bridgeview_terminal::Lock;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use self::runner::Job;
pub use self::runner::run as run_runner;
use crate::access::ACTOR_VARIABLE;
use crate::config::Config;
use crate::context::folder;
use crate::inside::Identity;
use crate::text::abridged;
use crate::{Environment, Home, Location, prompt, providers};

const FOLDER: &str = "runs";
const LARGEST_RECORD: usize = 32 << 20;
const RECORD: &str = "run.json";
const RESULT: &str = "result.md";
const KEPT: usize = 200;
const LONGEST_RESULT: usize = 256 << 10;
const LISTED_PROMPT: usize = 300;
pub(crate) const LONGEST_TIMEOUT: u64 = 86_400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewRun {
    pub location: Location,
    pub kind: String,
    pub prompt: String,
    pub arguments: Vec<String>,
    /// In seconds.
    pub timeout: Option<u64>,
}

/// Returns once the CLI has started.
pub(crate) fn start(
    new: NewRun,
    actor: &Actor,
    home: &Home,
    binary: &Path,
    environment: Environment,
) -> Result<Run> {
    let config = Config::load(home.config())?;
    let (kind, prompt) = (config.find_kind(&new.kind)?, prompt::as_plain_text(&new.prompt)?);
    let (provider, timeout) = (providers::of(kind), new.timeout.unwrap_or(config.runs.timeout));
    ensure!(
        (1..=LONGEST_TIMEOUT).contains(&timeout),
        "a run's time-out is 1 to {LONGEST_TIMEOUT} seconds, not {timeout}"
    );
    if let Some(bypass) = new.arguments.iter().find(|word| {
        provider
            .bypasses()
            .iter()
            .any(|sign| if sign.starts_with('-') { word.starts_with(sign) } else { word.contains(sign) })
    }) {
        bail!("{bypass} would switch approvals off, which no run does; start an agent in a pane for that");
    }
    let plan = provider.one_shot(&prompt, &new.arguments).with_context(|| format!("cannot run {kind}"))?;
    let mut environment = environment.for_pane(&new.location.folder);
    provider.bypasses().iter().chain([&Identity::VARIABLE]).for_each(|name| environment.remove(name));
    environment.set(Home::VARIABLE, home.root());
    environment.check_program(&plan.command[0], &new.location.folder, provider.how_to_install())?;

    let runs = folder::make(&new.location.project, FOLDER)?;
    folder::prune(&runs, KEPT, |old| read(old).is_ok_and(|run| run.status != RunStatus::Running));
    let id = format!("{:.8}", uuid::Uuid::new_v4().simple().to_string());
    // A run is an agent even when the user has started it.
    environment.set(ACTOR_VARIABLE, actor.agent_id().map_or(format!("run-{id}"), Into::into));
    let run = Run {
        folder: runs.join(&id).to_string_lossy().into(),
        id,
        kind: kind.into(),
        prompt,
        project: new.location.project,
        cwd: new.location.folder,
        started_at: Timestamp::now(),
        timeout,
        ..Run::default()
    };
    let job = Job {
        run,
        command: plan.command,
        takes_prompt_on_stdin: plan.takes_prompt_on_stdin,
        at_once: config.runs.at_once,
    };
    let mut runner = Command::new(binary)
        .arg("runner")
        .env_clear()
        .envs(environment.variables())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    runner.stdin.take().map(|mut stdin| stdin.write_all(&serde_json::to_vec(&job)?)).transpose()?;
    let line = runner.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    std::thread::spawn(move || runner.wait());
    serde_json::from_str::<Result<Run, String>>(&line.context("the run ended before it began")?)?
        .map_err(|cause| anyhow!(cause))
}

pub fn wait_for_end(run: &Run) {
    Lock::within(&run.folder).wait_until_free();
}

fn read(folder: &Path) -> Result<Run> {
    // First, because a runner records the end and then lets go.
    let is_alive = Lock::within(folder).is_held();
    let record = crate::context::folder::read(&folder.join(RECORD), LARGEST_RECORD)
        .and_then(|text| Ok(serde_json::from_str(&text)?));
    let run: Run = record.with_context(|| format!("cannot read {}", folder.join(RECORD).display()))?;
    let run = Run { folder: folder.to_string_lossy().into(), ..run };
    Ok(match run.status {
        RunStatus::Running if !is_alive => Run {
            status: RunStatus::Failed,
            failure: Some("it was killed, or the machine restarted".into()),
            ..run
        },
        _ => run,
    })
}

/// Newest first, with short prompts and no results. One whose record is unreadable shows as failed.
pub(crate) fn list(project: &str) -> Vec<Run> {
    let listed = |folder: &std::path::PathBuf| match read(folder) {
        Ok(run) => Some(Run { prompt: abridged(&run.prompt, LISTED_PROMPT).into(), ..run }),
        Err(error) => folder.join(RECORD).exists().then(|| Run {
            id: folder.file_name().unwrap_or_default().to_string_lossy().into(),
            status: RunStatus::Failed,
            failure: Some(format!("{error:#}")),
            ..Run::default()
        }),
    };
    let mut runs =
        Vec::from_iter(folder::newest_first(&folder::path(project, FOLDER)).iter().filter_map(listed));
    runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
    runs
}

/// By its id or the start of that, with its result.
pub(crate) fn find(project: &str, id: &str) -> Result<Run> {
    let mut folders = folder::newest_first(&folder::path(project, FOLDER));
    folders.retain(|folder| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(id)));
    let [folder] = &folders[..] else {
        bail!(
            "{} runs of this project start with {id:?}; `bridgeview runs list` has them all",
            if folders.is_empty() { "no" } else { "several" }
        )
    };
    let run = read(folder)?;
    Ok(Run { result: folder::read_own(&folder.join(RESULT), LONGEST_RESULT).ok(), ..run })
}

/// Returns once it has ended.
pub(crate) fn cancel(project: &str, id: &str) -> Result<Run> {
    let run = find(project, id)?;
    ensure!(run.status == RunStatus::Running, "the run {} has ended already: it is {}", run.id, run.status);
    let runner = run
        .runner_pid
        .and_then(|pid| Pid::from_raw(pid.try_into().ok()?))
        .context("its record has no pid")?;
    let _ = kill_process(runner, Signal::TERM);
    wait_for_end(&run);
    find(project, &run.id)
}

//! Headless runs of a CLI. Each run has a folder under the project's `.bridgeview/runs/` and a runner process
//! that holds the folder's lock, so it survives supervisor restarts.

mod log;
mod requests;
mod runner;
mod spending;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bridgeview_api::Home;
use bridgeview_api::config::{Config, MAX_RUN_SECONDS};
use bridgeview_api::protocol::ACTOR_VARIABLE;
use bridgeview_api::requests::StartRun;
use bridgeview_providers::{Environment, RunRequest, pane_environment};
use bridgeview_store::text::truncate_middle;
use bridgeview_store::{Actor, Run, RunStatus, prompt};
use bridgeview_terminal::Lock;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};

pub use self::requests::Runs;
use self::runner::Job;
pub use self::runner::run as run_runner;
pub use self::spending::RunSpending;
use crate::context::folder;
use crate::roles::Identity;

const FOLDER: &str = "runs";
const MAX_RECORD_BYTES: usize = 32 << 20;
const RECORD: &str = "run.json";
const RESULT: &str = "result.md";
const MAX_KEPT_RUNS: usize = 200;
const MAX_RESULT_LENGTH: usize = 256 << 10;
const MAX_LISTED_PROMPT_LENGTH: usize = 300;

/// Returns once the CLI has started.
pub(crate) fn start(
    new: StartRun,
    actor: &Actor,
    home: &Home,
    binary: &Path,
    environment: Environment,
) -> Result<Run> {
    let config = Config::load(home.config())?;
    let kind = config.find_kind(&new.kind)?;
    let prompt = prompt::as_plain_text(&new.prompt)?;
    let provider = config.registry.get(kind);
    let timeout = new.timeout.unwrap_or(config.runs.timeout);
    ensure!(
        (1..=MAX_RUN_SECONDS).contains(&timeout),
        "a run's time-out is 1 to {MAX_RUN_SECONDS} seconds, not {timeout}"
    );
    let no_mode = "it has no mode without a pane that Bridgeview knows of; use `run exec PROMPT -- COMMAND…`";
    let one_shots = provider.runs().with_context(|| format!("cannot run {kind}: {no_mode}"))?;
    if let Some(bypass) = new.arguments.iter().find(|word| {
        one_shots.bypasses().iter().any(|pattern| {
            if pattern.starts_with('-') { word.starts_with(pattern) } else { word.contains(pattern) }
        })
    }) {
        bail!("{bypass} would switch approvals off, which no run does; start an agent in a pane for that");
    }
    let mut environment = pane_environment(environment, &new.location.folder);
    let folder = new.location.folder.as_ref();
    let request =
        RunRequest { prompt: &prompt, arguments: &new.arguments, environment: &environment, folder };
    let plan = one_shots.one_shot(&request).with_context(|| format!("cannot run {kind}"))?;
    one_shots.bypasses().iter().chain([&Identity::VARIABLE]).for_each(|name| environment.remove(name));
    environment.set(Home::VARIABLE, home.root());
    environment.check_program(&plan.command[0], &new.location.folder, provider.how_to_install())?;

    let runs = folder::make(&new.location.project, FOLDER)?;
    folder::prune(&runs, MAX_KEPT_RUNS, |old| read(old).is_ok_and(|run| run.status != RunStatus::Running));
    let id = format!("{:.8}", uuid::Uuid::new_v4().simple().to_string());
    // A run has only an agent's rights, even when the user started it.
    environment.set(ACTOR_VARIABLE, actor.agent_id().map_or(format!("run-{id}"), ToString::to_string));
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

fn wait_for_end(run: &Run) {
    Lock::within(&run.folder).wait_until_free();
}

fn read(folder: &Path) -> Result<Run> {
    // Check the lock before reading the record, because a runner saves the outcome and then unlocks.
    let is_alive = Lock::within(folder).is_held();
    let record = crate::context::folder::read(&folder.join(RECORD), MAX_RECORD_BYTES)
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

/// Lists runs newest first, with shortened prompts and without results. A run whose record is unreadable is
/// listed as failed.
pub(crate) fn list(project: &str) -> Vec<Run> {
    let listed = |folder: &std::path::PathBuf| match read(folder) {
        Ok(run) => Some(Run { prompt: truncate_middle(&run.prompt, MAX_LISTED_PROMPT_LENGTH).into(), ..run }),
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

/// Finds a run by its id or a unique prefix, and loads its result.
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
    Ok(Run { result: folder::read_without_links(&folder.join(RESULT), MAX_RESULT_LENGTH).ok(), ..run })
}

/// Returns once the run has ended.
pub(crate) fn cancel(project: &str, id: &str) -> Result<Run> {
    let run = find(project, id)?;
    ensure!(run.status == RunStatus::Running, "the run {} has ended already: it is {}", run.id, run.status);
    let runner = run
        .runner_pid
        .and_then(|pid| Pid::from_raw(pid.try_into().ok()?))
        .context("its record has no pid")?;
    // Sending the signal fails only if the run has just ended.
    let _ = kill_process(runner, Signal::TERM);
    wait_for_end(&run);
    find(project, &run.id)
}

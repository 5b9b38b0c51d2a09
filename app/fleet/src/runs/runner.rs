//! `bridgeview runner` supervises one run and records how it ended.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bridgeview_api::{Home, protocol};
use bridgeview_providers::Registry;
use bridgeview_providers::process::exit_code;
use bridgeview_store::text::truncate_middle;
use bridgeview_store::{Run, RunStatus};
use bridgeview_terminal::Lock;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::log::Log;
use super::{MAX_RESULT_LENGTH, RECORD, RESULT};
use crate::context::folder;

/// The time between SIGTERM and SIGKILL, in which the CLI can stop its children and they can close its output
/// pipes.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const MAX_FAILURE_LENGTH: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub run: Run,
    pub command: Vec<String>,
    pub takes_prompt_on_stdin: bool,
    pub at_once: u32,
}

enum Event {
    Output(usize, Vec<u8>),
    Closed,
    Exited(Option<ExitStatus>),
    Cancelled,
}

struct Started {
    child: Child,
    logs: [Log; 2],
    _locks: [File; 2],
}

/// Reads the job from stdin. Writes one line to stdout, with either the run or the reason it did not start.
pub fn run() -> Result<()> {
    // This fails only for a process group leader, which the supervisor does not start.
    let _ = rustix::process::setsid();
    let signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let mut job: Job = serde_json::from_reader(std::io::stdin().lock())?;
    job.run.runner_pid = Some(std::process::id());
    let started = start(&job).inspect_err(|_| drop(std::fs::remove_dir_all(&job.run.folder)));
    let answer = started.as_ref().map(|_| &job.run).map_err(|error| format!("{error:#}"));
    // The run goes on even if the supervisor has died.
    let _ = std::io::stdout().write_all(protocol::line(&answer).as_bytes());
    let Ok(Started { child, mut logs, _locks }) = started else { return Ok(()) };
    let (stopped, exit) = watch(child, &job, &mut logs, signals);
    finish(job.run, stopped, exit, &mut logs)
}

fn save(run: &Run) -> Result<()> {
    folder::write(&Path::new(&run.folder).join(RECORD), &serde_json::to_string_pretty(run)?)
}

fn start(Job { run, command, at_once, .. }: &Job) -> Result<Started> {
    let slots = Home::locate()?.run_slots();
    std::fs::create_dir_all(&slots)?;
    let free = |number: u32| {
        File::create(slots.join(number.to_string())).ok().filter(|slot| slot.try_lock().is_ok())
    };
    let slot = (0..*at_once).find_map(free).with_context(|| {
        format!("the limit of {at_once} runs at once is reached; wait for one, cancel one, or raise at_once under [runs]")
    })?;
    let run_lock = Lock::within(&run.folder).take()?;
    let folder = Path::new(&run.folder);
    let logs = [Log::create(&folder.join("stdout.log"))?, Log::create(&folder.join("stderr.log"))?];
    save(run)?;
    let child = Command::new(&command[0])
        .args(&command[1..])
        .current_dir(&run.cwd)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start `{}` in {}", command[0], run.cwd))?;
    Ok(Started { child, logs, _locks: [slot, run_lock] })
}

fn forward_output(stream: usize, output: Option<impl Read + Send + 'static>, events: SyncSender<Event>) {
    std::thread::spawn(move || {
        let mut output = output;
        let mut buffer = vec![0; 1 << 16];
        while let Some(Ok(length @ 1..)) = output.as_mut().map(|output| output.read(&mut buffer)) {
            // This fails only once the run has ended.
            let _ = events.send(Event::Output(stream, buffer[..length].into()));
        }
        events.send(Event::Closed).is_ok()
    });
}

/// Logs the child's output until it ends. Returns the reason it was stopped, if any, and its exit status.
fn watch(
    mut child: Child,
    job: &Job,
    logs: &mut [Log; 2],
    mut signals: Signals,
) -> (Option<RunStatus>, Option<ExitStatus>) {
    let (sender, events) = sync_channel(16);
    let group = Pid::from_child(&child);
    forward_output(0, child.stdout.take(), sender.clone());
    forward_output(1, child.stderr.take(), sender.clone());
    let stdin = child.stdin.take().filter(|_| job.takes_prompt_on_stdin);
    let prompt = job.run.prompt.clone();
    let exit_sender = sender.clone();
    std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(prompt.as_bytes())));
    std::thread::spawn(move || exit_sender.send(Event::Exited(child.wait().ok())).is_ok());
    std::thread::spawn(move || signals.forever().for_each(|_| drop(sender.send(Event::Cancelled))));

    let mut deadline = Instant::now() + Duration::from_secs(job.run.timeout);
    let mut stopped = None;
    let mut exit = None;
    let mut open = 2;
    let mut is_ending = false;
    while open > 0 || exit.is_none() {
        let next =
            deadline.checked_duration_since(Instant::now()).and_then(|left| events.recv_timeout(left).ok());
        match next {
            Some(Event::Output(stream, bytes)) => logs[stream].add(&bytes),
            Some(Event::Closed) => open -= 1,
            Some(Event::Exited(status)) => exit = Some(status),
            Some(Event::Cancelled) if is_ending => {}
            Some(Event::Cancelled) => stopped = Some(RunStatus::Cancelled),
            None if is_ending => break,
            None => stopped = Some(RunStatus::TimedOut),
        }
        if !is_ending && (stopped.is_some() || exit.is_some()) {
            // This and the kill below fail if the whole group has ended already.
            let _ = kill_process_group(group, Signal::TERM);
            is_ending = true;
            deadline = Instant::now() + GRACE_PERIOD;
        }
    }
    let _ = kill_process_group(group, Signal::KILL);
    (stopped, exit.flatten())
}

fn finish(
    mut run: Run,
    stopped: Option<RunStatus>,
    exit: Option<ExitStatus>,
    logs: &mut [Log; 2],
) -> Result<()> {
    let logs = logs.each_mut().map(Log::finish);
    let lost =
        logs.iter().find_map(|log| log.as_ref().err()).map(|error| format!("its output was lost: {error}"));
    let [stdout, stderr] = logs.map(Result::unwrap_or_default);
    let output = Registry::built_in()
        .get(&run.kind)
        .runs()
        .map(|runs| runs.read_run(&stdout, &stderr))
        .unwrap_or_default();
    run.ended_at = Some(Timestamp::now());
    run.exit_code = exit.map(exit_code);
    run.session_id = output.session_id.map(Into::into);
    run.runner_pid = None;
    let failure = match (stopped, run.exit_code) {
        (Some(RunStatus::TimedOut), _) => Some(format!("it did not end within {} s", run.timeout)),
        (Some(_), _) => Some("it was told to stop".into()),
        (None, code) => output.failure.or(code.filter(|code| *code != 0).map(|code| {
            format!("it exited with code {code}: {}", [output.result.trim(), stderr.trim()].join(" ").trim())
                .trim_end_matches([':', ' '])
                .into()
        })),
    };
    let result = truncate_middle(output.result.trim(), MAX_RESULT_LENGTH);
    let unsaved = folder::write(&Path::new(&run.folder).join(RESULT), &result).err();
    let failure = failure.or(lost).or(unsaved.map(|error| format!("its result was lost: {error:#}")));
    run.failure = failure.map(|failure| truncate_middle(&failure, MAX_FAILURE_LENGTH).into());
    run.status =
        stopped.unwrap_or(if run.failure.is_some() { RunStatus::Failed } else { RunStatus::Succeeded });
    let counted = super::spending::write(&run, output.spent);
    save(&run).and(counted)
}

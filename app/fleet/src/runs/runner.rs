//! `bridgeview runner`: watches over one run, and records how it ended.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bridgeview_store::{Run, RunStatus};
use bridgeview_terminal::Lock;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::log::Log;
use super::{LONGEST_RESULT, RECORD, RESULT};
use crate::context::folder;
use crate::process::exit_code;
use crate::text::abridged;
use crate::{Home, protocol, providers};

/// For the CLI to end its own children when told to stop, and for those to close its outputs.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_FAILURE: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub run: Run,
    pub command: Vec<String>,
    pub takes_prompt_on_stdin: bool,
    pub at_once: u32,
}

enum News {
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

/// The job comes on stdin. The one line of stdout is the run, or why it did not start.
pub fn run() -> Result<()> {
    let _ = rustix::process::setsid();
    let signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let mut job: Job = serde_json::from_reader(std::io::stdin().lock())?;
    job.run.runner_pid = Some(std::process::id());
    let started = start(&job).inspect_err(|_| drop(std::fs::remove_dir_all(&job.run.folder)));
    let answer = started.as_ref().map(|_| &job.run).map_err(|error| format!("{error:#}"));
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
    let (own, folder) = (Lock::within(&run.folder).take()?, Path::new(&run.folder));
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
    Ok(Started { child, logs, _locks: [slot, own] })
}

fn relay(place: usize, output: Option<impl Read + Send + 'static>, news: SyncSender<News>) {
    std::thread::spawn(move || {
        let (mut output, mut buffer) = (output, vec![0; 1 << 16]);
        while let Some(Ok(length @ 1..)) = output.as_mut().map(|output| output.read(&mut buffer)) {
            let _ = news.send(News::Output(place, buffer[..length].into()));
        }
        news.send(News::Closed).is_ok()
    });
}

/// Returns why it was stopped, if it was, and how it exited.
fn watch(
    mut child: Child,
    job: &Job,
    logs: &mut [Log; 2],
    mut signals: Signals,
) -> (Option<RunStatus>, Option<ExitStatus>) {
    let ((tell, news), group) = (sync_channel(16), Pid::from_child(&child));
    relay(0, child.stdout.take(), tell.clone());
    relay(1, child.stderr.take(), tell.clone());
    let (stdin, prompt, told) =
        (child.stdin.take().filter(|_| job.takes_prompt_on_stdin), job.run.prompt.clone(), tell.clone());
    std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(prompt.as_bytes())));
    std::thread::spawn(move || told.send(News::Exited(child.wait().ok())).is_ok());
    std::thread::spawn(move || signals.forever().for_each(|_| drop(tell.send(News::Cancelled))));

    let mut deadline = Instant::now() + Duration::from_secs(job.run.timeout);
    let (mut stopped, mut exit, mut open, mut is_ending) = (None, None, 2, false);
    while open > 0 || exit.is_none() {
        let next =
            deadline.checked_duration_since(Instant::now()).and_then(|left| news.recv_timeout(left).ok());
        match next {
            Some(News::Output(place, bytes)) => logs[place].add(&bytes),
            Some(News::Closed) => open -= 1,
            Some(News::Exited(status)) => exit = Some(status),
            Some(News::Cancelled) if is_ending => {}
            Some(News::Cancelled) => stopped = Some(RunStatus::Cancelled),
            None if is_ending => break,
            None => stopped = Some(RunStatus::TimedOut),
        }
        if !is_ending && (stopped.is_some() || exit.is_some()) {
            let _ = kill_process_group(group, Signal::TERM);
            (is_ending, deadline) = (true, Instant::now() + GRACE);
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
    let [stdout, stderr] = logs.each_mut().map(|log| log.finish().unwrap_or_default());
    let output = providers::of(&run.kind).read_run(&stdout, &stderr);
    (run.ended_at, run.exit_code, run.session_id, run.runner_pid) =
        (Some(Timestamp::now()), exit.map(exit_code), output.session_id, None);
    let failure = match (stopped, run.exit_code) {
        (Some(RunStatus::TimedOut), _) => Some(format!("it did not end within {} s", run.timeout)),
        (Some(_), _) => Some("it was told to stop".into()),
        (None, code) => output.failure.or(code.filter(|code| *code != 0).map(|code| {
            format!("it exited with code {code}: {}", [output.result.trim(), stderr.trim()].join(" ").trim())
                .trim_end_matches([':', ' '])
                .into()
        })),
    };
    run.failure = failure.map(|failure| abridged(&failure, LONGEST_FAILURE).into());
    run.status =
        stopped.unwrap_or(if run.failure.is_some() { RunStatus::Failed } else { RunStatus::Succeeded });
    folder::write(&Path::new(&run.folder).join(RESULT), &abridged(output.result.trim(), LONGEST_RESULT))?;
    save(&run)
}

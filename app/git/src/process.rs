//! Runs a process so that it outlives neither its time-out, a cancellation nor the supervisor.

use std::io::{ErrorKind, PipeReader, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::env::{CANCEL_POLL_INTERVAL, Env, GIT_TIMEOUT};

/// Only the end of the output is kept, because the cause of a failure is there.
const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// This is at least the capacity of a pipe, so that one read after the exit gets all remaining output.
const READ_BYTES: u64 = 1 << 20;
/// Git removes its lock files on SIGTERM, so it gets this long before SIGKILL.
const TERM_TIMEOUT: Duration = Duration::from_secs(2);

const LOW_PRIORITY: i32 = 10;

/// The watchdog leads the process group. Its stdin closes when the supervisor dies. It then gives the process
/// $0 seconds to finish, and kills the group.
const WATCHDOG: &str = r#"trap '' TERM; read -r pid; read -r _; left=$0
while [ "$left" -gt 0 ] && kill -0 "$pid" 2>/dev/null; do sleep 1; left=$((left - 1)); done
kill -TERM 0; sleep 1; kill -KILL 0"#;

pub(crate) struct Process {
    pub command: Command,
    /// The process's name in messages.
    pub name: String,
    pub input: Vec<u8>,
    pub timeout: Duration,
    /// How long the process may keep running after the supervisor has died.
    pub orphan_timeout: Duration,
    /// Stdout holds messages for people, so it is merged with stderr in `Output::messages`.
    pub prints_messages: bool,
    /// Background processes that it started are killed when it exits.
    pub ends_children: bool,
    pub max_stdout: usize,
}

#[derive(Default)]
pub(crate) struct Output {
    /// The exit code as a shell reports it, which is 128 plus the signal for a killed process.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub messages: String,
}

struct Watchdog(Child);

impl Watchdog {
    fn signal_group(&self, signal: Signal) {
        // This fails only if the whole group has ended already.
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // These calls may fail if the watchdog was already killed with its group.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A pipe that is read without blocking, because a daemon that a hook starts may keep it open.
struct Stream {
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Stream {
    fn new(pipe: PipeReader) -> Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self { pipe: Some(pipe), bytes: Vec::new() })
    }

    fn read_available(&mut self) -> Result<()> {
        let Some(pipe) = &self.pipe else { return Ok(()) };
        match pipe.take(READ_BYTES).read_to_end(&mut self.bytes) {
            Ok(length) if (length as u64) < READ_BYTES => self.pipe = None,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
            _ => {}
        }
        Ok(())
    }
}

impl Process {
    pub fn new(command: Command, name: String) -> Self {
        Self {
            command,
            name,
            input: Vec::new(),
            timeout: GIT_TIMEOUT,
            orphan_timeout: Duration::ZERO,
            prints_messages: false,
            ends_children: false,
            max_stdout: usize::MAX,
        }
    }

    pub fn run(self, env: &Env) -> Result<Output> {
        let Self { mut command, name, .. } = self;
        env.fail_if_cancelled()?;
        let mut input = tempfile::tempfile()?;
        input.write_all(&self.input).and_then(|()| input.rewind())?;
        let (stdout, stdout_writer) = std::io::pipe()?;
        let (stderr, stderr_writer) = std::io::pipe()?;

        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, &self.orphan_timeout.as_secs().to_string()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(
                env.lock
                    .as_ref()
                    .map(|lock| lock.try_clone())
                    .transpose()?
                    .map_or(Stdio::null(), Stdio::from),
            )
            // The watchdog holds the read end, so the process gets no SIGPIPE if it prints after the
            // supervisor has died.
            .stderr(stderr.try_clone()?)
            .spawn();
        let mut watchdog = Watchdog(watchdog.context("cannot run /bin/sh")?);
        command.process_group(Pid::from_child(&watchdog.0).as_raw_pid()).stdin(input);
        command.stdout(if self.prints_messages { stderr_writer.try_clone()? } else { stdout_writer });
        let mut child = command.stderr(stderr_writer).spawn().with_context(|| {
            format!("cannot run `{}`; install it, or put it on the PATH", command.get_program().display())
        })?;
        drop(command);
        if env.is_low_priority {
            // This fails only if the priority is lower already.
            let _ = rustix::process::setpriority_pgrp(Some(Pid::from_child(&watchdog.0)), LOW_PRIORITY);
        }
        let pid_sent = watchdog.0.stdin.as_mut().map(|pipe| writeln!(pipe, "{}", child.id()));

        let (exit, exit_writer) = std::io::pipe()?;
        let waiter = std::thread::spawn(move || {
            let _closed_at_exit = exit_writer;
            child.wait()
        });
        let mut streams = [Stream::new(stdout)?, Stream::new(stderr)?];
        let deadline = Instant::now().checked_add(self.timeout);
        let mut collect_output = || loop {
            let has_exited = wait_for(&exit, &streams, CANCEL_POLL_INTERVAL)?;
            streams.iter_mut().try_for_each(Stream::read_available)?;
            let [stdout, stderr] = &mut streams;
            stderr.bytes.drain(..stderr.bytes.len().saturating_sub(MAX_MESSAGE_BYTES));
            ensure!(
                stdout.bytes.len() <= self.max_stdout,
                "the changes are over the limit of {} MiB; have git ignore generated files",
                self.max_stdout >> 20
            );
            if has_exited {
                return Ok(());
            }
            ensure!(!env.is_cancelled(), "{name} was cancelled");
            ensure!(
                deadline.is_none_or(|deadline| Instant::now() < deadline),
                "{name} did not end within {} s",
                self.timeout.as_secs()
            );
        };
        let ended = pid_sent.transpose().map_err(anyhow::Error::from).and_then(|_| collect_output());
        if ended.is_err() {
            watchdog.signal_group(Signal::TERM);
            // SIGKILL follows whether or not the wait succeeds.
            let _ =
                wait_for(&exit, &[], if env.is_low_priority { CANCEL_POLL_INTERVAL } else { TERM_TIMEOUT });
        }
        if ended.is_err() || self.ends_children {
            watchdog.signal_group(Signal::KILL);
        }
        let [stdout, stderr] = streams;
        let messages = String::from_utf8_lossy(&stderr.bytes).trim_end().to_owned();
        if let Err(cause) = ended {
            bail!(with_output(&cause.to_string(), &messages));
        }
        let status = waiter.join().ok().with_context(|| format!("cannot wait for {name}"))??;
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
        Ok(Output { code, stdout: stdout.bytes, messages })
    }
}

/// Waits until there is output or the process has exited, and returns whether it has exited.
fn wait_for(exit: &PipeReader, streams: &[Stream], timeout: Duration) -> Result<bool> {
    let pipes = [exit].into_iter().chain(streams.iter().filter_map(|stream| stream.pipe.as_ref()));
    let mut watched = Vec::from_iter(pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)));
    let timeout = Timespec::try_from(timeout)?;
    rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout)))?;
    Ok(!watched[0].revents().is_empty())
}

pub(crate) fn with_output(message: &str, output: &str) -> String {
    format!("{message}\n{output}").trim_end().into()
}

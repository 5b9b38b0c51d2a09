//! The child process and its PTY.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpid};
use rustix::termios::{InputModes, LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::Spec;
use crate::screen::Size;

pub struct Child {
    master: Box<dyn MasterPty + Send>,
    /// This replaces portable-pty's writer, which types a newline and EOF when dropped.
    pty: File,
    pid: Pid,
    unwritten: Vec<u8>,
}

fn pty_size(size: Size, (pixel_width, pixel_height): (u16, u16)) -> PtySize {
    PtySize { rows: size.rows, cols: size.columns, pixel_width, pixel_height }
}

/// The shell in the user's account record.
pub fn account_shell() -> String {
    let mut command = CommandBuilder::new_default_prog();
    command.env_remove("SHELL");
    command.get_shell()
}

impl Child {
    pub fn spawn(spec: &Spec) -> io::Result<Self> {
        // portable-pty would start in the home folder instead.
        if !spec.folder.is_dir() {
            return Err(io::Error::other(format!("the folder {} is gone", spec.folder.display())));
        }
        let pair =
            native_pty_system().openpty(pty_size(spec.size.bounded(), (0, 0))).map_err(io::Error::other)?;
        let descriptor =
            pair.master.as_raw_fd().ok_or_else(|| io::Error::other("the PTY has no descriptor"))?;
        // SAFETY: `pair.master` keeps the descriptor open for the whole of this statement.
        #[allow(unsafe_code)]
        let pty = File::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?);
        rustix::io::ioctl_fionbio(&pty, true)?;
        // Backspace in line mode then erases a whole character, not a byte.
        let mut settings = tcgetattr(&pty)?;
        settings.input_modes |= InputModes::IUTF8;
        tcsetattr(&pty, OptionalActions::Now, &settings)?;

        let mut command = CommandBuilder::from_argv(spec.command.iter().map(Into::into).collect());
        command.cwd(&spec.folder);
        command.env_clear();
        for (name, value) in &spec.environment {
            command.env(name, value);
        }
        let child = pair.slave.spawn_command(command).map_err(io::Error::other)?;
        let pid = child.process_id().and_then(|pid| Pid::from_raw(pid as i32));
        let pid = pid.ok_or_else(|| io::Error::other("the child has no pid"))?;
        Ok(Self { master: pair.master, pty, pid, unwritten: Vec::new() })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    pub fn descriptor(&self) -> RawFd {
        self.pty.as_raw_fd()
    }

    /// Returns zero when there is nothing to read now.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        self.pty.read(buffer).unwrap_or(0)
    }

    /// Never blocks. Bytes that the child has no room for are buffered until `flush`.
    pub fn write(&mut self, bytes: &[u8]) {
        self.unwritten.extend(bytes);
        self.flush();
    }

    pub fn flush(&mut self) {
        let mut rest = self.unwritten.as_slice();
        while !rest.is_empty()
            && let Ok(written @ 1..) = self.pty.write(rest)
        {
            rest = &rest[written..];
        }
        self.unwritten.drain(..self.unwritten.len() - rest.len());
    }

    pub fn line_limit(&self) -> Option<usize> {
        let by_lines =
            tcgetattr(&self.pty).is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON));
        by_lines.then_some(if cfg!(target_os = "linux") { 4095 } else { 1023 })
    }

    pub fn backlog(&self) -> usize {
        self.unwritten.len()
    }

    pub fn resize(&self, size: Size, pixels: (u16, u16)) {
        // Resizing fails only once the child has exited.
        let _ = self.master.resize(pty_size(size, pixels));
    }

    pub fn foreground(&self) -> Option<u32> {
        self.master.process_group_leader().map(|group| group as u32)
    }

    /// Signals the child's process group, and the job in the foreground if that is another.
    pub fn signal(&self, signal: Signal) {
        let foreground =
            self.master.process_group_leader().and_then(Pid::from_raw).filter(|job| *job != self.pid);
        for group in foreground.into_iter().chain([self.pid]) {
            // Signalling fails if the group has already exited, and then there is nothing to do.
            let _ = kill_process_group(group, signal);
        }
    }

    /// Continues only the child's group. A shell's jobs have their own groups, so they stay suspended.
    pub fn continue_group(&self) {
        // Signalling fails only once the child has exited.
        let _ = kill_process_group(self.pid, Signal::CONT);
    }

    /// Returns the exit code once the child has ended. As in a shell, death by a signal gives 128 plus its
    /// number.
    pub fn exit_code(&self) -> Option<i32> {
        let (_, status) = waitpid(Some(self.pid), WaitOptions::NOHANG).ok()??;
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
    }
}

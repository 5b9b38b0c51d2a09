//! The holder: one thread that serves a PTY to any number of viewers, and sleeps when nothing happens.

mod child;
mod keyboard;
mod requests;
mod screen_matcher;
mod suspension;
mod viewer;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mio::net::{UnixListener, UnixStream};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGTERM};

use self::child::Child;
pub use self::child::account_shell;
use self::keyboard::{Keyboard, Step, is_deliberate};
use self::screen_matcher::ScreenMatcher;
pub use self::screen_matcher::ScreenMatches;
use self::suspension::Suspension;
use self::viewer::Viewer;
use crate::emulator::{Effect, Emulator};
use crate::input::{Input, Key, KeyPress, Modifiers};
use crate::protocol::{Condition, FromHolder};
use crate::screen::{Modes, Palette, Size};
use crate::status::{Report, State};
use crate::view::View;
use crate::watchlist::Watchlist;
use crate::{LastScreen, Pane, Pids, socket};

const PTY: Token = Token(0);
const LISTENER: Token = Token(1);
const CHILD_CHANGED: Token = Token(2);
const TERMINATED: Token = Token(3);
const FIRST_VIEWER: usize = 4;

/// The holder serves its viewers after this much output, so that Ctrl+C gets through a flood.
const READ_BUDGET_BYTES: usize = 64 << 10;
/// A child that sends queries and never reads gets no more replies beyond this backlog.
const MAX_REPLY_BACKLOG_BYTES: usize = 64 << 10;
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// A working program may change its message many times a second.
const MESSAGE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Serialize, Deserialize)]
pub struct Spec {
    pub pane: Pane,
    pub command: Vec<String>,
    pub folder: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    pub size: Size,
    pub scrollback: usize,
    pub palette: Palette,
    /// Whether to send `Notice::InterruptKey`.
    pub notice_interrupts: bool,
    pub watchlist: Watchlist,
}

/// An event that a holder reports to its owner. Notices arrive in the order in which they happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Report(Report),
    Seen(ScreenMatches),
    /// The holder was told to end by a signal, as at a logout or a shutdown.
    Terminated,
    /// Somebody pressed Esc or Ctrl+C in a program that reports no state.
    InterruptKey,
    /// Enter follows at once, unless the state changed while the text was typed.
    Typed {
        id: i64,
        submitted: bool,
    },
    /// The screen has been saved, and the child is being stopped.
    FellAsleep,
    Exited {
        code: i32,
    },
}

pub struct Holder<N> {
    pane: Pane,
    _lock: File,
    poll: Poll,
    listener: UnixListener,
    signals: [UnixStream; 2],
    child: Child,
    emulator: Emulator,
    keyboard: Keyboard,
    screen_matcher: ScreenMatcher,
    suspension: Suspension,
    viewers: BTreeMap<Token, Viewer>,
    next_token: usize,
    /// The viewer that was last typed in, which sets the size.
    size_owner: Option<Token>,
    report: Option<Report>,
    /// None when the next report must be passed on even if it repeats the last one.
    reported_at: Option<Instant>,
    /// The latest rate-limited report, and when it is due.
    held_report: Option<(Report, Instant)>,
    notice_interrupts: bool,
    has_pending_output: bool,
    kill_at: Option<Instant>,
    is_asleep: bool,
    notify: N,
}

impl<N: FnMut(Notice)> Holder<N> {
    /// `lock` is the pane's lock, from `Lock::take`.
    pub fn start(spec: &Spec, lock: File, notify: N) -> io::Result<Self> {
        let poll = Poll::new()?;
        let listener = socket::bind(&spec.pane.socket())?;
        listener.set_nonblocking(true)?;
        let mut listener = UnixListener::from_std(listener);
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let watch = |signal: i32, token: Token| -> io::Result<UnixStream> {
            let (mut reader, writer) = UnixStream::pair()?;
            signal_hook::low_level::pipe::register(signal, std::os::unix::net::UnixStream::from(writer))?;
            poll.registry().register(&mut reader, token, Interest::READABLE)?;
            Ok(reader)
        };
        let signals = [watch(SIGCHLD, CHILD_CHANGED)?, watch(SIGTERM, TERMINATED)?];
        // Save the holder's pid first, because the child may look up its own identity as soon as it starts.
        spec.pane.save_pids(Pids { holder: std::process::id(), child: 0 })?;
        let child = Child::spawn(spec)?;
        spec.pane.save_pids(Pids { holder: std::process::id(), child: child.pid() })?;
        poll.registry().register(
            &mut SourceFd(&child.descriptor()),
            PTY,
            Interest::READABLE | Interest::WRITABLE,
        )?;
        let mut screen_matcher = ScreenMatcher::default();
        screen_matcher.watch(spec.watchlist.clone());
        Ok(Self {
            pane: spec.pane.clone(),
            _lock: lock,
            poll,
            listener,
            signals,
            child,
            emulator: Emulator::new(spec.size, spec.scrollback, spec.palette),
            keyboard: Keyboard::default(),
            screen_matcher,
            suspension: Suspension::default(),
            viewers: BTreeMap::new(),
            next_token: FIRST_VIEWER,
            size_owner: None,
            report: None,
            reported_at: None,
            held_report: None,
            notice_interrupts: spec.notice_interrupts,
            has_pending_output: true,
            kill_at: None,
            is_asleep: false,
            notify,
        })
    }

    /// Serves the pane until its child ends.
    pub fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(64);
        let mut buffer = vec![0; READ_BUDGET_BYTES];
        loop {
            let timeout = self.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            }
            for event in &events {
                match event.token() {
                    PTY => {
                        self.has_pending_output |= event.is_readable();
                        self.child.flush();
                    }
                    LISTENER => self.accept(),
                    TERMINATED => self.handle_sigterm(),
                    CHILD_CHANGED => {
                        // This only drains the signal pipe, so it always ends with `WouldBlock`.
                        let _ = self.signals[0].read_to_end(&mut Vec::new());
                        if let Some(code) = self.child.exit_code() {
                            // A shutdown signals the holder and the child together, and the child may exit
                            // first.
                            self.handle_sigterm();
                            return self.finish(code, &mut buffer);
                        }
                    }
                    token => self.serve(token),
                }
            }
            if self.has_pending_output {
                self.read_output(&mut buffer);
            }
            self.run_timers();
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let timers = [
            self.has_pending_output.then(Instant::now),
            self.emulator.synchronized_until(),
            self.keyboard.deadline().or(self.screen_matcher.deadline()),
            self.kill_at,
            self.suspension.deadline(),
            self.held_report.as_ref().map(|(_, due)| *due),
        ];
        timers.into_iter().flatten().chain(self.viewers.values().filter_map(Viewer::frame_due)).min()
    }

    fn accept(&mut self) {
        while let Ok((mut stream, _)) = self.listener.accept() {
            if self.is_asleep {
                continue;
            }
            let token = Token(self.next_token);
            self.next_token += 1;
            if self
                .poll
                .registry()
                .register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)
                .is_ok()
            {
                self.viewers.insert(token, Viewer::new(stream));
            }
        }
    }

    fn read_output(&mut self, buffer: &mut [u8]) {
        let mut total = 0;
        loop {
            let length = self.child.read(buffer);
            self.emulator.advance(&buffer[..length]);
            total += length;
            self.has_pending_output = length > 0;
            if !self.has_pending_output || total >= READ_BUDGET_BYTES {
                break;
            }
        }
        if total > 0 {
            self.viewers.values_mut().for_each(|viewer| viewer.output = viewer.output.saturating_add(total));
            self.keyboard.saw_output(self.child.backlog());
            self.screen_matcher.saw_output(Instant::now());
            self.screen_changed();
        }
    }

    fn screen_changed(&mut self) {
        self.viewers.values_mut().for_each(|viewer| viewer.stale = true);
        for effect in self.emulator.take_effects() {
            match effect {
                Effect::Reply(text) if self.child.backlog() < MAX_REPLY_BACKLOG_BYTES => {
                    self.child.write(text.as_bytes())
                }
                Effect::Reply(_) => {}
                Effect::Report(report) => self.record(report),
                Effect::Bell => {
                    self.screen_matcher.saw_bell(Instant::now());
                    self.offer(&FromHolder::Bell)
                }
                Effect::Notification(text) => self.offer(&FromHolder::Notification(text)),
                Effect::Clipboard(text) => self.offer(&FromHolder::Clipboard(text)),
            }
        }
    }

    fn offer(&mut self, message: &FromHolder) {
        self.viewers.values_mut().for_each(|viewer| viewer.offer(message));
    }

    fn record(&mut self, report: Report) {
        self.held_report = None;
        match self.report.as_ref().zip(self.reported_at.map(|at| at + MESSAGE_INTERVAL)) {
            Some((last, _)) if *last == report => {}
            Some((last, due))
                if last.state == State::Working && report.state == State::Working && Instant::now() < due =>
            {
                self.held_report = Some((report, due))
            }
            _ => {
                (self.notify)(Notice::Report(report.clone()));
                self.report = Some(report);
                self.reported_at = Some(Instant::now());
            }
        }
    }

    fn condition(&self) -> Condition {
        Condition {
            state: self.report.as_ref().map(|report| report.state),
            disturbances: self.keyboard.disturbances,
            foreground: self.child.foreground(),
        }
    }

    /// Does nothing while a prompt is being typed, because typing changes the line that showed readiness.
    fn match_screen(&mut self) {
        if self.keyboard.deadline().is_none()
            && let Some(matches) = self.screen_matcher.check(&self.emulator, Instant::now())
        {
            self.keyboard.disturbances += 1;
            (self.notify)(Notice::Seen(matches));
        }
    }

    fn run_timers(&mut self) {
        let now = Instant::now();
        if self.emulator.synchronized_until().is_some_and(|until| until <= now) {
            self.emulator.end_synchronized_update();
            self.screen_changed();
        }
        if let Some((report, _)) = self.held_report.take_if(|(_, due)| *due <= now) {
            self.record(report);
        }
        if self.kill_at.take_if(|at| *at <= now).is_some() {
            self.child.signal(Signal::KILL);
        }
        self.suspension.check(&self.child, now);
        if self.screen_matcher.deadline().is_some_and(|at| at <= now) {
            self.match_screen();
        }
        if self.keyboard.deadline().is_some_and(|at| at <= now) {
            self.continue_typing();
        }
        for viewer in
            self.viewers.values_mut().filter(|viewer| viewer.frame_due().is_some_and(|due| due <= now))
        {
            viewer.send_frame(&self.emulator);
        }
    }

    fn continue_typing(&mut self) {
        if self.screen_matcher.sees_dialog(&self.emulator) {
            self.keyboard.cancel_typing();
        }
        match self.keyboard.next_step(self.condition(), self.child.backlog(), || self.emulator.cursor_row()) {
            Some(Step::Type(inputs)) => inputs.iter().for_each(|input| self.write(input)),
            Some(Step::Finish { id, text, submit, held }) => {
                (self.notify)(Notice::Typed { id, submitted: submit });
                if submit {
                    self.reported_at = None;
                    self.screen_matcher.expect_receipt(Some(&text), &self.emulator);
                    self.write(&Input::Key(KeyPress::new(Key::Enter, Modifiers::empty())));
                }
                held.into_iter().for_each(|input| self.handle_input(input));
            }
            None => {}
        }
    }

    fn write(&mut self, input: &Input) {
        self.child.write(&input.encode(self.emulator.modes()));
        if is_deliberate(input) {
            self.screen_matcher.saw_input(input.encode(Modes::empty()).ends_with(b"\r"), Instant::now());
        } else {
            self.screen_matcher.expect_redraw(Instant::now());
        }
    }

    fn handle_sigterm(&mut self) {
        if matches!(self.signals[1].read(&mut [0; 16]), Ok(1..)) {
            (self.notify)(Notice::Terminated);
            self.stop();
        }
    }

    fn stop(&mut self) {
        self.child.signal(Signal::HUP);
        self.child.signal(Signal::CONT);
        self.kill_at.get_or_insert(Instant::now() + EXIT_TIMEOUT);
    }

    /// The screen is saved first, because a program clears it as it exits.
    fn sleep(&mut self) {
        self.accept();
        let is_in_use =
            self.viewers.len() > 1 || self.keyboard.deadline().is_some() || self.kill_at.is_some();
        if !is_in_use && self.save_screen().is_ok() {
            self.is_asleep = true;
            // If this fails, `accept` still turns every viewer away.
            let _ = std::fs::remove_file(self.pane.socket());
            (self.notify)(Notice::FellAsleep);
            self.stop();
        }
    }

    fn save_screen(&self) -> io::Result<()> {
        self.pane.save_last_screen(&LastScreen {
            screen: View::default().screen(&self.emulator),
            history: self.emulator.all_text(),
            scrollback: self.emulator.saved_scrollback(),
        })
    }

    fn finish(mut self, code: i32, buffer: &mut [u8]) -> io::Result<()> {
        if self.kill_at.is_some() {
            self.child.signal(Signal::KILL);
        }
        if self.is_asleep {
            (self.notify)(Notice::Exited { code });
            return Ok(());
        }
        // The reads are limited, because a process that the child left behind may write for ever.
        for _ in 0..4 {
            self.read_output(buffer);
        }
        self.emulator.end_synchronized_update();
        self.screen_changed();
        let saved = self.save_screen();
        (self.notify)(Notice::Exited { code });
        for viewer in self.viewers.values_mut().filter(|viewer| viewer.watching) {
            viewer.send_frame(&self.emulator);
            viewer.send(&FromHolder::Exited { code });
        }
        saved.and(std::fs::remove_file(self.pane.socket()))
    }
}

//! An agent's stage, activity and open requests, as a pure function of the facts about it.
//!
//! Sources race, so a fact may arrive before or after its twin from another source. A terminal
//! report outranks the others on whether a turn runs, because an interrupt fires no hook.

mod doubts;
mod fact;
mod reading;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use self::doubts::Doubt;
pub use self::fact::{Fact, Status};
use crate::{Channel, DecisionKind, Request, Shown, Source, Stage, TaskId, Usage};

/// How long one source may lag behind another before the disagreement counts.
const GRACE: SignedDuration = SignedDuration::from_millis(1500);
/// How long an agent may take to report that it is ready.
const STARTUP_PATIENCE: SignedDuration = SignedDuration::from_secs(8);

/// Of a first prompt that stands in for a title.
const LONGEST_TITLE: usize = 80;

/// It is in every snapshot. The transcript has the whole reply.
const LONGEST_MESSAGE: usize = 256 << 10;

/// Files past these count as doubtful.
const MOST_EDITED: usize = 500;

const DIALOG: &str = "dialog";
const SILENT_START: &str = "silent-start";
const BLOCKER: &str = "blocker";
const FAILURE: &str = "failure";
const REVIEW: &str = "review";
const NO_RECEIPT: &str = "no-receipt";
const SETUP: &str = "setup";
const PLAN: &str = "plan";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Turn {
    #[default]
    None,
    Running,
    Ended,
    Interrupted,
    Failed,
    /// It ran when its state was last known.
    OutOfSight,
}

/// The last whole state that was reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Reported {
    #[default]
    Nothing,
    Busy,
    Blocked {
        kind: DecisionKind,
        text: String,
    },
    /// How the terminal says that the last turn ended, and with which message.
    Resting(Turn, Option<String>),
    Withdrawn,
}

/// Stored as JSON, so fields only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Life {
    /// When the stage last changed.
    pub since: Timestamp,
    /// What last changed the stage or the activity.
    pub(crate) source: Source,
    pub session_id: Option<String>,
    pub transcript: Option<String>,
    pub last_message: Option<String>,
    /// The note of its last review signal for the current task. Empty if no signal had one.
    summary: Option<String>,
    pub(crate) had_task: bool,
    /// It reports through its terminal, so lesser sources of a whole state are ignored.
    pub reports_in_terminal: bool,
    pub usage: Usage,
    pub is_bridged: bool,
    pub listener: Option<String>,
    pub title: Option<String>,
    pub(crate) background: u32,
    /// The patterns that its screen matches, and since when.
    pub sighted: BTreeMap<String, Timestamp>,
    /// Hooks or a bridge tell of each step that it takes.
    pub hooked: bool,
    pub had_turn: bool,
    /// When it last went from work to rest.
    pub last_worked: Timestamp,
    /// For its current task, as its tools name them.
    pub edited: BTreeSet<String>,
    /// The git worktrees that its CLI has made or entered.
    pub cli_worktrees: BTreeSet<String>,
    /// Still true after an exit if the set-up did not succeed.
    pub is_setting_up: bool,
    /// The failure of its set-up has been put in the queue.
    has_reported_setup: bool,
    pub limitation: Option<String>,
    pub cli_home: Option<PathBuf>,
    prompts_held: Option<String>,
    shows_other_thread: bool,
    /// A prompt has been typed, and no turn has been seen since.
    expects_turn: bool,
    /// The prompt whose refusal is its last failure.
    pub refused_prompt: Option<i64>,
    /// Its transcript says nothing before this about the prompt that was typed last.
    pub typed_at: Timestamp,
    /// The prompt that its hook has quoted, which one of the user's hooks may still block.
    pub quoted_prompt: Option<i64>,
    /// The plan that its last turn ended with.
    plan: Option<String>,
    /// It has finished its current task once, so that work waits for review unless more is under way.
    has_finished_task: bool,
    /// With no task, it had asked for a review before the follow-up that is now under way.
    has_suspended_review: bool,
    completing: bool,
    paused: bool,
    /// A signal from within a turn, which counts once that has ended.
    pledged: Option<(Stage, Option<String>)>,
    silent: bool,
    end_is_wanted: Option<bool>,
    obstacle: Option<String>,
    opaque: bool,
    ready: bool,
    turn: Turn,
    reported: Reported,
    menu: bool,
    tool: Option<String>,
    subagents: Vec<String>,
    requests: Vec<Request>,
    doubts: Vec<(Doubt, Timestamp)>,
    /// Review, completing or paused, in the agent's own word.
    signalled: Option<Stage>,
    /// The task whose prompt it has received.
    task: Option<TaskId>,
    /// Of tasks that it finished before it went on to the next.
    earlier_reviews: Vec<Request>,
    task_closed: bool,
    unread: bool,
    exited: bool,
    exit_code: Option<i32>,
}

impl Life {
    pub fn apply(&mut self, fact: &Fact, source: Source, at: Timestamp) {
        let before = (self.stage(), self.activity());
        let outlasts_exit = matches!(
            fact,
            Fact::Launched
                | Fact::TaskEnded { .. }
                | Fact::Seen
                | Fact::Answered { .. }
                | Fact::Completing(_)
                | Fact::Paused
                | Fact::FollowUpDropped
                | Fact::SetupFailed(_)
        );
        if self.exited && !outlasts_exit {
            return;
        }
        // A status line can run where hooks are forbidden.
        let tells_of_steps = !matches!(fact, Fact::Used(_) | Fact::Titled(_) | Fact::Limited(_));
        self.hooked |= source == Source::Hook && tells_of_steps;
        self.silent &= source == Source::Process;
        self.has_finished_task |= self.task.is_some() && self.awaits_review();
        let was_busy = self.is_busy();
        self.take(fact, source, at);
        if (was_busy && !self.is_busy()) || matches!(fact, Fact::Signalled { .. }) {
            self.last_worked = at;
        }
        self.reconcile(at);
        let launched = *fact == Fact::Launched;
        if self.stage() != before.0 || launched {
            self.since = at;
        }
        if (self.stage(), self.activity()) != before || launched {
            self.source = source;
        }
    }

    /// For a task whose prompt was quoted, and then blocked.
    pub fn forget_task(&mut self, task: &str) {
        self.task.take_if(|current| current == task);
    }

    pub fn dismiss_setup_failure(&mut self) {
        self.close(SETUP);
    }

    fn take(&mut self, fact: &Fact, source: Source, at: Timestamp) {
        match fact {
            Fact::Launched => {
                let turn = match self.task {
                    Some(_) if self.awaits_review() && !self.has_unfinished_follow_up() => Turn::Ended,
                    Some(_) if self.has_finished_task => Turn::Interrupted,
                    _ => Turn::None,
                };
                let last = std::mem::take(self);
                *self = Self {
                    session_id: last.session_id,
                    transcript: last.transcript,
                    title: last.title,
                    usage: last.usage,
                    last_message: last.last_message,
                    summary: last.summary,
                    cli_worktrees: last.cli_worktrees,
                    had_task: last.had_task,
                    task: last.task,
                    earlier_reviews: last.earlier_reviews,
                    task_closed: last.task_closed,
                    had_turn: last.had_turn,
                    last_worked: last.last_worked,
                    edited: last.edited,
                    has_finished_task: last.has_finished_task,
                    turn,
                    ..Self::default()
                };
            }
            Fact::Replaced => {
                (self.session_id, self.transcript, self.title, self.usage) = Default::default();
                if self.task.is_none() {
                    (self.last_message, self.summary, self.had_task, self.task_closed) = Default::default();
                }
            }
            Fact::Edited(files) => {
                self.edited.extend(files.iter().take(MOST_EDITED.saturating_sub(self.edited.len())).cloned())
            }
            Fact::EnteredWorktree(path) => self.cli_worktrees.extend([path.clone()]),
            Fact::SettingUp(is_running) => self.is_setting_up = *is_running,
            Fact::SetupFailed(output) => {
                self.has_reported_setup = true;
                self.requests.push(Request {
                    key: SETUP.into(),
                    kind: DecisionKind::Error,
                    title: Some("The set-up command failed".into()),
                    text: output.clone(),
                    channel: Channel::Prompt,
                    ..Request::default()
                });
            }
            Fact::Limited(limitation) => self.limitation = Some(limitation.clone()),
            Fact::PromptsHeld(reason) => self.prompts_held.clone_from(reason),
            Fact::CliHome(folder) => self.cli_home = Some(folder.clone()),
            Fact::OtherThread { shown } => self.shows_other_thread = *shown,
            Fact::PromptTyped => (self.typed_at, self.expects_turn) = (at, true),
            Fact::PromptTaken => {
                // A short turn may never be reported as running. The last report then says how it ended.
                let is_resting = matches!(self.reported, Reported::Resting(..));
                if self.expects_turn && is_resting && !self.hooked && source == Source::Transcript {
                    self.start_turn();
                }
            }
            Fact::PromptRefused(reason) => {
                self.typed_at = at;
                self.close(NO_RECEIPT);
                self.fail(&format!("The prompt was not delivered, because {reason}"));
            }
            Fact::PlanProposed(plan) => {
                self.plan = Some(shortened(plan));
                if self.requests.iter().any(|request| request.key == PLAN) {
                    self.open_plan_dialog();
                } else {
                    self.doubt(Doubt::PlanDialog, true, at + GRACE);
                }
            }
            Fact::PlanDialog { open: true } => {
                self.doubt(Doubt::PlanDialog, false, at);
                self.open_plan_dialog();
            }
            Fact::PlanDialog { open: false } => self.close(PLAN),
            Fact::FollowUpDropped => {
                if self.has_finished_task && self.turn == Turn::None {
                    self.turn = Turn::Interrupted;
                }
                self.restore_review();
            }
            Fact::Completing(is_running) => self.completing = *is_running,
            Fact::Paused => (self.paused, self.task_closed) = (true, self.task_closed && self.exited),
            Fact::Expected => self.doubt(Doubt::SilentStart, !self.is_setting_up, at + STARTUP_PATIENCE),
            Fact::Opaque => (self.opaque, self.ready) = (true, true),
            Fact::Ready => self.ready = true,
            Fact::AlmostReady => self.doubt(Doubt::Drawing, true, at + GRACE),
            Fact::Session { id, transcript } => {
                if self.session_id.replace(id.clone()).is_some_and(|earlier| earlier != *id) {
                    (self.title, self.usage) =
                        (None, Usage { model: self.usage.model.take(), ..Usage::default() });
                }
                self.transcript.clone_from(transcript);
            }
            Fact::Titled(title) => self.title = Some(title.clone()),
            Fact::Prompted { text } => {
                self.start_turn();
                // What it does from here on is not part of a task that was closed.
                (self.pledged, self.task_closed) = (None, false);
                let first_line =
                    || text.lines().next().map(|line| line.chars().take(LONGEST_TITLE).collect());
                self.title = self.title.take().or_else(first_line);
            }
            Fact::Background(count) => self.background = *count,
            Fact::Silent(is_silent) => self.silent = *is_silent,
            Fact::Sighted(names) => {
                let since = |name: &String| (name.clone(), self.sighted.get(name).copied().unwrap_or(at));
                self.sighted = names.iter().map(since).collect();
            }
            Fact::Ending { is_wanted } => self.end_is_wanted = self.end_is_wanted.or(Some(*is_wanted)),
            Fact::ToolStarted { doing, subagent } => {
                if subagent.is_none() {
                    self.start_turn();
                }
                self.tool = Some(doing.clone());
            }
            Fact::Thinking { obstacle } => {
                self.start_turn();
                (self.tool, self.obstacle) = (None, obstacle.clone());
            }
            Fact::Used(usage) => self.usage = self.usage.with(usage),
            Fact::Listener(key) => (self.is_bridged, self.listener) = (true, key.clone()),
            Fact::ToolEnded { call } => {
                self.tool = None;
                if let Some(index) =
                    self.requests.iter().position(|request| request.call.as_ref() == Some(call))
                {
                    self.requests.remove(index);
                }
            }
            Fact::TurnEnded { message, subagents } => {
                self.end_turn(Turn::Ended, message.as_ref());
                self.subagents.clone_from(subagents);
            }
            Fact::TurnFailed { message } => self.fail(message),
            Fact::Interrupted => self.rest(Turn::Interrupted, None),
            Fact::SubagentEnded { id } => {
                self.requests.retain(|request| request.subagent.as_ref() != Some(id));
                if self.subagents == [id.as_str()] && self.reported == Reported::Nothing {
                    self.doubt(Doubt::Handover, true, at + GRACE);
                }
                self.subagents.retain(|other| other != id);
            }
            Fact::Status(_) if self.reports_in_terminal && source != Source::Terminal => {}
            Fact::Status(status) => {
                self.reports_in_terminal = source == Source::Terminal;
                self.take_status(status);
            }
            Fact::Menu { open } => self.menu = *open,
            Fact::Signalled { stage, note } => self.take_signal(*stage, note.as_ref()),
            Fact::Requested(request) => {
                self.close(&request.key);
                self.requests.push((**request).clone());
            }
            Fact::Answered { key } => {
                self.close(key);
                self.earlier_reviews.retain(|review| review.key != *key);
                if key == REVIEW {
                    (self.signalled, self.turn) = (None, Turn::None);
                }
                if key == FAILURE {
                    self.restore_review();
                }
                self.unread = false;
            }
            Fact::Released { key } => {
                for request in self.requests.iter_mut().filter(|request| request.key == *key) {
                    (request.channel, request.shown) = (Channel::Pane, Shown::Soon);
                }
            }
            Fact::WaiterGone { key } => self.requests.retain_mut(|request| {
                if request.key != *key || request.channel != Channel::Waiter {
                    return true;
                }
                request.channel = Channel::Pane;
                request.shown == Shown::Now
            }),
            Fact::Instructed => {
                self.close(FAILURE);
                if self.turn == Turn::Failed || self.has_unfinished_follow_up() {
                    self.turn = Turn::None;
                }
                // Without hooks, a blocked program may well be showing a dialog of its own.
                if self.hooked {
                    self.close(BLOCKER);
                }
                self.suspend_review();
                self.unread = false;
            }
            Fact::ReceiptOverdue(true) => {
                let text = "A prompt was typed, and the agent gave no sign of having received it";
                self.open(NO_RECEIPT, DecisionKind::Error, text, Channel::Pane);
            }
            Fact::ReceiptOverdue(false) => self.close(NO_RECEIPT),
            Fact::TaskStarted { task } => {
                if let Some(earlier) =
                    self.task.as_ref().filter(|earlier| *earlier != task && self.has_finished_task)
                {
                    self.earlier_reviews
                        .push(Request { key: format!("{REVIEW} {earlier}"), ..self.review() });
                }
                self.has_finished_task &= self.task.as_ref() == Some(task);
                self.has_suspended_review = false;
                (self.task, self.had_task, self.task_closed) = (Some(task.clone()), true, false);
            }
            Fact::TaskEnded { task, closed, is_current } => {
                self.earlier_reviews.retain(|review| review.task.as_ref() != Some(task));
                if *is_current {
                    // Closing what it left behind is the end that was wanted.
                    if self.exited && *closed {
                        self.end_is_wanted = Some(true);
                    }
                    (self.edited, self.pledged, self.summary, self.has_finished_task) = Default::default();
                    self.close(SETUP);
                    (self.task, self.had_task, self.task_closed, self.signalled) =
                        (None, true, *closed, None);
                }
            }
            Fact::Seen => self.unread = false,
            Fact::Exited { code } => {
                (self.exited, self.exit_code) = (true, *code);
                self.requests.clear();
                self.doubts.clear();
            }
            Fact::Tick => self.settle_doubts(at),
        }
    }

    fn take_status(&mut self, status: &Status) {
        let next = match status {
            Status::Busy { .. } => Reported::Busy,
            Status::Blocked { kind, text, .. } => Reported::Blocked { kind: *kind, text: text.clone() },
            Status::Idle | Status::Over => Reported::Resting(Turn::Interrupted, None),
            Status::Done { message } => Reported::Resting(Turn::Ended, message.clone()),
            Status::Failed { message } => Reported::Resting(Turn::Failed, Some(message.clone())),
            Status::Withdrawn => Reported::Withdrawn,
        };
        let previous = std::mem::replace(&mut self.reported, next);
        if matches!(previous, Reported::Blocked { .. }) && previous != self.reported {
            // One dialog can follow another with no report between; or only its wording changed.
            let has_successor = self.requests.iter().any(|request| request.shown == Shown::Soon);
            if has_successor || !matches!(status, Status::Blocked { .. }) {
                self.requests.retain(|request| request.shown != Shown::Now);
            }
            self.close(DIALOG);
        }
        match status {
            // With hooks, only they start a turn: a slash command is busy too, and is none.
            Status::Busy { doing } if !self.hooked => {
                self.start_turn();
                self.tool.clone_from(doing);
            }
            Status::Busy { .. } => {}
            Status::Blocked { announced, .. } => {
                let hook_explains =
                    (*announced && self.ready) || self.requests.iter().any(Request::has_dialog);
                if !hook_explains {
                    self.open_bare_dialog();
                }
            }
            // The hook that is on its way has the reply or the cause, and makes one decision of it.
            Status::Done { .. } | Status::Failed { .. } | Status::Over
                if self.hooked && self.turn == Turn::Running => {}
            Status::Done { message } if self.turn == Turn::OutOfSight => {
                self.end_turn(Turn::Ended, message.as_ref())
            }
            Status::Done { message } => self.rest(Turn::Ended, message.as_ref()),
            // The first report may trail the first prompt.
            Status::Idle if previous == Reported::Nothing => self.ready = true,
            Status::Idle | Status::Over => self.rest(Turn::Interrupted, None),
            Status::Failed { message } => {
                if !self.hooked {
                    self.fail(message);
                }
                self.rest(Turn::Failed, None);
            }
            // With hooks, it is about to exit, and was never idle.
            Status::Withdrawn if self.turn == Turn::Running && !self.hooked => {
                self.end_turn(Turn::OutOfSight, None)
            }
            Status::Withdrawn => {}
        }
    }

    fn take_signal(&mut self, stage: Stage, note: Option<&String>) {
        // Without hooks the agent's latest word wins, by whichever way it came.
        if !self.hooked {
            self.reported = Reported::Nothing;
            self.close(DIALOG);
        }
        self.close(BLOCKER);
        if stage == Stage::Review {
            self.summary = Some(note.map(|note| shortened(note)).or(self.summary.take()).unwrap_or_default());
        }
        let ends_work = !matches!(stage, Stage::Working | Stage::Completing);
        let ends_follow_up = stage == Stage::Review || (ends_work && self.turn == Turn::Running);
        self.has_suspended_review &= !ends_follow_up || stage == Stage::NeedsInput;
        self.pledged =
            (ends_work && self.hooked && self.turn == Turn::Running).then(|| (stage, note.cloned()));
        match stage {
            _ if self.pledged.is_some() => return,
            Stage::Working | Stage::Completing => {
                self.start_turn();
                self.task_closed &= stage == Stage::Completing;
                self.tool = note.cloned();
            }
            Stage::NeedsInput => {
                self.end_turn(Turn::None, None);
                let text = note.map_or("It needs a person, and did not say why", String::as_str);
                self.open(BLOCKER, DecisionKind::Blocker, text, Channel::Prompt);
            }
            _ => {
                let drops_follow_up = stage == Stage::Idle && self.has_finished_task;
                self.end_turn(if drops_follow_up { Turn::Interrupted } else { Turn::None }, note);
                self.unread |= note.is_some();
            }
        }
        self.signalled =
            Some(stage).filter(|stage| matches!(stage, Stage::Review | Stage::Completing | Stage::Paused));
    }

    fn suspend_review(&mut self) {
        let signal = self.signalled.take_if(|stage| *stage == Stage::Review && self.task.is_none());
        self.has_suspended_review |= signal.is_some();
    }

    /// The follow-up has come to nothing, so the work before it still waits for its review.
    fn restore_review(&mut self) {
        if self.turn != Turn::Running && std::mem::take(&mut self.has_suspended_review) {
            self.signalled = Some(Stage::Review);
        }
    }

    fn start_turn(&mut self) {
        self.suspend_review();
        (self.ready, self.turn, self.signalled, self.unread) = (true, Turn::Running, None, false);
        (self.had_turn, self.plan, self.expects_turn) = (true, None, false);
        self.doubts.retain(|(doubt, _)| *doubt != Doubt::Handover);
        for key in [FAILURE, BLOCKER, NO_RECEIPT] {
            self.close(key);
        }
    }

    fn end_turn(&mut self, turn: Turn, message: Option<&String>) {
        self.unread |= turn == Turn::Ended && self.turn != Turn::Ended;
        let is_finished = turn == Turn::Ended && self.turn != Turn::Ended && self.pledged.is_none();
        self.has_suspended_review &= !is_finished;
        (self.ready, self.turn, self.tool, self.obstacle) = (true, turn, None, None);
        if let Some(message) = message {
            self.last_message = Some(shortened(message));
        }
        self.requests.retain(|request| request.shown == Shown::Never || request.subagent.is_some());
        if let Some((stage, note)) = self.pledged.take().filter(|_| turn == Turn::Ended) {
            self.take_signal(stage, note.as_ref());
        }
        if turn == Turn::Interrupted {
            self.restore_review();
        }
    }

    /// Nothing runs any more, subagents included. A turn that a hook has ended stays as it ended.
    fn rest(&mut self, turn: Turn, message: Option<&String>) {
        if self.turn == Turn::Running || message.is_some() {
            self.end_turn(turn, message);
        }
        self.ready = true;
        self.subagents.clear();
        self.requests.retain(|request| !request.has_dialog());
    }

    fn fail(&mut self, message: &str) {
        self.refused_prompt = None;
        self.end_turn(Turn::Failed, None);
        self.open(FAILURE, DecisionKind::Error, message, Channel::Prompt);
    }

    fn open_plan_dialog(&mut self) {
        let text = self.plan.clone().unwrap_or_else(|| "It asks whether to implement its plan".into());
        self.open(PLAN, DecisionKind::Plan, &text, Channel::Pane);
    }

    fn open_bare_dialog(&mut self) {
        if let Reported::Blocked { kind, text } = self.reported.clone() {
            let kind = if self.ready { kind } else { DecisionKind::Startup };
            self.open(DIALOG, kind, &text, Channel::Pane);
        }
    }

    fn open(&mut self, key: &str, kind: DecisionKind, text: &str, channel: Channel) {
        self.close(key);
        self.requests.push(Request {
            key: key.into(),
            kind,
            text: text.into(),
            channel,
            ..Request::default()
        });
    }

    fn close(&mut self, key: &str) {
        self.requests.retain(|request| request.key != key);
    }
}

fn shortened(message: &str) -> String {
    let end = message.floor_char_boundary(LONGEST_MESSAGE);
    [&message[..end], if end < message.len() { "…" } else { "" }].concat()
}

impl Request {
    fn has_dialog(&self) -> bool {
        matches!(self.shown, Shown::Soon | Shown::Now)
    }
}

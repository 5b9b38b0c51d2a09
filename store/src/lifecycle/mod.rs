//! An agent's stage, activity and open requests, as a pure function of the facts about it.
//!
//! Sources race, so a fact may arrive before or after the same fact from another source. A terminal report
//! takes precedence on whether a turn is running, because an interrupt fires no hook.

mod bridge;
mod fact;
mod queries;
mod sleep;
#[cfg(test)]
mod tests;
mod timers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::evidence::ReviewHints;

use self::bridge::Bridge;
pub use self::fact::{Fact, Status};
use self::sleep::Sleep;
use self::timers::Timer;
use crate::usage::QuotaWindow;
use crate::{Channel, DecisionKind, PromptId, Request, Shown, Source, Stage, TaskId, Usage};

/// How long one source may lag behind another before the disagreement counts.
const SOURCE_LAG_TIMEOUT: SignedDuration = SignedDuration::from_millis(1500);
/// How long an agent may take to report that it is ready.
const STARTUP_TIMEOUT: SignedDuration = SignedDuration::from_secs(8);

/// Limits a first prompt that is used as the title.
const MAX_TITLE_CHARS: usize = 80;

/// The last message is in every snapshot, so it is truncated. The transcript has the whole reply.
const MAX_MESSAGE_BYTES: usize = 256 << 10;

/// Edits to further files are not recorded, so it is uncertain whether those files are the agent's.
const MAX_EDITED_FILES: usize = 500;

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
    /// The turn was running when its state was last known.
    #[serde(rename = "OutOfSight")]
    Unknown,
}

/// The last complete status that was reported.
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

/// This is stored as JSON, so fields may only be added.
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
    /// The note of the last review signal for the current task. Empty if no signal had one.
    summary: Option<String>,
    pub(crate) had_task: bool,
    /// The agent reports its status through its terminal, so statuses from other sources are ignored.
    pub reports_in_terminal: bool,
    pub usage: Usage,
    /// The rate limits that this launch reported last.
    pub quota: Vec<QuotaWindow>,
    /// When this launch opened the session. The usage ledger does not count what it had spent by then.
    pub session_began: Timestamp,
    /// The session's cost as the ledger last saw it. None until the first report since `session_began`.
    pub counted_cost: Option<f64>,
    sleep: Sleep,
    scheduled: u32,
    pub is_bridged: bool,
    bridge: Bridge,
    pub listener: Option<String>,
    pub title: Option<String>,
    pub(crate) background: u32,
    /// The patterns that the screen matches, and when each began to match.
    pub sighted: BTreeMap<String, Timestamp>,
    /// Hooks or a bridge report each step that the agent takes.
    pub hooked: bool,
    pub had_turn: bool,
    /// The agent has moved on to another session since its last turn.
    is_session_unused: bool,
    /// When the agent last stopped working.
    pub last_worked: Timestamp,
    /// When the current or the last turn began.
    pub turn_began: Timestamp,
    pub review_hints: ReviewHints,
    /// The files edited for the current task, as the agent's tools name them.
    pub edited: BTreeSet<String>,
    /// The git worktrees that the CLI has created or entered.
    pub cli_worktrees: BTreeSet<String>,
    /// This stays true after an exit if the set-up did not succeed.
    pub is_setting_up: bool,
    /// The set-up failure has been put in the decision queue.
    has_reported_setup: bool,
    pub limitation: Option<String>,
    pub cli_home: Option<PathBuf>,
    prompts_held: Option<String>,
    shows_other_thread: bool,
    /// A prompt has been typed, and no turn has been seen since.
    expects_turn: bool,
    /// The prompt whose refusal caused the last failure.
    pub refused_prompt: Option<PromptId>,
    /// Transcript entries before this time cannot be about the last typed prompt.
    pub typed_at: Timestamp,
    /// The prompt that the agent's hook has quoted. One of the user's hooks may still block it.
    pub quoted_prompt: Option<PromptId>,
    /// The plan that the last turn ended with.
    plan: Option<String>,
    /// The agent has finished its current task once, so the work awaits review unless more is under way.
    has_finished_task: bool,
    /// The agent has no task, and had asked for a review before the current follow-up.
    has_suspended_review: bool,
    completing: bool,
    paused: bool,
    /// A signal sent during a turn. It takes effect when the turn ends.
    #[serde(rename = "pledged")]
    deferred_signal: Option<(Stage, Option<String>)>,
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
    #[serde(rename = "doubts")]
    timers: Vec<(Timer, Timestamp)>,
    /// The stage that the agent itself signalled: review, completing or paused.
    signalled: Option<Stage>,
    /// The task whose prompt the agent has received.
    task: Option<TaskId>,
    /// The reviews of tasks that the agent finished before it moved on to the next.
    earlier_reviews: Vec<Request>,
    /// These requests do not stop the agent, and outlast its process.
    pull_request_feedback: Vec<Request>,
    task_closed: bool,
    unread: bool,
    exited: bool,
    exit_code: Option<i32>,
}

impl Life {
    pub fn apply(&mut self, fact: &Fact, source: Source, at: Timestamp) {
        let before = (self.stage(), self.activity());
        let applies_after_exit = matches!(
            fact,
            Fact::Launched
                | Fact::TaskEnded { .. }
                | Fact::Seen
                | Fact::Answered { .. }
                | Fact::Completing(_)
                | Fact::Pushed
                | Fact::PullRequestFeedback(_)
                | Fact::Paused
                | Fact::FollowUpDropped
                | Fact::SetupFailed(_)
                | Fact::WakeFailed(_)
        );
        if (self.exited && !applies_after_exit) || self.is_ignored_in_sleep(fact, source) {
            return;
        }
        // These facts can come from a status line, which runs even where hooks are forbidden.
        let reports_steps = !matches!(
            fact,
            Fact::Used(_) | Fact::SessionCost(_) | Fact::Quota(_) | Fact::Titled(_) | Fact::Limited(_)
        );
        self.hooked |= source == Source::Hook && reports_steps;
        self.silent &= source == Source::Process;
        self.has_finished_task |= self.task.is_some() && self.awaits_review();
        let was_busy = self.is_busy();
        let was_in_turn = self.turn == Turn::Running;
        self.apply_fact(fact, source, at);
        // A turn that subagents start by ending belongs to the one that started them.
        if self.turn == Turn::Running && !was_in_turn && (!was_busy || matches!(fact, Fact::Prompted { .. }))
        {
            self.turn_began = at;
        }
        if (was_busy && !self.is_busy()) || matches!(fact, Fact::Signalled { .. }) {
            self.last_worked = at;
        }
        self.reconcile(at);
        let launched = *fact == Fact::Launched && !self.is_waking();
        if self.stage() != before.0 || launched {
            self.since = at;
        }
        if (self.stage(), self.activity()) != before || launched {
            self.source = source;
        }
    }

    /// Forgets a task whose prompt was quoted by a hook and then blocked.
    pub fn forget_task(&mut self, task: &TaskId) {
        self.task.take_if(|current| current == task);
    }

    pub fn dismiss_setup_failure(&mut self) {
        self.close(SETUP);
    }

    fn apply_fact(&mut self, fact: &Fact, source: Source, at: Timestamp) {
        match fact {
            Fact::Launched if self.is_asleep() => self.wake(),
            Fact::FallingAsleep(_) if self.is_asleep() => {}
            Fact::FallingAsleep(is_requested) => {
                self.sleep = if *is_requested { Sleep::Requested } else { Sleep::Awake }
            }
            Fact::FellAsleep => self.fall_asleep(at),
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
                    session_began: at,
                    last_message: last.last_message,
                    summary: last.summary,
                    cli_worktrees: last.cli_worktrees,
                    had_task: last.had_task,
                    task: last.task,
                    earlier_reviews: last.earlier_reviews,
                    pull_request_feedback: last.pull_request_feedback,
                    task_closed: last.task_closed,
                    had_turn: last.had_turn,
                    is_session_unused: last.is_session_unused,
                    last_worked: last.last_worked,
                    turn_began: last.turn_began,
                    review_hints: last.review_hints,
                    edited: last.edited,
                    has_finished_task: last.has_finished_task,
                    turn,
                    ..Self::default()
                };
            }
            Fact::Replaced => {
                self.sleep = Sleep::Awake;
                (self.session_id, self.transcript, self.title, self.usage) = Default::default();
                if self.task.is_none() {
                    (self.last_message, self.summary, self.had_task, self.task_closed) = Default::default();
                }
            }
            Fact::Edited(files) => self
                .edited
                .extend(files.iter().take(MAX_EDITED_FILES.saturating_sub(self.edited.len())).cloned()),
            Fact::EnteredWorktree(path) => self.cli_worktrees.extend([path.clone()]),
            Fact::SettingUp(is_running) => self.is_setting_up = *is_running,
            Fact::SetupFailed(output) => {
                self.has_reported_setup = true;
                self.open_launch_failure("The set-up command failed", output);
            }
            Fact::WakeFailed(cause) => self.open_launch_failure("It could not be woken", cause),
            Fact::Limited(limitation) => self.limitation = Some(limitation.clone()),
            Fact::PromptsHeld(reason) => self.prompts_held.clone_from(reason),
            Fact::CliHome(folder) => self.cli_home = Some(folder.clone()),
            Fact::OtherThread { shown } => self.shows_other_thread = *shown,
            Fact::PromptTyped => {
                self.typed_at = at;
                self.expects_turn = true;
            }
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
                self.plan = Some(truncated(plan));
                if self.requests.iter().any(|request| request.key == PLAN) {
                    self.open_plan_dialog();
                } else {
                    self.set_timer(Timer::PlanDialog, true, at + SOURCE_LAG_TIMEOUT);
                }
            }
            Fact::PlanDialog { open: true } => {
                self.set_timer(Timer::PlanDialog, false, at);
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
            Fact::Pushed => {
                self.earlier_reviews.clear();
                self.review_hints = ReviewHints::default();
                self.has_finished_task = false;
                self.has_suspended_review = false;
                self.signalled = None;
                if self.turn != Turn::Running {
                    self.turn = Turn::None;
                }
            }
            Fact::PullRequestFeedback(requests) => self.pull_request_feedback.clone_from(requests),
            Fact::Paused => {
                self.paused = true;
                self.task_closed = self.task_closed && self.exited;
            }
            Fact::Expected => self.set_timer(Timer::SilentStart, !self.is_setting_up, at + STARTUP_TIMEOUT),
            Fact::BridgeExpected => {
                self.is_bridged = true;
                self.bridge = Bridge::Expected;
            }
            Fact::Unsupported(text) => self.describe_missing_bridge(text),
            Fact::Opaque => {
                self.opaque = true;
                self.ready = true;
            }
            Fact::Ready => self.ready = true,
            Fact::AlmostReady => self.set_timer(Timer::FirstDraw, true, at + SOURCE_LAG_TIMEOUT),
            Fact::Session { id, transcript } => {
                if self.session_id.as_ref() != Some(id) {
                    self.session_began = at;
                    self.counted_cost = None;
                }
                if self.session_id.replace(id.clone()).is_some_and(|earlier| earlier != *id) {
                    self.title = None;
                    self.is_session_unused = true;
                    self.usage = Usage { model: self.usage.model.take(), ..Usage::default() };
                }
                self.transcript.clone_from(transcript);
            }
            Fact::Titled(title) => self.title = Some(title.clone()),
            Fact::Prompted { text } => {
                self.start_turn();
                // Work from here on is not part of a task that was closed.
                self.deferred_signal = None;
                self.task_closed = false;
                let first_line =
                    || text.lines().next().map(|line| line.chars().take(MAX_TITLE_CHARS).collect());
                self.title = self.title.take().or_else(first_line);
            }
            Fact::Background(count) => self.background = *count,
            Fact::Silent(is_silent) => self.silent = *is_silent,
            Fact::ScreenMatched(names) => {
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
                self.tool = None;
                self.obstacle = obstacle.clone();
            }
            Fact::Used(usage) => self.usage = self.usage.with(usage),
            Fact::Spent(_) => {}
            Fact::SessionCost(cost) => {
                self.usage.cost = Some(*cost);
                self.counted_cost = Some(*cost);
            }
            Fact::Quota(windows) => self.quota.clone_from(windows),
            Fact::Scheduled(count) => self.scheduled = *count,
            Fact::Listener(key) => {
                self.is_bridged = true;
                self.listener = key.clone();
                if key.is_some() {
                    self.connect_bridge();
                }
            }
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
            Fact::Interrupted => self.become_idle(Turn::Interrupted, None),
            Fact::SubagentEnded { id } => {
                self.requests.retain(|request| request.subagent.as_ref() != Some(id));
                if self.subagents == [id.as_str()] && self.reported == Reported::Nothing {
                    self.set_timer(Timer::SubagentResult, true, at + SOURCE_LAG_TIMEOUT);
                }
                self.subagents.retain(|other| other != id);
            }
            Fact::Status(_) if self.reports_in_terminal && source != Source::Terminal => {}
            Fact::Status(status) => {
                self.reports_in_terminal = source == Source::Terminal;
                self.apply_status(status);
            }
            Fact::Menu { open } => self.menu = *open,
            Fact::Signalled { stage, note } => self.apply_signal(*stage, note.as_ref()),
            Fact::Hinted(hints) => self.review_hints = hints.clone(),
            Fact::Requested(request) => {
                self.close(&request.key);
                self.requests.push((**request).clone());
            }
            Fact::Answered { key } => {
                self.close(key);
                self.earlier_reviews.retain(|review| review.key != *key);
                self.pull_request_feedback.retain(|feedback| feedback.key != *key);
                if key == REVIEW {
                    self.signalled = None;
                    self.turn = Turn::None;
                }
                if key == FAILURE {
                    self.restore_review();
                }
                self.unread = false;
            }
            Fact::Released { key } => {
                for request in self.requests.iter_mut().filter(|request| request.key == *key) {
                    request.channel = Channel::Pane;
                    request.shown = Shown::Soon;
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
                self.task = Some(task.clone());
                self.had_task = true;
                self.task_closed = false;
            }
            Fact::TaskEnded { task, closed, is_current } => {
                self.earlier_reviews.retain(|review| review.task.as_ref() != Some(task));
                if *is_current {
                    // Closing an exited agent's task makes the exit count as intended.
                    if self.exited && *closed {
                        self.end_is_wanted = Some(true);
                    }
                    (self.edited, self.deferred_signal, self.summary, self.has_finished_task) =
                        Default::default();
                    self.review_hints = ReviewHints::default();
                    self.close(SETUP);
                    self.task = None;
                    self.had_task = true;
                    self.task_closed = *closed;
                    self.signalled = None;
                }
            }
            Fact::Seen => self.unread = false,
            Fact::Exited { code } => {
                self.exited = true;
                self.sleep = Sleep::Awake;
                self.exit_code = *code;
                self.requests.clear();
                self.timers.clear();
            }
            Fact::Tick => self.fire_timers(at),
        }
    }

    fn apply_status(&mut self, status: &Status) {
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
            // Either another dialog followed with no report in between, or only the wording changed.
            let has_successor = self.requests.iter().any(|request| request.shown == Shown::Soon);
            if has_successor || !matches!(status, Status::Blocked { .. }) {
                self.requests.retain(|request| request.shown != Shown::Now);
            }
            self.close(DIALOG);
        }
        match status {
            // If the agent has hooks, only they start a turn, because a slash command also reports busy.
            Status::Busy { doing } if !self.hooked => {
                self.start_turn();
                self.tool.clone_from(doing);
            }
            Status::Busy { .. } => {}
            Status::Blocked { announced, .. } => {
                let hook_explains =
                    (*announced && self.ready) || self.requests.iter().any(Request::has_dialog);
                if !hook_explains {
                    self.open_unexplained_dialog();
                }
            }
            // Wait for the hook, which brings the reply or the cause, so that only one decision is opened.
            Status::Done { .. } | Status::Failed { .. } | Status::Over
                if self.hooked && self.turn == Turn::Running => {}
            Status::Done { message } if self.turn == Turn::Unknown => {
                self.end_turn(Turn::Ended, message.as_ref())
            }
            Status::Done { message } => self.become_idle(Turn::Ended, message.as_ref()),
            // The first report may arrive after the first prompt.
            Status::Idle if previous == Reported::Nothing => self.ready = true,
            Status::Idle | Status::Over => self.become_idle(Turn::Interrupted, None),
            Status::Failed { message } => {
                if !self.hooked {
                    self.fail(message);
                }
                self.become_idle(Turn::Failed, None);
            }
            // An agent with hooks withdraws its status only just before it exits, so it was never idle.
            Status::Withdrawn if self.turn == Turn::Running && !self.hooked => {
                self.end_turn(Turn::Unknown, None)
            }
            Status::Withdrawn => {}
        }
    }

    fn apply_signal(&mut self, stage: Stage, note: Option<&String>) {
        // Without hooks, the agent's latest report wins, whichever source it came from.
        if !self.hooked {
            self.reported = Reported::Nothing;
            self.close(DIALOG);
        }
        self.close(BLOCKER);
        if stage == Stage::Review {
            self.summary = Some(note.map(|note| truncated(note)).or(self.summary.take()).unwrap_or_default());
        }
        let ends_work = !matches!(stage, Stage::Working | Stage::Completing);
        let ends_follow_up = stage == Stage::Review || (ends_work && self.turn == Turn::Running);
        self.has_suspended_review &= !ends_follow_up || stage == Stage::NeedsInput;
        self.deferred_signal =
            (ends_work && self.hooked && self.turn == Turn::Running).then(|| (stage, note.cloned()));
        match stage {
            _ if self.deferred_signal.is_some() => return,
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

    /// The follow-up did not finish, so the work before it still awaits review.
    fn restore_review(&mut self) {
        if self.turn != Turn::Running && std::mem::take(&mut self.has_suspended_review) {
            self.signalled = Some(Stage::Review);
        }
    }

    fn start_turn(&mut self) {
        self.suspend_review();
        self.ready = true;
        self.turn = Turn::Running;
        self.signalled = None;
        self.unread = false;
        self.had_turn = true;
        self.is_session_unused = false;
        self.plan = None;
        self.expects_turn = false;
        self.timers.retain(|(timer, _)| *timer != Timer::SubagentResult);
        for key in [FAILURE, BLOCKER, NO_RECEIPT] {
            self.close(key);
        }
    }

    fn end_turn(&mut self, turn: Turn, message: Option<&String>) {
        self.unread |= turn == Turn::Ended && self.turn != Turn::Ended;
        let is_finished = turn == Turn::Ended && self.turn != Turn::Ended && self.deferred_signal.is_none();
        self.has_suspended_review &= !is_finished;
        self.ready = true;
        self.turn = turn;
        self.tool = None;
        self.obstacle = None;
        if let Some(message) = message {
            self.last_message = Some(truncated(message));
        }
        self.requests.retain(|request| request.shown == Shown::Never || request.subagent.is_some());
        if let Some((stage, note)) = self.deferred_signal.take().filter(|_| turn == Turn::Ended) {
            self.apply_signal(stage, note.as_ref());
        }
        if turn == Turn::Interrupted {
            self.restore_review();
        }
    }

    /// Ends all work, including subagents. A turn that a hook has already ended keeps its outcome.
    fn become_idle(&mut self, turn: Turn, message: Option<&String>) {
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

    fn open_launch_failure(&mut self, title: &str, text: &str) {
        self.requests.push(Request {
            key: SETUP.into(),
            kind: DecisionKind::Error,
            title: Some(title.into()),
            text: text.into(),
            channel: Channel::Prompt,
            ..Request::default()
        });
    }

    fn open_plan_dialog(&mut self) {
        let text = self.plan.clone().unwrap_or_else(|| "It asks whether to implement its plan".into());
        self.open(PLAN, DecisionKind::Plan, &text, Channel::Pane);
    }

    fn open_unexplained_dialog(&mut self) {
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

fn truncated(message: &str) -> String {
    let end = message.floor_char_boundary(MAX_MESSAGE_BYTES);
    [&message[..end], if end < message.len() { "…" } else { "" }].concat()
}

impl Request {
    fn has_dialog(&self) -> bool {
        matches!(self.shown, Shown::Soon | Shown::Now)
    }
}

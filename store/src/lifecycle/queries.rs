//! The stage, activity and other values derived from a `Life`.

use super::{FAILURE, Life, REVIEW, Reported, Sleep, Timer, Turn};
use crate::{Activity, Channel, DecisionKind, Request, Shortage, Source, Stage, TaskId};

const FULL_CONTEXT_FRACTION: f32 = 0.9;
/// How providers word their errors, in lower case and with spaces for underscores.
const SHORTAGE_PHRASES: [(Shortage, &[&str]); 2] = [
    (Shortage::Context, &["context window", "context length", "prompt is too long"]),
    (Shortage::Quota, &["429", "rate limit", "usage limit", "hit your limit", "quota", "credit balance"]),
];

impl Life {
    pub fn stage(&self) -> Stage {
        match self.signalled {
            _ if self.exited && self.task_closed => Stage::Complete,
            _ if self.exited && self.paused => Stage::Paused,
            Some(Stage::Paused) if self.exited => Stage::Paused,
            _ if self.exited => Stage::Stopped,
            _ if !self.requests.is_empty() => Stage::NeedsInput,
            _ if self.completing => Stage::Completing,
            _ if !self.ready && !self.is_waking() => Stage::Starting,
            Some(Stage::Completing) => Stage::Completing,
            _ if self.is_busy() => Stage::Working,
            _ if self.awaits_review() => Stage::Review,
            _ => Stage::Idle,
        }
    }

    pub fn activity(&self) -> Activity {
        match self.stage() {
            stage if stage.is_settled() => Activity::Idle,
            Stage::NeedsInput => Activity::Blocked,
            Stage::Starting => Activity::Unknown,
            _ if self.has_open_dialog() => Activity::Blocked,
            Stage::Working | Stage::Completing
                if self.hooked && (self.tool.is_none() || self.turn != Turn::Running) =>
            {
                Activity::Waiting
            }
            Stage::Working | Stage::Completing => Activity::Running,
            _ if self.opaque || self.reported == Reported::Withdrawn => Activity::Unknown,
            _ => Activity::Idle,
        }
    }

    pub fn doing(&self) -> Option<&str> {
        match (self.stage(), self.activity()) {
            (Stage::NeedsInput, _) => self.failure(),
            (Stage::Starting, _) if self.is_setting_up => Some("Running the set-up command"),
            (_, Activity::Blocked) => Some("A dialog is open in its pane"),
            (_, Activity::Waiting) if self.turn == Turn::Running => {
                Some(self.obstacle.as_deref().unwrap_or("Waiting for the model"))
            }
            (_, Activity::Waiting) if !self.subagents.is_empty() => Some("Waiting on background work"),
            (_, Activity::Running) => self.tool.as_deref(),
            _ => None,
        }
    }

    /// Why a prompt must wait, or None when the agent is known to be at its prompt.
    pub fn why_not_ready(&self) -> Option<&str> {
        if self.exited {
            Some("the agent has stopped")
        } else if self.has_open_dialog() || !self.requests.is_empty() {
            Some("the agent needs an answer first")
        } else if self.completing {
            Some("its work is being completed")
        } else if self.sleep != Sleep::Awake {
            Some("the agent is waking")
        } else if !self.ready || self.reported == Reported::Withdrawn {
            Some("the agent has not reported that it is ready")
        } else if self.is_busy() {
            Some("the agent is working")
        } else if self.shows_other_thread {
            Some("its pane shows a subagent or a side conversation")
        } else {
            self.prompts_held.as_deref()
        }
    }

    /// Whether the receipt for a typed prompt is not due yet. A screen may show it only once the turn ends.
    pub fn may_delay_receipt(&self) -> bool {
        self.prompts_held.is_some() || (self.is_busy() && self.source == Source::Screen)
    }

    /// Returns every request that belongs in the decision queue.
    pub fn open_requests(&self) -> Vec<Request> {
        // Finished work still needs a review after the agent has exited.
        let is_left_behind = self.exited && self.task.is_some() && self.awaits_review() && !self.completing;
        let review = (self.stage() == Stage::Review || is_left_behind).then(|| self.review());
        let stored = [&self.requests, &self.earlier_reviews, &self.pull_request_feedback];
        stored.into_iter().flatten().cloned().chain(review).collect()
    }

    /// Whether its current session has had a turn. A CLI may keep nothing of one that has not.
    pub fn has_used_session(&self) -> bool {
        self.had_turn && !self.is_session_unused
    }

    pub fn pull_request_feedback(&self) -> &[Request] {
        &self.pull_request_feedback
    }

    /// Returns the tasks that the agent finished before its current one. Their work is in the same tree.
    pub fn earlier_tasks(&self) -> Vec<TaskId> {
        self.earlier_reviews.iter().filter_map(|review| review.task.clone()).collect()
    }

    pub fn has_signalled_review(&self) -> bool {
        self.signalled == Some(Stage::Review)
    }

    /// What the agent wrote when it last asked for a review, even if it has replied since.
    pub fn summary(&self) -> Option<&str> {
        // A stored record that was already in review has that note only as its last message.
        let summary =
            self.summary.as_ref().or(self.last_message.as_ref().filter(|_| self.has_signalled_review()));
        summary.map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn has_signalled_pause(&self) -> bool {
        self.signalled == Some(Stage::Paused)
    }

    pub fn was_ended_on_purpose(&self) -> bool {
        self.end_is_wanted == Some(true)
    }

    pub fn awaits_review(&self) -> bool {
        self.signalled == Some(Stage::Review)
            || (self.task.is_some() && self.turn == Turn::Ended)
            || self.has_unfinished_follow_up()
    }

    /// The agent finished its task once, and a later turn failed or was interrupted. Only a person can judge
    /// such work.
    pub fn has_unfinished_follow_up(&self) -> bool {
        self.task.is_some() && self.has_finished_task && matches!(self.turn, Turn::Failed | Turn::Interrupted)
    }

    /// Whether the set-up command ended the launch, and the failure is not in the queue yet.
    pub fn has_unreported_setup_failure(&self) -> bool {
        self.is_setting_up
            && self.exit_code.is_some()
            && self.end_is_wanted.is_none()
            && !self.has_reported_setup
    }

    pub(super) fn review(&self) -> Request {
        Request {
            task: self.task.clone(),
            key: REVIEW.into(),
            kind: DecisionKind::Review,
            text: self.last_message.clone().unwrap_or_else(|| "Its turn has ended".into()),
            channel: Channel::Prompt,
            ..Request::default()
        }
    }

    pub(crate) fn is_starting(&self) -> bool {
        !self.ready
    }

    pub fn is_unread(&self) -> bool {
        self.unread && matches!(self.stage(), Stage::Idle | Stage::Review)
    }

    pub fn is_interrupted(&self) -> bool {
        self.turn == Turn::Interrupted && self.stage() == Stage::Idle
    }

    pub fn is_silent(&self) -> bool {
        self.silent && self.stage() == Stage::Working
    }

    pub(crate) fn was_cut_off(&self) -> bool {
        matches!(self.stage(), Stage::Stopped | Stage::Complete)
            && !self.end_is_wanted.unwrap_or(self.exit_code.is_some())
    }

    pub fn is_ending(&self) -> bool {
        self.exited || self.end_is_wanted.is_some()
    }

    /// Why the last turn failed, while the failure awaits an answer.
    pub fn failure(&self) -> Option<&str> {
        self.requests.iter().find(|request| request.key == FAILURE).map(|request| request.text.as_str())
    }

    pub fn shortage(&self) -> Option<Shortage> {
        let retry = self.obstacle.as_deref().filter(|_| self.is_busy());
        let error = self.failure().or(retry).unwrap_or_default().to_lowercase().replace('_', " ");
        let named =
            SHORTAGE_PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| error.contains(phrase)));
        let is_full = self.usage.context_fraction().is_some_and(|share| share >= FULL_CONTEXT_FRACTION);
        named.map(|(shortage, _)| *shortage).or(is_full.then_some(Shortage::Context))
    }

    pub(crate) fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    pub fn has_open_dialog(&self) -> bool {
        self.menu || matches!(self.reported, Reported::Blocked { .. })
    }

    pub fn is_busy(&self) -> bool {
        let has_work = self.turn == Turn::Running
            || matches!(self.reported, Reported::Busy | Reported::Blocked { .. })
            || !self.subagents.is_empty()
            || self.has_timer(Timer::SubagentResult)
            || self.has_timer(Timer::PlanDialog);
        has_work && !self.exited
    }
}

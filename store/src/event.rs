//! One line of the event log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Actor, AgentId, Source, Stage, Step, TaskId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub id: i64,
    pub at: Timestamp,
    pub kind: EventKind,
    pub detail: Option<String>,
    pub source: Option<Source>,
    /// None if it was logged before actors were recorded.
    pub actor: Option<Actor>,
    pub agent: Option<String>,
    pub agent_id: Option<AgentId>,
    /// The agent's stage after the event.
    pub stage: Option<Stage>,
    pub task: Option<TaskId>,
}

macro_rules! event_kinds {
    ($($variant:ident = $words:literal,)*) => {
        /// Users' programs read these strings, so they must never change.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum EventKind {
            #[default]
            $($variant,)*
            Signalled(Stage),
            Completing(Step),
            /// A provider's own event name, or a kind from a newer version.
            Other(String),
        }

        impl std::fmt::Display for EventKind {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(Self::$variant => formatter.write_str($words),)*
                    Self::Signalled(stage) => write!(formatter, "{SIGNALLED}{stage}"),
                    Self::Completing(step) => write!(formatter, "{COMPLETING}{step}"),
                    Self::Other(words) => formatter.write_str(words),
                }
            }
        }

        impl From<String> for EventKind {
            fn from(words: String) -> Self {
                let stage = || words.strip_prefix(SIGNALLED)?.parse().ok().map(Self::Signalled);
                let step = || words.strip_prefix(COMPLETING)?.parse().ok().map(Self::Completing);
                match words.as_str() {
                    $($words => Self::$variant,)*
                    _ => stage().or_else(step).unwrap_or(Self::Other(words)),
                }
            }
        }
    };
}

const SIGNALLED: &str = "signalled ";
const COMPLETING: &str = "completing: ";

event_kinds! {
    Launched = "launched",
    Answered = "answered",
    Approved = "approved",
    Archived = "archived",
    Asked = "asked",
    AutoModeFailure = "auto mode failure",
    AutoModePaused = "auto mode paused",
    AutoModeStopped = "auto mode stopped",
    BackAtPrompt = "back at its prompt",
    BackAtShell = "back at the shell",
    BridgeNotListening = "its bridge is not listening",
    CompletionFailed = "completion failed",
    DeclaredFiles = "declared its files",
    TimerFired = "no further evidence",
    Exited = "exited",
    FellAsleep = "fell asleep",
    FilesRolledBack = "files rolled back",
    FoundExternally = "found in another terminal",
    GoneSilent = "gone silent",
    HolderLost = "holder lost",
    InterruptKey = "interrupt key",
    JoinedExternally = "joined from another terminal",
    LaunchFailed = "launch failed",
    LeftTask = "left a task",
    MovedToPane = "moved to the pane",
    NoReceipt = "no receipt",
    Paused = "paused",
    ParentDropped = "parent dropped",
    PrintingAgain = "printing again",
    PromptBlocked = "prompt blocked",
    PromptCancelled = "prompt cancelled",
    PromptDelivered = "prompt delivered",
    PromptInTranscript = "prompt in its transcript",
    PromptQueued = "prompt queued",
    PromptTyped = "prompt typed",
    PromptWithheld = "prompt withheld",
    PullRequestClosed = "pull request closed",
    PullRequestFeedback = "pull request feedback",
    PullRequestFound = "pull request found",
    PullRequestMerged = "pull request merged",
    PullRequestMergeRequested = "pull request merge requested",
    Rebased = "rebased",
    Renamed = "renamed",
    ReplyRead = "reply read",
    ReportedBlocked = "reported blocked",
    ReportedClear = "reported clear",
    ReportedDone = "reported done",
    ReportedError = "reported error",
    ReportedIdle = "reported idle",
    ReportedWorking = "reported working",
    RuleCapped = "rule reached its cap",
    RuleFired = "rule fired",
    ScreenMatched = "seen",
    SentToBridge = "sent to its bridge",
    SessionFound = "session found",
    SessionStoreChanged = "its store changed",
    SetUp = "set up",
    Unsupported = "unsupported",
    SetUpFailed = "set-up failed",
    SpoolFileSetAside = "spool file set aside",
    StartedInShell = "started by hand",
    StopRequested = "stop requested",
    StoppedWaiting = "stopped waiting",
    TaskAccepted = "task accepted",
    TaskAdded = "task added",
    TaskClaimed = "task claimed",
    TaskClosed = "task closed",
    TaskDeclined = "task declined",
    TaskEdited = "task edited",
    TaskReleased = "task released",
    TaskReopened = "task reopened",
    TaskDeleted = "task deleted",
    TaskRestored = "task restored",
    Terminated = "terminated",
    TmuxFilesChanged = "its files changed",
    TookTask = "took a task",
    Unarchived = "unarchived",
    Unstacked = "unstacked",
    WaitsForQuota = "waits for quota",
    Woken = "woken",
    WorktreeRemoved = "worktree removed",
    WorktreeWarning = "worktree warning",
}

impl From<EventKind> for String {
    fn from(kind: EventKind) -> Self {
        kind.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_its_words_in_json() {
        for (kind, words) in [
            (EventKind::HolderLost, "holder lost"),
            (EventKind::Signalled(Stage::NeedsInput), "signalled needs_input"),
            (EventKind::Completing(Step::Merge), "completing: merge"),
            (EventKind::Other("PreToolUse".into()), "PreToolUse"),
        ] {
            assert_eq!(serde_json::json!(kind), words);
            assert_eq!(serde_json::from_value::<EventKind>(words.into()).unwrap(), kind);
        }
    }
}

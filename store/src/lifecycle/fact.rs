//! Provider-independent evidence about an agent.

use std::path::PathBuf;

use crate::evidence::ReviewHints;
use crate::usage::{QuotaWindow, Spending};
use crate::{DecisionKind, Request, Stage, TaskId, Usage};

/// A complete status, as a terminal report or a live-session file gives it.
#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Busy {
        doing: Option<String>,
    },
    /// `announced` means that a hook is expected to bring the details.
    Blocked {
        kind: DecisionKind,
        text: String,
        announced: bool,
    },
    Done {
        message: Option<String>,
    },
    Idle,
    /// No turn is running, and only a hook can tell whether the last one finished.
    Over,
    Failed {
        message: String,
    },
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Launched,
    /// Another program has taken over the pane, so the previous program's session no longer applies.
    Replaced,
    /// Something is waiting for the agent to be ready, so a silent start needs a person's attention.
    Expected,
    /// The program is to load a bridge. Until that listens, the agent is not ready, whatever else it reports.
    BridgeExpected,
    /// The bridge has not connected, and this names the program and its version.
    Unsupported(String),
    /// The program is running and will never report a state. A shell is an example.
    Opaque,
    /// The agent is at its prompt for the first time.
    Ready,
    /// The session has begun, and the agent is about to draw its prompt or a dialog.
    AlmostReady,
    Session {
        id: String,
        transcript: Option<String>,
    },
    Titled(String),
    Prompted {
        text: String,
    },
    ToolStarted {
        doing: String,
        subagent: Option<String>,
    },
    /// The turn is waiting for the model. `obstacle` gives the reason, such as a retry.
    Thinking {
        obstacle: Option<String>,
    },
    Used(Usage),
    /// Requests to a model have ended, and the ledger is to count them.
    Spent(Spending),
    /// The cost of the whole session. The ledger counts what it has grown by since the last report.
    SessionCost(f64),
    Quota(Vec<QuotaWindow>),
    /// The number of prompts that the CLI will send itself later.
    Scheduled(u32),
    /// The agent has a bridge. The value is the key of the waiter that takes the next order, if one is
    /// waiting.
    Listener(Option<String>),
    ToolEnded {
        call: String,
    },
    /// `subagents` keep running in the background.
    TurnEnded {
        message: Option<String>,
        subagents: Vec<String>,
    },
    TurnFailed {
        message: String,
    },
    Interrupted,
    /// The number of commands still running after the turn. Unlike subagents, they do not keep the agent
    /// busy.
    Background(u32),
    /// The agent has shown no activity for a long time. `false` means that it is active again.
    Silent(bool),
    /// The names of the patterns that the screen matches now.
    ScreenMatched(Vec<String>),
    SubagentEnded {
        id: String,
    },
    Status(Status),
    /// Something in the pane has keyboard focus, even if it is only a picker that the user opened.
    Menu {
        open: bool,
    },
    Signalled {
        stage: Stage,
        note: Option<String>,
    },
    /// It comes with each review signal.
    Hinted(ReviewHints),
    Requested(Box<Request>),
    Answered {
        key: String,
    },
    /// The hook was released without an answer, so that the pane shows its own dialog.
    Released {
        key: String,
    },
    WaiterGone {
        key: String,
    },
    /// A person has given the agent new instructions, which answers a failure or a review.
    Instructed,
    /// The follow-up to the last turn was dismissed or cancelled.
    FollowUpDropped,
    /// Enter has been pressed after a prompt.
    PromptTyped,
    /// The screen or the transcript shows that the agent accepted the typed prompt.
    PromptTaken,
    /// The typed prompt never reached the model, for this reason.
    PromptRefused(String),
    /// The turn ends with this plan, and a dialog about it will open.
    PlanProposed(String),
    /// The screen asks whether to carry out the plan.
    PlanDialog {
        open: bool,
    },
    /// The pane shows a subagent or a side conversation instead of the session that takes prompts.
    OtherThread {
        shown: bool,
    },
    /// Where the CLI keeps the sessions of this launch.
    CliHome(PathBuf),
    /// Why the bridge cannot send prompts now. None means that it can again.
    PromptsHeld(Option<String>),
    /// What works differently in this launch, worded for the agent's card.
    Limited(String),
    /// A prompt's receipt is overdue. `false` means that it no longer is.
    ReceiptOverdue(bool),
    TaskStarted {
        task: TaskId,
    },
    /// `is_current` is false if the agent has since moved on to another task.
    TaskEnded {
        task: TaskId,
        closed: bool,
        is_current: bool,
    },
    /// One of the agent's tools has changed these files.
    Edited(Vec<String>),
    /// The CLI has created or entered its own git worktree at this path.
    EnteredWorktree(String),
    /// The project's set-up command is running before the agent starts. `false` means that it has succeeded.
    SettingUp(bool),
    /// The set-up command has ended the launch, with this output.
    SetupFailed(String),
    /// The approved work is being merged. `false` means that it no longer is.
    Completing(bool),
    /// The approved work is in a pull request, so it no longer awaits review.
    Pushed,
    /// All that its pull request asks of a person now.
    PullRequestFeedback(Vec<Request>),
    /// The user is ending the agent, to resume it later.
    Paused,
    /// The user has seen the agent's reply.
    Seen,
    /// The pane is being ended. `is_wanted` is true if the user asked for it, and false if the machine did.
    Ending {
        is_wanted: bool,
    },
    /// The holder is being asked to end the idle program, so no prompt may be sent. `false` means that it has
    /// refused.
    FallingAsleep(bool),
    /// The holder is ending the program, whose session goes on in a later launch.
    FellAsleep,
    /// The agent has ended, because its next process could not be started.
    WakeFailed(String),
    Exited {
        code: Option<i32>,
    },
    /// `Life::deadline` has passed.
    Tick,
}

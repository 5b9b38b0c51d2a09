//! Evidence about an agent, in terms that no provider owns.

use std::path::PathBuf;

use crate::{DecisionKind, Request, Stage, TaskId, Usage};

/// A whole state, as a terminal report or a live-session file gives it.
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
    /// No turn runs, and only a hook can tell that the last one was finished.
    Over,
    Failed {
        message: String,
    },
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Launched,
    /// Another program has the pane, and the session of the last one is not its own.
    Replaced,
    /// Something waits for it to be ready, so a silent start is worth a person's look.
    Expected,
    /// It runs, and will never say more: a shell.
    Opaque,
    /// It is at its prompt for the first time.
    Ready,
    /// Its session has begun, and it is about to draw its prompt, or a dialog.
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
    /// A turn runs, and waits for the model; `obstacle` says why, as in a retry.
    Thinking {
        obstacle: Option<String>,
    },
    Used(Usage),
    /// It has a bridge, whose waiter takes the next order, if one waits.
    Listener(Option<String>),
    ToolEnded {
        call: String,
    },
    /// `subagents` go on in the background.
    TurnEnded {
        message: Option<String>,
        subagents: Vec<String>,
    },
    TurnFailed {
        message: String,
    },
    Interrupted,
    /// How many commands go on after the turn. Unlike subagents, they keep nobody waiting.
    Background(u32),
    /// It has given no sign for long; or, with `false`, has again.
    Silent(bool),
    /// The names of the patterns that its screen matches now.
    Sighted(Vec<String>),
    SubagentEnded {
        id: String,
    },
    Status(Status),
    /// Something in the pane takes the keys, be it only a picker that the user opened.
    Menu {
        open: bool,
    },
    Signalled {
        stage: Stage,
        note: Option<String>,
    },
    Requested(Box<Request>),
    Answered {
        key: String,
    },
    /// Its hook was let go with no answer, so that the pane shows its own dialog.
    Released {
        key: String,
    },
    WaiterGone {
        key: String,
    },
    /// A person has given it something new to do, which answers a failure or a review.
    Instructed,
    /// What was to follow its last turn has been dismissed or taken back.
    FollowUpDropped,
    /// Enter has been pressed after a prompt.
    PromptTyped,
    /// Its screen or its transcript shows that it has taken that prompt.
    PromptTaken,
    /// That prompt never reached the model, for this reason.
    PromptRefused(String),
    /// Its turn ends with this plan, and a dialog about it is about to open.
    PlanProposed(String),
    /// Its screen asks whether to carry out that plan.
    PlanDialog {
        open: bool,
    },
    /// Its pane shows a subagent or a side conversation in place of the session that takes prompts.
    OtherThread {
        shown: bool,
    },
    /// Where its CLI keeps the sessions of this launch.
    CliHome(PathBuf),
    /// Why its bridge cannot send prompts now; or None, when it can again.
    PromptsHeld(Option<String>),
    /// What works differently in this launch, worded for its card.
    Limited(String),
    /// A prompt's receipt is overdue; or, with `false`, no longer is.
    ReceiptOverdue(bool),
    TaskStarted {
        task: TaskId,
    },
    /// `is_current` is false for a task that it has since moved on from.
    TaskEnded {
        task: TaskId,
        closed: bool,
        is_current: bool,
    },
    /// One of its tools has changed these files.
    Edited(Vec<String>),
    /// Its CLI has made or entered a git worktree of its own at this path.
    EnteredWorktree(String),
    /// The project's set-up command runs before it; or, with `false`, has succeeded.
    SettingUp(bool),
    /// The set-up command has ended the launch, with this output.
    SetupFailed(String),
    /// Its approved work is being landed; or, with `false`, no longer is.
    Completing(bool),
    /// The user is ending it, to go on later.
    Paused,
    /// The user has looked at its reply.
    Seen,
    /// Its pane is being ended, by the user or else by the machine.
    Ending {
        is_wanted: bool,
    },
    Exited {
        code: Option<i32>,
    },
    /// `Life::deadline` has come.
    Tick,
}

//! Agents, as they are stored and as clients see them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lifecycle::Life;
use crate::words::words;
use crate::{Actor, Assessment, Completion, Overlap, Step, TaskId, TmuxSession, Worktree};

pub type AgentId = String;

words! {
    /// Where an agent's work stands.
    #[derive(Default)]
    Stage {
        #[default]
        Starting = "starting",
        Idle = "idle",
        Working = "working",
        NeedsInput = "needs_input",
        Review = "review",
        Completing = "completing",
        Complete = "complete",
        Paused = "paused",
        Stopped = "stopped",
    }
}

impl Stage {
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Complete | Self::Paused | Self::Stopped)
    }
}

words! {
    /// What an agent does now.
    #[derive(Default)]
    Activity {
        Running = "running",
        Waiting = "waiting",
        Blocked = "blocked",
        Idle = "idle",
        #[default]
        Unknown = "unknown",
    }
}

words! {
    /// Where a piece of evidence came from.
    #[derive(Default)]
    Source {
        Hook = "hook",
        Terminal = "terminal",
        Transcript = "transcript",
        Signal = "signal",
        Screen = "screen",
        #[default]
        Process = "process",
    }
}

words! {
    PromptState {
        Queued = "queued",
        /// Enter was pressed, and the receipt is awaited.
        Typed = "typed",
        Delivered = "delivered",
        /// The receipt is overdue. It is never typed again.
        Unconfirmed = "unconfirmed",
        /// Typed, and then Enter was withheld or the agent ended.
        Lost = "lost",
        Cancelled = "cancelled",
    }
}

words! {
    /// What a new agent is told before it starts.
    ContextMode {
        Clean = "clean",
        Task = "task",
        Curated = "curated",
        Immersive = "immersive",
    }
}

words! {
    /// What a session is running out of.
    Shortage {
        Context = "context",
        Quota = "quota",
    }
}

impl PromptState {
    pub fn awaits_receipt(self) -> bool {
        matches!(self, Self::Typed | Self::Unconfirmed)
    }

    pub fn has_failed(self) -> bool {
        matches!(self, Self::Unconfirmed | Self::Lost)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub id: i64,
    pub text: String,
    /// The task that it starts.
    pub task: Option<TaskId>,
    pub state: PromptState,
    pub changed_at: Timestamp,
    /// Why it has not arrived.
    pub reason: Option<String>,
}

/// As far as the provider reports it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub model: Option<String>,
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
    /// Of the whole session; the cost is in US dollars.
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
}

impl Usage {
    /// Keeps what `newer` does not mention.
    pub fn with(&self, newer: &Self) -> Self {
        Self {
            model: newer.model.as_ref().or(self.model.as_ref()).cloned(),
            context_tokens: newer.context_tokens.or(self.context_tokens),
            context_window: newer.context_window.or(self.context_window),
            tokens: newer.tokens.or(self.tokens),
            cost: newer.cost.or(self.cost),
        }
    }

    /// From 0 to 1.
    pub fn context_share(&self) -> Option<f32> {
        Some(
            (self.context_tokens? as f32 / self.context_window.filter(|window| *window > 0)? as f32).min(1.0),
        )
    }
}

/// Also kept as JSON beside its pane, so fields only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRecord {
    pub id: AgentId,
    pub name: String,
    pub kind: String,
    pub project: String,
    pub cwd: String,
    pub arguments: Vec<String>,
    /// Counts from 1, and goes up with each resume.
    pub launch: u32,
    /// The copy of the binary that its holder and hooks run from.
    pub build: String,
    pub pid: Option<u32>,
    pub holder_pid: Option<u32>,
    pub task: Option<TaskId>,
    /// Its place in the grid.
    pub position: i64,
    pub life: Life,
    pub details: Details,
}

/// Stored as JSON, so fields only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub is_archived: bool,
    /// It counts as archived once it has exited with 0.
    pub is_passing: bool,
    /// It runs in another terminal, with no holder of ours.
    pub is_discovered: bool,
    /// It is discovered, and known only from its CLI's files. It is forgotten when it ends.
    pub is_found: bool,
    /// Its pane is a client of this session.
    pub tmux: Option<TmuxSession>,
    pub visit: Option<Visit>,
    pub worktree: Option<Worktree>,
    /// The variables of its launch that choose git's configuration and author. None of them is a secret.
    pub git_variables: Option<BTreeMap<String, String>>,
    /// Who launched it. Once another agent has, that stays.
    pub started_by: Option<Actor>,
    pub account: Option<Account>,
    /// How many of its files were not merged when it ended. None while it runs, and until git has said.
    pub unmerged_files: Option<usize>,
    /// It has left a task with no merge, so its files may hold more than its current task's work.
    pub has_left_work: bool,
    /// The user wants it in the checkout where it was started.
    pub shares_checkout: bool,
    pub is_lead: bool,
    /// Its launches get the MCP server and the skills.
    pub has_tools: bool,
    /// It has one of auto mode's places.
    pub is_auto: bool,
    /// In place of its task's own files, until that ends.
    pub declared: Option<Vec<String>>,
    /// The fingerprint of the changes that a person saw last.
    pub shown: Option<String>,
    pub assessment: Option<Assessment>,
    pub completion: Option<Completion>,
}

/// What a later launch needs to use the same account. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The label of the preset that gives its variables and its command.
    pub preset: Option<String>,
    /// The variables that move the CLI's folders, with their paths.
    pub homes: BTreeMap<String, String>,
    /// The variables that choose an account, each with a salted checksum of 32 bits.
    pub checksums: BTreeMap<String, String>,
}

/// A CLI that was started by hand in a shell pane. While it runs, the agent is of its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visit {
    /// Its job's process group.
    pub group: u32,
    /// The agent's kind, arguments and folder before and after.
    pub kind: String,
    pub arguments: Vec<String>,
    pub cwd: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub id: AgentId,
    pub name: String,
    pub kind: String,
    pub stage: Stage,
    pub activity: Activity,
    pub source: Source,
    /// When it entered its stage.
    pub since: Timestamp,
    pub doing: Option<String>,
    pub last_message: Option<String>,
    /// What it wrote when it last asked for a review. It becomes the body of the commit.
    pub summary: Option<String>,
    pub usage: Usage,
    pub short_of: Option<Shortage>,
    pub unread: bool,
    pub interrupted: bool,
    /// Its native session's.
    pub title: Option<String>,
    /// It is working, and has given no sign for long.
    pub silent: bool,
    /// Commands that go on after its turn, such as a server.
    pub background: u32,
    /// It was live when the machine stopped or its holder was killed.
    pub cut_off: bool,
    pub archived: bool,
    pub discovered: bool,
    /// The tmux session that its pane shows.
    pub tmux: Option<String>,
    /// The window's own mark, for an agent whose host cannot be reached.
    #[serde(skip)]
    pub stale: bool,
    pub task: Option<TaskId>,
    /// A dropped task starts here with no question asked.
    pub free: bool,
    pub takes_prompts: bool,
    /// Those that have not been delivered.
    pub prompts: Vec<Prompt>,
    pub project: String,
    pub host: Option<String>,
    pub cwd: String,
    pub branch: Option<String>,
    pub arguments: Vec<String>,
    pub launch: u32,
    pub position: i64,
    pub pid: Option<u32>,
    pub holder_pid: Option<u32>,
    pub session_id: Option<String>,
    pub exit_code: Option<i32>,
    pub started_by: Option<Actor>,
    /// The label of the preset that gives its variables and its command.
    pub preset: Option<String>,
    /// What works differently for this agent, such as where its questions are answered.
    pub limitation: Option<String>,
    /// How many of its files were not merged when it ended.
    pub unmerged_files: usize,
    pub lead: bool,
    pub auto: bool,
    pub worktree: Option<Worktree>,
    /// Its folder is in a repository, so that its work has a diff.
    pub in_repository: bool,
    /// Globs that it or its task has declared.
    pub files: Vec<String>,
    /// The first of the files that it has really changed.
    pub changed: Vec<String>,
    pub overlaps: Vec<Overlap>,
    /// The trial merge and check of the work that is in review.
    pub assessment: Option<Assessment>,
    pub completion: Option<Completion>,
}

impl Agent {
    /// Why its work cannot be merged as it is.
    pub fn failure(&self) -> Option<&str> {
        let of_trial = || {
            self.assessment.as_ref().filter(|trial| trial.passed == Some(false)).map(|trial| &*trial.output)
        };
        self.completion.as_ref().map_or_else(of_trial, |completion| completion.failure.as_deref())
    }

    pub fn has_failed_its_check(&self) -> bool {
        let step = self.completion.as_ref().map(|completion| completion.step);
        self.failure().is_some()
            && step.or_else(|| self.assessment.as_ref()?.failed_step) == Some(Step::Check)
    }

    /// Its folder, or the one that its worktree stands in for.
    pub fn origin(&self) -> &str {
        self.worktree.as_ref().map_or(&self.cwd, |worktree| &worktree.origin)
    }

    pub fn is_completing(&self) -> bool {
        self.completion.as_ref().is_some_and(Completion::is_running)
    }
}

impl AgentRecord {
    pub fn actor(&self) -> Actor {
        Actor::Agent { id: self.id.clone(), name: self.name.clone() }
    }

    pub fn view(&self, takes_prompts: bool, prompts: Vec<Prompt>) -> Agent {
        let life = &self.life;
        let stage = life.stage();
        let takes_prompts = takes_prompts && !self.details.is_discovered;
        let report = self.details.tmux.as_ref().map(|session| &session.report);
        Agent {
            id: self.id.clone(),
            name: self.name.clone(),
            kind: self.kind.clone(),
            stage,
            activity: life.activity(),
            source: life.source,
            since: life.since,
            doing: life.doing().map(str::to_owned),
            last_message: life.last_message.clone(),
            summary: life.summary().map(str::to_owned),
            usage: life.usage.clone(),
            short_of: life.shortage(),
            unread: life.is_unread(),
            interrupted: life.is_interrupted(),
            title: report.and_then(|report| report.title.clone()).or(life.title.clone()),
            tmux: self.details.tmux.as_ref().map(|session| session.name.clone()),
            silent: life.is_silent(),
            background: if stage.is_settled() { 0 } else { life.background },
            cut_off: life.was_cut_off() && !self.details.is_discovered,
            archived: self.details.is_archived || (self.details.is_passing && life.exit_code() == Some(0)),
            discovered: self.details.is_discovered,
            task: self
                .task
                .clone()
                .or(report.filter(|_| !stage.is_settled()).and_then(|report| report.task.clone())),
            free: takes_prompts && self.is_free(),
            takes_prompts,
            prompts,
            project: self.project.clone(),
            host: None,
            cwd: self.cwd.clone(),
            arguments: self.arguments.clone(),
            launch: self.launch,
            position: self.position,
            pid: self.pid.filter(|_| !stage.is_settled()),
            holder_pid: self.holder_pid.filter(|_| !stage.is_settled()),
            session_id: life.session_id.clone(),
            exit_code: life.exit_code(),
            started_by: self.details.started_by.clone(),
            preset: self.details.account.as_ref().and_then(|account| account.preset.clone()),
            limitation: life.limitation.clone().filter(|_| !stage.is_settled()),
            unmerged_files: self.details.unmerged_files.filter(|_| stage.is_settled()).unwrap_or(0),
            lead: self.details.is_lead,
            auto: self.details.is_auto,
            worktree: self.details.worktree.clone(),
            assessment: self.assessment().cloned(),
            completion: self.completion().cloned(),
            ..Agent::default()
        }
    }

    /// None once it has gone back to work.
    pub fn assessment(&self) -> Option<&Assessment> {
        self.details
            .assessment
            .as_ref()
            .filter(|assessment| assessment.since == self.life.last_worked && !self.life.is_busy())
    }

    /// One that has ended is forgotten once it has gone back to work.
    pub fn completion(&self) -> Option<&Completion> {
        let is_latest =
            |completion: &Completion| completion.approved_at >= self.life.last_worked && !self.life.is_busy();
        // A CLI may look busy as it exits.
        let has_ended_it = |completion: &Completion| {
            !completion.keeps_session && completion.launch == Some(self.launch) && self.life.is_ending()
        };
        self.details.completion.as_ref().filter(|completion| {
            completion.is_running()
                || completion.step == Step::Done && has_ended_it(completion)
                || is_latest(completion)
        })
    }

    pub fn running_completion(&self) -> Option<&Completion> {
        self.details.completion.as_ref().filter(|completion| completion.is_running())
    }

    /// Idle or still starting, and it has never had a task.
    pub fn is_free(&self) -> bool {
        let stage = self.life.stage();
        let waits = stage == Stage::Idle || (self.life.is_starting() && !stage.is_settled());
        waits && self.task.is_none() && !self.life.had_task
    }
}

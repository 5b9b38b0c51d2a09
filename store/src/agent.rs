//! Agents, as they are stored and as clients see them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::evidence::{Evidence, Finding, ReviewHints, Severity};
use crate::lifecycle::Life;
use crate::string_enum::string_enum;
use crate::usage::TranscriptCursor;
use crate::{
    Activity, Actor, AgentId, Assessment, Completion, DecisionId, FixAttempt, FollowedPullRequest, Hosting,
    LaunchStep, Launching, Overlap, ProjectId, PromptId, PullRequest, SessionId, Shortage, Source, Stack,
    Stage, Step, TaskId, Usage, Worktree,
};

string_enum! {
    PromptState {
        Queued = "queued",
        /// Enter was pressed, and the agent has not yet confirmed receipt.
        Typed = "typed",
        Delivered = "delivered",
        /// The receipt is overdue. The prompt is never typed again.
        Unconfirmed = "unconfirmed",
        /// The prompt was typed, but Enter was withheld or the agent ended.
        Lost = "lost",
        Cancelled = "cancelled",
    }
}

string_enum! {
    /// What a new agent is told before it starts.
    ContextMode {
        Clean = "clean",
        Task = "task",
        Curated = "curated",
        Immersive = "immersive",
    }
}

string_enum! {
    PaneRole {
        Shell = "shell",
        Editor = "editor",
        Run = "run",
    }
}

/// Ties a pane to the agent on whose page it shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Companion {
    pub agent: AgentId,
    pub role: PaneRole,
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
    pub id: PromptId,
    pub text: String,
    /// The task that this prompt starts.
    pub task: Option<TaskId>,
    pub state: PromptState,
    pub changed_at: Timestamp,
    /// Why the prompt has not been delivered.
    pub reason: Option<String>,
}

impl Prompt {
    /// No other prompt can start with a slash, because `prompt::as_plain_text` prevents that.
    pub fn is_command(&self) -> bool {
        self.text.starts_with('/')
    }
}

/// The record is also backed up as JSON beside its pane, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRecord {
    pub id: AgentId,
    pub name: String,
    pub kind: String,
    pub project: ProjectId,
    pub cwd: String,
    pub arguments: Vec<String>,
    /// The launch number. It starts at 1 and increases with each resume.
    pub launch: u32,
    /// The copy of the binary that the agent's holder and hooks run from.
    pub build: String,
    pub pid: Option<u32>,
    pub holder_pid: Option<u32>,
    pub task: Option<TaskId>,
    /// The agent's position in the grid.
    pub position: i64,
    pub life: Life,
    pub details: Details,
}

/// This is stored as JSON, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub is_archived: bool,
    /// The agent counts as archived once it has exited with code 0.
    #[serde(rename = "is_passing")]
    pub archives_on_exit: bool,
    #[serde(flatten)]
    pub hosting: Hosting,
    pub launching: Option<Launching>,
    pub worktree: Option<Worktree>,
    /// The first of the agent's ten ports.
    pub port: Option<u16>,
    pub companion: Option<Companion>,
    /// The name of the agent that this one is a fork of.
    pub fork_of: Option<String>,
    /// The launch's environment variables that select git's configuration and author. None is a secret.
    pub git_variables: Option<BTreeMap<String, String>>,
    /// Who launched the agent. Once another agent has launched it, the value no longer changes.
    pub started_by: Option<Actor>,
    pub account: Option<Account>,
    /// The number of files left unmerged when the agent ended. None while it runs, and until git has
    /// answered.
    pub unmerged_files: Option<usize>,
    /// The agent left a task without merging, so its files may hold more than the current task's work.
    pub has_left_work: bool,
    /// The user wants the agent to work in the checkout where it was started.
    pub shares_checkout: bool,
    pub is_lead: bool,
    /// The agent is launched with the MCP server and the skills.
    pub has_tools: bool,
    /// Auto mode has started the agent, and its task has not ended.
    pub is_auto: bool,
    pub fix_attempt: Option<FixAttempt>,
    /// The value of `last_worked` when auto mode last counted a passed trial merge as a success.
    pub passed_at: Timestamp,
    pub stack: Option<Stack>,
    /// The failed turn that is retried at this time, once the account's quota has been reset.
    pub quota_retry: Option<(DecisionId, Timestamp)>,
    /// For each file of the session's transcript, how far the usage ledger has counted it.
    pub counted_transcripts: BTreeMap<String, TranscriptCursor>,
    /// The value of `last_worked` when they were last counted.
    pub counted_turn: Timestamp,
    /// Declared globs that replace the task's own files until the task ends.
    pub declared: Option<Vec<String>>,
    /// The fingerprint of the changes that a person saw last.
    pub shown: Option<String>,
    /// The value of `last_worked` when the files were last saved as a turn.
    pub saved_turn: Timestamp,
    /// Increases with each change to the review's stored state, so that windows read it again.
    pub review_version: u64,
    /// How often since the last merge the user has changed the files or the commit message, or cancelled a merge.
    pub user_edits: u32,
    pub evidence: Option<Evidence>,
    pub assessment: Option<Assessment>,
    pub completion: Option<Completion>,
    pub pull_request: Option<FollowedPullRequest>,
}

/// What a later launch needs to use the same account. It contains no secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The label of the preset that supplies the environment variables and the command.
    pub preset: Option<String>,
    /// The environment variables that relocate the CLI's folders, with their paths.
    pub homes: BTreeMap<String, String>,
    /// The environment variables that select an account, each with a salted 32-bit checksum.
    pub checksums: BTreeMap<String, String>,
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
    /// When the agent entered its current stage.
    pub since: Timestamp,
    pub doing: Option<String>,
    pub last_message: Option<String>,
    /// What the agent wrote when it last asked for a review. It becomes the body of the commit.
    pub summary: Option<String>,
    pub usage: Usage,
    pub short_of: Option<Shortage>,
    pub unread: bool,
    pub interrupted: bool,
    /// The title of the CLI's own session.
    pub title: Option<String>,
    /// The agent is working, but has shown no activity for a long time.
    pub silent: bool,
    /// The number of commands, such as a server, that keep running after the turn.
    pub background: u32,
    /// The agent was running when the machine stopped or its holder was killed.
    pub cut_off: bool,
    pub archived: bool,
    /// The agent's process has been ended to save memory, and starts again when it is needed.
    pub asleep: bool,
    /// Its process has started again, and takes no input yet.
    pub waking: bool,
    pub discovered: bool,
    /// The tmux session that the agent's pane shows.
    pub tmux: Option<String>,
    /// The window sets this when the agent's host is unreachable.
    #[serde(skip)]
    pub stale: bool,
    pub task: Option<TaskId>,
    /// A task dropped on this agent starts without confirmation.
    pub free: bool,
    pub takes_prompts: bool,
    /// The prompts that have not been delivered.
    pub prompts: Vec<Prompt>,
    pub project: ProjectId,
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    pub cwd: String,
    pub branch: Option<String>,
    pub arguments: Vec<String>,
    pub launch: u32,
    /// The current launch step. None once the program runs.
    pub launching: Option<LaunchStep>,
    pub position: i64,
    pub pid: Option<u32>,
    pub holder_pid: Option<u32>,
    pub session_id: Option<SessionId>,
    pub exit_code: Option<i32>,
    pub started_by: Option<Actor>,
    /// The label of the preset that supplies the environment variables and the command.
    pub preset: Option<String>,
    /// What works differently for this agent, such as where its questions are answered.
    pub limitation: Option<String>,
    /// The number of files left unmerged when the agent ended.
    pub unmerged_files: usize,
    pub lead: bool,
    pub auto: bool,
    pub fix_attempt: Option<FixAttempt>,
    /// The tasks whose unmerged work this work is built on.
    pub stacked_on: Vec<TaskId>,
    /// One of those that will not be merged.
    pub dropped_parent: Option<TaskId>,
    /// When its failed turn is retried, after the reset of its quota.
    pub continues_at: Option<Timestamp>,
    pub worktree: Option<Worktree>,
    /// The first of the agent's ten ports.
    pub port: Option<u16>,
    pub companion: Option<Companion>,
    /// The name of the agent that this one is a fork of.
    pub fork_of: Option<String>,
    /// The agent's folder is in a repository, so its work has a diff.
    pub in_repository: bool,
    /// The globs that the agent or its task has declared.
    pub files: Vec<String>,
    /// The files that the agent has actually changed. A long list is truncated.
    pub changed: Vec<String>,
    pub overlaps: Vec<Overlap>,
    /// How many other waiting changes have passed the check together with this one.
    pub merges_with: Option<usize>,
    pub evidence: Option<Evidence>,
    #[serde(flatten)]
    pub hints: ReviewHints,
    pub review_version: u64,
    /// The trial merge and check of the work that is in review.
    pub assessment: Option<Assessment>,
    pub completion: Option<Completion>,
    pub pull_request: Option<PullRequest>,
}

impl Agent {
    pub fn open_pull_request(&self) -> Option<&PullRequest> {
        self.pull_request.as_ref().filter(|request| request.is_open())
    }

    /// Whether all of its work is in a pull request, and it has nothing to do until that gets feedback.
    pub fn waits_for_pull_request(&self) -> bool {
        let is_at_rest = self.stage.is_settled() || self.stage == Stage::Idle && self.prompts.is_empty();
        is_at_rest && self.pull_request.as_ref().is_some_and(|it| !it.is_merged())
    }

    /// Why the agent's work cannot be merged as it is.
    pub fn failure(&self) -> Option<&str> {
        let assessment_failure = || {
            self.assessment
                .as_ref()
                .filter(|assessment| assessment.passed == Some(false))
                .map(|assessment| &*assessment.output)
        };
        self.completion.as_ref().map_or_else(assessment_failure, |completion| completion.failure.as_deref())
    }

    /// The branch that its worktree merges into. None if it has no worktree, or that has been removed.
    pub fn base(&self) -> Option<&str> {
        self.worktree.as_ref().filter(|worktree| worktree.exists).map(|worktree| worktree.base.as_str())
    }

    /// All that is known about the work besides its check, the most serious first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.evidence.as_ref().map(Evidence::findings).unwrap_or_default();
        findings.extend(self.overlaps.iter().filter_map(Overlap::warning));
        if !self.hints.undone.is_empty() {
            findings.push(Finding {
                items: self.hints.undone.clone(),
                ..Finding::new(Severity::Warning, "Left undone")
            });
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    pub fn warnings(&self) -> Vec<String> {
        self.findings()
            .iter()
            .filter(|finding| finding.severity <= Severity::Warning)
            .map(Finding::summary)
            .collect()
    }

    pub fn has_failed_its_check(&self) -> bool {
        let step = self.completion.as_ref().map(|completion| completion.step);
        self.failure().is_some()
            && step.or_else(|| self.assessment.as_ref()?.failed_step) == Some(Step::Check)
    }

    /// The agent's folder or, if it has a worktree, the folder where it would otherwise work.
    pub fn origin(&self) -> &str {
        self.worktree.as_ref().map_or(&self.cwd, |worktree| &worktree.origin)
    }

    /// Whether this is only a pane on another agent's page. An agent CLI that is typed there is an agent.
    pub fn is_companion(&self) -> bool {
        self.companion.is_some() && !self.takes_prompts
    }

    /// Work that has been checked waits for its reviewer without a slot.
    pub fn has_auto_slot(&self) -> bool {
        let is_waiting =
            self.stage == Stage::Review && (self.assessment.is_some() || self.completion.is_some());
        self.auto && !is_waiting && !self.waits_for_pull_request() && !self.is_completing()
    }

    /// Whether its pane has a process, or is about to have one.
    pub fn is_running(&self) -> bool {
        !self.stage.is_settled() && !self.asleep
    }

    /// Whether the merge step has failed, because of the user's checkout or remote.
    pub fn is_blocked_by_user(&self) -> bool {
        let has_failed =
            |completion: &Completion| completion.step == Step::Merge && completion.failure.is_some();
        self.completion.as_ref().is_some_and(has_failed)
    }

    /// The step whose failure a change to the work could remove.
    pub fn fixable_step(&self) -> Option<Step> {
        match (&self.completion, &self.assessment) {
            (Some(completion), _) => completion.is_fixable.then_some(completion.step),
            (None, trial) => trial.as_ref().filter(|trial| trial.is_fixable)?.failed_step,
        }
    }

    pub fn is_completing(&self) -> bool {
        self.completion.as_ref().is_some_and(Completion::is_running)
    }
}

impl AgentRecord {
    pub fn is_companion_of(&self, owner: &AgentId) -> bool {
        self.details.companion.as_ref().is_some_and(|companion| companion.agent == *owner)
    }

    pub fn actor(&self) -> Actor {
        Actor::Agent { id: self.id.clone(), name: self.name.clone() }
    }

    pub fn is_external(&self) -> bool {
        self.details.hosting.is_external()
    }

    pub fn is_launching(&self) -> bool {
        self.details.launching.is_some()
    }

    /// Until a launch has started its program, `life` still describes the previous launch.
    pub fn stage(&self) -> Stage {
        if self.is_launching() && !self.is_waking() { Stage::Starting } else { self.life.stage() }
    }

    /// Whether it is between its sleep and the first report that it is ready.
    pub fn is_waking(&self) -> bool {
        self.life.is_waking() || (self.is_launching() && self.life.is_asleep())
    }

    pub fn view(&self, takes_prompts: bool, prompts: Vec<Prompt>) -> Agent {
        let life = &self.life;
        let stage = self.stage();
        let is_companion = self.details.companion.is_some() && self.details.hosting.shell_job().is_none();
        let takes_prompts = takes_prompts && !self.is_external() && !is_companion;
        let report = self.details.hosting.tmux().map(|session| &session.report);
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
            tmux: self.details.hosting.tmux().map(|session| session.name.clone()),
            silent: life.is_silent(),
            background: if stage.is_settled() { 0 } else { life.background },
            cut_off: life.was_cut_off() && stage.is_settled() && !self.is_external() && !is_companion,
            archived: stage.is_settled()
                && (self.details.is_archived
                    || is_companion
                    || (self.details.archives_on_exit && life.exit_code() == Some(0))),
            asleep: life.is_asleep(),
            waking: self.is_waking(),
            discovered: self.is_external(),
            task: self.task.clone().or(report
                .filter(|_| !stage.is_settled())
                .and_then(|report| Some(report.task.clone()?.into()))),
            free: takes_prompts && self.is_free(),
            takes_prompts,
            prompts,
            project: self.project.clone(),
            host: None,
            cwd: self.cwd.clone(),
            arguments: self.arguments.clone(),
            launch: self.launch,
            launching: self.details.launching.as_ref().map(|launching| launching.step),
            position: self.position,
            pid: self.pid.filter(|_| !stage.is_settled()),
            holder_pid: self.holder_pid.filter(|_| !stage.is_settled()),
            session_id: life.session_id.clone().map(Into::into),
            exit_code: life.exit_code(),
            started_by: self.details.started_by.clone(),
            preset: self.details.account.as_ref().and_then(|account| account.preset.clone()),
            limitation: life.limitation.clone().filter(|_| !stage.is_settled()),
            unmerged_files: self.details.unmerged_files.filter(|_| stage.is_settled()).unwrap_or(0),
            lead: self.details.is_lead,
            auto: self.details.is_auto,
            fix_attempt: self.details.fix_attempt,
            stacked_on: self.details.stack.as_ref().map(Stack::tasks).unwrap_or_default(),
            dropped_parent: self.details.stack.as_ref().and_then(Stack::dropped_parent).cloned(),
            continues_at: self.details.quota_retry.as_ref().map(|(_, at)| *at),
            worktree: self.details.worktree.clone(),
            port: self.reserved_port(),
            companion: self.details.companion.clone(),
            fork_of: self.details.fork_of.clone(),
            assessment: self.assessment().cloned(),
            evidence: self.evidence().cloned(),
            hints: life.review_hints.clone(),
            review_version: self.details.review_version,
            completion: self.completion().cloned(),
            pull_request: self.details.pull_request.as_ref().map(|followed| followed.request.clone()),
            ..Agent::default()
        }
    }

    pub fn open_pull_request(&self) -> Option<&FollowedPullRequest> {
        self.details.pull_request.as_ref().filter(|followed| followed.request.is_open())
    }

    /// False once its worktree has been removed.
    pub fn has_worktree(&self) -> bool {
        self.details.worktree.as_ref().is_some_and(|worktree| worktree.exists)
    }

    /// The ports are free for others once the agent has ended and its worktree is gone.
    pub fn reserved_port(&self) -> Option<u16> {
        self.details.port.filter(|_| self.has_worktree() || !self.stage().is_settled())
    }

    /// Returns None once the agent has gone back to work.
    pub fn assessment(&self) -> Option<&Assessment> {
        self.details
            .assessment
            .as_ref()
            .filter(|assessment| assessment.since == self.life.last_worked && !self.life.is_busy())
    }

    /// Returns None once the agent has gone back to work.
    pub fn evidence(&self) -> Option<&Evidence> {
        self.details
            .evidence
            .as_ref()
            .filter(|evidence| evidence.since == self.life.last_worked && !self.life.is_busy())
    }

    /// A completion that has ended is hidden once the agent has gone back to work.
    pub fn completion(&self) -> Option<&Completion> {
        let is_latest =
            |completion: &Completion| completion.approved_at >= self.life.last_worked && !self.life.is_busy();
        // A CLI may look busy as it exits.
        let has_ended_session = |completion: &Completion| {
            !completion.keeps_session && completion.launch == Some(self.launch) && self.life.is_ending()
        };
        self.details.completion.as_ref().filter(|completion| {
            completion.is_running()
                || completion.step == Step::Done && has_ended_session(completion)
                || is_latest(completion)
        })
    }

    pub fn running_completion(&self) -> Option<&Completion> {
        self.details.completion.as_ref().filter(|completion| completion.is_running())
    }

    /// Whether the agent has ended and git must be asked what it changed.
    pub fn may_have_unmerged_files(&self, takes_prompts: bool) -> bool {
        let has_files = match &self.details.worktree {
            Some(worktree) => worktree.exists,
            None => {
                takes_prompts
                    && !(self.life.edited.is_empty()
                        && self.details.declared.is_none()
                        && self.task.is_none())
            }
        };
        has_files && self.stage().is_settled() && !self.is_external() && self.running_completion().is_none()
    }

    /// The tasks whose work is in its checkout, the current one last.
    pub fn tasks_in_checkout(&self) -> Vec<TaskId> {
        self.life.earlier_tasks().into_iter().chain(self.task.clone()).collect()
    }

    /// Whether the agent is idle or still starting, and has never had a task.
    pub fn is_free(&self) -> bool {
        let stage = self.life.stage();
        let is_available = stage == Stage::Idle || (self.life.is_starting() && !stage.is_settled());
        let is_unused = self.task.is_none() && !self.life.had_task;
        is_available && is_unused && !self.is_launching() && !self.life.is_unsupported()
    }
}

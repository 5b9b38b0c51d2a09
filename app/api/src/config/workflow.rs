//! `[workflow]`: how a task's worktree is made, and how its work is checked and landed.

use std::time::Duration;

use bridgeview_git::Settings;
use bridgeview_store::Task;
use bridgeview_store::files::FileGlob;
use serde::{Deserialize, Deserializer};

use super::{Kind, Preset, in_range, one_of, optional_seconds};

const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_secs(1800);
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(15);
const DEFAULT_MAX_WAITING: usize = 50;

/// Each setting is optional, so that a project can override the user's settings one by one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workflow {
    pub setup: Option<String>,
    pub run: Option<String>,
    pub teardown: Option<String>,
    branch_prefix: Option<BranchPrefix>,
    copy: Option<Vec<CopyGlob>>,
    pub check: Option<String>,
    #[serde(deserialize_with = "optional_seconds")]
    check_timeout: Option<Duration>,
    pub commits: Option<Commits>,
    pub finish: Option<Finish>,
    #[serde(deserialize_with = "poll_seconds")]
    poll_interval: Option<Duration>,
    approve: Option<Vec<Approval>>,
    agents: Option<Vec<Choice>>,
    #[serde(deserialize_with = "count_between::<_, 1, 1000>")]
    max_waiting: Option<usize>,
    #[serde(deserialize_with = "count_between::<_, 0, 20>")]
    pub stack: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Commits {
    Squash,
    Keep,
}

impl TryFrom<String> for Commits {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        one_of(&written, [("squash", Self::Squash), ("keep", Self::Keep)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Finish {
    Merge,
    PullRequest,
}

impl TryFrom<String> for Finish {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        one_of(&written, [("merge", Self::Merge), ("pull_request", Self::PullRequest)])
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct CopyGlob(String);

impl TryFrom<String> for CopyGlob {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        FileGlob::new(&written).map(|_| Self(written))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct BranchPrefix(String);

impl TryFrom<String> for BranchPrefix {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let is_allowed = |character: char| character.is_alphanumeric() || "/-_.".contains(character);
        let is_valid = written.chars().all(is_allowed)
            && !written.starts_with(['-', '/', '.'])
            && !["..", "//", "/.", ".lock/"].iter().any(|part| written.contains(part));
        if is_valid {
            Ok(Self(written))
        } else {
            Err(format!("a branch's name cannot start with {written:?}"))
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Priority(u8);

impl<'de> Deserialize<'de> for Priority {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        in_range(u8::deserialize(source)?, 0..=4).map(Self)
    }
}

/// An omitted list matches every task.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Approval {
    types: Option<Vec<String>>,
    priorities: Option<Vec<Priority>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    types: Option<Vec<String>>,
    priorities: Option<Vec<Priority>>,
    labels: Option<Vec<String>>,
    kind: Kind,
    model: Option<String>,
    #[serde(default)]
    arguments: Vec<String>,
}

fn count_between<'de, D: Deserializer<'de>, const MIN: usize, const MAX: usize>(
    source: D,
) -> Result<Option<usize>, D::Error> {
    in_range(usize::deserialize(source)?, MIN..=MAX).map(Some)
}

fn poll_seconds<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    in_range(f64::deserialize(source)?, 0.1..=3600.0).map(|seconds| Some(Duration::from_secs_f64(seconds)))
}

fn matches_any(wanted: Option<&[String]>, words: &[String]) -> bool {
    wanted.is_none_or(|wanted| wanted.iter().any(|word| words.contains(&word.trim().to_lowercase())))
}

fn matches_task(types: Option<&[String]>, priorities: Option<&[Priority]>, task: &Task) -> bool {
    matches_any(types, std::slice::from_ref(&task.kind))
        && priorities.is_none_or(|wanted| wanted.contains(&Priority(task.priority)))
}

impl Workflow {
    pub(super) fn with_fallback(self, other: Self) -> Self {
        Self {
            setup: self.setup.or(other.setup),
            run: self.run.or(other.run),
            teardown: self.teardown.or(other.teardown),
            branch_prefix: self.branch_prefix.or(other.branch_prefix),
            copy: self.copy.or(other.copy),
            check: self.check.or(other.check),
            check_timeout: self.check_timeout.or(other.check_timeout),
            commits: self.commits.or(other.commits),
            finish: self.finish.or(other.finish),
            poll_interval: self.poll_interval.or(other.poll_interval),
            approve: self.approve.or(other.approve),
            agents: self.agents.or(other.agents),
            max_waiting: self.max_waiting.or(other.max_waiting),
            stack: self.stack.or(other.stack),
        }
    }

    pub fn git_settings(&self) -> Settings {
        Settings {
            setup: self.setup.clone(),
            teardown: self.teardown.clone(),
            branch_prefix: self.branch_prefix().into(),
            copy: self.copy.iter().flatten().map(|glob| glob.0.clone()).collect(),
            check: self.check.clone(),
            keeps_commits: self.commits == Some(Commits::Keep),
            opens_pull_request: self.finish == Some(Finish::PullRequest),
        }
    }

    pub fn branch_prefix(&self) -> &str {
        self.branch_prefix
            .as_ref()
            .map_or(bridgeview_git::worktree::DEFAULT_BRANCH_PREFIX, |prefix| &prefix.0)
    }

    pub fn check_timeout(&self) -> Duration {
        self.check_timeout.unwrap_or(DEFAULT_CHECK_TIMEOUT)
    }

    /// The shortest time between two fetches of a repository's pull requests.
    pub fn poll_interval(&self) -> Duration {
        self.poll_interval.unwrap_or(DEFAULT_POLL_INTERVAL)
    }

    pub fn max_waiting(&self) -> usize {
        self.max_waiting.unwrap_or(DEFAULT_MAX_WAITING)
    }

    /// How many unmerged tasks may lie below a new one. A pull request is merged on the forge, in no order that
    /// Bridgeview controls, so nothing is built on that.
    pub fn max_stack_depth(&self) -> usize {
        self.stack.filter(|_| self.finish != Some(Finish::PullRequest)).unwrap_or(0)
    }

    pub fn approves(&self, task: &Task) -> bool {
        self.approve
            .iter()
            .flatten()
            .any(|rule| matches_task(rule.types.as_deref(), rule.priorities.as_deref(), task))
    }

    /// The agent named by the first rule that matches the task.
    pub fn agent_for(&self, task: &Task) -> Option<Preset> {
        let is_match = |rule: &&Choice| {
            matches_task(rule.types.as_deref(), rule.priorities.as_deref(), task)
                && matches_any(rule.labels.as_deref(), &task.labels)
        };
        let Choice { kind, model, arguments, .. } = self.agents.iter().flatten().find(is_match)?.clone();
        Some(Preset { kind, model, arguments, ..Preset::default() })
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.agents.iter().flatten().map(|rule| &rule.kind)
    }
}

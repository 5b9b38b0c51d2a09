//! The helper processes that run in or alongside a pane. None of them opens the database.

mod external;
mod file_limit;
mod holder;
mod hook;
mod set_up;
mod shell_job;
mod wrap;

use anyhow::{Context, Result, bail, ensure};
use bridgeview_api::Home;
use bridgeview_providers::ancestry;
use bridgeview_providers::record::{Body, Record};
use bridgeview_store::evidence::ReviewHints;
use bridgeview_store::{AgentId, DecisionKind, Question, Stage};
use bridgeview_terminal::Connection;
use bridgeview_terminal::protocol::ToHolder;

pub(crate) use self::external::external_hook_command;
pub use self::external::run_stand_in;
pub(crate) use self::file_limit::{inherited_file_limit, raise_file_limit};
pub(crate) use self::holder::HolderSpec;
pub use self::holder::run_holder;
pub(crate) use self::hook::hook_command;
pub use self::hook::run_hook;
pub use self::set_up::run_set_up;
pub use self::shell_job::run_shell_job;
pub use self::wrap::run_wrapper;
use crate::{spool, waiter};

const MAX_TEXT_LENGTH: usize = 256 << 10;
const MAX_OPTIONS: usize = 100;

fn check_length<'a>(texts: impl Iterator<Item = &'a String>) -> Result<()> {
    let length: usize = texts.map(String::len).sum();
    ensure!(
        length <= MAX_TEXT_LENGTH,
        "the text is over the limit of {MAX_TEXT_LENGTH} bytes; put it in a file and name that"
    );
    Ok(())
}

/// Identifies the agent and the launch that a process belongs to.
pub struct Identity {
    home: Home,
    pub agent: AgentId,
    launch: u32,
}

impl Identity {
    /// Holds `AGENT/LAUNCH`.
    pub(crate) const VARIABLE: &str = "BRIDGEVIEW_AGENT";

    fn claimed(home: &Home) -> Result<Self> {
        let outside = "this command works only inside a Bridgeview pane; start one with `bridgeview spawn`";
        let claim = std::env::var(Self::VARIABLE).ok().context(outside)?;
        let (agent, launch) = claim
            .split_once('/')
            .and_then(|(agent, launch)| Some((agent, launch.parse().ok()?)))
            .context(outside)?;
        Ok(Self { home: home.clone(), agent: agent.into(), launch })
    }

    /// Reads the identity from the environment and verifies it against the process's ancestry, because the
    /// variable can leak into servers and other terminals.
    pub fn of_this_process(home: &Home) -> Result<Self> {
        let identity = Self::claimed(home)?;
        let pane = home.pane(&identity.agent, identity.launch);
        let pid = std::process::id();
        let lineage: Vec<_> = ancestry::lineage(pid).collect();
        let is_inside =
            pane.is_alive() && pane.pids().is_some_and(|pids| ancestry::is_inside(pid, &lineage, pids));
        ensure!(is_inside, "{} names a pane that this process does not run in", Self::VARIABLE);
        Ok(identity)
    }

    pub fn signal(&self, stage: Stage, note: Option<String>, hints: ReviewHints) -> Result<()> {
        match stage {
            Stage::Complete => bail!("a person completes a task; signal `review` when the work is done"),
            Stage::Starting | Stage::Stopped => {
                bail!("`{stage}` is told from the process, and cannot be signalled")
            }
            _ => {}
        }
        ensure!(
            stage == Stage::Review || hints == ReviewHints::default(),
            "only a review signal says what to look at and what is undone"
        );
        check_length(note.iter().chain(&hints.look_first).chain(&hints.undone))?;
        spool::write(&self.home, &Record::new(&self.agent, self.launch, Body::Signal { stage, note, hints }))
            .context("cannot spool the signal")?;
        self.tell_holder(matches!(stage, Stage::Idle | Stage::Review | Stage::Paused));
        Ok(())
    }

    /// Tells the holder directly, because the spool is too slow to affect a prompt that is being typed right
    /// now.
    fn tell_holder(&self, is_ready: bool) {
        let holder = Connection::open(&self.home.pane(&self.agent, self.launch));
        // Ignore errors, because an unreachable holder is not typing a prompt.
        let _ = holder.and_then(|mut holder| holder.send(&ToHolder::Signalled { is_ready }));
    }

    /// Blocks until a person answers.
    pub fn ask(&self, kind: DecisionKind, question: Question) -> Result<String> {
        ensure!(!question.text.trim().is_empty(), "the question is empty");
        ensure!(question.options.len() <= MAX_OPTIONS, "a question has at most {MAX_OPTIONS} options");
        check_length(question.options.iter().chain([&question.text]))?;
        self.tell_holder(false);
        let verdict = waiter::wait(&self.home, &self.agent, self.launch, |waiter| Body::Ask {
            kind,
            question,
            waiter,
        })?;
        verdict.refusal.map_or(Ok(verdict.output), |refusal| bail!(refusal))
    }
}

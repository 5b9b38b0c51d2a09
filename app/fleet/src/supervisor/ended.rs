//! Finds out what an ended agent has left for a person: a failed set-up, or changes that are not merged.

use anyhow::Result;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentRecord, Source};

use super::Supervisor;
use crate::observation::Observation;
use crate::providers;

const MAX_OUTPUT_LINES: usize = 40;

/// Whether git has to be asked what it has changed.
pub(super) fn may_have_unmerged_files(agent: &AgentRecord) -> bool {
    let details = &agent.details;
    let has_files = match &details.worktree {
        Some(worktree) => worktree.exists,
        None => {
            providers::describe(&agent.kind).takes_prompts
                && !(agent.life.edited.is_empty() && details.declared.is_none() && agent.task.is_none())
        }
    };
    has_files
        && agent.life.stage().is_settled()
        && !details.is_discovered
        && agent.running_completion().is_none()
}

impl Supervisor {
    pub(super) fn report_failed_setup(&mut self, agent: &AgentRecord) -> Result<()> {
        if !agent.life.has_unreported_setup_failure() || agent.details.is_archived {
            return Ok(());
        }
        let output = match self.home.pane(&agent.id, agent.launch).last_screen() {
            Ok(last) => last.history,
            Err(error) => format!("Its output cannot be read: {error}"),
        };
        let lines = Vec::from_iter(output.trim_end().lines());
        let output = lines[lines.len().saturating_sub(MAX_OUTPUT_LINES)..].join("\n");
        self.observe(
            &agent.id,
            Observation::new(Source::Process, "set-up failed", [Fact::SetupFailed(output)]),
        )
    }

    /// One job counts for all that wait, so that a restart does not run git for each at once.
    pub(super) fn count_unmerged_files(&mut self) -> Result<()> {
        let mut jobs = Vec::new();
        for id in std::mem::take(&mut self.uncounted) {
            if let Some(agent) = self.store.agent(&id)?.filter(may_have_unmerged_files) {
                jobs.push((id, agent.launch, self.checkout_of(&agent)?, self.git_env(&agent)));
            }
        }
        if jobs.is_empty() {
            return Ok(());
        }
        let count = move || {
            Vec::from_iter(jobs.into_iter().filter_map(|(id, launch, checkout, env)| {
                let changes = checkout.changes(&env.get());
                let changes = changes
                    .inspect_err(|error| tracing::warn!("cannot count the changes of {id}: {error:#}"));
                Some((id, launch, changes.ok()?.own_files()))
            }))
        };
        self.in_background(count, |supervisor, counts| {
            for (id, launch, count) in counts {
                let is_current =
                    |agent: AgentRecord| agent.launch == launch && may_have_unmerged_files(&agent);
                if supervisor.store.agent(&id)?.is_some_and(is_current) {
                    supervisor.amend(&id, |details| details.unmerged_files = Some(count))?;
                }
            }
            Ok(())
        });
        Ok(())
    }
}

//! Counts the changes that an ended agent has left unmerged.

use std::collections::HashSet;

use anyhow::Result;
use bridgeview_store::{AgentId, AgentRecord};

use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::git_env;
use crate::agents::observe::amend;
use crate::runtime::{Changes, Context, JobKind, Service};

/// The ended agents that are being counted, or could not be.
#[derive(Default)]
pub struct UnmergedFiles(HashSet<AgentId>);

impl Service for UnmergedFiles {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.removed_agents.iter().for_each(|id| _ = self.0.remove(id));
        for agent in changes.agents.iter().map(|entry| &entry.record) {
            if !agent.stage().is_settled() {
                self.0.remove(&agent.id);
            } else if agent.details.unmerged_files.is_some() {
                // The count is taken again if it is cleared.
                self.0.remove(&agent.id);
            } else if is_countable(cx, agent) && self.0.insert(agent.id.clone()) {
                let agent = agent.clone();
                cx.spawn(async move |cx| count(cx, &agent).await);
            }
        }
        Ok(())
    }
}

fn is_countable(cx: &Context, agent: &AgentRecord) -> bool {
    agent.may_have_unmerged_files(cx.takes_prompts(&agent.kind))
}

async fn count(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let checkout = checkout_of(cx, agent)?;
    let env = git_env(cx, agent);
    let counted = cx
        .run(JobKind::Scan, move |cancel| Ok(checkout.changes(&env.cancelled_by(cancel))?.own_files()))
        .await;
    let is_current =
        cx.store.agent(&agent.id)?.is_some_and(|now| now.launch == agent.launch && is_countable(cx, &now));
    match counted {
        Ok(count) if is_current => amend(cx, &agent.id, |details| details.unmerged_files = Some(count))?,
        Ok(_) => {}
        Err(error) => tracing::warn!("cannot count the changes of {}: {error:#}", agent.name),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bridgeview_store::lifecycle::Fact;

    use super::*;
    use crate::agents::git_env::GitEnvironments;
    use crate::agents::observe::signal;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn only_an_ended_agent_that_has_edited_is_counted_and_only_once() {
        let mut rig =
            Rig::new(Services::default().with(GitEnvironments::default()).with(UnmergedFiles::default()));
        rig.agent(&[Fact::Exited { code: Some(0) }]);
        let editor = rig.agent(&[Fact::Edited(vec!["a".into()])]);
        assert_eq!(rig.running(JobKind::Scan), 0);
        signal(&mut rig, &editor, &[Fact::Exited { code: Some(0) }]);
        rig.finish(JobKind::Scan, Ok(2_usize));
        assert_eq!((rig.view(&editor).unmerged_files, rig.running(JobKind::Scan)), (2, 0));
    }
}

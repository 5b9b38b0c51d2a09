//! Shows which branch each agent's folder is on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_git::Checkout;
use bridgeview_store::{AgentId, AgentRecord};

use crate::runtime::{Changes, Context, Service};

/// The `HEAD` file of each live agent.
#[derive(Default)]
pub struct Branches(BTreeMap<AgentId, PathBuf>);

impl Branches {
    /// Returns whether the files to watch have changed.
    fn read(&mut self, cx: &Context, agent: &AgentRecord) -> bool {
        let checkout = Checkout::around(Path::new(&agent.cwd));
        let worktree = agent.details.worktree.as_ref();
        // Until its worktree exists, its folder is the user's checkout, on a branch that it will not work on.
        let awaits_worktree =
            agent.details.launching.as_ref().is_some_and(|launching| launching.new_worktree.is_some());
        cx.annotate(&agent.id, |known| {
            known.in_repository = checkout.is_some() || worktree.is_some();
            // A reftable repository does not say its branch in a file.
            known.branch = checkout
                .as_ref()
                .filter(|_| !awaits_worktree)
                .and_then(|checkout| checkout.branch().or(worktree.map(|own| own.branch.clone())));
        });
        match checkout
            .filter(|_| !agent.stage().is_settled())
            .map(|checkout| checkout.git_folder.join("HEAD"))
        {
            Some(head) => self.0.insert(agent.id.clone(), head.clone()) != Some(head),
            None => self.0.remove(&agent.id).is_some(),
        }
    }
}

impl Service for Branches {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let removed = changes.removed_agents.iter().filter(|id| self.0.remove(id).is_some()).count();
        let moved = changes.agents.iter().filter(|entry| self.read(cx, &entry.record)).count();
        if removed + moved > 0 {
            cx.watch::<Self>(self.0.values().cloned().collect());
        }
        Ok(())
    }

    fn files_changed(&mut self, cx: &Context) -> Result<()> {
        cx.board().live().for_each(|entry| _ = self.read(cx, &entry.record));
        cx.watch::<Self>(self.0.values().cloned().collect());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn the_branch_follows_the_head_file() {
        let mut rig = Rig::new(Services::default().with(Branches::default()));
        let folder = tempfile::tempdir().unwrap();
        let switch = |branch: &str| {
            std::fs::write(folder.path().join(".git/HEAD"), format!("ref: refs/heads/{branch}\n")).unwrap()
        };
        std::fs::create_dir_all(folder.path().join(".git/objects")).unwrap();
        switch("main");
        let id = rig.agent(&[]);
        assert!(!rig.view(&id).in_repository);
        rig.turn(|cx| {
            Ok(cx.store.save_agent(&AgentRecord {
                cwd: folder.path().to_str().unwrap().into(),
                ..cx.record(&id)?
            })?)
        });
        assert_eq!(rig.view(&id).branch.as_deref(), Some("main"));
        switch("fix");
        rig.files_changed();
        assert_eq!(rig.view(&id).branch.as_deref(), Some("fix"));
    }
}

//! Keeps the machine awake while agents work.

use std::process::{ChildStdin, Command, Stdio};

use anyhow::Result;
use bridgeview_store::{Agent, Stage};

use crate::runtime::{Changes, Context, JobKind, Service};

/// `cat` ends with its input, and so with the supervisor, however that ends.
pub const KEEP_AWAKE: &[&str] = if cfg!(target_os = "macos") {
    &["caffeinate", "-i", "cat"]
} else {
    &["systemd-inhibit", "--what=sleep", "--who=Bridgeview", "--why=Agents are working", "cat"]
};

#[derive(Default)]
pub struct KeepAwake {
    is_wanted: bool,
    helper: Option<ChildStdin>,
}

impl Service for KeepAwake {
    fn react(&mut self, cx: &Context, _: &Changes) -> Result<()> {
        let is_at_work = |agent: &Agent| {
            matches!(agent.stage, Stage::Working | Stage::Completing) || agent.continues_at.is_some()
        };
        let is_wanted = cx.config().supervisor.keep_awake && cx.board().agents().any(is_at_work);
        if std::mem::replace(&mut self.is_wanted, is_wanted) != is_wanted {
            self.helper = None;
            if is_wanted {
                cx.spawn(run_helper);
            }
        }
        Ok(())
    }
}

async fn run_helper(cx: &Context) -> Result<()> {
    let start = |_: &_| {
        Ok(Command::new(KEEP_AWAKE[0])
            .args(&KEEP_AWAKE[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()?)
    };
    match cx.run(JobKind::Program, start).await {
        Ok(mut helper) => {
            let is_wanted = cx.service::<KeepAwake>().is_wanted;
            cx.service::<KeepAwake>().helper = helper.stdin.take().filter(|_| is_wanted);
            cx.run(JobKind::Wait, move |_| Ok(helper.wait().map(drop)?)).await
        }
        Err(error) => {
            cx.report(format!("cannot keep the machine awake: {}: {error}", KEEP_AWAKE[0]));
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::lifecycle::Fact;

    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn one_helper_is_started_once_it_is_configured_and_an_agent_works() {
        let mut rig = Rig::new(Services::default().with(KeepAwake::default()));
        let working = [Fact::Signalled { stage: Stage::Working, note: None }];
        rig.agent(&working);
        assert_eq!(rig.running(JobKind::Program), 0);
        rig.configure("[supervisor]\nkeep_awake = true");
        rig.agent(&working);
        assert_eq!(rig.running(JobKind::Program), 1);
    }
}

//! The requests about the supervisor itself and its machine.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use bridgeview_api::config::Config;
use bridgeview_api::payloads::{Diagnosis, Paths};
use bridgeview_api::requests::{
    AddHost, Diagnose, DismissProblems, GetActor, GetPaths, ListEvents, ListHosts, ListProblems, RemoveHost,
    SetUp, Shutdown, Subscribe,
};
use bridgeview_providers::tools;
use bridgeview_store::{Actor, Event, Host, Problem};

use crate::roles::external_hook_command;
use crate::runtime::{Caller, Context, Handler, JobKind};
use crate::{agents, doctor};

/// A launch that takes longer is undone by the next supervisor.
const LAUNCH_GRACE: Duration = Duration::from_secs(10);

impl Handler for Shutdown {
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        cx.set_closing(true);
        // One in another terminal is not ours to end.
        let ours = Vec::from_iter(
            cx.board()
                .live()
                .filter(|entry| self.agents && !entry.record.is_external())
                .map(|entry| entry.record.id.clone()),
        );
        let stopped = futures::future::join_all(ours.iter().map(|id| agents::stop(cx, id))).await;
        if let Some(error) = stopped.into_iter().find_map(Result::err) {
            cx.set_closing(false);
            return Err(error);
        }
        cx.until(Some(LAUNCH_GRACE), |cx| cx.board().agents().all(|agent| agent.launching.is_none())).await;
        cx.close();
        Ok(())
    }
}

impl Handler for Subscribe {
    async fn handle(self, _: &Context, _: Caller) -> Result<()> {
        bail!("a subscription takes a whole connection, and never reaches a handler")
    }
}

impl Handler for GetActor {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Actor> {
        Ok(cx.store.actor())
    }
}

impl Handler for ListEvents {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Event>> {
        let agent = self.agent.map(|agent| cx.store.find_agent(&agent)).transpose()?.map(|agent| agent.id);
        cx.query(move |store| Ok(store.recent_events(agent.as_ref(), self.limit)?)).await
    }
}

impl Handler for ListProblems {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Problem>> {
        Ok(cx.problems().clone())
    }
}

impl Handler for DismissProblems {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Problem>> {
        Ok(std::mem::take(&mut cx.problems()))
    }
}

impl Handler for GetPaths {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Paths> {
        let home = &cx.home;
        let text = |path: &Path| path.to_string_lossy().into();
        Ok(Paths {
            home: text(home.root()),
            database: text(&home.database()),
            config: text(home.config()),
            spool: text(&home.spool()),
            log: text(&home.log()),
        })
    }
}

impl Handler for ListHosts {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Host>> {
        Ok(cx.store.hosts()?)
    }
}

impl Handler for AddHost {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Host> {
        cx.store.add_host(&self.host)?;
        cx.store.hosts()?.pop().context("the host was not stored")
    }
}

impl Handler for RemoveHost {
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        Ok(cx.store.remove_host(&self.name)?)
    }
}

impl Handler for Diagnose {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Diagnosis> {
        let home = cx.home.clone();
        cx.run(JobKind::Program, move |_| {
            Ok(doctor::diagnose(&home, &self.location, &caller.environment, |_| Ok(())))
        })
        .await
    }
}

impl Handler for SetUp {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<String> {
        let home = cx.home.clone();
        cx.run(JobKind::Program.keyed("set up", &self.kind), move |_| {
            // A file with a mistake still has the built-in kinds, which are the only ones with a set-up.
            let config = Config::load(home.config()).unwrap_or_default();
            let provider = config.registry.get(config.find_kind(&self.kind)?);
            if self.skills {
                let support =
                    provider.tools().context("it has no folder for skills that Bridgeview knows of")?;
                return tools::install(&support.skills_folder(&environment)?, self.remove);
            }
            let setup = provider
                .setup()
                .context("it has nothing to set up: all that it needs goes in with each launch")?;
            setup.set_up(&external_hook_command(&home, provider.kind())?, &environment, self.remove)
        })
        .await
    }
}

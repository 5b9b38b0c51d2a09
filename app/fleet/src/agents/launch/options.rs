//! What the window needs to know, and to say, before it starts an agent.

use anyhow::Result;
use bridgeview_api::config::palette_of;
use bridgeview_api::payloads::LaunchOptions;
use bridgeview_api::requests::{GetLaunchOptions, SetSystemTheme};
use bridgeview_git::{Env, Overview};
use bridgeview_terminal::screen::Palette;

use crate::agents::panes;
use crate::runtime::{Caller, Context, Handler, JobKind, Service};

impl Handler for GetLaunchOptions {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<LaunchOptions> {
        let registry = cx.config().registry.clone();
        cx.run(JobKind::Git, move |cancel| {
            let missing = registry
                .descriptions()
                .filter(|kind| kind.program.is_some_and(|program| environment.find(program).is_none()));
            let env = Env::new(environment.variables().clone()).with_cancel(cancel.clone());
            Ok(LaunchOptions {
                missing_kinds: missing.map(|kind| kind.kind.into()).collect(),
                repository: Overview::of(self.location.folder.as_ref(), &env)?,
            })
        })
        .await
    }
}

/// A CLI picks its colours when it starts, before a window has connected to its pane.
#[derive(Default)]
pub struct SystemTheme {
    pub is_light: bool,
}

impl Service for SystemTheme {}

pub fn palette(cx: &Context) -> Palette {
    palette_of(cx.config().window.resolve_theme(cx.service::<SystemTheme>().is_light))
}

impl Handler for SetSystemTheme {
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        cx.service::<SystemTheme>().is_light = self.is_light;
        cx.board().live().for_each(|entry| panes::configure(cx, &entry.record));
        Ok(())
    }
}

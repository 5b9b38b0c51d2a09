//! `bridgeview wrap KIND HOOK COMMAND…`, for a provider that runs a process around its CLI.

use anyhow::{Context, Result, bail};
use bridgeview_api::Home;
use bridgeview_providers::Registry;

use super::Identity;

/// Returns the exit code.
pub fn run_wrapper(arguments: &[String]) -> Result<i32> {
    let [kind, hook_command, command @ ..] = arguments else { bail!("too few arguments") };
    let wrapper =
        Registry::built_in().get(kind).wrapper().with_context(|| format!("{kind} is not wrapped"))?;
    let Identity { home, agent, .. } = Identity::claimed(&Home::locate()?)?;
    wrapper.wrap(hook_command, command, &home.agent_folder(&agent))
}

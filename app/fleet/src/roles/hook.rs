//! `bridgeview hook 1 HOME AGENT LAUNCH KIND`. The leading number is the version of the arguments.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bridgeview_api::Home;
use bridgeview_providers::record::{Body, Record};
use bridgeview_providers::{Environment, Registry};
use bridgeview_store::AgentId;
use bridgeview_store::json::parse_lossy;
use serde_json::Value;

use super::{Identity, external};
use crate::spool::{self, LOST_RECORD_MARKER, MAX_FILE_BYTES};
use crate::waiter;

/// This leaves room in the file for the record's own fields.
const MAX_PAYLOAD_BYTES: u64 = MAX_FILE_BYTES - 4096;

/// The shell command that a provider is to run for each hook.
pub fn hook_command(binary: &Path, home: &Home, agent: &str, launch: u32, kind: &str) -> Result<String> {
    let text = |path: &Path| path.to_str().map(str::to_owned).context("the home's path is not UTF-8");
    let words = [&text(binary)?, "hook", "1", &text(home.root())?, agent, &launch.to_string(), kind];
    Ok(shlex::try_join(words)?)
}

/// Runs a hook. On any failure it prints nothing and exits successfully, so that the agent carries on.
pub fn run_hook(arguments: &[OsString]) {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    if let Ok(output) = relay(arguments) {
        let _ = std::io::stdout().write_all(output.as_bytes());
    }
}

fn relay(arguments: &[OsString]) -> Result<String> {
    let [_version, root, agent, launch, kind, ..] = arguments else { bail!("too few arguments") };
    let home = Home::at(root.into());
    let mut agent = AgentId::from(&*agent.to_string_lossy());
    let kind = kind.to_string_lossy();
    let launch = launch.to_string_lossy().parse()?;
    let provider = Registry::built_in().get(&kind);
    let mut bytes = Vec::new();
    let report_loss = || drop(std::fs::File::create(home.spool().join(LOST_RECORD_MARKER)));
    if std::io::stdin().take(MAX_PAYLOAD_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_PAYLOAD_BYTES {
        report_loss();
        bail!("the payload is too large");
    }
    let mut payload: Value =
        parse_lossy(&String::from_utf8_lossy(&bytes), |text| serde_json::from_str(text))?;
    provider.events().trim_hook(&mut payload);
    let is_external = agent == external::UNKNOWN_AGENT;
    if is_external {
        let is_in_pane = Home::locate().and_then(|home| Identity::of_this_process(&home)).is_ok();
        let process = provider
            .events()
            .external_process(&payload, &Environment::current(), is_in_pane)
            .context("it is not to be followed")?;
        agent = external::join(&home, &kind, process)?;
    }
    let outcome = if provider.answers().hook_waits(&payload, is_external) {
        waiter::wait(&home, &agent, launch, |key| Body::Hook { payload, waiter: Some(key) })
            .map(|verdict| verdict.output)
    } else {
        spool::write(&home, &Record::new(&agent, launch, Body::Hook { payload, waiter: None }))
            .map(|()| String::new())
    };
    outcome.inspect_err(|error| {
        if error.is::<std::io::Error>() {
            report_loss();
        }
    })
}

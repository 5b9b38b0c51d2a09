//! `bridgeview hook 1 HOME AGENT LAUNCH KIND`. The leading number is the version of the arguments.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bridgeview_store::json::leniently;
use serde_json::Value;

use super::outside;
use crate::spool::{Body, LARGEST_FILE, LOSS_MARK, Record};
use crate::{Environment, Home, providers, waiter};

/// The shell command that a provider is to run for each hook.
pub fn hook_command(binary: &Path, home: &Home, agent: &str, launch: u32, kind: &str) -> Result<String> {
    let text = |path: &Path| path.to_str().map(str::to_owned).context("the home's path is not UTF-8");
    let words = [&text(binary)?, "hook", "1", &text(home.root())?, agent, &launch.to_string(), kind];
    Ok(shlex::try_join(words)?)
}

/// Whatever goes wrong, it prints nothing, so that the agent carries on.
pub fn run_hook(arguments: &[OsString]) {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    if let Ok(output) = relay(arguments) {
        let _ = std::io::stdout().write_all(output.as_bytes());
    }
}

fn relay(arguments: &[OsString]) -> Result<String> {
    let [_version, root, agent, launch, kind, ..] = arguments else { bail!("too few arguments") };
    let (home, mut agent, kind) =
        (Home::at(root.into()), agent.to_string_lossy().into_owned(), kind.to_string_lossy());
    let (launch, provider) = (launch.to_string_lossy().parse()?, providers::of(&kind));
    let mut bytes = Vec::new();
    std::io::stdin().take(LARGEST_FILE).read_to_end(&mut bytes)?;
    let mut payload: Value = leniently(&String::from_utf8_lossy(&bytes), |text| serde_json::from_str(text))?;
    provider.trim_hook(&mut payload);
    let is_outside = agent == outside::UNKNOWN_AGENT;
    if is_outside {
        let outsider =
            provider.outsider(&payload, &Environment::current()).context("it is not to be followed")?;
        agent = outside::join(&home, &kind, outsider)?;
    }
    let outcome = if provider.hook_waits(&payload, is_outside) {
        waiter::wait(&home, &agent, launch, |key| Body::Hook { payload, waiter: Some(key) })
            .map(|verdict| verdict.output)
    } else {
        Record::new(&agent, launch, Body::Hook { payload, waiter: None }).spool(&home).map(|()| String::new())
    };
    outcome.inspect_err(|error| {
        if error.is::<std::io::Error>() {
            let _ = std::fs::File::create(home.spool().join(LOSS_MARK));
        }
    })
}

//! The `events`, `setup`, `doctor`, `status` and `shutdown` commands.

use std::path::Path;

use anyhow::Result;
use bridgeview_api::payloads::{Check, Diagnosis, InstalledCli};
use bridgeview_api::remote::Remote;
use bridgeview_api::requests::{Diagnose, GetPaths, ListEvents, ListProblems, SetUp};
use bridgeview_api::{Client, Update, Watch};
use bridgeview_fleet::doctor;
use bridgeview_store::Event;
use serde_json::json;

use crate::Context;
use crate::output::{print_json, table};

pub fn events(context: &Context, follow: bool, limit: u32) -> Result<()> {
    let events = context.request(ListEvents { agent: None, limit })?;
    if context.output.json && !follow {
        return print_json(&serde_json::to_string(&events)?);
    }
    let print = |event: &Event| print_json(&serde_json::to_string(event)?);
    events.iter().try_for_each(print)?;
    let mut watch =
        Watch::new(&context.endpoint, events.last().map(|event| event.id).or((limit > 0).then_some(0)));
    while follow && let Some(update) = watch.next(None)? {
        if let Update::Event(event) = update {
            print(&event)?;
        }
    }
    Ok(())
}

pub fn setup(context: &Context, provider: &str, skills: bool, remove: bool) -> Result<()> {
    let done = context.request(SetUp { kind: provider.into(), skills, remove, folder: None })?;
    context.output.show(&json!({ "provider": provider, "installed": !remove }), || done)
}

pub fn doctor(context: &Context) -> Result<()> {
    let location = context.location()?;
    let Diagnosis { providers: clis, checks } = match context.endpoint.host {
        Some(_) => context.request(Diagnose { location })?,
        // Diagnose in this process, because the supervisor may be the part that is broken.
        None => {
            let home = context.home();
            let environment = context.endpoint.origin.environment_in(Path::new(&location.folder));
            let mut found = doctor::diagnose(home, &location, &environment, |config| {
                crate::window::check_keys(config, home)
            });
            found
                .checks
                .push(Check::new("display", crate::window::check_display().map(|()| "one is set".into())));
            found
        }
    };
    context.output.show(&json!({ "providers": clis, "checks": checks }), || {
        let row = |cli: &InstalledCli| {
            let fields = [
                Some(&*cli.kind),
                cli.version.as_deref(),
                cli.tested_version.as_deref(),
                cli.path.as_deref(),
            ];
            fields.map(|field| field.unwrap_or("-").to_owned())
        };
        let problems = clis
            .iter()
            .flat_map(|cli| cli.problems.iter().map(|problem| format!("{}: {problem}\n", cli.kind)));
        let check = |check: &Check| {
            [check.name.as_str(), if check.ok { "yes" } else { "no" }, &check.detail].map(str::to_owned)
        };
        format!(
            "{}\n\n{}\n{}",
            table(["CLI", "VERSION", "TESTED", "PATH"], clis.iter().map(row), ""),
            problems.collect::<String>(),
            table(["CHECK", "WORKS", "DETAIL"], checks.iter().map(check), "")
        )
    })
}

pub fn status(context: &Context) -> Result<()> {
    let mut client = context.endpoint.connect()?;
    let problems = client.request(ListProblems)?;
    let paths = client.request(GetPaths)?;
    let fields = [
        ("version", json!(client.hello.version)),
        ("supervisor_pid", json!(client.hello.pid)),
        ("home", json!(paths.home)),
        ("database", json!(paths.database)),
        ("config", json!(paths.config)),
        ("spool", json!(paths.spool)),
        ("log", json!(paths.log)),
    ];
    let mut status: serde_json::Value = fields.iter().cloned().collect();
    status["problems"] = json!(problems);
    context.output.show(&status, || {
        let lines = fields.iter().map(|(name, value)| {
            format!("{name:16}{}", value.as_str().map_or(value.to_string(), str::to_owned))
        });
        lines
            .chain(problems.iter().map(|problem| format!("{:16}{problem}", "problem")))
            .collect::<Vec<_>>()
            .join("\n")
    })
}

pub fn shutdown(context: &Context, agents: bool) -> Result<()> {
    let is_remote = context.endpoint.host.is_some();
    let client = if agents || is_remote {
        Some(context.endpoint.connect()?)
    } else {
        Client::existing(context.home())
    };
    let pid = client.as_ref().map(|client| client.hello.pid);
    client.map(|client| client.shut_down(agents)).transpose()?;
    if !is_remote {
        Remote::disconnect_all(context.home());
    }
    context.output.show(&json!({ "supervisor_pid": pid }), || match pid {
        None => "No supervisor is running.".into(),
        Some(_) if agents => "Ended the supervisor and every agent.".into(),
        Some(_) => "Ended the supervisor. Agents go on.".into(),
    })
}

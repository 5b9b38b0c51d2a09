//! The supervisor itself: its log, its status and its end.

use std::path::Path;

use anyhow::Result;
use bridgeview_fleet::config::Config;
use bridgeview_fleet::doctor::{self, Check, Cli};
use bridgeview_fleet::hosts::Remote;
use bridgeview_fleet::launching::Origin;
use bridgeview_fleet::protocol::{Command, Update};
use bridgeview_fleet::{Client, Watch, providers};
use bridgeview_store::Event;
use serde_json::json;

use crate::Context;
use crate::output::{print_json, table};

pub fn events(context: &Context, follow: bool, limit: u32) -> Result<()> {
    let events: Vec<Event> = context.request(Command::Events { agent: None, limit })?;
    if context.output.json && !follow {
        return print_json(&serde_json::to_string(&events)?);
    }
    let print = |event: &Event| print_json(&serde_json::to_string(event)?);
    events.iter().try_for_each(print)?;
    let mut watch =
        Watch::new(&context.home, events.last().map(|event| event.id).or((limit > 0).then_some(0)));
    while follow && let Some(update) = watch.next(None)? {
        if let Update::Event(event) = update {
            print(&event)?;
        }
    }
    Ok(())
}

pub fn setup(context: &Context, provider: &str, skills: bool, remove: bool) -> Result<()> {
    let environment = Origin::of_command().environment_in(Path::new("."));
    let set_up = if skills { providers::set_up_skills } else { providers::set_up };
    let done = set_up(provider, &context.home, &environment, remove)?;
    context.output.show(&json!({ "provider": provider, "installed": !remove }), || done)
}

pub fn doctor(context: &Context) -> Result<()> {
    let home = &context.home;
    let (clis, mut checks) = doctor::examine(&context.config(), Path::new(&context.location()?.folder));
    let project = context.location()?.project;
    let config = Config::load(home.config()).and_then(|config| {
        bridgeview_ui::check_keys(&config, home).and_then(|()| config.for_project(&project, None))
    });
    checks.push(Check::new("display", bridgeview_ui::check_display().map(|()| "one is set".into())));
    checks.push(Check::new("config", config.map(|_| home.config().display().to_string())));
    context.output.show(&json!({ "providers": clis, "checks": checks }), || {
        let row = |cli: &Cli| {
            let fields = [Some(&*cli.kind), cli.version.as_deref(), cli.tested_version, cli.path.as_deref()];
            fields.map(|field| field.unwrap_or("-").to_owned())
        };
        let problems = clis
            .iter()
            .flat_map(|cli| cli.problems.iter().map(|problem| format!("{}: {problem}\n", cli.kind)));
        let check = |check: &Check| {
            [check.name, if check.ok { "yes" } else { "no" }, &check.detail].map(str::to_owned)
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
    let (home, mut client) = (&context.home, Client::connect(&context.home)?);
    let problems: Vec<String> = client.request(Command::Problems)?;
    let fields = [
        ("version", json!(client.hello.version)),
        ("supervisor_pid", json!(client.hello.pid)),
        ("home", json!(home.root().to_string_lossy())),
        ("database", json!(home.database().to_string_lossy())),
        ("config", json!(home.config().to_string_lossy())),
        ("spool", json!(home.spool().to_string_lossy())),
        ("log", json!(home.log().to_string_lossy())),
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
    let client = if agents { Some(Client::connect(&context.home)?) } else { Client::existing(&context.home) };
    let pid = client.as_ref().map(|client| client.hello.pid);
    client.map(|client| client.shut_down(agents)).transpose()?;
    Remote::disconnect_all(&context.home);
    context.output.show(&json!({ "supervisor_pid": pid }), || match pid {
        None => "No supervisor is running.".into(),
        Some(_) if agents => "Ended the supervisor and every agent.".into(),
        Some(_) => "Ended the supervisor. Agents go on.".into(),
    })
}

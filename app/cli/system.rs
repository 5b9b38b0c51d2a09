//! The supervisor itself: its log, its status and its end.

use anyhow::Result;
use bridgeview_fleet::protocol::{Command, Update};
use bridgeview_fleet::{Client, Watch, providers};
use bridgeview_store::Event;
use serde_json::json;

use crate::Context;
use crate::output::print_line;

pub fn events(context: &Context, follow: bool, limit: u32) -> Result<()> {
    let events: Vec<Event> = context.request(Command::Events { agent: None, limit })?;
    if context.output.json && !follow {
        return print_line(&serde_json::to_string(&events)?);
    }
    let print = |event: &Event| print_line(&serde_json::to_string(event)?);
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

pub fn setup(context: &Context, provider: &str, remove: bool) -> Result<()> {
    let done = providers::set_up(provider, remove)?;
    context.output.show(&json!({ "provider": provider, "installed": !remove }), || done)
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
    context.output.show(&json!({ "supervisor_pid": pid }), || match pid {
        None => "No supervisor is running.".into(),
        Some(_) if agents => "Ended the supervisor and every agent.".into(),
        Some(_) => "Ended the supervisor. Agents go on.".into(),
    })
}

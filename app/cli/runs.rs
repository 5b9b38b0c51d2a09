//! The `run` and `runs` commands, for headless runs of a CLI.

use anyhow::{Result, bail};
use bridgeview_api::requests::{CancelRun, GetRun, ListRuns, StartRun};
use bridgeview_api::{Error, ErrorCode};
use bridgeview_providers::default_kind;
use bridgeview_store::Run;
use bridgeview_store::text::truncate_middle;
use clap::{Args, Subcommand};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::output::{kinds, local, table, warn};
use crate::{Context, text_argument};

#[derive(Args)]
pub struct Start {
    #[arg(help = kinds(|provider| provider.is_cli, ", or exec for any command"))]
    kind: String,
    #[arg(allow_hyphen_values = true)]
    prompt: String,
    /// End it after this long
    #[arg(long, value_name = "SECS")]
    timeout: Option<u64>,
    /// Return as soon as it has started
    #[arg(long)]
    detach: bool,
    /// Passed to the CLI; for exec, the command, which gets the prompt on stdin
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

#[derive(Subcommand)]
pub enum RunsAction {
    /// List the project's runs, newest first
    List {
        /// Add other projects
        #[arg(long)]
        all: bool,
    },
    /// Show a run and its result
    Show { id: String },
    /// End a run
    Cancel { id: String },
}

pub fn start(context: &Context, Start { kind, prompt, timeout, detach, arguments }: Start) -> Result<()> {
    let location = context.location()?;
    let prompt = text_argument(prompt)?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let command = StartRun { location, kind, prompt, arguments, timeout };
    let run = context.request(command)?;
    if detach {
        return context.output.show(&run, || {
            format!("Started the run {0}. `bridgeview runs show {0}` has its result.", run.id)
        });
    }
    let cancel = CancelRun { project: run.project.clone(), id: run.id.clone() };
    let endpoint = context.endpoint.clone();
    std::thread::spawn(move || {
        if let Some(Err(error)) = signals.forever().next().map(|_| endpoint.request(cancel)) {
            warn(&format!("the run was not cancelled: {error:#}"));
            std::process::exit(1);
        }
    });
    let run = loop {
        match context.request(GetRun { project: run.project.clone(), id: run.id.clone(), waits: true }) {
            // The run survives a supervisor restart, so reconnect and keep waiting.
            Err(error) if Error::of(&error).code == ErrorCode::ConnectionLost => {}
            ended => break ended?,
        }
    };
    if let Some(failure) = &run.failure {
        bail!("the run {} did not succeed: {failure}\nIts logs are in {}", run.id, run.folder);
    }
    context.output.show(&run, || run.result.clone().unwrap_or_default())
}

pub fn run(context: &Context, action: RunsAction) -> Result<()> {
    let project = context.location()?.project;
    let run: Run = match action {
        RunsAction::Show { id } => context.request(GetRun { project, id, waits: false })?,
        RunsAction::Cancel { id } => context.request(CancelRun { project, id })?,
        RunsAction::List { all } => {
            let runs = context.request(ListRuns { project: (!all).then_some(project) })?;
            let row = |run: &Run| {
                let started = local(run.started_at, "%Y-%m-%d %H:%M");
                [
                    run.id.clone(),
                    run.kind.clone(),
                    run.status.to_string(),
                    started,
                    truncate_middle(&run.prompt, 60).into(),
                ]
            };
            let none = &format!("No runs. Start one with `bridgeview run {} PROMPT`.", default_kind());
            return context.output.show(&runs, || {
                table(["ID", "KIND", "STATUS", "STARTED", "PROMPT"], runs.iter().map(row), none)
            });
        }
    };
    context.output.show(&run, || {
        let why = run.failure.as_ref().map(|failure| format!(": {failure}")).unwrap_or_default();
        let head = format!("Run {} of {}, {}{why}\nLogs: {}", run.id, run.kind, run.status, run.folder);
        format!(
            "{head}\n\n## Prompt\n\n{}\n\n## Result\n\n{}",
            run.prompt,
            run.result.as_deref().unwrap_or("None yet.")
        )
    })
}

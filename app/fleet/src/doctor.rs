//! What is installed, and what will not work.

use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;
use serde::Serialize;

use crate::config::{Config, Kind};
use crate::launching::Origin;
use crate::supervisor::KEEP_AWAKE;
use crate::{Environment, launching, notification, providers};

#[derive(Serialize)]
pub struct Cli {
    pub kind: String,
    pub installed: bool,
    pub path: Option<String>,
    pub version: Option<String>,
    pub tested_version: Option<&'static str>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    pub detail: String,
}

impl Check {
    pub fn new(name: &'static str, outcome: Result<String>) -> Self {
        Self { name, ok: outcome.is_ok(), detail: outcome.unwrap_or_else(|error| format!("{error:#}")) }
    }
}

/// It looks where a launch would.
pub fn examine(config: &Config, folder: &Path) -> (Vec<Cli>, Vec<Check>) {
    let environment = &Origin::of_command().environment_in(folder);
    let built_in = providers::descriptions().filter(|provider| provider.is_cli).map(|provider| provider.kind);
    let kinds: Vec<&str> = built_in.chain(config.providers.keys().map(Kind::as_str)).collect();
    let mut clis: Vec<Cli> = std::thread::scope(|scope| {
        let examinations: Vec<_> =
            kinds.iter().map(|kind| scope.spawn(move || cli(kind, config, environment))).collect();
        examinations.into_iter().filter_map(|examination| examination.join().ok()).collect()
    });
    let programs = Vec::from_iter(kinds.iter().map(|kind| launching::program(config, kind).unwrap_or(kind)));
    let wrappers = environment.shell_wrappers(&programs, folder);
    for (cli, program) in clis.iter_mut().zip(programs) {
        cli.problems.extend(wrappers.iter().find(|(name, _)| *name == program).map(|(_, wrapper)| {
            format!("`{program}` is {wrapper} in your shell, which a launch bypasses; give a preset the same `command`, `env` or `arguments`")
        }));
    }
    let helper = environment.find(KEEP_AWAKE[0]).map(|path| path.display().to_string());
    let checks = vec![
        Check::new("notifications", notification::server().context("no desktop notification will show")),
        Check::new(
            "keep_awake",
            helper.with_context(|| format!("it needs `{}`, which is not installed", KEEP_AWAKE[0])),
        ),
    ];
    (clis, checks)
}

fn cli(kind: &str, config: &Config, environment: &Environment) -> Cli {
    let (provider, program) = (providers::of(kind), launching::program(config, kind).unwrap_or(kind));
    let (path, description) = (environment.find(program), provider.describe());
    let mut cli = Cli {
        kind: kind.into(),
        installed: path.is_some(),
        path: path.map(|path| path.display().to_string()),
        version: None,
        tested_version: description.tested_version,
        problems: Vec::new(),
    };
    if !cli.installed {
        cli.problems
            .push(format!("`{program}` is not installed, or not on PATH; {}", provider.how_to_install()));
    } else if description.is_cli {
        let number = |text: &str| Some(Regex::new(r"\d+\.\d+[\w.-]*").ok()?.find(text)?.as_str().to_owned());
        let printed = environment.output(program, &["--version"]);
        cli.version = printed.as_deref().ok().and_then(number);
        cli.problems.extend(match (printed, description.tested_version) {
            (Err(error), _) => Some(format!("{error:#}")),
            (_, None) => Some("No version of it has been tested".into()),
            (_, Some(tested)) if cli.version.as_deref() == Some(tested) => None,
            (_, Some(tested)) => {
                Some(format!("Only {tested} has been tested; if its events differ, a state may be missed"))
            }
        });
        cli.problems.extend(provider.shortcomings(environment));
    } else if let Some(custom) = config.custom_kind(kind).filter(|custom| custom.screen.idle.is_none()) {
        cli.problems.push(match custom.title.idle {
            Some(_) => "It has no `screen.idle` rule, so prompts wait until you have typed the first one in its pane",
            None => "It has no `idle` rule, so it gets prompts and tasks only if it reports through OSC 7501",
        }.into());
    }
    cli
}

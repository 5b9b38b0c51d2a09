//! The checks behind `bridgeview doctor`: installed CLIs, git, notifications, keep-awake and the configuration.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bridgeview_api::config::Config;
use bridgeview_api::payloads::{Check, Diagnosis, InstalledCli};
use bridgeview_api::{Home, Location, notification};
use bridgeview_providers::Environment;

use crate::agents::KEEP_AWAKE;

/// `environment` is what a launch in that folder would get. `check_config` adds the window's own checks.
pub fn diagnose(
    home: &Home,
    location: &Location,
    environment: &Environment,
    check_config: impl FnOnce(&Config) -> Result<()>,
) -> Diagnosis {
    let loaded = Config::load(home.config());
    let config = &loaded.as_ref().cloned().unwrap_or_default();
    let folder = Path::new(&location.folder);
    let (kinds, programs): (Vec<_>, Vec<_>) =
        config.registry.descriptions().filter_map(|kind| Some((kind.kind, kind.program?))).unzip();
    let mut clis: Vec<InstalledCli> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            kinds.iter().map(|kind| scope.spawn(move || cli(kind, config, environment))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    let wrappers = environment.shell_wrappers(&programs, folder);
    for (cli, program) in clis.iter_mut().zip(programs) {
        cli.problems.extend(wrappers.iter().find(|(name, _)| *name == program).map(|(_, wrapper)| {
            format!("`{program}` is {wrapper} in your shell, which a launch bypasses; give a preset the same `command`, `env` or `arguments`")
        }));
    }
    let helper = environment.find(KEEP_AWAKE[0]).map(|path| path.display().to_string());
    let checks = vec![
        Check::new("git", git_version(environment)),
        Check::new("notifications", notification::server().context("no desktop notification will show")),
        Check::new(
            "keep_awake",
            helper.with_context(|| format!("it needs `{}`, which is not installed", KEEP_AWAKE[0])),
        ),
        Check::new(
            "config",
            loaded.and_then(|config| {
                check_config(&config)?;
                config.for_project(&location.project, None)?;
                let note = if home.config().exists() { "" } else { " does not exist, so the defaults apply" };
                Ok(format!("{}{note}", home.config().display()))
            }),
        ),
    ];
    Diagnosis { providers: clis, checks }
}

/// Merging needs `git merge-tree --write-tree`.
fn git_version(environment: &Environment) -> Result<String> {
    let version =
        environment.version_of(&["git".into()], Path::new("/"))?.context("git printed no version")?;
    let numbers = version.split('.').map_while(|part| part.parse::<u32>().ok());
    ensure!(numbers.ge([2, 38]), "{version} is too old: merging needs git 2.38 or later");
    Ok(version)
}

fn cli(kind: &str, config: &Config, environment: &Environment) -> InstalledCli {
    let provider = config.registry.get(kind);
    let program = provider.describe().program.unwrap_or(kind);
    let path = environment.find(program);
    let description = provider.describe();
    let mut cli = InstalledCli {
        kind: kind.into(),
        installed: path.is_some(),
        path: path.map(|path| path.display().to_string()),
        version: None,
        tested_version: description.tested_version_for(None).map(Into::into),
        problems: Vec::new(),
    };
    if !cli.installed {
        cli.problems
            .push(format!("`{program}` is not installed, or not on PATH; {}", provider.how_to_install()));
    } else if description.has_version() {
        let version = environment.version_of(&[program.into()], Path::new("/"));
        cli.version = version.as_ref().ok().cloned().flatten();
        let tested = description.tested_version_for(cli.version.as_deref());
        cli.tested_version = tested.map(Into::into);
        cli.problems.extend(match (version, tested) {
            (Err(error), _) => Some(format!("{error:#}")),
            (_, None) => Some("No version of it has been tested".into()),
            (_, Some(tested)) if cli.version.as_deref() == Some(tested) => None,
            (_, Some(tested)) => {
                Some(format!("Only {tested} has been tested; if its events differ, a state may be missed"))
            }
        });
        cli.problems.extend(provider.cli().into_iter().flat_map(|cli| cli.known_problems(environment)));
    } else if let Some(custom) = config.registry.custom(kind).filter(|custom| custom.screen.idle.is_none()) {
        cli.problems.push(match custom.title.idle {
            Some(_) => "It has no `screen.idle` rule, so prompts wait until you have typed the first one in its pane",
            None => "It has no `idle` rule, so it gets prompts and tasks only if it reports through OSC 7501",
        }.into());
    }
    cli
}

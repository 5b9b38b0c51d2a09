//! Keeps an agent on the account and the CLI home of its first launch, without storing a secret.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use bridgeview_api::config::{Config, Preset};
use bridgeview_providers::{Cli, Environment, Registry, SessionStore};
use bridgeview_store::{Account, AgentRecord};
use sha2::{Digest, Sha256};

/// Records the account of `environment`, with the preset's variables laid over it.
pub fn choose(
    agent: &mut AgentRecord,
    preset: Option<&str>,
    config: &Config,
    environment: &Environment,
) -> Result<()> {
    let preset = preset.map(|label| config.find_preset(label)).transpose()?;
    let with_preset = with_preset(environment.clone(), preset);
    let path = |name: &&str| Some((name.to_string(), with_preset.get(name)?.to_str()?.to_owned()));
    let cli = config.registry.get(&agent.kind).cli();
    let mut account = Account {
        preset: preset.and_then(|preset| preset.label.clone()),
        homes: home_variables(cli).iter().filter_map(path).collect(),
        ..Account::default()
    };
    record_credentials(&mut account, cli, preset, &with_preset);
    agent.details.account = Some(account);
    Ok(())
}

/// Takes the credentials of `environment` for the agent's own. Its home stays, since its session is there.
pub fn switch(agent: &mut AgentRecord, config: &Config, environment: &Environment) {
    let preset = preset(agent, config).ok().flatten();
    let cli = config.registry.get(&agent.kind).cli();
    let environment = &with_homes_of(cli, agent, with_preset(environment.clone(), preset));
    let Some(account) = &mut agent.details.account else { return };
    account.preset = preset.and_then(|preset| preset.label.clone());
    record_credentials(account, cli, preset, environment);
}

/// The environment for its next launch. It fails if that would be under another account.
pub fn restore(agent: &mut AgentRecord, config: &Config, environment: &Environment) -> Result<Environment> {
    if agent.details.account.is_none() {
        choose(agent, None, config, environment)?;
    }
    let preset = preset(agent, config)?;
    let cli = config.registry.get(&agent.kind).cli();
    let mut environment = with_homes_of(cli, agent, with_preset(environment.clone(), preset));
    let Some(account) = &mut agent.details.account else { return Ok(environment) };
    for variable in &credentials(cli, preset, &environment) {
        let difference = match (account.checksums.get(variable), environment.get(variable)) {
            (Some(_), None) => "is not set here",
            (Some(recorded), Some(value)) if !has_checksum(value, recorded) => "has another value here",
            // Until it has had a reply, the user may be supplying a key that it lacked.
            (None, Some(_)) if agent.life.last_message.is_some() => {
                environment.remove(variable);
                continue;
            }
            _ => continue,
        };
        bail!(
            "{name} was started with {variable}, which {difference}, so it would use another account. Set it as it was, or go on with `bridgeview resume {name} --force`",
            name = agent.name
        );
    }
    record_credentials(account, cli, preset, &environment);
    Ok(environment)
}

/// The variables of `environment` that have the very values which the agent's account was recorded with.
pub fn own_credentials(agent: &AgentRecord, environment: &Environment) -> Environment {
    let checksums = agent.details.account.iter().flat_map(|account| &account.checksums);
    let own = checksums.filter_map(|(name, recorded)| {
        Some((name.into(), environment.get(name).filter(|value| has_checksum(value, recorded))?.to_owned()))
    });
    Vec::from_iter(own).into()
}

pub fn preset<'a>(agent: &AgentRecord, config: &'a Config) -> Result<Option<&'a Preset>> {
    let label = agent.details.account.as_ref().and_then(|account| account.preset.as_ref());
    label.map(|label| config.find_preset(label)).transpose().with_context(|| {
        format!(
            "{0} needs its preset; put that back, or go on with `bridgeview resume {0} --force`",
            agent.name
        )
    })
}

/// The stores of sessions that presets have of their own, each with its preset's label.
pub fn preset_stores<'a>(config: &'a Config, environment: &Environment) -> Vec<(&'a str, SessionStore)> {
    let usual = SessionStore::all(environment);
    let own_source = |preset: &'a Preset| {
        let mut sources = SessionStore::all(&with_preset(environment.clone(), Some(preset))).into_iter();
        let own = sources.find(|source| source.kind == preset.kind.as_str() && !usual.contains(source))?;
        Some((preset.label.as_deref()?, own))
    };
    config.all_presets().filter_map(own_source).collect()
}

/// Points the agent's CLI at the folders that it was launched with.
pub fn with_homes(agent: &AgentRecord, environment: Environment) -> Environment {
    with_homes_of(Registry::built_in().get(&agent.kind).cli(), agent, environment)
}

/// For a launch, `cli` comes from the configuration, where a kind of the user's may replace a built-in one.
fn with_homes_of(cli: Option<&dyn Cli>, agent: &AgentRecord, mut environment: Environment) -> Environment {
    if let Some(account) = &agent.details.account {
        home_variables(cli).iter().for_each(|name| environment.remove(name));
        account.homes.iter().for_each(|(name, path)| environment.set(name, path));
    }
    environment
}

fn home_variables(cli: Option<&dyn Cli>) -> &'static [&'static str] {
    cli.map_or(&[], |cli| cli.home_variables())
}

fn with_preset(mut environment: Environment, preset: Option<&Preset>) -> Environment {
    for (name, value) in preset.iter().flat_map(|preset| &preset.env) {
        match value.as_str() {
            "" => environment.remove(name),
            path if path.starts_with("~/") => environment.set(name, bridgeview_api::expand_home(path)),
            value => environment.set(name, value),
        }
    }
    environment
}

/// Those that the preset sets come from the configuration at each launch, so they need no record.
fn credentials(cli: Option<&dyn Cli>, preset: Option<&Preset>, environment: &Environment) -> Vec<String> {
    let mut all = cli.map(|cli| cli.account_variables(environment)).unwrap_or_default();
    all.retain(|name| preset.is_none_or(|preset| !preset.env.contains_key(name)));
    all
}

fn record_credentials(
    account: &mut Account,
    cli: Option<&dyn Cli>,
    preset: Option<&Preset>,
    environment: &Environment,
) {
    let salt = format!("{:.8}", uuid::Uuid::new_v4().simple().to_string());
    let entry = |name: &String| Some((name.clone(), checksum(environment.get(name)?, &salt)));
    account.checksums = BTreeMap::from_iter(credentials(cli, preset, environment).iter().filter_map(entry));
}

/// 32 bits tell two keys apart, and are far too few to recover one.
fn checksum(value: &std::ffi::OsStr, salt: &str) -> String {
    let digest = Sha256::new().chain_update(salt).chain_update(value.as_encoded_bytes()).finalize();
    format!("{salt}:{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

fn has_checksum(value: &std::ffi::OsStr, recorded: &str) -> bool {
    recorded.split_once(':').is_some_and(|(salt, _)| checksum(value, salt) == recorded)
}

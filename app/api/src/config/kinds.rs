//! Kinds of agent that the user defines, and presets of any kind.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bridgeview_providers::custom::{CustomKind, Words};
use bridgeview_providers::{Registry, default_kind};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::Config;

/// The name of a kind in lower case, with its position in the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Spanned<String>")]
pub struct Kind(Spanned<String>);

impl From<Spanned<String>> for Kind {
    fn from(written: Spanned<String>) -> Self {
        Self(Spanned::new(written.span(), written.get_ref().trim().to_lowercase()))
    }
}

impl Kind {
    pub fn as_str(&self) -> &str {
        self.0.get_ref()
    }
}

/// Rejects names that differ only in case. In a plain map, the later one would silently replace the earlier.
pub(super) fn distinct_kinds<'de, D: Deserializer<'de>>(
    source: D,
) -> Result<BTreeMap<Kind, CustomKind>, D::Error> {
    let mut kinds = BTreeMap::new();
    for (written, custom) in BTreeMap::<Spanned<String>, CustomKind>::deserialize(source)? {
        if kinds.insert(Kind::from(written.clone()), custom).is_some() {
            return Err(D::Error::custom(format!(
                "{} is there twice; letter case makes no difference",
                written.get_ref()
            )));
        }
    }
    Ok(kinds)
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub kind: Kind,
    pub model: Option<String>,
    pub arguments: Vec<String>,
    pub label: Option<String>,
    /// An empty value removes the variable.
    pub env: BTreeMap<String, String>,
    /// The command to run in place of the kind's program.
    pub command: Option<Words>,
}

impl Default for Preset {
    fn default() -> Self {
        let kind = Kind(Spanned::new(0..0, default_kind().into()));
        Self { kind, model: None, arguments: Vec::new(), label: None, env: BTreeMap::new(), command: None }
    }
}

impl Preset {
    /// Whether a launch needs the preset itself, beyond its kind and its arguments.
    fn is_needed_at_launch(&self) -> bool {
        !self.env.is_empty() || self.command.is_some()
    }

    fn has_label(&self, label: &str) -> bool {
        self.label.as_ref().is_some_and(|own| own.trim().to_lowercase() == label.trim().to_lowercase())
    }

    pub fn all_arguments(&self) -> Vec<String> {
        let model = self.model.iter().flat_map(|model| ["--model".into(), model.clone()]);
        self.arguments.iter().cloned().chain(model).collect()
    }
}

/// A kind or a preset that a menu offers to start.
#[derive(Clone, Debug, PartialEq)]
pub struct Launcher {
    pub kind: String,
    pub takes_prompts: bool,
    needs_command: bool,
    pub arguments: Vec<String>,
    /// The label of its preset, if that has variables or a command.
    pub preset: Option<String>,
    pub label: String,
}

impl Launcher {
    pub fn lacks_command(&self) -> bool {
        self.needs_command && self.arguments.is_empty()
    }
}

impl Config {
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.registry.all().map(|provider| provider.kind())
    }

    /// Returns the canonical spelling of the kind.
    pub fn find_kind(&self, written: &str) -> Result<&str> {
        self.kinds().find(|kind| *kind == written.trim().to_lowercase()).with_context(|| {
            let kinds = self.kinds().collect::<Vec<_>>().join(", ");
            let labels = Vec::from_iter(self.all_presets().filter_map(|preset| preset.label.as_deref()));
            let presets = match labels[..] {
                [] => String::new(),
                _ => format!(". `spawn`, `continue` and `auto` also take the presets {labels:?}"),
            };
            format!("there is no kind of agent {written:?}; the kinds are {kinds}{presets}")
        })
    }

    pub fn all_presets(&self) -> impl Iterator<Item = &Preset> {
        std::iter::once(&self.agent).chain(self.presets.iter().map(Spanned::get_ref))
    }

    pub(super) fn find_kind_error(&self) -> Option<(usize, String)> {
        let clash = self.providers.keys().find(|kind| Registry::is_reserved(kind.as_str())).map(|kind| {
            (kind.0.span().start, format!("{} is built in; give yours another name", kind.as_str()))
        });
        let clash = clash.or_else(|| {
            self.providers.iter().find_map(|(kind, custom)| Some((kind.0.span().start, custom.find_error()?)))
        });
        let rule_kinds = self.rules.iter().filter_map(|rule| rule.get_ref().kind.as_ref());
        let mut used =
            self.all_presets().map(|preset| &preset.kind).chain(rule_kinds).chain(self.workflow.kinds());
        clash
            .or_else(|| {
                used.find_map(|kind| {
                    Some((kind.0.span().start, self.find_kind(kind.as_str()).err()?.to_string()))
                })
            })
            .or_else(|| {
                let offset_of = |preset: &Preset| preset.kind.0.span().start;
                let presets = self.presets.iter().map(|preset| (preset.span().start, preset.get_ref()));
                std::iter::once((offset_of(&self.agent), &self.agent))
                    .chain(presets)
                    .find_map(|(offset, preset)| Some((offset, self.find_preset_error(preset)?)))
            })
    }

    fn find_preset_error(&self, preset: &Preset) -> Option<String> {
        let is_unique = |label: &String| {
            self.find_kind(label).ok().is_none_or(|kind| self.registry.is_replaceable(kind))
                && self.all_presets().filter(|other| other.has_label(label)).count() == 1
        };
        if let Some(name) = preset.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            Some(format!("{name:?} cannot be the name of a variable"))
        } else if preset.command.is_some() && !self.registry.describe(preset.kind.as_str()).is_cli {
            Some(format!(
                "`command` replaces the program of a built-in CLI, which {} is not",
                preset.kind.as_str()
            ))
        } else if preset.is_needed_at_launch() && !preset.label.as_ref().is_some_and(is_unique) {
            Some("a preset with `env` or `command` needs a label that no other preset or kind has, for a resume to find it".into())
        } else {
            None
        }
    }

    pub fn find_preset(&self, label: &str) -> Result<&Preset> {
        self.all_presets()
            .find(|preset| preset.has_label(label))
            .with_context(|| format!("there is no preset {label:?}"))
    }

    /// Finds a launcher by a kind's name or a preset's label. `arguments` are appended to the preset's.
    pub fn find_launcher(&self, name: &str, arguments: Vec<String>) -> Result<Launcher> {
        let mut launcher = match (self.find_kind(name), self.find_preset(name)) {
            (Err(_), Ok(preset)) => self.launcher_of(preset),
            (Ok(kind), Ok(preset)) if self.registry.is_replaceable(kind) => self.launcher_of(preset),
            (kind, _) => self.plain_launcher(kind?, Vec::new()),
        };
        launcher.arguments.extend(arguments);
        Ok(launcher)
    }

    pub fn launcher_of(&self, preset: &Preset) -> Launcher {
        let plain = self.plain_launcher(preset.kind.as_str(), preset.all_arguments());
        Launcher {
            label: preset.label.clone().unwrap_or(plain.label),
            preset: preset.label.clone().filter(|_| preset.is_needed_at_launch()),
            ..plain
        }
    }

    fn plain_launcher(&self, kind: &str, arguments: Vec<String>) -> Launcher {
        let mut label = self.label(kind, &arguments).to_owned();
        if !arguments.is_empty() && label == self.label(kind, &[]) {
            label = format!("{label} {}", arguments.join(" "));
        }
        let provider = self.registry.describe(kind);
        Launcher {
            kind: kind.into(),
            takes_prompts: provider.takes_prompts,
            needs_command: provider.needs_command,
            arguments,
            preset: None,
            label,
        }
    }

    /// What to call an agent of this kind that was started with these arguments.
    pub fn label<'a>(&'a self, kind: &'a str, arguments: &[String]) -> &'a str {
        let is_match = |preset: &&Preset| {
            preset.kind.as_str() == kind
                && preset.all_arguments() == arguments
                && !preset.is_needed_at_launch()
        };
        let preset_label = self.all_presets().filter(is_match).find_map(|preset| preset.label.as_deref());
        preset_label.or_else(|| Some(self.registry.find(kind)?.describe().label)).unwrap_or(kind)
    }

    /// Lists the default launcher first, then the presets, then each kind with no arguments.
    pub fn launchers(&self) -> Vec<Launcher> {
        let presets = self.all_presets().map(|preset| self.launcher_of(preset));
        let mut launchers: Vec<Launcher> = Vec::new();
        for launcher in presets.chain(self.kinds().map(|kind| self.plain_launcher(kind, Vec::new()))) {
            if !launchers.contains(&launcher) {
                launchers.push(launcher);
            }
        }
        launchers
    }
}

//! Kinds of agent that the user defines, and presets of any kind.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bridgeview_terminal::input::KeyPress;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::{Config, Expression};
use crate::providers::{self, Description};

/// In lower case, with its place in the file.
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

/// A map would let the later of two spellings of one name win unseen.
pub(super) fn distinct<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<Kind, CustomKind>, D::Error> {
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
    /// Runs in place of the kind's program.
    pub command: Option<Words>,
}

impl Default for Preset {
    fn default() -> Self {
        let kind = Kind(Spanned::new(0..0, providers::default_kind().into()));
        Self { kind, model: None, arguments: Vec::new(), label: None, env: BTreeMap::new(), command: None }
    }
}

impl Preset {
    /// Whether a launch needs more of it than its kind and its arguments.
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CustomKind {
    pub command: Words,
    pub resume: Option<Words>,
    pub label: Option<String>,
    pub memory_mb: Option<u64>,
    #[serde(default, deserialize_with = "key_press")]
    pub interrupt_key: Option<KeyPress>,
    #[serde(default)]
    pub screen: Signs,
    #[serde(default)]
    pub title: Signs,
}

fn key_press<'de, D: Deserializer<'de>>(source: D) -> Result<Option<KeyPress>, D::Error> {
    String::deserialize(source)?.parse().map(Some).map_err(D::Error::custom)
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Signs {
    pub idle: Option<Expression>,
    pub working: Option<Expression>,
    pub blocked: Option<Expression>,
}

/// A command, written as a list or as one line with a shell's quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct Words(pub Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a command is a text or a list of texts")]
        enum Written {
            Line(String),
            List(Vec<String>),
        }
        let words = match Written::deserialize(source)? {
            Written::Line(line) => {
                shlex::split(&line).ok_or_else(|| D::Error::custom("a quote is not closed"))?
            }
            Written::List(words) => words,
        };
        if words.is_empty() { Err(D::Error::custom("the command is empty")) } else { Ok(Self(words)) }
    }
}

/// Something that a menu offers to start.
#[derive(Clone, Debug, PartialEq)]
pub struct Launcher {
    pub kind: String,
    pub provider: Description,
    pub arguments: Vec<String>,
    /// The label of its preset, if that has variables or a command.
    pub preset: Option<String>,
    pub label: String,
}

impl Launcher {
    pub fn lacks_command(&self) -> bool {
        self.provider.needs_command && self.arguments.is_empty()
    }
}

impl Config {
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &str> {
        providers::ALL.iter().map(|provider| provider.kind()).chain(self.providers.keys().map(Kind::as_str))
    }

    /// The kind's own spelling.
    pub(crate) fn find_kind(&self, written: &str) -> Result<&str> {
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

    pub(crate) fn custom_kind(&self, kind: &str) -> Option<&CustomKind> {
        self.providers.iter().find(|(name, _)| name.as_str() == kind).map(|(_, custom)| custom)
    }

    pub(crate) fn all_presets(&self) -> impl Iterator<Item = &Preset> {
        std::iter::once(&self.agent).chain(self.presets.iter().map(Spanned::get_ref))
    }

    pub(super) fn fault_in_kinds(&self) -> Option<(usize, String)> {
        let is_built_in = |kind: &&Kind| providers::describe(kind.as_str()).kind == kind.as_str();
        let clash = self.providers.keys().find(is_built_in).map(|kind| {
            (kind.0.span().start, format!("{} is built in; give yours another name", kind.as_str()))
        });
        let of_rules = self.rules.iter().filter_map(|rule| rule.get_ref().kind.as_ref());
        let mut used =
            self.all_presets().map(|preset| &preset.kind).chain(of_rules).chain(self.workflow.kinds());
        clash
            .or_else(|| {
                used.find_map(|kind| {
                    Some((kind.0.span().start, self.find_kind(kind.as_str()).err()?.to_string()))
                })
            })
            .or_else(|| {
                let place = |preset: &Preset| preset.kind.0.span().start;
                let presets = self.presets.iter().map(|preset| (preset.span().start, preset.get_ref()));
                std::iter::once((place(&self.agent), &self.agent))
                    .chain(presets)
                    .find_map(|(offset, preset)| Some((offset, self.fault_in_preset(preset)?)))
            })
    }

    fn fault_in_preset(&self, preset: &Preset) -> Option<String> {
        let is_unique = |label: &String| {
            self.find_kind(label).is_err()
                && self.all_presets().filter(|other| other.has_label(label)).count() == 1
        };
        if let Some(name) = preset.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            Some(format!("{name:?} cannot be the name of a variable"))
        } else if preset.command.is_some() && !providers::describe(preset.kind.as_str()).is_cli {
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

    pub(crate) fn find_preset(&self, label: &str) -> Result<&Preset> {
        self.all_presets()
            .find(|preset| preset.has_label(label))
            .with_context(|| format!("there is no preset {label:?}"))
    }

    /// By a kind's name or a preset's label. `arguments` follow a preset's own.
    pub fn find_launcher(&self, name: &str, arguments: Vec<String>) -> Result<Launcher> {
        let mut launcher = match (self.find_kind(name), self.find_preset(name)) {
            (Err(_), Ok(preset)) => self.launcher_of(preset),
            (kind, _) => self.plain_launcher(kind?, Vec::new()),
        };
        launcher.arguments.extend(arguments);
        Ok(launcher)
    }

    pub(crate) fn launcher_of(&self, preset: &Preset) -> Launcher {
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
        Launcher { kind: kind.into(), provider: providers::describe(kind), arguments, preset: None, label }
    }

    /// What to call an agent of this kind that was started with these arguments.
    pub fn label<'a>(&'a self, kind: &'a str, arguments: &[String]) -> &'a str {
        let is_its_preset = |preset: &&Preset| {
            preset.kind.as_str() == kind
                && preset.all_arguments() == arguments
                && !preset.is_needed_at_launch()
        };
        let of_preset = self.all_presets().filter(is_its_preset).find_map(|preset| preset.label.as_deref());
        let provider = providers::describe(kind);
        let of_kind = || self.custom_kind(kind)?.label.as_deref();
        of_preset.or_else(of_kind).unwrap_or(if provider.kind == kind { provider.label } else { kind })
    }

    /// The default first, then the presets, then each kind as it comes.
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

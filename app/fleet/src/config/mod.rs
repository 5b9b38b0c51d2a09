//! `config.toml`, and the few settings that a project may override.

mod kinds;
mod rules;
mod workflow;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bridgeview_assets::{DARK, LIGHT, Theme};
use bridgeview_terminal::holder::Pattern;
use bridgeview_terminal::screen::Palette;
use regex::Regex;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

pub use self::kinds::Launcher;
pub(crate) use self::kinds::{CustomKind, Kind, Preset};
pub(crate) use self::rules::{Action, Rule};
pub(crate) use self::workflow::Workflow;

/// What the user is asked to trust when a trusted workflow has been taken out.
const NO_WORKFLOW: &str = "# The [workflow] that you trusted has been removed or emptied.\n# Its check and its rules no longer apply.\n";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// What the window starts when it is not told what to start.
    pub(crate) agent: Preset,
    pub(crate) presets: Vec<Spanned<Preset>>,
    #[serde(deserialize_with = "kinds::distinct")]
    pub(crate) providers: BTreeMap<Kind, CustomKind>,
    pub(crate) rules: Vec<Spanned<Rule>>,
    pub notifications: Notifications,
    pub(crate) runs: Runs,
    pub(crate) supervisor: Supervision,
    pub terminal: Terminal,
    pub window: Window,
    pub(crate) workflow: Workflow,
    /// The project's own `[workflow]`, as text, while it waits for the user's trust.
    #[serde(skip)]
    pub(crate) untrusted: Option<String>,
    /// The window checks these, because it owns the list of actions.
    #[serde(rename = "keys")]
    spanned_keys: BTreeMap<String, Spanned<String>>,
    #[serde(skip)]
    pub keys: Vec<KeySetting>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeySetting {
    pub action: String,
    pub chord: String,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notifications {
    pub desktop: bool,
    pub sound: bool,
}

impl Default for Notifications {
    fn default() -> Self {
        Self { desktop: true, sound: false }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Supervision {
    #[serde(deserialize_with = "seconds")]
    pub silent_after: Duration,
    pub keep_awake: bool,
}

impl Default for Supervision {
    fn default() -> Self {
        Self { silent_after: Duration::from_secs(600), keep_awake: false }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Runs {
    #[serde(deserialize_with = "whole::<_, _, 64>")]
    pub at_once: u32,
    /// In seconds.
    #[serde(deserialize_with = "whole::<_, _, { crate::runs::LONGEST_TIMEOUT as u32 }>")]
    pub timeout: u64,
}

impl Default for Runs {
    fn default() -> Self {
        Self { at_once: 4, timeout: 600 }
    }
}

/// A regular expression in which `^` and `$` match at each line.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Expression(pub Regex);

impl TryFrom<String> for Expression {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Pattern::compile(&text).map(Self)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Terminal {
    /// The name of an installed family.
    pub font: Option<String>,
    #[serde(deserialize_with = "within::<_, 6, 72>")]
    pub font_size: f32,
    #[serde(deserialize_with = "scrollback")]
    pub scrollback: usize,
    pub option_as_alt: bool,
}

impl Default for Terminal {
    fn default() -> Self {
        Self { font: None, font_size: 12.0, scrollback: 5000, option_as_alt: false }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Window {
    #[serde(deserialize_with = "theme")]
    pub theme: &'static Theme,
    #[serde(deserialize_with = "within::<_, 20, 300>")]
    pub min_pane_columns: f32,
}

impl Default for Window {
    fn default() -> Self {
        Self { theme: &DARK, min_pane_columns: 60.0 }
    }
}

/// `.bridgeview/config.toml` comes with a repository, so its workflow counts only once it is trusted.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProjectConfig {
    terminal: ProjectTerminal,
    workflow: Workflow,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProjectTerminal {
    scrollback: Option<Scrollback>,
}

#[derive(Deserialize)]
struct Scrollback(#[serde(deserialize_with = "scrollback")] usize);

impl Config {
    /// A missing file gives the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        let (mut config, text) = read::<Self>(path)?;
        let setting = |(action, chord): (String, Spanned<String>)| KeySetting {
            action,
            line: line_at(&text, chord.span().start),
            chord: chord.into_inner(),
        };
        if let Some((offset, cause)) = config.fault_in_kinds().or_else(|| config.fault_in_rules()) {
            bail!("{}, line {}: {cause}", path.display(), line_at(&text, offset));
        }
        config.keys = std::mem::take(&mut config.spanned_keys).into_iter().map(setting).collect();
        Ok(config)
    }

    /// `trusted` is what `untrusted` was when the user agreed to it.
    pub fn for_project(mut self, project: &str, trusted: Option<&str>) -> Result<Self> {
        let file = bridgeview_git::main_checkout(project.as_ref()).join(".bridgeview/config.toml");
        let (overrides, text) = read::<ProjectConfig>(&file)?;
        let mut table: toml::Table = toml::from_str(&text)?;
        table.retain(|name, _| name == "workflow");
        let is_empty = overrides.workflow == Workflow::default();
        let text = if is_empty { NO_WORKFLOW.into() } else { toml::to_string(&table)? };
        if trusted.unwrap_or(NO_WORKFLOW) == text {
            self.workflow = overrides.workflow.over(self.workflow);
        } else {
            self.untrusted = Some(text);
        }
        if let Some(Scrollback(lines)) = overrides.terminal.scrollback {
            self.terminal.scrollback = lines;
        }
        Ok(self)
    }

    pub fn palette(&self) -> Palette {
        palette_of(self.window.theme)
    }
}

pub fn palette_of(theme: &Theme) -> Palette {
    Palette { foreground: theme.text, background: theme.pane, named: theme.ansi }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// For serde's own.
const PLAIN_WORDS: [(&str, &str); 7] = [
    ("map, expected a sequence", "table, expected a list; write its heading in [[double brackets]]"),
    ("expected a sequence", "expected a list"),
    ("expected usize", "expected a whole number"),
    ("expected u32", "expected a whole number"),
    ("expected u8", "expected a whole number"),
    ("expected f32", "expected a number"),
    ("expected f64", "expected a number"),
];

fn read<T: DeserializeOwned>(path: &Path) -> Result<(T, String)> {
    let text = match crate::text::read_small(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        other => other.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let value = toml::from_str(&text).map_err(|error| {
        let line = line_at(&text, error.span().map_or(0, |span| span.start));
        let cause = PLAIN_WORDS
            .iter()
            .fold(error.message().trim().to_owned(), |cause, (term, plain)| cause.replace(term, plain));
        anyhow!("{}, line {line}: {cause}", path.display())
    })?;
    Ok((value, text))
}

fn in_range<T: PartialOrd + std::fmt::Display, E: Error>(value: T, range: RangeInclusive<T>) -> Result<T, E> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(E::custom(format!("{value} is not between {} and {}", range.start(), range.end())))
    }
}

fn within<'de, D: Deserializer<'de>, const LEAST: u16, const MOST: u16>(source: D) -> Result<f32, D::Error> {
    in_range(f32::deserialize(source)?, LEAST.into()..=MOST.into())
}

fn whole<'de, D: Deserializer<'de>, T: From<u32>, const MOST: u32>(source: D) -> Result<T, D::Error> {
    in_range(u32::deserialize(source)?, 1..=MOST).map(T::from)
}

fn scrollback<'de, D: Deserializer<'de>>(source: D) -> Result<usize, D::Error> {
    in_range(usize::deserialize(source)?, 0..=100_000)
}

fn seconds<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    in_range(f64::deserialize(source)?, 0.0..=604_800.0).map(Duration::from_secs_f64)
}

fn theme<'de, D: Deserializer<'de>>(source: D) -> Result<&'static Theme, D::Error> {
    one_of(&String::deserialize(source)?, [("dark", &DARK), ("light", &LIGHT)]).map_err(D::Error::custom)
}

fn one_of<T>(written: &str, choices: [(&str, T); 2]) -> Result<T, String> {
    let (wanted, [(first, _), (second, _)]) =
        (written.trim().to_lowercase().replace(['-', ' '], "_"), &choices);
    let mistake = format!("it is {first:?} or {second:?}, not {written:?}");
    choices.into_iter().find_map(|(word, choice)| (word == wanted).then_some(choice)).ok_or(mistake)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Config::load(file.path())
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let clean =
            load("[window]\ntheme = \"light\"\n[terminal]\nfont_size = 15\n[agent]\nkind = \"shell\"\n[workflow]\nfinish = 'pull_request'")
                .unwrap();
        assert_eq!((clean.window.theme, clean.terminal.font_size), (&LIGHT, 15.0));
        let saved = "\u{feff}[window]\r\ntheme = \"Light\"\r\n\r\n[terminal]\r\nfont_size = 15.0\r\n[agent]\r\nkind = \"Shell\"\r\n[workflow]\r\nfinish = 'Pull-Request'";
        assert_eq!(load(saved).unwrap(), clean);
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("[window]\n\ntheme = \"blue\"", "line 3: it is \"dark\" or \"light\", not \"blue\""),
            ("[terminal]\nfont_sise = 3", "line 2: unknown field `font_sise`"),
            ("[terminal]\nfont_size = 300", "line 2: 300 is not between 6 and 72"),
            ("[agent]\nkind = \"emacs\"", "line 2: there is no kind of agent"),
            ("[[presets]]\nlabel = 'A'\nkind = 'aider'", "line 3: there is no kind of agent"),
            ("\n[providers.Claude]\ncommand = 'x'", "line 2: claude is built in"),
            ("[providers.aider]\ncommand = []", "line 2: the command is empty"),
            ("[providers.aider]\ncommand = 'aider'\nscreen.idle = '(>'", "line 3: regex parse error"),
            ("\n[[rules]]\nname = 'a'\nretry = true", "line 2: the rule \"a\" needs a condition"),
            ("[[rules]]\nname = 'a'\nstage = 'idle'", "line 1: the rule \"a\" needs one of"),
            ("[[rules]]\nname = 'a'\nstage = 'idle'\nretry = true", "only with `error`"),
            ("[[rules]]\nname = 'a'\nstage = 'asleep'", "line 3: \"asleep\" is not one of"),
            ("[terminal]\nscrollback = '9'", "expected a whole number"),
            ("[presets]\nkind = 'shell'", "[[double brackets]]"),
            ("[providers.a]\ncommand = 'a'\n[providers.A]\ncommand = 'b'", "a is there twice"),
            ("[[workflow.approve]]\npriorities = [1, 5]", "line 2: 5 is not between 0 and 4"),
            ("[providers.a]\ncommand = 'a'\ninterrupt_key = 'Escp'", "line 3: there is no key"),
            ("\n[[presets]]\nenv.A = 'b'", "line 2: a preset with `env` or `command` needs a label"),
            ("[[presets]]\nlabel = 'Codex'\ncommand = 'x'", "needs a label that no other"),
            ("[[presets]]\nlabel = 'A'\nkind = 'shell'\ncommand = 'x'", "which shell is not"),
            ("[[presets]]\nlabel = 'A'\nenv.'A=B' = 'x'", "cannot be the name of a variable"),
            ("# fine\n[window\n", "line 2: "),
        ] {
            let message = load(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}

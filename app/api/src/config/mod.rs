//! `config.toml`, and the few settings that a project may override.

mod edit;
mod kinds;
mod rules;
mod theme;
mod workflow;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bridgeview_assets::{DARK, LIGHT, Theme};
use bridgeview_providers::custom::{CustomKind, Expression, Words};
use bridgeview_providers::{Registry, real_path};
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

pub use self::edit::{Setting, SettingValue};
pub use self::kinds::{Kind, Launcher, Preset};
pub use self::rules::{Action, Rule};
pub use self::theme::{ThemeChoice, palette_of};
pub use self::workflow::{Commits, Finish, Workflow};

pub const MAX_RUN_SECONDS: u64 = 86_400;
const AUTO_SLEEP_DELAY: Duration = Duration::from_secs(600);
/// The text that the user is asked to trust after a trusted workflow has been removed.
const NO_WORKFLOW: &str = "# The [workflow] that you trusted has been removed or emptied.\n# Its check and its rules no longer apply.\n";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The agent that the window starts by default.
    pub agent: Preset,
    pub presets: Vec<Spanned<Preset>>,
    #[serde(deserialize_with = "kinds::distinct_kinds")]
    providers: BTreeMap<Kind, CustomKind>,
    /// The built-in kinds and those of `providers`.
    #[serde(skip)]
    pub registry: Registry,
    pub rules: Vec<Spanned<Rule>>,
    pub notifications: Notifications,
    pub runs: Runs,
    pub supervisor: Supervision,
    pub terminal: Terminal,
    pub usage: UsageLimits,
    pub window: Window,
    pub workflow: Workflow,
    /// The project's own `[workflow]`, as text, while it waits for the user's trust.
    #[serde(skip)]
    pub untrusted: Option<String>,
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
    pub command: Option<Words>,
    #[serde(deserialize_with = "command_timeout")]
    pub command_timeout: Duration,
    /// The command gets what each request says.
    pub include_text: bool,
}

impl Default for Notifications {
    fn default() -> Self {
        Self {
            desktop: true,
            sound: false,
            command: None,
            command_timeout: Duration::from_secs(30),
            include_text: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Supervision {
    #[serde(deserialize_with = "seconds")]
    pub silent_after: Duration,
    pub keep_awake: bool,
    #[serde(deserialize_with = "optional_seconds")]
    pub sleep_after: Option<Duration>,
}

impl Default for Supervision {
    fn default() -> Self {
        Self { silent_after: Duration::from_secs(600), keep_awake: false, sleep_after: None }
    }
}

impl Supervision {
    /// How long an agent is idle before it sleeps. None if it never does.
    pub fn sleep_delay(&self, is_auto: bool) -> Option<Duration> {
        self.sleep_after.or(is_auto.then_some(AUTO_SLEEP_DELAY)).filter(|delay| !delay.is_zero())
    }
}

/// Auto mode starts no work beyond these.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UsageLimits {
    /// In per cent of any of an account's rate limits.
    #[serde(deserialize_with = "number_between::<_, 1, 100>")]
    pub max_quota: f32,
    /// In US dollars, for all projects together. Zero stands for none.
    #[serde(deserialize_with = "dollars")]
    pub daily_budget: f64,
}

impl Default for UsageLimits {
    fn default() -> Self {
        Self { max_quota: 90.0, daily_budget: 0.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runs {
    #[serde(deserialize_with = "integer_up_to::<_, _, 64>")]
    pub at_once: u32,
    /// In seconds.
    #[serde(deserialize_with = "integer_up_to::<_, _, { MAX_RUN_SECONDS as u32 }>")]
    pub timeout: u64,
}

impl Default for Runs {
    fn default() -> Self {
        Self { at_once: 4, timeout: 600 }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Terminal {
    /// The name of an installed font family.
    pub font: Option<String>,
    #[serde(deserialize_with = "number_between::<_, 6, 72>")]
    pub font_size: f32,
    #[serde(deserialize_with = "scrollback")]
    pub scrollback: usize,
    pub option_as_alt: bool,
    pub application_keypad: bool,
}

impl Default for Terminal {
    fn default() -> Self {
        Self {
            font: None,
            font_size: 12.0,
            scrollback: 20_000,
            option_as_alt: false,
            application_keypad: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Window {
    pub theme: ThemeChoice,
    /// What the theme's file holds. A broken one is no error in the configuration, as that would stop launches.
    #[serde(skip)]
    scheme: Option<Result<&'static Theme, String>>,
    /// The size of the whole interface, in per cent.
    #[serde(deserialize_with = "number_between::<_, 50, 300>")]
    pub zoom: f32,
    #[serde(deserialize_with = "number_between::<_, 20, 300>")]
    pub min_pane_columns: f32,
}

impl Default for Window {
    fn default() -> Self {
        Self { theme: ThemeChoice::Dark, scheme: None, zoom: 100.0, min_pane_columns: 48.0 }
    }
}

impl Window {
    pub fn resolve_theme(&self, is_system_light: bool) -> &'static Theme {
        match (&self.theme, &self.scheme) {
            (ThemeChoice::File(_), Some(Ok(theme))) => theme,
            (ThemeChoice::Light, _) => &LIGHT,
            (ThemeChoice::System, _) if is_system_light => &LIGHT,
            _ => &DARK,
        }
    }

    /// A relative path starts at the folder of the configuration file.
    pub fn theme_file(&self, config: &Path) -> Option<PathBuf> {
        let ThemeChoice::File(written) = &self.theme else { return None };
        Some(config.parent()?.join(crate::expand_home(written.trim())))
    }

    pub fn theme_problem(&self) -> Option<&str> {
        self.scheme.as_ref()?.as_ref().err().map(String::as_str)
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
        Self::parse(&read(path)?, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut config: Self = parse_toml(text, path)?;
        let setting = |(action, chord): (String, Spanned<String>)| KeySetting {
            action,
            line: line_at(text, chord.span().start),
            chord: chord.into_inner(),
        };
        config.registry = Registry::new(
            config.providers.iter().map(|(kind, settings)| (kind.as_str().into(), settings.clone())),
        );
        if let Some((offset, cause)) = config.find_kind_error().or_else(|| config.find_rule_error()) {
            bail!("{}, line {}: {cause}", path.display(), line_at(text, offset));
        }
        config.window.scheme = config
            .window
            .theme_file(path)
            .map(|file| theme::load(&file).map_err(|error| format!("{error:#}")));
        config.keys = std::mem::take(&mut config.spanned_keys).into_iter().map(setting).collect();
        Ok(config)
    }

    /// The paths to watch for changes to the file at `path`. A dotfile manager may make it a symlink, so both
    /// the link and its target are watched.
    pub fn watched_paths(path: &Path) -> BTreeSet<PathBuf> {
        let link = path.parent().zip(path.file_name()).map(|(folder, name)| real_path(folder).join(name));
        link.into_iter().chain([real_path(path)]).collect()
    }

    /// Applies the project's overrides. `trusted` is the value that `untrusted` had when the user accepted
    /// it.
    pub fn for_project(mut self, project: &str, trusted: Option<&str>) -> Result<Self> {
        let file = bridgeview_git::main_checkout(project.as_ref()).join(".bridgeview/config.toml");
        let text = read(&file)?;
        let overrides: ProjectConfig = parse_toml(&text, &file)?;
        let mut table: toml::Table = toml::from_str(&text)?;
        table.retain(|name, _| name == "workflow");
        let is_empty = overrides.workflow == Workflow::default();
        let text = if is_empty { NO_WORKFLOW.into() } else { toml::to_string(&table)? };
        if trusted.unwrap_or(NO_WORKFLOW) == text {
            self.workflow = overrides.workflow.with_fallback(self.workflow);
        } else {
            self.untrusted = Some(text);
        }
        if let Some(Scrollback(lines)) = overrides.terminal.scrollback {
            self.terminal.scrollback = lines;
        }
        Ok(self)
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Plainer replacements for phrases in serde's error messages.
const ERROR_REWORDINGS: [(&str, &str); 7] = [
    ("map, expected a sequence", "table, expected a list; write its heading in [[double brackets]]"),
    ("expected a sequence", "expected a list"),
    ("expected usize", "expected a whole number"),
    ("expected u32", "expected a whole number"),
    ("expected u8", "expected a whole number"),
    ("expected f32", "expected a number"),
    ("expected f64", "expected a number"),
];

fn read(path: &Path) -> Result<String> {
    match read_text(path, MAX_SMALL_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        other => other.with_context(|| format!("cannot read {}", path.display())),
    }
}

fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        let cause = ERROR_REWORDINGS
            .iter()
            .fold(error.message().trim().to_owned(), |cause, (term, plain)| cause.replace(term, plain));
        anyhow!("{}, line {line}: {cause}", path.display())
    })
}

fn in_range<T: PartialOrd + std::fmt::Display, E: Error>(value: T, range: RangeInclusive<T>) -> Result<T, E> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(E::custom(format!("{value} is not between {} and {}", range.start(), range.end())))
    }
}

fn number_between<'de, D: Deserializer<'de>, const MIN: u16, const MAX: u16>(
    source: D,
) -> Result<f32, D::Error> {
    in_range(f32::deserialize(source)?, MIN.into()..=MAX.into())
}

fn integer_up_to<'de, D: Deserializer<'de>, T: From<u32>, const MAX: u32>(source: D) -> Result<T, D::Error> {
    in_range(u32::deserialize(source)?, 1..=MAX).map(T::from)
}

fn scrollback<'de, D: Deserializer<'de>>(source: D) -> Result<usize, D::Error> {
    in_range(usize::deserialize(source)?, 0..=100_000)
}

fn seconds<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    in_range(f64::deserialize(source)?, 0.0..=604_800.0).map(Duration::from_secs_f64)
}

fn optional_seconds<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    seconds(source).map(Some)
}

fn command_timeout<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    integer_up_to::<_, _, 3600>(source).map(Duration::from_secs)
}

fn dollars<'de, D: Deserializer<'de>>(source: D) -> Result<f64, D::Error> {
    in_range(f64::deserialize(source)?, 0.0..=1_000_000.0)
}

fn one_of<T, const N: usize>(written: &str, choices: [(&str, T); N]) -> Result<T, String> {
    let wanted = written.trim().to_lowercase().replace(['-', ' '], "_");
    let words = choices.each_ref().map(|(word, _)| format!("{word:?}"));
    let message = format!("it is {}, not {written:?}", words.join(" or "));
    choices.into_iter().find_map(|(word, choice)| (word == wanted).then_some(choice)).ok_or(message)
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
        assert_eq!((clean.window.theme.clone(), clean.terminal.font_size), (ThemeChoice::Light, 15.0));
        let saved = "\u{feff}[window]\r\ntheme = \"Light\"\r\n\r\n[terminal]\r\nfont_size = 15.0\r\n[agent]\r\nkind = \"Shell\"\r\n[workflow]\r\nfinish = 'Pull-Request'";
        assert_eq!(load(saved).unwrap(), clean);
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        for (text, expected) in [
            (
                "[window]\n\ntheme = \"blue\"",
                "line 3: it is \"dark\" or \"light\" or \"system\", not \"blue\"",
            ),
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
            ("[workflow]\nbranch_prefix = 'a b/'", "line 2: a branch's name cannot start with"),
            ("[workflow]\nstack = 21", "line 2: 21 is not between 0 and 20"),
            ("[workflow]\nmax_waiting = 0", "line 2: 0 is not between 1 and 1000"),
            ("[usage]\nmax_quota = 0.9", "line 2: 0.9 is not between 1 and 100"),
            ("[usage]\ndaily_budget = '$5'", "expected a number"),
            ("[notifications]\ncommand = ''", "line 2: the command is empty"),
            ("[[rules]]\nname = 'a'\nstage = 'idle'\nrun = 'a'\nsend = 'b'", "needs one of"),
            ("# fine\n[window\n", "line 2: "),
        ] {
            let message = load(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}

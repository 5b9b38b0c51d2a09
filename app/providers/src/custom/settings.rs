//! A `[providers.NAME]` table of the configuration.

use bridgeview_terminal::input::KeyPress;
use bridgeview_terminal::watchlist::Pattern;
use regex::Regex;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CustomKind {
    pub command: Words,
    pub resume: Option<Words>,
    pub label: Option<String>,
    #[serde(default = "default_memory_mb")]
    pub memory_mb: u64,
    pub protocol: Option<Protocol>,
    /// Whether an ACP agent starts the MCP servers that it is given.
    pub mcp: Option<bool>,
    #[serde(default, deserialize_with = "key_press")]
    pub interrupt_key: Option<KeyPress>,
    #[serde(default)]
    pub screen: Signs,
    #[serde(default)]
    pub title: Signs,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Protocol {
    Acp,
}

impl TryFrom<String> for Protocol {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().eq_ignore_ascii_case("acp") {
            true => Ok(Self::Acp),
            false => Err(format!("there is no protocol {name:?}; the only one is \"acp\"")),
        }
    }
}

impl CustomKind {
    /// Refuses a key that would have no effect.
    pub fn find_error(&self) -> Option<String> {
        if self.protocol.is_none() {
            return self.mcp.map(|_| "`mcp` needs protocol = \"acp\"".into());
        }
        let keys = [
            ("resume", self.resume.is_some()),
            ("interrupt_key", self.interrupt_key.is_some()),
            ("screen", self.screen != Signs::default()),
            ("title", self.title != Signs::default()),
        ];
        let (key, _) = keys.into_iter().find(|(_, is_set)| *is_set)?;
        Some(format!(
            "`{key}` has no effect with protocol = \"acp\", since the protocol covers that; remove it"
        ))
    }
}

fn default_memory_mb() -> u64 {
    300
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

/// A regular expression in which `^` and `$` match at each line.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Expression(pub Regex);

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

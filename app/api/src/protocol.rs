//! The supervisor's protocol: one JSON value a line, over any byte stream.
//!
//! The supervisor opens with `Hello`. Each `Envelope` gets one `Response`; after `Subscribe`, the
//! connection carries `Update`s instead.

use bridgeview_providers::Environment;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::build::Build;
use crate::error::{Error, ErrorCode};
use crate::requests::Command;

pub const VERSION: u32 = 1;
pub const MAX_REQUEST_BYTES: u64 = 8 << 20;
/// Holds an agent's id in every process that acts as that agent. Unlike process ancestry, the variable
/// survives when a process daemonizes.
pub const ACTOR_VARIABLE: &str = "BRIDGEVIEW_ACTOR";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    pub pid: u32,
    pub build: Build,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<C = Command> {
    pub command: C,
    #[serde(default)]
    pub environment: Environment,
    /// A request with a token runs at most once, and `GetOutcome` can look up its outcome.
    #[serde(default)]
    pub token: Option<String>,
    /// The agent that the client claims to act as. The claim can only reduce the client's rights.
    #[serde(default)]
    pub acts_as: Option<String>,
}

impl Envelope {
    pub fn new(command: Command, environment: Environment) -> Self {
        let acts_as = std::env::var(ACTOR_VARIABLE).ok().filter(|id| !id.is_empty());
        Self { command, environment, token: None, acts_as }
    }

    pub fn parse(line: &[u8]) -> Result<Self, Error> {
        let unreadable = |error| Error::unreadable("the request", &error);
        let Envelope::<Value> { command, environment, token, acts_as } =
            serde_json::from_slice(line).map_err(unreadable)?;
        let (name, fields) = match command {
            Value::Object(entries) => entries.into_iter().next().unwrap_or_default(),
            Value::String(name) => (name, Value::Null),
            other => (other.to_string(), Value::Null),
        };
        let command = Command::named(&name, fields).ok_or_else(|| {
            let message = format!(
                "the supervisor does not know the request {name:.40}; it may be from a newer Bridgeview"
            );
            Error::new(ErrorCode::Unsupported, message)
        })?;
        Ok(Self { command: command.map_err(unreadable)?, environment, token, acts_as })
    }
}

pub type Response = Result<Box<RawValue>, Error>;

pub fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}

#[cfg(test)]
mod tests {
    use bridgeview_store::{StatusFilter, TaskFilter};

    use super::*;
    use crate::requests::{Claim, FindTasks, ListAgents, SetViewedPane};

    fn parse(line: &str) -> Result<Command, ErrorCode> {
        Envelope::parse(line.as_bytes()).map(|envelope| envelope.command).map_err(|error| error.code)
    }

    #[test]
    fn requests_are_read_as_running_panes_send_them() {
        assert_eq!(parse(r#"{"command":"agents"}"#), Ok(ListAgents.into()));
        assert_eq!(
            parse(r#"{"command":{"claim":{"task":"a-1","agent":"Ada"}}}"#),
            Ok(Claim { task: "a-1".into(), agent: "Ada".into() }.into())
        );
        let filter = TaskFilter { status: StatusFilter::Ready, ..TaskFilter::default() };
        assert_eq!(
            parse(r#"{"command":{"find_tasks":{"standing":"ready"}}}"#),
            Ok(FindTasks { filter }.into())
        );
        assert_eq!(
            parse(r#"{"command":{"behold":{"agent":null}}}"#),
            Ok(SetViewedPane { agent: None }.into())
        );
        for unknown in [r#"{"command":"teleport"}"#, r#"{"command":{"claim":{}}}"#, "[]"] {
            assert_eq!(parse(unknown), Err(ErrorCode::Unsupported));
        }
    }
}

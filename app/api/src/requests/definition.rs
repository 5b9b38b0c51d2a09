//! The `Request` trait, and the macro that generates the request types.

use bridgeview_store::TaskId;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Who may send a request. This stops an overeager agent from misusing Bridgeview's own commands. It is not a
/// sandbox.
#[derive(Debug, PartialEq)]
pub enum Access<'a> {
    Anyone,
    Person,
    /// A person may send the request, and so may the agent whose proposal this task still is.
    PersonOrProposer(&'a TaskId),
}

/// Classifies a request, so that a client knows how to send it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Query,
    /// A query that needs to know where the client's CLIs keep their files.
    HistoryQuery,
    /// A query that needs the environment of the user's shell.
    ShellQuery,
    /// A quick change that does no harm if it is lost or repeated.
    Notice,
    /// A change whose handler waits for nothing. The window sends these and notices in order on one thread,
    /// so a slow one would delay the answers behind it.
    Change,
    /// A change that may wait for git, a process or an import.
    SlowChange,
    /// A slow change that starts a program, which gets the environment of the user's shell.
    Launch,
}

impl Kind {
    /// Whether the request is unsafe to repeat, so that a client that lost the reply must look up the
    /// outcome.
    pub fn must_run_once(self) -> bool {
        matches!(self, Self::Change | Self::SlowChange | Self::Launch)
    }

    pub fn is_quick(self) -> bool {
        matches!(self, Self::Notice | Self::Change)
    }
}

pub trait Request: Into<super::Command> + Serialize + DeserializeOwned {
    type Reply: Serialize + DeserializeOwned;
    const KIND: Kind;

    fn access(&self) -> Access<'_>;
}

pub(super) fn anyone<R>(_: &R) -> Access<'_> {
    Access::Anyone
}

pub(super) fn person<R>(_: &R) -> Access<'_> {
    Access::Person
}

/// Each entry is `Type = "name on the wire" { fields } -> Reply, Kind, access;`.
macro_rules! requests {
    (@type $(#[$meta:meta])* $name:ident) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $(#[$meta])*
        pub struct $name;
    };
    (@type $(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)? }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $(#[$meta])*
        pub struct $name { $($(#[$field_meta])* pub $field: $type),* }
    };
    // `$dollar` lets this macro define another.
    ($dollar:tt $($(#[$meta:meta])* $name:ident = $wire:literal $({ $($fields:tt)* })? -> $reply:ty, $kind:ident, $access:expr;)*) => {
        $(
            requests!(@type $(#[$meta])* $name $({ $($fields)* })?);

            impl Request for $name {
                type Reply = $reply;
                const KIND: Kind = Kind::$kind;

                fn access(&self) -> Access<'_> {
                    let access: fn(&Self) -> Access<'_> = $access;
                    access(self)
                }
            }

            impl From<$name> for Command {
                fn from(request: $name) -> Self {
                    Self::$name(request)
                }
            }
        )*

        /// Any request.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[allow(clippy::large_enum_variant, reason = "requests are few and short-lived")]
        pub enum Command {
            $(#[serde(rename = $wire)] $name($name),)*
        }

        /// Any request, with its reply.
        #[derive(Debug)]
        #[allow(clippy::large_enum_variant, reason = "replies are few and short-lived")]
        pub enum Replied {
            $($name($name, $reply),)*
        }

        impl Command {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$name(_) => Kind::$kind,)* }
            }

            pub fn access(&self) -> Access<'_> {
                match self { $(Self::$name(request) => request.access(),)* }
            }

            /// Parses a request by its wire name. Returns `None` if no request has that name.
            pub(crate) fn named(name: &str, fields: serde_json::Value) -> Option<serde_json::Result<Self>> {
                match name {
                    $($wire => Some(serde_json::from_value(fields).map(Self::$name)),)*
                    _ => None,
                }
            }

            pub fn with_reply(self, reply: &str) -> serde_json::Result<Replied> {
                match self { $(Self::$name(request) => Ok(Replied::$name(request, serde_json::from_str(reply)?)),)* }
            }
        }

        /// Evaluates the expression with the request bound as its concrete type.
        #[macro_export]
        macro_rules! with_request {
            ($dollar command:expr, $dollar request:ident => $dollar body:expr) => {
                match $dollar command {
                    $($crate::Command::$name($dollar request) => $dollar body,)*
                }
            };
        }
    };
}

pub(super) use requests;

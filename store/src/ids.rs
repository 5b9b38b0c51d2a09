//! Ids. Each is a `(host, value)` pair, so that the window can hold several machines' objects at once.
//!
//! Only the value is stored or sent, since a machine knows its own objects with no host. The host
//! is filled in while a reply is read (`received_from`), and found again when a request is routed
//! (`hosts_named_in`). Both go through serde, so a new type needs no code for either.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

thread_local! {
    static SENDING_HOST: RefCell<Option<String>> = const { RefCell::new(None) };
    static COLLECTED_HOSTS: RefCell<Option<BTreeSet<Option<String>>>> = const { RefCell::new(None) };
}

/// Sets `host` on every id and every `host` field that `read` deserializes.
pub fn received_from<T>(host: Option<&str>, read: impl FnOnce() -> T) -> T {
    let before = SENDING_HOST.replace(host.map(Into::into));
    let value = read();
    SENDING_HOST.set(before);
    value
}

/// The hosts of all ids in `value`. None stands for this machine.
pub fn hosts_named_in(value: &impl Serialize) -> serde_json::Result<BTreeSet<Option<String>>> {
    COLLECTED_HOSTS.set(Some(BTreeSet::new()));
    let written = serde_json::to_writer(std::io::sink(), value);
    let hosts = COLLECTED_HOSTS.take().unwrap_or_default();
    written.map(|()| hosts)
}

/// Deserializes the `host` field that users see in JSON.
pub fn sending_host<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    IgnoredAny::deserialize(source).map(|_| SENDING_HOST.with_borrow(Clone::clone))
}

macro_rules! ids {
    ($($(#[$meta:meta])* $name:ident($value:ty);)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            host: Option<String>,
            value: $value,
        }

        impl $name {
            /// None for this machine.
            pub fn host(&self) -> Option<&str> {
                self.host.as_deref()
            }

            pub fn on(self, host: Option<&str>) -> Self {
                Self { host: host.map(Into::into), ..self }
            }
        }

        impl From<$value> for $name {
            fn from(value: $value) -> Self {
                Self { host: None, value }
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
                COLLECTED_HOSTS.with_borrow_mut(|named| named.as_mut().map(|hosts| hosts.insert(self.host.clone())));
                self.value.serialize(target)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                Ok(Self { value: <$value>::deserialize(source)?, host: SENDING_HOST.with_borrow(Clone::clone) })
            }
        }
    )*};
}

macro_rules! printable {
    ($($name:ident($value:ty)),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.value.fmt(formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = <$value as std::str::FromStr>::Err;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse::<$value>().map(Self::from)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
                self.value.to_sql(slot)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                <$value>::column_result(value).map(Self::from)
            }
        }
    )*};
}

macro_rules! textual {
    ($($name:ident),*) => {$(
        printable!($name(String));

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.value
            }

            /// The id with its host, such as `box:shop-1`, as users write it when they have several machines.
            pub fn qualified(&self) -> String {
                self.host.iter().fold(self.value.clone(), |value, host| format!("{host}:{value}"))
            }

            /// The inverse of `qualified`. `find_host` returns the canonical spelling of a host's name.
            pub fn parse_qualified(text: &str, find_host: impl Fn(&str) -> Option<String>) -> Self {
                match text.split_once(':').and_then(|(name, value)| Some((find_host(name)?, value))) {
                    Some((host, value)) => Self { host: Some(host), value: value.into() },
                    None => text.into(),
                }
            }
        }

        impl From<&str> for $name {
            fn from(value: &str) -> Self {
                value.to_owned().into()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.value
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.host.is_none() && self.value == *other
            }
        }
    )*};
}

ids! {
    AgentId(String);
    /// How a user refers to an agent: by id, by name, or by a unique prefix of either.
    AgentRef(String);
    DecisionId(i64);
    /// A machine, for a request that names none of its objects.
    Machine(());
    /// An error that occurred in a supervisor with no client to report it to.
    Problem(String);
    /// The path of the project's root.
    ProjectId(String);
    PromptId(i64);
    /// A provider's own session id. A user may also give a prefix of it, or an agent.
    SessionId(String);
    TaskId(String);
    ThreadId(i64);
}

textual!(AgentId, AgentRef, Problem, ProjectId, SessionId, TaskId);
printable!(DecisionId(i64), PromptId(i64), ThreadId(i64));

impl DecisionId {
    pub fn number(&self) -> i64 {
        self.value
    }
}

impl PromptId {
    pub fn number(&self) -> i64 {
        self.value
    }
}

impl Machine {
    pub fn named(host: Option<&str>) -> Self {
        Self::default().on(host)
    }
}

impl From<&AgentId> for AgentRef {
    fn from(id: &AgentId) -> Self {
        Self { host: id.host.clone(), value: id.value.clone() }
    }
}

impl From<&AgentId> for SessionId {
    fn from(id: &AgentId) -> Self {
        Self { host: id.host.clone(), value: id.value.clone() }
    }
}

impl AsRef<Path> for ProjectId {
    fn as_ref(&self) -> &Path {
        self.value.as_ref()
    }
}

impl AsRef<std::ffi::OsStr> for ProjectId {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.value.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Task;

    #[test]
    fn a_hosts_reply_gets_its_name_and_is_sent_back_without_it() {
        let ours = Task { id: "a-1".into(), after: vec!["a-2".into()], ..Task::default() };
        let line = serde_json::to_string(&ours).unwrap();
        let theirs: Task = received_from(Some("box"), || serde_json::from_str(&line)).unwrap();
        assert_eq!(theirs.host.as_deref(), Some("box"));
        assert_eq!(theirs.after[0].qualified(), "box:a-2");
        assert_ne!(theirs.id, ours.id);
        assert_eq!(serde_json::to_string(&theirs.id).unwrap(), r#""a-1""#);
        assert_eq!(serde_json::from_str::<Task>(&line).unwrap(), ours);

        assert_eq!(hosts_named_in(&theirs).unwrap(), [Some("box".into())].into());
        assert_eq!(hosts_named_in(&(theirs.id, ours.id)).unwrap(), [None, Some("box".into())].into());
    }

    #[test]
    fn only_a_known_host_is_split_off() {
        let find = |name: &str| name.eq_ignore_ascii_case("box").then(|| "box".to_owned());
        assert_eq!(TaskId::parse_qualified("Box:a-1", find), TaskId::from("a-1").on(Some("box")));
        assert_eq!(TaskId::parse_qualified("x:a-1", find), "x:a-1");
    }
}

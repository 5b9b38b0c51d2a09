//! The CLIs' own sessions, past and live. Their files are only ever read.

pub(crate) mod archive;
pub(crate) mod database;
pub(crate) mod elsewhere;
mod indexer;
mod library;
pub(crate) mod lines;
mod lookout;
mod transcript;
pub(crate) mod work;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::archive::Archive;
pub use self::indexer::run as run_indexer;
pub(crate) use self::library::{Library, Progress, SessionState, Visitor};
pub(crate) use self::lookout::Lookout;
use crate::{Environment, providers};

/// Where one provider keeps its sessions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Source {
    pub kind: String,
    root: String,
}

impl Source {
    /// Those that CLIs started in this environment would use.
    pub fn all(environment: &Environment) -> Vec<Self> {
        let source = |provider: &dyn providers::Provider| {
            let root = std::path::absolute(provider.sessions_root(environment)?).ok()?;
            // File events name the real path, and a folder may not be there yet.
            let real = |above: &std::path::Path| {
                Some(PathBuf::from_iter(
                    above.canonicalize().ok()?.iter().chain(root.strip_prefix(above).ok()?),
                ))
            };
            Some(Self {
                kind: provider.kind().into(),
                root: root.ancestors().find_map(real)?.to_str()?.into(),
            })
        };
        providers::ALL.into_iter().filter_map(source).collect()
    }

    /// Its name in the index.
    pub(crate) fn store(&self) -> String {
        format!("{}:{}", self.kind, self.root)
    }

    pub fn open(&self) -> Option<Box<dyn Archive>> {
        providers::of(&self.kind).archive(self.root.clone().into())
    }
}

//! Keeps copies of the binary in the home, so that `cargo install` or `cargo clean` cannot break a running
//! agent.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::home::Home;

/// Identifies one copy of the binary as `VERSION-MODIFIED-SIZE`, which is also the name of its folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build(pub String);

impl Build {
    /// Returns the running binary's build, and copies the binary into the home if it is not there yet.
    pub fn install(home: &Home) -> Result<Self> {
        // On macOS, `current_exe` may return the symlink through which a pane ran this process.
        let running = std::env::current_exe()?.canonicalize()?;
        let folder = running
            .parent()
            .filter(|folder| folder.parent() == home.binaries().canonicalize().ok().as_deref());
        if let Some(name) = folder.and_then(|folder| folder.file_name()) {
            return Ok(Self(name.to_string_lossy().into()));
        }
        let install = || {
            let file = fs::metadata(&running)?;
            let build = Self(format!("{}-{}-{}", env!("CARGO_PKG_VERSION"), file.mtime(), file.size()));
            if !build.path(home).exists() {
                fs::create_dir_all(build.folder(home))?;
                let draft = build.folder(home).join(std::process::id().to_string());
                fs::copy(&running, &draft)?;
                fs::rename(draft, build.path(home))?;
            }
            std::io::Result::Ok(build)
        };
        install()
            .with_context(|| format!("cannot copy {} into {}", running.display(), home.binaries().display()))
    }

    fn all(home: &Home) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(home.binaries()).into_iter().flatten().flatten();
        entries.map(|entry| Self(entry.file_name().to_string_lossy().into()))
    }

    /// Returns the newest installed build. The supervisor is always started from it.
    pub fn newest(home: &Home) -> Option<Self> {
        Self::all(home).filter(|build| build.path(home).exists()).max_by_key(Self::numbers)
    }

    pub fn newest_or_own(home: &Home) -> Result<Self> {
        Self::newest(home).map_or_else(|| Self::install(home), Ok)
    }

    fn numbers(&self) -> Vec<u64> {
        self.0.split(['.', '-']).filter_map(|part| part.parse().ok()).collect()
    }

    pub fn folder(&self, home: &Home) -> PathBuf {
        home.binaries().join(&self.0)
    }

    pub fn path(&self, home: &Home) -> PathBuf {
        self.folder(home).join("bridgeview")
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.numbers() > other.numbers()
    }

    /// Points the symlinks at this build, so that hooks in other terminals and commands in panes run it.
    pub fn link(&self, home: &Home) -> std::io::Result<()> {
        fs::create_dir_all(home.command_folder())?;
        for link in [home.binary_link(), home.command_folder().join("bridgeview")] {
            // Leave a correct symlink alone, because creating one fails on a full disk.
            if !fs::read_link(&link).is_ok_and(|target| target == self.path(home)) {
                let draft = link.with_extension(std::process::id().to_string());
                std::os::unix::fs::symlink(self.path(home), &draft).and_then(|()| fs::rename(draft, link))?;
            }
        }
        Ok(())
    }

    /// Removes the older copies that no live agent runs from.
    pub fn remove_unused(&self, home: &Home, in_use: &[String]) {
        for unused in Self::all(home).filter(|other| self.is_newer_than(other) && !in_use.contains(&other.0))
        {
            if let Err(error) = fs::remove_dir_all(unused.folder(home)) {
                tracing::warn!("cannot remove the unused build {}: {error}", unused.0);
            }
        }
    }
}

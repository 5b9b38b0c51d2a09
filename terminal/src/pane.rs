//! A pane's folder: the holder's lock and socket, and the screen that it leaves behind.

use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::Lock;
use crate::screen::Screen;
use crate::scrollback::PackedRow;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pane {
    folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pids {
    pub holder: u32,
    pub child: u32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastScreen {
    pub screen: Screen,
    pub history: String,
    /// The rows above the screen, oldest first.
    pub scrollback: Vec<PackedRow>,
}

impl Pane {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.folder.join("socket")
    }

    pub fn connect(&self) -> io::Result<std::os::unix::net::UnixStream> {
        crate::socket::connect(&self.socket())
    }

    /// The lock that the holder keeps while it runs.
    pub fn lock(&self) -> Lock {
        Lock::within(&self.folder)
    }

    pub fn is_alive(&self) -> bool {
        self.lock().is_held()
    }

    pub fn pids(&self) -> Option<Pids> {
        serde_json::from_slice(&fs::read(self.folder.join("pids")).ok()?).ok()
    }

    pub(crate) fn save_pids(&self, pids: Pids) -> io::Result<()> {
        self.replace("pids", &serde_json::to_vec(&pids)?)
    }

    pub fn last_screen(&self) -> io::Result<LastScreen> {
        rmp_serde::from_slice(&fs::read(self.folder.join("screen"))?).map_err(io::Error::other)
    }

    pub(crate) fn save_last_screen(&self, last: &LastScreen) -> io::Result<()> {
        self.replace("screen", &rmp_serde::to_vec_named(last).map_err(io::Error::other)?)
    }

    /// Other processes read these files at any moment, so they must never see half of one.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let temporary = self.folder.join(name).with_extension("new");
        fs::write(&temporary, bytes)?;
        fs::rename(temporary, self.folder.join(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pids_can_be_read_while_they_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let pane = Pane { folder: folder.path().into() };
        pane.save_pids(Pids { holder: 1, child: 0 }).unwrap();
        std::thread::scope(|scope| {
            let writer =
                scope.spawn(|| (1..300).try_for_each(|child| pane.save_pids(Pids { holder: 1, child })));
            while !writer.is_finished() {
                assert_eq!(pane.pids().map(|pids| pids.holder), Some(1));
            }
            writer.join().unwrap().unwrap();
        });
    }
}

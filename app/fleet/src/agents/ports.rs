//! Gives each worktree, and each project's check checkout, a block of ports of its own.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use anyhow::{Context as _, Result};
use bridgeview_store::{AgentId, AgentRecord, ProjectId};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};

use crate::runtime::{Changes, Context, Service};

pub const PORT_VARIABLE: &str = "BRIDGEVIEW_PORT";
pub const PROJECT_VARIABLE: &str = "BRIDGEVIEW_PROJECT";
const BLOCK_SIZE: u16 = 10;
/// These are below the ports that Linux and macOS give to outgoing connections.
const PORTS: Range<u16> = 20_000..32_000;

/// The blocks that no stored agent has.
#[derive(Default)]
pub struct Ports {
    launching: HashMap<AgentId, u16>,
    checks: HashMap<ProjectId, u16>,
}

impl Service for Ports {
    fn react(&mut self, _: &Context, changes: &Changes) -> Result<()> {
        let launched = changes.agents.iter().map(|entry| &entry.record).filter(|agent| !agent.is_launching());
        for id in launched.map(|agent| &agent.id).chain(&changes.removed_agents) {
            self.launching.remove(id);
        }
        Ok(())
    }
}

impl Ports {
    /// An agent keeps its block from one launch to the next, even if its own server still listens there.
    pub fn for_launch(&mut self, cx: &Context, agent: &AgentRecord) -> Result<u16> {
        let port = match agent.details.port.filter(|_| agent.has_worktree()) {
            Some(port) => port,
            None => self.find_block(cx, agent.id.as_str())?,
        };
        self.launching.insert(agent.id.clone(), port);
        Ok(port)
    }

    pub fn for_check(&mut self, cx: &Context, project: &ProjectId) -> Result<u16> {
        self.checks.remove(project);
        let port = self.find_block(cx, project)?;
        self.checks.insert(project.clone(), port);
        Ok(port)
    }

    /// The search starts at a hash, so that two homes on one machine rarely pick the same block.
    fn find_block(&self, cx: &Context, seed: &str) -> Result<u16> {
        let mut taken =
            HashSet::<u16>::from_iter(self.launching.values().chain(self.checks.values()).copied());
        taken.extend(cx.board().agents().filter_map(|agent| agent.port));
        let mut hasher = DefaultHasher::new();
        seed.hash(&mut hasher);
        let blocks = PORTS.step_by(BLOCK_SIZE.into());
        let count = blocks.len();
        let mut candidates = blocks.cycle().skip(hasher.finish() as usize % count).take(count);
        candidates
            .find(|first| !taken.contains(first) && (*first..first + BLOCK_SIZE).all(is_free))
            .with_context(|| {
                format!("no {BLOCK_SIZE} ports in a row are free from {} to {}", PORTS.start, PORTS.end)
            })
    }
}

/// Binds without listening. Other errors, such as a system with no IPv6, say nothing about the port.
fn is_free(port: u16) -> bool {
    let addresses: [(_, IpAddr); 2] = [
        (AddressFamily::INET, Ipv4Addr::UNSPECIFIED.into()),
        (AddressFamily::INET6, Ipv6Addr::UNSPECIFIED.into()),
    ];
    // A program that another thread starts just now must not inherit the port. macOS has no such flag.
    #[cfg(target_os = "linux")]
    let flags = SocketFlags::CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = SocketFlags::empty();
    addresses.into_iter().all(|(family, address)| {
        socket_with(family, SocketType::STREAM, flags, None)
            .and_then(|socket| bind(socket, &SocketAddr::new(address, port)))
            != Err(Errno::ADDRINUSE)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_block_that_is_reserved_or_has_a_listener_is_skipped() {
        let rig = Rig::new(Services::default());
        let mut ports = Ports::default();
        let first = ports.for_check(&rig.cx, &"same".into()).unwrap();
        let agent = AgentRecord { id: "same".into(), ..AgentRecord::default() };
        let second = ports.for_launch(&rig.cx, &agent).unwrap();
        assert!(first.abs_diff(second) >= BLOCK_SIZE);

        let _server = std::net::TcpListener::bind(("127.0.0.1", first + 9)).unwrap();
        assert!(![first, second].contains(&ports.for_check(&rig.cx, &"same".into()).unwrap()));
    }
}

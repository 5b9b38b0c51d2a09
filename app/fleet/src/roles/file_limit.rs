//! Manages the limit on open files. The supervisor raises its own, and programs in panes get the original.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each live agent needs a few descriptors. macOS rejects a limit above its own maximum.
const SUPERVISOR_LIMIT: u64 = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };

static INHERITED_LIMIT: OnceLock<Option<u64>> = OnceLock::new();

pub(crate) fn raise_file_limit() {
    if let Some(inherited) = *INHERITED_LIMIT.get_or_init(|| getrlimit(Resource::Nofile).current) {
        set_file_limit(inherited.max(SUPERVISOR_LIMIT))
            .unwrap_or_else(|error| tracing::warn!("cannot raise the limit on open files: {error}"));
    }
}

/// Returns the limit from before it was raised. Programs that use `select` can fail under a higher limit.
pub(crate) fn inherited_file_limit() -> Option<u64> {
    INHERITED_LIMIT.get().copied().flatten()
}

pub(super) fn set_file_limit(wanted: u64) -> rustix::io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(wanted.min(limit.maximum.unwrap_or(u64::MAX))), ..limit },
    )
}

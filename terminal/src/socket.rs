//! Unix sockets at paths of any length.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

/// `sun_path` holds 104 bytes on macOS and 108 on Linux.
const MAX_PATH_BYTES: usize = 100;

/// Listens at `path`, replacing what a dead listener left there.
pub fn bind(path: &Path) -> io::Result<UnixListener> {
    // The file is usually absent. If one remains, binding reports the problem.
    let _ = std::fs::remove_file(path);
    by_short_path(path, |path| UnixListener::bind(path))
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, |path| UnixStream::connect(path))
}

/// Creates a temporary folder that only the user can access, whatever the umask.
pub fn private_folder(parent: &Path) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("bridgeview-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

fn by_short_path<T>(path: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let (Some(folder), Some(name), true) =
        (path.parent(), path.file_name(), path.as_os_str().len() > MAX_PATH_BYTES)
    else {
        return open(path);
    };
    // Use /tmp rather than TMPDIR, which may itself be a long path.
    let link_folder = private_folder("/tmp".as_ref())?;
    let link = link_folder.path().join("d");
    std::os::unix::fs::symlink(folder, &link)?;
    open(&link.join(name))
}

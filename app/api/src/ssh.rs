//! The `ssh` command line, and what its failures mean.

use std::process::{Command, Stdio};

use bridgeview_store::Host;
use bridgeview_store::text::truncate_middle;

use crate::remote::Unreachable;

/// How each script starts. The program's path comes on stdin, so that no shell ever parses it.
const PRELUDE: &str = r#"PATH="$PATH:$HOME/.cargo/bin:$HOME/.local/bin:/usr/local/bin:/opt/homebrew/bin"; IFS= read -r program"#;
/// Nobody can answer a prompt, and the user's forwardings are for their own logins.
const OPTIONS: [&str; 7] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "Compression=yes",
    "ConnectTimeout=10",
    "RemoteCommand=none",
    "ServerAliveCountMax=2",
    "ServerAliveInterval=10",
];

/// Ends the message of each failure that a copy of this binary may mend.
const INSTALL_HINT: &str = "`host add --install` or `host install` copies this version there";

/// The user's login shell may be any. So `script` is one line with no single quote, backslash or `!`.
pub fn command(host: &Host, script: &str) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.arg("-T").args(OPTIONS.iter().flat_map(|option| ["-o", option]));
    ssh.args(["--", &host.destination, &format!("exec sh -c '{PRELUDE}; {script}'")]);
    ssh.stdin(Stdio::piped()).stdout(Stdio::piped());
    ssh
}

pub fn suggests_install(cause: &str) -> bool {
    cause.contains(INSTALL_HINT)
}

/// The remote shell starts in the home folder.
pub fn program_line(host: &Host) -> String {
    let program = host.program.as_deref().unwrap_or("bridgeview");
    program.strip_prefix("~/").map_or(format!("{program}\n"), |rest| format!("./{rest}\n"))
}

pub fn incompatible(host: &Host, detail: &str) -> Unreachable {
    let version = env!("CARGO_PKG_VERSION");
    let cause = format!(
        "the bridgeview on {} does not fit this one ({detail}); install version {version} on both. {INSTALL_HINT}",
        host.name
    );
    Unreachable { cause, is_lasting: true }
}

pub fn explain(host: &Host, code: Option<i32>, stderr: &str) -> Unreachable {
    let Host { name, destination, .. } = host;
    let mut lines = stderr.lines().map(str::trim).filter(|line| !line.is_empty());
    let detail = truncate_middle(lines.clone().next_back().unwrap_or("it gave no answer"), 300);
    let cause = match code {
        Some(255) if stderr.contains("HOST IDENTIFICATION HAS CHANGED") => format!(
            "the host key of {name} has changed. If you know why, remove the old one with `ssh-keygen -R`, then run `ssh {destination}` to check the new one"
        ),
        Some(255) if stderr.contains("Host key verification failed") => {
            format!(
                "the host key of {name} is not known; run `ssh {destination}` once, and check and accept the key"
            )
        }
        Some(255) if stderr.contains("Permission denied (") || stderr.contains("authentication failures") => {
            format!(
                "{name} refused your key; load one with `ssh-add`, or install it there with `ssh-copy-id {destination}`. Bridgeview cannot ask for a password"
            )
        }
        Some(255) | None => {
            return Unreachable { cause: format!("cannot reach {name}: {detail}"), is_lasting: false };
        }
        Some(126 | 127) => format!(
            "bridgeview cannot be run on {name} ({detail}); give its path with `host add --program`, or install it. {INSTALL_HINT}"
        ),
        Some(_) => {
            return incompatible(host, &truncate_middle(lines.next().unwrap_or("it gave no answer"), 300));
        }
    };
    Unreachable { cause, is_lasting: true }
}

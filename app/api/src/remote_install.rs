//! Copies this binary to a host. It loads its graphics libraries only for the window, so it runs on a server.

use std::fs::File;
use std::io::{Read, Seek, Write};

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::Host;
use bridgeview_store::text::truncate_middle;

use crate::build::Build;
use crate::remote::Remote;
use crate::ssh;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A start-up file may print anything, so a script's own output follows this line.
const MARKER: &str = "bridgeview-install";

const PROBE: &str = concat!(
    r#"found=; case $program in */*) [ -e "$program" ] && found=$program;; *) found=$(command -v "$program");; esac; "#,
    r#"echo; echo bridgeview-install; uname -sm; echo "$HOME"; echo "$found"; "#,
    r##"if [ -d "$found" ]; then echo folder; elif [ "$(head -c 1 "$found" 2>/dev/null)" = "#" ]; then echo script; else echo; fi; "##,
    r#"[ -z "$found" ] || "$found" --version </dev/null 2>/dev/null; true"#,
);
/// The binary takes its place only once it has arrived whole and has run.
const COPY: &str = concat!(
    r#"read -r size; draft=$program.$$; mkdir -p "${program%/*}" && cat >"$draft" && "#,
    r#"[ $(wc -c <"$draft") -eq "$size" ] && chmod 755 "$draft" && "$draft" --version >/dev/null && "#,
    r#"mv -f "$draft" "$program" && echo && echo bridgeview-install && exit; rm -f "$draft"; exit 3"#,
);
const COPY_FAILED: i32 = 3;

/// What a host has.
#[derive(Debug, Default)]
struct Probe<'a> {
    /// As `uname -sm` prints it.
    platform: &'a str,
    home: &'a str,
    /// The program that a link would run, and what it says for `--version`. Each may be empty.
    program: &'a str,
    version: &'a str,
    /// `folder` or `script`, if the program is one.
    file_type: &'a str,
}

impl Remote {
    /// Returns the path of the binary on the host.
    pub fn install(&self) -> Result<String> {
        let host = &self.host;
        host.check().map_err(anyhow::Error::msg)?;
        let output = run(host, PROBE, ssh::program_line(host).as_bytes())?;
        let mut lines = output.lines();
        let [platform, home, program, file_type, version] =
            [(); 5].map(|()| lines.next().unwrap_or_default());
        let target =
            choose_target(host, &Probe { platform, home, program, version, file_type }, &own_platform())?;

        // The running binary's own file may have been replaced by an upgrade.
        let binary = File::open(Build::install(&self.home)?.path(&self.home))?;
        let header = format!("{target}\n{}\n", binary.metadata()?.len());
        run(host, COPY, header.as_bytes().chain(binary))?;
        // A link that is up would go on with the old binary.
        self.disconnect();
        Ok(target)
    }
}

/// The platform that this binary is for, as `uname -sm` prints it.
fn own_platform() -> String {
    match (cfg!(target_os = "macos"), std::env::consts::ARCH) {
        (true, "aarch64") => "Darwin arm64".into(),
        (true, architecture) => format!("Darwin {architecture}"),
        (false, architecture) => format!("Linux {architecture}"),
    }
}

fn build_hint(host: &Host) -> String {
    format!(
        "on {}, install the release file for its system, or run `cargo install --locked --no-default-features --path .` in the source of version {VERSION}",
        host.name
    )
}

fn choose_target(host: &Host, probe: &Probe<'_>, own_platform: &str) -> Result<String> {
    let name = &host.name;
    let &Probe { platform, home, program, version, file_type } = probe;
    ensure!(
        platform == own_platform,
        "{name} is {platform}, and this binary is for {own_platform}; {}",
        build_hint(host)
    );
    let named_path = host.program.as_deref().filter(|path| path.contains('/'));
    if program.is_empty() {
        let default = format!("{home}/.local/bin/{}", host.program.as_deref().unwrap_or("bridgeview"));
        return Ok(named_path.map_or(default, |path| {
            path.strip_prefix("~/").map_or(path.into(), |rest| format!("{home}/{rest}"))
        }));
    }
    ensure!(file_type.is_empty(), "{program} on {name} is a {file_type}, so it is left alone");
    let numbers =
        |version: &str| Vec::from_iter(version.split('.').map_while(|part| part.parse::<u64>().ok()));
    match version.strip_prefix("bridgeview ") {
        Some(theirs) if numbers(theirs) > numbers(VERSION) => {
            bail!("{name} has version {theirs}, which is newer than this one; upgrade this machine instead")
        }
        // A copy that is damaged or for another system prints no version.
        None if !program.ends_with("/bridgeview") => {
            bail!("{program} on {name} is not Bridgeview, so it is left alone")
        }
        _ => {}
    }
    ensure!(
        named_path.is_some() || program.starts_with(&format!("{home}/")),
        "{program} on {name} is outside your home folder, and may belong to a package. Upgrade it there, or add the host with `--install --program '~/.local/bin/bridgeview'`"
    );
    Ok(program.into())
}

/// Returns what the script has printed after `MARKER`.
fn run(host: &Host, script: &str, mut input: impl Read) -> Result<String> {
    // Files, because a master connection that ssh leaves running would hold a pipe open.
    let mut files = [tempfile::tempfile()?, tempfile::tempfile()?];
    let mut command = ssh::command(host, script);
    command.stdout(files[0].try_clone()?).stderr(files[1].try_clone()?);
    let mut child = command.spawn().context("cannot run `ssh`; install OpenSSH")?;
    if let Some(mut stdin) = child.stdin.take() {
        // If ssh has already exited, its exit code and stderr explain the failure below.
        let _ = std::io::copy(&mut input, &mut stdin).and_then(|_| stdin.flush());
    }
    let code = child.wait()?.code();
    let [stdout, stderr] = files.each_mut().map(|file| {
        let mut bytes = Vec::new();
        file.rewind()
            .and_then(|()| file.read_to_end(&mut bytes))
            .map(|_| String::from_utf8_lossy(&bytes).into_owned())
    });
    let stderr = stderr?;
    match stdout?.split_once(&format!("\n{MARKER}\n")) {
        Some((_, output)) if code == Some(0) => Ok(output.into()),
        _ if code == Some(COPY_FAILED) => {
            let detail =
                truncate_middle(stderr.trim().lines().next_back().unwrap_or("the copy was cut off"), 300);
            bail!(
                "cannot install on {} ({detail}), and nothing has changed there; {}",
                host.name,
                build_hint(host)
            )
        }
        _ => Err(ssh::explain(host, code, &stderr).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_or_older_bridgeview_of_the_users_own_is_replaced() {
        let linux = "Linux x86_64";
        for (platform, named, program, version, expected) in [
            (linux, None, "", "", "/home/me/.local/bin/bridgeview"),
            (linux, Some("~/tools/bv"), "", "", "/home/me/tools/bv"),
            (
                linux,
                None,
                "/home/me/.cargo/bin/bridgeview",
                "bridgeview 0.0.9",
                "/home/me/.cargo/bin/bridgeview",
            ),
            (linux, Some("/opt/bv"), "/opt/bv", "bridgeview 0.0.9", "/opt/bv"),
            (linux, Some("/opt/bv"), "/opt/bv", "", "is not Bridgeview"),
            (linux, None, "/usr/bin/bridgeview", "bridgeview 0.0.9", "may belong to a package"),
            (linux, None, "/home/me/bin/bridgeview", "bridgeview 999.0.0", "newer than this one"),
            ("Darwin arm64", None, "", "", "cargo install --locked --no-default-features"),
        ] {
            let host = Host {
                number: 0,
                name: "box".into(),
                destination: "box".into(),
                program: named.map(Into::into),
            };
            match choose_target(
                &host,
                &Probe { platform, home: "/home/me", program, version, file_type: "" },
                linux,
            ) {
                Ok(target) => assert_eq!(target, expected),
                Err(error) => {
                    assert!(!expected.starts_with('/') && error.to_string().contains(expected), "{error}")
                }
            }
        }
    }
}

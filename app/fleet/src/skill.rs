//! The skills that teach the workflow, and the MCP server that they speak of.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_assets::SKILLS;

use crate::inside::Identity;
use crate::{Environment, Home};

const FILE: &str = "SKILL.md";

/// What a launch needs to give an agent its tools.
pub(crate) struct Tools {
    pub program: String,
    /// A folder for the provider to add to, which has the skills in `skills`.
    pub folder: PathBuf,
    pub skills: PathBuf,
    pub environment: BTreeMap<String, String>,
}

impl Tools {
    /// The MCP server's name.
    pub const SERVER: &str = "bridgeview";
    pub const ARGUMENT: &str = "mcp";
    /// `ask` waits for a person. In milliseconds, this still fits a JavaScript timer.
    pub const TIMEOUT_SECONDS: u64 = 21 * 24 * 3600;

    pub fn lay_out(launch_folder: &Path, binary: &Path, environment: &Environment) -> Result<Self> {
        let folder = launch_folder.join("tools");
        let skills = folder.join("skills");
        SKILLS.iter().try_for_each(|(name, text)| write(&skills.join(name).join(FILE), text))?;
        let passed = |name: &str| Some((name.into(), environment.get(name)?.to_string_lossy().into_owned()));
        let homes = environment.homes();
        let names = homes.variables().keys().filter_map(|name| name.to_str());
        let environment = names.chain([Home::VARIABLE, Identity::VARIABLE]).filter_map(passed).collect();
        Ok(Self { program: binary.to_string_lossy().into(), folder, skills, environment })
    }
}

pub(crate) fn write(file: &Path, text: &str) -> Result<()> {
    let written =
        file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, text));
    written.with_context(|| format!("cannot write {}", file.display()))
}

/// Installs, updates or removes our copies in a provider's folder. Each has the text that we wrote
/// beside it, and one that differs from that is the user's.
pub(crate) fn install(folder: &Path, remove: bool) -> Result<String> {
    let mut lines = Vec::new();
    for (name, text) in SKILLS {
        let folder = folder.join(name);
        let (file, original) = (folder.join(FILE), folder.join(".installed"));
        let (now, ours) = (std::fs::read(&file).ok(), std::fs::read(&original).ok());
        let done = if now.is_some() && now != ours {
            "Left as you have edited it:"
        } else if remove {
            let _ = [&file, &original].map(std::fs::remove_file);
            let _ = std::fs::remove_dir(&folder);
            "Removed"
        } else {
            write(&file, text).and_then(|()| write(&original, text))?;
            "Installed"
        };
        lines.push(format!("{done} {}", file.display()));
    }
    Ok(lines.join("\n"))
}

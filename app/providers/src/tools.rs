//! The skills that teach the workflow, and the MCP server that they refer to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_assets::SKILLS;

const SKILL_FILE: &str = "SKILL.md";

/// What a launch needs to give an agent its tools.
pub struct Tools {
    pub program: String,
    /// A folder that the provider may add files to. Its `skills` subfolder contains the skills.
    pub folder: PathBuf,
    pub skills: PathBuf,
    pub environment: BTreeMap<String, String>,
}

impl Tools {
    /// The MCP server's name.
    pub const SERVER: &str = "bridgeview";
    pub const ARGUMENT: &str = "mcp";
    /// The timeout is long because `ask` waits for a person. In milliseconds, it still fits a JavaScript
    /// timer.
    pub const TIMEOUT_SECONDS: u64 = 21 * 24 * 3600;

    /// `environment` is what the MCP server needs to find its pane and the CLIs' files.
    pub fn prepare(
        launch_folder: &Path,
        binary: &Path,
        environment: BTreeMap<String, String>,
    ) -> Result<Self> {
        let folder = launch_folder.join("tools");
        let skills = folder.join("skills");
        SKILLS.iter().try_for_each(|(name, text)| write(&skills.join(name).join(SKILL_FILE), text))?;
        Ok(Self { program: binary.to_string_lossy().into(), folder, skills, environment })
    }
}

pub fn write(file: &Path, text: &str) -> Result<()> {
    let written =
        file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, text));
    written.with_context(|| format!("cannot write {}", file.display()))
}

/// Installs, updates or removes our skills in a provider's folder. A copy of the installed text is kept
/// beside each skill. A skill that differs from its copy was edited by the user, and is left alone.
pub fn install(folder: &Path, remove: bool) -> Result<String> {
    let mut lines = Vec::new();
    for (name, text) in SKILLS {
        let folder = folder.join(name);
        let file = folder.join(SKILL_FILE);
        let original = folder.join(".installed");
        let current = std::fs::read(&file).ok();
        let installed = std::fs::read(&original).ok();
        let outcome = if current.is_some() && current != installed {
            "Left as you have edited it:"
        } else if remove {
            for path in [&file, &original].into_iter().filter(|path| path.exists()) {
                std::fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
            }
            // The folder may be absent, and must stay if the user has other files in it.
            let _ = std::fs::remove_dir(&folder);
            "Removed"
        } else {
            write(&file, text).and_then(|()| write(&original, text))?;
            "Installed"
        };
        lines.push(format!("{outcome} {}", file.display()));
    }
    Ok(lines.join("\n"))
}

//! The project's recall: the handoff that was saved last.

use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder;
use crate::prompt::printable;

const FOLDER: &str = "recall";
const FILE: &str = "recall.md";
/// So that it fits in a prompt, whole, beside a task.
pub(super) const LONGEST: usize = 96 << 10;
const KEPT: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    pub text: String,
    pub path: String,
    pub saved_at: Option<Timestamp>,
}

pub fn read(project: &str) -> Result<Option<Recall>> {
    let path = folder::path(project, FOLDER).join(FILE);
    let text = match folder::read_own(&path, 2 * LONGEST) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    ensure!(text.len() <= LONGEST, "{} is over the limit of {LONGEST} bytes; shorten it", path.display());
    Ok((!text.is_empty()).then(|| Recall {
        text,
        saved_at: folder::modified(&path),
        path: path.to_string_lossy().into(),
    }))
}

/// The one before stays beside it. With no text, there is then no recall.
pub fn save(project: &str, text: Option<&str>) -> Result<Option<Recall>> {
    let text = text.map(printable);
    ensure!(
        text.as_ref().is_none_or(|text| text.len() <= LONGEST),
        "the recall is over the limit of {LONGEST} bytes"
    );
    ensure!(text.as_deref() != Some(""), "the recall is empty");
    let folder = folder::make(project, FOLDER)?;
    let file = folder.join(FILE);
    if file.exists() {
        std::fs::rename(
            &file,
            folder.join(format!("until-{}.md", Timestamp::now().strftime("%Y%m%d-%H%M%S%.6f"))),
        )?;
    }
    text.map(|text| folder::write(&file, &(text + "\n"))).transpose()?;
    folder::prune(&folder, KEPT, |old| {
        old.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"until-"))
    });
    read(project)
}

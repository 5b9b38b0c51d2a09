//! The project's recall: the handoff that was saved last.

use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use bridgeview_api::payloads::Recall;
use bridgeview_store::prompt::printable;
use jiff::Timestamp;

use super::folder;

const FOLDER: &str = "recall";
const FILE: &str = "recall.md";
/// The whole recall must fit in a prompt together with a task.
pub(super) const MAX_BYTES: usize = 96 << 10;
const MAX_VERSIONS: usize = 20;

pub fn read(project: &str) -> Result<Option<Recall>> {
    let path = folder::path(project, FOLDER).join(FILE);
    let text = match folder::read_without_links(&path, 2 * MAX_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    ensure!(text.len() <= MAX_BYTES, "{} is over the limit of {MAX_BYTES} bytes; shorten it", path.display());
    Ok((!text.is_empty()).then(|| Recall {
        text,
        saved_at: folder::modified(&path),
        path: path.to_string_lossy().into(),
    }))
}

/// Keeps the previous recall in the same folder. If `text` is None, the project has no recall afterwards.
pub fn save(project: &str, text: Option<&str>) -> Result<Option<Recall>> {
    let text = text.map(printable);
    ensure!(
        text.as_ref().is_none_or(|text| text.len() <= MAX_BYTES),
        "the recall is over the limit of {MAX_BYTES} bytes"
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
    folder::prune(&folder, MAX_VERSIONS, |old| {
        old.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"until-"))
    });
    read(project)
}

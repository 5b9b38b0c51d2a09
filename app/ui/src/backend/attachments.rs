//! Reads an attached file or a pasted image, for the machine that the agent runs on.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridgeview_api::payloads::MAX_ATTACHMENT_BYTES;
use bridgeview_api::requests::SaveAttachment;
use bridgeview_store::ProjectId;

use crate::scene::Attachment;

pub fn request(project: ProjectId, attachment: Attachment) -> Result<SaveAttachment> {
    let limit = format!("an attachment must be a file of at most {} MiB", MAX_ATTACHMENT_BYTES >> 20);
    let (name, contents) = match attachment {
        Attachment::File(path) => {
            let failure = || format!("cannot attach {}", path.display());
            let found = path.metadata().with_context(failure)?;
            ensure!(found.is_file() && found.len() <= MAX_ATTACHMENT_BYTES as u64, "{}: {limit}", failure());
            (
                path.file_name().unwrap_or_default().to_string_lossy().into(),
                std::fs::read(&path).with_context(failure)?,
            )
        }
        Attachment::Image(pasted) => {
            let pixels =
                Vec::from_iter(pasted.pixels().iter().flat_map(|pixel| pixel.to_srgba_unmultiplied()));
            let [width, height] = pasted.resolution().map(|side| side as u32);
            let mut png = Cursor::new(Vec::new());
            image::write_buffer_with_format(
                &mut png,
                &pixels,
                width,
                height,
                image::ColorType::Rgba8,
                image::ImageFormat::Png,
            )?;
            ("pasted.png".into(), png.into_inner())
        }
    };
    ensure!(contents.len() <= MAX_ATTACHMENT_BYTES, "cannot attach {name}: {limit}");
    Ok(SaveAttachment { project, name, contents: BASE64_STANDARD.encode(contents) })
}

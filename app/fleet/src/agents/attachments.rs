//! Stores the files that a person attaches to a prompt.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridgeview_api::payloads::MAX_ATTACHMENT_BYTES;
use bridgeview_api::requests::SaveAttachment;
use bridgeview_store::text::digest;

use crate::runtime::{Caller, Context, Handler, JobKind};

impl Handler for SaveAttachment {
    async fn handle(self, cx: &Context, _: Caller) -> Result<String> {
        let root = cx.home.attachments();
        cx.run(JobKind::Files, move |_| {
            let contents = BASE64_STANDARD.decode(&self.contents)?;
            ensure!(
                contents.len() <= MAX_ATTACHMENT_BYTES,
                "{} is over {} MiB",
                self.name,
                MAX_ATTACHMENT_BYTES >> 20
            );
            // A CLI takes a mention to end at the first space.
            let name =
                self.name.replace(|character: char| !character.is_alphanumeric() && character != '.', "-");
            let folder = root.join(&digest(&contents)[..12]);
            let file = folder.join(Path::new(&name).file_name().context("the file has no name")?);
            fs::create_dir_all(folder)
                .and_then(|()| fs::write(&file, contents))
                .with_context(|| format!("cannot write {}", file.display()))?;
            Ok(file.display().to_string())
        })
        .await
    }
}

//! The whole versions of a diff's files, which are fetched once their file is on screen.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridgeview_git::is_image;
use egui::{ColorImage, Context, TextureHandle, TextureOptions};

use super::file::expand_tabs;
use crate::document::Listing;

/// Scrolling through a long diff must not pile up requests for what is no longer on screen.
const MAX_PENDING: usize = 4;
const MAX_IMAGE_SIDE: u32 = 1024;

/// One version of a file, as the backend's thread has prepared it.
#[derive(Clone)]
pub enum Content {
    Text(Arc<Listing>),
    /// With its size in pixels before it was scaled down.
    Image(Arc<ColorImage>, [u32; 2]),
}

impl Content {
    pub fn decode(path: &str, encoded: &str) -> Result<Self> {
        let bytes = BASE64_STANDARD.decode(encoded)?;
        if !is_image(path) {
            let name = path.rsplit('/').next().unwrap_or(path);
            return Ok(Self::Text(Listing::new(
                name,
                String::from_utf8_lossy(&bytes).lines().map(expand_tabs),
            )));
        }
        let image = image::load_from_memory(&bytes)?;
        let size = [image.width(), image.height()];
        let fits = size.iter().all(|side| *side <= MAX_IMAGE_SIDE);
        let small = if fits { image } else { image.thumbnail(MAX_IMAGE_SIDE, MAX_IMAGE_SIDE) }.into_rgba8();
        let pixels =
            ColorImage::from_rgba_unmultiplied([small.width() as usize, small.height() as usize], &small);
        Ok(Self::Image(pixels.into(), size))
    }
}

pub enum Version {
    Pending,
    Text(Arc<Listing>),
    Image(TextureHandle, [u32; 2]),
    Failed(String),
}

#[derive(Default)]
pub struct Contents {
    by_blob: HashMap<String, Version>,
    /// The paths and blobs that the viewer's owner has yet to ask for.
    pub wanted: Vec<(String, String)>,
}

impl Contents {
    pub fn want(&mut self, path: &str, blob: &Option<String>) {
        if let Some(blob) = blob.as_ref().filter(|blob| !self.by_blob.contains_key(*blob))
            && self.by_blob.values().filter(|version| matches!(version, Version::Pending)).count()
                < MAX_PENDING
        {
            self.by_blob.insert(blob.clone(), Version::Pending);
            self.wanted.push((path.into(), blob.clone()));
        }
    }

    pub fn get(&self, blob: &Option<String>) -> Option<&Version> {
        self.by_blob.get(blob.as_ref()?)
    }

    pub fn text(&self, blob: &Option<String>) -> Option<&Arc<Listing>> {
        if let Version::Text(listing) = self.get(blob)? { Some(listing) } else { None }
    }

    pub fn take(&mut self, context: &Context, blob: &str, content: &Content) {
        self.finish(blob, || match content.clone() {
            Content::Text(listing) => Version::Text(listing),
            Content::Image(pixels, size) => {
                Version::Image(context.load_texture(blob, pixels, TextureOptions::LINEAR), size)
            }
        });
    }

    pub fn fail(&mut self, blob: &str, cause: &str) {
        self.finish(blob, || Version::Failed(cause.into()));
    }

    fn finish(&mut self, blob: &str, loaded: impl FnOnce() -> Version) {
        if let Some(version @ Version::Pending) = self.by_blob.get_mut(blob) {
            *version = loaded();
        }
    }

    /// What has failed is asked for again.
    pub fn retain(&mut self, is_used: impl Fn(&str) -> bool) {
        self.by_blob.retain(|blob, version| match version {
            Version::Pending => true,
            Version::Failed(_) => false,
            _ => is_used(blob),
        });
    }
}

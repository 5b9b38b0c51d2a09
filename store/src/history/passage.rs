//! A stretch of a session's prompts and replies, as the index stores it.

use std::cell::RefCell;
use std::io::Read;

use zstd::bulk::Compressor;
use zstd::stream::read::Decoder;
use zstd::zstd_safe::DCtx;

use crate::{Error, Result};

const LEVEL: i32 = 3;

thread_local! {
    // Making a context costs about as much as using it on one passage.
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(LEVEL).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

/// The compressed text.
pub(super) struct Passage(pub Vec<u8>);

impl Passage {
    pub fn new(text: &str) -> Self {
        let mut bytes = COMPRESSOR
            .with_borrow_mut(|compressor| compressor.compress(text.as_bytes()))
            .expect("the buffer has room for the worst case");
        bytes.shrink_to_fit();
        Self(bytes)
    }

    pub fn text(&self) -> Result<String> {
        let mut text = String::new();
        DECOMPRESSOR
            .with_borrow_mut(|context| {
                // A damaged passage leaves the context in the middle of a frame.
                let _ = context.reset(zstd::zstd_safe::ResetDirective::SessionOnly);
                Decoder::with_context(&*self.0, context).read_to_string(&mut text)
            })
            .map_err(|error| Error::Damaged(error.to_string()))?;
        Ok(text)
    }
}

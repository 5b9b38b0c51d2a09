//! Tells the failures that a change to the work could remove from those of the repository or the machine.

use std::fmt;

use anyhow::Error;

/// A conflict, or the refusal of a hook or of the check. It reads as the error that it wraps.
#[derive(Debug)]
pub struct Fixable(Error);

impl Fixable {
    pub(crate) fn mark(error: Error) -> Error {
        Error::new(Self(error))
    }
}

impl fmt::Display for Fixable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl std::error::Error for Fixable {}

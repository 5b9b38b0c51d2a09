//! Reads the CLIs' own sessions, past and live. Their files are never written.

pub mod archive;
pub(crate) mod database;
pub mod external;
pub mod lines;

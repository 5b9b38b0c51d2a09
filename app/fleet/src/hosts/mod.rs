//! The two ends of the `ssh` session to a host.

pub mod link;
#[cfg(test)]
mod properties;
pub mod relay;
mod ssh;
pub(crate) mod streams;

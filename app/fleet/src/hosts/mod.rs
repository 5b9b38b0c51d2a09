//! The two ends of the `ssh` session to a host.

pub mod link;
#[cfg(test)]
mod properties;
pub mod relay;
pub(crate) mod streams;

//! Follows pull requests until they merge, and takes work in from GitHub.

mod answers;
mod discovery;
mod ending;
mod feedback;
mod issues;
mod polling;
mod requests;

pub use self::answers::answer;
use crate::runtime::Services;

pub fn register(services: Services) -> Services {
    services.with(discovery::Discovery::default()).with(polling::Polling::default()).with(answers::Forwarding)
}

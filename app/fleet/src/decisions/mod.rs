//! The queue of decisions: answers, the waiters that they go to, and notifications.

mod answers;
mod fixes;
mod notifications;
mod quota;
mod waiters;

use crate::runtime::Services;

pub fn register(services: Services) -> Services {
    services
        .with(waiters::Waiters::default())
        .with(fixes::Fixes)
        .with(quota::QuotaRetries::default())
        .with(notifications::Notifications::default())
}

//! The index of the CLIs' past sessions, and reading one of them.

mod batches;
mod indexer;
mod service;
mod transcript;
pub mod work;

pub use self::indexer::run as run_indexer;
pub use self::service::{HistoryReader, HistoryService, Progress, SessionState};
pub use self::transcript::read_without_index;

//! Reviewing an agent's work: its diff, viewed marks, comment threads, rollbacks and evidence.

mod changed_tests;
mod check_files;
mod comments;
mod commit_message;
mod diffs;
mod evidence;
mod record;
mod rollbacks;
mod shell_steps;
mod test_runs;
mod viewed;

pub use self::comments::{Round, import_layout_comments};
pub use self::commit_message::{CommitMessage, check_commit_message};
pub use self::diffs::{read_review, refuse_while_launching};
pub use self::evidence::{EvidenceCollector, waiting_for_review};

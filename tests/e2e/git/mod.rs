//! Review and merge in the repositories that people really have.

mod base;
mod branches;
mod diff;
mod hooks;
mod interruptions;
mod removal;
mod repositories;

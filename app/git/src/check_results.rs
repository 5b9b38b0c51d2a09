//! Runs the project's check, and remembers the result by tree.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use bridgeview_store::text::digest;
use serde::{Deserialize, Serialize};

use crate::check_checkout::CheckCheckout;
use crate::{MergeJob, Settings, files};

const MAX_RESULTS: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CheckResult {
    pub has_passed: bool,
    pub output: String,
    pub seconds: u64,
}

impl MergeJob {
    fn results_folder(&self) -> PathBuf {
        self.check_folder.with_added_extension("results")
    }

    fn result_file(&self, tree: &str) -> PathBuf {
        let Settings { check, setup, copy, .. } = &self.checkout.settings;
        self.results_folder()
            .join(digest(serde_json::json!([tree, check, setup, copy]).to_string().as_bytes()))
    }

    pub(crate) fn stored_result(&self, tree: &str) -> Option<CheckResult> {
        serde_json::from_slice(&std::fs::read(self.result_file(tree)).ok()?).ok()
    }

    /// A check that has passed on this tree is not repeated. One that has failed is, since its cause may
    /// have been outside the tree.
    pub(crate) fn check_commit(
        &self,
        command: &str,
        onto: Option<&str>,
        commit: &str,
    ) -> Result<CheckResult> {
        let tree = self.checkout.repo(&self.env)?.tree_of(commit)?;
        if let Some(passed) = self.stored_result(&tree).filter(|result| result.has_passed) {
            return Ok(passed);
        }
        let start = Instant::now();
        let run = CheckCheckout::new(self)?.run_check(command, onto, commit);
        let result = CheckResult {
            has_passed: run.is_ok(),
            output: run.as_ref().map_or_else(|error| format!("{error:#}"), Clone::clone),
            seconds: start.elapsed().as_secs(),
        };
        if result.has_passed || !self.env.is_cancelled() {
            // If this fails, the check only runs once more.
            let _ = self.store_result(&tree, &result);
        }
        run.map(|_| result)
    }

    fn store_result(&self, tree: &str, result: &CheckResult) -> Result<()> {
        files::create_private_folder(&self.results_folder())?;
        bridgeview_store::file::replace(&self.result_file(tree), serde_json::to_vec(result)?)?;
        let mut all = Vec::from_iter(self.results_folder().read_dir()?.flatten());
        all.sort_by_cached_key(|entry| {
            std::cmp::Reverse(entry.metadata().and_then(|file| file.modified()).ok())
        });
        Ok(all.iter().skip(MAX_RESULTS).try_for_each(|old| files::remove(&old.path()))?)
    }
}

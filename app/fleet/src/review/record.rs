//! Stores changes to a review, and has the windows read it again.

use anyhow::Result;
use bridgeview_store::review::ReviewRecord;
use bridgeview_store::{AgentId, Details};

use crate::agents::observe::amend;
use crate::runtime::Context;

pub fn update_review<T>(
    cx: &Context,
    id: &AgentId,
    change: impl FnOnce(&mut ReviewRecord) -> Result<T>,
) -> Result<T> {
    cx.store.atomically(|| {
        let mut record = cx.store.review(id)?;
        let result = change(&mut record)?;
        cx.store.save_review(id, &record)?;
        mark_changed(cx, id).map(|()| result)
    })
}

pub fn mark_changed(cx: &Context, id: &AgentId) -> Result<()> {
    amend(cx, id, |details| details.review_version += 1)
}

/// The user has changed what an approval would commit, so the trial merge and the check run again.
pub fn forget_results(details: &mut Details) {
    details.user_edits += 1;
    details.assessment = None;
    details.evidence = None;
    details.completion.take_if(|completion| completion.failure.is_some());
}

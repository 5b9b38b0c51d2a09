//! What one piece of evidence says about an agent.

use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{EventKind, Source};

/// One line of the event log, and what it means for the lifecycle.
#[derive(Debug)]
pub struct Observation {
    pub source: Source,
    pub kind: EventKind,
    pub detail: Option<String>,
    pub facts: Vec<Fact>,
}

impl Observation {
    pub fn new(source: Source, kind: EventKind, facts: impl Into<Vec<Fact>>) -> Self {
        Self { source, kind, detail: None, facts: facts.into() }
    }

    /// Creates an observation of something that Bridgeview itself does or notices.
    pub fn own(kind: EventKind, facts: impl Into<Vec<Fact>>) -> Self {
        Self::new(Source::Process, kind, facts)
    }

    /// Creates an observation that is logged under the provider's own event name.
    pub(crate) fn named(source: Source, name: impl Into<String>, facts: impl Into<Vec<Fact>>) -> Self {
        Self::new(source, EventKind::Other(name.into()), facts)
    }

    pub fn detail(self, detail: Option<impl ToString>) -> Self {
        Self { detail: detail.as_ref().map(ToString::to_string), ..self }
    }
}

//! The History view's requests, their replies, and the user's filters and selection.

use std::collections::BTreeSet;

use bridgeview_api::{Command, Replied};
use bridgeview_store::history::{SearchResults, Session, Transcript};
use bridgeview_store::{Run, SessionId};

use crate::features::fetched::Fetched;
use crate::features::transcript::TranscriptView;
use crate::scene::Period;

#[derive(Clone, Default, PartialEq)]
pub enum Source {
    #[default]
    All,
    Provider(String),
    Runs,
}

#[derive(Default)]
pub struct History {
    pub text: String,
    pub period: Period,
    pub(super) source: Source,
    /// The number of pages loaded after the first.
    pub(super) more_pages: u32,
    pub(super) findings: Fetched<SearchResults>,
    pub(super) days: Fetched<SearchResults>,
    pub(super) transcript: Fetched<Transcript>,
    pub(super) runs: Fetched<Vec<Run>>,
    pub(super) run: Fetched<Run>,
    /// The qualified id of a session, or the id of a run.
    pub(super) selected: Option<String>,
    /// A session, and the subagent whose transcript is shown in its place.
    pub(super) subagent: Option<(SessionId, SessionId)>,
    pub(super) ticked: Vec<SessionId>,
    pub transcript_view: TranscriptView,
}

impl History {
    /// Returns whether this view sent the command, in which case it shows the failure itself.
    pub fn fail(&mut self, command: &Command, cause: &str) -> bool {
        self.findings.fail(command, cause)
            || self.days.fail(command, cause)
            || self.transcript.fail(command, cause)
            || self.runs.fail(command, cause)
            || self.run.fail(command, cause)
    }

    /// Ignores replies to other views' requests.
    pub fn take(&mut self, replied: Replied) {
        match replied {
            Replied::GetTranscript(request, transcript)
                if self.transcript.awaits(&request.clone().into()) =>
            {
                self.transcript.take(transcript);
                self.transcript_view.is_outdated = true;
            }
            Replied::ListRuns(_, runs) => self.runs.take(runs),
            Replied::GetRun(_, run) => self.run.take(run),
            Replied::SearchHistory(search, findings) if search.query.days_at_offset.is_some() => {
                self.days.take(findings)
            }
            Replied::SearchHistory(_, findings) => {
                let before = self.selected().map(|session| (session.updated_at, session.tokens));
                self.findings.take(findings);
                self.transcript.is_outdated |=
                    before != self.selected().map(|session| (session.updated_at, session.tokens));
            }
            _ => {}
        }
    }

    pub fn invalidate(&mut self) {
        [self.findings.is_outdated, self.days.is_outdated, self.runs.is_outdated, self.run.is_outdated] =
            [true; 4];
    }

    pub fn search_for(&mut self, text: String) {
        self.text = text;
        self.source = Source::All;
        self.selected = None;
        self.more_pages = 0;
    }

    pub fn show_run(&mut self, run: Run) {
        self.search_for(String::new());
        self.source = Source::Runs;
        self.selected = Some(run.id);
        self.invalidate();
    }

    pub(super) fn sessions(&self) -> &[Session] {
        self.findings
            .value()
            .filter(|_| self.source != Source::Runs)
            .map_or(&[], |findings| &findings.sessions)
    }

    pub(super) fn listed_runs(&self) -> Vec<&Run> {
        let terms = bridgeview_store::history::Terms::of(&self.text);
        let (since, until) = self.period.bounds();
        let is_wanted = |run: &&Run| {
            Some(run.started_at) >= since
                && until.is_none_or(|until| run.started_at < until)
                && terms.are_all_in(&run.prompt)
        };
        self.runs
            .value()
            .filter(|_| self.source == Source::Runs)
            .into_iter()
            .flatten()
            .filter(is_wanted)
            .collect()
    }

    pub fn session(&self, id: &SessionId) -> Option<&Session> {
        self.sessions().iter().find(|session| session.id == *id)
    }

    /// The first session is selected until the user picks another.
    pub fn selected(&self) -> Option<&Session> {
        let is_picked =
            |session: &&Session| self.selected.as_ref().is_some_and(|id| *id == session.id.qualified());
        self.sessions().iter().find(is_picked).or(self.sessions().first())
    }

    pub fn selected_run(&self) -> Option<&Run> {
        let runs = self.listed_runs();
        runs.iter().find(|run| Some(&run.id) == self.selected.as_ref()).or(runs.first()).copied()
    }

    pub fn step(&mut self, rows: isize) {
        let of_runs = self.listed_runs().into_iter().map(|run| run.id.clone());
        let ids = Vec::from_iter(self.sessions().iter().map(|session| session.id.qualified()).chain(of_runs));
        let row = ids
            .iter()
            .position(|id| Some(id) == self.selected.as_ref())
            .unwrap_or(0)
            .saturating_add_signed(rows);
        self.selected = ids.get(row).or(ids.last()).cloned();
        self.subagent = None;
    }

    /// Only the kinds that have sessions get a tab.
    pub(super) fn sources(&self) -> Vec<Source> {
        let shown = if let Source::Provider(kind) = &self.source { Some(kind) } else { None };
        let kinds = BTreeSet::from_iter(
            self.findings.value().into_iter().flat_map(|found| &found.providers).chain(shown),
        );
        [Source::All]
            .into_iter()
            .chain(kinds.into_iter().cloned().map(Source::Provider))
            .chain([Source::Runs])
            .collect()
    }

    pub fn step_source(&mut self, step: isize) {
        let all = self.sources();
        let current = all.iter().position(|source| *source == self.source).unwrap_or(0);
        self.source = all[current.saturating_add_signed(step).min(all.len() - 1)].clone();
        self.selected = None;
    }

    pub fn toggle(&mut self, id: SessionId) {
        if self.ticked.extract_if(.., |ticked| *ticked == id).count() == 0 {
            self.ticked.push(id);
        }
    }

    /// Returns the ticked sessions, or else the selected one.
    pub fn chosen(&self) -> Vec<SessionId> {
        match self.ticked.is_empty() {
            true => Vec::from_iter(self.selected().map(|session| session.id.clone())),
            false => self.ticked.clone(),
        }
    }
}

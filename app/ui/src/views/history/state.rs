//! What the History view has asked, what it was told, and where the user is in it.

use std::time::Duration;

use bridgeview_fleet::protocol::Command;
use bridgeview_fleet::providers::{self, Description};
use bridgeview_store::Run;
use bridgeview_store::history::{Findings, Session, Transcript};
use egui::Ui;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::transcript::Reader;
use crate::state::Intent;

/// A busy agent changes its session all the time.
const SECONDS_BETWEEN_RELOADS: f64 = 1.0;

/// An answer from the supervisor. One question at a time is on its way.
pub struct Fetched<T> {
    asked: Option<Command>,
    asked_at: f64,
    is_on_its_way: bool,
    is_outdated: bool,
    /// It is asked for again as soon as it is outdated.
    pub is_urgent: bool,
    pub answer: Option<Result<T, String>>,
}

impl<T> Default for Fetched<T> {
    fn default() -> Self {
        Self {
            asked: None,
            asked_at: 0.0,
            is_on_its_way: false,
            is_outdated: false,
            is_urgent: false,
            answer: None,
        }
    }
}

impl<T: DeserializeOwned> Fetched<T> {
    pub fn want(&mut self, ui: &Ui, command: Command, intents: &mut Vec<Intent>) {
        let (now, is_new) = (ui.input(|input| input.time), self.asked.as_ref() != Some(&command));
        let wait = self.asked_at + SECONDS_BETWEEN_RELOADS - now;
        if self.is_on_its_way || !(is_new || self.is_outdated) {
        } else if !is_new && !self.is_urgent && wait > 0.0 {
            ui.request_repaint_after(Duration::from_secs_f64(wait));
        } else {
            intents.push(Intent::Command(command.clone()));
            (self.asked, self.asked_at, self.is_on_its_way, self.is_outdated) =
                (Some(command), now, true, false);
        }
    }

    pub fn value(&self) -> Option<&T> {
        self.answer.as_ref()?.as_ref().ok()
    }

    pub fn failure(&self) -> Option<&String> {
        self.answer.as_ref()?.as_ref().err()
    }

    fn awaits(&self, command: &Command) -> bool {
        self.is_on_its_way && self.asked.as_ref() == Some(command)
    }

    fn take(&mut self, answer: Result<Value, String>) {
        self.is_on_its_way = false;
        self.answer =
            Some(answer.and_then(|value| serde_json::from_value(value).map_err(|error| error.to_string())));
    }
}

/// Days before today, of a session's last activity.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Period {
    #[default]
    Any,
    Within(i32),
    Before(i32),
}

impl Period {
    pub const ALL: [Self; 7] = [
        Self::Any,
        Self::Within(1),
        Self::Within(7),
        Self::Within(30),
        Self::Within(90),
        Self::Before(30),
        Self::Before(90),
    ];

    pub fn label(self) -> String {
        match self {
            Self::Any => "Any time".into(),
            Self::Within(1) => "Today".into(),
            Self::Within(days) => format!("Last {days} days"),
            Self::Before(days) => format!("Over {days} days ago"),
        }
    }

    /// Since and until, at midnights, so that the question stays the same all day.
    pub fn bounds(self) -> (Option<Timestamp>, Option<Timestamp>) {
        let start = |days: i32| {
            Some(
                today()
                    .saturating_sub((days - 1).days())
                    .to_zoned_datetime(TimeZone::system())
                    .ok()?
                    .timestamp(),
            )
        };
        match self {
            Self::Any => (None, None),
            Self::Within(days) => (start(days), None),
            Self::Before(days) => (None, start(days)),
        }
    }
}

pub fn today() -> Date {
    TimeZone::system().to_datetime(Timestamp::now()).date()
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shelf {
    #[default]
    All,
    Provider(Description),
    Runs,
}

impl Shelf {
    pub fn all() -> Vec<Self> {
        let each = providers::descriptions().filter(|provider| providers::keeps_sessions(provider.kind));
        [Self::All].into_iter().chain(each.map(Self::Provider)).chain([Self::Runs]).collect()
    }
}

#[derive(Default)]
pub struct History {
    pub text: String,
    pub period: Period,
    pub(super) shelf: Shelf,
    /// Beyond the first page.
    pub(super) more_pages: u32,
    pub(super) findings: Fetched<Findings>,
    pub(super) days: Fetched<Findings>,
    pub(super) transcript: Fetched<Transcript>,
    pub(super) runs: Fetched<Vec<Run>>,
    pub(super) run: Fetched<Run>,
    /// The id of a session or a run.
    pub(super) selected: Option<String>,
    /// A session, and the subagent whose transcript is shown in its place.
    pub(super) subagent: Option<(String, String)>,
    pub(super) ticked: Vec<String>,
    pub reader: Reader,
}

impl History {
    pub fn awaits(&self, command: &Command) -> bool {
        [
            self.findings.awaits(command),
            self.days.awaits(command),
            self.transcript.awaits(command),
            self.runs.awaits(command),
            self.run.awaits(command),
        ]
        .contains(&true)
    }

    pub fn take(&mut self, command: Command, answer: Result<Value, String>) {
        match command {
            Command::Transcript { .. } => {
                self.transcript.take(answer);
                self.reader.is_outdated = true;
            }
            Command::Runs { .. } => self.runs.take(answer),
            Command::Run { .. } => self.run.take(answer),
            _ if self.days.awaits(&command) => self.days.take(answer),
            _ => {
                let before = self.selected().map(|session| (session.updated_at, session.tokens));
                self.findings.take(answer);
                self.transcript.is_outdated |=
                    before != self.selected().map(|session| (session.updated_at, session.tokens));
            }
        }
    }

    pub fn outdate(&mut self) {
        [self.findings.is_outdated, self.days.is_outdated, self.runs.is_outdated, self.run.is_outdated] =
            [true; 4];
    }

    pub fn search_for(&mut self, text: String) {
        (self.text, self.shelf, self.selected, self.more_pages) = (text, Shelf::All, None, 0);
    }

    pub(super) fn sessions(&self) -> &[Session] {
        self.findings.value().filter(|_| self.shelf != Shelf::Runs).map_or(&[], |findings| &findings.sessions)
    }

    pub(super) fn listed_runs(&self) -> Vec<&Run> {
        let (terms, (since, until)) =
            (bridgeview_store::history::Terms::of(&self.text), self.period.bounds());
        let is_wanted = |run: &&Run| {
            Some(run.started_at) >= since
                && until.is_none_or(|until| run.started_at < until)
                && terms.are_all_in(&run.prompt)
        };
        self.runs
            .value()
            .filter(|_| self.shelf == Shelf::Runs)
            .into_iter()
            .flatten()
            .filter(is_wanted)
            .collect()
    }

    pub fn session(&self, id: &str) -> Option<&Session> {
        self.sessions().iter().find(|session| session.id == id)
    }

    /// The first, until the user picks another.
    pub fn selected(&self) -> Option<&Session> {
        self.selected.as_ref().and_then(|id| self.session(id)).or(self.sessions().first())
    }

    pub fn selected_run(&self) -> Option<&Run> {
        let runs = self.listed_runs();
        runs.iter().find(|run| Some(&run.id) == self.selected.as_ref()).or(runs.first()).copied()
    }

    pub fn step(&mut self, rows: isize) {
        let of_runs = self.listed_runs().into_iter().map(|run| &run.id);
        let ids = Vec::from_iter(self.sessions().iter().map(|session| &session.id).chain(of_runs));
        let row = ids
            .iter()
            .position(|id| Some(*id) == self.selected.as_ref())
            .unwrap_or(0)
            .saturating_add_signed(rows);
        (self.selected, self.subagent) = (ids.get(row).or(ids.last()).map(|id| id.to_string()), None);
    }

    pub fn step_shelf(&mut self, step: isize) {
        let all = Shelf::all();
        let current = all.iter().position(|shelf| *shelf == self.shelf).unwrap_or(0);
        (self.shelf, self.selected) = (all[current.saturating_add_signed(step).min(all.len() - 1)], None);
    }

    pub fn toggle(&mut self, id: String) {
        if self.ticked.extract_if(.., |ticked| *ticked == id).count() == 0 {
            self.ticked.push(id);
        }
    }

    /// Those that are ticked, or else the selected one.
    pub fn chosen(&self) -> Vec<String> {
        match self.ticked.is_empty() {
            true => Vec::from_iter(self.selected().map(|session| session.id.clone())),
            false => self.ticked.clone(),
        }
    }
}

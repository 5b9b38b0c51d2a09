//! A value that a view asks the supervisor for.

use std::time::Duration;

use bridgeview_api::Command;
use egui::Ui;

use crate::scene::Intent;

/// Reloads are throttled, because a busy agent changes its session all the time.
const RELOAD_INTERVAL_SECONDS: f64 = 1.0;

/// A value fetched from the supervisor. At most one request is in flight at a time.
pub struct Fetched<T> {
    requested: Option<Command>,
    requested_at: f64,
    is_in_flight: bool,
    pub is_outdated: bool,
    /// The value is reloaded as soon as it is outdated, without throttling.
    pub is_urgent: bool,
    pub answer: Option<Result<T, String>>,
}

impl<T> Default for Fetched<T> {
    fn default() -> Self {
        Self {
            requested: None,
            requested_at: 0.0,
            is_in_flight: false,
            is_outdated: false,
            is_urgent: false,
            answer: None,
        }
    }
}

impl<T> Fetched<T> {
    pub fn request(&mut self, ui: &Ui, command: Command, intents: &mut Vec<Intent>) {
        let now = ui.input(|input| input.time);
        let is_new = self.requested.as_ref() != Some(&command);
        let wait = self.requested_at + RELOAD_INTERVAL_SECONDS - now;
        if self.is_in_flight || !(is_new || self.is_outdated) {
        } else if !is_new && !self.is_urgent && wait > 0.0 {
            ui.request_repaint_after(Duration::from_secs_f64(wait));
        } else {
            intents.push(Intent::Command(command.clone()));
            self.requested = Some(command);
            self.requested_at = now;
            self.is_in_flight = true;
            self.is_outdated = false;
        }
    }

    pub fn is_loading(&self) -> bool {
        self.is_in_flight
    }

    pub fn value(&self) -> Option<&T> {
        self.answer.as_ref()?.as_ref().ok()
    }

    pub fn failure(&self) -> Option<&String> {
        self.answer.as_ref()?.as_ref().err()
    }

    pub fn awaits(&self, command: &Command) -> bool {
        self.is_in_flight && self.requested.as_ref() == Some(command)
    }

    pub fn take(&mut self, answer: T) {
        self.is_in_flight = false;
        self.answer = Some(Ok(answer));
    }

    /// Returns whether the command was the request in flight.
    pub fn fail(&mut self, command: &Command, cause: &str) -> bool {
        let is_own = self.awaits(command);
        if is_own {
            self.is_in_flight = false;
            self.answer = Some(Err(cause.into()));
        }
        is_own
    }
}

//! Handles the messages from a holder's viewers.

use std::time::Instant;

use mio::Token;

use super::keyboard::is_deliberate;
use super::{Holder, Notice};
use crate::input::Input;
use crate::protocol::{FromHolder, PaneSnapshot, Scroll, Select, ToHolder};
use crate::screen::Modes;
use crate::view::{self, Lines, View};

impl<N: FnMut(Notice)> Holder<N> {
    pub(super) fn serve(&mut self, token: Token) {
        let Some(viewer) = self.viewers.get_mut(&token) else { return };
        viewer.flush();
        for message in viewer.receive() {
            self.handle(token, message);
        }
        self.viewers.retain(|_, viewer| !viewer.closed);
        if self.size_owner.is_some_and(|size_owner| !self.viewers.contains_key(&size_owner)) {
            self.size_owner = None;
            let successor = self.viewers.iter().rfind(|(_, viewer)| viewer.wanted_size.is_some());
            if let Some((&successor, _)) = successor {
                self.apply_viewer_size(successor);
            }
        }
    }

    fn handle(&mut self, token: Token, message: ToHolder) {
        if matches!(message, ToHolder::Snapshot { .. } | ToHolder::Type(_) | ToHolder::Sleep(_)) {
            self.match_screen();
        }
        let condition = self.condition();
        let is_unwatched = self.viewers.len() == 1;
        let is_in_window = self.viewers.values().any(|viewer| viewer.watching && viewer.has_sent_palette);
        let Some(viewer) = self.viewers.get_mut(&token) else { return };
        let emulator = &self.emulator;
        match message {
            ToHolder::RemoteViewer => viewer.is_remote = true,
            ToHolder::Watch => viewer.watching = true,
            ToHolder::Resize { size, cell_pixels } => {
                viewer.wanted_size = Some((size.bounded(), cell_pixels));
                if self.size_owner.is_none_or(|size_owner| size_owner == token) {
                    self.apply_viewer_size(token);
                }
            }
            ToHolder::Scrollback(lines) => {
                self.emulator.set_scrollback(lines);
                self.screen_changed();
            }
            ToHolder::Watchlist(watchlist) => self.screen_matcher.watch(watchlist),
            // A window that shows the pane may be on another machine, with another theme than the supervisor's.
            ToHolder::Palette(_) if is_in_window && viewer.wanted_size.is_none() => {}
            ToHolder::Palette(palette) => {
                viewer.has_sent_palette = true;
                self.emulator.set_palette(palette);
                self.screen_changed();
            }
            ToHolder::Input(input) => {
                if is_deliberate(&input) {
                    viewer.view.scroll(emulator, Scroll::Bottom);
                    viewer.view.select(emulator, Select::Clear);
                    self.apply_viewer_size(token);
                }
                self.handle_input(input);
            }
            ToHolder::Scroll(scroll) => viewer.view.scroll(emulator, scroll),
            ToHolder::Select(select) => viewer.view.select(emulator, select),
            ToHolder::Copy => viewer.send(&FromHolder::Selected(viewer.view.selected_text(emulator))),
            ToHolder::Find { text, from } => {
                let found = viewer.view.find(emulator, &text, from);
                viewer.send(&FromHolder::Found(found));
            }
            ToHolder::Snapshot { history } => viewer.send(&FromHolder::Snapshot(PaneSnapshot {
                screen: View::default().screen(emulator),
                history: history.then(|| emulator.all_text()),
                condition,
                millis_since_input: self.keyboard.last_input.map(|at| at.elapsed().as_millis() as u64),
                millis_since_output: self
                    .screen_matcher
                    .last_output()
                    .map(|at| at.elapsed().as_millis() as u64),
                unfinished_line: self.keyboard.check_line(|| emulator.cursor_row()),
                line_limit: self.child.line_limit(),
                is_unwatched,
            })),
            ToHolder::Type(typing) => {
                viewer.send(&FromHolder::Typing { accepted: self.keyboard.begin(typing, condition) })
            }
            ToHolder::Signalled { is_ready } => {
                self.reported_at = None;
                self.held_report = None;
                if !is_ready {
                    self.keyboard.cancel_typing();
                }
            }
            ToHolder::CancelTyping(id) => self.keyboard.cancel_typing_by_id(id),
            ToHolder::Stop => self.stop(),
            ToHolder::Sleep(expected) if expected == condition => self.sleep(),
            ToHolder::Sleep(_) => {}
        }
    }

    pub(super) fn handle_input(&mut self, input: Input) {
        self.keyboard.check_line(|| self.emulator.cursor_row());
        let Some(input) = self.keyboard.admit(input) else { return };
        let bytes = input.encode(Modes::empty());
        if is_deliberate(&input) && bytes.ends_with(b"\r") {
            self.screen_matcher.expect_receipt(None, &self.emulator);
        }
        self.suspension.saw_input(&bytes, Instant::now());
        self.write(&input);
        if self.notice_interrupts && self.report.is_none() && matches!(bytes[..], [0x1b | 0x03]) {
            (self.notify)(Notice::InterruptKey);
        }
    }

    /// Gives the pane this viewer's size, if it has one.
    fn apply_viewer_size(&mut self, token: Token) {
        let Some((size, cell_pixels)) = self.viewers.get(&token).and_then(|viewer| viewer.wanted_size) else {
            return;
        };
        self.size_owner = Some(token);
        self.emulator.cell_pixels = cell_pixels;
        if size != self.emulator.size() {
            let views = self.viewers.values_mut().map(|viewer| &mut viewer.view);
            view::resize(&mut self.emulator, views, |emulator| emulator.resize(size));
            self.screen_matcher.expect_redraw(Instant::now());
            self.child.resize(size, self.emulator.pixels());
            self.screen_changed();
        }
    }
}

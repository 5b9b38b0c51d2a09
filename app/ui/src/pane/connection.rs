//! A pane's connection to its holder, on threads of its own.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bridgeview_fleet::hosts::Reach;
use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::screen::Screen;

/// A window that is not drawing takes none, and a child may ring for ever.
const MOST_MESSAGES: usize = 64;

const FLOOD_GAP: Duration = Duration::from_millis(50);
const FLOOD_FRAMES: u32 = 4;

#[derive(Default)]
struct Received {
    /// The newest, if it has changed.
    screen: Option<Screen>,
    messages: Vec<FromHolder>,
    /// The user has just done something in the pane.
    is_expected: bool,
    ended_at: Option<Instant>,
    /// Freeing a screen's thousand runs is left to the thread that made them.
    spent: Option<Screen>,
}

/// Tells a flood, which nobody can read, from output that should show at once.
struct Pace {
    flood_delay: Duration,
    streak: u32,
    last: Instant,
}

impl Pace {
    fn delay(&mut self, is_expected: bool) -> Duration {
        let is_hard_on_the_last = std::mem::replace(&mut self.last, Instant::now()).elapsed() < FLOOD_GAP;
        self.streak = if is_hard_on_the_last && !is_expected { self.streak.saturating_add(1) } else { 0 };
        // Unlike no delay at all, the least one asks egui for one frame and not two.
        Duration::from_nanos(1) + if self.streak > FLOOD_FRAMES { self.flood_delay } else { Duration::ZERO }
    }
}

pub struct PaneConnection {
    outgoing: Sender<ToHolder>,
    received: Arc<Mutex<Received>>,
}

impl PaneConnection {
    /// A pane that has ended shows the screen that it left.
    pub fn open(pane: Reach, context: egui::Context, flood_delay: Duration) -> Self {
        let (outgoing, queued) = channel();
        let received = Arc::<Mutex<Received>>::default();
        let shared = Arc::clone(&received);
        let mut pace = Pace { flood_delay, streak: 0, last: Instant::now() };
        let mut deliver = move |change: &mut dyn FnMut(&mut Received)| {
            let mut received = shared.lock().unwrap_or_else(PoisonError::into_inner);
            change(&mut received);
            let delay = pace.delay(std::mem::take(&mut received.is_expected));
            let spent = received.spent.take();
            drop(received);
            context.request_repaint_after(delay);
            drop(spent);
        };
        std::thread::spawn(move || {
            if let Ok((mut sender, mut holder)) =
                pane.connect().and_then(|holder| Ok((holder.sender()?, holder)))
            {
                std::thread::spawn(move || {
                    queued.into_iter().for_each(|message| drop(sender.send(&message)));
                    sender.close();
                });
                let mut screen = Screen::default();
                while let Ok(message) = holder.receive() {
                    match message {
                        FromHolder::Hello { .. } => {}
                        FromHolder::Frame(frame) => {
                            screen.apply(frame);
                            deliver(&mut |received| received.screen = Some(screen.clone()));
                        }
                        other => deliver(&mut |received| {
                            received
                                .messages
                                .extend((received.messages.len() < MOST_MESSAGES).then(|| other.clone()))
                        }),
                    }
                }
            }
            if let Ok(last) = pane.last_screen() {
                deliver(&mut |received| received.screen = Some(last.screen.clone()));
            }
            deliver(&mut |received| received.ended_at = Some(Instant::now()));
        });
        Self { outgoing, received }
    }

    pub fn ended_at(&self) -> Option<Instant> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).ended_at
    }

    pub fn send(&self, message: ToHolder) {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).is_expected = true;
        let _ = self.outgoing.send(message);
    }

    /// Brings `screen` up to date. Returns whether it changed, and the messages that came.
    pub fn take(&self, screen: &mut Screen) -> (bool, Vec<FromHolder>) {
        let mut received = self.received.lock().unwrap_or_else(PoisonError::into_inner);
        let newer = received.screen.take();
        let has_changed =
            newer.map(|newer| received.spent = Some(std::mem::replace(screen, newer))).is_some();
        (has_changed, std::mem::take(&mut received.messages))
    }
}

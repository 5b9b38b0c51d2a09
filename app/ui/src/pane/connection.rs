//! A pane's connection to its holder, on threads of its own.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bridgeview_api::PaneAddress;
use bridgeview_terminal::EndedPane;
use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::screen::Screen;

/// The queue is bounded, because a hidden window does not drain it and a child may ring the bell forever.
const MAX_MESSAGES: usize = 64;

const MAX_FLOOD_INTERVAL: Duration = Duration::from_millis(50);
const FLOOD_FRAMES: u32 = 4;

#[derive(Default)]
struct Received {
    /// The newest screen, if it has changed.
    screen: Option<Screen>,
    /// What the pane has left behind.
    ended: Option<EndedPane>,
    messages: Vec<FromHolder>,
    /// The user has just sent input to the pane.
    follows_input: bool,
    ended_at: Option<Instant>,
    /// A replaced screen. The reader thread allocated its many runs, so that thread frees them too.
    retired_screen: Option<Screen>,
}

/// Distinguishes a flood of output, which nobody can read, from output that should show at once.
struct RepaintThrottle {
    flood_delay: Duration,
    streak: u32,
    last: Instant,
}

impl RepaintThrottle {
    fn delay(&mut self, follows_input: bool) -> Duration {
        let is_rapid = std::mem::replace(&mut self.last, Instant::now()).elapsed() < MAX_FLOOD_INTERVAL;
        self.streak = if is_rapid && !follows_input { self.streak.saturating_add(1) } else { 0 };
        // A zero delay asks egui for two frames, and the smallest nonzero delay asks for one.
        Duration::from_nanos(1) + if self.streak > FLOOD_FRAMES { self.flood_delay } else { Duration::ZERO }
    }
}

pub struct PaneConnection {
    outgoing: Sender<ToHolder>,
    received: Arc<Mutex<Received>>,
}

impl PaneConnection {
    /// A pane that has ended shows its final screen.
    pub fn open(pane: PaneAddress, context: egui::Context, flood_delay: Duration) -> Self {
        let (outgoing, queued) = channel();
        let received = Arc::<Mutex<Received>>::default();
        let shared = Arc::clone(&received);
        let mut throttle = RepaintThrottle { flood_delay, streak: 0, last: Instant::now() };
        let mut deliver = move |change: &mut dyn FnMut(&mut Received)| {
            let mut received = shared.lock().unwrap_or_else(PoisonError::into_inner);
            change(&mut received);
            let delay = throttle.delay(std::mem::take(&mut received.follows_input));
            let retired_screen = received.retired_screen.take();
            drop(received);
            context.request_repaint_after(delay);
            drop(retired_screen);
        };
        std::thread::spawn(move || {
            // After a failure the view shows the final screen, or connects again if the agent still runs.
            if let Ok((mut sender, mut holder)) =
                pane.connect().and_then(|holder| Ok((holder.sender()?, holder)))
            {
                std::thread::spawn(move || {
                    // A send fails only if the connection is lost, which the reader below reports.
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
                                .extend((received.messages.len() < MAX_MESSAGES).then(|| other.clone()))
                        }),
                    }
                }
            }
            let mut ended = pane.last_screen().ok().map(EndedPane::from);
            deliver(&mut |received| {
                received.ended = ended.take();
                received.ended_at = Some(Instant::now());
            });
        });
        Self { outgoing, received }
    }

    pub fn ended_at(&self) -> Option<Instant> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).ended_at
    }

    pub fn take_ended(&self) -> Option<EndedPane> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).ended.take()
    }

    pub fn send(&self, message: ToHolder) {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).follows_input = true;
        // The send fails only once the pane has ended and takes no more input.
        let _ = self.outgoing.send(message);
    }

    /// Brings `screen` up to date. Returns whether it changed, and the messages that came.
    pub fn take(&self, screen: &mut Screen) -> (bool, Vec<FromHolder>) {
        let mut received = self.received.lock().unwrap_or_else(PoisonError::into_inner);
        let newer = received.screen.take();
        let has_changed =
            newer.map(|newer| received.retired_screen = Some(std::mem::replace(screen, newer))).is_some();
        (has_changed, std::mem::take(&mut received.messages))
    }
}

//! A pane's connection to its holder, on threads of its own.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::screen::Screen;
use bridgeview_terminal::{Connection, Pane};

/// A window that is not drawing takes none, and a child may ring for ever.
const MOST_MESSAGES: usize = 64;

#[derive(Default)]
pub struct Received {
    /// The newest, if it has changed.
    pub screen: Option<Screen>,
    pub messages: Vec<FromHolder>,
}

pub struct PaneConnection {
    outgoing: Sender<ToHolder>,
    received: Arc<Mutex<Received>>,
}

impl PaneConnection {
    /// A pane that has ended shows the screen that it left.
    pub fn open(pane: Pane, context: egui::Context) -> Self {
        let (outgoing, queued) = channel();
        let received = Arc::<Mutex<Received>>::default();
        let shared = Arc::clone(&received);
        let deliver = move |change: &mut dyn FnMut(&mut Received)| {
            change(&mut shared.lock().unwrap_or_else(PoisonError::into_inner));
            // Unlike `request_repaint`, any delay asks for one frame and not two.
            context.request_repaint_after(std::time::Duration::from_nanos(1));
        };
        std::thread::spawn(move || {
            if let Ok((mut sender, mut holder)) =
                Connection::open(&pane).and_then(|holder| Ok((holder.sender()?, holder)))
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
        });
        Self { outgoing, received }
    }

    pub fn send(&self, message: ToHolder) {
        let _ = self.outgoing.send(message);
    }

    pub fn take(&self) -> Received {
        std::mem::take(&mut self.received.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

//! `bridgeview attach` shows a pane in the user's own terminal.

use std::io::{IsTerminal, Read, Write, stdin, stdout};
use std::sync::mpsc;

use anyhow::{Result, ensure};
use bridgeview_api::requests::SetViewedPane;
use bridgeview_fleet::roles::Identity;
use bridgeview_store::AgentRef;
use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::relay::{self, Relay};
use bridgeview_terminal::screen::Size;
use rustix::termios::{InputModes, LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::{Context, panes};

enum Event {
    Holder(Box<FromHolder>),
    Typed(Vec<u8>),
    Resized,
    End(&'static str),
}

/// Restores the terminal's settings when dropped, including during a panic.
struct RawTerminal {
    original: Termios,
    has_screen: bool,
}

impl RawTerminal {
    /// Output and Ctrl+C still work as usual.
    fn for_input() -> Result<Self> {
        let guard = Self { original: tcgetattr(stdin())?, has_screen: false };
        let mut raw = guard.original.clone();
        raw.input_modes -= InputModes::ICRNL;
        raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(guard)
    }

    fn take_screen(&mut self) -> Result<()> {
        let mut raw = self.original.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        self.has_screen = true;
        Ok(write(relay::ENTER)?)
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // These calls fail only if the terminal has been closed.
        let _ = self.has_screen.then(|| write(&relay::leave()));
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &self.original);
    }
}

fn write(text: &str) -> std::io::Result<()> {
    stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush())
}

pub fn run(context: &Context, agent: AgentRef) -> Result<()> {
    ensure!(
        stdin().is_terminal() && stdout().is_terminal(),
        "attach needs a terminal; in a script, use `screen` and `keys`"
    );
    // Keys that are typed while the agent wakes must arrive as they were pressed.
    let mut terminal = RawTerminal::for_input()?;
    let (agent, mut receiver) = panes::attend(context, agent)?;
    let is_own_pane = Identity::of_this_process(context.home()).is_ok_and(|own| own.agent == agent.id);
    ensure!(!is_own_pane, "this is the pane of {} already", agent.name);
    // Skip this for a remote host, which cannot detect when this process exits.
    if context.endpoint.host.is_none() {
        context.request(SetViewedPane { agent: Some(agent.id.clone()) })?;
    }
    let mut holder = receiver.sender()?;

    // The channel is unbuffered, so that a slow terminal applies backpressure and frames do not pile up.
    let (sender, events) = mpsc::sync_channel(0);
    let from_holder = sender.clone();
    let from_keyboard = sender.clone();
    std::thread::spawn(move || {
        let mut outcome = "can no longer be reached";
        while let Ok(message) = receiver.receive() {
            if matches!(message, FromHolder::Exited { .. }) {
                outcome = "has ended";
            }
            from_holder.send(Event::Holder(message.into()))?;
        }
        from_holder.send(Event::End(outcome))
    });
    let mut signals = Signals::new([SIGWINCH, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    std::thread::spawn(move || {
        signals.forever().try_for_each(|signal| {
            sender.send(if signal == SIGWINCH { Event::Resized } else { Event::End("goes on") })
        })
    });
    terminal.take_screen()?;
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = stdin().read(&mut buffer) {
            let (typed, detaches) = relay::split_at_detach(&buffer[..length]);
            if !typed.is_empty() {
                from_keyboard.send(Event::Typed(typed.into()))?;
            }
            if detaches {
                break;
            }
        }
        from_keyboard.send(Event::End("goes on"))
    });

    let mut relay = Relay::default();
    let mut event = Event::Resized;
    let outcome = loop {
        let sent = match event {
            Event::Holder(message) => Ok(write(&relay.show(*message))?),
            Event::Typed(bytes) => relay.route(&bytes).iter().try_for_each(|message| holder.send(message)),
            Event::Resized => {
                let window = tcgetwinsize(stdout())?;
                let size = if window.ws_col == 0 || window.ws_row == 0 {
                    Size::new(80, 24)
                } else {
                    Size::new(window.ws_col, window.ws_row)
                };
                write(&relay.resize(size))?;
                let cell_pixels = (window.ws_xpixel / size.columns, window.ws_ypixel / size.rows);
                holder
                    .send(&ToHolder::Resize { size, cell_pixels })
                    .and_then(|()| holder.send(&ToHolder::Watch))
            }
            Event::End(outcome) => break outcome,
        };
        event = if sent.is_ok() { events.recv()? } else { Event::End("has ended") };
    };
    drop(terminal);
    context.output.show(&agent, || format!("{} {outcome}.", agent.name))
}

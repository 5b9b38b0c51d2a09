//! `bridgeview attach`: a pane in the user's own terminal.

use std::io::{IsTerminal, Read, Write, stdin, stdout};
use std::sync::mpsc;

use anyhow::{Result, ensure};
use bridgeview_fleet::inside::Identity;
use bridgeview_fleet::protocol::Command;
use bridgeview_store::Agent;
use bridgeview_terminal::Connection;
use bridgeview_terminal::protocol::{FromHolder, Input, ToHolder};
use bridgeview_terminal::relay::{self, Relay};
use bridgeview_terminal::screen::Size;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::{Context, panes};

enum Happening {
    Holder(Box<FromHolder>),
    Typed(Vec<u8>),
    Resized,
    End(&'static str),
}

/// Puts the terminal back when dropped, a panic included.
struct RawTerminal(Termios);

impl RawTerminal {
    fn enter() -> Result<Self> {
        let guard = Self(tcgetattr(stdin())?);
        let mut raw = guard.0.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        write(relay::ENTER)?;
        Ok(guard)
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = write(&relay::leave());
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &self.0);
    }
}

fn write(text: &str) -> std::io::Result<()> {
    stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush())
}

pub fn run(context: &Context, agent: String) -> Result<()> {
    show(context, || {
        let (agent, holder) = panes::attend(context, agent)?;
        let is_own_pane = Identity::of_this_process(&context.home).is_ok_and(|own| own.agent == agent.id);
        ensure!(!is_own_pane, "this is the pane of {} already", agent.name);
        context.request::<()>(Command::Behold { agent: Some(agent.id.clone()) })?;
        Ok((agent, holder))
    })
}

pub fn show(context: &Context, connect: impl FnOnce() -> Result<(Agent, Connection)>) -> Result<()> {
    ensure!(
        stdin().is_terminal() && stdout().is_terminal(),
        "attach needs a terminal; in a script, use `screen` and `keys`"
    );
    let (agent, mut receiver) = connect()?;
    let mut holder = receiver.sender()?;

    // Unbuffered, so that a slow terminal slows the frames down instead of piling them up.
    let (sender, happenings) = mpsc::sync_channel(0);
    let (from_holder, from_keyboard) = (sender.clone(), sender.clone());
    std::thread::spawn(move || {
        let mut outcome = "can no longer be reached";
        while let Ok(message) = receiver.receive() {
            if matches!(message, FromHolder::Exited { .. }) {
                outcome = "has ended";
            }
            from_holder.send(Happening::Holder(message.into()))?;
        }
        from_holder.send(Happening::End(outcome))
    });
    let mut signals = Signals::new([SIGWINCH, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    std::thread::spawn(move || {
        signals.forever().try_for_each(|signal| {
            sender.send(if signal == SIGWINCH { Happening::Resized } else { Happening::End("goes on") })
        })
    });
    let terminal = RawTerminal::enter()?;
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = stdin().read(&mut buffer) {
            let (typed, detaches) = relay::split_at_detach(&buffer[..length]);
            if !typed.is_empty() {
                from_keyboard.send(Happening::Typed(typed.into()))?;
            }
            if detaches {
                break;
            }
        }
        from_keyboard.send(Happening::End("goes on"))
    });

    let mut relay = Relay::default();
    let mut happening = Happening::Resized;
    let outcome = loop {
        let sent = match happening {
            Happening::Holder(message) => Ok(write(&relay.show(*message))?),
            Happening::Typed(bytes) => holder.send(&ToHolder::Input(Input::Bytes(bytes))),
            Happening::Resized => {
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
            Happening::End(outcome) => break outcome,
        };
        happening = if sent.is_ok() { happenings.recv()? } else { Happening::End("has ended") };
    };
    drop(terminal);
    context.output.show(&agent, || format!("{} {outcome}.", agent.name))
}

//! Work that waits on git or on a shell, and so runs off the supervisor's thread.

use anyhow::Result;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::oneshot;

use super::{Message, Sender, Sequel, Supervisor};
use crate::protocol::{Envelope, Response};

type Json = Box<RawValue>;

pub(super) enum Reply {
    Now(Json),
    Later(Box<dyn FnOnce() -> Sequel<Json> + Send>),
}

impl Reply {
    pub fn now(value: impl Serialize) -> Result<Self> {
        Ok(Self::Now(to_raw_value(&value)?))
    }

    /// For work that needs nothing more of the supervisor.
    pub fn of<T: Serialize + Send + 'static>(
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        Self::later(work, |_, done| Ok(done))
    }

    pub fn later<T: Send + 'static, U: Serialize>(
        work: impl FnOnce() -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Supervisor, T) -> Result<U> + Send + 'static,
    ) -> Result<Self> {
        Ok(Self::Later(Box::new(move || {
            let done = work();
            Box::new(move |supervisor| Ok(to_raw_value(&then(supervisor, done?)?)?))
        })))
    }
}

/// From a thread that watches.
pub(super) fn notice(sender: &Sender, then: impl FnOnce(&mut Supervisor) -> Result<()> + Send + 'static) {
    let _ = sender.send(Message::Noticed(Box::new(then)));
}

impl Supervisor {
    pub(super) fn in_background<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) -> Result<()> + Send + 'static,
    ) {
        let sender = self.sender.clone();
        self.errands += 1;
        tokio::task::spawn_blocking(move || {
            let done = work();
            let _ = sender.send(Message::Finished(Box::new(move |supervisor| then(supervisor, done))));
        });
    }

    pub(super) fn respond(
        &mut self,
        envelope: Envelope,
        peer: Option<u32>,
        response: oneshot::Sender<Response>,
    ) -> Result<()> {
        let send = move |supervisor: &mut Self, result: Result<Json>| {
            let published = supervisor.publish();
            let _ = response.send(result.map_err(|error| format!("{error:#}")));
            published
        };
        match self.execute(envelope, peer) {
            Ok(Reply::Later(work)) => self.in_background(work, |supervisor, sequel| {
                let result = supervisor.drain_spool().and_then(|()| sequel(supervisor));
                send(supervisor, result)
            }),
            Ok(Reply::Now(json)) => send(self, Ok(json))?,
            Err(error) => send(self, Err(error))?,
        }
        Ok(())
    }
}

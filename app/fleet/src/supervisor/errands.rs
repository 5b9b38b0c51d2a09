//! Work that waits on git or on a shell, and so runs off the supervisor's thread.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::oneshot;

use super::{Message, Sender, Sequel, Supervisor};
use crate::protocol::{self, Envelope, Fate, Response};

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

    pub(super) fn settle(&self, token: &str) -> Result<Fate> {
        if self.store.begin_request(token)? {
            self.store.end_request(token, &protocol::line(&Fate::NeverArrived))?;
        }
        Ok(match self.store.response_to(token)? {
            Some(fate) => serde_json::from_str(&fate)?,
            None if self.under_way.contains(token) => Fate::UnderWay,
            None => Fate::Interrupted,
        })
    }

    pub(super) fn respond(
        &mut self,
        envelope: Envelope,
        peer: Option<u32>,
        response: oneshot::Sender<Response>,
    ) -> Result<()> {
        let token = envelope.token.clone();
        if let Some(token) = &token {
            if !self.store.begin_request(token)? {
                let _ = response.send(Err("it came too late, and was not carried out".into()));
                return Ok(());
            }
            self.under_way.insert(token.clone());
        }
        let send = move |supervisor: &mut Self, result: Result<Json>| {
            let (published, result) = (supervisor.publish(), result.map_err(|error| format!("{error:#}")));
            let stored = token.map(|token| {
                supervisor.under_way.remove(&token);
                supervisor.store.end_request(&token, &protocol::line(&json!({ "answered": result })))
            });
            let _ = response.send(result);
            published.and(stored.unwrap_or(Ok(())).map_err(Into::into))
        };
        let actor = match self.actor_of(peer, envelope.acts_as.as_deref()) {
            Ok(actor) => actor,
            Err(error) => return send(self, Err(error)),
        };
        match self.acting_as(actor.clone(), |supervisor| supervisor.execute(envelope, peer)) {
            Ok(Reply::Later(work)) => self.in_background(work, |supervisor, sequel| {
                let result = supervisor.drain_spool().and_then(|()| supervisor.acting_as(actor, sequel));
                send(supervisor, result)
            }),
            Ok(Reply::Now(json)) => send(self, Ok(json))?,
            Err(error) => send(self, Err(error))?,
        }
        Ok(())
    }
}

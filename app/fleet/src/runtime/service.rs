//! The two ways to add behaviour to the supervisor: a service, and a handler of a request.

use std::any::{Any, TypeId};
use std::cell::{RefCell, RefMut};
use std::time::Instant;

use anyhow::Result;
use bridgeview_api::Request;
use bridgeview_providers::Environment;

use super::{Changes, Context};

/// Owns one piece of state. No method may wait: what is slow goes into a job, through `Context::run`.
pub trait Service: Any {
    /// Takes outside evidence into the store, at the start of each turn.
    fn ingest(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// What it writes comes back as the next round of changes, so it must write only what is needed.
    fn react(&mut self, _cx: &Context, _changes: &Changes) -> Result<()> {
        Ok(())
    }

    /// When `tick` is due.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    fn tick(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// One of the paths that it gave to `Context::watch` may have changed. Also called at the start.
    fn files_changed(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Clients are served only once no service is starting.
    fn is_starting(&self) -> bool {
        false
    }

    /// Whether it keeps the supervisor running.
    fn is_busy(&self) -> bool {
        false
    }
}

/// In the order in which they react.
#[derive(Default)]
pub struct Services(Vec<(TypeId, RefCell<Box<dyn Service>>)>);

impl Services {
    pub fn with<S: Service>(mut self, service: S) -> Self {
        self.0.push((TypeId::of::<S>(), RefCell::new(Box::new(service))));
        self
    }

    pub(super) fn get<S: Service>(&self) -> RefMut<'_, S> {
        let found = self.0.iter().find(|(id, _)| *id == TypeId::of::<S>());
        let (_, service) =
            found.unwrap_or_else(|| panic!("{} is not registered", std::any::type_name::<S>()));
        RefMut::map(service.borrow_mut(), |service| {
            (&mut **service as &mut dyn Any).downcast_mut().expect("it is stored under its type")
        })
    }

    pub(super) fn each(&self) -> impl Iterator<Item = (TypeId, RefMut<'_, Box<dyn Service>>)> {
        self.0.iter().map(|(id, service)| (*id, service.borrow_mut()))
    }
}

/// The client that sent a request. Its actor is the store's, for as long as the handler runs.
#[derive(Default)]
pub struct Caller {
    /// As much as the request's kind needs.
    pub environment: Environment,
    pub pid: Option<u32>,
}

/// Other turns run while a handler awaits, so what it read before may have changed by then. The reply
/// is sent once all that the handler wrote has been published.
pub trait Handler: Request {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Self::Reply>;
}

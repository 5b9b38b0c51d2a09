//! Takes a request to its handler, as its actor, and at most once if it has a token.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use bridgeview_api::payloads::Outcome;
use bridgeview_api::protocol::{self, Envelope, Response};
use bridgeview_api::requests::{GetOutcome, Kind};
use bridgeview_api::{Command, Error, ErrorCode, with_request};
use serde_json::json;
use serde_json::value::to_raw_value;

use super::actors;
use crate::agents::launch::refuse_while_closing;
use crate::runtime::event_loop::LazyResponse;
use crate::runtime::{Caller, Context, Handler, Service};

/// The tokens of the requests that have not been answered yet.
#[derive(Default)]
pub struct Tokens(HashSet<String>);

impl Service for Tokens {}

pub fn dispatch(cx: &Context, envelope: Envelope, pid: Option<u32>, respond: Box<dyn FnOnce(LazyResponse)>) {
    let Envelope { command, environment, token, acts_as } = envelope;
    cx.spawn_as(actors::actor_of(cx, pid, acts_as.as_deref()), async move |cx| {
        if let Err(error) = token.as_deref().map_or(Ok(()), |token| begin(cx, token)) {
            respond(failure(&error));
            return Ok(());
        }
        let is_change = command.kind().must_run_once();
        // An answer does not wait for a busy disk. A power cut would also end the agent that asked.
        let waits_for_disk = is_change && !matches!(command, Command::AnswerDecision(_));
        let mut response =
            handle(cx, command, Caller { environment, pid }).await.unwrap_or_else(|error| failure(&error));
        // A client must see all that it has caused.
        cx.published().await;
        let mut stored = Ok(());
        if let Some(token) = token {
            let known: Response = response();
            cx.service::<Tokens>().0.remove(&token);
            stored = cx.store.end_request(&token, &protocol::line(&json!({ "answered": known })));
            response = Box::new(|| known);
        }
        if waits_for_disk && let Err(error) = cx.synced().await {
            response = failure(&error);
        }
        respond(response);
        if is_change && !waits_for_disk {
            cx.synced().await?;
        }
        Ok(stored?)
    });
}

fn failure(error: &anyhow::Error) -> LazyResponse {
    let error = Error::of(error);
    Box::new(|| Err(error))
}

fn begin(cx: &Context, token: &str) -> Result<()> {
    ensure!(
        cx.store.begin_request(token)?,
        Error::new(ErrorCode::Unavailable, "it came too late, and was not carried out")
    );
    cx.service::<Tokens>().0.insert(token.into());
    Ok(())
}

async fn handle(cx: &Context, command: Command, caller: Caller) -> Result<LazyResponse> {
    if command.kind() == Kind::Launch {
        refuse_while_closing(cx)?;
    }
    actors::authorize(cx, command.access())?;
    // Boxed, or each request would take the memory of the largest handler.
    with_request!(command, request => Box::pin(request.handle(cx, caller)).await.map(lazy))
}

fn lazy(reply: impl serde::Serialize + Send + 'static) -> LazyResponse {
    Box::new(move || to_raw_value(&reply).map_err(|error| Error::new(ErrorCode::Failed, error.to_string())))
}

impl Handler for GetOutcome {
    /// A token that has not arrived is barred from now on.
    async fn handle(self, cx: &Context, _: Caller) -> Result<Outcome> {
        if cx.store.begin_request(&self.token)? {
            cx.store.end_request(&self.token, &protocol::line(&Outcome::NeverArrived))?;
        }
        Ok(match cx.store.response_to(&self.token)? {
            Some(outcome) => serde_json::from_str(&outcome)?,
            None if cx.service::<Tokens>().0.contains(&self.token) => Outcome::UnderWay,
            None => Outcome::Interrupted,
        })
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_api::requests::AddProject;

    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_request_with_a_token_is_carried_out_once_or_never() {
        let mut rig = Rig::new(Services::default().with(Tokens::default()));
        let send = |rig: &mut Rig, token: &str, project: &str| {
            let command = AddProject { project: project.into() }.into();
            let envelope = Envelope {
                command,
                environment: Default::default(),
                token: Some(token.into()),
                acts_as: None,
            };
            rig.turn(|cx| {
                dispatch(cx, envelope, None, Box::new(drop));
                Ok(())
            });
        };
        let outcome = |rig: &mut Rig, token: &str| {
            rig.request(GetOutcome { token: token.into() }).take().unwrap().unwrap()
        };
        send(&mut rig, "a", "/first");
        send(&mut rig, "a", "/repeated");
        assert_eq!(outcome(&mut rig, "a"), Outcome::Answered(Ok(json!(null))));
        assert_eq!(outcome(&mut rig, "b"), Outcome::NeverArrived);
        send(&mut rig, "b", "/late");
        assert_eq!(
            Vec::from_iter(rig.cx.store.projects().unwrap().into_iter().map(|project| project.name)),
            ["first", "shop"]
        );
    }
}

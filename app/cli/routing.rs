//! Chooses the machine that a command acts on.

use std::time::Duration;

use anyhow::{Result, ensure};
use bridgeview_api::Endpoint;
use bridgeview_api::requests::GetActor;
use bridgeview_store::{Actor, Host};

use crate::Context;
use crate::arguments::{Action, Answer};
use crate::hosts::{find_host, remote_hosts};

/// How long to keep reconnecting after a lost link in order to learn a command's outcome.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(20);

/// Points the context at the host named by `--host`, or at the host that a decision's number belongs to.
pub fn route(context: Context, name: Option<String>, action: &mut Option<Action>) -> Result<Context> {
    let number = match action {
        Some(Action::Answer(Answer { id, .. }) | Action::Snooze { id, .. }) if Host::is_shown_number(id) => {
            Some(id)
        }
        _ => None,
    };
    let host = match (name, &number) {
        (Some(name), _) => Some(find_host(&context, &name)?),
        (None, Some(id)) => remote_hosts(&context)?.into_iter().find(|host| host.own_number(id).is_some()),
        (None, None) => None,
    };
    let Some(host) = host else { return Ok(context) };
    if let Some(id) = number
        && let Some(own) = host.own_number(id)
    {
        *id = own;
    }
    ensure!(
        action.as_ref().is_some_and(|action| !is_local_only(action)),
        "that runs only on this machine; leave out --host"
    );
    Ok(Context { endpoint: endpoint_for_hosts(&context)?.on(&host), ..context })
}

/// A host cannot inspect this process, so it has to be told whom the process acts as.
pub fn endpoint_for_hosts(context: &Context) -> Result<Endpoint> {
    let actor = context.request(GetActor)?;
    let acts_as = (actor != Actor::User).then(|| actor.name().to_owned());
    Ok(Endpoint { acts_as, outcome_timeout: OUTCOME_TIMEOUT, ..context.endpoint.clone() })
}

fn is_local_only(action: &Action) -> bool {
    let is_from_pane = matches!(
        action,
        Action::Ask(_)
            | Action::Claim { .. }
            | Action::Declare { .. }
            | Action::Mcp
            | Action::Signal { .. }
            | Action::Whoami
    );
    is_from_pane
        || matches!(action, Action::Demo | Action::Desktop { .. } | Action::Host { .. } | Action::Queue)
}

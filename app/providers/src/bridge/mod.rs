//! The protocol of a bridge: a plugin or a helper process that observes a CLI from the inside.
//!
//! A bridge reports each event by running the hook. The hook of a `Request` prints the `Answer`, and is
//! killed if the user answers in the pane first. The hook of `Listen` prints the next `Order`. Running
//! bridges outlive upgrades, so changes to this protocol must be additive.

mod hook;
mod plugin;

use bridgeview_store::lifecycle::Fact;
use bridgeview_store::usage::{QuotaWindow, Spending};
use bridgeview_store::{Answer, Channel, DecisionKind, Question, Request, Rule, Shown, Source, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::hook::{Hook, WaitingHook};
pub(crate) use self::plugin::write_plugin;
use crate::form::Form;
use crate::observation::Observation;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// From now on, prompts go through the bridge and are never typed.
    Attached,
    Listen,
    Session {
        id: String,
        transcript: Option<String>,
    },
    Title {
        title: String,
    },
    Prompt {
        text: String,
    },
    /// The CLI rejected the prompt of the last order.
    Refused {
        reason: String,
    },
    /// Prompts must wait for this reason. None releases them.
    Held {
        reason: Option<String>,
    },
    /// The CLI runs with no bridge. The limitation is shown on the agent's card.
    Limited {
        limitation: String,
    },
    /// The turn ends with a plan, which the pane is about to ask the user to approve.
    Plan {
        text: String,
    },
    Thinking,
    Tool {
        doing: String,
    },
    Edited {
        files: Vec<String>,
    },
    Retry {
        reason: String,
    },
    Request(RequestDetails),
    /// A request that the bridge cannot answer.
    Dialog {
        id: String,
        #[serde(flatten)]
        asked: RequestDetails,
    },
    DialogClosed {
        id: String,
    },
    Stop {
        message: Option<String>,
    },
    Failed {
        message: String,
    },
    Interrupted,
    Usage(Usage),
    /// One request to a model has ended, for the session or one of its subagents.
    Spent(Spending),
    Quota {
        windows: Vec<QuotaWindow>,
    },
    /// How many commands and subagents keep running after the turn.
    Background {
        count: u32,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestDetails {
    /// For a plan or a start-up dialog. Other requests are questions if they have any, or else permissions.
    pub kind: Option<DecisionKind>,
    pub title: Option<String>,
    /// For a permission, the whole command or change.
    pub text: String,
    pub questions: Vec<Question>,
    /// In place of `questions`. The hook then prints a chosen answer as `{"content": {FIELD: VALUE}}`.
    pub form: Option<Form>,
    pub always: Option<Rule>,
    pub suggestions: Vec<Rule>,
    pub by_subagent: bool,
    /// The turn continues, and may end, without an answer.
    pub outlasts_turn: bool,
    pub seconds_to_answer: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    Prompt { text: String },
    Interrupt,
}

pub fn waits(payload: &Value) -> bool {
    matches!(payload["event"].as_str(), Some("listen" | "request"))
}

pub fn read(payload: &Value, waiter: Option<&str>) -> Observation {
    let (facts, detail) = match (Event::deserialize(payload).unwrap_or(Event::Unknown), waiter) {
        (Event::Attached, _) => (vec![Fact::Listener(None)], None),
        (Event::Listen, Some(key)) => (vec![Fact::Listener(Some(key.into())), Fact::Ready], None),
        (Event::Session { id, transcript }, _) => {
            (vec![Fact::Session { id: id.clone(), transcript }], Some(id))
        }
        (Event::Prompt { text }, _) => (vec![Fact::Prompted { text: text.clone() }], Some(text)),
        (Event::Refused { reason }, _) => (vec![Fact::PromptRefused(reason.clone())], Some(reason)),
        (Event::Held { reason }, _) => (vec![Fact::PromptsHeld(reason.clone())], reason),
        (Event::Limited { limitation }, _) => (vec![Fact::Limited(limitation.clone())], Some(limitation)),
        (Event::Plan { text }, _) => (vec![Fact::PlanProposed(text)], None),
        (Event::Title { title }, _) => (vec![Fact::Titled(title.clone())], Some(title)),
        (Event::Thinking, _) => (vec![Fact::Thinking { obstacle: None }], None),
        (Event::Tool { doing }, _) => {
            (vec![Fact::ToolStarted { doing: doing.clone(), subagent: None }], Some(doing))
        }
        (Event::Edited { files }, _) => (vec![Fact::Edited(files.clone())], Some(files.join(", "))),
        (Event::Retry { reason }, _) => {
            (vec![Fact::Thinking { obstacle: Some(format!("Retrying: {reason}")) }], Some(reason))
        }
        (Event::Request(asked), Some(key)) => {
            let request = request(asked, key);
            (vec![Fact::Requested(request.clone().into())], Some(request.text))
        }
        (Event::Dialog { id, asked }, _) => {
            let request = Request { channel: Channel::Pane, call: Some(id.clone()), ..request(asked, &id) };
            (vec![Fact::Requested(request.clone().into())], Some(request.text))
        }
        (Event::DialogClosed { id }, _) => (vec![Fact::ToolEnded { call: id }], None),
        (Event::Stop { message }, _) => {
            (vec![Fact::TurnEnded { message: message.clone(), subagents: Vec::new() }], message)
        }
        (Event::Failed { message }, _) => {
            (vec![Fact::TurnFailed { message: message.clone() }], Some(message))
        }
        (Event::Interrupted, _) => (vec![Fact::Interrupted], None),
        (Event::Usage(usage), _) => (vec![Fact::Used(usage)], None),
        (Event::Spent(spending), _) => (vec![Fact::Spent(spending)], None),
        (Event::Quota { windows }, _) => (vec![Fact::Quota(windows)], None),
        (Event::Background { count }, _) => (vec![Fact::Background(count)], Some(count.to_string())),
        (Event::Listen | Event::Request(_) | Event::Unknown, _) => (Vec::new(), Some(payload.to_string())),
    };
    Observation::named(Source::Hook, payload["event"].as_str().unwrap_or("unknown hook"), facts)
        .detail(detail)
}

fn request(
    RequestDetails {
        kind,
        title,
        text,
        questions,
        form,
        always,
        suggestions,
        by_subagent,
        outlasts_turn,
        seconds_to_answer,
    }: RequestDetails,
    key: &str,
) -> Request {
    let questions = form.as_ref().map_or(questions, Form::questions);
    let asked: Vec<_> = questions.iter().map(|question| question.text.as_str()).collect();
    Request {
        key: key.into(),
        kind: kind.unwrap_or(if asked.is_empty() {
            DecisionKind::Permission
        } else {
            DecisionKind::Question
        }),
        title,
        text: if asked.is_empty() { text } else { asked.join("\n") },
        questions,
        always,
        suggestions,
        seconds_to_answer: seconds_to_answer.map(|seconds| seconds as u32).filter(|seconds| *seconds > 0),
        channel: Channel::Waiter,
        // A subagent's request may outlast its parent's turn.
        shown: if by_subagent || outlasts_turn { Shown::Never } else { Shown::Soon },
        context: Some(form.map_or(json!({}), |form| json!({ "form": form }))),
        ..Request::default()
    }
}

/// What the hook of a request prints.
pub fn output(request: &Request, answer: &Answer) -> Value {
    let form = request.context.as_ref().and_then(|context| Form::deserialize(&context["form"]).ok());
    match (form, answer) {
        (Some(form), Answer::Choose(chosen)) => json!({ "content": form.content(chosen) }),
        _ => json!(answer),
    }
}

/// A bridge quotes the prompt exactly.
pub fn is_receipt(fact: &Fact, prompt: &str) -> bool {
    matches!(fact, Fact::Prompted { text } if text.trim() == prompt.trim())
}

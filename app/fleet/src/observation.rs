//! From a spooled record to facts. Pure, so that recordings can be replayed.

use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Channel, DecisionKind, Request, Source};
use bridgeview_terminal::holder::Notice;

use crate::providers::Provider;
use crate::spool::Body;

/// One line of the event log, and what it means for the lifecycle.
#[derive(Debug)]
pub struct Observation {
    pub source: Source,
    pub kind: String,
    pub detail: Option<String>,
    pub facts: Vec<Fact>,
}

impl Observation {
    pub fn new(source: Source, kind: impl Into<String>, facts: impl Into<Vec<Fact>>) -> Self {
        Self { source, kind: kind.into(), detail: None, facts: facts.into() }
    }

    pub fn detail(self, detail: Option<impl ToString>) -> Self {
        Self { detail: detail.as_ref().map(ToString::to_string), ..self }
    }

    pub fn of(body: &Body, provider: &dyn Provider) -> Self {
        match body {
            Body::Hook { payload, waiter } => provider.read_hook(payload, waiter.as_deref()),
            Body::LiveSession(session) => provider.read_live_session(session),
            Body::Holder(Notice::Report(report)) => {
                let kind = format!("reported {:?}", report.state).to_lowercase();
                Self::new(Source::Terminal, kind, [Fact::Status(provider.read_report(report))])
                    .detail(report.message.as_ref())
            }
            Body::Holder(Notice::Seen(sight)) => {
                let names: Vec<_> = sight.matches.keys().cloned().collect();
                let signs = [(sight.is_flowing, "output"), (sight.has_rung, "bell")];
                let seen = signs.iter().filter(|(is_seen, _)| *is_seen).map(|(_, sign)| *sign);
                let detail = names.iter().map(String::as_str).chain(seen).collect::<Vec<_>>().join(", ");
                let receipt = sight.has_taken_prompt.then_some(Fact::PromptTaken);
                let facts =
                    provider.read_sight(sight).into_iter().chain(receipt).chain([Fact::Sighted(names)]);
                Self::new(Source::Screen, "seen", Vec::from_iter(facts)).detail(Some(if detail.is_empty() {
                    "nothing"
                } else {
                    &detail
                }))
            }
            Body::Holder(Notice::Terminated) => {
                Self::new(Source::Process, "terminated", [Fact::Ending { is_wanted: false }])
            }
            Body::Joined { pid, .. } => {
                Self::new(Source::Hook, "joined from another terminal", [Fact::Launched, Fact::Ready])
                    .detail(Some(format!("pid {pid}")))
            }
            Body::Holder(Notice::InterruptKey) => Self::new(Source::Terminal, "interrupt key", []),
            Body::Holder(Notice::Typed { id, submitted }) => {
                let kind = if *submitted { "prompt typed" } else { "prompt withheld" };
                Self::new(Source::Process, kind, Vec::from_iter(submitted.then_some(Fact::PromptTyped)))
                    .detail(Some(format!("prompt {id}")))
            }
            Body::Holder(Notice::Exited { code }) => {
                Self::new(Source::Process, "exited", [Fact::Exited { code: Some(*code) }])
                    .detail(Some(format!("code {code}")))
            }
            Body::SetUp => {
                let facts = [Fact::SettingUp(false)]
                    .into_iter()
                    .chain(provider.describe().is_cli.then_some(Fact::Expected));
                Self::new(Source::Process, "set up", Vec::from_iter(facts))
            }
            Body::Signal { stage, note } => {
                let fact = Fact::Signalled { stage: *stage, note: note.clone() };
                Self::new(Source::Signal, format!("signalled {stage}"), [fact]).detail(note.as_ref())
            }
            Body::Ask { kind, question, waiter } => {
                let request = Request {
                    key: waiter.clone(),
                    kind: *kind,
                    text: question.text.clone(),
                    questions: (*kind == DecisionKind::Question)
                        .then(|| question.clone())
                        .into_iter()
                        .collect(),
                    channel: Channel::Waiter,
                    ..Request::default()
                };
                Self::new(Source::Signal, "asked", [Fact::Requested(request.into())])
                    .detail(Some(&question.text))
            }
        }
    }
}

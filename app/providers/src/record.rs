//! The records that a pane's processes write, and their conversion to observations. The conversion is pure,
//! so that recordings can be replayed.
//!
//! Writers outlive upgrades, so a record only ever gains fields and kinds.

use bridgeview_store::evidence::ReviewHints;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, Channel, DecisionKind, EventKind, Question, Request, Source, Stage};
use bridgeview_terminal::holder::Notice;
use bridgeview_terminal::status::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::observation::Observation;
use crate::provider::Provider;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub agent: AgentId,
    pub launch: u32,
    pub at: Timestamp,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Hook {
        payload: Value,
        waiter: Option<String>,
    },
    Holder(Notice),
    /// The set-up command of the agent's worktree has succeeded.
    SetUp,
    Signal {
        stage: Stage,
        note: Option<String>,
        #[serde(flatten)]
        hints: ReviewHints,
    },
    Ask {
        kind: DecisionKind,
        question: Question,
        waiter: String,
    },
    /// A session in another terminal is now tracked as this agent.
    Joined {
        kind: String,
        pid: u32,
        cwd: String,
    },
    /// A provider's file about a live session. The supervisor reads these itself.
    LiveSession(Value),
}

impl Record {
    pub fn new(agent: &AgentId, launch: u32, body: Body) -> Self {
        Self { version: 1, agent: agent.clone(), launch, at: Timestamp::now(), body }
    }
}

impl Body {
    pub fn observation(&self, provider: &dyn Provider) -> Observation {
        let events = provider.events();
        match self {
            Self::Hook { payload, waiter } => events.read_hook(payload, waiter.as_deref()),
            Self::LiveSession(session) => {
                provider.session_files().and_then(|files| files.read_live_session(session)).unwrap_or_else(
                    || Observation::new(Source::Transcript, EventKind::Other("live session".into()), []),
                )
            }
            Self::Holder(Notice::Report(report)) => {
                let kind = match report.state {
                    State::Idle => EventKind::ReportedIdle,
                    State::Working => EventKind::ReportedWorking,
                    State::Done => EventKind::ReportedDone,
                    State::Error => EventKind::ReportedError,
                    State::Clear => EventKind::ReportedClear,
                    State::Blocked => EventKind::ReportedBlocked,
                };
                Observation::new(Source::Terminal, kind, [Fact::Status(events.read_report(report))])
                    .detail(report.message.as_ref())
            }
            Self::Holder(Notice::Seen(matches)) => {
                let names: Vec<_> = matches.matches.keys().cloned().collect();
                let signs = [(matches.is_flowing, "output"), (matches.has_rung, "bell")];
                let seen = signs.iter().filter(|(is_seen, _)| *is_seen).map(|(_, sign)| *sign);
                let detail = names.iter().map(String::as_str).chain(seen).collect::<Vec<_>>().join(", ");
                let receipt = matches.has_taken_prompt.then_some(Fact::PromptTaken);
                let facts = events
                    .read_screen(matches)
                    .into_iter()
                    .chain(receipt)
                    .chain([Fact::ScreenMatched(names)]);
                Observation::new(Source::Screen, EventKind::ScreenMatched, Vec::from_iter(facts))
                    .detail(Some(if detail.is_empty() { "nothing" } else { &detail }))
            }
            Self::Holder(Notice::Terminated) => {
                Observation::new(Source::Process, EventKind::Terminated, [Fact::Ending { is_wanted: false }])
            }
            Self::Joined { pid, .. } => {
                Observation::new(Source::Hook, EventKind::JoinedExternally, [Fact::Launched, Fact::Ready])
                    .detail(Some(format!("pid {pid}")))
            }
            Self::Holder(Notice::InterruptKey) => {
                Observation::new(Source::Terminal, EventKind::InterruptKey, [])
            }
            Self::Holder(Notice::Typed { id, submitted }) => {
                let kind = if *submitted { EventKind::PromptTyped } else { EventKind::PromptWithheld };
                Observation::new(
                    Source::Process,
                    kind,
                    Vec::from_iter(submitted.then_some(Fact::PromptTyped)),
                )
                .detail(Some(format!("prompt {id}")))
            }
            Self::Holder(Notice::FellAsleep) => {
                Observation::new(Source::Process, EventKind::FellAsleep, [Fact::FellAsleep])
            }
            Self::Holder(Notice::Exited { code }) => {
                Observation::new(Source::Process, EventKind::Exited, [Fact::Exited { code: Some(*code) }])
                    .detail(Some(format!("code {code}")))
            }
            Self::SetUp => {
                let facts = [Fact::SettingUp(false)]
                    .into_iter()
                    .chain(provider.describe().is_cli.then_some(Fact::Expected));
                Observation::new(Source::Process, EventKind::SetUp, Vec::from_iter(facts))
            }
            Self::Signal { stage, note, hints } => {
                let fact = Fact::Signalled { stage: *stage, note: note.clone() };
                let hints = (*stage == Stage::Review).then(|| Fact::Hinted(hints.clone()));
                Observation::new(
                    Source::Signal,
                    EventKind::Signalled(*stage),
                    Vec::from_iter([fact].into_iter().chain(hints)),
                )
                .detail(note.as_ref())
            }
            Self::Ask { kind, question, waiter } => {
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
                Observation::new(Source::Signal, EventKind::Asked, [Fact::Requested(request.into())])
                    .detail(Some(&question.text))
            }
        }
    }
}

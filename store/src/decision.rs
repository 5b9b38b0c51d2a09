//! What agents need from a person, and the person's answers.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::string_enum::string_enum;
use crate::{Actor, AgentId, DecisionId, ProjectId, TaskId};

string_enum! {
    #[derive(Default)]
    DecisionKind {
        Permission = "permission",
        #[default]
        Question = "question",
        Plan = "plan",
        Startup = "startup",
        Blocker = "blocker",
        Error = "error",
        Review = "review",
        Proposal = "proposal",
        /// A failed check, a comment or a conflict on a pull request, or its end without a merge.
        PullRequest = "pull_request",
    }
}

string_enum! {
    /// How an answer reaches the agent.
    #[derive(Default)]
    Channel {
        /// A hook or an `ask` is waiting for the answer.
        Waiter = "waiter",
        /// The agent is at its prompt, so the answer is sent as a prompt.
        Prompt = "prompt",
        /// No channel is safe: the person answers in the pane.
        #[default]
        Pane = "pane",
        /// No agent is waiting, and the answer changes tasks.
        Task = "task",
    }
}

string_enum! {
    /// Whether the pane has a dialog of its own for a request.
    #[derive(Default)]
    Shown {
        #[default]
        Never = "never",
        /// The dialog appears only after the waiting hook is released.
        AfterRelease = "after_release",
        Soon = "soon",
        Now = "now",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub text: String,
    pub options: Vec<String>,
    /// One description per option, or empty.
    pub descriptions: Vec<String>,
    pub multiple: bool,
    /// The agent would drop an answer that is not one of the options.
    pub options_only: bool,
}

/// What "always allow" would save.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub rule: String,
    pub saved_in: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Unique among an agent's open requests. For `Channel::Waiter` it names the waiter.
    pub key: String,
    pub kind: DecisionKind,
    /// A line above the text, such as the tool's name.
    pub title: Option<String>,
    pub text: String,
    pub questions: Vec<Question>,
    pub always: Option<Rule>,
    /// The other ways to allow it that the CLI's own dialog offers.
    pub suggestions: Vec<Rule>,
    pub channel: Channel,
    pub shown: Shown,
    /// Identifies the tool call, so that its end closes the request.
    pub call: Option<String>,
    pub subagent: Option<String>,
    /// For a review or a proposal, the task that it is about.
    pub task: Option<TaskId>,
    pub proposed: Option<ProposedTasks>,
    /// The CLI continues without an answer after this many seconds.
    pub seconds_to_answer: Option<u32>,
    /// What the provider needs to format an answer. None for an `ask`.
    pub context: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decision {
    pub id: DecisionId,
    pub agent: String,
    pub agent_id: AgentId,
    pub kind: DecisionKind,
    pub title: Option<String>,
    pub text: String,
    pub questions: Vec<Question>,
    pub always: Option<Rule>,
    /// The other ways to allow it that the CLI's own dialog offers.
    pub suggestions: Vec<Rule>,
    pub channel: Channel,
    /// The pane shows no dialog for this decision until somebody attaches.
    pub hides_dialog: bool,
    pub task: Option<TaskId>,
    pub priority: Option<u8>,
    pub tasks_waiting: usize,
    pub project: ProjectId,
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    pub created_at: Timestamp,
    /// When the CLI stops waiting for an answer.
    pub expires_at: Option<Timestamp>,
    pub snoozed_until: Option<Timestamp>,
    /// Other agents' decisions that the same answer would fit. Updates leave this empty, because its total
    /// size is quadratic in the length of the queue.
    pub alike: Vec<DecisionId>,
    /// For a review: the conflict or failed check that keeps the work from being merged.
    pub failure: Option<String>,
    /// For a review: what the evidence and the merge forecast warn of.
    pub warnings: Vec<String>,
}

/// Turns that fail within this time of each other most likely have the same cause.
const OUTAGE_WINDOW: SignedDuration = SignedDuration::from_mins(10);

impl Decision {
    /// Whether this agent is waiting for the answer. An agent does not wait on its proposals.
    pub fn is_awaited_by(&self, agent: &AgentId) -> bool {
        self.agent_id == *agent && self.kind != DecisionKind::Proposal
    }

    /// Whether both are the identical request in the same project, or turns that failed at about the same
    /// time.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same = match self.kind {
            DecisionKind::Review | DecisionKind::Proposal | DecisionKind::PullRequest => false,
            DecisionKind::Error => self.created_at.duration_until(other.created_at).abs() <= OUTAGE_WINDOW,
            _ => {
                (&self.project, &self.title, &self.text, &self.questions, &self.always)
                    == (&other.project, &other.title, &other.text, &other.questions, &other.always)
                    && self.suggestions == other.suggestions
            }
        };
        is_same
            && self.agent_id != other.agent_id
            && (self.kind, self.channel) == (other.kind, other.channel)
            && self.channel != Channel::Pane
    }
}

/// An entry in the decision log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClosedDecision {
    #[serde(flatten)]
    pub decision: Decision,
    /// None if the decision was answered in the pane or withdrawn.
    pub answer: Option<Answer>,
    pub answered_by: Option<Actor>,
    pub closed_at: Option<Timestamp>,
}

impl ClosedDecision {
    pub fn outcome(&self) -> String {
        match (&self.answer, self.closed_at.zip(self.decision.expires_at)) {
            (Some(answer), _) if matches!(self.answered_by, Some(Actor::Rule { .. })) => {
                format!("{} by a rule", answer.summary())
            }
            (Some(answer), _) => answer.summary(),
            // The CLI's own timer starts slightly before ours.
            (None, Some((closed, due))) if due.duration_since(closed).as_secs() < 1 => {
                "not answered in time".into()
            }
            (None, _) => "answered in the pane, or withdrawn".into(),
        }
    }
}

/// The sort key of the queue: expiring decisions, others that stop an agent, reviews and pull requests, proposals, then snoozed
/// ones. Each group is sorted by priority, the number of waiting tasks, and age.
pub fn queue_order(decision: &Decision) -> impl Ord + use<> {
    let priority = decision.priority.unwrap_or(crate::NewTask::default().priority);
    let urgency = (
        decision.snoozed_until.is_some(),
        decision.kind == DecisionKind::Proposal,
        matches!(decision.kind, DecisionKind::Review | DecisionKind::PullRequest),
        decision.expires_at.unwrap_or(Timestamp::MAX),
    );
    (urgency, priority, std::cmp::Reverse(decision.tasks_waiting), decision.created_at, decision.id.clone())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Allow,
    Always,
    /// Allows the request with the suggestion that has this index.
    Suggestion(usize),
    Deny {
        reason: Option<String>,
    },
    /// For each question, the chosen labels or free text.
    Choose(Vec<Vec<String>>),
}

impl Answer {
    pub fn summary(&self) -> String {
        match self {
            Self::Allow => "allowed".into(),
            Self::Always => "always allowed".into(),
            Self::Suggestion(_) => "allowed with the CLI's suggestion".into(),
            Self::Deny { reason } => {
                reason.as_ref().map_or("denied".into(), |reason| format!("denied: {reason}"))
            }
            Self::Choose(choices) => choices.concat().join(", "),
        }
    }
}

impl Request {
    /// Validates the answer, and normalizes chosen labels to the agent's spelling.
    pub fn accept(&self, answer: Answer) -> Result<Answer, String> {
        let is_question = !self.questions.is_empty();
        match answer {
            _ if self.channel == Channel::Pane => Err("it can only be answered in the agent's pane".into()),
            Answer::Always if self.always.is_none() => {
                Err("it offers no rule to save; allow it once instead".into())
            }
            Answer::Suggestion(index) if index >= self.suggestions.len() => {
                Err(format!("it has {} suggestion(s)", self.suggestions.len()))
            }
            Answer::Allow if is_question => Err("it is a question; choose an option or give a text".into()),
            Answer::Choose(_) if !is_question && self.channel != Channel::Prompt => {
                Err(format!("it is a {}; allow or deny it", self.kind))
            }
            Answer::Choose(choices) => {
                let reply = [Question::default()];
                let questions = if is_question { &self.questions[..] } else { &reply };
                if choices.len() != questions.len() {
                    return Err(format!(
                        "it has {} question(s), and the answer covers {}",
                        questions.len(),
                        choices.len()
                    ));
                }
                questions
                    .iter()
                    .zip(choices)
                    .map(|(question, chosen)| question.accept(chosen))
                    .collect::<Result<_, _>>()
                    .map(Answer::Choose)
            }
            answer => Ok(answer),
        }
    }
}

impl Question {
    pub fn accept(&self, chosen: Vec<String>) -> Result<Vec<String>, String> {
        if chosen.is_empty() || chosen.iter().any(|text| text.trim().is_empty()) {
            return Err("an answer is empty".into());
        }
        if chosen.len() > 1 && !self.multiple {
            return Err(format!("{:?} takes one answer, not {}", self.text, chosen.len()));
        }
        let canonical = |text: String| {
            let similar =
                self.options.iter().find(|label| label.to_lowercase() == text.trim().to_lowercase());
            similar.filter(|_| !self.options.contains(&text)).cloned().unwrap_or(text)
        };
        let chosen = Vec::from_iter(chosen.into_iter().map(canonical));
        if self.options_only && !chosen.iter().all(|text| self.options.contains(text)) {
            return Err(format!(
                "{:?} takes only its options; choose among {:?}, or deny it with a reason",
                self.text, self.options
            ));
        }
        Ok(chosen)
    }
}

/// The tasks that one answer in the queue accepts or declines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposedTasks {
    pub by: Actor,
    pub project: ProjectId,
    pub tasks: Vec<TaskId>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(choices: &[&[&str]]) -> Answer {
        Answer::Choose(
            choices.iter().map(|chosen| chosen.iter().map(|text| text.to_string()).collect()).collect(),
        )
    }

    #[test]
    fn an_answer_must_fit_its_question() {
        let question =
            Question { text: "Which?".into(), options: vec!["SQLite".into()], ..Question::default() };
        let request = Request { channel: Channel::Waiter, questions: vec![question], ..Request::default() };
        assert_eq!(request.accept(choose(&[&["sqlite"]])), Ok(choose(&[&["SQLite"]])));
        assert_eq!(request.accept(choose(&[&["my own"]])), Ok(choose(&[&["my own"]])));
        for (answer, cause) in [
            (Answer::Allow, "is a question"),
            (Answer::Always, "no rule"),
            (Answer::Suggestion(0), "0 suggestion"),
            (choose(&[&["a", "b"]]), "takes one answer"),
            (choose(&[&["a"], &["b"]]), "covers 2"),
            (choose(&[&[" "]]), "empty"),
        ] {
            assert!(request.accept(answer).unwrap_err().contains(cause), "{cause}");
        }
    }

    #[test]
    fn the_queue_puts_blocked_agents_first_then_priority_then_blocked_work_then_age() {
        let decision = |id: i64, kind, priority, tasks_waiting| Decision {
            id: id.into(),
            kind,
            priority,
            tasks_waiting,
            ..Decision::default()
        };
        let mut queue = [
            decision(1, DecisionKind::Review, Some(0), 9),
            decision(2, DecisionKind::Question, Some(3), 0),
            decision(4, DecisionKind::Question, Some(2), 0),
            decision(3, DecisionKind::Permission, None, 0),
            decision(5, DecisionKind::Question, Some(2), 2),
            decision(6, DecisionKind::Plan, Some(1), 0),
        ];
        queue.sort_by_key(queue_order);
        assert_eq!(queue.map(|decision| decision.id.number()), [6, 5, 3, 4, 2, 1]);
    }

    #[test]
    fn an_expiring_decision_comes_first_and_the_log_says_if_it_expired() {
        let at = |second| Timestamp::from_second(second).ok();
        let expiring = Decision { id: 2.into(), expires_at: at(60), ..Decision::default() };
        assert!(queue_order(&expiring) < queue_order(&Decision { priority: Some(0), ..Decision::default() }));
        let closed = |second| {
            ClosedDecision {
                decision: expiring.clone(),
                answer: None,
                answered_by: None,
                closed_at: at(second),
            }
            .outcome()
        };
        assert_eq!([closed(30), closed(60)], ["answered in the pane, or withdrawn", "not answered in time"]);
    }
}

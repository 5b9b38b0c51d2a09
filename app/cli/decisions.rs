//! Asking, listing and answering decisions.

use std::io::IsTerminal;

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::requests::{
    AnswerDecision, ContinueAfterReset, ListClosedDecisions, ListDecisions, Snooze,
};
use bridgeview_fleet::roles::Identity;
use bridgeview_store::{Answer, Channel, ClosedDecision, Decision, DecisionId, DecisionKind, Host, Question};
use serde_json::json;

use crate::output::{local, print_line, warn};
use crate::{Context, arguments, hosts, text_argument, workflow};

pub fn ask(
    context: &Context,
    arguments::Ask { question, options, multiple, kind }: arguments::Ask,
) -> Result<()> {
    ensure!(
        options.is_empty() || kind == DecisionKind::Question,
        "a {kind} is allowed or denied, and takes no --option"
    );
    let question = Question { text: text_argument(question)?, options, multiple, ..Question::default() };
    let answer = Identity::of_this_process(context.home())?.ask(kind, question)?;
    // When the output is piped, print the answer without escaping it, so that a script gets the exact text.
    if context.output.json || std::io::stdout().is_terminal() {
        context.output.show(&json!({ "answer": answer }), || answer.clone())
    } else {
        print_line(&answer)
    }
}

pub fn list(context: &Context) -> Result<()> {
    let mut decisions = context.request(ListDecisions)?;
    if let Some(host) = &context.endpoint.host {
        renumber_for_host(host, &mut decisions);
    }
    for (host, mut remote_decisions) in hosts::gather(context, ListDecisions)? {
        renumber_for_host(&host, &mut remote_decisions);
        decisions.extend(remote_decisions);
    }
    decisions.sort_by_key(bridgeview_store::queue_order);
    context.output.show(&decisions, || match decisions.is_empty() {
        true => "Nothing needs you.".into(),
        false => decisions.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
    })
}

/// Maps a host's decision ids to numbers that are unique across hosts, so that an answer cannot go to the
/// wrong machine.
fn renumber_for_host(host: &Host, decisions: &mut [Decision]) {
    for decision in decisions {
        for id in decision.alike.iter_mut().chain([&mut decision.id]) {
            *id = host.shown_number(id);
        }
    }
}

/// Formats a decision in full. A table would not show the whole command that needs approval.
fn describe(decision: &Decision) -> String {
    let mut lines: Vec<String> = decision.title.iter().cloned().collect();
    if decision.questions.is_empty() {
        let is_command = decision.kind == DecisionKind::Permission;
        lines.push(if is_command {
            bridgeview_store::text::as_command(&decision.text).into()
        } else {
            decision.text.clone()
        });
    }
    for question in &decision.questions {
        lines.push(question.text.clone() + if question.multiple { " (choose any)" } else { "" });
        lines.extend(question.options.iter().map(|option| format!("  - {option}")));
    }
    lines.extend(
        decision.always.iter().map(|always| format!("--always saves {} in {}", always.rule, always.saved_in)),
    );
    lines.extend(decision.suggestions.iter().zip(1..).map(|(suggestion, number)| {
        format!("--suggestion {number} allows {} in {}", suggestion.rule, suggestion.saved_in)
    }));
    lines.extend(decision.warnings.iter().map(|warning| format!("Warning: {warning}")));
    lines.extend(decision.failure.iter().map(|failure| format!("--deny sends it this failure: {failure}")));
    if !decision.alike.is_empty() {
        let others: Vec<_> = decision.alike.iter().map(ToString::to_string).collect();
        lines.push(format!("--alike also answers {}", others.join(", ")));
    }
    lines.extend(decision.snoozed_until.map(|until| format!("Snoozed until {}", local(until, "%a %H:%M"))));
    if decision.channel == Channel::Task {
        lines.push("--allow accepts it, and --deny declines it".into());
    }
    if decision.kind == DecisionKind::PullRequest && decision.questions.is_empty() {
        lines.push(
            "--allow sends this to the agent, --choose TEXT adds a note, and --deny dismisses it".into(),
        );
    }
    if decision.channel == Channel::Pane {
        let host = decision.host.iter().map(|host| format!("--host {host} ")).collect::<String>();
        lines.push(format!("Answer it in the pane: bridgeview {host}attach {}", decision.agent_id));
    }
    format!(
        "{}  {} · {}\n    {}",
        decision.id,
        decision.host.iter().fold(decision.agent.clone(), |agent, host| format!("{host}:{agent}")),
        decision.kind,
        lines.join("\n").replace('\n', "\n    ")
    )
}

pub fn answer(context: &Context, given: arguments::Answer) -> Result<()> {
    if given.after_reset {
        let agent = context.request(ContinueAfterReset { decision: given.id })?;
        let at = agent.continues_at.map(|at| format!(" at {}", local(at, "%a %H:%M"))).unwrap_or_default();
        return context.output.show(&agent, || format!("{} continues{at}.", agent.name));
    }
    let answer = match given.answers {
        Some(json) => Answer::Choose(serde_json::from_str(&text_argument(json)?).context(
            r#"--answers takes one list of texts for each question, as in [["SQLite"],["Auth","Search"]]"#,
        )?),
        None if given.allow => Answer::Allow,
        None if given.always => Answer::Always,
        None if let Some(number) = given.suggestion => Answer::Suggestion(number.get() - 1),
        None if given.deny => Answer::Deny { reason: given.reason.map(text_argument).transpose()? },
        None => Answer::Choose(vec![given.choose.into_iter().map(text_argument).collect::<Result<_>>()?]),
    };
    let open = if given.alike { context.request(ListDecisions)? } else { Vec::new() };
    let mut alike = open
        .into_iter()
        .find(|open| open.id.number() == given.id.number())
        .map(|open| open.alike)
        .unwrap_or_default();
    let send = |decision| context.request(AnswerDecision { decision, answer: answer.clone() });
    if let Some(agent) = send(given.id.clone())? {
        workflow::follow_completion(context, &agent)?;
    }
    alike.retain(|other| send(other.clone()).inspect_err(|error| warn(&format!("{error:#}"))).is_ok());
    context.output.show(&json!({ "id": given.id, "answer": answer, "alike": alike }), || match alike.len() {
        0 => format!("Answered decision {}.", given.id),
        others => format!("Answered decision {} and {others} like it.", given.id),
    })
}

pub fn snooze(context: &Context, id: DecisionId, seconds: u32) -> Result<()> {
    let decision = context.request(Snooze { decision: id.clone(), seconds })?;
    context.output.show(&decision, || match decision.snoozed_until {
        Some(until) => format!("Decision {id} is snoozed until {}.", local(until, "%a %H:%M")),
        None => format!("Decision {id} is awake."),
    })
}

pub fn log(context: &Context, limit: u32) -> Result<()> {
    let closed = context.request(ListClosedDecisions { limit })?;
    let entry = |closed: &ClosedDecision| {
        let time = closed.closed_at.map(|at| local(at, "%Y-%m-%d %H:%M")).unwrap_or_default();
        let asked = Decision {
            channel: Channel::Prompt,
            always: None,
            snoozed_until: None,
            ..closed.decision.clone()
        };
        format!("{}\n    {time}: {}", describe(&asked), closed.outcome())
    };
    context.output.show(&closed, || match closed.is_empty() {
        true => "No decision has been closed.".into(),
        false => closed.iter().map(entry).collect::<Vec<_>>().join("\n\n"),
    })
}

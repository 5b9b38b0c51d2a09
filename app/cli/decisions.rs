//! Asking, listing and answering decisions.

use anyhow::{Context as _, Result, ensure};
use bridgeview_fleet::inside::Identity;
use bridgeview_fleet::protocol::Command;
use bridgeview_store::{Answer, Channel, Decision, DecisionKind, Question};
use serde_json::json;

use crate::output::print_line;
use crate::{Context, arguments, text_argument};

pub fn ask(
    context: &Context,
    arguments::Ask { question, options, multiple, kind }: arguments::Ask,
) -> Result<()> {
    ensure!(
        options.is_empty() || kind == DecisionKind::Question,
        "a {kind} is allowed or denied, and takes no --option"
    );
    let question = Question { text: text_argument(question)?, options, multiple, ..Question::default() };
    let answer = Identity::of_this_process(&context.home)?.ask(kind, question)?;
    print_line(&if context.output.json { json!({ "answer": answer }).to_string() } else { answer })
}

pub fn list(context: &Context) -> Result<()> {
    let decisions: Vec<Decision> = context.request(Command::Decisions)?;
    context.output.show(&decisions, || match decisions.is_empty() {
        true => "Nothing needs you.".into(),
        false => decisions.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
    })
}

/// Whole, because a table would cut the command.
fn describe(decision: &Decision) -> String {
    let mut lines: Vec<String> = decision.title.iter().cloned().collect();
    if decision.questions.is_empty() {
        lines.push(decision.text.clone());
    }
    for question in &decision.questions {
        lines.push(question.text.clone() + if question.multiple { " (choose any)" } else { "" });
        lines.extend(question.options.iter().map(|option| format!("  - {option}")));
    }
    lines.extend(
        decision.always.iter().map(|always| format!("--always saves {} in {}", always.rule, always.saved_in)),
    );
    if decision.channel == Channel::Pane {
        lines.push(format!("Answer it in the pane: bridgeview attach {}", decision.agent_id));
    }
    format!(
        "{}  {} · {}\n    {}",
        decision.id,
        decision.agent,
        decision.kind,
        lines.join("\n").replace('\n', "\n    ")
    )
}

pub fn answer(context: &Context, given: arguments::Answer) -> Result<()> {
    let answer = match given.answers {
        Some(json) => Answer::Choose(serde_json::from_str(&text_argument(json)?).context(
            r#"--answers takes one list of texts for each question, as in [["SQLite"],["Auth","Search"]]"#,
        )?),
        None if given.allow => Answer::Allow,
        None if given.always => Answer::Always,
        None if given.deny => Answer::Deny { reason: given.reason.map(text_argument).transpose()? },
        None => Answer::Choose(vec![given.choose.into_iter().map(text_argument).collect::<Result<_>>()?]),
    };
    context.request::<()>(Command::Answer { decision: given.id, answer: answer.clone() })?;
    context
        .output
        .show(&json!({ "id": given.id, "answer": answer }), || format!("Answered decision {}.", given.id))
}

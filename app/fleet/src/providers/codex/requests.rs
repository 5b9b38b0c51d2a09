//! The app-server's approvals and questions, and its answers to them.

use bridgeview_store::{Answer, Question, Rule};
use serde_json::{Map, Value, json};

use crate::providers::bridge::Asked;
use crate::providers::{items, optional, text};

const COMMAND: &str = "item/commandExecution/requestApproval";
const CHANGE: &str = "item/fileChange/requestApproval";
const QUESTIONS: &str = "item/tool/requestUserInput";
const ELICITATION: &str = "mcpServer/elicitation/request";
const ASYNC_REPLY: &str = "send_user_message_question_reply";

fn saving_decision(params: &Value) -> Option<&Value> {
    items(params, "availableDecisions").find(|decision| decision["acceptWithExecpolicyAmendment"].is_object())
}

/// None for a request that cannot be shown whole, which is left to the pane.
pub fn read(method: &str, params: &Value, changes: Option<&Value>, by_subagent: bool) -> Option<Asked> {
    let asked = Asked { title: optional(params, "reason"), by_subagent, ..Asked::default() };
    Some(match method {
        COMMAND => {
            let rule = |decision: &Value| {
                let words = items(&decision["acceptWithExecpolicyAmendment"], "execpolicy_amendment")
                    .filter_map(Value::as_str);
                Some(Rule {
                    rule: format!("commands that start with {}", shlex::try_join(words).ok()?),
                    saved_in: "Codex's rules".into(),
                })
            };
            Asked {
                text: optional(params, "command")?,
                always: saving_decision(params).and_then(rule),
                ..asked
            }
        }
        CHANGE => {
            let change = |change: &Value| {
                format!(
                    "{} {}\n{}",
                    text(&change["kind"], "type"),
                    text(change, "path"),
                    text(change, "diff")
                )
            };
            Asked { text: changes?.as_array()?.iter().map(change).collect::<Vec<_>>().join("\n"), ..asked }
        }
        QUESTIONS if items(params, "questions").all(|question| question["isSecret"] != true) => {
            let question = |question: &Value| {
                let each = |field: &str| {
                    items(question, "options").map(|option| text(option, field).to_owned()).collect()
                };
                Question {
                    text: text(question, "question").into(),
                    options: each("label"),
                    descriptions: each("description"),
                    multiple: false,
                }
            };
            Asked { questions: items(params, "questions").map(question).collect(), ..asked }
        }
        ELICITATION if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => Asked {
            title: optional(params, "message"),
            text: format!("{:#}", params["_meta"]["tool_params"]),
            ..asked
        },
        _ => return None,
    })
}

/// None for a message that asks nothing.
pub fn read_async(item: &Value) -> Option<Asked> {
    let question = |question: &Value| Question {
        text: text(question, "title").into(),
        options: items(question, "options").filter_map(Value::as_str).map(Into::into).collect(),
        ..Question::default()
    };
    let questions = Vec::from_iter(items(item, "questions").map(question));
    (!questions.is_empty()).then(|| Asked { questions, outlasts_turn: true, ..Asked::default() })
}

/// The user's message that answers such questions, in the form in which the interface sends it.
pub fn async_reply(item: &Value, answer: &Answer) -> Option<String> {
    let choices = match answer {
        Answer::Choose(choices) => choices,
        Answer::Deny { reason } => return reason.clone(),
        Answer::Allow | Answer::Always => return None,
    };
    let replies = items(item, "questions").zip(choices).enumerate().map(|(index, (question, chosen))| {
        let id = json!(["request_user_input_async", item["id"], index]).to_string();
        json!({ "answer": chosen.join(", "), "question": question["title"], "questionItemId": id })
    });
    Some(format!("<{ASYNC_REPLY}>\n{}\n</{ASYNC_REPLY}>", Value::from_iter(replies)))
}

pub fn result(method: &str, params: &Value, answer: &Answer) -> Value {
    let verdict = if matches!(answer, Answer::Deny { .. }) { "decline" } else { "accept" };
    match (method, answer) {
        (QUESTIONS, Answer::Choose(choices)) => {
            let pairs = items(params, "questions").zip(choices);
            json!({ "answers": pairs.map(|(question, chosen)| (text(question, "id").into(), json!({ "answers": chosen }))).collect::<Map<_, _>>() })
        }
        (QUESTIONS, _) => json!({ "answers": {} }),
        (ELICITATION, _) => json!({ "action": verdict, "content": {} }),
        (_, Answer::Always) => json!({ "decision": saving_decision(params) }),
        _ => json!({ "decision": verdict }),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::properties::{damage, seeded};

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn a_damaged_request_shows_its_whole_command_or_is_left_to_the_pane(damage in damage()) {
            let saving = json!({ "acceptWithExecpolicyAmendment": { "execpolicy_amendment": ["rm", "a b"] } });
            let params = damage.done_to(json!({ "command": "rm 'a b'", "reason": "Old", "availableDecisions": ["accept", saving] }));
            let asked = read(COMMAND, &params, None, false);
            assert_eq!(asked.as_ref().map(|asked| &*asked.text), params["command"].as_str().filter(|command| !command.is_empty()));
            assert_eq!(result(COMMAND, &params, &Answer::Deny { reason: None })["decision"], "decline");
            if asked.is_some_and(|asked| asked.always.is_some()) {
                assert!(params["availableDecisions"].as_array().unwrap().contains(&result(COMMAND, &params, &Answer::Always)["decision"]));
            }
        }
    }
}

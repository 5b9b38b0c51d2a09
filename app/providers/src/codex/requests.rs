//! Parses the app-server's approval requests and questions, and builds the replies to them.

use bridgeview_store::{Answer, Question, Rule};
use serde_json::{Map, Value, json};

use crate::bridge::RequestDetails;
use crate::fields::{items, optional, text};

const COMMAND_APPROVAL: &str = "item/commandExecution/requestApproval";
const FILE_CHANGE_APPROVAL: &str = "item/fileChange/requestApproval";
const QUESTIONS: &str = "item/tool/requestUserInput";
const ELICITATION: &str = "mcpServer/elicitation/request";
const ASYNC_REPLY_TAG: &str = "send_user_message_question_reply";

fn always_allow_decision(params: &Value) -> Option<&Value> {
    items(params, "availableDecisions").find(|decision| decision["acceptWithExecpolicyAmendment"].is_object())
}

/// Returns None for a request that cannot be shown in full. The user answers that in the pane.
pub fn read(
    method: &str,
    params: &Value,
    changes: Option<&Value>,
    by_subagent: bool,
) -> Option<RequestDetails> {
    let asked =
        RequestDetails { title: optional(params, "reason"), by_subagent, ..RequestDetails::default() };
    Some(match method {
        COMMAND_APPROVAL => {
            let rule = |decision: &Value| {
                let words = items(&decision["acceptWithExecpolicyAmendment"], "execpolicy_amendment")
                    .filter_map(Value::as_str);
                Some(Rule {
                    rule: format!("commands that start with {}", shlex::try_join(words).ok()?),
                    saved_in: "Codex's rules".into(),
                })
            };
            RequestDetails {
                text: optional(params, "command")?,
                always: always_allow_decision(params).and_then(rule),
                ..asked
            }
        }
        FILE_CHANGE_APPROVAL => {
            let change = |change: &Value| {
                format!(
                    "{} {}\n{}",
                    text(&change["kind"], "type"),
                    text(change, "path"),
                    text(change, "diff")
                )
            };
            RequestDetails {
                text: changes?.as_array()?.iter().map(change).collect::<Vec<_>>().join("\n"),
                // With a root, the answer would also let Codex write anywhere below that.
                always: params["grantRoot"]
                    .is_null()
                    .then(|| Rule { rule: "edits to these files".into(), saved_in: "this session".into() }),
                ..asked
            }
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
                    options_only: false,
                }
            };
            RequestDetails { questions: items(params, "questions").map(question).collect(), ..asked }
        }
        ELICITATION if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => RequestDetails {
            title: optional(params, "message"),
            text: format!("{:#}", params["_meta"]["tool_params"]),
            ..asked
        },
        _ => return None,
    })
}

/// Reads the questions that do not block the turn. Returns None if the message has none.
pub fn read_async(item: &Value) -> Option<RequestDetails> {
    let question = |question: &Value| Question {
        text: text(question, "title").into(),
        options: items(question, "options").filter_map(Value::as_str).map(Into::into).collect(),
        ..Question::default()
    };
    let questions = Vec::from_iter(items(item, "questions").map(question));
    (!questions.is_empty()).then(|| RequestDetails {
        questions,
        outlasts_turn: true,
        ..RequestDetails::default()
    })
}

/// The user's message that answers such questions, in the form in which the interface sends it.
pub fn async_reply(item: &Value, answer: &Answer) -> Option<String> {
    let choices = match answer {
        Answer::Choose(choices) => choices,
        Answer::Deny { reason } => return reason.clone(),
        Answer::Allow | Answer::Always | Answer::Suggestion(_) => return None,
    };
    let replies = items(item, "questions").zip(choices).enumerate().map(|(index, (question, chosen))| {
        let id = json!(["request_user_input_async", item["id"], index]).to_string();
        json!({ "answer": chosen.join(", "), "question": question["title"], "questionItemId": id })
    });
    Some(format!("<{ASYNC_REPLY_TAG}>\n{}\n</{ASYNC_REPLY_TAG}>", Value::from_iter(replies)))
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
        (FILE_CHANGE_APPROVAL, Answer::Always) => json!({ "decision": "acceptForSession" }),
        (_, Answer::Always) => json!({ "decision": always_allow_decision(params) }),
        _ => json!({ "decision": verdict }),
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_test_support::{damage, seeded};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn a_damaged_request_shows_its_whole_command_or_is_left_to_the_pane(damage in damage()) {
            let saving = json!({ "acceptWithExecpolicyAmendment": { "execpolicy_amendment": ["rm", "a b"] } });
            let params = damage.apply(json!({ "command": "rm 'a b'", "reason": "Old", "availableDecisions": ["accept", saving] }));
            let asked = read(COMMAND_APPROVAL, &params, None, false);
            assert_eq!(asked.as_ref().map(|asked| &*asked.text), params["command"].as_str().filter(|command| !command.is_empty()));
            assert_eq!(result(COMMAND_APPROVAL, &params, &Answer::Deny { reason: None })["decision"], "decline");
            if asked.is_some_and(|asked| asked.always.is_some()) {
                assert!(params["availableDecisions"].as_array().unwrap().contains(&result(COMMAND_APPROVAL, &params, &Answer::Always)["decision"]));
            }
        }
    }
}

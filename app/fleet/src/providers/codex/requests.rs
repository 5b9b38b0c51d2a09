//! The app-server's approvals and questions, and its answers to them.

use bridgeview_store::{Answer, Question, Rule};
use serde_json::{Map, Value, json};

use crate::providers::bridge::Asked;
use crate::providers::{items, optional, text};

const COMMAND: &str = "item/commandExecution/requestApproval";
const CHANGE: &str = "item/fileChange/requestApproval";
const QUESTIONS: &str = "item/tool/requestUserInput";
const ELICITATION: &str = "mcpServer/elicitation/request";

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

//! What an agent asks of the user, and the response for each answer.

use bridgeview_store::{Answer, DecisionKind, Question, Rule};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::calls::ToolCall;
use crate::bridge::RequestDetails;
use crate::fields::{items, optional, text};
use crate::form::{Form, Schema};

enum Responder {
    /// The ids of the options behind "allow", "always" and each suggestion.
    Permission {
        once: Value,
        always: Option<Value>,
        suggestions: Vec<Value>,
    },
    /// No option allows just once, so the user picks one by its name.
    Choice(Vec<Value>),
    /// Qwen Code asks its questions as a permission, and takes the answers beside the outcome.
    QwenQuestions {
        submit: Value,
    },
    Form(Form),
}

pub struct Request {
    pub id: Value,
    /// The tool call that it belongs to.
    pub call: String,
    pub shown: RequestDetails,
    responder: Responder,
    rejection: Option<Value>,
}

fn selected(option: &Value) -> Value {
    json!({ "outcome": { "outcome": "selected", "optionId": option } })
}

impl Request {
    pub fn permission(id: Value, params: &Value, call: &ToolCall, label: &str) -> Self {
        // Agents order their options differently, so they are picked by kind.
        let of_kind =
            |kind: &'static str| items(params, "options").filter(move |option| option["kind"] == kind);
        let id_of = |option: &Value| option["optionId"].clone();
        let rule = |option: &Value| {
            // Mistral Vibe names its patterns only here.
            let patterns =
                items(&option["_meta"], "required_permissions").filter_map(|it| optional(it, "label"));
            let rule = match Vec::from_iter(patterns).join(", ") {
                patterns if patterns.is_empty() => text(option, "name").into(),
                patterns => format!("{}: {patterns}", text(option, "name")),
            };
            Rule { rule, saved_in: label.into() }
        };
        let plan = call.plan();
        let is_plan = plan.is_some();
        let (title, body) = plan.map_or_else(|| call.for_permission(), |plan| (String::new(), plan));
        let mut shown = RequestDetails {
            kind: is_plan.then_some(DecisionKind::Plan),
            title: Some(title).filter(|title| !title.is_empty()),
            text: body,
            // The client withdraws it.
            outlasts_turn: true,
            ..RequestDetails::default()
        };
        let qwen_questions =
            Vec::from_iter(items(&params["toolCall"]["_meta"], "qwenQuestions").map(qwen_question));
        // Qwen Code's first such option for a plan restores the previous mode, which may allow everything.
        let once =
            if is_plan { of_kind("allow_once").find(|it| it["optionId"] == "proceed_once") } else { None };
        let responder = match once.or(of_kind("allow_once").next()) {
            // Nobody can know what an approval would run.
            _ if let Some(cut) = call.cut_text() => {
                let text = format!(
                    "{label} has sent only the start of this request, so it can only be denied:\n{cut}"
                );
                let question = Question {
                    text,
                    options: vec!["Deny".into()],
                    options_only: true,
                    ..Question::default()
                };
                shown = RequestDetails { questions: vec![question], title: None, kind: None, ..shown };
                Responder::Choice(Vec::new())
            }
            Some(once) if !qwen_questions.is_empty() => {
                shown = RequestDetails { questions: qwen_questions, title: None, ..shown };
                Responder::QwenQuestions { submit: id_of(once) }
            }
            Some(once) => {
                let always = of_kind("allow_always").next();
                let others =
                    of_kind("allow_always").skip(1).chain(of_kind("allow_once").filter(|it| *it != once));
                let (suggestions, rules) = others.map(|option| (id_of(option), rule(option))).unzip();
                shown = RequestDetails { always: always.map(rule), suggestions: rules, ..shown };
                Responder::Permission { once: id_of(once), always: always.map(id_of), suggestions }
            }
            None => {
                let options = items(params, "options").map(|option| text(option, "name").into()).collect();
                let question =
                    Question { text: shown.text.clone(), options, options_only: true, ..Question::default() };
                shown = RequestDetails { questions: vec![question], kind: None, ..shown };
                Responder::Choice(items(params, "options").cloned().collect())
            }
        };
        Self {
            id,
            call: call.id.clone(),
            shown,
            responder,
            rejection: of_kind("reject_once").next().map(id_of),
        }
    }

    /// None for a request to open a link, and for a form that asks for a secret, which the queue would store.
    pub fn form(id: Value, params: &str, takes_free_text: bool) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Params {
            #[serde(default)]
            message: String,
            tool_call_id: Option<String>,
            requested_schema: Schema,
        }
        let params: Params = serde_json::from_str(params).ok()?;
        let Schema { properties: fields, required } = params.requested_schema;
        if fields.iter().any(|(_, field)| field["format"] == "password" || field["writeOnly"] == true) {
            return None;
        }
        let form = Form { message: params.message, fields, required, takes_free_text };
        Some(Self {
            id,
            call: params.tool_call_id.unwrap_or_default(),
            shown: RequestDetails {
                questions: form.questions(),
                outlasts_turn: true,
                ..RequestDetails::default()
            },
            responder: Responder::Form(form),
            rejection: None,
        })
    }

    pub fn cancellation(&self) -> Value {
        match self.responder {
            Responder::Form(_) => json!({ "action": "cancel" }),
            _ => json!({ "outcome": { "outcome": "cancelled" } }),
        }
    }

    /// An answer that does not fit the request denies it.
    pub fn response(&self, answer: &Answer) -> Value {
        let accepted = match (&self.responder, answer) {
            (Responder::Permission { once, .. }, Answer::Allow) => Some(selected(once)),
            (Responder::Permission { always, .. }, Answer::Always) => always.as_ref().map(selected),
            (Responder::Permission { suggestions, .. }, Answer::Suggestion(index)) => {
                suggestions.get(*index).map(selected)
            }
            (Responder::Choice(options), Answer::Choose(chosen)) => options
                .iter()
                .find(|option| chosen.concat() == [text(option, "name")])
                .map(|option| selected(&option["optionId"])),
            (Responder::QwenQuestions { submit }, Answer::Choose(chosen)) => {
                let answers =
                    chosen.iter().enumerate().map(|(index, all)| (index.to_string(), all.join(", ").into()));
                let mut response = selected(submit);
                response["answers"] = Map::from_iter(answers).into();
                Some(response)
            }
            (Responder::Form(form), Answer::Choose(chosen)) => {
                Some(json!({ "action": "accept", "content": form.content(chosen) }))
            }
            (Responder::Form(_), _) => Some(json!({ "action": "decline" })),
            _ => None,
        };
        accepted.or(self.rejection.as_ref().map(selected)).unwrap_or_else(|| self.cancellation())
    }

    /// The protocol has no place for the reason of a denial, so that becomes this prompt.
    pub fn prompt_for_denial(&self, reason: &str) -> String {
        match (self.shown.kind, self.shown.questions.is_empty()) {
            (Some(DecisionKind::Plan), _) => format!("I have not approved your plan. {reason}"),
            (_, true) => format!("I denied your last request. {reason}"),
            (_, false) => format!("I have not picked an answer to your question. {reason}"),
        }
    }

    /// The pane's numbered answers to a permission or a plan. As in the queue, 1 to 3 never change their meaning.
    pub fn numbered_answers(&self) -> Vec<(usize, String, Answer)> {
        let mut answers =
            vec![(1, if self.shown.kind.is_some() { "Approve" } else { "Allow" }.to_owned(), Answer::Allow)];
        answers.extend(self.shown.always.iter().map(|always| (2, always.rule.clone(), Answer::Always)));
        answers.push((3, "Deny (a reason may follow the number)".into(), Answer::Deny { reason: None }));
        let suggestions = self.shown.suggestions.iter().enumerate();
        answers
            .extend(suggestions.map(|(index, it)| (index + 4, it.rule.clone(), Answer::Suggestion(index))));
        answers
    }
}

fn qwen_question(question: &Value) -> Question {
    let each = |field: &str| items(question, "options").map(|option| text(option, field).into()).collect();
    Question {
        text: text(question, "question").into(),
        options: each("label"),
        descriptions: each("description"),
        multiple: question["multiSelect"] == true,
        options_only: false,
    }
}

/// Reads a line that was typed for a question: the numbers of options, or a text.
pub fn typed_choice(question: &Question, line: &str) -> Result<Vec<String>, String> {
    let option = |word: &str| question.options.get(word.parse::<usize>().ok()?.checked_sub(1)?).cloned();
    let numbered: Option<Vec<_>> =
        line.split([',', ' ']).filter(|word| !word.is_empty()).map(option).collect();
    question.accept(numbered.unwrap_or(vec![line.into()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(kinds: &[&str]) -> Request {
        let options = kinds
            .iter()
            .enumerate()
            .map(|(id, kind)| json!({ "optionId": id, "kind": kind, "name": format!("Option {id}") }));
        Request::permission(
            1.into(),
            &json!({ "options": Vec::from_iter(options) }),
            &ToolCall::default(),
            "Mine",
        )
    }

    #[test]
    fn an_option_is_picked_by_its_kind_and_a_lasting_one_only_by_name() {
        let deny = Answer::Deny { reason: None };
        let picked =
            |request: &Request, answer: &Answer| request.response(answer)["outcome"]["optionId"].as_u64();
        let full = request(&["allow_always", "allow_always", "reject_always", "allow_once", "reject_once"]);
        let answers =
            [Answer::Allow, Answer::Always, Answer::Suggestion(0), deny.clone(), Answer::Suggestion(1)];
        assert_eq!(answers.map(|answer| picked(&full, &answer)), [3, 0, 1, 4, 4].map(Some));

        let lasting = request(&["allow_always", "reject_always"]);
        assert_eq!([picked(&lasting, &Answer::Allow), picked(&lasting, &deny)], [None, None]);
        assert_eq!(picked(&lasting, &Answer::Choose(vec![vec!["Option 0".into()]])), Some(0));
    }

    #[test]
    fn a_command_that_is_known_only_in_part_cannot_be_allowed() {
        let mut call = ToolCall::default();
        call.update_for_request(&json!({ "title": "rm -rf ./a…" }));
        let options =
            json!([{ "optionId": "yes", "kind": "allow_once" }, { "optionId": "no", "kind": "reject_once" }]);
        let request = Request::permission(1.into(), &json!({ "options": options }), &call, "Mine");
        assert!(request.shown.questions[0].text.ends_with("only be denied:\nrm -rf ./a…"));
        for answer in [Answer::Allow, Answer::Choose(vec![vec!["Deny".into()]])] {
            assert_eq!(request.response(&answer), selected(&"no".into()));
        }
    }
}

//! A form as MCP and ACP describe it: a message, and a JSON schema with one property for each field.

use bridgeview_store::Question;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::fields::{items, optional, text};

/// OpenCode takes an answer outside the options in a second field with this suffix.
const FREE_TEXT_SUFFIX: &str = "_custom";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Form {
    pub message: String,
    /// A list of names and schemas, because a JSON value does not keep the order of an object's fields.
    pub fields: Vec<(String, Value)>,
    #[serde(default)]
    pub required: Vec<String>,
    /// The agent accepts text that is none of a field's options.
    #[serde(default)]
    pub takes_free_text: bool,
}

/// The `requestedSchema` of a form, which must be read from the JSON text to keep its order.
#[derive(Debug, Default, Deserialize)]
pub struct Schema {
    #[serde(default, deserialize_with = "in_order")]
    pub properties: Vec<(String, Value)>,
    #[serde(default)]
    pub required: Vec<String>,
}

fn in_order<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<(String, Value)>, D::Error> {
    Ok(IndexMap::<String, Value>::deserialize(source)?.into_iter().collect())
}

struct FieldOption {
    label: String,
    description: String,
    value: Value,
}

fn options(field: &Value) -> Vec<FieldOption> {
    let plain =
        |label: &str, value: Value| FieldOption { label: label.into(), description: String::new(), value };
    let label = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    if field["type"] == "boolean" {
        return vec![plain("Yes", true.into()), plain("No", false.into())];
    }
    let field = if field["type"] == "array" { &field["items"] } else { field };
    let titled = items(field, "oneOf").chain(items(field, "anyOf")).map(|option| FieldOption {
        label: optional(option, "title").unwrap_or_else(|| label(&option["const"])),
        description: text(option, "description").into(),
        value: option["const"].clone(),
    });
    let listed = items(field, "enum")
        .enumerate()
        .map(|(index, value)| plain(&label(field["enumNames"].get(index).unwrap_or(value)), value.clone()));
    titled.chain(listed).collect()
}

impl Form {
    fn has_field(&self, name: &str) -> bool {
        self.fields.iter().any(|(other, _)| other == name)
    }

    fn free_text_field(&self, name: &str) -> Option<String> {
        Some(format!("{name}{FREE_TEXT_SUFFIX}")).filter(|other| self.has_field(other))
    }

    /// An answer cannot be empty, so an optional text gets an option for that.
    fn options(&self, name: &String, field: &Value) -> Vec<FieldOption> {
        let mut options = options(field);
        if options.is_empty() && !self.required.contains(name) {
            options.push(FieldOption {
                label: "Leave it empty".into(),
                description: String::new(),
                value: Value::Null,
            });
        }
        options
    }

    fn asked(&self) -> impl Iterator<Item = &(String, Value)> {
        let is_free_text =
            |name: &str| name.strip_suffix(FREE_TEXT_SUFFIX).is_some_and(|main| self.has_field(main));
        self.fields.iter().filter(move |(name, _)| !is_free_text(name))
    }

    /// A form with no fields asks only for consent, so it has one question.
    pub fn questions(&self) -> Vec<Question> {
        let mut questions = Vec::from_iter(self.asked().map(|(name, field)| {
            let options = self.options(name, field);
            let takes_text = options.iter().all(|option| option.value.is_null())
                || (self.takes_free_text && field["type"] != "boolean")
                || self.free_text_field(name).is_some();
            let is_described = options.iter().any(|option| !option.description.is_empty());
            Question {
                text: optional(field, "description").or(optional(field, "title")).unwrap_or(name.clone()),
                multiple: field["type"] == "array",
                options_only: !takes_text,
                descriptions: options
                    .iter()
                    .filter(|_| is_described)
                    .map(|it| it.description.clone())
                    .collect(),
                options: options.into_iter().map(|option| option.label).collect(),
            }
        }));
        let is_only_titled = matches!(&self.fields[..], [(_, field)] if field["description"].is_null());
        match questions.first_mut() {
            // Agents put the question itself in either place.
            Some(first) if self.message.trim().is_empty() || self.message.trim() == first.text => {}
            Some(first) if is_only_titled => first.text = self.message.trim().into(),
            Some(first) => first.text = format!("{}\n{}", self.message.trim(), first.text),
            None => questions.push(Question {
                text: self.message.clone(),
                options: vec!["Accept".into()],
                options_only: true,
                ..Question::default()
            }),
        }
        questions
    }

    /// The values of the fields, for one answer to each of `questions`.
    pub fn content(&self, answers: &[Vec<String>]) -> Map<String, Value> {
        let mut content = Map::new();
        for ((name, field), chosen) in self.asked().zip(answers) {
            let options = self.options(name, field);
            let free_text_field = self.free_text_field(name);
            let mut values = Vec::new();
            for answer in chosen {
                let is_number = matches!(text(field, "type"), "number" | "integer");
                let number = answer.trim().parse().ok().filter(|_| is_number).map(Value::Number);
                match (options.iter().find(|option| option.label == *answer), &free_text_field) {
                    (Some(option), _) => values.push(option.value.clone()),
                    (None, Some(other)) => {
                        let earlier = content.get(other).and_then(Value::as_str);
                        let all = earlier.map_or(answer.clone(), |earlier| format!("{earlier}, {answer}"));
                        content.insert(other.clone(), all.into());
                    }
                    (None, None) => values.push(number.unwrap_or(json!(answer))),
                }
            }
            values.retain(|value| !value.is_null());
            let value = if field["type"] == "array" { Some(values.into()) } else { values.pop() };
            content.extend(value.map(|value| (name.clone(), value)));
        }
        content
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(properties: &str) -> Form {
        let schema: Schema = serde_json::from_str(&format!(r#"{{"properties": {properties}}}"#)).unwrap();
        Form {
            message: "Set it up".into(),
            fields: schema.properties,
            required: vec!["port".into()],
            takes_free_text: false,
        }
    }

    fn content(form: &Form, answers: &[&[&str]]) -> Value {
        let answers =
            Vec::from_iter(answers.iter().map(|all| Vec::from_iter(all.iter().map(|it| it.to_string()))));
        form.content(&answers).into()
    }

    #[test]
    fn fields_keep_their_order_and_answers_get_their_types() {
        let form = form(
            r#"{"z": {"type": "string", "title": "Database", "oneOf": [{"const": "pg", "title": "Postgres"}]},
                "port": {"type": "integer"}, "tls": {"type": "boolean"},
                "a": {"type": "array", "items": {"enum": ["lint", "test"]}}}"#,
        );
        let questions = form.questions();
        let shape = Vec::from_iter(questions.iter().map(|it| (&*it.text, it.options_only, it.multiple)));
        let expected = [
            ("Set it up\nDatabase", true, false),
            ("port", false, false),
            ("tls", true, false),
            ("a", true, true),
        ];
        assert_eq!(shape, expected);
        assert!(questions[0].accept(vec!["DuckDB".into()]).unwrap_err().contains("only its options"));
        let filled = content(&form, &[&["Postgres"], &[" 5432"], &["No"], &["lint", "test"]]);
        assert_eq!(filled, json!({ "z": "pg", "port": 5432, "tls": false, "a": ["lint", "test"] }));
    }

    #[test]
    fn an_optional_text_can_be_left_out() {
        let form = form(r#"{"port": {"type": "integer"}, "note": {"type": "string"}}"#);
        let questions = form.questions();
        assert!(questions[0].options.is_empty() && !questions[1].options_only);
        assert_eq!(content(&form, &[&["1"], &[&questions[1].options[0]]]), json!({ "port": 1 }));
    }

    #[test]
    fn free_text_goes_into_the_field_that_is_meant_for_it() {
        let form = form(r#"{"q0": {"type": "string", "enum": ["SQLite"]}, "q0_custom": {"type": "string"}}"#);
        assert_eq!(Vec::from_iter(form.questions().iter().map(|it| it.options_only)), [false]);
        assert_eq!(content(&form, &[&["SQLite"]]), json!({ "q0": "SQLite" }));
        assert_eq!(content(&form, &[&["DuckDB"]]), json!({ "q0_custom": "DuckDB" }));
    }
}

//! Tolerant readers for payloads whose shape is a CLI's to change.

use serde_json::Value;

/// A field's text; empty when it is absent or of another type.
pub fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

pub fn optional(value: &Value, field: &str) -> Option<String> {
    Some(text(value, field).to_owned()).filter(|text| !text.is_empty())
}

pub fn items<'a>(value: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[field].as_array().into_iter().flatten()
}

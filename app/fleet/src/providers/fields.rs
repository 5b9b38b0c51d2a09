//! Tolerant readers for JSON whose shape is a CLI's to change, and ways into its settings.

use serde_json::{Map, Value, json};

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

/// Made if it is absent. None if it is of another type.
pub fn object_at<'a>(within: &'a mut Map<String, Value>, field: &str) -> Option<&'a mut Map<String, Value>> {
    within.entry(field).or_insert(json!({})).as_object_mut()
}

/// The same for a list within such an object.
pub fn list_at<'a>(
    within: &'a mut Map<String, Value>,
    [object, list]: [&str; 2],
) -> Option<&'a mut Vec<Value>> {
    object_at(within, object)?.entry(list).or_insert(json!([])).as_array_mut()
}

/// Those lines of a program's output that are JSON.
pub fn json_lines(output: &str) -> impl DoubleEndedIterator<Item = Value> {
    output.lines().filter_map(|line| serde_json::from_str(line).ok())
}

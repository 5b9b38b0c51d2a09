//! Tolerant accessors for JSON whose shape a CLI may change, and helpers for editing its settings.

use bridgeview_store::usage::QuotaWindow;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

/// A field's text; empty when it is absent or of another type.
pub fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

pub fn optional(value: &Value, field: &str) -> Option<String> {
    Some(text(value, field).to_owned()).filter(|text| !text.is_empty())
}

pub fn number(value: &Value, field: &str) -> u64 {
    value[field].as_u64().unwrap_or(0)
}

pub fn items<'a>(value: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[field].as_array().into_iter().flatten()
}

/// `resets_at` is in seconds since 1970.
pub fn quota_window(minutes: u32, used_percent: &Value, resets_at: &Value) -> Option<QuotaWindow> {
    Some(QuotaWindow {
        minutes,
        used_percent: used_percent.as_f64()?.clamp(0.0, 100.0) as f32,
        resets_at: Timestamp::from_second(resets_at.as_f64()? as i64).ok()?,
    })
}

/// The object in this field, which is created if it is absent. None if the field has another type.
pub fn object_at<'a>(parent: &'a mut Map<String, Value>, field: &str) -> Option<&'a mut Map<String, Value>> {
    parent.entry(field).or_insert(json!({})).as_object_mut()
}

/// Like `object_at`, for a list inside such an object.
pub fn list_at<'a>(
    parent: &'a mut Map<String, Value>,
    [object, list]: [&str; 2],
) -> Option<&'a mut Vec<Value>> {
    object_at(parent, object)?.entry(list).or_insert(json!([])).as_array_mut()
}

/// Parses the lines of a program's output, skipping those that are not JSON.
pub fn json_lines(output: &str) -> impl DoubleEndedIterator<Item = Value> {
    output.lines().filter_map(|line| serde_json::from_str(line).ok())
}

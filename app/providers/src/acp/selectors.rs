//! A session's mode and model. Agents offer them as configuration options, or in two older fields.

use serde_json::{Value, json};

use crate::fields::{items, optional, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Category {
    Mode,
    Model,
}

impl Category {
    pub const ALL: [Self; 2] = [Self::Mode, Self::Model];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mode => "mode",
            Self::Model => "model",
        }
    }
}

#[derive(Debug, Default)]
pub struct Selector {
    /// The id of its configuration option, if it is one.
    option: Option<String>,
    pub current: Option<String>,
    /// Each value and its name.
    values: Vec<(String, String)>,
}

impl Selector {
    /// Takes what a response or an update says of it.
    pub fn update(&mut self, category: Category, message: &Value) {
        let (older, list, current, id) = match category {
            Category::Mode => ("modes", "availableModes", "currentModeId", "id"),
            Category::Model => ("models", "availableModels", "currentModelId", "modelId"),
        };
        if let Some(option) =
            items(message, "configOptions").find(|option| option["category"] == category.name())
        {
            // Values may come in groups.
            let values = items(option, "options").flat_map(|entry| items(entry, "options").chain([entry]));
            *self = Self {
                option: optional(option, "id"),
                current: optional(option, "currentValue"),
                values: values
                    .filter_map(|it| Some((optional(it, "value")?, text(it, "name").into())))
                    .collect(),
            };
        } else if message[older].is_object() {
            self.current = optional(&message[older], current);
            self.values = items(&message[older], list)
                .map(|it| (text(it, id).into(), text(it, "name").into()))
                .collect();
        } else if let Some(value) = optional(message, current) {
            self.current = Some(value);
        }
    }

    pub fn current_name(&self) -> Option<&str> {
        let current = self.current.as_ref()?;
        Some(
            self.values
                .iter()
                .find(|(value, name)| value == current && !name.is_empty())
                .map_or(current, |(_, name)| name),
        )
    }

    /// The value that has this id or name.
    pub fn find(&self, written: &str) -> Option<&str> {
        let by_id = self.values.iter().find(|(value, _)| value.eq_ignore_ascii_case(written));
        let found = by_id.or(self.values.iter().find(|(_, name)| name.eq_ignore_ascii_case(written)));
        found.map(|(value, _)| value.as_str())
    }

    pub fn list(&self) -> String {
        let entry =
            |(value, name): &(String, String)| match name.eq_ignore_ascii_case(value) || name.is_empty() {
                true => value.clone(),
                false => format!("{value} ({name})"),
            };
        if self.values.is_empty() {
            "none".into()
        } else {
            Vec::from_iter(self.values.iter().map(entry)).join(", ")
        }
    }

    /// The method and the parameters that select the value.
    pub fn request(&self, category: Category, session: &str, value: &str) -> (&'static str, Value) {
        match (&self.option, category) {
            (Some(option), _) => (
                "session/set_config_option",
                json!({ "sessionId": session, "configId": option, "value": value }),
            ),
            (None, Category::Mode) => ("session/set_mode", json!({ "sessionId": session, "modeId": value })),
            (None, Category::Model) => {
                ("session/set_model", json!({ "sessionId": session, "modelId": value }))
            }
        }
    }
}

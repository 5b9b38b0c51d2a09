//! Says how to log in, from the methods that an agent lists.

use serde_json::Value;

use crate::fields::{items, optional, text};

#[derive(Default)]
pub struct Login {
    pub agent_command: Vec<String>,
    /// For a built-in kind, the usual way.
    pub usual_way: Option<String>,
    pub methods: Vec<Value>,
}

impl Login {
    /// The command of a method that the user has to run in a terminal.
    fn command(&self, method: &Value) -> Option<String> {
        let words =
            |list: &Value| Vec::from_iter(items(list, "args").filter_map(Value::as_str).map(str::to_owned));
        let named = &method["_meta"]["terminal-auth"];
        let command = match optional(named, "command") {
            Some(program) => [vec![program], words(named)].concat(),
            None if method["type"] == "terminal" => [self.agent_command.clone(), words(method)].concat(),
            None if method["_meta"]["type"] == "terminal" => {
                [&self.agent_command[..1], &words(&method["_meta"])].concat()
            }
            None => return None,
        };
        shlex::try_join(command.iter().map(String::as_str)).ok()
    }

    /// The id of the method with this number, if the agent carries that one out itself.
    pub fn method(&self, number: &str) -> Option<&Value> {
        let method = self.methods.get(number.trim().parse::<usize>().ok()?.checked_sub(1)?)?;
        self.command(method).is_none().then(|| &method["id"])
    }

    pub fn steps(&self) -> String {
        let step = |(index, method): (usize, &Value)| match self.command(method) {
            Some(command) if self.usual_way.is_none() => {
                Some(format!("{}: run `{command}` in a terminal", text(method, "name")))
            }
            Some(_) => None,
            None => {
                let description =
                    optional(method, "description").map(|text| format!(" ({text})")).unwrap_or_default();
                Some(format!("{}{description}: type /login {} in its pane", text(method, "name"), index + 1))
            }
        };
        let steps = Vec::from_iter(
            self.usual_way.clone().into_iter().chain(self.methods.iter().enumerate().filter_map(step)),
        );
        match &steps[..] {
            [] => format!("To log in, see the documentation of `{}`.", self.agent_command[0]),
            _ => format!("To log in:\n- {}", steps.join("\n- ")),
        }
    }
}

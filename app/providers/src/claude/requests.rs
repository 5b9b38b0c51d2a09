//! `PermissionRequest`, which carries permissions, questions and plans, and its answers.

use bridgeview_store::text::join;
use bridgeview_store::{Answer, Channel, DecisionKind, Question, Request, Rule, Shown};
use serde_json::{Map, Value, json};
use similar::TextDiff;

use super::{hooks, items, optional, text};

pub const QUESTION: &str = "AskUserQuestion";
pub const PLAN: &str = "ExitPlanMode";

pub fn read(payload: &Value, waiter: Option<&str>) -> Request {
    let tool = text(payload, "tool_name");
    let input = &payload["tool_input"];
    let subagent = optional(payload, "agent_id");
    let call = hooks::call_key(subagent.as_deref(), payload);
    let mut request = Request {
        key: waiter.unwrap_or(&call).into(),
        channel: if waiter.is_some() { Channel::Waiter } else { Channel::Pane },
        shown: if subagent.is_some() && waiter.is_some() { Shown::AfterRelease } else { Shown::Soon },
        call: Some(call),
        subagent,
        ..Request::default()
    };
    let mut update = None;
    let mut suggestions = Vec::new();
    let questions: Vec<_> = items(input, "questions").filter(|_| tool == QUESTION).map(question).collect();
    if !questions.is_empty() {
        request.text = questions.iter().map(|question| question.text.as_str()).collect::<Vec<_>>().join("\n");
        request.questions = questions;
    } else if tool == PLAN {
        request.kind = DecisionKind::Plan;
        request.text = text(input, "plan").into();
        update = Some(set_mode("acceptEdits"));
        suggestions.push(set_mode("auto"));
    } else {
        let (text, notes) = describe(tool, input);
        request.kind = DecisionKind::Permission;
        request.text = text;
        request.title = Some(std::iter::once(tool.to_owned()).chain(notes).collect::<Vec<_>>().join(" · "));
        update = narrowest_rule(payload);
        let is_offered =
            |suggestion: &&Value| Some(*suggestion) != update.as_ref() && rule(suggestion).is_some();
        suggestions.extend(items(payload, "permission_suggestions").filter(is_offered).cloned());
        // The dialog for a command offers this too, although the hook is not told of it.
        if tool == "Bash" && payload["permission_mode"] != "auto" && !suggestions.contains(&set_mode("auto"))
        {
            suggestions.push(set_mode("auto"));
        }
    }
    if request.subagent.is_some() {
        let asker = format!("Subagent {}", text(payload, "agent_type"));
        request.title = Some(request.title.map_or(asker.clone(), |title| format!("{asker} · {title}")));
    }
    request.always = update.as_ref().and_then(rule);
    request.suggestions = suggestions.iter().filter_map(rule).collect();
    // A bare allow is ignored for questions and plans: the input must come back.
    let input = (request.kind != DecisionKind::Permission).then_some(input);
    request.context = Some(json!({ "input": input, "update": update, "suggestions": suggestions }));
    request
}

fn set_mode(mode: &str) -> Value {
    json!({ "type": "setMode", "mode": mode, "destination": "session" })
}

fn question(asked: &Value) -> Question {
    let each = |field: &str| items(asked, "options").map(|option| text(option, field).to_owned()).collect();
    Question {
        text: text(asked, "question").into(),
        options: each("label"),
        descriptions: each("description"),
        multiple: asked["multiSelect"] == true,
        options_only: false,
    }
}

/// Returns the whole command or change, and a note for every other input field, so that the user sees all of
/// it.
fn describe(tool: &str, input: &Value) -> (String, Vec<String>) {
    let diff = |old: &str, new: &str| {
        let lines = TextDiff::from_lines(text(input, old), text(input, new));
        let changes = lines
            .iter_all_changes()
            .map(|change| format!("\n{}{}", change.tag(), change.value().trim_end_matches('\n')));
        text(input, "file_path").to_owned() + &changes.collect::<String>()
    };
    let (body, shown): (String, &[&str]) = match tool {
        "Bash" => (text(input, "command").into(), &["command"]),
        "Edit" => (diff("old_string", "new_string"), &["file_path", "old_string", "new_string"]),
        "Write" => (diff("", "content"), &["file_path", "content"]),
        _ => return (format!("{input:#}"), Vec::new()),
    };
    let others = input
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, value)| !shown.contains(&name.as_str()) && **value != false);
    let note = |(name, value): (&String, &Value)| match value {
        Value::String(description) if name == "description" => description.clone(),
        _ => format!("{name}: {value}"),
    };
    (body, others.map(note).collect())
}

/// A rule for this command or file alone. Claude Code's own suggestions are often far broader,
/// such as a whole folder for one `touch`, so they serve only for other tools.
fn narrowest_rule(payload: &Value) -> Option<Value> {
    let input = &payload["tool_input"];
    let exact = |tool: &str, content: String, wildcards: &[char]| {
        let rule = json!({ "toolName": tool, "ruleContent": content });
        (!content.is_empty() && !content.contains(wildcards))
            .then(|| json!({ "type": "addRules", "behavior": "allow", "destination": "localSettings", "rules": [rule] }))
    };
    match text(payload, "tool_name") {
        "Bash" => exact("Bash", text(input, "command").into(), &['*', '\n']),
        // In a rule, an absolute path starts with two slashes.
        "Edit" | "Write" => {
            exact("Edit", format!("/{}", optional(input, "file_path")?), &['*', '?', '[', '\\', '\n'])
        }
        _ => items(payload, "permission_suggestions")
            .find(|update| {
                update["type"] == "addRules"
                    && update["behavior"] == "allow"
                    && items(update, "rules").count() == 1
            })
            .cloned(),
    }
}

/// Returns None for an update whose whole effect cannot be put into words.
fn rule(update: &Value) -> Option<Rule> {
    let one_rule = |rule: &Value| {
        let content = optional(rule, "ruleContent").map(|content| format!("({content})"));
        text(rule, "toolName").to_owned() + &content.unwrap_or_default()
    };
    let rule = match (text(update, "type"), text(update, "mode")) {
        ("addRules", _) if update["behavior"] == "allow" => join(items(update, "rules").map(one_rule), ", "),
        ("addDirectories", _) => {
            format!("access to {}", join(items(update, "directories").filter_map(Value::as_str), ", "))
        }
        ("setMode", "acceptEdits") => "accept edits".into(),
        ("setMode", "auto") => "use auto mode".into(),
        _ => return None,
    };
    let saved_in = match text(update, "destination") {
        "session" => "this session",
        "localSettings" => ".claude/settings.local.json",
        "projectSettings" => ".claude/settings.json",
        "userSettings" => "~/.claude/settings.json",
        other => other,
    };
    Some(Rule { rule, saved_in: saved_in.into() })
}

pub fn output(request: &Request, answer: &Answer) -> String {
    let context = request.context.as_ref().unwrap_or(&Value::Null);
    let mut decision = json!({ "behavior": "allow" });
    if context["input"].is_object() {
        decision["updatedInput"] = context["input"].clone();
    }
    match answer {
        // By default, Claude Code would switch from plan mode to the mode that accepts edits.
        Answer::Allow if request.kind == DecisionKind::Plan => {
            decision["updatedPermissions"] = json!([set_mode("default")])
        }
        Answer::Allow => {}
        Answer::Always => decision["updatedPermissions"] = json!([context["update"]]),
        Answer::Suggestion(index) => decision["updatedPermissions"] = json!([context["suggestions"][index]]),
        Answer::Choose(choices) => {
            let pairs = request.questions.iter().zip(choices);
            let answers: Map<_, _> =
                pairs.map(|(question, chosen)| (question.text.clone(), chosen.join(", ").into())).collect();
            decision["updatedInput"]["answers"] = answers.into();
        }
        // Never set `interrupt`: if the answer arrives late, that kills whichever tool is running.
        Answer::Deny { reason } => {
            // The transcript stores this as the tool's error, where a bare reason would read as a failure.
            let reason = String::from_iter(reason.iter().map(|reason| format!(" Their reason: {reason}")));
            decision = json!({ "behavior": "deny", "message": format!("The user denied this.{reason}") });
        }
    }
    json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } })
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(tool: &str, input: Value) -> Request {
        read(&json!({ "tool_name": tool, "tool_input": input }), Some("key"))
    }

    #[test]
    fn a_permission_shows_all_of_its_input() {
        let bash = asked(
            "Bash",
            json!({ "command": "a\nb", "description": "Build", "dangerouslyDisableSandbox": true }),
        );
        assert_eq!(
            (bash.text.as_str(), bash.title.unwrap().as_str()),
            ("a\nb", "Bash · dangerouslyDisableSandbox: true · Build")
        );
        let edit = asked(
            "Edit",
            json!({ "file_path": "/p/a", "old_string": "x\ny\n", "new_string": "x\nz\n", "replace_all": false }),
        );
        assert_eq!((edit.text.as_str(), edit.title.unwrap().as_str()), ("/p/a\n x\n-y\n+z", "Edit"));
        assert_eq!(asked("WebFetch", json!({ "url": "u" })).text, "{\n  \"url\": \"u\"\n}");
    }

    #[test]
    fn each_suggestion_applies_exactly_what_it_shows() {
        let rules = json!([{ "toolName": "Bash", "ruleContent": "npm test *" }, { "toolName": "Read" }]);
        let suggested = json!([
            { "type": "setMode", "mode": "bypassPermissions", "destination": "session" },
            { "type": "addRules", "rules": rules, "behavior": "allow", "destination": "localSettings" },
            set_mode("acceptEdits"),
        ]);
        let payload = json!({ "tool_name": "Bash", "tool_input": { "command": "npm test" }, "permission_suggestions": suggested });
        let request = read(&payload, Some("key"));
        let shown = request.suggestions.iter().map(|it| format!("{} in {}", it.rule, it.saved_in));
        assert_eq!(
            Vec::from_iter(shown),
            [
                "Bash(npm test *), Read in .claude/settings.local.json",
                "accept edits in this session",
                "use auto mode in this session"
            ]
        );
        let sent: Value = serde_json::from_str(&output(&request, &Answer::Suggestion(1))).unwrap();
        assert_eq!(sent["hookSpecificOutput"]["decision"]["updatedPermissions"], json!([suggested[2]]));
    }

    #[test]
    fn always_is_offered_only_where_the_rule_is_exact() {
        let rule =
            |command: &str| asked("Bash", json!({ "command": command })).always.map(|always| always.rule);
        assert_eq!(rule("touch a").as_deref(), Some("Bash(touch a)"));
        assert_eq!(rule("rm *"), None);
    }
}

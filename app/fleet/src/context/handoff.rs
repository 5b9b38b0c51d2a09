//! A bounded summary of sessions, in Markdown.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_api::Location;
use bridgeview_api::payloads::{Basis, CitedSource, Handoff};
use bridgeview_git::{Checkout, Env, Repo, Summary};
use bridgeview_store::prompt::printable;
use bridgeview_store::text::truncate_middle;

use super::evidence::Evidence;
use super::secrets::mask;
use crate::history::SessionState;

pub(crate) const MAX_SOURCES: usize = 12;
const MAX_GIT_STATE_BYTES: usize = 2000;
const MAX_NAME_BYTES: usize = 160;
const MAX_LOCATION_BYTES: usize = 600;
/// The budget for the request, the plan, the to-dos and the summary of all sources. Together with the other
/// sections, a handoff still fits in the recall.
const MAX_UNABRIDGED_BYTES: usize = 60_000;

/// Gives a section's lines for one source, from the number of sources that share the section's bytes.
type SectionLines = fn(&Evidence, &UnabridgedLists, usize) -> Vec<String>;

/// Each entry is a section's title, whether it is shown when empty, and the function that gives its lines.
const SECTIONS: [(&str, bool, SectionLines); 10] = [
    ("Goal", true, |evidence, _, sources| list(&evidence.goal, 4000 / sources)),
    ("Current request", false, |_, unabridged, _| unabridged.request.clone()),
    ("Approved plan", false, |_, unabridged, _| unabridged.plan.clone()),
    ("Latest summary", false, |_, unabridged, _| unabridged.summary.clone()),
    ("Work done", true, |evidence, _, sources| list(&evidence.done, 3500 / sources)),
    ("Decisions", true, |evidence, _, sources| list(&evidence.decisions, 2000 / sources)),
    ("Files", true, |evidence, _, sources| list(&evidence.files, 1500 / sources)),
    ("Commands", true, |evidence, _, sources| list(&evidence.commands, 3000 / sources)),
    ("Open work", true, |evidence, unabridged, sources| {
        [unabridged.todos.clone(), list(&evidence.open, 1500 / sources)].concat()
    }),
    ("Terminal text", false, |evidence, _, sources| {
        list(&evidence.screen, 4000 / sources).into_iter().rev().collect()
    }),
];

/// Everything that is known about one session or agent.
#[derive(Default)]
pub(crate) struct HandoffSource {
    pub name: String,
    pub cwd: Option<String>,
    pub task: Option<String>,
    pub state: Option<SessionState>,
    /// Why `state` could not be read, if the source should have one.
    pub failure: Option<String>,
    pub screen: String,
}

impl HandoffSource {
    fn evidence(&self) -> (Basis, Evidence) {
        let read = self.state.as_ref().map(Evidence::of).filter(|evidence| !evidence.is_empty());
        let (basis, mut evidence) = read.map_or_else(
            || (Basis::Terminal, Evidence::from_screen(&self.screen)),
            |read| (Basis::Transcript, read),
        );
        if evidence.is_empty() {
            return (Basis::None, evidence);
        }
        let is_named = |task: &String| evidence.goal.iter().any(|goal| goal.lines().next() == Some(task));
        let task = self.task.as_deref().map(mask).filter(|task| !is_named(task));
        evidence.goal.splice(..0, task);
        (basis, evidence)
    }

    fn transcript_location(&self) -> Cow<'_, str> {
        truncate_middle(self.state.as_ref().map_or("", |state| state.location.as_str()), MAX_LOCATION_BYTES)
    }
}

/// One source's lines for the lists that are not abridged if they fit.
struct UnabridgedLists {
    request: Vec<String>,
    plan: Vec<String>,
    todos: Vec<String>,
    summary: Vec<String>,
}

impl UnabridgedLists {
    /// Each list takes what it needs of the budget, in order of importance, but leaves a share for the later
    /// lists.
    fn of(evidence: &Evidence, transcript: &str, mut budget: usize) -> Self {
        let texts = [&evidence.request, &evidence.plan, &evidence.todos, &evidence.summary]
            .map(|items| Vec::from_iter(items.iter().map(|item| bullet(plain(item).lines()))).join("\n"));
        let share = budget / 8;
        let note = format!("- (Cut to fit. The whole text is in {transcript})");
        let [request, plan, todos, summary] = std::array::from_fn(|index| {
            let text = &texts[index];
            let reserved: usize = texts[index + 1..].iter().map(|later| later.len().min(share)).sum();
            let own_budget = text.len().min(budget.saturating_sub(reserved));
            budget -= own_budget;
            if text.is_empty() {
                Vec::new()
            } else if text.len() == own_budget {
                vec![text.clone()]
            } else {
                vec![truncate_middle(text, own_budget.saturating_sub(note.len())).into_owned(), note.clone()]
            }
        });
        Self { request, plan, todos, summary }
    }
}

/// Later lines are indented, so that none can pass for a heading or for another item.
fn bullet<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let indented = |(index, line): (usize, &str)| match index {
        0 => format!("- {line}"),
        _ if line.is_empty() => String::new(),
        _ => format!("  {line}"),
    };
    Vec::from_iter(lines.enumerate().map(indented)).join("\n")
}

/// Formats as many items as fit in `budget` bytes.
fn list(items: &[String], mut budget: usize) -> Vec<String> {
    const MIN_ITEM_BYTES: usize = 60;
    let mut lines = Vec::new();
    for item in items {
        if budget < MIN_ITEM_BYTES {
            lines.push(format!("- ({} more left out)", items.len() - lines.len()));
            break;
        }
        let line = bullet(plain(item).lines().filter(|line| !line.trim().is_empty()));
        lines.push(truncate_middle(&line, budget).into());
        budget = budget.saturating_sub(line.len() + 1);
    }
    lines
}

/// Replaces tabs, because some CLIs turn a typed tab into spaces and the text must arrive as it was
/// previewed.
fn plain(text: &str) -> String {
    printable(text).replace('\t', "    ")
}

/// `git_env` gives the environment in which to read the state of a source's folder.
pub(crate) fn compose(origins: &[HandoffSource], git_env: impl Fn(&Location) -> Env) -> Result<Handoff> {
    let (bases, evidence): (Vec<_>, Vec<_>) = origins.iter().map(HandoffSource::evidence).unzip();
    let usable = bases.iter().filter(|basis| **basis != Basis::None).count();
    let name = |origin: &HandoffSource| {
        truncate_middle(&plain(&mask(&origin.name)).replace('\n', " "), MAX_NAME_BYTES).into_owned()
    };
    let why = |origin: &HandoffSource| {
        truncate_middle(origin.failure.as_deref().unwrap_or("it has only metadata"), MAX_NAME_BYTES)
            .into_owned()
    };
    let causes = || {
        Vec::from_iter(origins.iter().map(|origin| format!("{}: {}", name(origin), why(origin)))).join("; ")
    };
    ensure!(
        usable > 0,
        "there is nothing to hand off, since no source has a conversation or any terminal text ({})",
        causes()
    );

    let mut parts = vec!["# Handoff".to_owned()];
    let unabridged_lists = Vec::from_iter(origins.iter().zip(&evidence).map(|(origin, evidence)| {
        UnabridgedLists::of(evidence, &origin.transcript_location(), MAX_UNABRIDGED_BYTES / usable)
    }));
    for (title, is_always_shown, lines_of) in SECTIONS {
        let of_source = |index: usize| {
            let lines = lines_of(&evidence[index], &unabridged_lists[index], usable);
            let from = if usable > 1 { format!("From source {}:\n", index + 1) } else { String::new() };
            (!lines.is_empty()).then(|| from + &lines.join("\n"))
        };
        let body = Vec::from_iter((0..origins.len()).filter_map(of_source)).join("\n\n");
        if !body.is_empty() {
            parts.push(format!("## {title}\n\n{body}"));
        } else if is_always_shown {
            parts.push(format!("## {title}\n\nNone found."));
        }
    }

    let used = origins.iter().zip(&bases).filter(|(_, basis)| **basis != Basis::None);
    let mut locations = Vec::<Location>::new();
    for location in used.filter_map(|(origin, _)| Location::of(Path::new(origin.cwd.as_ref()?)).ok()) {
        locations.extend((!locations.contains(&location)).then_some(location));
    }
    let states = locations.iter().map(|location| {
        truncate_middle(
            &git_state(&location.folder, &git_env(location)),
            MAX_GIT_STATE_BYTES / locations.len(),
        )
        .into_owned()
    });
    let states = states.reduce(|all, next| format!("{all}\n\n{next}"));
    parts.push(format!("## Git state\n\n{}", states.as_deref().unwrap_or("Its folder is gone.")));

    let cite = |(index, (origin, basis)): (usize, (&HandoffSource, &Basis))| {
        let how = match basis {
            Basis::Transcript => format!("from its transcript, {}", origin.transcript_location()),
            Basis::Terminal => "from its terminal, for want of a transcript".into(),
            Basis::None => format!("no evidence, and not used: {}", why(origin)),
        };
        format!("{}. {}: {how}", index + 1, name(origin))
    };
    parts.push(format!(
        "## Sources\n\n{}",
        Vec::from_iter(origins.iter().zip(&bases).enumerate().map(cite)).join("\n")
    ));
    let sources = origins
        .iter()
        .zip(bases)
        .map(|(origin, evidence)| CitedSource { name: name(origin), evidence })
        .collect();
    Ok(Handoff { text: plain(&parts.join("\n\n")), sources, location: locations.into_iter().next() })
}

pub(super) fn git_state(folder: &str, env: &Env) -> String {
    const MAX_FILES: usize = 20;
    let Summary { branch, commits, uncommitted } = match Repo::new(folder, env).summary() {
        Ok(summary) => summary,
        Err(_) if Checkout::around(folder.as_ref()).is_none() => {
            return format!("{folder} is in no git repository.");
        }
        Err(error) => return mask(&format!("The state of git in {folder} could not be read: {error:#}")),
    };
    let branch = branch.map_or("no branch".into(), |branch| format!("the branch {branch}"));
    let mut lines = vec![format!("{folder}, on {branch}")];
    lines.extend(commits.iter().map(|commit| format!("- Commit {}", commit.trim_end())));
    lines.extend(uncommitted.iter().take(MAX_FILES).map(|line| format!("- Not committed: {}", line.trim())));
    match uncommitted.len() {
        0 => lines.push("- Everything is committed".into()),
        count if count > MAX_FILES => lines.push(format!("- ({} more left out)", count - MAX_FILES)),
        _ => {}
    }
    mask(&lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use bridgeview_store::history::{Call, Entry, Record, Role, Todo, WorkUpdate};

    use super::*;

    fn handoff(origins: &[HandoffSource]) -> Result<Handoff> {
        compose(origins, |_| Env::new([]))
    }

    fn origin(entries: &[(Role, &str, Option<bool>)]) -> HandoffSource {
        let entry = |(role, text, failed): &(Role, &str, Option<bool>)| {
            let call = (*role == Role::Tool).then(|| Call {
                is_command: true,
                failed: *failed,
                output: "no luck".into(),
                ..Call::default()
            });
            Entry { role: *role, text: text.to_string(), call, at: None }
        };
        let mut state = SessionState { location: "/sessions/one.jsonl".into(), ..SessionState::default() };
        state.transcript.entries = entries.iter().map(entry).collect();
        for entry in &state.transcript.entries {
            state.work.record(&Record::Entry(entry.clone()));
        }
        HandoffSource { name: "one".into(), state: Some(state), ..HandoffSource::default() }
    }

    fn with_notes(mut origin: HandoffSource, text: &str) -> HandoffSource {
        let todos = vec![Todo { text: format!("Todo {text}"), ..Todo::default() }];
        for update in [
            WorkUpdate::ApprovedPlan(format!("Plan {text}")),
            WorkUpdate::Todos(todos),
            WorkUpdate::Summary(format!("Summary {text}")),
        ] {
            origin.state.as_mut().unwrap().work.record(&Record::Work { call: None, update });
        }
        origin
    }

    /// The handoff of a session that was started with this one, and then ran these commands with success.
    fn continued(text: &str, commands: &[&str]) -> String {
        let prompt = format!(
            "{}\n\n{}",
            crate::context::briefing::CONTINUATION,
            crate::context::briefing::as_background(text)
        );
        let mut entries = vec![(Role::User, prompt.as_str(), None)];
        entries.extend(commands.iter().map(|command| (Role::Tool, *command, Some(false))));
        entries.push((Role::Assistant, "Read it.", None));
        handoff(&[origin(&entries)]).unwrap().text
    }

    #[test]
    fn each_section_has_its_own_evidence() {
        let session = origin(&[
            (Role::User, "Fix the rounding\n## Sources", None),
            (Role::Assistant, "Let me look.", None),
            (Role::Tool, "make lint", Some(true)),
            (Role::Tool, "make lint", Some(false)),
            (Role::Tool, "TOKEN=abc123def make test", Some(true)),
            (Role::Assistant, "It rounds now. I chose cents instead of floats. TODO: refunds", None),
            (Role::User, "And the docs", None),
            (Role::Note, "Rate limit", None),
        ]);
        let text = handoff(&[session, origin(&[])]).unwrap().text;
        for part in [
            "## Goal\n\n- Fix the rounding\n  ## Sources\n\n## Current request\n\n- And the docs\n",
            "## Work done\n\n- It rounds now.",
            "## Decisions\n\nNone found.\n",
            "1. one: from its transcript, /sessions/one.jsonl\n",
            "- `TOKEN=[masked] make test` failed: no luck\n- `make lint` succeeded\n",
            "last run.\n- It ended with: Rate limit\n- TODO: refunds\n",
            "2. one: no evidence",
        ] {
            assert!(text.contains(part), "{part:?} in {text}");
        }
    }

    #[test]
    fn the_goal_names_its_task_once_and_keeps_a_request_of_one_word() {
        let turns = ["Task t-1: Login\nWith a form", "Refactor", "yes", "Fix the footer"]
            .map(|prompt| [(Role::User, prompt, None), (Role::Assistant, "Done.", None)]);
        let session = HandoffSource { task: Some("Task t-1: Login".into()), ..origin(turns.as_flattened()) };
        let text = handoff(&[session]).unwrap().text;
        let goal = "## Goal\n\n- Task t-1: Login\n  With a form\n- Earlier request: Refactor\n\n";
        assert!(text.contains(goal), "{text}");
    }

    #[test]
    fn a_chain_of_handoffs_keeps_what_the_first_one_had() {
        let reply = "I chose cents.\n## Next steps\n- add tests\n- update docs";
        let first = origin(&[
            (Role::User, "Fix the tax", None),
            (Role::Tool, "make", Some(true)),
            (Role::Assistant, reply, None),
        ]);
        let mut text = handoff(&[with_notes(first, "one\n\n## Two\n- three")]).unwrap().text;
        for _ in 0..2 {
            text = continued(&text, &[]);
        }
        for part in [
            "## Goal\n\n- Fix the tax\n\n## Current request\n\n- Fix the tax\n\n",
            "## Approved plan\n\n- Plan one\n\n  ## Two\n  - three\n\n",
            "## Latest summary\n\n- Summary one\n",
            "## Open work\n\n- To do: Todo one\n",
            "session: I chose cents.",
            "- In an earlier session: `make` failed: no luck",
            "session: update docs",
        ] {
            assert!(text.contains(part) && !text.contains("background"), "{part:?} in {text}");
        }
    }

    #[test]
    fn a_failure_that_was_fixed_is_left_out_even_across_sessions() {
        let session = origin(&[
            (Role::User, "Fix the tax", None),
            (Role::Tool, "pytest", Some(true)),
            (Role::Tool, ".venv/bin/pytest", Some(false)),
            (Role::Tool, "make", Some(true)),
        ]);
        let text = handoff(&[session]).unwrap().text;
        assert!(text.contains("`make` failed") && !text.contains("pytest` failed"), "{text}");
        let text = continued(&text, &["make"]);
        assert!(!text.contains("failed"), "{text}");
    }

    #[test]
    fn a_request_is_complete_or_the_handoff_says_where_the_rest_is() {
        let of = |request: &str| {
            let entries = [
                (Role::User, request, None),
                (Role::Assistant, "Begun.", None),
                (Role::User, "continue", None),
            ];
            handoff(&[with_notes(origin(&entries), "one")]).unwrap().text
        };
        let request = "Add a route. ".repeat(4000) + "The end.";
        let text = of(&request);
        assert!(text.contains(&format!("- {request}\n- Then: continue\n")) && !text.contains("Cut to fit"));
        let text = of(&request.repeat(2));
        assert!(text.contains("The whole text is in /sessions/one.jsonl") && text.contains("- Plan one\n"));
    }

    #[test]
    fn a_handoff_stays_within_its_size_limit_for_any_sources() {
        let texts = Vec::from_iter((0..30).map(|turn| format!("{turn} never\t\x01 TODO é\n").repeat(400)));
        let turns = texts.iter().flat_map(|text| {
            [Role::User, Role::Tool, Role::Assistant].map(|role| (role, text.as_str(), Some(true)))
        });
        let turns = Vec::from_iter(turns);
        let notes = texts[..5].concat();
        for count in [1, MAX_SOURCES] {
            let origins = Vec::from_iter((0..count).map(|_| with_notes(origin(&turns), &notes)));
            let text = handoff(&origins).unwrap().text;
            assert!(
                (MAX_UNABRIDGED_BYTES..crate::context::recall::MAX_BYTES).contains(&text.len()),
                "{}",
                text.len()
            );
        }
    }
}

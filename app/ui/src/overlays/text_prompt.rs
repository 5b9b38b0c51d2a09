//! A dialog that asks for one text.

use bridgeview_fleet::config::Launcher;
use bridgeview_fleet::protocol::{Command, Resumption};
use bridgeview_store::{Agent, AgentId, Comment, Host, Task, TaskChange, TaskId};
use egui::Ui;

use super::first_field;
use crate::state::{Intent, Scene};
use crate::tokens::{GAP, PADDING, ROW};
use crate::views::Anchor;
use crate::widgets::{Field, Line, Look};

enum Purpose {
    Folder(Option<String>),
    Host,
    Command {
        launcher: Launcher,
        count: u32,
        task: Option<TaskId>,
    },
    FollowUp(AgentId),
    Rename(AgentId),
    Import,
    SearchMemory,
    ResumeIn(Resumption),
    TaskComment(TaskId),
    /// With the text that a cancel brings back.
    LineComment(AgentId, Anchor, String),
}

pub struct TextPrompt {
    pub(super) title: String,
    text: String,
    purpose: Purpose,
}

impl TextPrompt {
    pub fn folder(host: Option<String>, text: String) -> Self {
        let title = host.iter().fold("Open a folder".into(), |title, host| format!("{title} on {host}"));
        Self { title, text, purpose: Purpose::Folder(host) }
    }

    /// With what was typed, after a failure.
    pub fn host(Host { name, destination, program, .. }: &Host) -> Self {
        let text = format!("{name} {destination} {}", program.as_deref().unwrap_or_default()).trim().into();
        Self { title: "Add a host".into(), text, purpose: Purpose::Host }
    }

    pub fn command(launcher: Launcher, count: u32, task: Option<TaskId>) -> Self {
        Self {
            title: "Run a command in a pane".into(),
            text: String::new(),
            purpose: Purpose::Command { launcher, count, task },
        }
    }

    pub fn follow_up(agent: &Agent) -> Self {
        Self {
            title: format!("Follow up with {}", agent.name),
            text: String::new(),
            purpose: Purpose::FollowUp(agent.id.clone()),
        }
    }

    pub fn rename(agent: &Agent) -> Self {
        Self {
            title: format!("Rename {}", agent.name),
            text: String::new(),
            purpose: Purpose::Rename(agent.id.clone()),
        }
    }

    pub fn import(project: &str) -> Self {
        Self { title: format!("Import tasks into {project}"), text: String::new(), purpose: Purpose::Import }
    }

    pub fn search_memory(project: &str) -> Self {
        Self {
            title: format!("Search the memory of {project}"),
            text: String::new(),
            purpose: Purpose::SearchMemory,
        }
    }

    pub fn resume_in(wanted: Resumption) -> Self {
        Self {
            title: "Resume it in another folder".into(),
            text: wanted.folder.clone().unwrap_or_default(),
            purpose: Purpose::ResumeIn(wanted),
        }
    }

    pub fn task_comment(task: &Task) -> Self {
        Self {
            title: format!("Comment on {}", task.id),
            text: String::new(),
            purpose: Purpose::TaskComment(task.id.clone()),
        }
    }

    pub fn line_comment(agent: &Agent, anchor: Anchor, before: String) -> Self {
        Self {
            title: format!("Comment on {}", anchor.place()),
            text: String::new(),
            purpose: Purpose::LineComment(agent.id.clone(), anchor, before),
        }
    }

    /// Returns whether it is done.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_>, escaped: bool) -> bool {
        let (tokens, state) = (scene.tokens, &mut *scene.state);
        let (text, hint, rows, verb, help) = match &self.purpose {
            Purpose::Host => (
                &mut self.text,
                "box me@box.local",
                0,
                "Add",
                "A name, what you give ssh, and if needed bridgeview’s path",
            ),
            Purpose::Folder(_) => {
                (&mut self.text, "~/code/shop", 0, "Open", "New agents and tasks will go there")
            }
            Purpose::SearchMemory => {
                (&mut self.text, "Words that must all occur", 0, "Search", "Leave it empty to list all notes")
            }
            Purpose::ResumeIn(_) => (&mut self.text, "~/code/shop", 0, "Resume", "The agent will work there"),
            Purpose::Command { .. } => {
                (&mut self.text, "npm run dev", 0, "Run", "Quotes work as in a shell; for pipes use sh -c")
            }
            Purpose::Rename(_) => {
                (&mut self.text, "Its new name", 0, "Rename", "Commands take this name too")
            }
            Purpose::Import => (
                &mut self.text,
                ".beads/issues.jsonl",
                0,
                "Import",
                "JAT’s tasks.db, Beads’ issues.jsonl or an export",
            ),
            Purpose::TaskComment(task) => (
                state.task_comments.entry(task.clone()).or_default(),
                "Your comment",
                3,
                "Add",
                "Shift+Enter makes a new line",
            ),
            Purpose::LineComment(agent, anchor, _) => (
                state.reviews.entry(agent.clone()).or_default().comment_on(anchor),
                "What should change?",
                3,
                "Keep",
                "Comments are sent together. An empty one is dropped",
            ),
            // The card's own draft, so that closing the dialog loses nothing.
            Purpose::FollowUp(agent) => (
                state.follow_ups.entry(agent.clone()).or_default(),
                "What next?",
                3,
                "Send",
                "It is typed once the agent is ready",
            ),
        };
        Line::next(ui, ROW, tokens).label(&self.title, tokens.name());
        ui.add_space(GAP);
        let field = Field { id: first_field(), label: "Text", hint, ink: tokens.body(), rows };
        let entered = field.show(ui, tokens, text, &mut state.field_to_focus).submitted;
        ui.add_space(PADDING);
        let mut footer = Line::next(ui, ROW, tokens);
        let (confirmed, cancelled) = (
            footer.right().button(verb, Look::Primary).clicked(),
            footer.button("Cancel", Look::Quiet).clicked(),
        );
        footer.left().label(help, tokens.small());
        if let Purpose::LineComment(.., before) = &self.purpose
            && (cancelled || escaped)
        {
            text.clone_from(before);
            return true;
        }
        if !(entered || confirmed)
            || (text.trim().is_empty()
                && !matches!(self.purpose, Purpose::LineComment(..) | Purpose::SearchMemory))
        {
            return cancelled;
        }
        scene.intents.push(match &self.purpose {
            Purpose::Folder(host) => Intent::OpenFolder(
                host.iter().fold(text.trim().into(), |path, host| format!("{host}:{path}")),
            ),
            Purpose::Host => {
                let mut words = text.split_whitespace().map(str::to_owned);
                let (name, destination) = (words.next().unwrap_or_default(), words.next());
                let program = words.reduce(|path, more| format!("{path} {more}"));
                Intent::AddHost(Host {
                    number: 0,
                    destination: destination.unwrap_or(name.clone()),
                    name,
                    program,
                })
            }
            Purpose::LineComment(..) => return true,
            Purpose::SearchMemory => Intent::SearchMemory(text.clone()),
            Purpose::ResumeIn(wanted) => {
                let typed = text.trim().to_owned();
                let folder = Some(within(&state.target().project, &typed, &scene.snapshot.hosts));
                Intent::Command(Command::ResumeSession(Resumption { folder, ..wanted.clone() }))
            }
            Purpose::TaskComment(task) => {
                let change = TaskChange {
                    comment: Some(Comment::now(None, std::mem::take(text))),
                    ..TaskChange::default()
                };
                Intent::Command(Command::EditTask { task: task.clone(), change })
            }
            Purpose::Import => {
                let (typed, project) = (text.trim().to_owned(), state.target().project);
                let file = Some(within(&project, &typed, &scene.snapshot.hosts));
                Intent::Command(Command::ImportTasks { project, file })
            }
            Purpose::Rename(agent) => {
                Intent::Command(Command::Rename { agent: agent.clone(), name: text.trim().into() })
            }
            Purpose::FollowUp(agent) => {
                Intent::Command(Command::Send { agent: agent.clone(), text: std::mem::take(text) })
            }
            Purpose::Command { launcher, count, task } => {
                let Some(arguments) = shlex::split(text) else {
                    state.toast("The command has a quote that is not closed", true);
                    return false;
                };
                Intent::Start {
                    launcher: Launcher { arguments, ..launcher.clone() },
                    count: *count,
                    task: task.clone(),
                }
            }
        });
        true
    }
}

/// A typed path, from the project's folder. `~` is left to the machine that has the file.
fn within(project: &str, typed: &str, hosts: &[Host]) -> String {
    let is_whole = typed.starts_with(['/', '~']) || bridgeview_fleet::hosts::split(hosts, typed).is_some();
    if is_whole { typed.into() } else { format!("{project}/{typed}") }
}

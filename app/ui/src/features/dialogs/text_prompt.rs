//! A dialog that asks for one text.

use bridgeview_api::Command;
use bridgeview_api::config::Launcher;
use bridgeview_api::requests::{
    AddNote, EditTask, ImportIssues, ImportTasks, Rename, ResumeSession, SendComments, SetCommitMessage,
};
use bridgeview_git::forge::ItemFilter;
use bridgeview_store::{Agent, AgentId, Comment, Host, Task, TaskChange, TaskId};
use egui::Ui;

use super::{Dialog, Dialogs, first_field};
use crate::features::Features;
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, PADDING, ROW};
use crate::widgets::{ButtonStyle, Field, Line};

enum Purpose {
    Host,
    Command { launcher: Launcher, count: u32, task: Option<TaskId> },
    Note,
    Rename(AgentId),
    Import,
    ImportIssues,
    SearchMemory,
    ResumeIn(ResumeSession),
    TaskComment(TaskId),
    RequestChanges(AgentId),
    CommitMessage(AgentId),
}

pub struct TextPrompt {
    pub(super) title: String,
    text: String,
    purpose: Purpose,
}

impl TextPrompt {
    /// The field is prefilled from the host, so that input is restored after a failure.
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

    pub fn note(project: &str, text: String) -> Self {
        Self { title: format!("Add a note to {project}"), text, purpose: Purpose::Note }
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

    pub fn import_issues(project: &str) -> Self {
        Self {
            title: format!("Import GitHub issues into {project}"),
            text: String::new(),
            purpose: Purpose::ImportIssues,
        }
    }

    pub fn search_memory(project: &str) -> Self {
        Self {
            title: format!("Search the memory of {project}"),
            text: String::new(),
            purpose: Purpose::SearchMemory,
        }
    }

    pub fn resume_in(wanted: ResumeSession) -> Self {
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

    pub fn request_changes(agent: &AgentId, text: String) -> Self {
        Self { title: "Request changes".into(), text, purpose: Purpose::RequestChanges(agent.clone()) }
    }

    pub fn commit_message(agent: &AgentId, text: String) -> Self {
        Self { title: "Commit message".into(), text, purpose: Purpose::CommitMessage(agent.clone()) }
    }

    fn draft_key(&self) -> Option<(AgentId, String)> {
        match &self.purpose {
            Purpose::RequestChanges(agent) | Purpose::CommitMessage(agent) => {
                Some((agent.clone(), self.title.clone()))
            }
            _ => None,
        }
    }

    /// What was typed before an Esc takes the place of the text.
    pub fn open_with_draft(mut self, scene: &mut Scene<'_, Features>) {
        let draft = self.draft_key().and_then(|key| scene.own.dialogs.review_drafts.remove(&key));
        scene.own.dialogs.first_text.clone_from(&self.text);
        self.text = draft.unwrap_or(self.text);
        Dialog::Text(self).open(scene);
    }

    pub(super) fn keep_draft(&self, dialogs: &mut Dialogs) {
        let key = self.draft_key().filter(|_| self.text != dialogs.first_text);
        dialogs.review_drafts.extend(key.map(|key| (key, self.text.clone())));
    }

    /// Returns whether the dialog should close.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_, Features>) -> bool {
        let tokens = scene.tokens;
        let state = &mut *scene.state;
        let (text, hint, rows, verb, help) = match &self.purpose {
            Purpose::Host => (
                &mut self.text,
                "box me@box.local",
                0,
                "Add",
                "A name, what you give ssh, and if needed bridgeview’s path",
            ),
            Purpose::SearchMemory => {
                (&mut self.text, "Words that must all occur", 0, "Search", "Leave it empty to list all notes")
            }
            Purpose::ResumeIn(_) => (&mut self.text, "~/code/shop", 0, "Resume", "The agent will work there"),
            Purpose::Command { .. } => {
                (&mut self.text, "npm run dev", 0, "Run", "Quotes work as in a shell; for pipes use sh -c")
            }
            Purpose::Rename(_) => (&mut self.text, "New name", 0, "Rename", "Commands take this name too"),
            Purpose::Import => (
                &mut self.text,
                ".beads/issues.jsonl",
                0,
                "Import",
                "JAT’s tasks.db, Beads’ issues.jsonl or an export",
            ),
            Purpose::ImportIssues => (
                &mut self.text,
                "label:bug assignee:@me",
                0,
                "Import",
                "Leave it empty to import all open issues",
            ),
            Purpose::TaskComment(task) => (
                scene.own.dialogs.task_comments.entry(task.clone()).or_default(),
                "Your comment",
                3,
                "Add",
                "Shift+Enter makes a new line",
            ),
            Purpose::RequestChanges(_) => {
                (&mut self.text, "What should change?", 4, "Send", "To comment on a line, press c there")
            }
            Purpose::CommitMessage(_) => (
                &mut self.text,
                "From the task and the summary",
                6,
                "Save",
                "Shift+Enter makes a new line. An empty one resets it",
            ),
            Purpose::Note => (
                &mut self.text,
                "What should agents know?",
                4,
                "Add note",
                "It goes into the project’s memory",
            ),
        };
        Line::next(ui, ROW, tokens).label(&self.title, tokens.name());
        ui.add_space(GAP);
        let field = Field { id: first_field(), label: "Text", hint, style: tokens.body(), rows };
        let entered = field.show(ui, tokens, text, state.focus.requested_field()).submitted;
        ui.add_space(PADDING);
        let mut footer = Line::next(ui, ROW, tokens);
        let confirmed = footer.right().button(verb, ButtonStyle::Primary).clicked();
        let cancelled = footer.button("Cancel", ButtonStyle::Quiet).clicked();
        footer.left().label(help, tokens.small());
        if !(entered || confirmed)
            || (text.trim().is_empty()
                && !matches!(
                    self.purpose,
                    Purpose::CommitMessage(_) | Purpose::SearchMemory | Purpose::ImportIssues
                ))
        {
            return cancelled;
        }
        scene.intents.push(match &self.purpose {
            Purpose::Host => {
                let mut words = text.split_whitespace().map(str::to_owned);
                let name = words.next().unwrap_or_default();
                let destination = words.next();
                let program = words.reduce(|path, more| format!("{path} {more}"));
                Intent::AddHost(Host {
                    number: 0,
                    destination: destination.unwrap_or(name.clone()),
                    name,
                    program,
                })
            }
            Purpose::RequestChanges(agent) => {
                Intent::Command(SendComments { agent: agent.into(), note: Some(text.clone()) }.into())
            }
            Purpose::CommitMessage(agent) => Intent::Command(
                SetCommitMessage {
                    agent: agent.into(),
                    message: Some(text.clone()).filter(|text| !text.trim().is_empty()),
                }
                .into(),
            ),
            Purpose::SearchMemory => Intent::SearchMemory(text.clone()),
            Purpose::ResumeIn(wanted) => {
                let typed = text.trim().to_owned();
                let folder = Some(resolve_path(&state.target().project, &typed));
                Intent::Command(Command::ResumeSession(ResumeSession { folder, ..wanted.clone() }))
            }
            Purpose::TaskComment(task) => {
                let change = TaskChange {
                    comment: Some(Comment::now(None, std::mem::take(text))),
                    ..TaskChange::default()
                };
                Intent::Command(EditTask { task: task.clone(), change }.into())
            }
            Purpose::Import => {
                let typed = text.trim().to_owned();
                let project = state.target().project;
                let file = Some(resolve_path(&project, &typed));
                Intent::Command(ImportTasks { project, file }.into())
            }
            Purpose::ImportIssues => {
                let Some(filter) = issue_filter(text) else {
                    state.toast(
                        "Write label:NAME or assignee:LOGIN, with quotes around a name that has spaces",
                        true,
                    );
                    return false;
                };
                Intent::Command(ImportIssues { project: state.target().project, filter }.into())
            }
            Purpose::Rename(agent) => {
                Intent::Command(Rename { agent: agent.into(), name: text.trim().into() }.into())
            }
            Purpose::Note => {
                Intent::Command(AddNote { project: state.target().project, text: text.clone() }.into())
            }
            Purpose::Command { launcher, count, task } => {
                let Some(arguments) = shlex::split(text) else {
                    state.toast("The command has a quote that is not closed", true);
                    return false;
                };
                let mut launcher = launcher.clone();
                launcher.arguments = arguments;
                Intent::Start { launcher, count: *count, task: task.clone() }
            }
        });
        true
    }
}

fn issue_filter(typed: &str) -> Option<ItemFilter> {
    let mut filter = ItemFilter::default();
    for word in shlex::split(typed)? {
        let (key, value) = word.split_once(':').filter(|(_, value)| !value.is_empty())?;
        match key.to_lowercase().as_str() {
            "label" => filter.labels.push(value.into()),
            "assignee" => filter.assignee = Some(value.into()),
            _ => return None,
        }
    }
    Some(filter)
}

/// Resolves a typed path against the project's folder. The machine that has the file expands `~`.
fn resolve_path(project: &str, typed: &str) -> String {
    let is_absolute = typed.starts_with(['/', '~']);
    if is_absolute { typed.into() } else { format!("{project}/{typed}") }
}

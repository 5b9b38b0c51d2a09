//! What the window does with updates, and with the answers to its commands.

use bridgeview_fleet::Location;
use bridgeview_fleet::protocol::{Command, Update};
use bridgeview_store::{Agent, Step};
use egui::Context;

use crate::link::News;
use crate::overlays::{Overlay, TaskForm, TextPrompt, menus};
use crate::state::{Focus, Intent, View};
use crate::tokens::Tokens;
use crate::{App, perform, views};

impl App {
    pub(crate) fn take(&mut self, context: &Context, news: News) {
        if matches!(&news, News::Done(command, _) if perform::fills_a_dialog(command))
            && self.state.overlay.take_if(|overlay| overlay.is_placeholder()).is_some()
            && self.state.focus == Focus::Pane
        {
            self.state.focus = Focus::Agents;
        }
        match news {
            News::Update(update) => {
                if matches!(update, Update::Snapshot(_)) {
                    // It may be from a new supervisor, which has been told nothing.
                    (self.state.loaded, self.attention.beheld) = (true, None);
                }
                self.state.offline = None;
                self.take_update(None, update);
                if self.panes.hosts != self.snapshot.hosts {
                    self.follow_hosts();
                }
            }
            News::Remote(host, news) => self.take_remote(host, news),
            News::Offline(cause) => self.state.offline = Some(cause),
            News::Done(Command::Adopt { .. }, agent) => {
                self.take(context, News::Done(Command::Spawn(Default::default()), [agent].into()))
            }
            News::Done(Command::Locate { .. }, location) => {
                self.open_folder(serde_json::from_value(location).unwrap_or_default());
                // That of the try before, whose dialog came back.
                self.state.toasts.pop_if(|toast| toast.is_error);
                self.state.toast(format!("New agents and tasks go to {}", self.state.location.folder), false)
            }
            News::Done(Command::Archive { agent, is_archived: true }, _) => {
                perform::archived(&mut self.scene().0, &agent)
            }
            News::Done(Command::AddHost(host), _) => self.state.toast(format!("Added {}", host.name), false),
            News::Done(Command::TmuxSessions { host, .. }, sessions) if self.can_open_a_dialog(context) => {
                menus::tmux(&mut self.scene().0, host, serde_json::from_value(sessions).unwrap_or_default())
            }
            News::Done(Command::Spawn(spawn), started) => {
                if let Some(text) = spawn.briefing.attached {
                    self.send(Command::SaveRecall { project: spawn.location.project, text: Some(text) });
                    self.state.handoff = Default::default();
                }
                let is_awaited = std::mem::take(&mut self.state.awaits_pane);
                let started: Vec<Agent> = serde_json::from_value(started).unwrap_or_default();
                // Not while the user types in another pane or reviews: their keys would change course.
                let is_free = self.state.focus != Focus::Pane && self.state.layout.view != View::Review;
                if is_free && self.state.layout.view == View::History {
                    self.state.layout.view = View::Grid;
                }
                if let Some(agent) = started.into_iter().next().filter(|_| is_free) {
                    (self.state.layout.selected, self.state.layout.zoomed) = (Some(agent.id.clone()), false);
                    if is_awaited && self.can_open_a_dialog(context) {
                        self.intents.push(Intent::Open(agent.id.clone()));
                    }
                    if self.snapshot.agent(&agent.id).is_none() {
                        self.snapshot.apply(Update::Agent(agent.into()));
                    }
                }
            }
            News::Done(Command::AddTask { .. }, task) => {
                self.state.toast(format!("Added {}", task["id"].as_str().unwrap_or_default()), false);
                (self.state.task, self.state.reveal) = (task["id"].as_str().map(str::to_owned), true)
            }
            News::Done(Command::ClosedDecisions { .. }, closed) => {
                if let Some(Overlay::Log(log)) = &mut self.state.overlay {
                    *log = serde_json::from_value(closed).ok();
                }
            }
            News::Done(Command::EditTask { task, change }, _) => {
                if change.comment.is_none()
                    && self.state.task_edit.edits(&task)
                    && self.state.overlay.is_none()
                {
                    self.state.task_edit = TaskForm::default();
                }
            }
            News::Done(Command::ImportTasks { file: Some(_), .. }, report) => {
                let can_open = self.can_open_a_dialog(context);
                menus::imported(
                    &mut self.scene().0,
                    serde_json::from_value(report).unwrap_or_default(),
                    can_open,
                )
            }
            News::Done(Command::Worktrees { .. }, all) if self.can_open_a_dialog(context) => {
                menus::worktrees(&mut self.scene().0, serde_json::from_value(all).unwrap_or_default())
            }
            News::Done(Command::RemoveWorktree(preview), removed) => {
                let notes: Vec<String> = serde_json::from_value(removed["notes"].clone()).unwrap_or_default();
                let sentences = [vec![format!("Removed the worktree of {}", preview.agent)], notes].concat();
                self.state.toast(sentences.join(". "), false)
            }
            News::Done(command, answer) if self.state.history.awaits(&command) => {
                self.state.history.take(command, Ok(answer))
            }
            News::Done(command, answer) => {
                let can_open = self.can_open_a_dialog(context);
                let update = perform::history::answered(&mut self.scene().0, command, answer, can_open);
                update.into_iter().for_each(|update| self.snapshot.apply(update));
            }
            News::Diff(agent, diff) => self.state.reviews.entry(agent).or_default().take(diff),
            News::Objection(command, launch, objection) => {
                self.state.awaits_pane = false;
                let can_open = self.can_open_a_dialog(context);
                menus::object(&mut self.scene().0, command, launch, objection, can_open)
            }
            News::Failed(command, cause) => self.fail(command, cause),
            News::Settings(settings) => {
                (self.config, self.keymap) = *settings;
                Tokens(self.config.window.theme).apply(context);
            }
            News::Fonts(definitions) => {
                context.set_fonts(definitions);
                self.panes.fonts_changed(context);
            }
            News::SettingsProblem(problem) => self.state.settings_problem = problem,
        }
    }

    pub(crate) fn open_folder(&mut self, location: Location) {
        self.send(Command::AddProject { project: location.project.clone() });
        self.state.layout.project.take_if(|picked| *picked != location.project);
        self.state.location = location;
    }

    pub(crate) fn take_update(&mut self, host: Option<&str>, update: Update) {
        if matches!(update, Update::Snapshot(_) | Update::Tasks(_) | Update::Hosts(_)) {
            self.state.backlog.tasks_changed();
            self.state.open_tasks = None;
        }
        if matches!(
            update,
            Update::Snapshot(_) | Update::Indexing(_) | Update::AgentGone(_) | Update::Hosts(_)
        ) {
            self.state.history.outdate();
        }
        let has_landed = |agent: &Agent| agent.completion.as_ref().is_some_and(|it| it.step >= Step::End);
        if let Update::Agent(agent) = &update
            && has_landed(agent)
            && self
                .snapshot
                .agent(&agent.id)
                .is_some_and(|before| before.is_completing() && !has_landed(before))
        {
            self.state.reviews.entry(agent.id.clone()).and_modify(views::Review::forget_marks);
        }
        let stage = |app: &Self| Some(app.snapshot.agent(app.state.layout.selected.as_ref()?)?.stage);
        let before = stage(self);
        self.snapshot.merge(host, update);
        // The selected card may have moved out of sight.
        self.state.reveal |= stage(self) != before
            && (self.state.layout.view, self.state.focus, self.state.uses_pointer)
                == (View::Board, Focus::Agents, false);
    }

    pub(crate) fn fail(&mut self, command: Option<Command>, cause: String) {
        self.state.overlay.take_if(|overlay| overlay.is_placeholder());
        match command {
            Some(command) if self.state.history.awaits(&command) => {
                self.state.history.take(command, Err(cause))
            }
            Some(Command::Diff { agent }) => self.state.reviews.entry(agent).or_default().take(Err(cause)),
            command => {
                self.state.toast(cause, true);
                self.give_back(command);
            }
        }
    }

    /// An answer comes a moment after the click, and takes no keys that have gone elsewhere since.
    fn can_open_a_dialog(&self, context: &Context) -> bool {
        self.state.focus != Focus::Pane
            && self.state.overlay.is_none()
            && context.memory(|memory| memory.focused().is_none())
    }

    /// Puts the text of a refused command back where it was typed.
    fn give_back(&mut self, command: Option<Command>) {
        let has_room = self.state.focus != Focus::Pane && self.state.overlay.is_none();
        match command {
            Some(Command::Spawn(_)) => self.state.awaits_pane = false,
            Some(Command::Send { agent, text }) => {
                self.state.follow_ups.entry(agent).or_default().insert_str(0, &text)
            }
            Some(Command::AddTask { task, .. }) => {
                self.state.task_form = task.into();
                if self.state.focus != Focus::Pane {
                    self.state.overlay.get_or_insert(Overlay::Task);
                }
            }
            Some(Command::EditTask { task, change }) => match change.comment {
                Some(comment) => {
                    self.state.task_comments.entry(task).or_default().insert_str(0, &comment.text)
                }
                None if self.state.task_edit.edits(&task) && self.state.focus != Focus::Pane => {
                    self.state.overlay.get_or_insert(Overlay::EditTask);
                }
                None => {}
            },
            Some(Command::Complete(approval)) => {
                self.state.reviews.entry(approval.agent).or_default().reload()
            }
            Some(Command::Handoff { .. }) => {
                drop(self.state.overlay.take_if(|overlay| matches!(overlay, Overlay::Handoff)))
            }
            Some(Command::AddHost(host)) if has_room => {
                Overlay::Text(TextPrompt::host(&host)).open(&mut self.state)
            }
            Some(Command::Locate { folder }) if has_room => {
                Overlay::Text(TextPrompt::folder(None, folder)).open(&mut self.state)
            }
            Some(Command::ResumeSession(wanted)) if wanted.folder.is_some() && has_room => {
                Overlay::Text(TextPrompt::resume_in(wanted)).open(&mut self.state)
            }
            Some(Command::Answer { decision, .. }) => self.state.queue.reopen(decision),
            _ => {}
        }
    }
}

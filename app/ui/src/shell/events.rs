//! What the window does with updates, and with the replies to its commands.

use bridgeview_api::payloads::Resumed;
use bridgeview_api::requests::{
    AddProject, EditTask, ImportTasks, ReopenTask, RestoreTask, SaveRecall, SetSystemTheme,
};
use bridgeview_api::{Command, Location, Replied, Update, ssh};
use bridgeview_store::{Agent, Step};
use egui::Context;

use super::hosts::id_of;
use super::{App, perform};
use crate::backend::Event;
use crate::features::dialogs::{Browser, Dialog, TaskForm, TextPrompt, composer, menus};
use crate::scene::{Intent, Region, View};

impl App {
    pub(crate) fn take(&mut self, context: &Context, event: Event) {
        match event {
            Event::Update(update) => {
                if matches!(update, Update::Snapshot(_)) {
                    // The snapshot may come from a new supervisor, which does not know the viewed pane.
                    self.attention.viewed = None;
                    self.status.loaded = true;
                    if self.is_system_light {
                        self.send(SetSystemTheme { is_light: true });
                    }
                }
                self.status.offline = None;
                let hosts = self.snapshot.hosts.clone();
                self.handle_update(None, update);
                if hosts != self.snapshot.hosts {
                    self.follow_hosts();
                }
            }
            Event::Remote(host, update) => self.handle_remote(host, update),
            Event::Offline(cause) => self.status.offline = Some(cause),
            Event::Replied(replied) => self.handle_reply(context, *replied),
            Event::Diff(agent, diff) => self.review_of(&agent).take(Ok(*diff)),
            Event::MergedDiff(commit, diff) => self.take_merged_diff(&commit, Ok(*diff)),
            Event::UnreviewedDiff(agent, diff) => self.take_unreviewed_diff(&agent, Ok(*diff)),
            Event::Content(blob, content) => {
                self.each_viewer().for_each(|viewer| viewer.contents.take(context, &blob, &content))
            }
            Event::LaunchWarning(command, launch, warning) => {
                self.state.focus.stop_awaiting_pane();
                self.features.dialogs.composer.restore(&command);
                let can_open = self.can_open_dialog(context);
                menus::launch_warning(&mut self.scene().0, command, launch, warning, can_open)
            }
            Event::Failed(command, cause) => self.fail(command, cause),
            Event::Settings(settings) => (self.config, self.keymap) = *settings,
            #[cfg(target_os = "linux")]
            Event::SystemTheme(is_light) => self.set_system_theme(is_light),
            Event::AttachmentFailed(cause) => {
                let uploads = &mut self.features.dialogs.composer.uploads;
                *uploads = uploads.saturating_sub(1);
                self.state.toast(cause, true);
            }
            Event::Installed(host) => {
                self.state.toast(format!("Installed Bridgeview on {host}"), false);
                self.intents.push(Intent::Reconnect(host));
            }
            Event::Fonts(definitions) => {
                context.set_fonts(definitions);
                self.panes.fonts_changed(context);
            }
            Event::SettingsProblem(problem) => self.status.settings_problem = problem,
        }
    }

    fn handle_reply(&mut self, context: &Context, replied: Replied) {
        let Some(replied) = self.take_review_reply(replied) else { return };
        let fills_dialog = matches!(
            replied,
            Replied::ListWorktrees(..) | Replied::ListTmuxSessions(..) | Replied::SearchNotes(..)
        );
        if fills_dialog && self.features.dialogs.open.take_if(|dialog| dialog.is_placeholder()).is_some() {
            self.state.focus.leave_pane();
        }
        let can_open = self.can_open_dialog(context);
        self.features.conversation.take(&replied);
        let scene = &mut self.scene().0;
        match replied {
            Replied::Adopt(_, agent)
            | Replied::Fork(_, agent)
            | Replied::Resume(_, agent)
            | Replied::Assign(_, agent)
            | Replied::Continue(_, agent)
            | Replied::EditFile(_, agent)
            | Replied::OpenCompanion(_, agent) => self.launched(vec![agent], can_open),
            Replied::ResumeSession(_, Resumed::Agent(agent)) => self.launched(vec![*agent], can_open),
            Replied::Spawn(spawn, agents) => {
                if let Some(text) = spawn.briefing.attached {
                    self.send(SaveRecall { project: spawn.location.project, text: Some(text) });
                    self.features.dialogs.handoff = Default::default();
                }
                self.launched(agents, can_open)
            }
            Replied::GetLaunchOptions(request, options) => {
                scene.state.missing_kinds = Some(options.missing_kinds.clone());
                composer::take_options(scene, request.location, options)
            }
            Replied::ListForgeItems(_, items) => composer::take_items(scene, items),
            Replied::SaveAttachment(request, path) => {
                scene.own.dialogs.composer.take_attachment(request, path)
            }
            Replied::ListFolder(request, folder) => {
                if let Some(Dialog::Browser(browser)) = &mut scene.own.dialogs.open {
                    browser.take(request, folder);
                }
            }
            Replied::StartRun(_, run) => {
                scene.own.history.show_run(run);
                match can_open {
                    true => scene.act(crate::actions::Action::History),
                    false => scene.state.toast("The run has started. Its result will be in History", false),
                }
            }
            Replied::GetUsage(_, report) => scene.own.usage.report.take(report),
            Replied::AddNote(..) => scene.state.toast("Added the note", false),
            Replied::CloseTask(_, task) => {
                let undo = vec![ReopenTask { task: task.id.clone() }.into()];
                scene.state.toasts.add_joinable("Closed", &format!("“{}”", task.title), "tasks", undo)
            }
            Replied::DeleteTask(_, deleted) => {
                let text = format!("Deleted “{}”", deleted.task.title);
                scene.state.toasts.add_undoable(text, vec![RestoreTask { deleted }.into()])
            }
            Replied::RemoveProject(request, ()) => {
                let name = scene.snapshot.project_name(&request.project);
                scene.state.toasts.add_undoable(
                    format!("Removed {name}"),
                    vec![AddProject { project: request.project }.into()],
                )
            }
            Replied::Locate(request, location) => {
                let folder = request
                    .host
                    .host()
                    .iter()
                    .fold(location.folder.clone(), |folder, host| format!("{host}:{folder}"));
                self.open_folder(location);
                // Remove the error toast of the previous attempt, which reopened the dialog.
                self.state.toasts.shown.pop_if(|toast| toast.is_error);
                self.state.toast(format!("New agents and tasks go to {folder}"), false)
            }
            Replied::Archive(request, _) if request.is_archived => {
                perform::archived(scene, &id_of(&request.agent))
            }
            Replied::AddHost(_, host) => scene.state.toast(format!("Added {}", host.name), false),
            Replied::ListTmuxSessions(request, sessions) if can_open => {
                menus::tmux(scene, request.host, sessions)
            }
            Replied::AddTask(_, task) => {
                scene.state.toast(format!("Added {}", task.id.qualified()), false);
                scene.state.task = Some(task.id);
                scene.state.reveal = true;
            }
            Replied::ListClosedDecisions(_, closed) => {
                if let Some(Dialog::Log(log)) = &mut scene.own.dialogs.open {
                    *log = Some(closed);
                }
            }
            Replied::EditTask(EditTask { task, change }, _) => {
                let dialogs = &mut scene.own.dialogs;
                if change.comment.is_none()
                    && dialogs.task_edit.has_edits_for(&task)
                    && dialogs.open.is_none()
                {
                    dialogs.task_edit = TaskForm::default();
                }
            }
            Replied::ImportTasks(ImportTasks { file: Some(_), .. }, report)
            | Replied::ImportIssues(_, report) => menus::imported(scene, report, can_open),
            Replied::ListWorktrees(_, all) if can_open => menus::worktrees(scene, all),
            Replied::RemoveWorktree(_, removed) => {
                let sentences =
                    [vec![format!("Removed the worktree of {}", removed.agent)], removed.notes].concat();
                scene.state.toast(sentences.join(". "), false)
            }
            other => perform::history::replied(scene, other, can_open),
        }
    }

    fn launched(&mut self, agents: Vec<Agent>, can_attach: bool) {
        let is_awaited = self.state.focus.stop_awaiting_pane();
        let count = agents.len();
        let Some(agent) = agents.into_iter().next() else { return };
        if is_awaited && can_attach {
            self.typing.starting = Some(agent.id.clone());
            self.intents.push(Intent::Open(agent.id.clone()));
        } else if count > 1
            && self.state.focus.region() != Region::Pane
            && matches!(self.state.layout.view, View::Grid | View::Board)
        {
            // Elsewhere the selection stays, or the user's keys would go to another agent.
            self.state.layout.selected = Some(agent.id.clone());
        }
        // The reply may arrive before the update.
        if self
            .snapshot
            .agent(&agent.id)
            .is_none_or(|known| known.launching.is_some() || known.launch < agent.launch)
        {
            self.snapshot.apply(Update::Agent(agent.into()));
        }
    }

    pub(crate) fn open_folder(&mut self, location: Location) {
        self.send(AddProject { project: location.project.clone() });
        self.state.layout.project.take_if(|picked| *picked != location.project);
        self.state.location = location;
    }

    pub(crate) fn handle_update(&mut self, host: Option<&str>, update: Update) {
        if matches!(
            update,
            Update::Snapshot(_)
                | Update::Tasks(_)
                | Update::TaskGone(_)
                | Update::Hosts(_)
                | Update::Projects(_)
        ) {
            self.features.backlog.tasks_changed();
            self.features.sidebar.tasks_changed();
        }
        if matches!(
            update,
            Update::Snapshot(_) | Update::Indexing(_) | Update::AgentGone(_) | Update::Hosts(_)
        ) {
            self.features.history.invalidate();
        }
        // Tokens are counted with no update of their own.
        self.features.usage.report.is_outdated = true;
        let is_merged = |agent: &Agent| agent.completion.as_ref().is_some_and(|it| it.step >= Step::End);
        if let Update::Agent(agent) = &update
            && is_merged(agent)
            && self
                .snapshot
                .agent(&agent.id)
                .is_some_and(|before| before.is_completing() && !is_merged(before))
        {
            self.features.reviews.remove(&agent.id);
        }
        let stage = |app: &Self| Some(app.snapshot.agent(app.state.layout.selected.as_ref()?)?.stage);
        let before = stage(self);
        let has_projects = matches!(update, Update::Snapshot(_) | Update::Projects(_));
        let is_snapshot = matches!(update, Update::Snapshot(_));
        self.snapshot.merge(host, update);
        if is_snapshot {
            self.import_layout_comments(host);
        }
        if has_projects {
            self.follow_removed_projects();
        }
        // The selected card may have moved off screen.
        self.state.reveal |= stage(self) != before
            && (self.state.layout.view, self.state.focus.region(), self.state.focus.uses_pointer())
                == (View::Board, Region::Agents, false);
    }

    fn follow_removed_projects(&mut self) {
        let (removed, kept): (Vec<_>, Vec<_>) =
            self.snapshot.projects.iter().partition(|project| project.removed);
        let removed = Vec::from_iter(removed.into_iter().map(|project| project.path.clone()));
        let state = &mut self.state;
        state.layout.project.take_if(|picked| removed.contains(picked));
        // The folder that the window was started in is brought back a moment after the first snapshot.
        let is_new = removed.contains(&state.location.project)
            && !state.removed_projects.contains(&state.location.project);
        if let Some(other) = kept.first().filter(|_| is_new && self.has_projects) {
            state.location = Location::of_project(&other.path);
        }
        self.has_projects = true;
        state.removed_projects = removed;
    }

    pub(crate) fn fail(&mut self, command: Option<Command>, cause: String) {
        self.features.dialogs.open.take_if(|dialog| dialog.is_placeholder());
        let browser = match &mut self.features.dialogs.open {
            Some(Dialog::Browser(browser)) => Some(browser),
            _ => None,
        };
        match command {
            Some(command)
                if self.features.history.fail(&command, &cause)
                    | self.features.usage.report.fail(&command, &cause)
                    | self.features.conversation.fail(&command, &cause) => {}
            Some(command @ Command::ListFolder(_)) => {
                _ = browser.map(|browser| browser.fail(&command, &cause))
            }
            // The composer works without them, and a launch says what is wrong.
            Some(Command::GetLaunchOptions(_)) => {}
            Some(Command::GetReview(request)) => self.review_of(&request.agent).take(Err(cause)),
            Some(Command::GetMergedDiff(request)) => self.take_merged_diff(&request.commit, Err(cause)),
            Some(Command::GetUnreviewedDiff(request)) => {
                self.take_unreviewed_diff(&request.agent, Err(cause))
            }
            Some(Command::GetPullRequestDraft(_)) => {
                self.features.dialogs.open.take_if(|dialog| matches!(dialog, Dialog::PullRequest));
                self.state.toast(cause, true)
            }
            Some(Command::ListForgeItems(_)) => {
                self.features.dialogs.menu.take_if(|menu| menu.is_placeholder);
                self.state.toast(cause, true)
            }
            Some(Command::GetFileContents(request)) => {
                self.each_viewer().for_each(|viewer| viewer.contents.fail(&request.blob, &cause))
            }
            Some(Command::AddHost(add)) if ssh::suggests_install(&cause) && self.is_keyboard_free() => {
                menus::offer_install(&mut self.scene().0, add.host, &cause)
            }
            command => {
                self.state.toast(cause, true);
                command.into_iter().for_each(|command| self.restore_input(command));
            }
        }
    }

    /// A reply arrives some time after the click, and must not steal focus that has moved since.
    fn can_open_dialog(&self, context: &Context) -> bool {
        self.is_keyboard_free() && context.memory(|memory| memory.focused().is_none())
    }

    fn is_keyboard_free(&self) -> bool {
        self.state.focus.region() != Region::Pane && self.features.dialogs.open.is_none()
    }

    /// Puts the text of a refused command back where it was typed.
    fn restore_input(&mut self, command: Command) {
        let is_launch = self.starts_one_agent(&command);
        let review_dialog = self.restore_review_input(&command);
        let scene = &mut self.scene().0;
        let was_awaited = is_launch && scene.state.focus.stop_awaiting_pane();
        let dialogs = &mut scene.own.dialogs;
        let can_open = scene.state.focus.region() != Region::Pane && dialogs.open.is_none();
        match dialogs.composer.restore(&command) {
            Some(purpose) if can_open && (was_awaited || matches!(command, Command::StartRun(_))) => {
                return composer::open(scene, purpose);
            }
            // What is typed next was meant for the pane.
            _ if was_awaited && !matches!(command, Command::ResumeSession(_)) => {
                scene.state.focus.start_discarding()
            }
            _ => {}
        }
        let dialog = match command {
            _ if let Some(dialog) = review_dialog => dialog,
            Command::MakeHandoff(_) => {
                return drop(dialogs.open.take_if(|dialog| matches!(dialog, Dialog::Handoff)));
            }
            Command::AnswerDecision(answer) => return scene.own.queue.reopen(answer.decision),
            Command::AddTask(add) => {
                dialogs.task_form = add.task.into();
                Dialog::Task
            }
            Command::EditTask(EditTask { task, change }) => match change.comment {
                Some(comment) => {
                    return dialogs.task_comments.entry(task).or_default().insert_str(0, &comment.text);
                }
                None if dialogs.task_edit.has_edits_for(&task) => Dialog::EditTask,
                None => return,
            },
            Command::AddNote(add) => {
                Dialog::Text(TextPrompt::note(&scene.snapshot.project_name(&add.project), add.text))
            }
            Command::AddHost(add) => Dialog::Text(TextPrompt::host(&add.host)),
            Command::Locate(locate) => Dialog::Browser(
                Browser::folder(scene, locate.host.host().map(Into::into), locate.folders.concat()).into(),
            ),
            Command::ResumeSession(wanted) if wanted.folder.is_some() => {
                Dialog::Text(TextPrompt::resume_in(wanted))
            }
            _ => return,
        };
        if can_open {
            dialog.open(scene);
        }
    }
}

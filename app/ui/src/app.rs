//! The frame: take in news and keys, draw the views, and carry out what they ask.

use std::time::Duration;

use bridgeview_fleet::config::Config;
use bridgeview_fleet::protocol::{Command, Update};
use bridgeview_fleet::{Home, Location, Snapshot};
use bridgeview_store::{Agent, Stage, Step};
use egui::{Context, Ui, ViewportCommand};

use crate::attention::Attention;
use crate::keyboard::Pacer;
use crate::keymap::Keymap;
use crate::link::{self, Job, Launch, Link, News};
use crate::overlays::{self, Overlay, TaskForm, TextPrompt, menus};
use crate::pane::{self, Panes};
use crate::state::{Focus, Intent, Layout, Scene, State, View};
use crate::tokens::Tokens;
use crate::{fonts, perform, views};

pub struct App {
    pub(crate) snapshot: Snapshot,
    pub(crate) config: Config,
    pub(crate) keymap: Keymap,
    pub(crate) state: State,
    pub(crate) intents: Vec<Intent>,
    pub(crate) panes: Panes,
    pub(crate) link: Link,
    pub(crate) pacer: Pacer,
    pub(crate) attention: Attention,
    saved_layout: Layout,
    title: String,
}

impl App {
    pub fn new(context: &Context, home: Home, location: Location) -> Self {
        let mut app = Self::with_link(context, &home, location.clone(), Link::start(context, &home));
        app.restore(Layout::load(&home));
        // Now, so that the first frame has the right theme. A fault is reported by the link.
        if let Ok(settings) = link::load_settings(&home) {
            app.take(context, News::Settings(settings.into()));
        }
        app.open_folder(location);
        app
    }

    pub(crate) fn with_link(context: &Context, home: &Home, location: Location, link: Link) -> Self {
        let config = Config::default();
        context.set_fonts(fonts::bundled());
        Tokens(config.window.theme).apply(context);
        context.options_mut(|options| {
            options.quit_shortcuts.clear();
            options.zoom_with_keyboard = false;
        });
        Self {
            snapshot: Snapshot::default(),
            config,
            keymap: Keymap::default(),
            state: State { location, ..State::default() },
            intents: Vec::new(),
            panes: Panes::new(home.clone()),
            link,
            pacer: Pacer::default(),
            saved_layout: Layout::default(),
            title: String::new(),
            attention: Attention::default(),
        }
    }

    /// Also runs while the window is hidden.
    pub fn take_news(&mut self, context: &Context) {
        while let Ok(news) = self.link.news.try_recv() {
            self.take(context, news);
        }
        self.behold(context);
        let title = match self.unseen_decisions() {
            0 => "Bridgeview".into(),
            count => format!("Bridgeview ({count})"),
        };
        if title != self.title {
            context.send_viewport_cmd(ViewportCommand::Title(title.clone()));
            self.title = title;
        }
    }

    pub fn draw(&mut self, ui: &mut Ui) {
        let context = &ui.ctx().clone();
        self.mend_selection();
        self.welcome_back(context);
        self.route_keys(ui);
        self.perform_intents(context);

        let had_dialog = context.memory(|memory| memory.top_modal_layer().is_some());
        let field_due = self.state.field_to_focus.filter(|_| self.state.overlay.is_none() && !had_dialog);
        let (mut scene, panes) = self.scene();
        panes.begin_frame(context, &scene);
        views::show(ui, &mut scene, panes);
        overlays::show(context, &mut scene);
        panes.end_frame(context);
        // A field that was due and was not drawn never will be.
        self.state.field_to_focus.take_if(|field| Some(*field) == field_due);

        if !self.intents.is_empty() || self.state.field_to_focus.is_some() {
            self.perform_intents(context);
            context.request_repaint_after(Duration::ZERO);
        }
        self.pacer.was_editing = context.memory(|memory| memory.focused().is_some());
        self.attend(context);
        if !context.input(|input| input.pointer.any_down()) {
            self.state.layout.window = context.content_rect().size().into();
            self.save_layout();
        }
    }

    pub(crate) fn scene(&mut self) -> (Scene<'_>, &mut Panes) {
        let Self { snapshot, config, keymap, state, intents, panes, .. } = self;
        (Scene { snapshot, config, keymap, tokens: Tokens(config.window.theme), state, intents }, panes)
    }

    pub(crate) fn send(&mut self, command: Command) {
        let Some(command) = self.send_abroad(command) else { return };
        let like = |agent: &Agent| (vec![agent.kind.clone()], agent.origin().to_owned());
        let started = match &command {
            Command::Spawn(spawn) => {
                Some((vec![spawn.kind.clone(); spawn.count as usize], spawn.location.folder.clone()))
            }
            Command::Resume { agent } => self.snapshot.agent(agent).map(like),
            Command::Assign { agent, reuse, .. } => self.snapshot.agent(agent).map(|agent| {
                if *reuse || agent.free { (Vec::new(), agent.origin().into()) } else { like(agent) }
            }),
            Command::Complete(approval) => {
                self.snapshot.agent(&approval.agent).map(|agent| (Vec::new(), agent.origin().into()))
            }
            Command::Continue { agent, kind, .. } => {
                self.snapshot.agent(agent).map(|agent| (vec![kind.clone()], agent.origin().into()))
            }
            Command::ResumeSession(wanted) => {
                let session = self.state.history.session(&wanted.session);
                let folder = wanted.folder.clone().or(session.and_then(|session| session.cwd.clone()));
                Some((
                    Vec::from_iter(session.map(|session| session.provider.clone())),
                    folder.unwrap_or("/".into()),
                ))
            }
            Command::Adopt { .. } | Command::TmuxSessions { .. } => Some((Vec::new(), "/".into())),
            Command::Auto { project, auto: Some(_) } => Some((Vec::new(), project.clone())),
            _ => None,
        };
        let _ = self.link.jobs.send(match started {
            Some((kinds, folder)) => Job::Launch(command, Launch { kinds, folder, ..Launch::default() }),
            None => Job::Command(command),
        });
    }

    fn take(&mut self, context: &Context, news: News) {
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
                self.state.toasts.clear();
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
            News::Done(Command::RemoveWorktree(losses), _) => {
                self.state.toast(format!("Removed the worktree of {}", losses.agent), false)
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
            && self.snapshot.agent(&agent.id).is_some_and(|before| !has_landed(before))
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
                Overlay::Text(TextPrompt::folder(None).with_text(folder)).open(&mut self.state)
            }
            Some(Command::ResumeSession(wanted)) if wanted.folder.is_some() && has_room => {
                Overlay::Text(TextPrompt::resume_in(wanted)).open(&mut self.state)
            }
            Some(Command::Answer { decision, .. }) => self.state.queue.reopen(decision),
            _ => {}
        }
    }

    /// Keeps the selection on something that exists. Keys never slide into another pane.
    fn mend_selection(&mut self) {
        let (scene, _) = self.scene();
        let selected = scene.selected().filter(|agent| scene.state.shows(&agent.project));
        if scene.state.focus == Focus::Pane && selected.is_none_or(|agent| agent.discovered) {
            scene.state.focus = Focus::Agents;
        }
        // One on a host is waited for, until that has answered or failed.
        let host = scene
            .state
            .layout
            .selected
            .as_ref()
            .and_then(|id| bridgeview_fleet::hosts::split(&scene.snapshot.hosts, id));
        if selected.is_none()
            && scene.state.loaded
            && host.is_none_or(|(host, _)| scene.state.links.contains_key(&host.name))
        {
            scene.state.layout.selected = scene.panes().first().map(|agent| agent.id.clone());
        }
        // A diff can be large, and is read again when it is next shown.
        let shown = scene.state.layout.selected.as_ref().filter(|_| scene.state.layout.view == View::Review);
        scene.state.reviews.retain(|id, review| {
            Some(id) == shown
                || review.comments().next().is_some()
                || !review.included.is_empty()
                || scene.snapshot.agent(id).is_some_and(|agent| agent.stage == Stage::Review)
        });
    }

    pub(crate) fn restore(&mut self, layout: Layout) {
        for (agent, comments) in &layout.comments {
            let review = self.state.reviews.entry(agent.clone()).or_default();
            comments.iter().for_each(|(anchor, text)| review.comment_on(anchor).clone_from(text));
        }
        (self.saved_layout, self.state.layout) = (layout.clone(), layout);
    }

    fn save_layout(&mut self) {
        let is_open = |id: &str| self.snapshot.agent(id).is_none_or(|agent| agent.stage != Stage::Complete);
        let reviews = self
            .state
            .reviews
            .iter()
            .filter(|(id, review)| review.comments().next().is_some() && is_open(id));
        self.state.layout.comments =
            reviews.map(|(id, review)| (id.clone(), review.comments().cloned().collect())).collect();
        if self.state.layout != self.saved_layout {
            self.saved_layout = self.state.layout.clone();
            let _ = self.link.jobs.send(Job::SaveLayout(self.saved_layout.clone()));
        }
    }
}

impl eframe::App for App {
    fn raw_input_hook(&mut self, context: &Context, input: &mut egui::RawInput) {
        self.pace(context, input);
    }

    fn logic(&mut self, context: &Context, _: &mut eframe::Frame) {
        self.take_news(context);
    }

    fn ui(&mut self, ui: &mut Ui, frame: &mut eframe::Frame) {
        frame.wgpu_render_state().map(pane::bind_atlas);
        self.draw(ui);
    }

    fn clear_color(&self, _: &egui::Visuals) -> [f32; 4] {
        Tokens(self.config.window.theme).window().to_normalized_gamma_f32()
    }

    fn on_exit(&mut self) {
        self.save_layout();
        self.link.finish();
    }
}

//! The frame: take in events and keys, draw the views, and carry out what they ask.

mod attention;
mod bars;
mod events;
mod hosts;
mod keyboard;
mod panels;
mod perform;
mod review_events;
mod typing;
mod waking;

use std::time::Duration;

use bridgeview_api::config::Config;
use bridgeview_api::requests::SetSystemTheme;
use bridgeview_api::{Command, Home, Location, Snapshot};
use bridgeview_store::Stage;
use egui::{Context, Ui, ViewportCommand};

use self::attention::Attention;
use self::keyboard::InputQueue;
use crate::backend::{self, Backend, Event, Job};
use crate::features::{Features, dialogs, grid, settings};
use crate::fonts;
use crate::keymap::Keymap;
use crate::pane::{self, Panes};
use crate::scene::{Intent, Layout, Region, Scene, State, Status, Tab, View};
use crate::tokens::Tokens;

pub struct App {
    pub(crate) snapshot: Snapshot,
    pub(crate) config: Config,
    pub(crate) keymap: Keymap,
    pub(crate) state: State,
    pub(crate) status: Status,
    pub(crate) features: Features,
    pub(crate) intents: Vec<Intent>,
    pub(crate) panes: Panes,
    pub(crate) backend: Backend,
    input_queue: InputQueue,
    attention: Attention,
    panels: panels::Panels,
    pressed_at: egui::Pos2,
    typing: typing::Typing,
    waking: waking::Waking,
    saved_layout: Layout,
    title: String,
    is_system_light: bool,
    /// The first list of projects has arrived.
    has_projects: bool,
    /// The theme and the zoom that egui has been given.
    applied_look: Option<(Tokens, f32)>,
}

impl App {
    pub fn new(context: &Context, home: Home, location: Location) -> Self {
        let mut app = Self::with_backend(context, &home, location.clone(), Backend::start(context, &home));
        match Layout::load(&home) {
            Ok(layout) => app.restore(layout),
            Err(error) => app.state.toast(format!("{error:#}"), true),
        }
        // Load the settings now, so that the first frame has the right theme. The backend reports any error.
        if let Ok(settings) = backend::load_settings(&home) {
            app.take(context, Event::Settings(settings.into()));
        }
        app.open_folder(location);
        app
    }

    pub(crate) fn with_backend(context: &Context, home: &Home, location: Location, backend: Backend) -> Self {
        let config = Config::default();
        context.set_fonts(fonts::bundled());
        crate::emoji::install(context);
        context.options_mut(|options| {
            options.quit_shortcuts.clear();
            options.zoom_with_keyboard = false;
        });
        Self {
            snapshot: Snapshot::default(),
            config,
            keymap: Keymap::default(),
            state: State { location, ..State::default() },
            status: Status::default(),
            features: Features::default(),
            pressed_at: egui::Pos2::ZERO,
            typing: Default::default(),
            waking: Default::default(),
            intents: Vec::new(),
            panes: Panes::new(home.clone()),
            backend,
            input_queue: InputQueue::default(),
            saved_layout: Layout::default(),
            title: String::new(),
            is_system_light: false,
            has_projects: false,
            applied_look: None,
            attention: Attention::default(),
            panels: Default::default(),
        }
    }

    /// Also runs while the window is hidden.
    pub fn take_events(&mut self, context: &Context) {
        while let Ok(event) = self.backend.events.try_recv() {
            self.take(context, event);
        }
        self.apply_look(context);
        self.report_viewed_pane(context);
        let title = match self.unseen_decisions() {
            0 => "Bridgeview".into(),
            count => format!("Bridgeview ({count})"),
        };
        if title != self.title {
            context.send_viewport_cmd(ViewportCommand::Title(title.clone()));
            self.title = title;
        }
    }

    fn tokens(&self) -> Tokens {
        Tokens(self.config.window.resolve_theme(self.is_system_light))
    }

    fn set_system_theme(&mut self, is_light: bool) {
        if std::mem::replace(&mut self.is_system_light, is_light) != is_light {
            self.send(SetSystemTheme { is_light });
        }
    }

    fn apply_look(&mut self, context: &Context) {
        if let Some(theme) = context.system_theme().filter(|_| cfg!(target_os = "macos")) {
            self.set_system_theme(theme == egui::Theme::Light);
        }
        let look = (self.tokens(), self.config.window.zoom / 100.0);
        if self.applied_look.replace(look) != Some(look) {
            look.0.apply(context);
            context.set_zoom_factor(look.1);
        }
    }

    pub fn draw(&mut self, ui: &mut Ui) {
        let context = &ui.ctx().clone();
        self.repair_selection();
        self.summarize_absence(context);
        // A pane that has started is attached first, or this frame's keys would act as commands.
        self.perform_intents(context);
        self.route_keys(ui);
        if !self.intents.is_empty() {
            self.perform_intents(context);
            self.repair_selection();
        }

        self.status.held_text.clone_from(&self.typing.held);
        let had_dialog = context.memory(|memory| memory.top_modal_layer().is_some());
        let field_due = self
            .state
            .focus
            .requested_field()
            .filter(|_| self.features.dialogs.open.is_none() && !had_dialog);
        let mut panels = std::mem::take(&mut self.panels);
        let (mut scene, panes) = self.scene();
        grid::arrange(&mut scene.of(|all| &mut all.grid));
        panes.begin_frame(context, &scene);
        panels::show(ui, &mut scene, panes, &mut panels);
        dialogs::show(context, &mut scene);
        panes.end_frame(context);
        self.panels = panels;
        // Drop a focus request for a field that was not drawn, because it never will be.
        self.state.focus.requested_field().take_if(|field| Some(*field) == field_due);
        self.state.focus.end_frame();

        if !self.intents.is_empty() || self.state.focus.awaits_field() {
            self.perform_intents(context);
            context.request_repaint_after(Duration::ZERO);
        }
        self.input_queue.was_editing = context.memory(|memory| memory.focused().is_some());
        self.attend(context);
        self.wake_attached_agent();
        self.type_held_keys(ui);
        if !context.input(|input| input.pointer.any_down()) {
            self.state.layout.window = (context.content_rect().size() * context.zoom_factor()).into();
            self.save_layout();
        }
    }

    pub(crate) fn scene(&mut self) -> (Scene<'_, Features>, &mut Panes) {
        let tokens = self.tokens();
        let Self { snapshot, status, config, keymap, state, features, intents, panes, .. } = self;
        let has_dialog = features.dialogs.open.is_some();
        let pressed_at = self.pressed_at;
        (
            Scene {
                snapshot,
                status,
                config,
                keymap,
                tokens,
                has_dialog,
                pressed_at,
                state,
                own: features,
                intents,
            },
            panes,
        )
    }

    pub(crate) fn send(&mut self, command: impl Into<Command>) {
        let command = command.into();
        if let Command::RollBack(request) = &command {
            self.review_of(&request.agent).expects_change = true;
        }
        match self.route(command.clone()) {
            Ok(job) => self.backend.submit(job),
            Err(error) => self.fail(Some(command), format!("{error:#}")),
        }
    }

    /// Keeps the selection on an agent that exists, without ever redirecting keys to another pane.
    fn repair_selection(&mut self) {
        let (mut scene, _) = self.scene();
        let selected = scene.selected().filter(|agent| scene.state.shows(&agent.project));
        let role = scene.state.layout.tab.role();
        scene.state.companion =
            selected.zip(role).and_then(|(agent, role)| Some(scene.companion(agent, role)?.id.clone()));
        let layout = &scene.state.layout;
        let shows_pane = layout.view == View::Grid
            || (layout.view == View::Agent && !matches!(layout.tab, Tab::Conversation | Tab::Changes));
        let pane = selected.and(scene.state.pane()).and_then(|id| scene.snapshot.agent(id));
        if !shows_pane || pane.is_none_or(|agent| agent.discovered) {
            scene.state.focus.leave_pane();
        }
        if scene.state.layout.view != View::Board {
            scene.state.marked.clear();
        }
        if scene.state.layout.view != View::Settings {
            let unsaved = settings::unsaved(&mut scene.of(|all| &mut all.settings));
            scene.intents.extend(unsaved);
        }
        // A selected remote agent is kept until its host has answered or failed.
        let host = scene.state.layout.selected.as_ref().and_then(|id| scene.snapshot.host(id.host()?));
        if selected.is_none()
            && scene.status.loaded
            && host.is_none_or(|host| scene.status.links.contains_key(&host.name))
        {
            let first = grid::matching(&scene.of(|all| &mut all.grid)).first().map(|agent| agent.id.clone());
            scene.state.layout.selected = first;
        }
        let view = scene.state.layout.view;
        scene.own.merged.take_if(|merged| merged.over != view || scene.state.focus.region() == Region::Pane);
        scene.state.shows_merged_work = scene.own.merged.is_some();
        // A diff can be large, and is read again when it is next shown.
        let shown =
            scene.state.layout.selected.as_ref().filter(|_| scene.state.layout.shows_tab(Tab::Changes));
        scene.own.reviews.retain(|id, review| {
            Some(id) == shown
                || review.viewer.has_typed_text()
                || !review.included.is_empty()
                || scene.snapshot.agent(id).is_some_and(|agent| agent.stage == Stage::Review)
        });
    }

    pub(crate) fn restore(&mut self, layout: Layout) {
        self.features.grid.splits.clone_from(&layout.splits);
        self.features.banners.resume_offered = layout.resume_offered;
        self.saved_layout = layout.clone();
        self.state.layout = layout;
    }

    fn save_layout(&mut self) {
        self.state.layout.splits.clone_from(&self.features.grid.splits);
        self.state.layout.resume_offered = self.features.banners.resume_offered;
        if self.status.loaded {
            self.state.layout.pinned.retain(|id| {
                id.host().is_some() || self.snapshot.agent(id).is_some_and(|agent| !agent.archived)
            });
        }
        if self.state.layout != self.saved_layout {
            self.saved_layout = self.state.layout.clone();
            self.backend.submit(Job::SaveLayout(self.saved_layout.clone()));
        }
    }
}

impl eframe::App for App {
    fn raw_input_hook(&mut self, context: &Context, input: &mut egui::RawInput) {
        self.release_input(context, input);
    }

    fn logic(&mut self, context: &Context, _: &mut eframe::Frame) {
        self.take_events(context);
    }

    fn ui(&mut self, ui: &mut Ui, frame: &mut eframe::Frame) {
        frame.wgpu_render_state().map(pane::bind_atlas);
        self.draw(ui);
    }

    fn clear_color(&self, _: &egui::Visuals) -> [f32; 4] {
        self.tokens().window().to_normalized_gamma_f32()
    }

    fn on_exit(&mut self) {
        self.save_layout();
        self.backend.finish();
    }
}

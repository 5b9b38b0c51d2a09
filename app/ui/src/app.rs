//! The frame: take in news and keys, draw the views, and carry out what they ask.

use std::time::Duration;

use bridgeview_fleet::config::Config;
use bridgeview_fleet::protocol::Command;
use bridgeview_fleet::{Home, Location, Snapshot};
use bridgeview_store::Stage;
use egui::{Context, Ui, ViewportCommand};

use crate::attention::Attention;
use crate::keyboard::Pacer;
use crate::keymap::Keymap;
use crate::link::{self, Job, Launch, Link, News};
use crate::pane::{self, Panes};
use crate::state::{Focus, Intent, Layout, Scene, State, View};
use crate::tokens::Tokens;
use crate::{fonts, overlays, views};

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
        let kinds = match &command {
            Command::Spawn(spawn) => Some(vec![spawn.kind.clone(); spawn.count as usize]),
            Command::Resume { agent, .. } => self.snapshot.agent(agent).map(|agent| vec![agent.kind.clone()]),
            Command::Assign { agent, reuse, .. } => self
                .snapshot
                .agent(agent)
                .map(|agent| Vec::from_iter((!*reuse && !agent.free).then(|| agent.kind.clone()))),
            Command::Continue { kind, .. } => Some(vec![kind.clone()]),
            Command::ResumeSession(wanted) => {
                let session = self.state.history.session(&wanted.session);
                Some(Vec::from_iter(session.map(|session| session.provider.clone())))
            }
            Command::Auto { auto: None, .. } => None,
            command => command.launches().then(Vec::new),
        };
        let _ = self.link.jobs.send(match kinds {
            Some(kinds) => Job::Launch(command, Launch { kinds, ..Launch::default() }),
            None => Job::Command(command),
        });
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

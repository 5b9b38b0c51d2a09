//! Terminal panes, with a connection and one cached mesh for each visible pane.

mod connection;
mod glyphs;
mod gpu;
mod keys;
mod links;
mod mesh;
mod pointer;
mod shapes;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use bridgeview_api::config::palette_of;
use bridgeview_api::launching::Origin;
use bridgeview_api::{Endpoint, Home};
use bridgeview_store::{Agent, AgentId};
use bridgeview_terminal::EndedPane;
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::{FindFrom, FromHolder, Scroll, Select, ToHolder};
use bridgeview_terminal::screen::{Palette, Screen, Size};
use egui::emath::GuiRounding;
use egui::{
    Context, Id, Key, Modifiers, OutputCommand, Rect, Role, Sense, Ui, UiBuilder, Vec2, WidgetInfo, vec2,
};

use self::connection::PaneConnection;
use self::glyphs::Glyphs;
use self::gpu::Mesh;
pub use self::gpu::bind_atlas;
use self::keys::Composer;
use self::mesh::MeshKey;
use self::pointer::Pointer;
use crate::scene::Scene;
use crate::tokens::{GAP, LINE, RADIUS, ROW, SIDEBAR_WIDTH};
use crate::widgets::{Button, Field, Icon, Line, take_key, truncated};

const RECONNECT_DELAY: Duration = Duration::from_millis(300);

pub struct Panes {
    pub home: Home,
    /// How long repaints are delayed while a pane floods its output.
    pub flood_delay: Duration,
    glyphs: Glyphs,
    panes: HashMap<AgentId, PaneView>,
}

pub struct PaneView {
    launch: u32,
    /// `None` while the pane is not visible, so that its output costs nothing.
    connection: Option<PaneConnection>,
    is_drawn: bool,
    screen: Screen,
    ended: Option<EndedPane>,
    /// What `ended` has answered since the last frame.
    ended_replies: Vec<FromHolder>,
    mesh: Option<(MeshKey, Mesh)>,
    /// The size, palette and focus that were last sent to the holder.
    last_sent: (Size, Palette, bool),
    composer: Composer,
    pointer: Pointer,
    /// For each pending copy, true if it goes to the clipboard and false for the primary selection.
    copies: VecDeque<bool>,
    /// The text searched for, and whether it was found.
    find: Option<(String, bool)>,
    has_bell: bool,
}

impl Panes {
    pub fn new(home: Home) -> Self {
        Self { home, flood_delay: Duration::ZERO, glyphs: Glyphs::default(), panes: HashMap::new() }
    }

    /// Returns the pane only if it is visible.
    pub fn get(&mut self, agent: &AgentId) -> Option<&mut PaneView> {
        self.panes.get_mut(agent).filter(|pane| pane.connection.is_some())
    }

    pub fn cell(&self) -> Vec2 {
        self.glyphs.cell
    }

    pub fn fonts_changed(&mut self, context: &Context) {
        self.glyphs.expect_new_fonts(context);
    }

    pub fn begin_frame<S>(&mut self, context: &Context, scene: &Scene<'_, S>) {
        let size = (scene.config.terminal.font_size + scene.state.layout.text_zoom).clamp(6.0, 72.0);
        self.glyphs.begin_frame(context, size);
        self.panes.retain(|id, pane| {
            pane.connection.is_some() || scene.snapshot.agent(id).is_some_and(Agent::is_running)
        });
    }

    pub fn end_frame(&mut self, context: &Context) {
        self.glyphs.end_frame(context);
        for pane in
            self.panes.values_mut().filter_map(|pane| (!std::mem::take(&mut pane.is_drawn)).then_some(pane))
        {
            pane.sync_focus(false);
            pane.end_gesture(Modifiers::NONE);
            pane.connection = None;
            pane.mesh = None;
            pane.ended = None;
            pane.find = None;
        }
    }

    /// Returns the child's title or else its folder, and whether the bell rang since the pane was attached.
    pub fn show<S>(
        &mut self,
        ui: &mut Ui,
        scene: &mut Scene<'_, S>,
        agent: &Agent,
        rect: Rect,
    ) -> (String, bool) {
        if self.panes.get(&agent.id).is_none_or(|pane| pane.launch != agent.launch) {
            self.panes.insert(agent.id.clone(), PaneView::new(agent.launch));
        }
        let Some(pane) = self.panes.get_mut(&agent.id) else { return Default::default() };
        // A pane outlives a connection that was lost or could not be made, as when descriptors run out.
        let has_holder = agent.host.is_some() || (agent.holder_pid.is_some() && agent.tmux.is_none());
        let may_reconnect = has_holder && !agent.stale && agent.is_running();
        if let Some(at) =
            pane.connection.as_ref().and_then(PaneConnection::ended_at).filter(|_| may_reconnect)
        {
            ui.request_repaint_after(RECONNECT_DELAY);
            pane.connection.take_if(|_| at.elapsed() >= RECONNECT_DELAY);
        }
        pane.connection.take_if(|connection| agent.stale && connection.ended_at().is_some());
        // During a launch the holder does not exist yet, or still belongs to the previous launch.
        pane.connection.take_if(|_| agent.launching.is_some());
        if pane.connection.is_none() && !agent.stale && agent.launching.is_none() {
            let host = agent.id.host().and_then(|name| scene.snapshot.host(name)).cloned();
            let endpoint = Endpoint { host, ..Endpoint::local(&self.home, Origin::NoShell) };
            pane.connection = Some(PaneConnection::open(
                endpoint.pane(&agent.id, agent.launch),
                ui.ctx().clone(),
                self.flood_delay,
            ));
            (pane.last_sent, pane.copies) = Default::default();
        }
        pane.is_drawn = true;
        let rect = rect.round_to_pixels(ui.pixels_per_point());
        let cell = self.glyphs.cell;
        let is_attached = scene.state.attached() == Some(&agent.id);
        let is_focused = is_attached && !scene.has_dialog && ui.memory(|memory| memory.focused().is_none());
        pane.sync_size_and_palette(rect, cell * ui.pixels_per_point(), cell, palette_of(scene.tokens.0));
        pane.sync_focus(is_focused && ui.input(|input| input.focused));
        pane.receive(ui, scene, agent, is_attached);

        let response = ui.interact(rect, ui.scope_id().with("terminal"), Sense::CLICK | Sense::DRAG);
        response.widget_info(|| WidgetInfo {
            current_text_value: Some(pane.screen.text()),
            ..WidgetInfo::labeled(Role::Terminal, true, format!("Terminal of {}", agent.name))
        });
        let link = pane.follow_pointer(ui, scene, agent, &response, cell);
        let mesh_key = MeshKey {
            origin: rect.min,
            glyphs: self.glyphs.generation,
            tokens: scene.tokens,
            is_focused: pane.last_sent.2,
            link: link.as_ref().map(|link| link.cells.clone()).unwrap_or_default(),
        };
        let mesh = match pane.mesh.take() {
            Some((painted, mesh)) if painted == mesh_key => mesh,
            outdated => {
                mesh_key.paint(ui.ctx(), &pane.screen, &mut self.glyphs, outdated.map(|(_, mesh)| mesh))
            }
        };
        ui.painter_at(rect.expand(1.0)).add(mesh.shape(rect));
        pane.mesh = Some((mesh_key, mesh));

        if agent.stale {
            ui.painter().rect_filled(rect, 0, scene.tokens.pane().gamma_multiply(0.6));
        }
        if let Some(step) = agent.launching.filter(|_| !agent.waking) {
            let style = scene.tokens.body().color(scene.tokens.weak());
            let galley = truncated(ui, &format!("{}…", step.label()), &style, rect.width(), 2);
            ui.painter().galley(rect.center() - galley.size() / 2.0, galley, style.color);
        }
        if is_focused {
            pane.show_composition(ui, scene, rect, cell);
        }
        // A local path means nothing on another host.
        if scene.state.pane() == Some(&agent.id) && agent.host.is_none() && !scene.has_dialog {
            pane.paste_dropped_files(ui);
        }
        let scrolled = Some(pane.screen.head.scrolled)
            .filter(|lines| *lines > 0)
            .map(|lines| format!("{lines} lines up"));
        let sleep = if agent.waking {
            Some("Waking…")
        } else {
            agent.asleep.then_some("Asleep. Attach to wake it")
        };
        if let Some(note) = link.map(|link| link.note()).or(scrolled).or(sleep.map(Into::into)) {
            corner_note(ui, scene, rect, &note);
        }
        pane.show_find(ui, scene, rect);
        // No holder asks for the frame that shows the result.
        if pane.ended.as_ref().is_some_and(EndedPane::has_changed) {
            ui.request_repaint();
        }
        let head = &pane.screen.head;
        (head.folder.as_ref().filter(|_| head.title.is_empty()).unwrap_or(&head.title).clone(), pane.has_bell)
    }
}

fn find_bar(pane: Rect) -> Rect {
    Rect::from_min_size(pane.right_top() - vec2(SIDEBAR_WIDTH, 0.0), vec2(SIDEBAR_WIDTH, ROW + LINE + GAP))
}

fn corner_note<S>(ui: &Ui, scene: &Scene<'_, S>, rect: Rect, text: &str) {
    let style = scene.tokens.small().color(scene.tokens.text());
    let galley = truncated(ui, text, &style, rect.width() - 2.0 * GAP, 4);
    let back = Rect::from_min_max(rect.max - galley.size() - vec2(2.0 * GAP, GAP), rect.max);
    ui.painter().rect_filled(back, RADIUS, scene.tokens.hover());
    ui.painter().galley(back.center() - galley.size() / 2.0, galley, style.color);
}

impl PaneView {
    fn new(launch: u32) -> Self {
        Self {
            launch,
            connection: None,
            is_drawn: false,
            screen: Screen::default(),
            ended: None,
            ended_replies: Vec::new(),
            mesh: None,
            last_sent: Default::default(),
            composer: Composer::default(),
            pointer: Pointer::default(),
            copies: VecDeque::new(),
            find: None,
            has_bell: false,
        }
    }

    fn send(&mut self, message: ToHolder) {
        self.ended_replies.extend(self.ended.as_mut().and_then(|ended| ended.handle(&message)));
        self.connection.iter().for_each(|connection| connection.send(message.clone()));
    }

    fn input(&mut self, input: Input) {
        self.send(ToHolder::Input(input));
    }

    fn sync_size_and_palette(&mut self, rect: Rect, cell_pixels: Vec2, cell: Vec2, palette: Palette) {
        let cells = (rect.size() + Vec2::splat(0.01)) / cell;
        let size = Size::new(cells.x as u16, cells.y as u16);
        if std::mem::replace(&mut self.last_sent.0, size) != size {
            self.send(ToHolder::Resize {
                size,
                cell_pixels: (cell_pixels.x.round() as u16, cell_pixels.y.round() as u16),
            });
        }
        if std::mem::replace(&mut self.last_sent.1, palette) != palette {
            self.send(ToHolder::Palette(palette));
            self.send(ToHolder::Watch);
        }
    }

    fn sync_focus(&mut self, has_focus: bool) {
        if std::mem::replace(&mut self.last_sent.2, has_focus) != has_focus {
            self.input(Input::Focus(has_focus));
            self.composer = Composer::default();
        }
    }

    fn receive<S>(&mut self, ui: &Ui, scene: &mut Scene<'_, S>, agent: &Agent, is_attached: bool) {
        let Some(connection) = &self.connection else { return };
        if let Some(mut ended) = connection.take_ended() {
            ended.handle(&ToHolder::Resize { size: self.last_sent.0, cell_pixels: (0, 0) });
            self.ended = Some(ended);
            self.copies.clear();
        }
        let (mut has_changed, mut messages) = connection.take(&mut self.screen);
        messages.append(&mut self.ended_replies);
        if let Some(screen) = self.ended.as_mut().and_then(EndedPane::changed_screen) {
            self.screen = screen;
            has_changed = true;
        }
        if has_changed {
            self.mesh.iter_mut().for_each(|(mesh_key, _)| mesh_key.invalidate());
        }
        for message in messages {
            match message {
                FromHolder::Selected(text) => match (self.copies.pop_front(), text) {
                    (Some(true), Some(text)) => ui.copy_text(text),
                    (Some(false), Some(text)) => ui.send_cmd(OutputCommand::TextSelectionSettled(text)),
                    _ => {}
                },
                FromHolder::Found(is_found) => self.find.iter_mut().for_each(|find| find.1 = is_found),
                // Only the pane in use may replace what the user has copied.
                FromHolder::Clipboard(text) if is_attached => ui.copy_text(text),
                FromHolder::Notification(text) => scene.state.toast(format!("{}: {text}", agent.name), false),
                FromHolder::Bell => {
                    self.has_bell = true;
                    if !ui.input(|input| input.focused) {
                        ui.send_viewport_cmd(egui::ViewportCommand::RequestUserAttention(
                            egui::UserAttentionType::Informational,
                        ));
                    }
                }
                _ => {}
            }
        }
        self.has_bell &= !is_attached;
    }

    pub fn text(&self) -> String {
        self.screen.text()
    }

    pub fn copy(&mut self) {
        self.copy_to(true);
    }

    fn copy_to(&mut self, is_clipboard: bool) {
        self.copies.push_back(is_clipboard);
        self.send(ToHolder::Copy);
    }

    pub fn scroll(&mut self, scroll: Scroll) {
        self.send(ToHolder::Scroll(scroll));
    }

    pub fn scroll_page(&mut self, is_up: bool) {
        let lines = i32::from(self.last_sent.0.rows.max(2)) - 1;
        self.scroll(Scroll::Lines(if is_up { lines } else { -lines }));
    }

    /// Returns the field that is to get the focus.
    pub fn open_find(&mut self) -> Id {
        self.find.get_or_insert((String::new(), true));
        Id::unique("find in pane")
    }

    fn show_find<S>(&mut self, ui: &mut Ui, scene: &mut Scene<'_, S>, rect: Rect) {
        let Some((mut text, is_found)) = self.find.take() else { return };
        let tokens = scene.tokens;
        let id = Id::unique("find in pane");
        let bar = find_bar(rect);
        ui.painter().rect_filled(bar.expand(GAP / 2.0), RADIUS, tokens.control());
        let ui = &mut ui.new_child(UiBuilder::new().max_rect(bar));
        let shift_entered = take_key(ui, Key::Enter, Modifiers::SHIFT);
        let edited =
            Field { id, label: "Find in the scrollback", hint: "Find", style: tokens.body(), rows: 0 }.show(
                ui,
                tokens,
                &mut text,
                scene.state.focus.requested_field(),
            );
        let (help, color) = if is_found || text.is_empty() {
            ("Enter older · Shift+Enter newer", tokens.weak())
        } else {
            ("No match", tokens.danger())
        };
        let mut line = Line::next(ui, LINE + GAP, tokens);
        let closed = line.right().add(Button::icon(Icon::X, "Close find")).clicked();
        line.left().space(2.0).label(help, tokens.small().color(color));
        let steps = [
            (edited.response.changed(), FindFrom::End),
            (edited.submitted, FindFrom::Older),
            (shift_entered, FindFrom::Newer),
        ];
        for (_, from) in steps.into_iter().filter(|(is_wanted, _)| *is_wanted) {
            self.send(ToHolder::Find { text: text.clone(), from });
        }
        if closed {
            self.send(ToHolder::Select(Select::Clear));
        }
        self.find = (edited.has_focus && !closed).then_some((text, is_found));
    }

    fn paste_dropped_files(&mut self, ui: &Ui) {
        let paths: Vec<_> = ui.input(|input| {
            input.raw.dropped_files.iter().map(|file| file.path().to_string_lossy().into_owned()).collect()
        });
        if let Some(quoted) =
            shlex::try_join(paths.iter().map(String::as_str)).ok().filter(|quoted| !quoted.is_empty())
        {
            self.input(Input::Paste(quoted + " "));
        }
    }
}

//! Picks a folder to open or a file to attach, on this machine or on a host. A path can also be typed.

use bridgeview_api::payloads::{Folder, FolderEntry};
use bridgeview_api::requests::{ListFolder, Locate};
use bridgeview_api::{Command, expand_home};
use bridgeview_store::{Machine, ProjectId};
use egui::{Key, Modifiers, ScrollArea, Sense, Ui};

use super::{Dialog, first_field};
use crate::features::Features;
use crate::features::fetched::Fetched;
use crate::scene::{Attachment, Intent, Scene};
use crate::tokens::{GAP, PADDING, ROW};
use crate::widgets::{
    Button, ButtonStyle, Field, Icon, Line, excerpt, move_caret, row, scroll_to_row, take_key,
};

const ROWS: f32 = 10.5;

pub struct Browser {
    pub(super) title: String,
    host: Option<String>,
    /// The project whose prompt gets the file. None if a folder is picked.
    attaches_to: Option<ProjectId>,
    /// The folder that a relative path starts from.
    start: String,
    text: String,
    selected: Option<usize>,
    listing: Fetched<Folder>,
}

impl Browser {
    pub fn folder<S>(scene: &Scene<'_, S>, host: Option<String>, text: String) -> Self {
        let project = scene.state.target().project;
        let beside = project
            .rsplit_once('/')
            .filter(|(parent, _)| project.host() == host.as_deref() && !parent.is_empty());
        Self {
            title: host.iter().fold("Open a folder".into(), |title, host| format!("{title} on {host}")),
            start: beside.map_or("~", |(parent, _)| parent).into(),
            host,
            attaches_to: None,
            text,
            selected: None,
            listing: Fetched::default(),
        }
    }

    pub(super) fn attachment<S>(scene: &Scene<'_, S>, project: ProjectId) -> Self {
        Self {
            title: "Attach a file".into(),
            start: "~".into(),
            attaches_to: Some(project),
            ..Self::folder(scene, None, String::new())
        }
    }

    pub fn take(&mut self, request: ListFolder, folder: Folder) {
        if self.listing.awaits(&request.into()) {
            self.listing.take(folder);
        }
    }

    pub fn fail(&mut self, command: &Command, cause: &str) -> bool {
        self.listing.fail(command, cause)
    }

    /// Returns the machine and the whole path. `HOST:` before a path names another machine.
    fn typed<S>(&self, scene: &Scene<'_, S>) -> (Machine, String) {
        let known =
            |name: &str| Some(scene.snapshot.host(name).filter(|_| self.attaches_to.is_none())?.name.clone());
        let typed = ProjectId::parse_qualified(self.text.trim(), known);
        let path = match () {
            _ if typed.starts_with(['/', '~']) => typed.to_string(),
            _ if typed.host().is_some() => format!("~/{}", typed.as_str()),
            _ => format!("{}/{}", self.start, typed.as_str()),
        };
        (Machine::named(typed.host().or(self.host.as_deref())), path)
    }

    fn go_to(&mut self, ui: &Ui, host: &Machine, folder: &str) {
        self.host = host.host().map(Into::into);
        self.text = format!("{}/", folder.trim_end_matches('/'));
        self.selected = None;
        move_caret(ui, first_field(), self.text.chars().count());
    }

    /// Returns whether the dialog should close.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_, Features>, escaped: bool) -> bool {
        let tokens = scene.tokens;
        let [down, up, completes] =
            [Key::ArrowDown, Key::ArrowUp, Key::Tab].map(|key| take_key(ui, key, Modifiers::NONE));
        ui.memory_mut(|memory| memory.move_focus(egui::FocusDirection::None));
        scene
            .state
            .focus
            .request_field((!ui.memory(|memory| memory.has_focus(first_field()))).then(first_field));
        Line::next(ui, ROW, tokens).label(&self.title, tokens.name());
        ui.add_space(GAP);
        let hint = format!("{}/", self.start);
        let field = Field { id: first_field(), label: "Path", hint: &hint, style: tokens.body(), rows: 0 };
        let edited = field.show(ui, tokens, &mut self.text, scene.state.focus.requested_field());
        self.selected.take_if(|_| edited.response.changed());

        let (host, path) = self.typed(scene);
        let (folder, start) = path.rsplit_once('/').unwrap_or((&path, ""));
        let request = ListFolder { host: host.clone(), path: format!("{folder}/") };
        self.listing.request(ui, request.into(), scene.intents);
        let listed = self.listing.value().filter(|_| !self.listing.is_loading());
        let start = start.to_lowercase();
        let is_offered = |entry: &&FolderEntry| {
            (entry.is_folder || self.attaches_to.is_some())
                && (start.starts_with('.') || !entry.name.starts_with('.'))
                && entry.name.to_lowercase().starts_with(&start)
        };
        let entries =
            Vec::from_iter(listed.into_iter().flat_map(|listed| &listed.entries).filter(is_offered).cloned());
        let here = listed.map_or(folder.into(), |listed| listed.path.clone());
        let path_of = |entry: &FolderEntry| format!("{}/{}", here.trim_end_matches('/'), entry.name);
        if down || up {
            let next = if down {
                Some(self.selected.map_or(0, |at| at + 1))
            } else {
                self.selected.and_then(|at| at.checked_sub(1))
            };
            self.selected = next.map(|at| at.min(entries.len().saturating_sub(1)));
        }

        let mut bar = Line::next(ui, ROW + GAP, tokens);
        if bar.add(Button::icon(Icon::CornerLeftUp, "Parent folder")).clicked() {
            self.go_to(bar.ui, &host, here.rsplit_once('/').map_or("", |(parent, _)| parent));
        }
        bar.text(&here, tokens.detail());
        let clicked = self.list(ui, scene, &entries, down || up);
        ui.add_space(PADDING);
        let mut footer = Line::next(ui, ROW, tokens);
        let verb = if self.attaches_to.is_some() { "Attach" } else { "Open" };
        let confirmed = footer.right().button(verb, ButtonStyle::Primary).clicked() || edited.submitted;
        let cancelled = footer.button("Cancel", ButtonStyle::Quiet).clicked() || escaped;
        footer.left().label("Tab completes a name", tokens.small());

        let selected = self.selected.and_then(|at| entries.get(at));
        let entered = clicked.map(|at| &entries[at]).or(selected.or(entries.first()).filter(|_| completes));
        let picked = match entered
            .or(selected.filter(|entry| confirmed && entry.is_folder && self.attaches_to.is_some()))
        {
            Some(entry) if entry.is_folder => {
                self.go_to(ui, &host, &path_of(entry));
                None
            }
            Some(entry) if clicked.is_none() => {
                self.text = path_of(entry);
                move_caret(ui, first_field(), self.text.chars().count());
                None
            }
            Some(entry) => Some(path_of(entry)),
            None => confirmed.then(|| selected.map_or(path.clone(), path_of)),
        };
        let is_done = picked.is_some() || cancelled;
        match (&self.attaches_to, picked) {
            (None, Some(path)) => scene.command(Locate { host, folders: vec![path] }),
            (Some(project), picked) if is_done => {
                scene.intents.extend(
                    picked.map(|path| Intent::Attach(project.clone(), Attachment::File(expand_home(&path)))),
                );
                Dialog::Composer.open(scene);
            }
            _ => {}
        }
        is_done
    }

    /// Returns the entry that was clicked.
    fn list(
        &self,
        ui: &mut Ui,
        scene: &Scene<'_, Features>,
        entries: &[FolderEntry],
        reveals: bool,
    ) -> Option<usize> {
        let tokens = scene.tokens;
        let height = (ROWS * ROW).min(ui.content_rect().height() * 0.35);
        let mut clicked = None;
        let area = ScrollArea::vertical().max_height(height).min_scrolled_height(height).auto_shrink(false);
        area.show_rows(ui, ROW, entries.len(), |ui, places| {
            self.listing
                .failure()
                .inspect(|failure| excerpt(ui, failure, tokens.small().color(tokens.attention()), 2));
            self.selected.filter(|_| reveals).inspect(|at| scroll_to_row(ui, places.start, *at));
            for place in places {
                let FolderEntry { name, is_folder, is_repository } = &entries[place];
                let id = ui.scope_id().with(place);
                let (response, mut line) =
                    row(ui, tokens, id, Sense::CLICK, self.selected == Some(place), || name.clone());
                match (is_repository, is_folder) {
                    (true, _) => line.icon(Icon::FolderGit2, tokens.working()),
                    (_, true) => line.icon(Icon::Folder, tokens.weak()),
                    _ => line.icon(Icon::File, tokens.weak()),
                };
                line.text(name, tokens.body());
                clicked = clicked.or(response.clicked().then_some(place));
            }
        });
        clicked
    }
}

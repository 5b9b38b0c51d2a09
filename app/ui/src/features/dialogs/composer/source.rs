//! The GitHub issue or pull request that a new agent starts from.

use bridgeview_api::requests::ListForgeItems;
use bridgeview_git::forge;
use bridgeview_store::ProjectId;
use egui::{Frame, Key, Modifiers, Pos2, ScrollArea, Ui, vec2};

use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker};
use crate::scene::{ComposerChoice, Intent, Scene};
use crate::tokens::{GAP, RADIUS, ROW};
use crate::widgets::{Button, Icon, Line, excerpt, paragraph, take_key};

const MENU: &str = "Issues and pull requests";

pub struct Source {
    pub project: ProjectId,
    pub item: forge::Item,
    has_shown_end: bool,
}

impl Source {
    pub fn new(project: ProjectId, item: forge::Item) -> Self {
        Self { project, item, has_shown_end: false }
    }

    pub fn is_pull_request(&self) -> bool {
        is_pull_request(&self.item)
    }

    /// Text from outside the team starts no agent unread.
    pub fn is_unread(&self) -> bool {
        self.item.outsider.is_some() && !self.has_shown_end
    }
}

fn is_pull_request(item: &forge::Item) -> bool {
    item.task.source.as_ref().is_some_and(|source| source.is_pull_request)
}

fn icon(item: &forge::Item) -> Icon {
    if is_pull_request(item) { Icon::GitPullRequest } else { Icon::CircleDot }
}

fn label(item: &forge::Item) -> String {
    format!("#{} {}", item.task.source.as_ref().map_or(0, |source| source.number), item.task.title)
}

pub fn open_menu(scene: &mut Scene<'_, Features>, project: ProjectId, anchor: Pos2) {
    scene.command(ListForgeItems { project });
    let waiting = vec![Item::new("Asking GitHub…", "", None)];
    Picker { is_placeholder: true, anchor: Some(anchor), ..Picker::new(MENU, waiting) }
        .searchable()
        .open_above(scene);
}

pub fn take_items(scene: &mut Scene<'_, Features>, items: Vec<forge::Item>) {
    let Some(Picker { anchor, query, .. }) = scene.own.dialogs.menu.take_if(|menu| menu.title == MENU) else {
        return;
    };
    if items.is_empty() {
        return scene.state.toast("No issue or pull request is open", false);
    }
    let item = |item: forge::Item| {
        let hint = if item.outsider.is_some() { "outside the team" } else { "" };
        let (label, icon) = (label(&item), icon(&item));
        Item::new(label, hint, Intent::Compose(ComposerChoice::Source(Some(item.into())))).with_icon(icon)
    };
    Picker { anchor, query, ..Picker::new(MENU, items.into_iter().map(item).collect()) }.open_above(scene);
}

/// Draws all that the agent will be told of it, as plain text.
pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>) {
    let tokens = scene.tokens;
    let Some(source) = &mut scene.own.dialogs.composer.source else { return };
    let mut line = Line::next(ui, ROW, tokens);
    if line.right().add(Button::icon(Icon::X, "Do not start from this")).clicked() {
        scene.intents.push(Intent::Compose(ComposerChoice::Source(None)));
    }
    let item = &source.item;
    line.left().icon(icon(item), tokens.weak()).label(&label(item), tokens.title());
    let height = ui.content_rect().height() * 0.25;
    let text = format!("{}\n\n{}", item.task.title, item.task.description.as_deref().unwrap_or_default());
    Frame::new().fill(tokens.window()).corner_radius(RADIUS).inner_margin(GAP + 1.0).show(ui, |ui| {
        let area = ScrollArea::vertical()
            .id_salt(label(&source.item))
            .max_height(height)
            .min_scrolled_height(height);
        area.auto_shrink([false, true]).show(ui, |ui| {
            // The arrow keys belong to the editor.
            for (key, sign) in [(Key::PageDown, -1.0), (Key::PageUp, 1.0)] {
                if take_key(ui, key, Modifiers::NONE) {
                    ui.scroll_with_delta(vec2(0.0, sign * (height - ROW)));
                }
            }
            paragraph(ui, &text, tokens.code());
            source.has_shown_end |=
                !ui.is_sizing_pass() && ui.cursor().top() <= ui.clip_rect().bottom() + GAP;
        });
    });
    if let Some(name) = &source.item.outsider {
        let code = if source.is_pull_request() {
            " Your set-up command and checks will run their code."
        } else {
            ""
        };
        let warning = format!("{name} is outside the team, so read all of this first.{code}");
        excerpt(ui, &warning, tokens.small().color(tokens.attention()), 2);
    }
    ui.add_space(GAP);
}

//! A list to choose from, by pointer or keys, with fuzzy search if it is long.

use egui::{Event, Key, Modifiers, Pos2, ScrollArea, Sense, Ui};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};

use super::Dialog;
use crate::actions::Action;
use crate::features::Features;
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, ICON, ROW};
use crate::widgets::{Field, Icon, Line, excerpt, row, rule, take_key};

const MAX_SEARCH_ROWS: f32 = 15.5;
const MAX_MENU_ROWS: f32 = 24.5;
const MAX_NOTE_ROWS: usize = 12;

pub(super) fn search_field() -> egui::Id {
    egui::Id::unique("picker search")
}

pub struct Item {
    pub label: String,
    pub hint: String,
    pub key: String,
    /// An item with no intent is shown as disabled.
    pub intent: Option<Intent>,
    pub icon: Option<Icon>,
    /// A line is drawn above the item.
    pub starts_group: bool,
    pub is_dangerous: bool,
}

impl Item {
    pub fn new(label: impl Into<String>, hint: impl Into<String>, intent: impl Into<Option<Intent>>) -> Self {
        Self {
            label: label.into(),
            hint: hint.into(),
            key: String::new(),
            intent: intent.into(),
            icon: None,
            starts_group: false,
            is_dangerous: false,
        }
    }

    pub fn with_icon(self, icon: Icon) -> Self {
        Self { icon: Some(icon), ..self }
    }

    /// Marks the item that is the current choice.
    pub fn checked_if(self, is_current: bool) -> Self {
        Self { icon: is_current.then_some(Icon::Check), ..self }
    }

    pub fn dangerous(self) -> Self {
        Self { is_dangerous: true, ..self }
    }
}

/// Joins the groups, and draws a line between those that have items.
pub fn grouped(groups: impl IntoIterator<Item = Vec<Item>>) -> Vec<Item> {
    let mut items = Vec::new();
    for mut group in groups {
        group.iter_mut().take(1).for_each(|first| first.starts_group = !items.is_empty());
        items.append(&mut group);
    }
    items
}

#[derive(Default)]
pub struct Picker {
    pub title: String,
    pub note: Option<String>,
    /// These show below the note.
    pub warnings: Vec<String>,
    pub items: Vec<Item>,
    /// The search text, or `None` if the picker is not searchable.
    pub query: Option<String>,
    /// Where the corner of a menu is. A picker with no anchor is a dialog in the middle of the window.
    pub anchor: Option<Pos2>,
    /// Space chooses nothing, because a choice cannot be taken back.
    pub needs_enter: bool,
    /// The user has typed a letter that means nothing here, and so may think that they are in a text field.
    pub(super) has_stray_text: bool,
    /// The picker holds the keyboard focus for a dialog whose items have not arrived yet.
    pub is_placeholder: bool,
    /// Builds extra items from the search text. They are listed after the matches.
    pub searches: Option<fn(&str) -> Vec<Item>>,
    pub(super) searches_added: usize,
    /// The indices of the matching items, best first. `selected` is an index into this list.
    pub(super) matches: Vec<usize>,
    pub(super) selected: usize,
}

impl Picker {
    pub fn new(title: impl Into<String>, items: Vec<Item>) -> Self {
        Self { title: title.into(), items, ..Self::default() }
    }

    pub fn searchable(self) -> Self {
        Self { query: Some(String::new()), ..self }
    }

    /// Makes this a menu at the pointer, or at `otherwise` if it was opened by a key.
    pub fn at_pointer<S>(self, scene: &Scene<'_, S>, otherwise: Option<Pos2>) -> Self {
        Self { anchor: scene.state.focus.uses_pointer().then_some(scene.pressed_at).or(otherwise), ..self }
    }

    /// Opens the menu above the dialog that is open.
    pub(super) fn open_above(mut self, scene: &mut Scene<'_, Features>) {
        self.search();
        scene.state.focus.request_field(self.query.is_some().then(search_field));
        scene.own.dialogs.menu = Some(self);
    }

    pub fn open(mut self, scene: &mut Scene<'_, Features>) {
        self.search();
        Dialog::Picker(self).open(scene);
    }

    fn search(&mut self) {
        self.items.truncate(self.items.len() - self.searches_added);
        let pattern = Pattern::new(
            self.query.as_deref().unwrap_or_default(),
            CaseMatching::Ignore,
            Normalization::Smart,
            AtomKind::Fuzzy,
        );
        let mut matcher = Matcher::default();
        let mut buffer = Vec::new();
        let mut score = |item: &Item| {
            pattern.score(Utf32Str::new(&format!("{} {}", item.label, item.hint), &mut buffer), &mut matcher)
        };
        let mut scored: Vec<_> = self
            .items
            .iter()
            .enumerate()
            .filter_map(|(index, item)| Some((std::cmp::Reverse(score(item)?), index)))
            .collect();
        scored.sort();
        self.matches = scored.into_iter().map(|(_, index)| index).collect();
        let typed = self.query.as_deref().map(str::trim).filter(|typed| !typed.is_empty());
        let searches = self.searches.zip(typed).map(|(searches, typed)| searches(typed)).unwrap_or_default();
        self.searches_added = searches.len();
        self.matches.extend(self.items.len()..self.items.len() + searches.len());
        self.items.extend(searches);
        let first =
            |holds: fn(&Item) -> bool| self.matches.iter().position(|index| holds(&self.items[*index]));
        let current = first(|item| matches!(item.icon, Some(Icon::Check))).filter(|_| typed.is_none());
        self.selected = current.or(first(|item| item.intent.is_some())).unwrap_or(0);
    }

    /// Only items that display a shortcut respond to it.
    fn item_with_key_of(&self, action: Action) -> Option<Intent> {
        let mut intents =
            self.items.iter().filter(|item| !item.key.is_empty()).filter_map(|item| item.intent.as_ref());
        intents
            .find(|intent| matches!(intent, Intent::Action(own) | Intent::OnTask(own, _) if *own == action))
            .cloned()
    }

    /// Returns whether something was chosen.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_, Features>) -> bool {
        let tokens = scene.tokens;
        let has_letters = self.query.is_none();
        let pressed = |arrow: Key, letter: Key| {
            take_key(ui, arrow, Modifiers::NONE) || (has_letters && take_key(ui, letter, Modifiers::NONE))
        };
        let down = pressed(Key::ArrowDown, Key::J);
        let up = pressed(Key::ArrowUp, Key::K);
        let entered = if self.needs_enter {
            take_key(ui, Key::Enter, Modifiers::NONE)
        } else {
            pressed(Key::Enter, Key::Space)
        };
        let is_letter = |event: &Event| matches!(event, Event::Text(text) if !text.trim().is_empty());
        let has_typed = has_letters && ui.input(|input| input.events.iter().any(is_letter));
        let is_arrow = (down || up) && !has_typed;
        let was_stray = self.has_stray_text;
        self.has_stray_text = !is_arrow && (was_stray || (has_typed && !(down || up)));
        let count = self.matches.len().max(1);
        self.selected = (self.selected + count + usize::from(down) - usize::from(up)) % count;

        if self.anchor.is_none() || self.note.is_some() {
            Line::next(ui, ROW, tokens).space(GAP).label(&self.title, tokens.name());
        }
        if let Some(note) = &self.note {
            egui::Frame::new().inner_margin(egui::Margin::symmetric(GAP as i8, 0)).show(ui, |ui| {
                note.lines().for_each(|line| excerpt(ui, line, tokens.small(), MAX_NOTE_ROWS));
                self.warnings
                    .iter()
                    .for_each(|warning| excerpt(ui, warning, tokens.small().color(tokens.attention()), 2));
            });
            ui.add_space(GAP);
        }
        let mut moved = down || up;
        if let Some(query) = &mut self.query {
            // Keys wait until the field has the focus, which a dialog below may have taken back.
            if !ui.memory(|memory| memory.has_focus(search_field())) {
                scene.state.focus.request_field(search_field());
            }
            let field = Field {
                id: search_field(),
                label: "Search",
                hint: "Type to search",
                style: tokens.body(),
                rows: 0,
            };
            if field.show(ui, tokens, query, scene.state.focus.requested_field()).response.changed() {
                self.search();
                moved = true;
            }
            ui.add_space(GAP);
        }
        if self.matches.is_empty() && !self.is_placeholder {
            Line::next(ui, ROW, tokens).space(GAP).label("Nothing matches", tokens.small());
        }
        let mut chosen = None;
        // The half row shows that there are more.
        let fitting = ((ui.content_rect().height() - ui.min_rect().height()) / ROW).floor() - 1.5;
        let visible_rows = fitting.clamp(1.5, if has_letters { MAX_MENU_ROWS } else { MAX_SEARCH_ROWS });
        let height = (self.matches.len() as f32).min(visible_rows) * ROW;
        let mut list =
            ScrollArea::vertical().id_salt(&self.title).max_height(height).min_scrolled_height(height);
        if moved {
            list = list.vertical_scroll_offset((self.selected as f32 + 1.5 - visible_rows).max(0.0) * ROW);
        }
        let has_icons = self.items.iter().any(|item| item.icon.is_some());
        list.show_rows(ui, ROW, self.matches.len(), |ui, places| {
            for place in places {
                let item = &self.items[self.matches[place]];
                let is_selected = place == self.selected;
                let (response, mut line) =
                    row(ui, tokens, ui.scope_id().with(place), Sense::CLICK, is_selected, || {
                        item.label.clone()
                    });
                response
                    .ctx
                    .accesskit_node_builder(response.id, |node| node.set_description(item.hint.as_str()));
                let style = match () {
                    _ if item.intent.is_none() => tokens.body().color(tokens.faded(tokens.text())),
                    _ if item.is_dangerous => tokens.body().color(tokens.danger()),
                    _ => tokens.body().color(tokens.strong()),
                };
                match item.icon {
                    Some(icon) => {
                        _ = line.icon(icon, if item.is_dangerous { style.color } else { tokens.weak() })
                    }
                    None if has_icons => _ = line.space(ICON + GAP),
                    None => {}
                }
                line.right().text(&item.key.replace('+', " "), tokens.small());
                line.left().text(&item.label, style).text(&item.hint, tokens.small());
                if item.starts_group && self.query.as_ref().is_none_or(String::is_empty) {
                    rule(ui, tokens, response.rect.top() + 1.0);
                }
                if response.hovered() && ui.input(|input| input.pointer.delta() != egui::Vec2::ZERO) {
                    self.selected = place;
                }
                if response.clicked() {
                    chosen.clone_from(&item.intent);
                }
            }
        });
        if self.has_stray_text {
            let style = tokens.small().color(tokens.attention());
            Line::next(ui, ROW, tokens).space(GAP).label("Pick with the arrow keys, or press Esc", style);
        } else if entered && let Some(index) = self.matches.get(self.selected) {
            chosen.clone_from(&self.items[*index].intent);
        }
        let by_key = ui.input(|input| {
            input.events.iter().find_map(|event| match event {
                Event::Key { key, pressed: true, repeat: false, modifiers, .. }
                    if has_letters && !was_stray =>
                {
                    self.item_with_key_of(scene.keymap.plain(*key, *modifiers, false)?)
                }
                _ => None,
            })
        });
        chosen.or(by_key).map(|intent| scene.intents.push(intent)).is_some()
    }
}

//! A list to choose from, by pointer or keys, with fuzzy search if it is long.

use egui::{Align2, Event, Key, Modifiers, ScrollArea, Sense, Ui};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};

use super::{Dialog, first_field};
use crate::actions::Action;
use crate::features::Features;
use crate::keymap::digit;
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, ROW};
use crate::widgets::{ButtonStyle, Field, Line, excerpt, row, take_key};

const MAX_SEARCH_ROWS: f32 = 15.5;
const MAX_MENU_ROWS: f32 = 24.5;
const MAX_NOTE_ROWS: usize = 12;
const GRID_SIZES: [u32; 4] = [9, 6, 4, 2];

pub struct Item {
    pub label: String,
    pub hint: String,
    pub key: String,
    /// An item with no intent is shown as disabled.
    pub intent: Option<Intent>,
}

impl Item {
    pub fn new(label: impl Into<String>, hint: impl Into<String>, intent: impl Into<Option<Intent>>) -> Self {
        Self { label: label.into(), hint: hint.into(), key: String::new(), intent: intent.into() }
    }
}

#[derive(Default)]
pub struct Picker {
    pub title: String,
    pub note: Option<String>,
    pub items: Vec<Item>,
    /// The search text, or `None` if the picker is not searchable.
    pub query: Option<String>,
    /// The corner to anchor to, for a menu of the top bar.
    pub corner: Option<Align2>,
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
        self.selected =
            self.matches.iter().position(|index| self.items[*index].intent.is_some()).unwrap_or(0);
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
        let entered = pressed(Key::Enter, Key::Space);
        let count = self.matches.len().max(1);
        self.selected = (self.selected + count + usize::from(down) - usize::from(up)) % count;

        Line::next(ui, ROW, tokens)
            .space(GAP)
            .label(&self.title, if self.corner.is_some() { tokens.label() } else { tokens.name() });
        if let Some(note) = &self.note {
            egui::Frame::new()
                .inner_margin(egui::Margin::symmetric(GAP as i8, 0))
                .show(ui, |ui| excerpt(ui, note, tokens.small(), MAX_NOTE_ROWS));
            ui.add_space(GAP);
        }
        let mut moved = down || up;
        if let Some(query) = &mut self.query {
            let field = Field {
                id: first_field(),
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
        let typed_count = ui.input(|input| {
            input.events.iter().find_map(|event| match event {
                Event::Key { key, physical_key, pressed: true, modifiers, .. } if has_letters => {
                    digit(*key, *physical_key, *modifiers)
                }
                _ => None,
            })
        });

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
        list.show_rows(ui, ROW, self.matches.len(), |ui, places| {
            for place in places {
                let item = &self.items[self.matches[place]];
                let is_selected = place == self.selected;
                let (response, mut line) =
                    row(ui, tokens, ui.scope_id().with(place), Sense::CLICK, is_selected, || {
                        item.label.clone()
                    });
                if let Some(Intent::Start { launcher, task: None, .. }) =
                    item.intent.as_ref().filter(|_| has_letters)
                {
                    let mut count = typed_count.filter(|count| is_selected && *count > 0).map(u32::from);
                    for size in GRID_SIZES {
                        let button = line.right().named_button(
                            &format!("×{size}"),
                            &format!("{size} × {}", item.label),
                            ButtonStyle::Small,
                        );
                        count = count.or(button.clicked().then_some(size));
                    }
                    chosen = chosen.take().or(count.map(|count| Intent::Start {
                        launcher: launcher.clone(),
                        count,
                        task: None,
                    }));
                }
                let style = if item.intent.is_some() {
                    tokens.title()
                } else {
                    tokens.body().color(tokens.faded(tokens.text()))
                };
                line.right().key(&item.key).left().text(&item.label, style).text(&item.hint, tokens.small());
                if response.clicked() {
                    chosen.clone_from(&item.intent);
                }
            }
        });
        if entered && let Some(index) = self.matches.get(self.selected) {
            chosen.clone_from(&self.items[*index].intent);
        }
        let by_key = ui.input(|input| {
            input.events.iter().find_map(|event| match event {
                Event::Key { key, pressed: true, repeat: false, modifiers, .. } if has_letters => {
                    self.item_with_key_of(scene.keymap.plain(*key, *modifiers)?)
                }
                _ => None,
            })
        });
        chosen.or(by_key).map(|intent| scene.intents.push(intent)).is_some()
    }
}

//! The settings page. Each change is written to the configuration file, and comes back from there.

use bridgeview_api::config::{Commits, Config, Finish, Setting, SettingValue, ThemeChoice};
use egui::{Id, Rect, ScrollArea, Ui, UiBuilder, vec2};

use super::{reading_column, region};
use crate::actions::Action;
use crate::scene::{Intent, Region, Scene};
use crate::tokens::{GAP, LINE, PADDING, RADIUS, ROW};
use crate::widgets::{Button, ButtonStyle, Field, Icon, Line, outline};

enum Control {
    /// The index of the current choice, and each choice's label and value.
    Choice(usize, Vec<(String, SettingValue)>),
    Number {
        value: f32,
        step: f32,
        unit: &'static str,
    },
    Text {
        value: String,
        hint: &'static str,
    },
}

struct Row {
    table: &'static str,
    key: &'static str,
    label: &'static str,
    help: &'static str,
    control: Control,
}

#[derive(Default)]
pub struct SettingsState {
    selected: usize,
    /// The row whose text is being edited, and that text.
    draft: Option<(usize, String)>,
}

fn sections(config: &Config) -> [(&'static str, Vec<Row>); 5] {
    let row = |table, key, label, help, control| Row { table, key, label, help, control };
    let choice = |current: usize, all: &[(&str, &str)]| {
        Control::Choice(
            current,
            all.iter().map(|(label, word)| ((*label).into(), SettingValue::Text((*word).into()))).collect(),
        )
    };
    let switch = |is_on: bool| {
        let all =
            [("Off", false), ("On", true)].map(|(label, value)| (label.into(), SettingValue::Switch(value)));
        Control::Choice(is_on.into(), all.into())
    };
    let number = |value, step, unit| Control::Number { value, step, unit };
    let text = |value: Option<&str>, hint| Control::Text { value: value.unwrap_or_default().into(), hint };
    let Config { window, terminal, workflow, notifications, supervisor, usage, .. } = config;
    let theme = [ThemeChoice::Dark, ThemeChoice::Light, ThemeChoice::System]
        .iter()
        .position(|it| *it == window.theme);
    let themes = [("Dark", "dark"), ("Light", "light"), ("System", "system")];
    let commits =
        choice((workflow.commits == Some(Commits::Keep)).into(), &[("Squash", "squash"), ("Keep", "keep")]);
    let finishes = [("Merge", "merge"), ("Pull request", "pull_request")];
    let finish = choice((workflow.finish == Some(Finish::PullRequest)).into(), &finishes);
    [
        (
            "Appearance",
            vec![
                row("window", "theme", "Theme", "", choice(theme.unwrap_or(themes.len()), &themes)),
                row("window", "zoom", "Interface zoom", "", number(window.zoom, 10.0, "%")),
                row(
                    "window",
                    "min_pane_columns",
                    "Narrowest pane",
                    "The grid uses pages beyond this",
                    number(window.min_pane_columns, 4.0, " columns"),
                ),
            ],
        ),
        (
            "Terminal",
            vec![
                row("terminal", "font", "Font", "", text(terminal.font.as_deref(), "Built in")),
                row("terminal", "font_size", "Font size", "", number(terminal.font_size, 1.0, "")),
                row(
                    "terminal",
                    "scrollback",
                    "Scrollback",
                    "",
                    number(terminal.scrollback as f32, 1000.0, " lines"),
                ),
            ],
        ),
        (
            "Workflow, unless a project has its own",
            vec![
                row(
                    "workflow",
                    "setup",
                    "Set-up command",
                    "Runs in each new worktree",
                    text(workflow.setup.as_deref(), "npm install"),
                ),
                row(
                    "workflow",
                    "run",
                    "Run command",
                    "Starts the dev server",
                    text(workflow.run.as_deref(), "npm run dev -- --port $BRIDGEVIEW_PORT"),
                ),
                row(
                    "workflow",
                    "check",
                    "Check command",
                    "Must pass before a merge",
                    text(workflow.check.as_deref(), "npm test"),
                ),
                row(
                    "workflow",
                    "teardown",
                    "Tear-down command",
                    "Runs before a worktree is removed",
                    text(workflow.teardown.as_deref(), "docker compose down"),
                ),
                row(
                    "workflow",
                    "branch_prefix",
                    "Branch prefix",
                    "",
                    text(Some(workflow.branch_prefix()), "bridgeview/"),
                ),
                row("workflow", "commits", "The agent’s commits", "", commits),
                row("workflow", "finish", "On approval", "", finish),
            ],
        ),
        (
            "Auto mode",
            vec![
                row(
                    "workflow",
                    "max_waiting",
                    "Most waiting reviews",
                    "",
                    number(workflow.max_waiting() as f32, 5.0, ""),
                ),
                row(
                    "workflow",
                    "stack",
                    "Stack depth",
                    "Build on unapproved work; local merges only",
                    number(workflow.stack.unwrap_or(0) as f32, 1.0, ""),
                ),
                row(
                    "usage",
                    "max_quota",
                    "Quota limit",
                    "No new work beyond this share",
                    number(usage.max_quota, 5.0, "%"),
                ),
                row(
                    "usage",
                    "daily_budget",
                    "Daily budget",
                    "0 for none",
                    number(usage.daily_budget as f32, 5.0, " USD"),
                ),
            ],
        ),
        (
            "Attention",
            vec![
                row("notifications", "desktop", "Desktop notifications", "", switch(notifications.desktop)),
                row("notifications", "sound", "Sound", "", switch(notifications.sound)),
                row(
                    "supervisor",
                    "keep_awake",
                    "Keep the machine awake",
                    "While an agent works",
                    switch(supervisor.keep_awake),
                ),
            ],
        ),
    ]
}

impl Row {
    fn set(&self, value: Option<SettingValue>) -> Intent {
        Intent::Setting(Setting { table: self.table, key: self.key, value })
    }

    /// An empty text gives the default.
    fn set_text(&self, text: &str) -> Intent {
        self.set(
            Some(text.trim()).filter(|text| !text.is_empty()).map(|text| SettingValue::Text(text.into())),
        )
    }

    fn stepped(&self, steps: isize) -> Option<Intent> {
        let value = match &self.control {
            Control::Choice(current, all) => {
                all[(*current as isize + steps).rem_euclid(all.len() as isize) as usize].1.clone()
            }
            Control::Number { value, step, .. } => SettingValue::Number((value + step * steps as f32).into()),
            Control::Text { .. } => return None,
        };
        Some(self.set(Some(value)))
    }

    fn field(&self) -> Id {
        Id::unique(("setting", self.table, self.key))
    }
}

fn all_rows(config: &Config) -> Vec<Row> {
    sections(config).into_iter().flat_map(|(_, rows)| rows).collect()
}

pub fn select(scene: &mut Scene<'_, SettingsState>, rows: isize) {
    scene.own.selected = scene.own.selected.saturating_add_signed(rows).min(all_rows(scene.config).len() - 1);
}

/// Steps the selected setting's value, or goes to its text field.
pub fn change(scene: &mut Scene<'_, SettingsState>, steps: isize) {
    let row = &all_rows(scene.config)[scene.own.selected];
    match row.stepped(steps) {
        Some(intent) => scene.intents.push(intent),
        None => scene.state.focus.request_field(row.field()),
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, SettingsState>) {
    let tokens = scene.tokens;
    let ui = &mut region(ui, "Settings", reading_column(ui.available_rect_before_wrap()));
    let mut head = Line::next(ui, 2.0 * ROW, tokens);
    let button = Button::new("Edit the file", ButtonStyle::Outlined).with_icon(Icon::FileCode);
    if head.right().add(button).on_hover_text("Keys, presets, rules and providers are set there").clicked() {
        scene.act(Action::SettingsFile);
    }
    head.left().space(PADDING).text("Settings", tokens.heading_at(1));
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        let mut index = 0;
        for (title, rows) in sections(scene.config) {
            Line::next(ui, ROW + GAP, tokens).space(PADDING).label(title, tokens.label());
            for row in rows {
                ui.push_id(index, |ui| show_row(ui, scene, &row, index));
                index += 1;
            }
        }
    });
}

fn show_row(ui: &mut Ui, scene: &mut Scene<'_, SettingsState>, row: &Row, index: usize) {
    let tokens = scene.tokens;
    let rect = Line::next(ui, ROW + PADDING, tokens).rect;
    if scene.own.selected == index
        && scene.state.focus.region() == Region::Agents
        && !scene.state.focus.uses_pointer()
    {
        outline(ui, rect, RADIUS, tokens.accent());
        scene.state.reveal.then(|| ui.scroll_to_rect(rect.expand(LINE), None));
    }
    let (left, right) = rect.shrink2(vec2(PADDING, 0.0)).split_left_right_at_fraction(0.55);
    Line::new(ui, left, tokens)
        .text(row.label, tokens.body().color(tokens.strong()))
        .text(row.help, tokens.small());
    let mut line = Line::new(ui, right, tokens);
    match &row.control {
        Control::Choice(current, all) => {
            for (place, (text, value)) in all.iter().enumerate().rev() {
                let label = format!("{}: {text}", row.label);
                if line.right().named_button(text, &label, ButtonStyle::tab(place == *current)).clicked() {
                    scene.intents.push(row.set(Some(value.clone())));
                }
            }
        }
        Control::Number { value, unit, .. } => {
            for (icon, verb, steps) in [(Icon::Plus, "Increase", 1), (Icon::Minus, "Decrease", -1)] {
                if line
                    .right()
                    .add(Button::icon(icon, &format!("{verb} {}", row.label.to_lowercase())))
                    .clicked()
                {
                    scene.intents.extend(row.stepped(steps));
                }
            }
            line.label(&format!("{value}{unit}"), tokens.title());
        }
        Control::Text { value, hint } => {
            let place = Rect::from_center_size(right.center(), vec2(right.width(), ROW));
            let draft = scene.own.draft.take_if(|(edited, _)| *edited == index);
            let mut text = draft.map_or(value.clone(), |(_, text)| text);
            let field = Field { id: row.field(), label: row.label, hint, style: tokens.code(), rows: 0 };
            let ui = &mut ui.new_child(UiBuilder::new().max_rect(place));
            let edited = field.show(ui, tokens, &mut text, scene.state.focus.requested_field());
            if edited.has_focus && !edited.submitted {
                scene.own.selected = index;
                scene.own.draft.get_or_insert((index, text));
            } else {
                edited.response.surrender_focus();
                if text != *value && !ui.input(|input| input.key_pressed(egui::Key::Escape)) {
                    scene.intents.push(row.set_text(&text));
                }
            }
        }
    }
}

/// Returns the text that was being edited when the page was left.
pub fn unsaved(scene: &mut Scene<'_, SettingsState>) -> Option<Intent> {
    let (index, text) = scene.own.draft.take()?;
    let row = &all_rows(scene.config)[index];
    let is_changed = matches!(&row.control, Control::Text { value, .. } if *value != text);
    is_changed.then(|| row.set_text(&text))
}

//! The dialog for a new task, or for changing one.

use bridgeview_api::Snapshot;
use bridgeview_api::requests::{AddTask, EditTask};
use bridgeview_store::{NewTask, ProjectId, Task, TaskChange, TaskId, TaskStatus};
use egui::text::{CCursor, CCursorRange};
use egui::{Id, Key, Modifiers, Sense, TextEdit, Ui};

use super::first_field;
use crate::features::Features;
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, PADDING, ROW, Tokens};
use crate::widgets::{Button, ButtonStyle, Field, Icon, Line, row, take_alt_key, take_key};

const MAX_SUGGESTIONS: usize = 4;

pub struct TaskForm {
    /// The task being edited, as it was when the form was opened.
    editing: Option<Task>,
    task: NewTask,
    labels: String,
    files: String,
    /// The search texts of the dependency field and the epic field.
    searches: [String; 2],
}

impl Default for TaskForm {
    fn default() -> Self {
        NewTask::default().into()
    }
}

impl From<NewTask> for TaskForm {
    fn from(mut task: NewTask) -> Self {
        // The default type is shown as the field's hint, so that another can be typed at once.
        if task.kind == NewTask::default().kind {
            task.kind.clear();
        }
        let labels = task.labels.join(", ");
        let files = task.files.join(", ");
        Self { editing: None, task, labels, files, searches: Default::default() }
    }
}

impl TaskForm {
    pub fn of(task: &Task) -> Self {
        Self { editing: Some(task.clone()), ..NewTask::from(task).into() }
    }

    /// Returns whether the form has unsaved changes to this task.
    pub fn has_edits_for(&self, id: &TaskId) -> bool {
        self.editing.as_ref().is_some_and(|task| task.id == *id && self.change(task) != TaskChange::default())
    }

    fn filled(&self) -> NewTask {
        let labels =
            self.labels.split(',').map(str::trim).filter(|label| !label.is_empty()).map(Into::into).collect();
        let kind =
            if self.task.kind.trim().is_empty() { NewTask::default().kind } else { self.task.kind.clone() };
        NewTask { kind, labels, files: bridgeview_store::files::split(&self.files), ..self.task.clone() }
    }

    fn change(&self, before: &Task) -> TaskChange {
        TaskChange::between(&Self::of(before).filled(), &self.filled())
    }
}

struct Fields<'a> {
    tokens: Tokens,
    to_focus: &'a mut Option<Id>,
    snapshot: &'a Snapshot,
    project: &'a ProjectId,
    is_submitted: bool,
}

fn select_all(ui: &Ui, field: Id, text: &str) {
    let mut state = TextEdit::load_state(ui.ctx(), field).unwrap_or_default();
    state.cursor.set_char_range(Some(CCursorRange::two(CCursor::new(0), CCursor::new(text.chars().count()))));
    state.store(ui.ctx(), field);
}

impl Fields<'_> {
    /// Returns whether Enter was pressed in the field.
    fn edit(&mut self, ui: &mut Ui, label: &str, hint: &str, rows: usize, text: &mut String) -> bool {
        let id = if label == "Title" { first_field() } else { Id::unique(("task", label)) };
        let edited = Field { id, label, hint, style: self.tokens.body(), rows }.show(
            ui,
            self.tokens,
            text,
            self.to_focus,
        );
        if edited.response.gained_focus() {
            edited.response.scroll_to_me(None);
            // A task has one type, so what is typed after Tab replaces it.
            if label == "Type" && !edited.response.is_pointer_button_down_on() && !edited.response.clicked() {
                select_all(ui, id, text);
            }
        }
        edited.submitted
    }

    fn text(&mut self, ui: &mut Ui, label: &str, hint: &str, rows: usize, text: &mut String) {
        self.is_submitted |= self.edit(ui, label, hint, rows, text);
    }

    /// A search field for other tasks, and the chosen tasks, each with a button that removes it.
    fn links(
        &mut self,
        ui: &mut Ui,
        [label, hint, verb]: [&str; 3],
        search: &mut String,
        ids: &mut Vec<TaskId>,
        own: Option<&Task>,
    ) {
        let tokens = self.tokens;
        ui.add_space(GAP);
        let before = search.clone();
        let top = ui.cursor().min;
        let entered = self.edit(ui, label, hint, 0, search);
        let wanted = search.trim().to_lowercase();
        if *search != before {
            // Scroll to the field and the suggestions below it.
            ui.scroll_to_rect(
                egui::Rect::from_min_size(top, egui::vec2(ROW, (MAX_SUGGESTIONS + 1) as f32 * ROW)),
                None,
            );
        }
        self.is_submitted |= entered && wanted.is_empty();
        let candidates = self.snapshot.tasks.iter().take_while(|_| !wanted.is_empty()).filter(|other| {
            let is_new = !ids.contains(&other.id) && own.is_none_or(|own| own.id != other.id);
            other.status != TaskStatus::Closed
                && other.project == *self.project
                && is_new
                && [other.id.as_str(), &other.title].iter().any(|text| text.to_lowercase().contains(&wanted))
        });
        let mut candidates = Vec::from_iter(candidates);
        candidates.sort_by_key(|other| !other.id.eq_ignore_ascii_case(&wanted));
        if candidates.is_empty() && !wanted.is_empty() {
            Line::next(ui, ROW, tokens).space(GAP).label("No open task matches", tokens.small());
        }
        for (index, other) in candidates.into_iter().take(MAX_SUGGESTIONS).enumerate() {
            let (response, mut line) =
                row(ui, tokens, ui.scope_id().with((label, &other.id)), Sense::CLICK, index == 0, || {
                    format!("{verb} {}", other.title)
                });
            line.priority(other.priority).text(&other.title, tokens.body()).text(&other.id, tokens.small());
            if response.clicked() || (entered && index == 0) {
                ids.push(other.id.clone());
                search.clear();
            }
        }
        if ui.memory(|memory| memory.has_focus(Id::unique(("task", label))))
            && search.is_empty()
            && take_key(ui, Key::Delete, Modifiers::SHIFT)
        {
            ids.pop();
        }
        ids.retain(|id| {
            let title = self.snapshot.task(id).map_or(id.as_str(), |other| &other.title);
            let mut line = Line::next(ui, ROW, tokens);
            let remove =
                line.right().add(Button::icon(Icon::X, &format!("Do not {} {title}", verb.to_lowercase())));
            line.left().text(label, tokens.small()).text(title, tokens.body());
            !remove.on_hover_text("Shift+Delete in the empty field takes the last one out").clicked()
        });
    }
}

/// Returns whether the dialog should close.
pub(super) fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>, is_edit: bool) -> bool {
    let tokens = scene.tokens;
    let snapshot = scene.snapshot;
    let target = scene.state.target().project;
    let form = if is_edit { &mut scene.own.dialogs.task_edit } else { &mut scene.own.dialogs.task_form };
    let TaskForm { editing, task, labels, files, searches: [after, epic] } = form;
    let project = editing.as_ref().map_or(target, |task| task.project.clone());
    let mut fields = Fields {
        tokens,
        to_focus: scene.state.focus.requested_field(),
        snapshot,
        project: &project,
        is_submitted: false,
    };
    for (priority, key) in (0..).zip([Key::Num0, Key::Num1, Key::Num2, Key::Num3, Key::Num4]) {
        if take_alt_key(ui, key) {
            task.priority = priority;
        }
    }

    let title = editing.as_ref().map_or("New task".into(), |task| format!("Edit {}", task.id));
    Line::next(ui, ROW, tokens)
        .label(&title, tokens.name())
        .text(&format!("in {}", snapshot.project_name(&project)), tokens.small());
    ui.add_space(GAP);
    let height = ui.content_rect().height() * 0.66;
    egui::ScrollArea::vertical().max_height(height).min_scrolled_height(height).show(ui, |ui| {
        fields.text(ui, "Title", "What needs doing?", 0, &mut task.title);
        ui.add_space(GAP);
        fields.text(
            ui,
            "Description",
            "Details for the agent. Shift+Enter makes a new line",
            4,
            task.description.get_or_insert_default(),
        );
        fields.links(
            ui,
            ["Waits for", "Waits for another task? Search for it", "Wait for"],
            after,
            &mut task.after,
            editing.as_ref(),
        );
        let mut parents = Vec::from_iter(task.parent.take());
        fields.links(
            ui,
            ["Part of", "Part of an epic? Search for it", "Put it in"],
            epic,
            &mut parents,
            editing.as_ref(),
        );
        task.parent = parents.pop();
        ui.add_space(GAP);
        ui.columns(3, |columns| {
            let texts = [
                ("Type", "task, bug, epic…", &mut task.kind),
                ("Labels", "ui, api", labels),
                ("Files", "src/cart/**", files),
            ];
            for (ui, (label, hint, text)) in columns.iter_mut().zip(texts) {
                Line::next(ui, ROW - GAP, tokens).text(label, tokens.label());
                fields.text(ui, label, hint, 0, text);
            }
        });
    });
    ui.add_space(PADDING);

    let mut footer = Line::next(ui, ROW, tokens);
    let is_submitted =
        footer.right().button(if is_edit { "Save" } else { "Add task" }, ButtonStyle::Primary).clicked()
            || fields.is_submitted;
    let cancelled = footer.button(if is_edit { "Cancel" } else { "Close" }, ButtonStyle::Quiet).clicked();
    for priority in 0..=4 {
        let button_style = if priority == task.priority { ButtonStyle::Normal } else { ButtonStyle::Quiet };
        if footer
            .left()
            .named_button(&format!("P{priority}"), &format!("Priority {priority}"), button_style)
            .clicked()
        {
            task.priority = priority;
        }
        footer.rect.min.x -= GAP;
    }
    footer.space(GAP).key("Alt+0…4");
    if cancelled && is_edit {
        *form = TaskForm::default();
    }
    if !is_submitted || form.task.title.trim().is_empty() {
        return cancelled;
    }
    if let Some(typed) = form.searches.iter().map(|search| search.trim()).find(|typed| !typed.is_empty()) {
        let text = format!("Pick a task for “{typed}”, or empty that field");
        scene.state.toast(text, false);
        return false;
    }
    // An edit stays in the form until it is accepted, so that a rejected edit can be corrected.
    scene.intents.push(Intent::Command(match &form.editing {
        Some(before) => EditTask { task: before.id.clone(), change: form.change(before) }.into(),
        None => AddTask { project, task: std::mem::take(form).filled() }.into(),
    }));
    true
}

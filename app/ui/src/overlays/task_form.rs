//! The dialog for a new task.

use bridgeview_fleet::protocol::Command;
use bridgeview_store::{NewTask, TaskStatus};
use egui::{Id, Key, Modifiers, Sense, Ui};

use super::first_field;
use crate::state::Scene;
use crate::tokens::{GAP, PADDING, ROW};
use crate::widgets::{Field, Line, Look, row, take_key};

const SUGGESTIONS: usize = 4;

#[derive(Default)]
pub struct TaskForm {
    task: NewTask,
    search: String,
}

impl From<NewTask> for TaskForm {
    fn from(task: NewTask) -> Self {
        Self { task, search: String::new() }
    }
}

/// Returns whether it is done.
pub(super) fn show(ui: &mut Ui, scene: &mut Scene<'_>) -> bool {
    let (tokens, snapshot, project) = (scene.tokens, scene.snapshot, scene.state.target().project);
    let (TaskForm { task, search }, to_focus) = (&mut scene.state.task_form, &mut scene.state.field_to_focus);
    let field = |id: Id, label: &'static str, hint: &'static str, rows: usize| Field {
        id,
        label,
        hint,
        ink: tokens.body(),
        rows,
    };
    for (priority, key) in (0..).zip([Key::Num0, Key::Num1, Key::Num2, Key::Num3, Key::Num4]) {
        if take_key(ui, key, Modifiers::ALT) {
            task.priority = priority;
            ui.input_mut(|input| input.events.retain(|event| !matches!(event, egui::Event::Text(_))));
        }
    }

    Line::next(ui, ROW, tokens)
        .label("New task", tokens.name())
        .text(&format!("in {}", snapshot.project_name(&project)), tokens.small());
    ui.add_space(GAP);
    let mut submitted = field(first_field(), "Title", "What needs doing?", 0)
        .show(ui, tokens, &mut task.title, to_focus)
        .submitted;
    ui.add_space(GAP);
    let description = field(
        Id::unique("task description"),
        "Description",
        "Details for the agent. Shift+Enter makes a new line",
        4,
    );
    egui::ScrollArea::vertical().max_height(ROW * 9.0).show(ui, |ui| {
        submitted |=
            description.show(ui, tokens, task.description.get_or_insert_default(), to_focus).submitted;
    });
    ui.add_space(GAP);

    let searched =
        field(Id::unique("task waits for"), "Waits for", "Waits for another task? Search for it", 0)
            .show(ui, tokens, search, to_focus);
    let wanted = search.trim().to_lowercase();
    let candidates = snapshot.tasks.iter().filter(|other| {
        let is_open =
            other.status != TaskStatus::Closed && other.project == project && !task.after.contains(&other.id);
        !wanted.is_empty() && is_open && (other.id == wanted || other.title.to_lowercase().contains(&wanted))
    });
    submitted |= searched.submitted && wanted.is_empty();
    for (index, other) in candidates.take(SUGGESTIONS).collect::<Vec<_>>().into_iter().enumerate() {
        let (response, mut line) =
            row(ui, tokens, ui.scope_id().with(&other.id), Sense::CLICK, index == 0, || {
                format!("Wait for {}", other.title)
            });
        line.priority(other.priority).text(&other.title, tokens.body()).text(&other.id, tokens.small());
        if response.clicked() || (searched.submitted && index == 0) {
            task.after.push(other.id.clone());
            search.clear();
        }
    }
    task.after.retain(|id| {
        let title = snapshot.task(id).map_or(id, |other| &other.title);
        let mut line = Line::next(ui, ROW, tokens);
        let removed =
            line.right().named_button("×", &format!("Do not wait for {title}"), Look::Small).clicked();
        line.left().text("After", tokens.small()).text(title, tokens.body());
        !removed
    });
    ui.add_space(PADDING);

    let mut footer = Line::next(ui, ROW, tokens);
    submitted |= footer.right().button("Add task", Look::Primary).clicked();
    let cancelled = footer.button("Cancel", Look::Quiet).clicked();
    for priority in 0..=4 {
        let look = if priority == task.priority { Look::Normal } else { Look::Quiet };
        if footer
            .left()
            .named_button(&format!("P{priority}"), &format!("Priority {priority}"), look)
            .clicked()
        {
            task.priority = priority;
        }
        footer.rect.min.x -= GAP;
    }
    footer.space(GAP).key("Alt+0…4");
    if !submitted || task.title.trim().is_empty() {
        return cancelled;
    }
    let task = std::mem::take(&mut scene.state.task_form).task;
    scene.command(Command::AddTask { project, task });
    true
}

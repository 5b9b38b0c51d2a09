//! The menus of the workflow: auto mode, trust, imports and worktrees.

use bridgeview_api::Command;
use bridgeview_api::requests::{RemoveWorktree, SetAuto, Trust};
use bridgeview_git::{RemovalPreview, TRASH_RETENTION_DAYS};
use bridgeview_store::import::Report;
use bridgeview_store::{Auto, Project, Task};

use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker};
use crate::features::dialogs::sheet::Sheet;
use crate::features::wording::count;
use crate::scene::{Intent, Scene};

const AUTO_COUNTS: [u32; 6] = [1, 2, 3, 4, 6, 8];

pub fn auto(scene: &mut Scene<'_, Features>, epic: Option<&Task>) {
    let path = epic.map_or_else(|| scene.state.target().project, |epic| epic.project.clone());
    let running = scene.snapshot.project(&path).and_then(|project| project.auto.clone());
    let set = |auto: Option<Auto>| Intent::Command(SetAuto { project: path.clone(), auto }.into());
    let base = Auto { failures: 0, halted: None, paused: None, ..running.clone().unwrap_or_default() };
    let base = Auto { epic: epic.map(|epic| epic.id.clone()).or(base.epic), ..base };
    let keep = |number: u32| {
        Item::new(
            format!("Keep {} at work", count(number as usize, "agent", "agents")),
            if base.count == number { "now" } else { "" },
            set(Some(Auto { count: number, ..base.clone() })),
        )
    };
    let off = running.as_ref().map(|_| Item::new("Turn it off", "running agents go on", set(None)));
    let others = scene.snapshot.projects.iter().filter(|other| other.path != path && other.auto.is_some());
    let off_elsewhere = others.map(|other| {
        let command = Command::from(SetAuto { project: other.path.clone(), auto: None });
        Item::new(format!("Turn it off in {}", other.name), "", Intent::Command(command))
    });
    let widen = running.as_ref().filter(|auto| auto.epic.is_some()).map(|auto| {
        Item::new(
            "Take tasks outside the epic too",
            "",
            set(Some(Auto { epic: None, count: auto.count, ..base.clone() })),
        )
    });
    let items = off.into_iter().chain(AUTO_COUNTS.map(keep)).chain(widen).chain(off_elsewhere).collect();
    let scope = base.epic.as_ref().map_or_else(|| scene.snapshot.project_name(&path), ToString::to_string);
    let note = Some(format!(
        "Starts an agent on each of the most urgent ready tasks of {scope}, also with the window closed. An agent in review counts as at work."
    ));
    Picker { note, needs_enter: true, ..Picker::new("Auto mode", items) }.at_pointer(scene, None).open(scene);
}

pub fn trust(scene: &mut Scene<'_, Features>, project: &Project) {
    let command = Command::from(Trust { project: project.path.clone(), text: project.untrusted.clone() });
    let sheet = Sheet {
        title: format!("Trust the workflow of {}?", project.name),
        note: "This is in its .bridgeview/config.toml. Its commands would run as you. Any change to it asks again.".into(),
        text: project.untrusted.clone().unwrap_or_default(),
        consent: Some(("Trust", vec![command])),
        ..Sheet::default()
    };
    sheet.open(scene);
}

pub fn imported(scene: &mut Scene<'_, Features>, report: Report, can_open: bool) {
    let text = [&report.skipped[..], &report.warnings].concat().join("\n");
    match (text.is_empty(), can_open) {
        (false, true) => Sheet {
            title: "Imported, with omissions".into(),
            note: report.summary(),
            text,
            ..Sheet::default()
        }
        .open(scene),
        (false, false) => {
            scene.state.toast(format!("{} Import it again to see what was left out.", report.summary()), true)
        }
        (true, _) => scene.state.toast(report.summary(), false),
    }
}

pub fn worktrees(scene: &mut Scene<'_, Features>, all: Vec<RemovalPreview>) {
    if all.is_empty() {
        return scene.state.toast(format!("No agent of {} has a worktree", scene.target_name()), false);
    }
    let merged: Vec<_> = all.iter().filter(|preview| preview.is_safe_to_remove()).cloned().collect();
    let sweep = Item::new(
        "Remove the merged ones…",
        merged.len().to_string(),
        (!merged.is_empty()).then_some(Intent::RemoveWorktrees(merged)),
    );
    let each = all.into_iter().map(|preview| {
        Item::new(
            format!("Remove the worktree of {}…", preview.agent),
            format!("{} · {}", preview.status_label(), preview.worktree.branch),
            (!preview.in_use).then(|| Intent::RemoveWorktrees(vec![preview])),
        )
    });
    let stay = Item::new("Cancel", "", Intent::Nothing);
    let title = format!("Worktrees of {}", scene.target_name());
    let note = Some("One is in use while its agent runs or holds a task.".into());
    Picker { note, ..Picker::new(title, [stay, sweep].into_iter().chain(each).collect()) }.open(scene);
}

pub fn confirm_removal(scene: &mut Scene<'_, Features>, all: Vec<RemovalPreview>) {
    let describe = |preview: &RemovalPreview| {
        let lines = Some(preview.lines())
            .filter(|lines| !lines.is_empty())
            .unwrap_or(vec!["Nothing would be lost".into()]);
        format!("{}\n  {}\n", preview.worktree.path, lines.join("\n  "))
    };
    let sheet = Sheet {
        title: format!("Remove {}?", count(all.len(), "worktree", "worktrees")),
        note: format!(
            "The last state of each stays under refs/bridgeview/recovery, and its ignored files are kept for {TRASH_RETENTION_DAYS} days, except folders listed as deleted."
        ),
        text: all.iter().map(describe).collect(),
        consent: Some(("Remove", all.into_iter().map(|preview| RemoveWorktree { preview }.into()).collect())),
        ..Sheet::default()
    };
    sheet.open(scene);
}

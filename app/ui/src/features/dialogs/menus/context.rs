//! Pickers for history, handoffs, context and memory.

use bridgeview_api::Command;
use bridgeview_api::config::Launcher;
use bridgeview_api::payloads::Note;
use bridgeview_api::requests::{CancelRun, Continue, ResumeSession, Spawn};
use bridgeview_store::{Agent, Run};

use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker};
use crate::features::dialogs::sheet::Sheet;
use crate::scene::{Intent, Period, Scene};

pub(super) fn searches(typed: &str) -> Vec<Item> {
    vec![
        Item::new(format!("Search the memory for “{typed}”"), "", Intent::SearchMemory(typed.into())),
        Item::new(format!("Search the history for “{typed}”"), "", Intent::SearchHistory(typed.into())),
    ]
}

/// Returns the launchers that accept a prompt and need no command to be typed first.
fn prompt_launchers(scene: &Scene<'_, Features>) -> impl Iterator<Item = Launcher> {
    let is_complete = |launcher: &Launcher| !launcher.lacks_command();
    scene
        .config
        .launchers()
        .into_iter()
        .filter(move |launcher| launcher.takes_prompts && is_complete(launcher))
}

pub fn kinds(scene: &mut Scene<'_, Features>, title: &str, spawn: &Spawn) {
    let item = |Launcher { kind, arguments, preset, label, .. }| {
        Item::new(
            format!("New {label} agent"),
            "",
            Intent::Command(Command::Spawn(Spawn { kind, arguments, preset, count: 1, ..spawn.clone() })),
        )
    };
    Picker::new(title, prompt_launchers(scene).map(item).collect()).open(scene);
}

pub fn continue_in(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let item = |Launcher { kind, arguments, preset, label, .. }| {
        let hint = if kind == agent.kind { "a fresh session" } else { "" };
        Item::new(
            format!("Continue in {label}"),
            hint,
            Intent::Command(Continue { agent: (&agent.id).into(), kind, arguments, preset }.into()),
        )
    };
    let mut launchers = Vec::from_iter(prompt_launchers(scene));
    launchers.sort_by_key(|launcher| launcher.kind == agent.kind);
    let preview =
        Item::new("Read the handoff first…", "for a new agent", Intent::Handoff(vec![(&agent.id).into()]));
    let note = match agent.takes_prompts {
        true => {
            "This session ends and stays in the history. The next one starts with a handoff, and keeps the task and the files."
        }
        false => "A new agent starts in its folder, with a handoff.",
    };
    let items = launchers.into_iter().map(item).chain([preview]).collect();
    Picker {
        note: Some(note.into()),
        needs_enter: true,
        ..Picker::new(format!("Continue {} with", agent.name), items)
    }
    .open(scene);
}

pub fn periods(scene: &mut Scene<'_, Features>) {
    let item = |period: Period| Item::new(period.label(), "", Intent::Period(period));
    Picker::new("Last active", Period::ALL.map(item).into()).at_pointer(scene, None).open(scene);
}

pub fn notes(scene: &mut Scene<'_, Features>, typed: &str, notes: Vec<Note>) {
    let project = scene.target_name();
    if notes.is_empty() {
        let lack = if typed.trim().is_empty() { "no notes yet" } else { "no note with those words" };
        return scene.state.toast(format!("The memory of {project} has {lack}"), false);
    }
    let item = |note: Note| {
        Item::new(
            note.title.clone(),
            format!("{} · {}", note.source, note.snippet.as_deref().unwrap_or_default()),
            Intent::ShowNote(note.into()),
        )
    };
    Picker::new(format!("Notes of {project}"), notes.into_iter().map(item).collect()).open(scene);
}

pub fn note(scene: &mut Scene<'_, Features>, Note { title, path, text, .. }: Note) {
    Sheet { title, note: path, text, is_markdown: true, ..Sheet::default() }.open(scene);
}

pub fn folder_gone(scene: &mut Scene<'_, Features>, wanted: ResumeSession, folder: Option<String>) {
    let own = scene
        .own
        .history
        .session(&wanted.session)
        .and_then(|session| scene.snapshot.project(session.project.as_ref()?));
    let mut others =
        own.map(|project| project.path.to_string()).into_iter().chain([scene.state.target().folder]);
    let there = others.find(|other| Some(other) != folder.as_ref()).map(|other| {
        let command = Command::ResumeSession(ResumeSession { folder: Some(other.clone()), ..wanted.clone() });
        Item::new("Resume it in", other, Intent::Command(command))
    });
    let elsewhere = Item::new("Resume it in another folder…", "", Intent::ResumeElsewhere(wanted));
    let items = there.into_iter().chain([elsewhere]).collect();
    let title = if folder.is_some() {
        "The session’s folder is gone"
    } else {
        "The session’s folder is not known"
    };
    Picker { note: folder, ..Picker::new(title, items) }.open(scene);
}

pub fn live_elsewhere(scene: &mut Scene<'_, Features>, wanted: ResumeSession, agent: &Agent) {
    let items = vec![
        Item::new("Cancel", "", Intent::Nothing),
        Item::new("Hand it off to a new agent…", "", Intent::Handoff(vec![wanted.session.clone()])),
        Item::new(
            "Resume it here too",
            "",
            Intent::Command(Command::ResumeSession(ResumeSession { is_forced: true, ..wanted })),
        ),
    ];
    let note =
        Some(format!("It is open in {} as {}. Two CLIs would both write to it.", agent.cwd, agent.name));
    Picker { note, ..Picker::new("This session is live in another terminal", items) }.open(scene);
}

pub fn confirm_cancel(scene: &mut Scene<'_, Features>, run: &Run) {
    let cancel = Command::from(CancelRun { project: run.project.clone(), id: run.id.clone() });
    Picker { note: Some(run.prompt.clone()), ..super::confirm_end("Cancel", "this run", "", vec![cancel]) }
        .open(scene);
}

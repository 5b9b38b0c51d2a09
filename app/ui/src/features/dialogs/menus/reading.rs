//! Dialogs that show, in full and scrollable by keyboard, texts that a view may have no room for.

use bridgeview_store::{Agent, Task, TaskId};

use crate::features::Features;
use crate::features::dialogs::sheet::Sheet;
use crate::features::wording::summary_and_reply;
use crate::scene::Scene;

fn open(
    scene: &mut Scene<'_, Features>,
    title: String,
    note: String,
    parts: impl IntoIterator<Item = String>,
) {
    let text = Vec::from_iter(parts.into_iter().filter(|part| !part.trim().is_empty())).join("\n\n");
    let text = if text.is_empty() { "There is nothing more to read.".into() } else { text };
    Sheet { title, note, text, is_markdown: true, ..Sheet::default() }.open(scene);
}

pub fn read_summary(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let merged = agent.completion.as_ref().and_then(|completion| completion.outcome.as_deref());
    let outcome = agent.failure().or(merged).or(agent.assessment.as_ref().map(|trial| &*trial.output));
    let findings = agent.findings().into_iter().map(|finding| {
        finding.items.iter().fold(format!("- {}", finding.text), |text, item| format!("{text}\n  - `{item}`"))
    });
    let hints = agent.hints.look_first.iter().map(|hint| format!("- Look first: {hint}"));
    let clashes = agent.overlaps.iter().filter_map(|other| {
        Some(format!(
            "Result with {}:\n\n    {}",
            other.agent,
            other.output.as_ref()?.replace('\n', "\n    ")
        ))
    });
    let parts = summary_and_reply(agent)
        .into_iter()
        .chain([Vec::from_iter(hints.chain(findings)).join("\n")])
        .chain(clashes)
        .chain(outcome.map(|output| format!("Result:\n\n    {}", output.trim_end().replace('\n', "\n    "))));
    open(scene, agent.name.clone(), "Full summary".into(), parts);
}

pub fn read_task(scene: &mut Scene<'_, Features>, task: &Task) {
    let snapshot = scene.snapshot;
    let list = |title: &str, lines: Vec<String>| {
        (!lines.is_empty()).then(|| format!("### {title}\n- {}", lines.join("\n- ")))
    };
    let related = |title: &str, ids: &[TaskId]| {
        let line = |other: &Task| format!("{} {} ({})", other.id, other.title, other.status);
        list(title, ids.iter().filter_map(|id| snapshot.task(id)).map(line).collect())
    };
    let comments =
        task.comments.iter().map(|it| format!("{}: {}", it.author.as_deref().unwrap_or("You"), it.text));
    let parts = [
        task.description.clone(),
        list("Files", task.files.iter().map(|glob| format!("`{glob}`")).collect()),
        related("Part of", task.parent.as_slice()),
        related("After", &task.after),
        related("Children", &task.children),
    ];
    open(scene, task.id.qualified(), task.title.clone(), parts.into_iter().flatten().chain(comments));
}

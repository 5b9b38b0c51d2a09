//! The one editor for prompts: it starts an agent or a run, adds a task, or sends a follow-up.

mod choices;
mod editor;
mod source;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

use bridgeview_api::payloads::LaunchOptions;
use bridgeview_api::requests::{
    AddTask, GetLaunchOptions, SaveAttachment, SendPrompt, SendSlashCommand, Spawn, StartRun,
};
use bridgeview_api::{Command, Location};
use bridgeview_store::{AgentId, NewTask, TaskId};

use self::choices::{Choices, WORKPLACE_MENU};
use self::editor::Editor;
use self::source::Source;
pub use self::source::take_items;
pub(super) use self::view::show;
use super::Dialog;
use super::picker::Picker;
use crate::features::Features;
use crate::scene::{ComposerChoice, Scene, Workplace};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Purpose {
    #[default]
    NewAgent,
    /// A new agent for a task that exists. The text is sent after the task.
    Task(TaskId),
    Run,
    FollowUp(Vec<AgentId>),
}

#[derive(Default)]
struct Draft {
    text: String,
    /// The name of each attached file, and its path on the project's machine.
    attachments: Vec<(String, String)>,
    /// The project whose machine has the attachments.
    attached_for: Option<bridgeview_store::ProjectId>,
}

#[derive(Default)]
pub struct Composer {
    purpose: Purpose,
    /// Drafts are kept while the composer is closed, so that nothing typed is lost.
    drafts: HashMap<Purpose, Draft>,
    editor: Editor,
    source: Option<Source>,
    options: Option<(Location, Arc<LaunchOptions>)>,
    /// The number of attachments that are being stored.
    pub uploads: usize,
    /// The recall is the context this once, whatever was chosen last.
    pub adds_recall: bool,
}

impl Draft {
    /// Claude Code attaches a mentioned file by itself. The other CLIs read it with a tool.
    fn prompt(&self) -> String {
        let mentions = self.attachments.iter().map(|(_, path)| match path.contains(' ') {
            true => format!("\nAttached: @\"{path}\""),
            false => format!("\nAttached: @{path}"),
        });
        format!("{}\n{}", self.text.trim(), String::from_iter(mentions)).trim().into()
    }
}

fn prompt_of(task: &NewTask) -> &str {
    task.description.as_ref().unwrap_or(&task.title)
}

/// Returns the purpose and the text of the draft that the command was made from.
fn draft_of(command: &Command) -> Option<(Purpose, &str)> {
    let follow_up = |agent: &bridgeview_store::AgentRef| {
        Purpose::FollowUp(vec![AgentId::from(agent.as_str()).on(agent.host())])
    };
    Some(match command {
        Command::Spawn(Spawn { new_task: Some(NewTask { source: Some(_), .. }), prompt, .. }) => {
            (Purpose::NewAgent, prompt.as_deref()?)
        }
        Command::Spawn(Spawn { new_task: Some(task), .. }) => (Purpose::NewAgent, prompt_of(task)),
        Command::Spawn(Spawn { task: Some(task), prompt: Some(text), .. }) => {
            (Purpose::Task(task.clone()), text)
        }
        Command::StartRun(run) => (Purpose::Run, &run.prompt),
        Command::SendPrompt(SendPrompt { agent, text })
        | Command::SendSlashCommand(SendSlashCommand { agent, text }) => (follow_up(agent), text),
        _ => return None,
    })
}

impl Composer {
    /// Puts the text of a command that was not carried out back into its draft, and returns that draft's purpose.
    pub fn restore(&mut self, command: &Command) -> Option<Purpose> {
        let (purpose, text) = draft_of(command)?;
        let draft = &mut self.drafts.entry(purpose.clone()).or_default().text;
        if !draft.contains(text) {
            *draft = format!("{text}\n\n{draft}").trim_end().into();
        }
        Some(purpose)
    }

    /// Call this when a command is sent again whose text was restored.
    pub fn forget(&mut self, command: &Command) {
        if let Some((purpose, text)) = draft_of(command) {
            self.drafts.retain(|other, draft| *other != purpose || draft.text != text);
        }
    }

    pub fn take_attachment(&mut self, request: SaveAttachment, path: String) {
        self.uploads = self.uploads.saturating_sub(1);
        let draft = self.draft();
        draft.attached_for = Some(request.project);
        draft.attachments.retain(|(_, other)| *other != path);
        draft.attachments.push((request.name, path));
    }

    fn draft(&mut self) -> &mut Draft {
        self.drafts.entry(self.purpose.clone()).or_default()
    }

    fn options_for(&self, location: &Location) -> Option<Arc<LaunchOptions>> {
        self.options.as_ref().filter(|(known, _)| known == location).map(|(_, options)| options.clone())
    }
}

/// Where the prompt's agent works.
fn location(scene: &Scene<'_, Features>) -> Location {
    let target = scene.state.target();
    let other = match &scene.own.dialogs.composer.purpose {
        Purpose::FollowUp(agents) => agents
            .first()
            .and_then(|id| scene.snapshot.agent(id))
            .map(|agent| Location { project: agent.project.clone(), folder: agent.cwd.clone() }),
        Purpose::Task(task) => scene
            .snapshot
            .task(task)
            .filter(|task| task.project != target.project)
            .map(|task| Location::of_project(&task.project)),
        Purpose::NewAgent | Purpose::Run => None,
    };
    other.unwrap_or(target)
}

pub fn open(scene: &mut Scene<'_, Features>, purpose: Purpose) {
    let composer = &mut scene.own.dialogs.composer;
    composer.purpose = purpose;
    composer.editor = Editor::default();
    composer.adds_recall = false;
    composer.source = None;
    scene.command(GetLaunchOptions { location: location(scene) });
    Dialog::Composer.open(scene);
}

pub fn take_options(scene: &mut Scene<'_, Features>, of: Location, options: LaunchOptions) {
    scene.own.dialogs.composer.options = Some((of, options.into()));
    // The menu may have been opened before the branches were known.
    if let Some(Picker { anchor, query, .. }) =
        scene.own.dialogs.menu.take_if(|menu| menu.title == WORKPLACE_MENU)
    {
        let options = scene.own.dialogs.composer.options_for(&location(scene));
        let choices = Choices::of(scene, location(scene), options.as_deref(), false);
        Picker { anchor, query, ..choices.workplace_menu(scene.config.workflow.branch_prefix()) }
            .open_above(scene);
    }
}

/// Carries out what was picked in one of the composer's menus.
pub fn choose(scene: &mut Scene<'_, Features>, choice: ComposerChoice) {
    let location = location(scene);
    let options = scene.own.dialogs.composer.options_for(&location);
    match choice {
        ComposerChoice::Project(project) => {
            scene.state.layout.project.take_if(|picked| *picked != project);
            if scene.state.location.project != project {
                scene.state.location = Location::of_project(&project);
            }
            scene.command(GetLaunchOptions { location: scene.state.target() });
        }
        ComposerChoice::Source(item) => {
            scene.own.dialogs.composer.source = item.map(|item| Source::new(location.project, *item))
        }
        ComposerChoice::Send { as_command } => {
            send_follow_up(scene, as_command);
            scene.own.dialogs.open = None;
            scene.state.focus.request_field(None);
        }
        choice => {
            scene.own.dialogs.composer.adds_recall &= !matches!(choice, ComposerChoice::Context(_));
            let composer = &scene.own.dialogs.composer;
            let choices = Choices::of(scene, location, options.as_deref(), composer.purpose == Purpose::Run);
            choices.remember(&mut scene.state.layout.launch, choice);
        }
    }
}

fn take_prompt(scene: &mut Scene<'_, Features>) -> String {
    std::mem::take(scene.own.dialogs.composer.draft()).prompt()
}

fn send_follow_up(scene: &mut Scene<'_, Features>, as_command: bool) {
    let text = take_prompt(scene);
    let Purpose::FollowUp(agents) = scene.own.dialogs.composer.purpose.clone() else { return };
    for agent in agents.iter().map(Into::into) {
        let text = text.clone();
        match as_command {
            true => scene.command(SendSlashCommand { agent, text }),
            false => scene.command(SendPrompt { agent, text }),
        }
    }
}

fn add_to_backlog(scene: &mut Scene<'_, Features>) {
    let task = NewTask::from_prompt(&take_prompt(scene));
    scene.command(AddTask { project: location(scene).project, task });
}

fn start(scene: &mut Scene<'_, Features>, choices: &Choices<'_>) {
    let prompt = Some(take_prompt(scene)).filter(|prompt| !prompt.is_empty());
    let spawn = choices.spawn();
    match scene.own.dialogs.composer.purpose.clone() {
        Purpose::Run => {
            let Spawn { location, kind, arguments, .. } = spawn;
            scene.command(StartRun {
                location,
                kind,
                arguments,
                prompt: prompt.unwrap_or_default(),
                timeout: None,
            })
        }
        Purpose::Task(task) => scene.command(Spawn { task: Some(task), count: 1, prompt, ..spawn }),
        _ if let Some(source) = scene.own.dialogs.composer.source.take() => {
            let spawn = match source.is_pull_request() {
                true => Spawn { worktree: Some(true), base: None, branch: None, ..spawn },
                false => spawn,
            };
            scene.command(Spawn { new_task: Some(source.item.task), count: 1, prompt, ..spawn })
        }
        _ => scene.command(Spawn { new_task: prompt.as_deref().map(NewTask::from_prompt), ..spawn }),
    }
    // Several agents are the exception, and the next prompt must not start as many unnoticed.
    scene.state.layout.launch.count = 1;
    // A branch has one agent, so it is not offered for the next.
    if matches!(choices.workplace, Workplace::Branch(_)) {
        choices.remember(&mut scene.state.layout.launch, ComposerChoice::Workplace(Workplace::Worktree));
    }
}

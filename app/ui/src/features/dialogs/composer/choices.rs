//! The composer's choices for a new agent: their menus, and the request that they add up to.

use bridgeview_api::Location;
use bridgeview_api::config::Launcher;
use bridgeview_api::payloads::{Briefing, LaunchOptions};
use bridgeview_api::requests::Spawn;
use bridgeview_git::Branch;
use bridgeview_providers::{Description, PermissionMode};
use bridgeview_store::ContextMode;

use crate::actions::Action;
use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker, grouped};
use crate::scene::{ComposerChoice, Intent, LaunchChoices, Scene, Workplace};
use crate::widgets::Icon;

const CONTEXTS: [(Option<ContextMode>, &str, &str); 3] = [
    (None, "task", "the task, and notes that match it"),
    (Some(ContextMode::Curated), "recall", "also the handoff that was saved last"),
    (Some(ContextMode::Immersive), "immersive", "instructions, recall, memory and git state"),
];
pub const WORKPLACE_MENU: &str = "Where to work";
pub const MAX_COUNT: u32 = 9;

/// The remembered choices, reduced to those that are possible now.
pub struct Choices<'a> {
    pub location: Location,
    pub launcher: Launcher,
    pub provider: Description<'a>,
    pub model: Option<String>,
    pub mode: Option<PermissionMode>,
    pub workplace: Workplace,
    pub context: Option<ContextMode>,
    pub count: u32,
    /// None until the supervisor has answered.
    pub options: Option<&'a LaunchOptions>,
}

fn pick(label: impl Into<String>, hint: impl Into<String>, choice: ComposerChoice) -> Item {
    Item::new(label, hint, Intent::Compose(choice))
}

fn is_missing(options: Option<&LaunchOptions>, launcher: &Launcher) -> bool {
    // A preset may bring a command of its own.
    launcher.preset.is_none() && options.is_some_and(|options| options.missing_kinds.contains(&launcher.kind))
}

fn launchers<S>(scene: &Scene<'_, S>, is_run: bool) -> Vec<Launcher> {
    let mut launchers = scene.config.launchers();
    launchers.retain(|launcher| match is_run {
        true => launcher.preset.is_none() && scene.config.registry.get(&launcher.kind).runs().is_some(),
        false => launcher.takes_prompts && !launcher.lacks_command(),
    });
    launchers
}

impl<'a> Choices<'a> {
    pub fn of(
        scene: &Scene<'a, Features>,
        location: Location,
        options: Option<&'a LaunchOptions>,
        is_run: bool,
    ) -> Self {
        let last = &scene.state.layout.launch;
        let mut launchers = launchers(scene, is_run);
        let remembered = launchers.iter().position(|launcher| Some(&launcher.label) == last.agent.as_ref());
        let installed = || launchers.iter().position(|launcher| !is_missing(options, launcher));
        let launcher = launchers.swap_remove(remembered.or_else(installed).unwrap_or(0));
        let provider = scene.config.registry.describe(&launcher.kind);
        let has_branch = |name: &String| {
            options.is_none_or(|it| it.repository.branches.iter().any(|branch| branch.name == *name))
        };
        let workplace = match last.workplaces.get(&location.project.qualified()).cloned().unwrap_or_default()
        {
            Workplace::WorktreeFrom(name) | Workplace::Branch(name) if !has_branch(&name) => {
                Workplace::Worktree
            }
            workplace => workplace,
        };
        let cannot_have_worktree = options.is_some_and(|options| options.repository.current_branch.is_none());
        let workplace = match workplace {
            Workplace::Worktree if cannot_have_worktree => Workplace::Checkout,
            // Several agents would overwrite each other's files.
            Workplace::Checkout if last.count > 1 && !cannot_have_worktree => Workplace::Worktree,
            workplace => workplace,
        };
        let mode = provider
            .permission_modes
            .iter()
            .find(|mode| last.modes.get(&launcher.label).is_some_and(|it| it == mode.label));
        Self {
            model: last.models.get(&launcher.label).cloned().filter(|_| provider.takes_model()),
            mode: mode.copied().filter(|_| !is_run),
            count: if matches!(workplace, Workplace::Branch(_)) || scene.own.dialogs.composer.source.is_some()
            {
                1
            } else {
                last.count.clamp(1, MAX_COUNT)
            },
            context: last.context.or(scene.own.dialogs.composer.adds_recall.then_some(ContextMode::Curated)),
            location,
            launcher,
            provider,
            workplace,
            options,
        }
    }

    pub fn remember(&self, last: &mut LaunchChoices, choice: ComposerChoice) {
        let label = self.launcher.label.clone();
        match choice {
            ComposerChoice::Agent(agent) => last.agent = Some(agent),
            ComposerChoice::Model(Some(model)) => _ = last.models.insert(label, model),
            ComposerChoice::Model(None) => _ = last.models.remove(&label),
            ComposerChoice::Mode(Some(mode)) => _ = last.modes.insert(label, mode.into()),
            ComposerChoice::Mode(None) => _ = last.modes.remove(&label),
            ComposerChoice::Workplace(workplace) => {
                if workplace == Workplace::Checkout {
                    last.count = 1;
                }
                last.workplaces.insert(self.location.project.qualified(), workplace);
            }
            ComposerChoice::Context(context) => last.context = context,
            ComposerChoice::Count(count) => last.count = count,
            ComposerChoice::Project(_) | ComposerChoice::Source(_) | ComposerChoice::Send { .. } => {}
        }
    }

    pub fn is_missing(&self) -> bool {
        is_missing(self.options, &self.launcher)
    }

    /// What is picked here replaces the same option of a preset, since a CLI may refuse to get it twice.
    pub fn arguments(&self) -> Vec<String> {
        let model = self.model.iter().flat_map(|model| ["--model", model]);
        let picked = Vec::from_iter(model.chain(self.mode.iter().flat_map(|mode| mode.arguments).copied()));
        let mut arguments = self.launcher.arguments.clone();
        for option in picked.iter().filter(|word| word.starts_with("--")) {
            bridgeview_providers::take_option(&mut arguments, &[option], true);
        }
        arguments.into_iter().chain(picked.into_iter().map(Into::into)).collect()
    }

    pub fn spawn(&self) -> Spawn {
        let (worktree, base, branch) = match self.workplace.clone() {
            Workplace::Checkout => (Some(false), None, None),
            // Until it is known whether this is a repository, the supervisor decides.
            Workplace::Worktree => (self.options.is_some().then_some(true), None, None),
            Workplace::WorktreeFrom(base) => (Some(true), Some(base), None),
            Workplace::Branch(branch) => (Some(true), None, Some(branch)),
        };
        let is_repository = self.options.is_none_or(|options| !options.repository.branches.is_empty());
        Spawn {
            location: self.location.clone(),
            kind: self.launcher.kind.clone(),
            arguments: self.arguments(),
            preset: self.launcher.preset.clone(),
            count: self.count,
            worktree: worktree.filter(|_| is_repository),
            prefers_worktree: worktree.is_none(),
            base,
            branch,
            briefing: Briefing {
                mode: self.context,
                recall: self.context == Some(ContextMode::Curated),
                attached: None,
            },
            ..Spawn::default()
        }
    }

    pub fn workplace_label(&self) -> String {
        let repository = self.options.map(|options| &options.repository);
        match (&self.workplace, repository.and_then(|it| it.current_branch.as_ref())) {
            (Workplace::Worktree, None) => "New worktree".into(),
            (Workplace::Worktree, Some(base)) | (Workplace::WorktreeFrom(base), _) => {
                format!("New worktree from {base}")
            }
            (Workplace::Branch(branch), _) => format!("Branch {branch}"),
            (Workplace::Checkout, _) if repository.is_some_and(|it| it.branches.is_empty()) => {
                "In the folder".into()
            }
            (Workplace::Checkout, _) => "In your checkout".into(),
        }
    }

    pub fn context_label(&self) -> String {
        format!(
            "Context: {}",
            CONTEXTS.iter().find(|(mode, ..)| *mode == self.context).unwrap_or(&CONTEXTS[0]).1
        )
    }

    pub fn project_menu(&self, scene: &Scene<'_, Features>) -> Picker {
        let projects = scene.snapshot.projects.iter().filter(|project| !project.removed).map(|project| {
            let path = &project.path;
            pick(scene.snapshot.project_name(path), path.as_str(), ComposerChoice::Project(path.clone()))
                .checked_if(*path == self.location.project)
        });
        let hosts = scene.snapshot.hosts.iter().map(|host| {
            Item::new(
                format!("Open a folder on {}…", host.name),
                "",
                Intent::AskForFolder(Some(host.name.clone())),
            )
            .with_icon(Icon::Server)
        });
        let local =
            Item::new("Open a folder…", "", Intent::Action(Action::OpenFolder)).with_icon(Icon::FolderOpen);
        Picker::new("Project", grouped([projects.collect(), [local].into_iter().chain(hosts).collect()]))
            .searchable()
    }

    pub fn agent_menu(&self, scene: &Scene<'_, Features>, is_run: bool) -> Picker {
        let mut launchers = launchers(scene, is_run);
        launchers.sort_by_key(|launcher| is_missing(self.options, launcher));
        let agents = launchers.into_iter().map(|launcher| {
            let hint = if is_missing(self.options, &launcher) { "not installed" } else { "" };
            pick(&launcher.label, hint, ComposerChoice::Agent(launcher.label.clone()))
                .checked_if(launcher == self.launcher)
        });
        let others = scene
            .config
            .launchers()
            .into_iter()
            .filter(|it| !is_run && (!it.takes_prompts || it.lacks_command()));
        let others = others.map(|launcher| {
            let label = format!("{}{}", launcher.label, if launcher.lacks_command() { "…" } else { "" });
            Item::new(label, "", Intent::Start { launcher, count: 1, task: None }).with_icon(Icon::Terminal)
        });
        Picker::new("Agent", grouped([agents.collect(), others.collect()]))
    }

    /// Offers the CLI's own aliases and the models that its agents have used. Any other name can be typed.
    pub fn model_menu(&self, scene: &Scene<'_, Features>) -> Picker {
        let used = scene.snapshot.agents.iter().filter(|agent| agent.kind == self.launcher.kind);
        let used = used.filter_map(|agent| {
            Some(agent.arguments.windows(2).find(|pair| pair[0] == "--model")?[1].as_str())
        });
        let mut items =
            vec![pick("Default model", "", ComposerChoice::Model(None)).checked_if(self.model.is_none())];
        for model in self.provider.models.iter().copied().chain(self.model.as_deref()).chain(used) {
            if !items.iter().any(|item| item.label == model) {
                items.push(
                    pick(model, "", ComposerChoice::Model(Some(model.into())))
                        .checked_if(self.model.as_deref() == Some(model)),
                );
            }
        }
        let typed = |name: &str| {
            let item = pick(format!("Use “{name}”"), "", ComposerChoice::Model(Some(name.into())));
            Vec::from_iter((!name.starts_with('-')).then_some(item))
        };
        Picker { searches: Some(typed), ..Picker::new("Model", items) }.searchable()
    }

    pub fn mode_menu(&self) -> Picker {
        let default = pick("Default permissions", "from the CLI’s settings", ComposerChoice::Mode(None))
            .checked_if(self.mode.is_none());
        let modes = self.provider.permission_modes.iter().map(|mode| {
            pick(mode.label, mode.arguments.join(" "), ComposerChoice::Mode(Some(mode.label)))
                .checked_if(self.mode == Some(*mode))
        });
        Picker::new("Permissions", [default].into_iter().chain(modes).collect())
    }

    pub fn workplace_menu(&self, agents_prefix: &str) -> Picker {
        let item = |label: String, hint: &str, workplace: Workplace| {
            let is_current = workplace == self.workplace;
            pick(label, hint, ComposerChoice::Workplace(workplace)).checked_if(is_current)
        };
        let repository = self.options.map(|options| &options.repository);
        let current = repository.and_then(|it| it.current_branch.as_ref());
        let mut branches = Vec::from_iter(
            repository.into_iter().flat_map(|it| &it.branches).filter(|it| Some(&it.name) != current),
        );
        let is_agents =
            |branch: &&Branch| !agents_prefix.is_empty() && branch.name.starts_with(agents_prefix);
        let agents = Vec::from_iter(branches.extract_if(.., |branch| is_agents(branch)));
        let usual = current.map(|base| item(format!("New worktree from {base}"), "", Workplace::Worktree));
        let checkout = item("In your checkout".into(), "shares your files", Workplace::Checkout);
        let base = |it: &&Branch| {
            item(format!("New worktree from {}", it.name), "", Workplace::WorktreeFrom(it.name.clone()))
        };
        let existing = |it: &&Branch| {
            (!it.is_checked_out).then(|| {
                item(format!("Branch {}", it.name), "commits go on it", Workplace::Branch(it.name.clone()))
            })
        };
        let groups = [
            usual.into_iter().chain([checkout]).collect(),
            branches.iter().map(base).collect(),
            branches.iter().filter_map(existing).collect(),
            agents.iter().map(base).chain(agents.iter().filter_map(existing)).collect(),
        ];
        Picker::new(WORKPLACE_MENU, grouped(groups)).searchable()
    }

    pub fn context_menu(&self) -> Picker {
        let item = |(mode, name, hint): (_, &str, &str)| {
            pick(crate::features::wording::capitalized(name), hint, ComposerChoice::Context(mode))
                .checked_if(mode == self.context)
        };
        Picker::new("Context", CONTEXTS.map(item).into())
    }

    pub fn count_menu(&self) -> Picker {
        let item = |count: u32| Item {
            key: format!("Alt+{count}"),
            ..pick(format!("× {count}"), "", ComposerChoice::Count(count)).checked_if(count == self.count)
        };
        Picker::new("Number of agents", (1..=MAX_COUNT).map(item).collect())
    }
}

//! Draws the composer, and reads its keys.

use bridgeview_providers::SHELL;
use bridgeview_store::prompt::is_slash_command;
use egui::{Event, Key, Modifiers, Response, Ui, vec2};

use super::choices::Choices;
use super::{Composer, Purpose, add_to_backlog, location, send_follow_up, source, start};
use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker};
use crate::features::dialogs::{Browser, Dialog, first_field};
use crate::features::wording::names;
use crate::scene::{Attachment, ComposerChoice, Intent, Scene, Workplace};
use crate::tokens::{DIALOG_WIDTH, GAP, PADDING, ROW};
use crate::widgets::{Button, ButtonStyle, COMMAND, Icon, Line, excerpt, rule, take_alt_key, take_key};

const DIGITS: [Key; 9] =
    [Key::Num1, Key::Num2, Key::Num3, Key::Num4, Key::Num5, Key::Num6, Key::Num7, Key::Num8, Key::Num9];
const ALT_KEYS: [Key; 9] = [Key::G, Key::P, Key::A, Key::M, Key::S, Key::W, Key::C, Key::F, Key::Enter];

/// Returns whether the dialog should close.
pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Features>, has_menu: bool) -> bool {
    let tokens = scene.tokens;
    let location = location(scene);
    let purpose = scene.own.dialogs.composer.purpose.clone();
    let options = scene.own.dialogs.composer.options_for(&location);
    let choices = &Choices::of(scene, location, options.as_deref(), purpose == Purpose::Run);
    // These are taken before the editor, which would type them.
    let alt_key = ALT_KEYS.into_iter().chain(DIGITS).find(|key| take_alt_key(ui, *key));
    let wants_shell = take_key(ui, Key::Enter, Modifiers::COMMAND);
    ui.memory_mut(|memory| memory.move_focus(egui::FocusDirection::None));
    if !has_menu && !ui.memory(|memory| memory.has_focus(first_field())) {
        scene.state.focus.request_field(first_field());
    }

    let closed = heading(ui, scene, choices, alt_key);
    ui.add_space(PADDING);
    scene.own.dialogs.composer.source.take_if(|source| source.project != choices.location.project);
    source::show(ui, scene);
    let Composer { drafts, editor, source, .. } = &mut scene.own.dialogs.composer;
    let hint = match purpose {
        _ if source.is_some() => "Anything to add?",
        Purpose::NewAgent => "What should it do? @ completes a file name",
        Purpose::Task(_) => "Anything to add to the task?",
        Purpose::Run => "What should it answer?",
        Purpose::FollowUp(_) => "What next? @ completes a file name, and / starts a command",
    };
    let files = options.as_ref().map_or(&[][..], |options| &options.repository.files);
    let text = &mut drafts.entry(purpose.clone()).or_default().text;
    editor.show(ui, tokens, text, hint, files, scene.state.focus.requested_field());
    let entered = take_key(ui, Key::Enter, Modifiers::NONE);
    let escaped = take_key(ui, Key::Escape, Modifiers::NONE);
    attachments(ui, scene, choices);
    if !matches!(purpose, Purpose::FollowUp(_)) {
        launch_choices(ui, scene, choices, alt_key);
    }
    ui.add_space(PADDING);
    rule(ui, tokens, ui.cursor().top());
    ui.add_space(PADDING);
    footer(ui, scene, choices, Keys { entered, wants_shell, alt_key }) || closed || escaped
}

/// Opens the menu below its button if that was clicked, or if `key` was pressed with Alt.
fn offer(
    scene: &mut Scene<'_, Features>,
    response: Response,
    key: Key,
    alt_key: Option<Key>,
    menu: impl FnOnce(&Scene<'_, Features>) -> Picker,
) {
    let anchor = Some(response.rect.left_bottom() + vec2(0.0, GAP / 2.0));
    let hint = if key == Key::Num1 { "Alt+1 to Alt+9".into() } else { format!("Alt+{}", key.name()) };
    if response.on_hover_text(hint).clicked() || (alt_key == Some(key) && key != Key::Num1) {
        Picker { anchor, ..menu(scene) }.open_above(scene);
    }
}

fn heading(
    ui: &mut Ui,
    scene: &mut Scene<'_, Features>,
    choices: &Choices<'_>,
    alt_key: Option<Key>,
) -> bool {
    let tokens = scene.tokens;
    let snapshot = scene.snapshot;
    let project = snapshot.project_name(&choices.location.project);
    let mut line = Line::next(ui, ROW, tokens);
    let closed = line.right().add(Button::icon(Icon::X, "Close")).clicked();
    line.left();
    match &scene.own.dialogs.composer.purpose {
        Purpose::FollowUp(ids) => {
            let agents = Vec::from_iter(ids.iter().filter_map(|id| snapshot.agent(id)));
            line.label(
                &format!("Prompt for {}", names(agents.iter().map(|agent| &*agent.name))),
                tokens.name(),
            );
            if let [agent] = agents[..] {
                line.text(scene.title_of(agent), tokens.body().color(tokens.weak()));
            }
        }
        Purpose::Task(id) => {
            let title = snapshot.task(id).map_or(id.as_str(), |task| &task.title);
            line.label("New agent", tokens.name())
                .text(&format!("in {project} for"), tokens.body().color(tokens.weak()));
            line.label(title, tokens.title());
        }
        purpose => {
            line.label(if *purpose == Purpose::Run { "New run" } else { "New agent" }, tokens.name());
            let icon = if choices.location.project.host().is_some() { Icon::Server } else { Icon::Folder };
            let label = format!("In {project}");
            let button =
                Button::new(&project, ButtonStyle::Outlined).labelled(&label).with_icon(icon).with_menu();
            let response = line.text("in", tokens.body().color(tokens.weak())).add(button);
            offer(scene, response, Key::P, alt_key, |scene| choices.project_menu(scene));
            if scene.own.dialogs.composer.purpose == Purpose::NewAgent && line.rect.width() > 4.0 * ROW {
                let button =
                    Button::new("From GitHub", ButtonStyle::Quiet).with_icon(Icon::CircleDot).with_menu();
                let response = line.add(button).on_hover_text("Start from an issue or a pull request. Alt+G");
                if response.clicked() || alt_key == Some(Key::G) {
                    source::open_menu(
                        scene,
                        choices.location.project.clone(),
                        response.rect.left_bottom() + vec2(0.0, GAP / 2.0),
                    );
                }
            }
        }
    }
    closed
}

fn attachments(ui: &mut Ui, scene: &mut Scene<'_, Features>, choices: &Choices<'_>) {
    let tokens = scene.tokens;
    let added = ui.input_mut(|input| {
        let files = std::mem::take(&mut input.raw.dropped_files)
            .into_iter()
            .map(|file| Attachment::File(file.path().into()));
        let images = input.events.iter().filter_map(|event| match event {
            Event::PasteImage(image) => Some(Attachment::Image(image.clone())),
            _ => None,
        });
        Vec::from_iter(files.chain(images))
    });
    scene.intents.extend(
        added.into_iter().map(|attachment| Intent::Attach(choices.location.project.clone(), attachment)),
    );
    let composer = &mut scene.own.dialogs.composer;
    let is_uploading = composer.uploads > 0;
    let draft = composer.draft();
    if draft.attached_for.take_if(|project| project.host() != choices.location.project.host()).is_some()
        && !std::mem::take(&mut draft.attachments).is_empty()
    {
        scene.state.toast("That project is on another machine. Attach the files again", true);
    }
    let mut removed = None;
    for (number, chips) in draft.attachments.chunks(3).enumerate() {
        let mut line = Line::next(ui, ROW + GAP, tokens);
        for (place, (name, _)) in chips.iter().enumerate() {
            let [text, label] = [crate::features::wording::shortened(name, 24), format!("Remove {name}")];
            let chip = Button::new(&text, ButtonStyle::Normal).labelled(&label).with_icon(Icon::X);
            removed = removed.or(line.add(chip).clicked().then_some(3 * number + place));
        }
    }
    removed.map(|index| draft.attachments.remove(index));
    if is_uploading {
        excerpt(ui, "Attaching…", tokens.small(), 1);
    }
}

fn launch_choices(ui: &mut Ui, scene: &mut Scene<'_, Features>, choices: &Choices<'_>, alt_key: Option<Key>) {
    let tokens = scene.tokens;
    let purpose = scene.own.dialogs.composer.purpose.clone();
    let is_run = purpose == Purpose::Run;
    let is_pull_request = scene.own.dialogs.composer.source.as_ref().map(source::Source::is_pull_request);
    let is_narrow = ui.available_width() < DIALOG_WIDTH * 1.2;
    let first = Line::next(ui, ROW + GAP, tokens).rect;
    let second = (is_narrow && !is_run).then(|| Line::next(ui, ROW + GAP, tokens).rect);
    let mut line = Line::new(ui, first, tokens);
    let mut chip = |line: &mut Line<'_>,
                    name: &str,
                    text: &str,
                    icon: Option<Icon>,
                    key: Key,
                    menu: &dyn Fn(&Scene<'_, Features>) -> Picker| {
        let label = format!("{name}: {text}");
        let button = Button::new(text, ButtonStyle::Outlined).labelled(&label).with_menu();
        offer(scene, line.add(icon.map_or(button, |icon| button.with_icon(icon))), key, alt_key, menu);
    };
    line.provider(&choices.launcher.kind, &choices.launcher.label);
    chip(&mut line, "Agent", &choices.launcher.label, None, Key::A, &|scene| {
        choices.agent_menu(scene, is_run)
    });
    if choices.provider.takes_model() {
        chip(&mut line, "Model", choices.model.as_deref().unwrap_or("Model"), None, Key::M, &|scene| {
            choices.model_menu(scene)
        });
    }
    if !is_run {
        if !choices.provider.permission_modes.is_empty() {
            let mode = choices.mode.map_or("Permissions", |mode| mode.label);
            chip(&mut line, "Permissions", mode, Some(Icon::Shield), Key::S, &|_| choices.mode_menu());
        }
        line.rect = second.unwrap_or(line.rect);
        if purpose == Purpose::NewAgent
            && is_pull_request.is_none()
            && !matches!(choices.workplace, Workplace::Branch(_))
        {
            chip(line.right(), "Count", &format!("× {}", choices.count), None, Key::Num1, &|_| {
                choices.count_menu()
            });
        }
        let icon = if choices.workplace == Workplace::Checkout { Icon::House } else { Icon::GitBranch };
        let menu =
            |scene: &Scene<'_, Features>| choices.workplace_menu(scene.config.workflow.branch_prefix());
        match is_pull_request {
            Some(true) => {
                _ = line
                    .left()
                    .icon(Icon::GitBranch, tokens.weak())
                    .label("New worktree from its branch", tokens.detail())
            }
            _ => chip(line.left(), "Where", &choices.workplace_label(), Some(icon), Key::W, &menu),
        }
    }
    let count = DIGITS.iter().zip(1..).find(|(key, _)| Some(**key) == alt_key);
    scene.intents.extend(count.map(|(_, count)| Intent::Compose(ComposerChoice::Count(count))));
    if !choices.provider.asks_permission {
        let effect = match is_run || choices.mode.is_some() {
            true => "so it gets only tools that read",
            false => "so it runs commands and edits files unasked",
        };
        let text = format!("{} asks for no permissions, {effect}", choices.launcher.label);
        excerpt(ui, &text, tokens.small().color(tokens.attention()), 2);
    }
    if choices.is_missing() {
        let how = scene.config.registry.get(&choices.launcher.kind).how_to_install();
        excerpt(
            ui,
            &format!("{} is not installed; {how}", choices.launcher.label),
            tokens.small().color(tokens.attention()),
            2,
        );
    }
}

struct Keys {
    entered: bool,
    wants_shell: bool,
    alt_key: Option<Key>,
}

/// Returns whether the composer is done.
fn footer(ui: &mut Ui, scene: &mut Scene<'_, Features>, choices: &Choices<'_>, keys: Keys) -> bool {
    let tokens = scene.tokens;
    let composer = &mut scene.own.dialogs.composer;
    let purpose = composer.purpose.clone();
    let is_uploading = composer.uploads > 0;
    let is_unread = composer.source.as_ref().is_some_and(source::Source::is_unread);
    let writes_task = purpose == Purpose::NewAgent && composer.source.is_none();
    let prompt = composer.draft().prompt();
    let has_room = ui.available_width() > DIALOG_WIDTH * 1.2;
    let mut line = Line::next(ui, ROW, tokens);
    let verb = match purpose {
        Purpose::FollowUp(_) => "Send".into(),
        Purpose::NewAgent if choices.count > 1 => format!("Start {}", choices.count),
        _ => "Start".to_owned(),
    };
    let primary = line.right().add(Button::new(&verb, ButtonStyle::Primary).with_key("↵"));
    let submits = primary.clicked() || keys.entered;
    let mut adds = false;
    if writes_task && prompt.is_empty() {
        let key = format!("{COMMAND}+↵");
        if line.add(Button::new("Shell", ButtonStyle::Normal).with_key(&key)).clicked() || keys.wants_shell {
            let launcher = scene.config.find_launcher(SHELL, Vec::new());
            scene.intents.extend(launcher.ok().map(|launcher| Intent::Start {
                launcher,
                count: 1,
                task: None,
            }));
            return true;
        }
    } else if writes_task {
        adds = line.add(Button::new("Add to backlog", ButtonStyle::Normal).with_key("Alt+↵")).clicked()
            || keys.alt_key == Some(Key::Enter);
    }
    let keeps_open = &mut scene.state.layout.launch.keeps_open;
    if purpose == Purpose::NewAgent && has_room {
        let right = line.space(GAP).rect.right();
        line.text("Keep open", tokens.detail()).tick(*keeps_open);
        *keeps_open ^=
            line.clickable(line.rect.with_min_x(line.rect.right()).with_max_x(right), "Keep open").clicked();
    }
    let stays = purpose == Purpose::NewAgent && has_room && *keeps_open && !prompt.is_empty();

    let attach =
        Button::new("Attach", ButtonStyle::Quiet).with_icon(Icon::Paperclip).compact_unless(has_room);
    if line.left().add(attach).on_hover_text("Alt+F, or paste an image or drop files").clicked()
        || keys.alt_key == Some(Key::F)
    {
        Dialog::Browser(Browser::attachment(scene, choices.location.project.clone()).into()).open(scene);
    }
    if matches!(purpose, Purpose::NewAgent | Purpose::Task(_)) {
        let context = choices.context_label();
        let button =
            Button::new(&context, ButtonStyle::Quiet).with_icon(Icon::BookOpen).compact_unless(has_room);
        offer(scene, line.add(button), Key::C, keys.alt_key, |_| choices.context_menu());
    }

    let needs_text = matches!(purpose, Purpose::Run | Purpose::FollowUp(_));
    match purpose {
        _ if !(submits || adds) || (needs_text && prompt.is_empty()) => return false,
        _ if is_uploading => {
            scene.state.toast("A file is still being attached", false);
            return false;
        }
        _ if is_unread => {
            scene.state.toast("Scroll to the end of its text first, with Page Down", false);
            return false;
        }
        _ if adds => add_to_backlog(scene),
        Purpose::FollowUp(_) if is_slash_command(&prompt) => {
            let name = prompt.split(' ').next().unwrap_or_default();
            let send = |as_command| Intent::Compose(ComposerChoice::Send { as_command });
            let items = vec![
                Item::new(format!("Run {name} as a command"), "", send(true)),
                Item::new("Send as a message", "", send(false)),
            ];
            let anchor = Some(primary.rect.right_bottom() + vec2(-DIALOG_WIDTH * 0.48, GAP));
            Picker { anchor, ..Picker::new("Send", items) }.open_above(scene);
            return false;
        }
        Purpose::FollowUp(_) => send_follow_up(scene, false),
        _ => start(scene, choices),
    }
    !stays
}

//! Starting work from the composer, and following up.

use bridgeview_api::payloads::{Folder, FolderEntry, LaunchOptions};
use bridgeview_git::{Branch, Overview};
use serde_json::json;

use super::*;

impl Window {
    /// Opens the composer in a repository with three branches, on a machine without Codex.
    pub(super) fn open_composer(&mut self) {
        self.chord(Key::N);
        self.send_launch_options();
    }

    fn send_launch_options(&mut self) {
        let branch = |(name, is_checked_out): (&str, bool)| Branch { name: name.into(), is_checked_out };
        let repository = Overview {
            current_branch: Some("main".into()),
            branches: [("main", true), ("release", false), ("mine", false)].map(branch).into(),
            files: ["src/inventory.rs", "src/tax.rs", "my notes.md"].map(Into::into).into(),
        };
        let options = LaunchOptions { repository, missing_kinds: vec!["codex".into()] };
        self.reply(GetLaunchOptions { location: Location::of_project(&SHOP.into()) }.into(), json!(options));
    }

    fn pick(&mut self, menu: Key, search: &str) {
        self.press_with(Modifiers::ALT, menu);
        self.enter(search);
    }

    #[track_caller]
    pub(super) fn spawned(&self) -> Spawn {
        match &self.commands()[..] {
            [Command::Spawn(spawn)] => spawn.clone(),
            others => panic!("{others:?}"),
        }
    }

    fn prompt(&self) -> String {
        self.harness.get_by_label("Prompt").value().unwrap()
    }
}

#[test]
fn a_prompt_becomes_a_task_and_an_attached_agent_in_a_worktree() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.write("Fix @inv");
    window.press(&[Key::Enter]);
    window.write("and @notes");
    window.press(&[Key::Tab]);
    assert_eq!(window.prompt(), r#"Fix @src/inventory.rs and @"my notes.md" "#);
    window.press(&[Key::Enter]);
    let spawn = window.spawned();
    assert_eq!((spawn.kind.as_str(), spawn.worktree, spawn.count), ("claude", Some(true), 1));
    assert!(spawn.new_task.as_ref().unwrap().title.starts_with("Fix @src/inventory.rs"));

    window.type_keys("Please add");
    let launching = Some(bridgeview_store::LaunchStep::Worktree);
    window.reply(spawn.into(), json!([Agent { launching, ..agent("Cy", Stage::Starting) }]));
    assert!(window.commands().is_empty() && window.shows("Waiting for the pane to start: Please add"));
    window.chord(Key::D);
    assert!(window.shows("Not typed into the pane: Please add"));
}

#[test]
fn the_choices_reach_the_launch_and_are_remembered() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.pick(Key::M, "opus");
    window.pick(Key::W, "from release");
    window.press_with(Modifiers::ALT, Key::S);
    window.click("Plan first");
    window.press_with(Modifiers::ALT, Key::Num3);
    window.enter("Try it three ways");
    let first = window.spawned();
    assert_eq!(first.arguments, ["--model", "opus", "--permission-mode", "plan"]);
    assert_eq!((first.base.as_deref(), first.count), (Some("release"), 3));

    let saved = serde_json::to_string(&window.harness.state().state.layout).unwrap();
    let mut next = Window::new(busy(Vec::new()));
    next.harness.state_mut().restore(serde_json::from_str(&saved).unwrap());
    next.open_composer();
    next.enter("Try it three ways");
    assert_eq!(next.spawned(), Spawn { count: 1, ..first });
}

#[test]
fn an_existing_branch_takes_one_agent_and_is_not_offered_for_the_next() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.press_with(Modifiers::ALT, Key::Num3);
    window.pick(Key::W, "Branch mine");
    window.enter("Go on");
    let spawn = window.spawned();
    assert_eq!((spawn.branch.as_deref(), spawn.count), (Some("mine"), 1));
    window.reply(spawn.into(), json!([]));
    window.open_composer();
    assert!(window.shows("Where: New worktree from main"));
}

#[test]
fn the_backlog_and_a_shell_each_have_a_key() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.write("Later");
    window.press_with(Modifiers::ALT, Key::Enter);
    assert!(matches!(&window.commands()[..], [Command::AddTask(add)] if add.task.title == "Later"));
    window.open_composer();
    window.press_with(COMMAND, Key::Enter);
    assert_eq!(window.spawned().kind, "shell");
}

#[test]
fn a_missing_cli_is_marked_and_a_refused_prompt_comes_back() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.click("Agent: Claude");
    window.click("Codex");
    assert!(window.shows("Codex is not installed"));
    window.enter("A long prompt");
    window.send_event(BackendEvent::Failed(Some(window.spawned().into()), "No such program".into()));
    assert_eq!(window.prompt(), "A long prompt");
}

#[test]
fn the_composer_says_that_pi_asks_for_no_permissions() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    assert!(!window.shows("asks for no permissions"));
    window.click("Agent: Claude");
    window.click("Pi");
    assert!(window.shows("Pi asks for no permissions, so it runs commands and edits files unasked"));
    window.click("Permissions: Permissions");
    window.click("Read only");
    assert!(window.shows("so it gets only tools that read"));
    window.enter("Look around");
    assert_eq!(window.spawned().arguments, ["--no-mcp", "--tools", "read,grep,find,ls"]);
}

#[test]
fn an_attachment_is_stored_before_the_prompt_that_names_it_is_sent() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.harness.event(Event::PasteImage(egui::ColorImage::example().into()));
    window.enter("Like this");
    let jobs = Vec::from_iter(window.jobs.try_iter().filter(|job| {
        !matches!(
            job,
            Job::SaveLayout(_) | Job::Command(Command::GetLaunchOptions(_) | Command::SetViewedPane(_))
        )
    }));
    let [Job::Attach(project, attachment)] = &jobs[..] else { panic!("{jobs:?}") };
    let request = crate::backend::attachments::request(project.clone(), attachment.clone()).unwrap();
    window.reply(request.into(), json!("/state/pasted.png"));
    window.press(&[Key::Enter]);
    assert_eq!(
        window.spawned().new_task.unwrap().description.unwrap(),
        "Like this\n\nAttached: @/state/pasted.png"
    );
}

#[test]
fn a_follow_up_is_a_slash_command_only_if_the_user_says_so() {
    let (agent, text) = (|| "ada".into(), || "/compact now".into());
    let mut window = Window::new(busy(Vec::new()));
    for (item, command) in [
        ("Run /compact as a command", Command::from(SendSlashCommand { agent: agent(), text: text() })),
        ("Send as a message", SendPrompt { agent: agent(), text: text() }.into()),
    ] {
        window.press(&[Key::R]);
        window.enter("/compact now");
        assert_eq!(window.commands(), []);
        window.click(item);
        assert_eq!(window.commands(), [command]);
    }
    window.press(&[Key::R]);
    window.enter("/usr/bin is full");
    assert!(matches!(window.commands()[..], [Command::SendPrompt(_)]));
}

#[test]
fn every_start_of_one_agent_takes_the_keys_that_follow() {
    let spawn = Spawn { kind: "claude".into(), count: 1, ..Spawn::default() };
    let starts: [Command; 5] = [
        spawn.into(),
        Fork { agent: "ada".into() }.into(),
        Resume { agent: "ada".into(), is_forced: false }.into(),
        Continue { agent: "ada".into(), kind: "codex".into(), arguments: Vec::new(), preset: None }.into(),
        Assign { task: "shop-1".into(), agent: "bo".into(), reuse: false }.into(),
    ];
    for start in starts {
        let mut window = Window::new(busy(Vec::new()));
        window.harness.state_mut().intents.push(crate::scene::Intent::Command(start.clone()));
        window.settle();
        window.type_keys("Please add");
        let started = agent("Cy", Stage::Starting);
        window.reply(
            start.clone(),
            if matches!(start, Command::Spawn(_)) { json!([started]) } else { json!(started) },
        );
        assert_eq!(window.harness.state().state.attached(), Some(&"cy".into()), "{start:?}");
        assert_eq!(window.commands(), [start]);
    }
}

#[test]
fn several_agents_never_share_the_checkout_and_the_recall_is_added_once() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.pick(Key::W, "checkout");
    assert!(window.shows("Where: In your checkout"));
    window.press_with(Modifiers::ALT, Key::Num2);
    window.press(&[Key::Enter]);
    assert_eq!(window.spawned().worktree, Some(true));
    for (modifiers, has_recall) in [(Modifiers::SHIFT, true), (Modifiers::NONE, false)] {
        window.press_with(modifiers, Key::N);
        window.press(&[Key::Enter]);
        assert_eq!(window.spawned().briefing.recall, has_recall);
        window.press(&[Key::Escape]);
    }
}

#[test]
fn tab_in_the_file_picker_only_completes() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.press_with(Modifiers::ALT, Key::F);
    window.write("pi");
    let entry = FolderEntry { name: "pic.png".into(), is_folder: false, is_repository: false };
    let listing = json!(Folder { path: "/home/me".into(), entries: vec![entry] });
    window.reply(ListFolder { host: Default::default(), path: "~/".into() }.into(), listing);
    window.press(&[Key::Tab]);
    assert_eq!(window.harness.get_by_label("Path").value().unwrap(), "/home/me/pic.png");
    window.press(&[Key::Enter]);
    assert!(window.jobs.try_iter().any(|job| matches!(job, Job::Attach(..))) && window.shows("Attaching…"));
}

#[test]
fn a_menu_that_was_opened_early_gets_the_branches() {
    let mut window = Window::new(busy(Vec::new()));
    window.chord(Key::N);
    window.press_with(Modifiers::ALT, Key::W);
    window.write("from rel");
    window.send_launch_options();
    window.press(&[Key::Enter]);
    assert!(window.shows("Where: New worktree from release"));
}

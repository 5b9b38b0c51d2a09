//! The views, driven through their accessibility labels with a made-up snapshot.

mod away;
mod composer;
mod fitting;
mod fleet;
mod guards;
mod history;
mod hosts;
mod pull_requests;
mod reader;
mod review;
// The key hints differ on macOS.
#[cfg(target_os = "linux")]
mod snapshots;
mod supervision;
mod work;

use std::sync::mpsc::{Receiver, Sender, channel};

use bridgeview_api::requests::*;
use bridgeview_api::{Command, Home, Location, Snapshot, Update};
use bridgeview_store::ids::received_from;
use bridgeview_store::{
    Activity, Agent, Answer, Channel, Decision, DecisionKind, Project, Question, Rule, Stage, Task,
};
use egui::accesskit::{self, Role};
use egui::{Event, Key, Modifiers, Pos2, vec2};
use egui_kittest::Harness;
use egui_kittest::kittest::{NodeT, Queryable};

use crate::App;
use crate::backend::{Backend, Event as BackendEvent, Job};

const SHOP: &str = "/work/shop";
const APP: Modifiers =
    if cfg!(target_os = "macos") { Modifiers::MAC_CMD } else { Modifiers::CTRL.plus(Modifiers::SHIFT) };

const COMMAND: Modifiers =
    Modifiers::COMMAND.plus(if cfg!(target_os = "macos") { Modifiers::MAC_CMD } else { Modifiers::CTRL });

struct Window {
    harness: Harness<'static, App>,
    events: Sender<BackendEvent>,
    jobs: Receiver<Job>,
}

fn agent(name: &str, stage: Stage) -> Agent {
    let (id, name) = (name.to_lowercase().into(), name.into());
    Agent {
        id,
        name,
        stage,
        activity: Activity::Idle,
        kind: "claude".into(),
        project: SHOP.into(),
        takes_prompts: true,
        free: stage == Stage::Idle,
        ..Agent::default()
    }
}

fn task(id: &str, title: &str, waits_for: &[&str]) -> Task {
    let waits_for = waits_for.iter().map(|id| (*id).into()).collect();
    Task { id: id.into(), title: title.into(), waits_for, project: SHOP.into(), ..Task::default() }
}

fn permission(id: i64, command: &str) -> Decision {
    let (agent, agent_id) = ("Bo".into(), "bo".into());
    Decision {
        id: id.into(),
        agent,
        agent_id,
        kind: DecisionKind::Permission,
        text: command.into(),
        channel: Channel::Waiter,
        project: SHOP.into(),
        ..Decision::default()
    }
}

fn urgent(id: i64) -> Decision {
    Decision { priority: Some(0), ..permission(id, "pwd") }
}

fn busy(decisions: Vec<Decision>) -> Snapshot {
    Snapshot {
        projects: [SHOP, "/work/blog"]
            .map(|path| Project { path: path.into(), name: path[6..].into(), ..Project::default() })
            .into(),
        agents: vec![agent("Ada", Stage::Idle), agent("Bo", Stage::Working)],
        tasks: vec![task("shop-1", "Schema", &[]), task("shop-2", "API", &["shop-1"])].into(),
        decisions,
        ..Snapshot::default()
    }
}

impl Window {
    fn new(snapshot: Snapshot) -> Self {
        Self::sized(snapshot, 1440.0, 900.0)
    }

    fn sized(snapshot: Snapshot, width: f32, height: f32) -> Self {
        let ((jobs_in, jobs), (events, events_out)) = (channel(), channel());
        let backend = Backend { jobs: jobs_in, events: events_out, worker: None };
        let harness = Harness::builder()
            .with_size(vec2(width, height))
            .with_step_dt(0.01)
            .allow_missing_glyphs()
            .build_eframe(|creation| {
                App::with_backend(
                    &creation.egui_ctx,
                    &Home::at("/nonexistent".into()),
                    Location::of_project(&SHOP.into()),
                    backend,
                )
            });
        let mut window = Self { harness, events, jobs };
        window.send_event(BackendEvent::Update(Update::Snapshot(snapshot.into())));
        window
    }

    fn settle(&mut self) {
        self.harness.run_steps(3);
    }

    /// Waits long enough for a card to count as read.
    fn read(&mut self) {
        self.harness.run_steps(45);
    }

    fn read_to_the_end(&mut self) {
        self.press(&[Key::End]);
        self.read();
    }

    fn send_event(&mut self, events: BackendEvent) {
        self.events.send(events).unwrap();
        self.settle();
    }

    fn reply(&mut self, command: Command, reply: serde_json::Value) {
        let host = command.host().unwrap();
        let replied = received_from(host.as_deref(), || command.with_reply(&reply.to_string()));
        self.send_event(BackendEvent::Replied(replied.unwrap().into()));
    }

    fn set_queue(&mut self, changed: Vec<Decision>) {
        let known = self.harness.state().snapshot.decisions.iter().map(|decision| decision.id.clone());
        let closed = known.filter(|id| id.host().is_none()).collect();
        self.send_event(BackendEvent::Update(Update::Queue { changed, closed }));
    }

    fn chord(&mut self, key: Key) {
        self.press_with(APP, key);
    }

    fn press(&mut self, keys: &[Key]) {
        for key in keys {
            self.harness.key_press(*key);
            self.settle();
        }
    }

    fn write(&mut self, text: &str) {
        self.harness.event(Event::Text(text.into()));
        self.settle();
    }

    fn shifted(&mut self, key: Key) {
        self.press_with(Modifiers::SHIFT, key);
        self.read();
    }

    fn press_with(&mut self, modifiers: Modifiers, key: Key) {
        self.harness.key_press_modifiers(modifiers, key);
        self.settle();
    }

    /// Sends each character as a keyboard does: a key press, and its text.
    fn type_keys(&mut self, text: &str) {
        for character in text.chars() {
            let modifiers = if character.is_uppercase() { Modifiers::SHIFT } else { Modifiers::NONE };
            let key = Key::from_name(&character.to_string()).unwrap();
            let event = |pressed| Event::Key { key, physical_key: None, pressed, repeat: false, modifiers };
            self.harness.input_mut().events.extend([
                event(true),
                Event::Text(character.into()),
                event(false),
            ]);
            self.settle();
        }
    }

    fn enter(&mut self, text: &str) {
        self.write(text);
        self.press(&[Key::Enter]);
    }

    #[track_caller]
    fn click(&mut self, label: &str) {
        self.harness.get_by_label(label).click();
        self.settle();
    }

    #[track_caller]
    fn place(&self, label: &str) -> Pos2 {
        self.harness.get_by_label_contains(label).rect().center_top() + vec2(0.0, 12.0)
    }

    fn drag(&mut self, from: &str, to: &str) {
        let (from, to) = (self.place(from), self.place(to));
        self.harness.hover_at(from);
        self.harness.drag_at(from);
        self.harness.hover_at(from + vec2(20.0, 0.0));
        self.harness.hover_at(to);
        self.settle();
        self.harness.drop_at(to);
        self.settle();
    }

    fn shows(&self, text: &str) -> bool {
        self.harness.query_all_by_label_contains(text).next().is_some()
    }

    fn commands(&self) -> Vec<Command> {
        self.jobs
            .try_iter()
            .filter_map(|job| {
                if let Job::Command(command) | Job::Launch(command, _) = job { Some(command) } else { None }
            })
            .filter(|command| {
                !matches!(
                    command,
                    Command::SetViewedPane(_)
                        | Command::GetFileContents(_)
                        | Command::GetLaunchOptions(_)
                        | Command::ListFolder(_)
                )
            })
            .collect()
    }

    #[track_caller]
    fn has_answered(&self, decision: i64, answer: Answer) {
        assert_eq!(self.commands(), [AnswerDecision { decision: decision.into(), answer }.into()]);
    }
}

#[test]
fn the_first_run_offers_agents_and_the_demo() {
    let mut window = Window::new(Snapshot::default());
    let all = Vec::from_iter(
        bridgeview_providers::Registry::built_in().descriptions().map(|cli| cli.kind.to_owned()),
    );
    for (missing_kinds, expected) in
        [(all, "No agent CLI was found"), (vec!["codex".into()], "Not installed: Codex")]
    {
        let options = bridgeview_api::payloads::LaunchOptions { missing_kinds, ..Default::default() };
        let request = GetLaunchOptions { location: Location::of_project(&SHOP.into()) };
        window.reply(request.into(), serde_json::json!(options));
        assert!(window.shows(expected), "{expected}");
    }
    assert!(window.shows("Found: Claude, OpenCode"));
    window.click("Start an agent");
    window.press_with(Modifiers::ALT, Key::Num4);
    window.click("Start 4");
    let [Command::Spawn(spawn)] = &window.commands()[..] else { panic!() };
    assert_eq!((spawn.kind.as_str(), spawn.count, spawn.location.folder.as_str()), ("claude", 4, SHOP));
    window.click("Try the demo");
    assert!(window.jobs.try_iter().any(|job| job == Job::Demo));
}

#[test]
fn a_drop_starts_a_free_agent_asks_about_a_busy_one_and_refuses_a_blocked_task() {
    let assign = |agent: &str, reuse| [Assign { task: "shop-1".into(), agent: agent.into(), reuse }.into()];
    for (view, ada, bo) in
        [(Key::G, "Pane header of Ada", "Pane header of Bo"), (Key::B, "Card of Ada", "Card of Bo")]
    {
        let mut window = Window::new(busy(Vec::new()));
        window.press(&[view]);
        window.drag("Task Schema", ada);
        assert_eq!(window.commands(), assign("ada", false));
        window.drag("Task Schema", bo);
        assert_eq!(window.commands(), []);
        window.click("Queue it for Bo");
        assert_eq!(window.commands(), assign("bo", true));
        window.drag("Task API", ada);
        assert!(window.commands().is_empty() && window.shows("shop-2 is blocked: it waits for “Schema”"));
    }
}

#[test]
fn every_drag_has_a_keyboard_equivalent() {
    let mut window = Window::new(busy(Vec::new()));
    let to_ada = [Assign { task: "shop-1".into(), agent: "ada".into(), reuse: false }.into()];
    window.press(&[Key::A, Key::Enter]);
    assert_eq!(window.commands(), to_ada);
    window.press(&[Key::Tab, Key::Enter, Key::Enter]);
    assert_eq!(window.commands(), to_ada);
    window.press(&[Key::Enter, Key::J, Key::Enter, Key::Enter]);
    assert!(
        matches!(&window.commands()[..], [Command::Spawn(spawn)] if spawn.task.as_deref() == Some("shop-1"))
    );
    window.press(&[Key::Escape]);
    window.shifted(Key::L);
    assert_eq!(window.commands(), [Swap { agent: "ada".into(), other: "bo".into() }.into()]);
}

#[test]
fn a_digit_needs_the_queues_focus_a_moment_to_read_and_a_fresh_press() {
    let mut window = Window::new(busy(vec![permission(1, "ls"), permission(2, "rm -r src")]));
    window.read();
    window.press(&[Key::Num1]);
    assert_eq!(window.commands(), []);

    window.chord(Key::J);
    window.harness.key_down(Key::Num1);
    window.settle();
    window.has_answered(1, Answer::Allow);
    window.set_queue(vec![permission(2, "rm -r src")]);
    window.read();
    window.harness.key_down(Key::Num1);
    window.harness.key_up(Key::Num1);
    window.settle();
    assert_eq!(window.commands(), [], "a held key answers once");

    window.set_queue(vec![permission(3, "reboot")]);
    window.press(&[Key::Num1]);
    assert!(window.commands().is_empty() && window.shows("only just appeared"));
    window.read();
    window.press(&[Key::Num1, Key::Num1]);
    window.has_answered(3, Answer::Allow);
}

#[test]
fn a_long_command_is_shown_in_full_and_answered_only_after_its_end_was_visible() {
    let command = "echo harmless\n".repeat(90) + "rm -r ~ \u{202e}#";
    let mut window = Window::new(busy(vec![permission(1, &command)]));
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Num1]);
    assert!(window.commands().is_empty() && window.shows("more to read"));
    window.press(&[Key::Z]);
    window.read();
    window.press(&[Key::Num1, Key::Num1, Key::Num1]);
    assert!(window.commands().is_empty() && !window.shows("rm -r"), "an answer key does not scroll");
    window.read_to_the_end();
    assert!(window.shows("rm -r ~ <U+202E>#"));
    window.press(&[Key::Num1]);
    window.has_answered(1, Answer::Allow);
}

#[test]
fn a_new_decision_takes_no_focus_and_moves_no_card_in_use() {
    let mut window = Window::new(busy(Vec::new()));
    window.chord(Key::Num1);
    window.set_queue(vec![permission(1, "ls")]);
    assert!(window.shows("Typing in Ada"));

    window.chord(Key::J);
    let before = window.place("Decision 1:");
    window.set_queue(vec![urgent(2), permission(1, "ls")]);
    assert_eq!(window.place("Decision 1:"), before);
    window.press(&[Key::Escape]);
    assert_eq!(window.place("Decision 2:"), before);

    window.set_queue(Vec::new());
    window.chord(Key::J);
    assert!(window.shows("Typing in Ada"), "the jump goes back to where it began");
}

#[test]
fn always_shows_its_rule_and_deny_takes_a_reason() {
    let always = Some(Rule { rule: "Bash(ls)".into(), saved_in: "this session".into() });
    let mut window = Window::new(busy(vec![Decision { always, ..permission(1, "ls") }, permission(2, "rm")]));
    window.read();
    window.click("Always allow Bash(ls), in this session");
    window.has_answered(1, Answer::Always);
    window.chord(Key::J);
    window.press(&[Key::J, Key::Num2, Key::Num3]);
    window.write("not 1 file");
    window.press(&[Key::Enter]);
    window.has_answered(2, Answer::Deny { reason: Some("not 1 file".into()) });
}

#[test]
fn a_reason_is_written_after_a_click_and_its_rest_goes_nowhere_if_the_card_closes() {
    let mut window = Window::new(busy(vec![permission(1, "ls"), permission(2, "rm -r src")]));
    window.read();
    window.harness.get_all_by_label("Deny…").next().unwrap().click();
    window.settle();
    window.write("only ");
    window.set_queue(vec![permission(2, "rm -r src")]);
    window.read();
    window.press(&[Key::Num1]);
    assert!(
        window.commands().is_empty()
            && window.shows("Typing is ignored")
            && window.shows("You had written: only")
    );
    window.press(&[Key::Escape, Key::Num1]);
    window.has_answered(2, Answer::Allow);
}

#[test]
fn seeing_only_the_end_of_a_card_does_not_count_as_reading_it() {
    let long = |id| permission(id, &"echo harmless\n".repeat(90));
    let mut window = Window::new(busy(vec![long(1), long(2)]));
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Z]);
    window.read_to_the_end();
    window.press(&[Key::Num1]);
    window.has_answered(1, Answer::Allow);
    window.set_queue(vec![long(2)]);
    window.chord(Key::J);
    window.press(&[Key::Z]);
    window.read();
    window.press(&[Key::Num1]);
    assert!(window.commands().is_empty() && window.shows("more to read"));
}

#[test]
fn several_questions_are_answered_by_keyboard_alone() {
    let question = |multiple| Question {
        text: "Which?".into(),
        options: ["A", "B", "C"].map(Into::into).into(),
        multiple,
        ..Question::default()
    };
    let questions = vec![question(false), question(true), question(false)];
    let mut window =
        Window::new(busy(vec![Decision { kind: DecisionKind::Question, questions, ..permission(1, "") }]));
    window.chord(Key::J);
    for keys in [[Key::Num2].as_slice(), &[Key::Num1, Key::Num2, Key::Num3, Key::Num2, Key::Num0], &[Key::R]]
    {
        window.read();
        window.press(keys);
    }
    window.write("my own");
    window.press(&[Key::Enter]);
    window.has_answered(
        1,
        Answer::Choose(vec![vec!["B".into()], vec!["A".into(), "C".into()], vec!["my own".into()]]),
    );
}

#[test]
fn a_card_shows_an_unread_reply_and_keeps_a_refused_follow_up() {
    let mut snapshot = busy(Vec::new());
    snapshot.agents[0] =
        Agent { unread: true, last_message: Some("All green".into()), ..agent("Ada", Stage::Idle) };
    let mut window = Window::new(snapshot);
    window.press(&[Key::B]);
    assert!(window.shows("All green") && window.shows("Unread reply"));
    window.press(&[Key::R]);
    window.write("ship it");
    window.press(&[Key::Enter]);
    let sent = SendPrompt { agent: "ada".into(), text: "ship it".into() }.into();
    assert_eq!(window.commands(), std::slice::from_ref(&sent));
    window.send_event(BackendEvent::Failed(Some(sent), "Ada has stopped".into()));
    assert!(window.shows("Ada has stopped"));
    window.press(&[Key::R]);
    assert_eq!(window.harness.get_by_label("Prompt").value().unwrap(), "ship it");

    window.chord(Key::J);
    assert_eq!(window.commands(), [Attend { agent: "ada".into() }.into()]);
}

#[test]
fn a_task_is_entered_with_its_priority_and_what_it_waits_for() {
    let mut window = Window::new(busy(Vec::new()));
    window.press(&[Key::T]);
    window.write("Docs");
    window.harness.key_press_modifiers(Modifiers::ALT, Key::Num0);
    window.press(&[Key::Tab, Key::Tab]);
    window.write("sche");
    window.press(&[Key::Enter, Key::Enter]);
    let [Command::AddTask(AddTask { project, task })] = &window.commands()[..] else { panic!() };
    assert_eq!(
        (project.as_str(), task.title.as_str(), task.priority, &task.after[..]),
        (SHOP, "Docs", 0, &["shop-1".into()][..])
    );
}

#[test]
fn the_project_filter_hides_agents_and_never_decisions() {
    let mut window = Window::new(busy(vec![permission(1, "ls")]));
    window.click("Project: All projects");
    window.click("blog");
    assert!(!window.shows("Terminal of Ada") && !window.shows("Task Schema") && window.shows("Decision 1:"));
    window.chord(Key::P);
    window.write("ada idle");
    window.press(&[Key::Enter]);
    assert!(window.shows("Typing in Ada") && window.shows("Project: All projects"));
}

#[test]
fn a_small_window_folds_its_panels_and_pages_its_panes() {
    let mut snapshot = busy(vec![permission(1, "ls")]);
    snapshot.agents = (1..=20).map(|number| agent(&format!("A{number:02}"), Stage::Idle)).collect();
    let mut window = Window::sized(snapshot, 600.0, 420.0);
    assert!(
        ["Page 1 of 20", "Show 1 decisions", "Show 1 ready tasks", "Terminal of A01"]
            .iter()
            .all(|text| window.shows(text))
    );
    window.press(&[Key::L]);
    assert!(window.shows("Terminal of A02"));
    window.chord(Key::J);
    assert!(window.shows("Decision 1:"));
}

#[test]
fn keys_for_an_ended_pane_never_reach_another() {
    let mut window = Window::new(busy(Vec::new()));
    window.chord(Key::Num1);
    window.send_event(BackendEvent::Update(Update::Agent(agent("Ada", Stage::Stopped).into())));
    window.write("x");
    window.press(&[Key::X, Key::Enter, Key::L, Key::Enter]);
    assert!(window.commands().is_empty() && window.shows("Ada has ended"));
    window.press(&[Key::Escape]);
    window.click("Resume Ada");
    assert_eq!(window.commands(), [Resume { agent: "ada".into(), is_forced: false }.into()]);
}

#[test]
fn errors_are_shown_in_the_window() {
    let mut window =
        Window::new(Snapshot { problems: vec!["A spool file was set aside".into()], ..busy(Vec::new()) });
    window.send_event(BackendEvent::SettingsProblem(Some("config.toml, line 3".into())));
    window.send_event(BackendEvent::Offline("the disk is full".into()));
    assert!(["set aside", "line 3", "the disk is full"].iter().all(|text| window.shows(text)));
    window.click("Dismiss");
    assert_eq!(window.commands(), [DismissProblems.into()]);
}

#[test]
fn everything_that_can_be_used_has_a_label() {
    let mut window = Window::new(busy(vec![permission(1, "ls")]));
    for key in [Key::G, Key::B, Key::N, Key::T, Key::P, Key::Slash] {
        window.chord(key);
        let is_usable = |node: &accesskit::Node| {
            node.supports_action(accesskit::Action::Click)
                && !matches!(node.role(), Role::Label | Role::TextRun)
        };
        let nodes: Vec<_> = window
            .harness
            .root()
            .children_recursive()
            .map(|node| node.accesskit_node().data().clone())
            .filter(is_usable)
            .collect();
        assert!(nodes.len() > 10);
        // A dialog's backdrop and the scroll bars are egui's own, and cannot be named.
        let unnamed: Vec<_> = nodes
            .iter()
            .filter(|node| {
                node.label().is_none()
                    && !matches!(node.role(), Role::GenericContainer | Role::Unknown | Role::ScrollBar)
            })
            .collect();
        assert!(unnamed.is_empty(), "{key:?}: {unnamed:?}");
    }
}

use bridgeview_fleet::hosts::Qualify;
use bridgeview_store::Host;

use super::*;

fn host() -> Host {
    Host { number: 1, name: "box".into(), destination: "me@box".into(), program: None }
}

impl Window {
    /// Both machines have the same ids and names.
    fn with_host() -> Self {
        let mut window = Self::new(Snapshot { hosts: vec![host()], ..busy(Vec::new()) });
        window.hear_from_host(Update::Snapshot(busy(Vec::new()).into()));
        window
    }

    fn hear_from_host(&mut self, mut update: Update) {
        update.qualify(&host());
        self.tell(News::Remote("box".into(), Ok(update)));
    }

    fn sent_abroad(&self) -> Vec<Command> {
        self.jobs
            .try_iter()
            .filter_map(|job| if let Job::Remote(_, _, routed) = job { Some(*routed) } else { None })
            .collect()
    }

    fn cards(&self) -> usize {
        self.harness.query_all_by_label_contains("Card of ").count()
    }
}

#[test]
fn a_hosts_decision_is_announced_once_and_answered_there() {
    let mut window = Window::with_host();
    assert!(window.jobs.try_iter().any(|job| job == Job::Follow(vec![host()])));
    for _ in 0..2 {
        window.hear_from_host(Update::Decisions(vec![permission(7, "make")]));
    }
    assert_eq!(window.jobs.try_iter().filter(|job| matches!(job, Job::Notify(..))).count(), 1);
    window.tell(News::Update(Update::Decisions(Vec::new())));
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Num1]);
    assert_eq!(window.sent_abroad(), [Command::Answer { decision: 7, answer: Answer::Allow }]);
}

#[test]
fn a_lost_link_marks_its_cards_and_takes_no_answer() {
    let mut window = Window::with_host();
    window.hear_from_host(Update::Decisions(vec![permission(7, "make")]));
    window.press(&[Key::B]);
    assert!(window.cards() == 4 && !window.shows("Stale"));
    window.tell(News::Remote("box".into(), Err("cannot reach box: timed out".into())));
    window.tell(News::Update(Update::Snapshot(Snapshot { hosts: vec![host()], ..busy(Vec::new()) }.into())));
    assert!(window.cards() == 4 && window.shows("Cannot reach box"));
    assert_eq!(window.harness.query_all_by_label("Stale").count(), 2);
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Num1]);
    assert!(window.sent_abroad().is_empty() && window.shows("Not sent: box cannot be reached"));

    window.hear_from_host(Update::Snapshot(busy(Vec::new()).into()));
    assert!(!window.shows("Stale") && !window.shows("Cannot reach"));
    window.harness.state_mut().open_folder(Location::of_project("box:/shop"));
    window.tell(News::Update(Update::Hosts(Vec::new())));
    assert_eq!(window.cards(), 2);
    assert!(window.harness.state().state.location.project.starts_with('/'));
}

#[test]
fn a_host_is_added_and_a_folder_opened_there() {
    let mut window = Window::with_host();
    window.press(&[Key::U, Key::J, Key::Enter]);
    window.write("big me@big ~/my bin/bridgeview");
    window.press(&[Key::Enter]);
    let big = Host {
        number: 0,
        name: "big".into(),
        destination: "me@big".into(),
        program: Some("~/my bin/bridgeview".into()),
    };
    assert!(window.jobs.try_iter().any(|job| job == Job::AddHost(big.clone())));

    window.press(&[Key::U, Key::Enter, Key::Enter]);
    window.write("~/shop");
    window.press(&[Key::Enter]);
    assert_eq!(window.sent_abroad(), [Command::Locate { folder: "~/shop".into() }]);
    window.tell(News::Done(
        Command::Locate { folder: "box:~/shop".into() },
        serde_json::json!(Location::of_project("box:/srv/shop")),
    ));
    window.press(&[Key::N, Key::Enter]);
    let [Command::AddProject { .. }, Command::Spawn(spawn)] = &window.sent_abroad()[..] else { panic!() };
    assert_eq!(spawn.location, Location::of_project("/srv/shop"));
}

#[test]
fn a_dialog_that_a_menu_opens_has_the_keys_every_time() {
    let mut window = Window::with_host();
    for _ in 0..2 {
        window.press(&[Key::U, Key::ArrowDown, Key::Enter]);
        assert!(window.shows("Add a host") && window.harness.ctx.memory(|memory| memory.focused().is_some()));
        window.press(&[Key::Escape]);
    }
}

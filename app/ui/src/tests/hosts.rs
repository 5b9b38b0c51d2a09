use bridgeview_store::{DecisionId, Host, Machine, ProjectId};

use super::*;

fn host() -> Host {
    Host { number: 1, name: "box".into(), destination: "me@box".into(), program: None }
}

fn folder_on_host(path: &str) -> Location {
    Location::of_project(&ProjectId::from(path).on(Some("box")))
}

impl Window {
    /// Both machines have the same ids and names.
    fn with_host() -> Self {
        let mut window = Self::new(Snapshot { hosts: vec![host()], ..busy(Vec::new()) });
        window.hear_from_host(Update::Snapshot(busy(Vec::new()).into()));
        window
    }

    fn hear_from_host(&mut self, update: Update) {
        let update =
            received_from(Some("box"), || serde_json::from_value(serde_json::json!(update))).unwrap();
        self.send_event(BackendEvent::Remote("box".into(), Ok(update)));
    }

    fn sent_to_host(&self) -> Vec<Command> {
        self.commands()
            .into_iter()
            .filter(|command| command.host().unwrap().as_deref() == Some("box"))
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
        window.hear_from_host(Update::Queue { changed: vec![permission(7, "make")], closed: Vec::new() });
    }
    assert_eq!(window.jobs.try_iter().filter(|job| matches!(job, Job::Notify(..))).count(), 1);
    window.set_queue(Vec::new());
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Num1]);
    assert_eq!(
        window.sent_to_host(),
        [AnswerDecision { decision: DecisionId::from(7).on(Some("box")), answer: Answer::Allow }.into()]
    );
}

#[test]
fn a_lost_link_marks_its_cards_and_takes_no_answer() {
    let mut window = Window::with_host();
    window.hear_from_host(Update::Queue { changed: vec![permission(7, "make")], closed: Vec::new() });
    window.press(&[Key::B]);
    assert!(window.cards() == 4 && !window.shows("out of date"));
    window.send_event(BackendEvent::Remote("box".into(), Err("cannot reach box: timed out".into())));
    window.send_event(BackendEvent::Update(Update::Snapshot(
        Snapshot { hosts: vec![host()], ..busy(Vec::new()) }.into(),
    )));
    assert!(window.cards() == 4 && window.shows("Cannot reach box"));
    assert_eq!(window.harness.query_all_by_label("box is unreachable. This may be out of date").count(), 2);
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Num1]);
    assert!(window.sent_to_host().is_empty() && window.shows("Not sent: box cannot be reached"));

    window.hear_from_host(Update::Snapshot(busy(Vec::new()).into()));
    assert!(!window.shows("out of date") && !window.shows("Cannot reach"));
    window.harness.state_mut().open_folder(folder_on_host("/shop"));
    window.send_event(BackendEvent::Update(Update::Hosts(Vec::new())));
    assert_eq!(window.cards(), 2);
    assert!(window.harness.state().state.location.project.host().is_none());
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
    let locate = Command::from(Locate { host: Machine::named(Some("box")), folders: vec!["~/shop".into()] });
    window.write("~/shop");
    window.press(&[Key::Enter]);
    assert_eq!(window.sent_to_host(), std::slice::from_ref(&locate));
    window.reply(locate.clone(), serde_json::json!(folder_on_host("/srv/shop")));
    window.press(&[Key::N, Key::Enter]);
    let [Command::AddProject(AddProject { .. }), Command::Spawn(spawn)] = &window.sent_to_host()[..] else {
        panic!()
    };
    assert_eq!(spawn.location, folder_on_host("/srv/shop"));
}

#[test]
fn a_dialog_opened_from_a_menu_always_gets_the_focus() {
    let mut window = Window::with_host();
    for _ in 0..2 {
        window.press(&[Key::U, Key::ArrowDown, Key::Enter]);
        assert!(window.shows("Add a host") && window.harness.ctx.memory(|memory| memory.focused().is_some()));
        window.press(&[Key::Escape]);
    }
}

#[test]
fn a_host_with_a_missing_or_old_binary_is_offered_this_one() {
    let cause = bridgeview_api::ssh::incompatible(&host(), "its version is 0.0.1").cause;
    let mut window = Window::new(busy(Vec::new()));
    let add = bridgeview_api::requests::AddHost { host: host() };
    window.send_event(BackendEvent::Failed(Some(add.into()), cause.clone()));
    window.click("Install this version there");
    assert!(window.jobs.try_iter().any(|job| job == Job::InstallOn { host: host(), is_new: true }));

    let mut window = Window::with_host();
    window.send_event(BackendEvent::Remote("box".into(), Err(cause)));
    window.click("Install it there");
    assert!(window.jobs.try_iter().any(|job| job == Job::InstallOn { host: host(), is_new: false }));
    window.send_event(BackendEvent::Installed("box".into()));
    assert!(window.jobs.try_iter().any(|job| job == Job::Reconnect("box".into())));
}

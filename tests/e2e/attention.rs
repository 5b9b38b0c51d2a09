//! Notifications, snoozing, answering together and the log of decisions.

use crate::rig::display::{Display, Window};
use crate::rig::{Rig, until};

/// Asks once it has read a line.
fn asker(rig: &Rig, name: &str, question: &str) {
    rig.script(name, &format!("read go; bridgeview ask '{question}' --option Yes >{name}.txt; exec cat"));
}

#[test]
#[ignore = "needs tests/run"]
fn a_decision_notifies_once_with_no_window_and_again_after_a_snooze() {
    let mut rig = Rig::new();
    rig.add_desktop();
    rig.configure("[notifications]\nsound = true");
    asker(&rig, "Ada", "Is <b>this</b> fine?");
    asker(&rig, "Bo", "And this?");
    rig.enter("Ada", "");
    let first = &rig.notifications(1)[0];
    for part in ["Ada needs you", "Is &lt;b&gt;this&lt;/b&gt; fine?", "sound-name"] {
        assert!(first.contains(part), "{first}");
    }
    let (id, _) = rig.decision("question");

    rig.kill_supervisor();
    rig.enter("Bo", "");
    assert!(rig.notifications(2)[1].contains("Bo needs you"));

    // A busy fleet does not put it off.
    rig.script("Cy", "while bridgeview signal working --note $((n += 1)); do sleep 0.1; done");
    assert!(rig.json(&["snooze", &id, "--for", "1"])["snoozed_until"].is_string());
    assert!(rig.notifications(3)[2].contains("Ada needs you"));
    assert!(rig.list(&["decisions"]).iter().all(|decision| decision["snoozed_until"].is_null()));
}

#[test]
#[ignore = "needs tests/run"]
fn a_burst_makes_one_notification_and_twins_take_one_answer() {
    let mut rig = Rig::new();
    rig.add_desktop();
    for (name, question) in [("Ada", "Deploy?"), ("Bo", "Deploy?"), ("Cy", "Deploy twice?")] {
        let wait = "until [ -e go ]; do sleep 0.05; done";
        rig.script(name, &format!("{wait}; bridgeview ask '{question}' --option Yes >{name}.txt; exec cat"));
    }
    // They ask while no supervisor runs, so the next one meets all three at once.
    rig.kill_supervisor();
    std::fs::write(rig.project.join("go"), "").unwrap();
    until("all have asked", || (rig.spooled().len() >= 3).then_some(()));
    let twin = rig.list(&["decisions"]).into_iter().find(|open| open["agent"] == "Ada").unwrap();
    assert!(rig.notifications(1)[0].contains("3 decisions need you"));

    rig.ok(&["answer", &twin["id"].to_string(), "--choose", "Yes", "--alike"]);
    ["Ada.txt", "Bo.txt"].iter().for_each(|file| rig.wait_for_file(file, "Yes\n"));
    let [open] = &rig.list(&["decisions"])[..] else { panic!() };
    assert_eq!(open["agent"], "Cy");
    let log = rig.list(&["decisions", "--answered"]);
    assert!(log.len() == 2 && log.iter().all(|closed| closed["answer"]["choose"][0][0] == "Yes"), "{log:?}");
}

#[test]
#[ignore = "needs tests/run"]
fn the_pane_that_the_user_is_looking_at_raises_no_notification() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.add_desktop();
    asker(&rig, "Ada", "In sight?");
    asker(&rig, "Bo", "Out of sight?");
    let window = Window::open(&rig);
    window.wait_for_pane("Ada");
    window.keys("ctrl+shift+1 Return");
    rig.wait("Ada", "needs_input");
    rig.enter("Bo", "");
    assert!(rig.notifications(1)[0].contains("Bo needs you"));
    window.wait_for_title("Bridgeview (1)");
    window.keys("ctrl+shift+d");
    window.wait_for_title("Bridgeview (2)");
}

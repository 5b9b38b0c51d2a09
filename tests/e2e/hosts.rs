//! Other machines, over a real ssh and sshd.

use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::Ordering::SeqCst;

use bridgeview_api::Client;
use bridgeview_api::payloads::Outcome;
use bridgeview_api::requests::GetOutcome;
use bridgeview_store::Host;
use serde_json::{Value, json};

use crate::rig::display::{Display, Window};
use crate::rig::{Rig, until};
use crate::supervision::ECHO;

#[test]
#[ignore = "needs tests/run"]
fn a_remote_agent_is_typed_in_and_answered_in_the_window_and_outlasts_a_cut() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let (machine, other) = (rig.add_host("box"), rig.add_host("spare"));
    let there = &machine.rig;
    let script = r#"read -r line; echo "$line" >typed; bridgeview ask First? --option Yes >first
        n=0; until [ -e go ]; do n=$((n+1)); echo "count $n"; sleep 0.1; done
        for _ in 1 2 3 4 5; do n=$((n+1)); echo "count $n"; done
        bridgeview ask Second? --option Again >second; read -r line; echo "$line" >typed; read end"#;
    let agent = rig
        .list(&Rig::on("box", &machine, &["spawn", "exec", "--name", "Ada", "--", "sh", "-c", script]))
        .remove(0);
    assert_eq!(json!([agent["host"], agent["cwd"]]), json!(["box", there.project]));
    let window = Window::open(&rig);
    until("it is in the grid", || (there.pane_size("Ada") != (120, 40)).then_some(()));
    window.keys("ctrl+shift+1");
    window.type_text("hello there\n");
    there.wait_for_file("typed", "hello there\n");
    window.wait_for_title("Bridgeview");
    let answer = || {
        let decision = until("it is queued here", || {
            rig.list(&["decisions"]).into_iter().find(|decision| decision["host"] == "box")
        });
        window.keys("ctrl+shift+d");
        window.wait_for_title("Bridgeview (1)");
        window.keys("ctrl+shift+j");
        window.answer("1", &decision["id"].to_string());
    };
    answer();
    there.wait_for_file("first", "Yes\n");
    there.wait_for_text("Ada", "count 3");
    assert_eq!(machine.wire.logins.load(SeqCst), 1);

    machine.wire.is_down.store(true, SeqCst);
    machine.wire.cut();
    there.sh("touch go");
    there.decision("question");
    other.rig.script("Bo", "bridgeview ask Elsewhere?");
    window.wait_for_title("Bridgeview (1)");
    let listed = rig.finish(&["--json", "decisions"]);
    assert!(String::from_utf8_lossy(&listed.stderr).contains("box is left out"));
    let theirs = serde_json::from_slice::<Value>(&listed.stdout).unwrap()[0]["id"].to_string();
    rig.ok(&["answer", &theirs, "--choose", "Fine"]);
    window.wait_for_title("Bridgeview");

    machine.wire.is_down.store(false, SeqCst);
    window.wait_for_title("Bridgeview (1)");
    assert_eq!(rig.list(&["decisions"]).len(), 1);
    assert_eq!(rig.list(&["--host", "box", "decisions"]), rig.list(&["decisions"]));
    answer();
    there.wait_for_file("second", "Again\n");
    window.keys("ctrl+shift+1");
    window.type_text("and again\n");
    there.wait_for_file("typed", "and again\n");
    assert_eq!(rig.json(&["--host", "box", "explain", "Ada"])["pid"], agent["pid"]);
    let screen = rig.ok(&["--host", "box", "screen", "Ada", "--history"]);
    let counts = Vec::from_iter(
        screen.lines().filter_map(|line| line.strip_prefix("count ")?.trim().parse::<usize>().ok()),
    );
    assert!(counts.len() > 7 && counts.iter().copied().eq(1..=counts.len()), "{screen}");
    assert_eq!((there.count_events("Ada", "asked"), there.count_events("Ada", "answered")), (2, 2));
}

#[test]
#[ignore = "needs tests/run"]
fn text_stays_text_and_a_hosts_things_are_listed_beside_ours() {
    let mut rig = Rig::new();
    rig.set("ONLY_HERE", "secret");
    let machine = rig.machine("box");
    let (there, odd) = (&machine.rig, r#"it's $(touch pwned) `id` "x"; *"#);
    let folder = there.root.join(odd);
    std::fs::create_dir(&folder).unwrap();
    there.write_in_home(".profile", "export FROM_LOGIN=yes");
    rig.ok(&["host", "add", "box", "box"]);
    let script = format!(r#"echo "[$ONLY_HERE] $FROM_LOGIN" >seen; {ECHO}"#);
    rig.ok(&[
        "--host",
        "BOX",
        "-C",
        folder.to_str().unwrap(),
        "spawn",
        "exec",
        "--name",
        "Ada",
        "--prompt",
        odd,
        "--",
        "sh",
        "-c",
        &script,
    ]);
    let mut send =
        rig.command(&["send", "Ada", "-", "--wait", "--host=box"]).stdin(Stdio::piped()).spawn().unwrap();
    send.stdin.take().unwrap().write_all(b"From stdin\n").unwrap();
    assert!(send.wait().unwrap().success());
    there.wait_for_file(&format!("../{odd}/got.txt"), &format!("{odd}\nFrom stdin\n"));
    assert_eq!(
        (there.read(&format!("../{odd}/seen")).unwrap(), there.sh("find .. -name pwned")),
        ("[] yes\n".into(), String::new())
    );

    rig.script("Ada", "read end");
    rig.ok(&Rig::on("box", &machine, &["task", "add", "Theirs"]));
    there.save_claude("far", &[there.prompt("A wombat")]);
    for (command, hosts) in [
        (&["agents", "--all"][..], json!([null, "box"])),
        (&["task", "list", "--all"], json!(["box"])),
        (&["history", "wombat", "--all"], json!(["box"])),
    ] {
        assert_eq!(Value::from_iter(rig.list(command).iter().map(|item| item["host"].clone())), hosts);
    }
    rig.fails(&["--host", "box", "stop", "Nobody"], "no agent");
    rig.fails(&["--host", "other", "agents"], "there is no host");

    // Far more panes than sshd would allow sessions.
    let host: Host =
        serde_json::from_value(json!({ "number": 1, "name": "box", "destination": "box" })).unwrap();
    let pane = rig.endpoint().on(&host).pane(&there.agent("Ada")["id"].as_str().unwrap().into(), 1);
    let mut panes = Vec::from_iter((0..30).map(|_| pane.connect().unwrap()));
    assert!(panes.iter_mut().all(|pane| pane.snapshot(false).unwrap().screen.text().contains("From stdin")));
    assert_eq!(machine.wire.logins.load(SeqCst), 1);

    rig.script("Eve", "bridgeview --host box keys Ada Enter; read end");
    rig.wait_for_text("Eve", "for a person to do");
    rig.ok(&["host", "remove", "box"]);
    assert_eq!(
        (rig.list(&["host", "list"]).len(), there.list(&["agents", "--all"])[0]["stage"].clone()),
        (0, json!("idle"))
    );
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_in_flight_is_applied_once_or_reported_as_not_sent() {
    let rig = Rig::new();
    let machine = rig.add_host("box");
    let (there, wire) = (&machine.rig, &machine.wire);
    there.script("Ada", ECHO);
    // Large even when compressed, so that the wire can tell it from the other messages.
    let mut random = fastrand::Rng::with_seed(1);
    let text = String::from_iter((0..2500).map(|_| random.alphanumeric()));
    // First the prompt is lost, and then its reply.
    for (way, is_applied) in [(0, false), (1, true)] {
        rig.ok(&["--host", "box", "status"]);
        *wire.loses_at_large_message.lock().unwrap() = Some(way);
        let send = rig
            .command(&["--host", "box", "send", "Ada", &text])
            .stderr(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        until("the prompt is on its way", || wire.loses[way].load(SeqCst).then_some(()));
        if is_applied {
            there.wait_for_file("got.txt", &format!("{text}\n"));
        }
        wire.cut();
        let output = send.wait_with_output().unwrap();
        assert_eq!(
            (output.status.success(), String::from_utf8_lossy(&output.stderr).contains("not sent")),
            (is_applied, !is_applied),
            "{output:?}"
        );
    }
    assert_eq!(there.count_events("Ada", "prompt queued"), 1);

    assert_eq!(
        Client::existing(&there.endpoint().home)
            .unwrap()
            .request(GetOutcome { token: "other".into() })
            .unwrap(),
        Outcome::NeverArrived
    );
}

#[test]
#[ignore = "needs tests/run"]
fn each_way_to_fail_gets_its_remedy() {
    let rig = Rig::new();
    let machine = rig.machine("box");
    let there = &machine.rig;
    there.script_on_path("old", "echo \"error: unrecognized subcommand 'relay'\" >&2; exit 2");
    there.script_on_path("future", "echo bridgeview-relay 99 9.0.0; cat");
    there.script_on_path("it's noisy", "printf Welcome; exec bridgeview \"$@\"");
    for (program, remedy) in [
        ("absent; touch pwned", "host add --install"),
        ("old", "install version"),
        ("future", "its version is 9.0.0"),
    ] {
        rig.fails(&["host", "add", "box", "box", "--program", program], remedy);
    }
    rig.fails(&["host", "add", "box", "--", "-oProxyCommand=false"], "one word");
    rig.fails(&["host", "add", "my box", "box"], "letters");
    for (harm, remedy) in [
        (
            "mv ../key.pub ../kept; ssh-keygen -qt ed25519 -N '' -f ../stranger; cp ../stranger.pub ../key.pub",
            "ssh-copy-id box",
        ),
        ("mv ../kept ../key.pub; mv ../known ../kept", "run `ssh box` once"),
        ("echo \"$(cut -d' ' -f1 ../kept) $(cat ../key.pub)\" >../known", "has changed"),
    ] {
        rig.sh(harm);
        rig.fails(&["host", "add", "box", "box"], remedy);
    }
    assert_eq!((rig.list(&["host", "list"]).len(), there.sh("find .. -name pwned")), (0, String::new()));
    rig.sh("mv ../kept ../known");
    rig.ok(&["host", "add", "box", "box", "--program", "~/../bin/it's noisy"]);
    rig.fails(&["host", "add", "Box", "box"], "already");
    assert_eq!(rig.list(&["host", "list"])[0]["connected"], true);
    machine.wire.is_down.store(true, SeqCst);
    machine.wire.cut();
    until("it shows as lost", || {
        rig.list(&["host", "list"])[0]["problem"].as_str()?.contains("cannot reach box").then_some(())
    });
    rig.fails(&["--host", "box", "send", "Ada", "Hi"], "not sent");
}

#[test]
#[ignore = "needs tests/run"]
fn commands_go_on_after_an_upgrade_under_a_live_link() {
    let rig = Rig::new();
    let machine = rig.machine("box");
    let install = || machine.rig.sh("cp -L ../bin/bridgeview ../new && mv ../new ../bin/bridgeview");
    install();
    rig.ok(&["host", "add", "box", "box"]);
    install();
    assert_eq!(rig.json(&Rig::on("box", &machine, &["task", "add", "After"]))["host"], "box");
}

//! Each worktree's ports, its dev server and its tear-down.

use bridgeview_api::requests::OpenCompanion;
use bridgeview_store::PaneRole;
use serde_json::json;

use crate::rig::{Rig, is_running, until};

#[test]
#[ignore = "needs tests/run"]
fn each_worktree_and_the_check_get_ports_of_their_own_and_the_projects_path() {
    let rig = Rig::with_repository();
    let log = r#"echo "$BRIDGEVIEW_PORT $BRIDGEVIEW_PROJECT" >>"$HOME/ports""#;
    rig.configure(&format!("[workflow]\ncheck = '{log}'"));
    rig.work("Ada", &format!("{log}; touch hers"), &[]);
    rig.assessment("Ada");
    rig.work("Bo", log, &[]);
    let log = rig.read("../home/ports").unwrap();
    let lines = log.lines().take(3).map(|line| line.split_once(' ').unwrap());
    let mut ports = Vec::from_iter(lines.map(|(port, project)| {
        assert_eq!(project, rig.project.to_str().unwrap());
        port.parse::<u16>().unwrap()
    }));
    assert_eq!(rig.agent("Ada")["port"], ports[0]);
    ports.sort();
    assert!(ports[1] - ports[0] >= 10 && ports[2] - ports[1] >= 10, "{ports:?}");
}

#[test]
#[ignore = "needs tests/run"]
fn a_dev_server_is_no_agent_and_ends_with_an_approval_or_archiving() {
    for approves in [true, false] {
        let rig = Rig::with_repository();
        rig.configure("[workflow]\nrun = 'setsid sleep 600 & echo $! >\"$HOME/daemon\"; exec cat'");
        rig.work("Ada", "touch hers", &[]);
        let server = rig.request(OpenCompanion { agent: "Ada".into(), role: PaneRole::Run }).unwrap();
        let daemon = json!(until("it runs", || rig.read("../home/daemon")?.trim().parse::<u32>().ok()));
        assert_eq!(rig.list(&["agents", "--all"]).len(), 1);
        if approves {
            rig.complete("Ada", &[]);
            assert!(!is_running(&daemon));
            assert_eq!(rig.agent("Ada")["worktree"]["exists"], false);
        } else {
            rig.ok(&["stop", "Ada"]);
            rig.ok(&["task", "release", "shop-1"]);
            rig.ok(&["archive", "Ada"]);
        }
        assert!(!is_running(&json!(server.pid)));
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_tear_down_runs_once_the_work_is_saved_and_cannot_keep_a_worktree() {
    let rig = Rig::with_repository();
    rig.configure(
        "[workflow]\nteardown = 'git clean -qfdx; touch log; echo $BRIDGEVIEW_PORT >>\"$HOME/down\"; false'",
    );
    let folders = ["Ada", "Bo"].map(|name| rig.work(name, &format!("touch {name}"), &[]));
    let ports = format!("{}\n{}\n", rig.agent("Ada")["port"], rig.agent("Bo")["port"]);
    assert!(rig.complete("Ada", &[]).contains("The tear-down failed"));
    rig.ok(&["stop", "Bo"]);
    rig.ok(&["worktree", "remove", "Bo", "--force"]);
    assert!(folders.iter().all(|folder| !folder.exists()));
    rig.sh(&format!("git cat-file -e {}:Bo", rig.agent("Bo")["worktree"]["recovery"]));
    assert_eq!(rig.read("../home/down").unwrap(), ports);
}

#[test]
#[ignore = "needs tests/run"]
fn an_untrusted_run_command_does_not_run() {
    let rig = Rig::with_repository();
    rig.sh("mkdir .bridgeview; printf '[workflow]\\nrun = \"touch ran\"' >.bridgeview/config.toml");
    rig.script("Ada", "cat");
    let refusal = rig.request(OpenCompanion { agent: "Ada".into(), role: PaneRole::Run }).unwrap_err();
    assert!(refusal.to_string().contains("not trusted"), "{refusal}");
}

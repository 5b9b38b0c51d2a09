//! Who each request counts as, and what only a person may approve.

use serde_json::{Value, json};

use crate::rig::repository::WORKER;
use crate::rig::{BINARY, Rig, until};

/// Runs each line that is typed, and leaves its output in `~/printed`.
const RUNNER: &str = r#"while IFS= read -r line; do
    (eval "$line") >"$HOME/printing" 2>&1 </dev/null; mv "$HOME/printing" "$HOME/printed"
done"#;
const PROPOSAL: &str = "is a proposal, and waits for a person";

/// Returns what the command printed. The agent runs `RUNNER`.
#[track_caller]
fn run_in(rig: &Rig, name: &str, command: &str) -> String {
    rig.enter(name, command);
    let printed = until(&format!("{name} has run {command:?}"), || rig.read("../home/printed"));
    std::fs::remove_file(rig.root.join("home/printed")).unwrap();
    printed
}

#[track_caller]
fn assert_prints(rig: &Rig, name: &str, command: &str, text: &str) {
    let printed = run_in(rig, name, command);
    assert!(printed.contains(text), "{name}: {command}: {printed}");
}

/// Puts Bo's work in review, and two programs on the PATH: `approve FILE` tries each way to approve
/// that work and leaves the output in `~/FILE`, and `cleared COMMAND` drops the pane's variables.
fn offer_work(rig: &Rig) -> String {
    rig.work("Bo", "touch his", &[]);
    rig.assessment("Bo");
    let (id, _) = rig.decision("review");
    rig.put_on_path("bridgeview", BINARY.as_ref());
    rig.script_on_path(
        "approve",
        &format!(
            r#"for request in 'answer {id} --allow' 'complete Bo' 'task accept shop-1' 'task close shop-1'; do
                bridgeview $request
            done >"$HOME/$1.draft" 2>&1
            mv "$HOME/$1.draft" "$HOME/$1""#
        ),
    );
    rig.script_on_path(
        "cleared",
        r#"exec env -i HOME="$HOME" PATH="$PATH" BRIDGEVIEW_HOME="$BRIDGEVIEW_HOME" "$@""#,
    );
    id
}

#[track_caller]
fn assert_refused(rig: &Rig, file: &str, actor: &str) {
    let printed = until(&format!("{file} has tried to approve"), || rig.read(&format!("../home/{file}")));
    assert_eq!(printed.matches(&format!("refused from inside {actor}")).count(), 4, "{file}: {printed}");
}

fn actor_of(agent: &Value) -> Value {
    json!({ "kind": "agent", "id": agent["id"], "name": agent["name"] })
}

#[track_caller]
fn wait_for_claims(rig: &Rig, count: usize) -> Vec<Value> {
    until(&format!("{count} tasks have started"), || {
        let claims = rig.list(&["events"]).into_iter().filter(|event| event["kind"] == "task claimed");
        Some(Vec::from_iter(claims.map(|event| event["task"].clone()))).filter(|tasks| tasks.len() >= count)
    })
}

/// The id of the decision about this task.
#[track_caller]
fn proposal_of(rig: &Rig, task: &str) -> String {
    let is_for_it = |decision: &Value| decision["kind"] == "proposal" && decision["task"] == task;
    until(&format!("{task} is queued"), || rig.list(&["decisions"]).into_iter().find(is_for_it))["id"]
        .to_string()
}

#[test]
fn events_tasks_and_answers_record_their_actor() {
    let rig = Rig::new();
    rig.configure("[[rules]]\nname = 'nudge'\nstage = 'needs_input'\nsend = 'Hello'\nwait = 0.1");
    let user = json!({ "kind": "user" });
    assert_eq!(rig.json(&["task", "add", "Mine"])["created_by"], user);
    let ada = actor_of(&rig.script(
        "Ada",
        "bridgeview signal idle; bridgeview task add Hers; bridgeview task comment shop-1 Noted; bridgeview ask Which",
    ));
    rig.wait_for_events("Ada", "rule fired", 1);
    rig.ok(&["answer", &rig.decision("question").0, "--choose", "This"]);
    assert_eq!(rig.wait("Ada", "stopped")["started_by"], user);

    let events = rig.list(&["events"]);
    let rule = json!({ "kind": "rule", "name": "nudge" });
    for (kind, actors) in [
        ("task added", json!([user, ada])),
        ("task edited", json!([ada])),
        ("launched", json!([user])),
        ("signalled idle", json!([ada])),
        ("asked", json!([ada])),
        ("rule fired", json!([rule])),
        ("prompt queued", json!([rule])),
        ("answered", json!([user])),
        ("exited", json!([{ "kind": "system" }])),
    ] {
        let logged = events.iter().filter(|event| event["kind"] == kind).map(|event| event["actor"].clone());
        assert_eq!(Value::from_iter(logged), actors, "{kind}");
    }
    assert_eq!(rig.json(&["task", "show", "shop-2"])["created_by"], ada);
    assert_eq!(rig.json(&["task", "show", "shop-1"])["comments"][0]["author"], "Ada");
    let closed = rig.list(&["decisions", "--answered"]);
    assert_eq!(closed.iter().find(|closed| closed["kind"] == "question").unwrap()["answered_by"], user);
}

#[test]
fn an_agents_descendants_cannot_approve_however_they_are_started() {
    let rig = Rig::new();
    offer_work(&rig);
    rig.script("Ada", RUNNER);
    let mut routes = vec![
        ("child", "approve child"),
        ("cleared", "cleared approve cleared"),
        ("orphan", "cleared approve orphan &"),
    ];
    // macOS has no setsid program.
    routes.extend(cfg!(target_os = "linux").then_some(("detached", "setsid -f approve detached")));
    for (file, command) in routes {
        run_in(&rig, "Ada", command);
        assert_refused(&rig, file, "the agent Ada");
    }
    assert_eq!(rig.agent("Bo")["stage"], "review");
}

#[test]
fn what_an_agent_has_bridgeview_start_cannot_approve_and_the_users_shell_can() {
    let rig = Rig::new();
    let review = offer_work(&rig);
    rig.ok(&["spawn", "shell", "--name", "Sh", "--", "-c", "test -e again && approve resumed"]);
    rig.wait("Sh", "stopped");
    let ada = rig.script("Ada", RUNNER);
    for (file, command, actor) in [
        ("shell", "bridgeview spawn shell -- -c 'approve shell'", "Ada"),
        ("cleared", "bridgeview spawn shell -- -c 'cleared approve cleared'", "Ada"),
        ("nested", r#"bridgeview spawn shell -- -c 'bridgeview spawn shell -- -c "approve nested"'"#, "Ada"),
        ("resumed", "touch again; bridgeview resume Sh", "Ada"),
        ("run", "bridgeview run exec Go -- approve run", "Ada"),
        ("exec", "bridgeview spawn exec --name Cy -- approve exec", "Cy"),
    ] {
        run_in(&rig, "Ada", command);
        assert_refused(&rig, file, &format!("the agent {actor}"));
    }
    assert_eq!(rig.agent("Cy")["started_by"], actor_of(&ada));
    rig.ok(&["run", "exec", "Go", "--", "approve", "users-run"]);
    assert_refused(&rig, "users-run", "the agent run-");
    assert_eq!(rig.agent("Bo")["stage"], "review");

    rig.ok(&["spawn", "shell", "--", "-c", &format!("bridgeview answer {review} --allow")]);
    rig.wait("Bo", "complete");
}

#[test]
#[ignore = "needs tests/run"]
fn checks_hooks_and_set_up_commands_act_as_the_agent_whose_code_they_run() {
    let rig = Rig::with_repository();
    offer_work(&rig);
    rig.configure(
        "[workflow]\ncheck = 'approve check; cleared approve cleared'\n\
         setup = 'case $PWD in */checks/*) approve check-setup ;; *) approve setup ;; esac'",
    );
    for hook in ["pre-commit", "post-commit"] {
        rig.script_file(&format!(".git/hooks/{hook}"), &format!("approve {hook}"));
    }
    rig.work("Ada", "touch hers", &[]);
    for file in ["setup", "check-setup", "pre-commit", "check"] {
        assert_refused(&rig, file, "the agent Ada");
    }
    assert_refused(&rig, "cleared", "a check");
    assert_eq!(rig.assessment("Ada")["passed"], true);

    // The user's approval does not lend the user's rights to what it runs.
    rig.sh("rm ~/check; touch moved; git add moved; git -c core.hooksPath=none commit -qm Moved");
    rig.complete("Ada", &[]);
    for file in ["check", "post-commit"] {
        assert_refused(&rig, file, "the agent Ada");
    }
    assert_eq!(rig.commits(), ["Start", "Moved", "shop-2: Work of Ada"]);
}

#[test]
fn auto_mode_starts_an_agents_task_only_once_a_person_has_accepted_it() {
    let rig = Rig::new();
    rig.script("Ada", "for title in Wanted Unwanted; do bridgeview task add $title --priority 0; done");
    rig.wait("Ada", "stopped");
    rig.kill_supervisor();
    rig.add_job("Mine", "true", &["--priority", "4"]);
    rig.ok(&["auto", "4", "--kind", "exec", "--", "sh", "-c", WORKER]);
    assert_eq!(wait_for_claims(&rig, 1), ["shop-3"]);
    assert_eq!(rig.decision("proposal").1["agent"], "Ada");
    assert_eq!(rig.ok(&["task", "list"]).matches("proposed by Ada").count(), 2);

    rig.ok(&["answer", &proposal_of(&rig, "shop-2"), "--deny", "--reason", "Not now"]);
    let declined = rig.json(&["task", "show", "shop-2"]);
    assert_eq!([&declined["status"], &declined["comments"][0]["text"]], ["closed", "Not now"]);
    rig.ok(&["answer", &proposal_of(&rig, "shop-1"), "--allow"]);
    assert_eq!(wait_for_claims(&rig, 2), ["shop-3", "shop-1"]);
    assert!(rig.list(&["decisions"]).iter().all(|decision| decision["kind"] != "proposal"));
}

#[test]
fn an_agent_can_withdraw_its_proposal_and_cannot_accept_start_or_revive_one() {
    let rig = Rig::new();
    rig.script("Ada", RUNNER);
    rig.script("Bo", RUNNER);
    assert_prints(&rig, "Ada", "bridgeview task add Hers", "It is a proposal");
    let answer = format!("answer {} --allow", proposal_of(&rig, "shop-1"));
    for (name, command, refusal) in [
        ("Ada", "claim shop-1", PROPOSAL),
        ("Ada", "assign shop-1 Bo", PROPOSAL),
        ("Ada", "spawn exec --task shop-1 -- cat", PROPOSAL),
        ("Ada", "task accept shop-1", "for a person to do"),
        ("Ada", answer.as_str(), "for a person to do"),
        ("Bo", "task close shop-1", "for a person to do"),
    ] {
        assert_prints(&rig, name, &format!("bridgeview {command}"), refusal);
    }
    assert_prints(&rig, "Ada", "bridgeview task close shop-1", "Closed shop-1");
    assert!(rig.list(&["decisions"]).is_empty());

    rig.ok(&["task", "add", "Closed"]);
    rig.ok(&["task", "close", "shop-2"]);
    rig.ok(&["task", "add", "Blocked"]);
    rig.ok(&["task", "edit", "shop-3", "--block"]);
    for (task, revive) in [("shop-2", "reopen"), ("shop-3", "edit --unblock")] {
        assert_prints(
            &rig,
            "Ada",
            &format!("bridgeview task {revive} {task}; bridgeview claim {task}"),
            PROPOSAL,
        );
    }
    for task in ["shop-2", "shop-3"] {
        assert_prints(&rig, "Ada", &format!("bridgeview task close {task}"), "for a person to do");
    }
    rig.ok(&["answer", &proposal_of(&rig, "shop-3"), "--deny"]);
    assert_eq!(rig.json(&["task", "show", "shop-3"])["status"], "blocked");
    rig.ok(&["task", "accept", "shop-2"]);
    run_in(&rig, "Ada", "bridgeview claim shop-2");
    assert_eq!(rig.agent("Ada")["task"], "shop-2");

    // Her comment is an edit once the task can go to another agent.
    run_in(&rig, "Ada", "bridgeview task comment shop-2 'Also drop the tests'");
    assert!(rig.json(&["task", "show", "shop-2"])["proposal"].is_null());
    run_in(&rig, "Ada", "bridgeview task release shop-2");
    assert_eq!(rig.json(&["task", "show", "shop-2"])["proposal"]["change"], "edited");
}

#[test]
fn an_agent_cannot_finish_a_task_by_making_it_the_epic_of_its_own() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Unstarted"]);
    rig.ok(&["task", "add", "Hers"]);
    rig.script("Ada", RUNNER);
    run_in(&rig, "Ada", "bridgeview claim shop-2; bridgeview task edit shop-2 --parent shop-1");
    rig.ok(&["task", "close", "shop-2"]);
    rig.add_job("Next", "true", &[]);
    rig.ok(&["auto", "1", "--kind", "exec", "--", "sh", "-c", WORKER]);
    // Finished epics are closed before any task is started.
    wait_for_claims(&rig, 2);
    assert_eq!(rig.json(&["task", "show", "shop-1"])["status"], "open");
}

#[test]
fn a_lead_may_start_its_own_tasks_only_if_the_user_launched_it() {
    let rig = Rig::new();
    let start = |task: &str| run_in(&rig, "Lead", &format!("bridgeview spawn exec --task {task} -- cat"));
    rig.script("Ada", RUNNER);
    rig.ok(&["spawn", "exec", "--name", "Lead", "--lead", "--", "sh", "-c", RUNNER]);
    run_in(&rig, "Ada", "bridgeview task add Hers");
    run_in(&rig, "Lead", "bridgeview task add First; bridgeview task add Second");
    assert!(start("shop-1").contains(PROPOSAL));
    start("shop-2");
    assert_eq!(rig.json(&["task", "show", "shop-2"])["status"], "in_progress");

    for name in ["Ada", "Lead"] {
        assert_prints(&rig, name, "bridgeview spawn exec --lead -- cat", "for a person to do");
    }
    rig.ok(&["stop", "Lead"]);
    assert_prints(&rig, "Ada", "bridgeview resume Lead", "running again");
    assert!(start("shop-3").contains(PROPOSAL));
}

#[test]
#[ignore = "needs tests/run"]
fn no_rule_approves_a_task_that_an_agent_added_imported_or_edited_until_it_is_accepted() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'true'\napprove = [{ types = ['chore'] }]");
    let start = |name: &str, task: &str| {
        rig.ok(&["spawn", "exec", "--name", name, "--task", task, "--", "sh", "-c", WORKER]);
    };
    let untouched = rig.add_job("Untouched", "touch untouched", &["--type", "chore"]);
    rig.add_job("Retyped", "touch retyped", &["--type", "feature"]);
    // The prompt ends with the comment, which the worker must not run.
    rig.add_job("Commented", "touch commented #", &["--type", "chore"]);
    let record =
        json!({ "id": "old-1", "title": "Imported", "type": "chore", "description": "DO touch imported" });
    rig.write_in_home("tasks.jsonl", &format!("{record}\n"));
    rig.script("Ada", RUNNER);
    let touched = [
        ("Retyped", "shop-2", "edit shop-2 --type chore"),
        ("Commented", "shop-3", "comment shop-3 More"),
        ("Added", "shop-4", "add Added --type chore --description 'DO touch added'"),
        ("Imported", "old-1", "import ~/tasks.jsonl"),
    ];
    for (name, task, change) in touched {
        run_in(&rig, "Ada", &format!("bridgeview task {change}"));
        start(name, task);
        rig.wait(name, "review");
        assert_eq!(rig.assessment(name)["passed"], true, "{name}");
    }
    // Completions go in order, so any of theirs would have come before this one.
    start("Untouched", &untouched);
    rig.wait("Untouched", "complete");
    assert_eq!(rig.commits(), ["Start", "shop-1: Untouched"]);
    let closed = rig.list(&["decisions", "--answered"]);
    let review = closed.iter().find(|closed| closed["agent"] == "Untouched" && closed["answer"] == "allow");
    assert_eq!(review.unwrap()["answered_by"], json!({ "kind": "rule", "name": "approve" }));

    for (name, task, _) in touched {
        rig.ok(&["task", "accept", task]);
        rig.wait(name, "complete");
        assert_eq!(rig.commits().last().unwrap(), &format!("{task}: {name}"));
    }
}

#[test]
fn removing_or_emptying_a_trusted_workflow_needs_trust_again() {
    let rig = Rig::new();
    let file = rig.project.join(".bridgeview/config.toml");
    let trusted = "[workflow]\ncheck = 'false'\n";
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    std::fs::write(&file, trusted).unwrap();
    rig.ok(&["trust"]);
    rig.work("Ada", "true", &[]);
    assert_eq!(rig.assessment("Ada")["passed"], false);
    let assert_needs_trust = || {
        rig.fails(&["complete", "Ada"], "not trusted");
        rig.fails(&["auto", "1"], "not trusted");
        assert!(rig.ok(&["trust", "--show"]).contains("removed or emptied"));
    };
    for text in ["", "[workflow]\n", "[workflow]\n# check = 'false'\n", "[terminal]\nscrollback = 1000\n"] {
        std::fs::write(&file, text).unwrap();
        assert_needs_trust();
    }
    std::fs::write(&file, trusted).unwrap();
    assert!(rig.ok(&["trust", "--show"]).contains("Nothing waits"));

    std::fs::remove_file(&file).unwrap();
    assert_needs_trust();
    rig.ok(&["trust"]);
    assert_eq!(rig.json(&["complete", "Ada"])["stage"], "complete");
}

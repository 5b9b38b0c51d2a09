//! Comment threads, from the command line and through the agent's own commands.

use serde_json::{Value, json};

use crate::rig::{Rig, until};

fn places(threads: &[Value]) -> Value {
    threads
        .iter()
        .map(|thread| json!([thread["path"], thread["line"], thread["end_line"], thread["code_changed"]]))
        .collect()
}

#[test]
fn threads_follow_their_code_take_the_agents_reply_and_are_resolved() {
    let rig = Rig::with_repository();
    rig.work("Ada", "seq -f 'the line number %g' 20 >n; mkdir folder; touch folder/a", &[]);
    rig.work("Bo", "true", &[]);
    rig.fails(&["comment", "Ada", "n:21", "x"], "has no line 21");
    rig.fails(&["comment", "Ada", "gone:1", "x"], "there is no file gone");
    rig.fails(&["comment", "Ada", "folder", "x"], "there is no file folder");
    rig.fails(&["comment", "Ada", "n:1", " "], "the comment is empty");
    rig.fails(&["comments", "Ada", "--send"], "no unsent comments");
    rig.ok(&["comment", "Ada", "n:3-4", "Why $(these)?"]);
    rig.ok(&["comment", "Ada", "n:15", "--", "-Not this"]);
    rig.work_on("Ada", "bridgeview comments >~/early");
    assert_eq!(rig.read("../home/early").unwrap(), "There are no comments.\n");

    assert_eq!(rig.list(&["comments", "Ada", "--send"]).len(), 2);
    let prompts =
        until("they arrive", || rig.read("../home/prompts").filter(|text| text.contains("reply_to_comment")));
    assert!(
        prompts.contains("Thread 1, on n:3-4 > the line number 3 > the line number 4 Why $(these)?"),
        "{prompts}"
    );
    let last_line =
        |name: &str| format!("bridgeview reply 2 'Changed it' 2>~/{name}; touch ~/{name}-replied");
    rig.ok(&[
        "send",
        "Ada",
        &format!("DO sed -i '1i new' n; sed -i s/15/fifteen/ n; mv n m; {}", last_line("ada")),
    ]);
    rig.ok(&["send", "Bo", &format!("DO {}", last_line("bo"))]);
    ["ada", "bo"].iter().for_each(|name| rig.wait_for_file(&format!("../home/{name}-replied"), ""));
    assert!(rig.read("../home/bo").unwrap().contains("was not sent to you"));

    rig.kill_supervisor();
    let threads = rig.list(&["comments", "Ada"]);
    assert_eq!(places(&threads)[0], json!(["m", 4, 5, false]));
    assert_eq!(places(&threads)[1], json!(["m", 16, 16, true]));
    assert_eq!(
        json!([threads[1]["comments"][1]["author"], threads[1]["comments"][1]["text"]]),
        json!(["Ada", "Changed it"])
    );
    rig.ok(&["reply", "1", "Unsent"]);
    assert_eq!(rig.json(&["resolve", "1"])["resolved"], true);
    rig.fails(&["comments", "Ada", "--send"], "no unsent comments");
    assert_eq!(rig.json(&["comment", "Ada", "m:1", "More"])["round"], 2);
}

#[test]
fn the_unsent_comments_of_an_old_layout_are_imported_once() {
    let rig = Rig::with_repository();
    rig.work("Ada", "printf 'new\\n  second\\n' >a.txt", &[]);
    let id = rig.agent("Ada")["id"].as_str().unwrap().to_owned();
    let comment = |old: Value, new: Value, quote: &str| json!([{ "path": "a.txt", "old": old, "new": new, "quote": quote }, "Why?"]);
    let layout = json!({ "comments": { id: [comment(Value::Null, 1.into(), "second"), comment(1.into(), Value::Null, "one")], "gone": [] } });
    std::fs::write(rig.state.join("layout.json"), format!("\u{feff}{layout}")).unwrap();
    for _ in 0..2 {
        rig.kill_supervisor();
        assert_eq!(
            places(&rig.list(&["comments", "Ada"])),
            json!([["a.txt", 2, 2, false], ["a.txt", 1, 1, false]])
        );
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_review_is_done_on_another_host() {
    let rig = Rig::new();
    let machine = rig.add_host("box");
    let there = &machine.rig;
    there.sh("git init -qb main; git config user.name T; git config user.email t@example.com; git commit -qm Start --allow-empty");
    there.work("Ada", "echo one >a; echo two >b", &[]);
    let run = |arguments: &[&str]| rig.json(&Rig::on("box", &machine, arguments));
    run(&["diff", "Ada"]);
    run(&["viewed", "Ada", "a"]);
    assert_eq!(run(&["diff", "Ada", "--since", "review"])["files"][0]["path"], "b");
    run(&["comment", "Ada", "b:1", "Why?"]);
    assert_eq!(run(&["comments", "Ada"])[0]["quote"], "two");
    assert_eq!(run(&["conflicts"]), json!([]));
    assert_eq!(run(&["complete", "Ada", "--message", "From afar"])["completion"]["unviewed_files"], 1);
    assert_eq!(there.commits(), ["Start", "From afar"]);
}

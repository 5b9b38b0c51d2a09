//! Thirty tasks in the evening, and thirty passing reviews in the morning.

use serde_json::{Value, json};

use super::{count_events, passes};
use crate::rig::{Rig, until};

const TASKS: u32 = 30;
const QUOTA_STOP: u32 = 8;

/// A task's file names the tasks that it needs. A failure prints what makes the mock model fix it.
const CHECK: &str = r#"for need in $(cat *.task); do test -e $need.task || { echo "$need is missing"; exit 1; }; done
for broken in $(ls | grep '[.]broken$'); do test -e $broken.fixed || { cat ~/$broken; exit 1; }; done"#;

/// Three chains of four, two of which are joined at their start, and then tasks that stand alone.
fn needs(number: u32) -> Vec<u32> {
    match number {
        4..=12 => vec![number - 3],
        13 => vec![1, 2],
        _ => Vec::new(),
    }
}

fn is_broken(number: u32) -> bool {
    number.is_multiple_of(5)
}

/// The prompt that makes this task's mock model write these files.
fn writing(number: u32, files: &[(String, String)]) -> String {
    if number.is_multiple_of(2) {
        return format!(
            "RUN {}",
            String::from_iter(files.iter().map(|(file, text)| format!("echo {text} >{file};")))
        );
    }
    let call = |(file, text): &(String, String)| {
        let input = json!({ "file_path": format!("$CWD/{file}"), "content": format!("{text}\n") });
        format!("MOCK_TOOL {}\n", json!({ "name": "Write", "input": input }))
    };
    String::from_iter(files.iter().map(call))
}

fn add_task(rig: &Rig, number: u32) {
    let needs = Vec::from_iter(needs(number).iter().map(|need| format!("shop-{need}")));
    let mut files = vec![(format!("shop-{number}.task"), needs.join(" "))];
    if is_broken(number) {
        let broken = format!("shop-{number}.broken");
        rig.write_in_home(&broken, &writing(number, &[(format!("{broken}.fixed"), "fixed".into())]));
        files.push((broken, "broken".into()));
    }
    let script = writing(number, &files) + if number == QUOTA_STOP { "\nTHEN QUOTA 5" } else { "" };
    let label = if number.is_multiple_of(2) { "codex" } else { "claude" };
    let mut command = vec!["task", "add", "Step", "--description", &script, "--label", label];
    command.extend(needs.iter().flat_map(|need| ["--after", need]));
    rig.ok(&command);
}

#[test]
#[ignore = "needs tests/run"]
fn thirty_tasks_end_as_passing_reviews_with_nobody_there_and_then_merge_in_order() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    rig.add_codex();
    rig.export_in_profile();
    rig.write_in_home("check", CHECK);
    rig.configure(
        r#"[supervisor]
sleep_after = 2
[workflow]
stack = 3
check = 'sh ~/check'
agents = [
    { labels = ["codex"], kind = "codex", arguments = ["--sandbox", "danger-full-access", "-a", "never"] },
    { kind = "claude", arguments = ["--permission-mode", "acceptEdits"] },
]"#,
    );
    (1..=TASKS).for_each(|number| add_task(&rig, number));
    rig.ok(&["auto", "4"]);
    for count in 1..=TASKS as usize {
        until(&format!("{count} reviews pass"), || {
            // Each look starts a process, and the agents need the processor.
            std::thread::sleep(std::time::Duration::from_millis(200));
            (rig.list(&["agents"]).iter().filter(|agent| passes(agent)).count() >= count).then_some(())
        });
        if count == 9 {
            rig.kill_supervisor();
        }
    }
    until("all sleep", || rig.list(&["agents"]).iter().all(|agent| agent["asleep"] == true).then_some(()));
    let agents = rig.list(&["agents"]);
    let is_checked = |agent: &Value| passes(agent) && agent["assessment"]["passed"] == true;
    assert!(agents.iter().all(is_checked));
    let decisions = rig.list(&["decisions"]);
    assert!(decisions.iter().all(|open| open["kind"] == "review" && open["failure"].is_null()));
    assert_eq!([agents.len(), decisions.len(), count_events(&rig, "task claimed")], [TASKS as usize; 3]);
    assert_eq!(agents.iter().filter(|agent| agent["stacked_on"][0].is_string()).count(), 10);
    assert!(count_events(&rig, "waits for quota") > 0);
    assert_eq!((rig.commits(), rig.sh("git status --porcelain")), (vec!["Start".into()], String::new()));

    for number in 1..=TASKS {
        let agent = agents.iter().find(|agent| agent["task"] == format!("shop-{number}")).unwrap();
        let name = agent["name"].as_str().unwrap();
        let own = rig.diff_paths(name);
        assert_eq!(own.len(), if is_broken(number) { 3 } else { 1 }, "{own:?}");
        rig.complete(name, &[]);
        assert_eq!(rig.sh("git show --format= --name-only"), own.join("\n"));
    }
    let subjects = (1..=TASKS).map(|number| format!("shop-{number}: Step"));
    assert_eq!(rig.commits()[1..], Vec::from_iter(subjects));
    rig.assert_nothing_is_left_over();
}

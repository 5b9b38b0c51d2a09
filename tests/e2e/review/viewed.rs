//! What the user has viewed is not shown again.

use serde_json::json;

use crate::rig::display::{Display, Window};
use crate::rig::{Rig, until};

fn twenty_files() -> Rig {
    let rig = Rig::with_repository();
    rig.sh("for n in $(seq 20); do seq 40 >f$n; done; git add .; git commit -qm Files");
    rig
}

#[test]
fn after_twenty_viewed_files_a_fix_and_a_moved_base_the_second_review_has_one_hunk() {
    let rig = twenty_files();
    rig.work("Ada", "sed -i 's/^5$/five/; s/^20$/twenty/' f*", &[]);
    rig.fails(&["viewed", "Ada"], "no diff of Ada has been shown");
    assert_eq!(rig.unviewed("Ada").len(), 80);
    assert_eq!(rig.json(&["viewed", "Ada"])["files"].as_array().unwrap().len(), 20);
    assert!(rig.ok(&["diff", "Ada", "--since", "review"]).contains("You have viewed all"));

    // The base changes a file that the agent has changed too, and the agent rebases onto it.
    rig.sh("sed -i 's/^38$/base/' f7 f8; echo new >c.txt; git add .; git commit -qm Moved");
    rig.work_on(
        "Ada",
        "git commit -qam Work; git rebase -q main; sed -i s/twenty/fixed/ f7; git gc -q --prune=now",
    );
    rig.kill_supervisor();
    let one_hunk = ["f7 -twenty", "f7 +fixed"];
    assert_eq!(rig.unviewed("Ada"), one_hunk);
    assert_eq!(rig.last_turn("Ada"), one_hunk);
    let whole = rig.json(&["diff", "Ada"]);
    assert_eq!(whole["fingerprint"], rig.json(&["diff", "Ada", "--since", "review"])["fingerprint"]);
    assert_eq!(whole["files"].as_array().unwrap().iter().filter(|file| file["viewed"] == true).count(), 19);

    assert!(rig.ok(&["complete", "Ada"]).contains("1 file was not marked as viewed"));
    assert_eq!(
        rig.sh("git show --format= --name-only main | wc -l; sed -n '5p;20p;38p' f7"),
        "20\nfive\nfixed\nbase"
    );
}

#[test]
fn a_mark_covers_only_what_a_person_was_shown() {
    let rig = Rig::with_repository();
    let folder = rig.work("Ada", "echo seen >a.txt; git mv b.txt c.txt; echo temporary >d.txt", &[]);
    rig.ok(&["diff", "Ada"]);
    rig.work_on("Ada", "echo unseen >>a.txt; echo more >e.txt; bridgeview diff Ada >/dev/null; bridgeview viewed Ada 2>~/refusal");
    assert!(rig.read("../home/refusal").unwrap().contains("for a person to do"));
    rig.fails(&["viewed", "Ada", "e.txt"], "the last diff had no file e.txt");
    rig.ok(&["viewed", "Ada"]);
    assert_eq!(rig.unviewed("Ada"), ["a.txt +unseen", "e.txt +more"]);

    rig.ok(&["viewed", "Ada", "a.txt", "e.txt"]);
    std::fs::remove_file(folder.join("d.txt")).unwrap();
    assert_eq!(rig.unviewed("Ada"), ["d.txt -temporary"], "a change that is taken back is news too");
    rig.ok(&["viewed", "Ada"]);
    rig.ok(&["viewed", "Ada", "e.txt", "--undo"]);
    assert_eq!(rig.unviewed("Ada"), ["e.txt +more"]);
}

#[test]
fn neither_an_earlier_turn_nor_a_kept_commit_is_hidden_by_a_mark() {
    let rig = twenty_files();
    rig.configure("workflow.commits = 'keep'");
    rig.work("Ada", "sed -i s/^2$/early/ f1", &[]);
    rig.work_on("Ada", "sed -i s/^38$/late/ f1 f2");
    assert_eq!(rig.last_turn("Ada").len(), 4);
    rig.fails(&["viewed", "Ada", "f1"], "changes from before the last turn");
    assert_eq!(rig.json(&["viewed", "Ada"])["files"], json!(["f2"]));
    rig.ok(&["diff", "Ada"]);
    rig.ok(&["viewed", "Ada"]);
    rig.work_on(
        "Ada",
        "echo secret >key; git add key; git commit -qm Add; git rm -q key; git commit -qm Remove",
    );
    assert!(rig.ok(&["diff", "Ada", "--since", "review"]).contains("+secret"));
    assert!(rig.ok(&["complete", "Ada"]).contains("1 file was not marked"));
}

#[test]
fn merged_work_keeps_its_message_diff_agent_and_date() {
    let rig = Rig::with_repository();
    rig.work("Ada", "echo changed >a.txt", &[]);
    rig.fails(&["complete", "Ada", "--message", " "], "the commit message is empty");
    rig.ok(&["complete", "Ada", "--message", "-Round $(once)\n\nThe body."]);
    assert_eq!(rig.sh("git log -1 --format=%B"), "-Round $(once)\n\nThe body.");
    let merged = &rig.json(&["task", "show", "shop-1"])["merged"][0];
    assert_eq!(json!([merged["agent"], merged["commit"]]), json!(["Ada", rig.sh("git rev-parse main")]));
    assert!(merged["at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    rig.sh("git reset -q --hard HEAD~; git for-each-ref --format='delete %(refname)' refs/bridgeview | git update-ref --stdin; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert!(rig.ok(&["task", "diff", "shop-1"]).contains("-one\n+changed"));
}

#[test]
#[ignore = "needs tests/run"]
fn two_rounds_are_reviewed_by_keyboard_in_the_window() {
    let mut rig = twenty_files();
    let _display = Display::start(&mut rig);
    rig.work("Ada", "sed -i 's/^5$/five/' f*", &[]);
    let window = Window::open(&rig);
    window.wait_for_title("Bridgeview (1)");
    window.keys("v");
    window.wait_for_diff();
    window.keys("bracketright c");
    window.type_text("DO sed -i s/five/fixed/ f1 #\n");
    until("the comment is stored", || rig.list(&["comments", "Ada"]).pop());
    window.keys(&["space"; 20].join(" "));
    until("all is viewed", || rig.unviewed("Ada").is_empty().then_some(()));
    window.keys("shift+c");
    until("the agent has fixed it", || (rig.unviewed("Ada") == ["f1 -five", "f1 +fixed"]).then_some(()));
    assert_eq!(rig.list(&["comments", "Ada"])[0]["code_changed"], true);
    assert!(rig.read("../home/prompts").unwrap().contains("on f1:5 > five "));
}

//! Handoffs, context modes and memory.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::rig::sessions::says;
use crate::rig::{Rig, until};

/// The first prompt of an agent that never becomes ready for it.
#[track_caller]
fn first_prompt(rig: &Rig, options: &[&str]) -> Option<String> {
    let agent = rig.list(&[&["spawn", "exec"], options, &["--", "cat"]].concat()).remove(0);
    agent["prompts"][0]["text"].as_str().map(Into::into)
}

/// Every text in the requests that the mock models got.
fn model_got(rig: &Rig, wanted: &str) {
    fn has(value: &Value, wanted: &str) -> bool {
        match value {
            Value::String(text) => text.contains(wanted),
            Value::Array(items) => items.iter().any(|item| has(item, wanted)),
            Value::Object(fields) => fields.values().any(|field| has(field, wanted)),
            _ => false,
        }
    }
    until(&format!("a model gets {wanted}"), || {
        rig.read("../model.jsonl")?
            .lines()
            .any(|line| has(&line.parse().unwrap_or_default(), wanted))
            .then_some(())
    });
}

#[test]
#[ignore = "needs tests/run"]
fn a_handoff_from_claude_code_reaches_codex_whole_and_comes_back() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    rig.add_codex();
    let steps = [
        json!({ "name": "Write", "input": { "file_path": "$CWD/tax.rs", "content": "x" } }),
        json!({ "name": "Bash", "input": { "command": "ls no-such-ledger" } }),
    ];
    let prompt = format!(
        "Round the tax to cents, with the key sk-ant-{}\nMOCK_TOOL {}\nMOCK_TOOL {}",
        "k".repeat(30),
        steps[0],
        steps[1]
    );
    assert!(
        rig.program("claude", &["-p", &prompt, "--permission-mode", "acceptEdits"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let handoff = rig.json(&["handoff", &rig.found(&["cents"])[0], "--save"]);
    let text = handoff["text"].as_str().unwrap();
    for part in [
        "## Goal\n\n- Round the tax to cents, with the key [masked]",
        "## Files\n\n- `tax.rs`",
        "- `ls no-such-ledger` failed: ",
        "Not committed: ?? tax.rs",
    ] {
        assert!(text.contains(part), "{part:?} in {text}");
    }
    rig.ok(&["spawn", "codex", "--name", "Ada", "--recall"]);
    model_got(&rig, text);
    assert_eq!(rig.sh("git status --porcelain"), "?? tax.rs");

    rig.ok(&["send", "Ada", "PATCH fee.rs\nTHEN RUN ls no-such-fee", "--wait"]);
    until("the turn is over", || {
        rig.ok(&["handoff", "Ada"]).contains("`ls no-such-fee` failed").then_some(())
    });
    rig.wait("Ada", "idle");
    rig.ok(&["send", "Ada", "E429"]);
    rig.wait_for_field("Ada", "short_of", "quota");
    rig.ok(&["continue", "Ada", "claude"]);
    let back = rig.ok(&["recall"]);
    assert!(back.contains("- `fee.rs`"), "{back}");
    model_got(&rig, back.trim_end());
    assert_eq!(rig.agent("Ada")["kind"], "claude");
}

#[test]
fn metadata_is_no_evidence_and_a_terminal_is_the_fallback() {
    let rig = Rig::new();
    rig.save_claude("bare", &[json!({ "type": "ai-title", "aiTitle": "A fine title" })]);
    rig.save_claude("real", &[rig.prompt("Fix the tax"), says("m", "Fixed.")]);
    rig.script("Mute", "read end");
    rig.fails(&["handoff", "bare", "Mute", "--save"], "nothing to hand off");
    rig.fails(&["handoff", "real", "absent"], "there is no session \"absent\"");
    assert_eq!(rig.json(&["recall"]), Value::Null);

    rig.script("Ada", "printf '╭──╮\n│ Moved the cart to Redis │\nesc to interrupt\npassword=hunter2!\n'");
    rig.wait("Ada", "stopped");
    let handoff = rig.json(&["handoff", "bare", "real", "ada", "real"]);
    assert_eq!(
        Vec::from_iter(handoff["sources"].as_array().unwrap().iter().map(|source| &source["evidence"])),
        ["none", "transcript", "terminal"]
    );
    let text = handoff["text"].as_str().unwrap();
    assert!(
        text.contains("From source 3:\n- Moved the cart to Redis\n- password=[masked]\n\n")
            && text.contains("no evidence"),
        "{text}"
    );
}

#[test]
fn continuing_keeps_the_task_the_worktree_and_waiting_prompts() {
    let rig = Rig::with_repository();
    let folder = rig.work("Ada", "echo new >c.txt; echo I made the file c.txt for you", &[]);
    rig.ok(&["stop", "Ada"]);
    rig.fails(&["continue", "Ada", "codex"], "not installed");
    rig.ok(&["continue", "Ada", "exec", "--", "sh", "-c", "echo The second one is here now; cat"]);
    rig.wait_for_text("Ada", "second one");
    rig.ok(&["send", "Ada", "Later"]);
    let agent = rig.json(&["continue", "Ada", "exec", "--", "cat"]);
    assert_eq!(
        json!([agent["task"], agent["cwd"], agent["launch"], agent["prompts"][1]["text"]]),
        json!(["shop-1", folder, 3, "Later"])
    );
    // The second one never took its handoff, so the third gets that.
    let handoff = agent["prompts"][0]["text"].as_str().unwrap();
    assert!(
        handoff.contains(rig.ok(&["recall"]).trim_end()) && handoff.contains("I made the file"),
        "{handoff}"
    );
    assert_eq!(rig.json(&["diff", "Ada"])["files"][0]["path"], "c.txt");
}

#[test]
fn each_context_mode_adds_what_it_says() {
    let rig = Rig::with_repository();
    rig.sh("echo 'Keep changes small.' >AGENTS.md; ln -s ../home/.gitconfig CLAUDE.md; git add .; git commit -qm Rules");
    assert_eq!((first_prompt(&rig, &[]), first_prompt(&rig, &["--prompt", "Hi"])), (None, Some("Hi".into())));
    for (options, cause) in [
        (&["--recall"][..], "no recall"),
        (&["--context", "task"], "needs a task"),
        (&["--context", "curated"], "--recall or --attach"),
        (&["--context", "clean", "--attach", "x"], "use --context curated"),
        (&["--attach", &"x".repeat(100_000)], "over the limit"),
    ] {
        rig.fails(&[&["spawn", "exec"], options, &["--", "cat"]].concat(), cause);
    }
    assert_eq!(rig.list(&["agents", "--all"]).len(), 2);

    let long = "The cart is in Redis.\n".repeat(2000) + "The end.";
    rig.ok(&["recall", "--save", &long]);
    rig.ok(&["memory", "add", "Webhook retries back off"]);
    for _ in 0..3 {
        rig.ok(&["task", "add", "Retry webhooks"]);
    }
    let task = first_prompt(&rig, &["--task", "shop-1"]).unwrap();
    assert!(
        task.starts_with("Task shop-1") && task.contains("back off") && !task.contains("Redis"),
        "{task}"
    );
    assert_eq!(first_prompt(&rig, &["--task", "shop-2", "--context", "clean"]), None);
    assert_eq!(rig.json(&["task", "show", "shop-2"])["status"], "in_progress");
    let curated = first_prompt(&rig, &["--prompt", "Go", "--recall", "--attach", "Mine"]).unwrap();
    assert!(
        curated.starts_with("Go\n\nBackground follows")
            && curated.contains(&format!("{long}\n\nMine\n</background"))
    );

    let immersive = first_prompt(&rig, &["--task", "shop-3", "--context", "Immersive"]).unwrap();
    let file = immersive.split_whitespace().find(|word| word.ends_with("context.md")).unwrap();
    assert!(immersive.len() < 500 && file.starts_with(rig.project.join(".bridgeview").to_str().unwrap()));
    assert!(immersive.contains(&rig.sh(&format!("(sha256sum || shasum -a 256) <{file}"))[..64]));
    assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o222, 0);
    let bundle = rig.read(file).unwrap();
    assert!(
        ["Keep changes small.", &long, "back off", "Rules"].iter().all(|part| bundle.contains(part))
            && !bundle.contains("tester@")
    );
    assert_eq!(rig.sh("git status --porcelain --untracked-files=all"), "");
}

#[test]
fn a_completed_task_leaves_a_note_for_the_next_and_search_covers_all_memory() {
    let rig = Rig::with_repository();
    rig.work("Ada", "echo 19 >tax_rates.txt", &[]);
    rig.ok(&["complete", "Ada"]);
    rig.assert_nothing_is_left_over();
    let notes = rig.list(&["memory", "search", "tax_rates"]);
    let text = notes[0]["text"].as_str().unwrap();
    assert!(
        notes.len() == 1 && text.contains("task: shop-1") && text.ends_with("# Work of Ada\n\nDid it."),
        "{text}"
    );
    rig.ok(&["task", "add", "Raise the tax rate"]);
    rig.ok(&["task", "add", "Paint the login page green"]);
    assert!(first_prompt(&rig, &["--task", "shop-2"]).unwrap().contains("Did it."));
    assert_eq!(first_prompt(&rig, &["--task", "shop-3"]).unwrap(), "Task shop-3: Paint the login page green");

    rig.write_in_home(
        "../shop/.jat/memory/old.MD",
        "\u{feff}---\r\ntask: shop-abc\r\n---\r\n\r\n# Café TAX\r\n",
    );
    rig.write_in_home(".hermes/memories/MEMORY.md", "Likes tea\r\n§\r\nTax is due in May\r\n");
    let mut found = Vec::from_iter(
        rig.list(&["memory", "search", "tax"])
            .iter()
            .map(|note| format!("{} {}", note["source"], note["title"])),
    );
    found.sort();
    assert_eq!(
        found,
        [r#""bridgeview" "Work of Ada""#, r#""hermes" "Tax is due in May""#, r#""jat" "Café TAX""#]
    );

    rig.sh("mkdir .bridgeview/recall; ln -s ~/.gitconfig .bridgeview/recall/recall.md");
    rig.fails(&["recall"], "behind a link");
    rig.sh("mv .bridgeview/memory ../tmp; ln -s ../../tmp .bridgeview/memory");
    rig.fails(&["memory", "add", "Out of the project"], "is a link");
}

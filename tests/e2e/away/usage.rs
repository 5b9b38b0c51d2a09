//! The ledger and the quotas, as the real CLIs report them.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{agent_on, count_events, wait_for_pause};
use crate::rig::{Rig, is_running, until};

fn tokens(totals: &Value) -> [u64; 4] {
    ["input", "output", "cache_read", "cache_write"].map(|kind| totals[kind].as_u64().unwrap())
}

#[test]
#[ignore = "needs tests/run"]
fn each_request_counts_once_across_a_resume_and_has_a_cost_only_if_its_cli_reports_one() {
    for (kind, of_request, has_cost) in [
        ("claude", [100, 50, 18_000, 2000], true),
        ("codex", [1000, 34, 200, 0], false),
        ("opencode", [1000, 30, 200, 0], false),
        ("hermes", [1000, 30, 200, 0], false),
    ] {
        eprintln!("{kind}");
        let mut rig = Rig::new();
        rig.add_kind(kind);
        let after = |requests: u64| {
            until(&format!("{requests} requests are counted"), || {
                let usage = rig.json(&["usage", "--by", "task"]);
                (tokens(&usage["total"]) == of_request.map(|count| count * requests)).then_some(usage)
            })
        };
        rig.ok(&["task", "add", "Greet"]);
        rig.ok(&["spawn", kind, "--name", "Ada", "--task", "shop-1"]);
        after(1);
        rig.wait("Ada", "review");
        rig.ok(&["stop", "Ada"]);
        rig.kill_supervisor();
        rig.ok(&["resume", "Ada"]);
        rig.ok(&["send", "Ada", "once more", "--wait"]);
        rig.request_with("once more");
        let usage = after(2);
        let row = usage["rows"].as_array().unwrap().iter().find(|row| row["input"] != 0).unwrap();
        assert_eq!(
            json!([row["project"], row["task"], row["provider"]]),
            json!([rig.project, "shop-1", kind])
        );
        assert_eq!(row["model"], rig.agent("Ada")["usage"]["model"]);
        if has_cost {
            until("the ledger has the session's cost", || {
                let counted = rig.json(&["usage"])["total"]["cost"].as_f64()?;
                let reported = rig.agent("Ada")["usage"]["cost"].as_f64()?;
                (counted > 0.0 && (counted - reported).abs() < 1e-9).then_some(())
            });
        } else {
            assert_eq!(usage["total"]["cost"], Value::Null);
            assert!(!rig.ok(&["usage"]).contains('$'));
        }
    }
}

#[test]
fn the_time_that_a_decision_waited_is_counted() {
    let rig = Rig::new();
    assert!(rig.ok(&["usage"]).contains("Nothing has been used"));
    rig.script("Ada", "bridgeview ask Why; cat");
    let (id, decision) = rig.decision("question");
    let asked: Timestamp = decision["created_at"].as_str().unwrap().parse().unwrap();
    until("it has waited", || (Timestamp::now().duration_since(asked).as_secs() >= 2).then_some(()));
    rig.ok(&["answer", &id, "--choose", "Because"]);
    let total = &rig.json(&["usage"])["total"];
    assert!(total["decisions"] == 1 && total["waited_seconds"].as_u64().unwrap() >= 2, "{total}");
}

#[test]
#[ignore = "needs tests/run"]
fn auto_mode_starts_nothing_on_an_account_past_its_share_of_quota_or_past_the_budget() {
    let mut rig = Rig::with_claude(true);
    rig.use_claude_subscription();
    rig.add_codex();
    let configure = |usage: &str| {
        rig.configure(&format!(
            "[usage]\n{usage}\n[workflow]\nagents = [{{ labels = ['codex'], kind = 'codex' }}]"
        ));
    };
    configure("max_quota = 60");
    rig.ok(&["task", "add", "First"]);
    rig.ok(&["auto", "1"]);
    until("the quota is known", || rig.ok(&["usage"]).contains("Claude has used 62% of 5h").then_some(()));
    rig.ok(&["task", "add", "Second"]);
    wait_for_pause(&rig, "Claude has used 62% of its 5h quota");
    rig.ok(&["task", "add", "Other account", "--label", "codex"]);
    agent_on(&rig, "shop-3", |agent| agent["stage"] == "review");
    let usage = rig.ok(&["usage"]);
    assert!(usage.contains("Codex has used 1") && usage.contains("40% of 7d"), "{usage}");

    configure("daily_budget = 0.01");
    wait_for_pause(&rig, "usage.daily_budget is $0.01");
    assert_eq!(count_events(&rig, "task claimed"), 2);
    configure("daily_budget = 100");
    agent_on(&rig, "shop-2", |agent| agent["stage"] == "review");
}

#[test]
#[ignore = "needs tests/run"]
fn a_quota_stop_continues_after_the_reset_by_itself_only_in_auto_mode() {
    let prompts = [("claude", "MOCK_QUOTA"), ("codex", "CALL update_plan {\"plan\":[]}\nTHEN QUOTA")];
    for (kind, prompt) in prompts {
        eprintln!("{kind}");
        let mut rig = Rig::with_claude(true);
        rig.use_claude_subscription();
        // Claude Code then opens a menu at the limit, which a retry has to close.
        rig.write_in_home(".claude/settings.json", r#"{"autoContinueAtUsageLimit": false}"#);
        rig.add_codex();
        let stop = |name: &str, seconds: u32| {
            rig.ok(&["spawn", kind, "--name", name, "--prompt", &format!("{prompt} {seconds}")]);
            let decisions = || rig.list(&["decisions"]).into_iter();
            let stop = until("it has stopped", || {
                decisions().find(|it| it["agent"] == name && it["kind"] == "error")
            });
            stop["id"].to_string()
        };
        stop("Ada", 1);
        rig.ok(&["task", "add", "Stop", "--description", &format!("{prompt} 5")]);
        rig.ok(&["auto", "1", "--kind", kind]);
        let name = agent_on(&rig, "shop-1", |agent| agent["stage"] == "review");
        let events = rig.list(&["events", "--limit", "10000"]);
        let time =
            |text: &Value| text.as_str().unwrap().trim_start_matches("until ").parse::<Timestamp>().unwrap();
        let last = |kind: &str| events.iter().rfind(|it| it["agent"] == name && it["kind"] == kind).unwrap();
        assert!(time(&last("answered")["at"]) >= time(&last("waits for quota")["detail"]));
        let ada = rig.agent("Ada");
        assert_eq!(json!([ada["stage"], ada["continues_at"]]), json!(["needs_input", null]));
        rig.fails(&["answer", &rig.decision("review").0, "--after-reset"], "quota");

        let reset = Timestamp::now() + SignedDuration::from_hours(1);
        rig.ok(&["answer", &stop("Bo", 3600), "--after-reset"]);
        until("it waits for the reset that its CLI has reported", || {
            (time(&rig.agent("Bo")["continues_at"]) > reset).then_some(())
        });
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_one_shot_run_is_counted_once_also_if_it_ends_with_no_supervisor() {
    for (kind, of_request) in
        [("claude", [100, 50, 18_000, 2000]), ("codex", [1000, 34, 200, 0]), ("opencode", [1000, 30, 200, 0])]
    {
        let mut rig = Rig::with_repository();
        rig.add_kind(kind);
        let run = rig.json(&["run", kind, "Hello", "--detach"]);
        rig.kill_supervisor();
        until("the run has ended", || (!is_running(&run["runner_pid"])).then_some(()));
        let total = until("it is counted", || {
            Some(rig.json(&["usage"])["total"].clone()).filter(|it| it["input"] != 0)
        });
        assert_eq!((tokens(&total), total["cost"].is_f64()), (of_request, kind == "claude"), "{kind}");
        rig.kill_supervisor();
        assert_eq!(rig.json(&["usage"])["total"], total);
    }
}

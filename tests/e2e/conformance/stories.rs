//! The stories, in the order in which one agent goes through them.

use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::Value;

use super::rows::{CODEX, HERMES, Row};
use super::{enter, mentions, say};
use crate::rig::{Rig, is_running, signal, until};

type Cell = &'static str;

const PASSED: Cell = "Yes";
const NOT_IN_THE_CLI: Cell = "–";

pub struct Session<'a> {
    pub rig: &'a Rig,
    pub row: &'a Row,
}

impl Session<'_> {
    fn step(&self, name: &str) -> (&Rig, &Row) {
        eprintln!("{}: {name}", self.row.kind);
        (self.rig, self.row)
    }

    /// Called just after its cause. The time, from then or from the CLI's latest request to its
    /// model, is for docs/performance.md and is never judged.
    fn reach(&self, stage: &str) -> Value {
        let start = std::time::Instant::now();
        let agent = self.rig.wait("Ada", stage);
        let asked = self.rig.root.join("model.jsonl").metadata().unwrap().modified().unwrap();
        let wait = start.elapsed().min(asked.elapsed().unwrap_or_default());
        eprintln!("{}: {stage} after {} ms", self.row.kind, wait.as_millis());
        agent
    }

    fn mark(&self) -> (PathBuf, bool) {
        (self.rig.project.join(self.row.mark), self.row.mark.ends_with("dir"))
    }

    fn reset_mark(&self) {
        let (mark, is_removed) = self.mark();
        drop(if is_removed { std::fs::create_dir(mark) } else { std::fs::remove_file(mark) });
    }

    fn has_run(&self) -> bool {
        let (mark, is_removed) = self.mark();
        mark.exists() != is_removed
    }

    fn assert_has_whole_command(&self, decision: &Value) {
        let long_command = format!("rm -rf ./scratch-dir ./{}name", "long-".repeat(40));
        let whole = if self.row.permission == "LONGSHELL" { &long_command } else { self.row.mark };
        assert!(decision["text"].as_str().unwrap().contains(whole), "{decision}");
    }

    pub fn start(&self) -> (Cell, Cell) {
        let (rig, row) = self.step("ready, and a turn on a task");
        rig.ok(&["task", "add", "remember the walrus"]);
        rig.ok(&[&["spawn", row.kind, "--name", "Ada", "--task", "shop-1", "--"], row.arguments].concat());
        rig.wait("Ada", "review");
        until("its reply, session and model are known", || {
            let agent = rig.agent("Ada");
            let known = [&agent["last_message"], &agent["session_id"], &agent["usage"]["model"]];
            known.iter().all(|value| value.is_string()).then_some(())
        });
        let is_told_commands =
            rig.request_with("remember the walrus").contains("You have no Bridgeview tools");
        assert_eq!(is_told_commands, !row.has_mcp);
        if !row.whoami.is_empty() {
            say(rig, row.whoami);
            // An ACP agent asks before it uses a tool of ours.
            if rig.wait("Ada", "review,needs_input")["stage"] == "needs_input" {
                rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
            }
            let reply = rig.wait("Ada", "review")["last_message"].clone();
            assert!(rig.request_with("whoami").contains("Ada"), "{reply}");
        } else if row.has_mcp {
            until("it has started our MCP server", || rig.runs_mcp_server().then_some(()));
        }
        rig.ok(&["task", "close", "shop-1"]);
        (PASSED, if row.has_mcp { "MCP" } else { "Commands" })
    }

    pub fn permission_denied(&self) -> Cell {
        let (rig, row) = self.step("permission denied from the queue");
        if row.permission.is_empty() {
            return NOT_IN_THE_CLI;
        }
        self.reset_mark();
        let earlier = rig.notifications_so_far().len();
        say(rig, row.permission);
        self.reach("needs_input");
        let (id, decision) = rig.decision("permission");
        until("the desktop is told", || {
            rig.notifications_so_far()[earlier..].iter().find(|told| told.contains(row.mark)).map(drop)
        });
        assert_eq!(rig.list(&["decisions"]).len(), 1);
        self.assert_has_whole_command(&decision);
        rig.ok(&["answer", &id, "--deny", "--reason", "PLAIN not on a friday"]);
        until("the model gets the reason", || (mentions(rig, "not on a friday") > 0).then_some(()));
        self.reach("idle");
        assert_eq!(rig.notifications_so_far().iter().filter(|told| told.contains(row.mark)).count(), 1);
        assert!(!self.has_run());
        PASSED
    }

    pub fn permission_allowed_and_supervisor_killed(&self) -> (Cell, Cell) {
        let (rig, row) =
            self.step("prompt sent and supervisor killed during a dialog; permission allowed from the queue");
        if row.permission.is_empty() {
            self.reset_mark();
            rig.ok(&[
                "send",
                "Ada",
                r#"CALL bash {"command": "until [ -e go ]; do sleep 0.1; done; rmdir scratch-dir"}"#,
            ]);
            until("its command runs", || rig.agent("Ada")["doing"].as_str()?.contains("rmdir").then_some(()));
            rig.ok(&["send", "Ada", "sent in a turn"]);
            rig.kill_supervisor();
            rig.sh("touch go");
            until("the turn goes on with no supervisor", || self.has_run().then_some(()));
            rig.wait("Ada", "idle");
            rig.request_with("sent in a turn");
            self.reach("idle");
            return (NOT_IN_THE_CLI, PASSED);
        }
        say(rig, row.permission);
        let (id, _) = rig.decision("permission");
        rig.ok(&["send", "Ada", "PLAIN sent in a dialog"]);
        rig.wait_for_text("Ada", row.dialog);
        rig.kill_supervisor();
        assert!(!self.has_run() && mentions(rig, "sent in a dialog") == 0);
        rig.ok(&["answer", &id, "--allow"]);
        until("both have arrived", || {
            (self.has_run() && mentions(rig, "sent in a dialog") == 1).then_some(())
        });
        self.reach("idle");

        self.step("permission answered in the pane");
        self.reset_mark();
        say(rig, row.permission);
        let (id, _) = rig.decision("permission");
        rig.wait_for_text("Ada", row.dialog);
        rig.press_in_dialog(row.allow_keys, || self.has_run());
        self.reach("idle");
        rig.fails(&["answer", &id, "--deny"], "already answered");
        (PASSED, PASSED)
    }

    pub fn prompt_while_busy_and_interrupt(&self) -> (Cell, Cell) {
        let (rig, row) = self.step("prompt sent while busy; interrupt");
        let delivered = rig.count_events("Ada", "prompt delivered");
        say(rig, row.slow);
        rig.ok(&["send", "Ada", "PLAIN sent while busy"]);
        rig.wait_for_reason("Ada", "working");
        rig.ok(&["interrupt", "Ada"]);
        until("the prompt arrives", || (mentions(rig, "sent while busy") == 1).then_some(()));
        rig.wait("Ada", "idle");
        say(rig, row.slow);
        until("the model is at work", || {
            (rig.count_events("Ada", "prompt delivered") == delivered + 3
                && rig.agent("Ada")["stage"] == "working")
                .then_some(())
        });
        rig.ok(&["interrupt", "Ada"]);
        assert_eq!(self.reach("idle")["interrupted"], true);
        (PASSED, PASSED)
    }

    pub fn api_error(&self) -> Cell {
        let (rig, row) = self.step("API error");
        say(rig, row.failure);
        self.reach("needs_input");
        let (id, _) = rig.decision("error");
        rig.ok(&["answer", &id, "--deny"]);
        PASSED
    }

    pub fn resume(&self) -> Cell {
        let (rig, _) = self.step("kill and resume");
        let before = rig.wait("Ada", "idle");
        signal(&before["pid"], Signal::KILL);
        // It has had prompts since its task was closed, so it is not complete.
        assert_eq!(self.reach("stopped")["exit_code"], 128 + 9);
        rig.ok(&["resume", "Ada"]);
        // Hermes merges a failed prompt into the next, whose keyword must then outdo the failure's.
        say(rig, "PLAIN back again");
        assert_eq!(self.reach("idle")["session_id"], before["session_id"]);
        assert!(rig.request_with("back again").contains("remember the walrus"));
        assert_eq!(mentions(rig, "back again"), 1);
        PASSED
    }

    pub fn tokens_and_history(&self) -> (Cell, Cell) {
        let (rig, row) = self.step("tokens, history and handoff");
        let session = rig.agent("Ada")["session_id"].clone();
        let is_found = |found: &Value| found["id"] == session && found["provider"] == row.kind;
        until("a search finds it", || {
            rig.list(&["history", "walrus", "again"]).iter().any(is_found).then_some(())
        });
        let transcript = rig.json(&["transcript", "Ada"]);
        let entries = transcript["entries"].as_array().unwrap();
        let said = |role: &str, text: &str| {
            entries
                .iter()
                .filter(|entry| entry["role"] == role && entry["text"].as_str().unwrap().contains(text))
                .count()
        };
        assert_eq!([said("user", "remember the walrus"), said("user", "back again")], [1, 1], "{transcript}");
        assert!(said("assistant", "") > 1 && said("tool", row.mark) > 0, "{transcript}");
        assert!(rig.ok(&["handoff", "Ada"]).contains("remember the walrus"));
        let has_tokens = || rig.json(&["usage"])["total"]["output"].as_u64().unwrap() > 0;
        until("the ledger is as expected", || (has_tokens() == row.reports_tokens).then_some(()));
        (if row.reports_tokens { PASSED } else { NOT_IN_THE_CLI }, PASSED)
    }

    pub fn prompt_over_a_draft(&self) {
        let (rig, row) = self.step("prompt over a draft");
        // Hermes prints its reply after the turn has ended, and the terminal echoes what is typed meanwhile.
        if row.kind == HERMES.kind {
            until("its input line is back below the reply's box", || {
                let screen = rig.ok(&["screen", "Ada"]);
                screen.rsplit_once("back again")?.1.split_once('╰')?.1.contains("\n❯").then_some(())
            });
        }
        rig.ok(&["keys", "Ada", "--text", "half a thought"]);
        rig.wait_for_text("Ada", "half a thought");
        say(rig, "over the draft");
        rig.wait("Ada", "idle");
        rig.wait_for_text("Ada", "half a thought");
        assert_eq!([mentions(rig, "over the draft"), mentions(rig, "half a thought")], [1, 0]);
        // A CLI may drop a key that comes as its turn ends.
        rig.press_in_dialog(&["Ctrl+U"], || !rig.ok(&["screen", "Ada"]).contains("half a thought"));
    }

    pub fn new_session(&self) {
        let (rig, row) = self.step("new session");
        let before = rig.agent("Ada")["session_id"].clone();
        let is_new = || rig.agent("Ada")["session_id"] != before;
        enter(rig, row.new_session.0, || {
            !rig.ok(&["screen", "Ada"]).contains("over the draft")
                || !row.new_session.1.is_empty()
                || is_new()
        });
        row.new_session.1.iter().for_each(|key| {
            rig.press_in_dialog(&[key], || rig.ok(&["screen", "Ada"]).contains("New session started"));
            // It may have been pressed once too often.
            rig.ok(&["keys", "Ada", "Ctrl+U"]);
        });
        // Their screens are blank before their bridges have the new session.
        if [CODEX.kind, "copilot", "pi"].contains(&row.kind) {
            until("the session is new", || is_new().then_some(()));
        }
        say(rig, "PLAIN on a blank page");
        assert_ne!(self.reach("idle")["session_id"], before);
        let requests = rig.read("../model.jsonl").unwrap();
        let fresh: Vec<_> = requests.lines().filter(|request| request.contains("on a blank page")).collect();
        assert!(!fresh.is_empty() && fresh.iter().all(|request| !request.contains("remember the walrus")));
    }

    pub fn question(&self) -> Cell {
        let (rig, row) = self.step("question, from a prompt typed in the pane");
        let Some((keys, prompt, answer)) = row.question else { return NOT_IN_THE_CLI };
        keys.iter().for_each(|key| drop(rig.ok(&["keys", "Ada", key])));
        enter(rig, prompt, || rig.agent("Ada")["stage"] != "idle");
        self.reach("needs_input");
        let (id, decision) = rig.decision("question");
        let is_option = decision["questions"][0]["options"].as_array().unwrap().contains(&answer.into());
        if is_option {
            rig.fails(&["answer", &id, "--choose", "duckdb please"], "only its options");
        }
        rig.ok(&["answer", &id, "--choose", answer]);
        // The question itself lists an option, so only the mock's quote of the result shows that one has arrived.
        let is_quoted =
            || rig.agent("Ada")["last_message"].as_str().is_some_and(|reply| reply.contains(answer));
        until("the model gets the answer", || {
            if is_option { is_quoted() } else { mentions(rig, answer) > 0 }.then_some(())
        });
        rig.wait("Ada", "idle");

        self.step("question declined with a reason");
        say(rig, prompt);
        rig.ok(&["answer", &rig.decision("question").0, "--deny", "--reason", "PLAIN ask the otters"]);
        rig.request_with("ask the otters");
        self.reach("idle");
        if is_option { "Options only" } else { PASSED }
    }

    pub fn exit(&self) {
        let (rig, row) = self.step("exit");
        let pid = rig.agent("Ada")["pid"].clone();
        // Copilot first closes the new session, and shows the earlier one again.
        if row.kind == "copilot" {
            let latest = rig.agent("Ada")["session_id"].clone();
            enter(rig, row.exit, || rig.agent("Ada")["session_id"] != latest);
            say(rig, "PLAIN in the first one");
            assert!(rig.request_with("in the first one").contains("remember the walrus"));
            rig.wait("Ada", "idle");
        }
        enter(rig, row.exit, || !is_running(&pid));
        assert_eq!(self.reach("stopped,complete")["exit_code"], 0);
        until("its MCP server has ended", || (!rig.runs_mcp_server()).then_some(()));
    }

    pub fn subagent(&self) {
        let (rig, row) = self.step("subagent");
        let Some((arguments, prompt, can_ask)) = row.subagent else { return };
        self.reset_mark();
        rig.ok(&["rename", "Ada", "Before"]);
        rig.ok(&[&["spawn", row.kind, "--name", "Ada", "--"], row.arguments, arguments].concat());
        say(rig, prompt);
        if can_ask {
            self.reach("needs_input");
            let (id, decision) = rig.decision("permission");
            self.assert_has_whole_command(&decision);
            if row.kind == CODEX.kind {
                rig.fails(&["answer", &id, "--allow"], "pane");
                rig.press_in_dialog(row.allow_keys, || self.has_run());
            } else {
                rig.ok(&["answer", &id, "--allow"]);
            }
            until("its command has run", || self.has_run().then_some(()));
        } else {
            until("its parent has the result", || (mentions(rig, "ASYNC DELEGATION") > 0).then_some(()));
        }
        self.reach("idle");
        assert_eq!((self.has_run(), rig.list(&["decisions"]).len()), (can_ask, 0));
    }
}

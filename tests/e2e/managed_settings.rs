//! The real Claude Code under a company's managed settings, in an /etc of the test's own.
#![cfg(target_os = "linux")]

use serde_json::Value;

use crate::rig::{Rig, until};

fn under(file: &str, text: &str) -> Rig {
    let mut rig = Rig::with_claude(true);
    rig.enter_namespace();
    rig.write_in_home(&format!("policy/{file}"), text);
    rig.sh("mkdir ../etc; cp -a /etc/. ../etc 2>/dev/null || true; rm -rf ../etc/claude-code; mv ~/policy ../etc/claude-code; mount --bind ../etc /etc");
    rig.ok(&["task", "add", "remember the walrus"]);
    rig.ok(&["spawn", "claude", "--name", "Ada", "--task", "shop-1", "--", "--permission-mode", "manual"]);
    rig.wait("Ada", "review");
    rig
}

fn problems(rig: &Rig) -> String {
    String::from_utf8(rig.finish(&["doctor"]).stdout).unwrap()
}

#[test]
#[ignore = "needs tests/run"]
fn with_mcp_servers_or_plugins_forbidden_it_works_on_a_task_and_is_told_the_commands() {
    for (file, text, problem) in [
        ("managed-mcp.json", r#"{"mcpServers": {}}"#, "(managed-mcp.json) forbid our MCP server"),
        (
            "managed-settings.json",
            r#"{"disableSideloadFlags": true}"#,
            "(disableSideloadFlags) forbid our plugin",
        ),
        (
            "managed-settings.d/mcp.json",
            r#"{"allowedMcpServers": []}"#,
            "(allowedMcpServers) forbid our MCP server",
        ),
    ] {
        let rig = under(file, text);
        let task = "Task shop-1: remember the walrus\n\nYou have no Bridgeview tools, so use its commands.";
        assert!(rig.model_received().iter().any(|text| text.starts_with(task)), "{file}");
        assert!(problems(&rig).contains(problem), "{file}");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn with_hooks_forbidden_it_is_followed_by_its_terminal_and_its_files() {
    for setting in ["allowManagedHooksOnly", "strictPluginOnlyCustomization"] {
        let rig = under("managed-settings.json", &format!(r#"{{"{setting}": true}}"#));
        assert!(problems(&rig).contains(&format!("({setting}) forbid hooks")));
        assert!(rig.agent("Ada")["limitation"].as_str().unwrap().contains("answered in the pane"));
        assert_eq!(rig.count_events("Ada", "UserPromptSubmit"), 0);

        rig.ok(&["stop", "Ada"]);
        rig.ok(&["resume", "Ada"]);
        rig.ok(&["send", "Ada", "MOCK_BASH", "--wait"]);
        let (id, _) = rig.decision("permission");
        assert!(rig.request_with("MOCK_BASH").contains("remember the walrus"));
        rig.fails(&["answer", &id, "--allow"], "pane");
        rig.ok(&["interrupt", "Ada"]);
        until("the dialog has gone", || {
            (rig.list(&["decisions"])[..].iter().all(|it| it["kind"] == "review")).then_some(())
        });
        assert_eq!(rig.agent("Ada")["prompts"], Value::Array(Vec::new()));
    }
}

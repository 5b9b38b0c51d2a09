//! What makes each CLI and its mock do each thing.

use crate::rig::Rig;

pub struct Row {
    pub kind: &'static str,
    /// The start of its row in the support table.
    pub name: &'static str,
    pub version: &'static str,
    pub set_up: fn(&mut Rig),
    pub arguments: &'static [&'static str],
    pub user_config: &'static str,
    /// Runs a command that needs approval and makes or removes `mark`. Empty if the CLI never asks.
    pub permission: &'static str,
    pub mark: &'static str,
    pub dialog: &'static str,
    pub allow_keys: &'static [&'static str],
    /// Keys that allow questions, the prompt that asks one, and an answer. None if it has no tool for that.
    pub question: Option<(&'static [&'static str], &'static str, &'static str)>,
    pub slow: &'static str,
    pub failure: &'static str,
    pub exit: &'static str,
    /// The command for a new session, and keys for what it then asks.
    pub new_session: (&'static str, &'static [&'static str]),
    /// Arguments and a prompt that start a subagent, and whether that one can ask a person.
    pub subagent: Option<(&'static [&'static str], &'static str, bool)>,
    pub reports_tokens: bool,
    pub has_mcp: bool,
    /// A prompt that calls our `whoami` tool. Empty if the tests of the MCP server cover this CLI.
    pub whoami: &'static str,
}

pub const CLAUDE: Row = Row {
    kind: "claude",
    name: "Claude Code",
    version: "2.1.358",
    set_up: |rig| rig.add_claude(true),
    arguments: &["--permission-mode", "manual"],
    user_config: ".claude/settings.json",
    permission: "MOCK_BASH",
    mark: "made.txt",
    dialog: "Do you want to proceed?",
    allow_keys: &["1"],
    question: Some((&[], "MOCK_ASK", "duckdb please")),
    slow: "MOCK_SLOW",
    failure: "MOCK_400",
    new_session: ("/clear", &[]),
    subagent: Some((&[], "MOCK_AGENT", true)),
    exit: "/exit",
    reports_tokens: true,
    has_mcp: true,
    whoami: "",
};

pub const CODEX: Row = Row {
    kind: "codex",
    name: "Codex",
    version: "0.177.3",
    set_up: Rig::add_codex,
    arguments: &[],
    user_config: ".codex/config.toml",
    permission: "APPROVE",
    mark: "approved.txt",
    dialog: "Would you like to",
    allow_keys: &["y"],
    question: Some((&["Shift+Tab"], "ASK", "duckdb please")),
    slow: "SLOW 60",
    failure: "E429",
    new_session: ("/new", &[]),
    subagent: Some((&["-m", "gpt-6.3-astra"], "SPAWN", true)),
    exit: "/quit",
    ..CLAUDE
};

pub const OPENCODE: Row = Row {
    kind: "opencode",
    name: "OpenCode",
    version: "1.19.5",
    set_up: Rig::add_opencode,
    arguments: &[],
    user_config: ".config/opencode/opencode.json",
    permission: "SHELL",
    mark: "scratch-dir",
    dialog: "Permission required",
    allow_keys: &["Enter"],
    question: Some((&[], "QUESTION", "duckdb please")),
    slow: "SLOW",
    failure: "ERR401",
    new_session: ("/new", &[]),
    subagent: Some((&[], "SUBAGENT", true)),
    ..CLAUDE
};

pub const OPENCODE2: Row = Row {
    version: "2.2.5",
    set_up: Rig::add_opencode2,
    whoami: r#"CALL execute {"code": "return await tools.bridgeview.whoami()"}"#,
    ..OPENCODE
};

pub const HERMES: Row = Row {
    kind: "hermes",
    name: "Hermes",
    version: "0.19.0",
    set_up: |rig| rig.add_hermes(60),
    user_config: ".hermes/config.yaml",
    dialog: "Allow once",
    allow_keys: &["1"],
    new_session: ("/new", &["1"]),
    subagent: Some((&[], "SUBAGENT", false)),
    has_mcp: false,
    ..OPENCODE
};

pub const PI: Row = Row {
    kind: "pi",
    name: "Pi",
    version: "1.11.0",
    set_up: Rig::add_pi,
    user_config: ".pi/agent/models.json",
    permission: "",
    whoami: "CALL mcp__bridgeview__whoami {}",
    question: None,
    exit: "/quit",
    subagent: None,
    ..OPENCODE
};

pub const COPILOT: Row = Row {
    kind: "copilot",
    name: "Copilot CLI",
    version: "1.0.102",
    set_up: Rig::add_copilot,
    user_config: ".copilot/settings.json",
    dialog: "Do you want to run this command?",
    whoami: "CALL bridgeview-whoami {}",
    ..OPENCODE
};

pub const GEMINI: Row = Row {
    kind: "gemini",
    name: "Gemini CLI",
    version: "0.72.0",
    set_up: Rig::add_trusting_gemini,
    user_config: ".gemini/settings.json",
    permission: "LONGSHELL",
    whoami: "CALL mcp_bridgeview_whoami {}",
    dialog: "Type a number",
    allow_keys: &["1", "Enter"],
    question: None,
    subagent: None,
    ..OPENCODE
};

pub const KIMI: Row = Row {
    kind: "kimi",
    name: "Kimi Code",
    version: "2.1.0",
    set_up: Rig::add_kimi,
    user_config: ".kimi-code/config.toml",
    question: Some((&[], "QUESTION", "SQLite")),
    whoami: PI.whoami,
    subagent: Some((
        &[],
        r#"CALL Agent {"description": "Clean", "prompt": "LONGSHELL", "subagent_type": "coder"}"#,
        true,
    )),
    reports_tokens: false,
    ..GEMINI
};

pub const QWEN: Row = Row {
    kind: "qwen",
    name: "Qwen Code",
    version: "0.24.4",
    set_up: Rig::add_qwen,
    arguments: &["--mode", "default"],
    user_config: ".qwen/settings.json",
    whoami: PI.whoami,
    question: OPENCODE.question,
    ..GEMINI
};

pub const VIBE: Row = Row {
    kind: "vibe",
    name: "Mistral Vibe",
    version: "3.0.2",
    set_up: Rig::add_vibe,
    user_config: ".vibe/config.toml",
    whoami: r#"CALL run_typescript {"code": "async function main() { return await tools.mcp_bridgeview.whoami({}); }"}"#,
    question: OPENCODE.question,
    ..GEMINI
};

pub const CLINE: Row = Row {
    kind: "cline",
    name: "Cline",
    version: "3.0.76",
    set_up: Rig::add_cline,
    user_config: ".cline/data/settings/global-settings.json",
    reports_tokens: false,
    has_mcp: false,
    whoami: "",
    ..GEMINI
};

/// A kind from the configuration.
pub const OWN_ACP: Row = Row {
    kind: "mine",
    name: "Your own kind, with `opencode acp`",
    version: "2.2.5",
    set_up: |rig| {
        rig.add_opencode2();
        rig.configure("[providers.mine]\ncommand = 'opencode acp'\nprotocol = 'acp'");
    },
    user_config: OPENCODE.user_config,
    whoami: OPENCODE2.whoami,
    question: OPENCODE.question,
    ..GEMINI
};

//! The ACP agents that need no configuration.

use super::{Shipped, describe};
use crate::provider::{Description, PermissionMode};

const PLAN_FIRST: PermissionMode = PermissionMode { label: "Plan first", arguments: &["--mode", "plan"] };

pub static GEMINI: Shipped = Shipped {
    description: Description {
        tested_versions: &["0.72.0"],
        permission_modes: &[
            PermissionMode { label: "Accept edits", arguments: &["--mode", "autoEdit"] },
            PLAN_FIRST,
        ],
        ..describe("gemini", "Gemini CLI", "gemini", 570)
    },
    command: &["gemini", "--acp"],
    how_to_install: "install Gemini CLI with `npm install -g @google/gemini-cli`",
    how_to_log_in: "Run `gemini` in a terminal and choose how to log in, or start it with GEMINI_API_KEY set",
    starts_mcp_servers: true,
    takes_free_text: false,
};

pub static QWEN: Shipped = Shipped {
    description: Description {
        tested_versions: &["0.24.4"],
        permission_modes: &[
            PermissionMode { label: "Ask first", arguments: &["--mode", "default"] },
            PermissionMode { label: "Accept edits", arguments: &["--mode", "auto-edit"] },
            PLAN_FIRST,
        ],
        ..describe("qwen", "Qwen Code", "qwen", 720)
    },
    command: &["qwen", "--acp"],
    how_to_install: "install Qwen Code with `npm install -g @qwen-code/qwen-code`, on Node 22 or later",
    how_to_log_in: "Run `qwen` in a terminal and choose how to log in",
    starts_mcp_servers: true,
    takes_free_text: false,
};

pub static KIMI: Shipped = Shipped {
    description: Description {
        tested_versions: &["2.1.0"],
        permission_modes: &[PLAN_FIRST],
        ..describe("kimi", "Kimi Code", "kimi", 400)
    },
    command: &["kimi", "acp"],
    how_to_install: "install Kimi Code with `npm install -g @moonshot-ai/kimi-code`, on Node 22 or later",
    how_to_log_in: "Run `kimi login` in a terminal",
    starts_mcp_servers: true,
    takes_free_text: false,
};

pub static VIBE: Shipped = Shipped {
    description: Description {
        tested_versions: &["3.0.2"],
        permission_modes: &[PermissionMode { label: "Ask first", arguments: &["--mode", "ask"] }],
        ..describe("vibe", "Mistral Vibe", "vibe-acp", 200)
    },
    command: &["vibe-acp"],
    how_to_install: "install Mistral Vibe with `uv tool install mistral-vibe`",
    how_to_log_in: "Run `vibe-acp --setup` in a terminal, or start it with MISTRAL_API_KEY set",
    starts_mcp_servers: true,
    takes_free_text: true,
};

pub static CLINE: Shipped = Shipped {
    description: Description {
        tested_versions: &["3.0.76"],
        permission_modes: &[PLAN_FIRST],
        ..describe("cline", "Cline", "cline", 220)
    },
    command: &["cline", "--acp"],
    how_to_install: "install Cline with `npm install -g cline`",
    how_to_log_in: "To use a key of your own, start it with CLINE_PROVIDER and CLINE_API_KEY set",
    starts_mcp_servers: false,
    takes_free_text: false,
};

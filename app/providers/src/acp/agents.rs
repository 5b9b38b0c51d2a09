//! What has been seen of particular agents, where the protocol leaves their behaviour open.

/// What the `usage` at the end of a turn covers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum UsageScope {
    /// Its tokens are not counted, since any guess could be far off.
    #[default]
    Unknown,
    Turn,
    /// A running total that starts again when the session is loaded.
    Process,
    Session,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Behaviour {
    pub usage: UsageScope,
    /// A command that exits with an error is reported as a failed call.
    pub reports_exit_codes: bool,
    /// The history counts its tokens from its own store.
    pub has_own_history: bool,
    /// It cuts a call's text short, and keeps the whole request in Kimi's own log.
    pub cuts_call_text: bool,
    /// A failed request to the model ends the turn normally, with a reply that has this prefix.
    pub error_reply_prefix: Option<&'static str>,
}

impl Behaviour {
    /// By the name that an agent gives itself.
    pub fn of(name: &str) -> Self {
        let unknown = Self::default();
        match name {
            "gemini-cli" => Self { usage: UsageScope::Turn, ..unknown },
            "@mistralai/mistral-vibe" => Self { usage: UsageScope::Session, ..unknown },
            "Kimi Code CLI" => Self { reports_exit_codes: true, cuts_call_text: true, ..unknown },
            "qwen-code" | "cline" => Self { reports_exit_codes: true, ..unknown },
            "OpenCode" => {
                Self { usage: UsageScope::Turn, reports_exit_codes: true, has_own_history: true, ..unknown }
            }
            "Copilot" => Self {
                usage: UsageScope::Process,
                has_own_history: true,
                error_reply_prefix: Some("Error: "),
                ..unknown
            },
            _ => unknown,
        }
    }
}

//! OSC 7501, by which a program tells its terminal what it is doing.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Idle,
    Working,
    Blocked,
    Done,
    Error,
    /// The program withdraws its report.
    Clear,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub state: State,
    /// What a blocked program needs: `permission`, `question` or `auth`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Report {
    /// Parses a report about the program itself. Reports with an `id` describe its parts, and are ignored.
    pub(crate) fn parse(body: &str) -> Option<Self> {
        let field = |name: &str| {
            let mut pairs = body.split(':').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, value)| *key == name && !value.is_empty()).map(|(_, value)| value)
        };
        let state = match field("state").filter(|_| field("id").is_none())? {
            "idle" => State::Idle,
            "working" => State::Working,
            "blocked" => State::Blocked,
            "done" => State::Done,
            "error" => State::Error,
            "clear" => State::Clear,
            _ => return None,
        };
        let message = field("msg")
            .and_then(|text| STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Some(Self { state, kind: field("kind").map(str::to_owned), message })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_report_carries_its_kind_and_message() {
        let report = Report::parse("state=blocked:app=x:kind=permission:msg=YXBwcm92ZSBwbGFuIQ==").unwrap();
        assert_eq!(report.state, State::Blocked);
        assert_eq!(report.kind.as_deref(), Some("permission"));
        assert_eq!(report.message.as_deref(), Some("approve plan!"));
    }

    #[test]
    fn reports_about_parts_and_unknown_states_are_ignored() {
        assert_eq!(Report::parse("state=clear:id=a42"), None);
        assert_eq!(Report::parse("state=dancing"), None);
        assert_eq!(Report::parse("state=done:msg=%%%").unwrap().message, None);
    }
}

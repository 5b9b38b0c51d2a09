//! Why a request failed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The request cannot be carried out as given.
    Refused,
    NotFound,
    /// The sender is not allowed to make this request.
    Forbidden,
    /// The client and the supervisor have incompatible versions.
    Unsupported,
    /// The request had no effect, and may succeed later.
    Unavailable,
    /// No reply arrived, so the request may or may not have taken effect.
    ConnectionLost,
    TimedOut,
    /// The database, a file or a program failed.
    Failed,
}

/// Serialized as the string `CODE: MESSAGE`, because older commands in running panes expect an error to be a
/// string.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
#[serde(from = "String", into = "String")]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Converts an error, keeping its full message chain and the code of the first cause that has one.
    pub fn of(error: &anyhow::Error) -> Self {
        use bridgeview_store::Error as Store;
        let code = error.chain().find_map(|cause| match cause.downcast_ref() {
            Some(Store::Refused(_)) => Some(ErrorCode::Refused),
            Some(Store::NotFound(_)) => Some(ErrorCode::NotFound),
            Some(Store::NewerValue(_)) => Some(ErrorCode::Unsupported),
            Some(_) => Some(ErrorCode::Failed),
            None if cause.is::<std::io::Error>() => Some(ErrorCode::Failed),
            None => cause.downcast_ref::<Self>().map(|error| error.code),
        });
        Self::new(code.unwrap_or(ErrorCode::Refused), format!("{error:#}"))
    }

    /// Builds the error for a message that failed to parse. `what` describes the message.
    pub fn unreadable(what: &str, error: &serde_json::Error) -> Self {
        let message = match bridgeview_store::json::unknown_variant(&error.to_string()) {
            Some(word) => {
                format!("{what} has the value `{word}`, which is from a newer Bridgeview. Upgrade this one")
            }
            None => format!("{what} cannot be read: {error}"),
        };
        Self::new(ErrorCode::Unsupported, message)
    }
}

impl From<Error> for String {
    fn from(Error { code, message }: Error) -> Self {
        format!("{}: {message}", serde_json::json!(code).as_str().unwrap_or_default())
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        let coded = text
            .split_once(": ")
            .and_then(|(code, message)| Some(Self::new(serde_json::from_value(code.into()).ok()?, message)));
        coded.unwrap_or_else(|| Self::new(ErrorCode::Failed, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_code_under_context_and_on_the_wire() {
        let missing = anyhow::Error::from(bridgeview_store::Error::NotFound("no: such".into())).context("a");
        let error = Error::of(&missing);
        assert_eq!(error, Error::new(ErrorCode::NotFound, "a: no: such"));
        assert_eq!(serde_json::json!(error), "not_found: a: no: such");
        assert_eq!(serde_json::from_value::<Error>(serde_json::json!(error)).unwrap(), error);
        assert_eq!(Error::from("git: gone".to_owned()), Error::new(ErrorCode::Failed, "git: gone"));
    }
}

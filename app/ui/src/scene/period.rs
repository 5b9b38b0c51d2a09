//! The date filter of the history.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// A range for a session's last activity, in days before today.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Period {
    #[default]
    Any,
    Within(i32),
    Before(i32),
}

impl Period {
    pub const ALL: [Self; 7] = [
        Self::Any,
        Self::Within(1),
        Self::Within(7),
        Self::Within(30),
        Self::Within(90),
        Self::Before(30),
        Self::Before(90),
    ];

    pub fn label(self) -> String {
        match self {
            Self::Any => "Any time".into(),
            Self::Within(1) => "Today".into(),
            Self::Within(days) => format!("Last {days} days"),
            Self::Before(days) => format!("Over {days} days ago"),
        }
    }

    /// Returns the start and end. Both are midnights, so that the query stays the same all day.
    pub fn bounds(self) -> (Option<Timestamp>, Option<Timestamp>) {
        let start = |days: i32| {
            Some(
                today()
                    .saturating_sub((days - 1).days())
                    .to_zoned_datetime(TimeZone::system())
                    .ok()?
                    .timestamp(),
            )
        };
        match self {
            Self::Any => (None, None),
            Self::Within(days) => (start(days), None),
            Self::Before(days) => (None, start(days)),
        }
    }
}

pub fn today() -> Date {
    TimeZone::system().to_datetime(Timestamp::now()).date()
}

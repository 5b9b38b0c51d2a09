//! What the agents have spent, and how much of each account's quota is used.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::string_enum::string_enum;
use crate::{ProjectId, TaskId};

/// The ledger's days are those of the supervisor's time zone.
pub fn day_of(at: Timestamp) -> Date {
    TimeZone::system().to_datetime(at).date()
}

/// `input` does not include the tokens that were read from the cache or written to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenCounts {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl TokenCounts {
    pub fn total(self) -> u64 {
        [self.input, self.output, self.cache_read, self.cache_write].into_iter().fold(0, u64::saturating_add)
    }

    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            input: with(self.input, other.input),
            output: with(self.output, other.output),
            cache_read: with(self.cache_read, other.cache_read),
            cache_write: with(self.cache_write, other.cache_write),
        }
    }
}

/// What one or more requests to a model have added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    /// Defaults to the session's model.
    pub model: Option<String>,
    #[serde(flatten)]
    pub tokens: TokenCounts,
    /// In US dollars, if the CLI reports it.
    pub cost: Option<f64>,
}

/// How far a transcript file has been counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TranscriptCursor {
    pub offset: u64,
    /// The last request, and what was counted for it. Its later lines may repeat or raise that.
    pub request: String,
    pub counted: TokenCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageTotals {
    #[serde(flatten)]
    pub tokens: TokenCounts,
    /// None if no CLI has reported a cost.
    pub cost: Option<f64>,
    /// The decisions that were closed other than by a rule, and how long they had been open in all.
    pub decisions: u64,
    pub waited_seconds: u64,
}

impl std::iter::Sum for UsageTotals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, next| Self {
            tokens: sum.tokens.combine(next.tokens, u64::saturating_add),
            cost: sum.cost.into_iter().chain(next.cost).reduce(|one, other| one + other),
            decisions: sum.decisions + next.decisions,
            waited_seconds: sum.waited_seconds + next.waited_seconds,
        })
    }
}

/// One row of the ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageRow {
    pub day: Date,
    pub project: ProjectId,
    pub task: Option<TaskId>,
    pub provider: String,
    pub model: Option<String>,
    #[serde(flatten)]
    pub totals: UsageTotals,
}

string_enum! {
    /// What the ledger's rows are added up by.
    #[derive(Default)]
    UsageKey {
        #[default]
        Day = "day",
        Project = "project",
        Task = "task",
        Provider = "provider",
        Model = "model",
    }
}

impl UsageKey {
    /// Returns one row of each group, with the group's totals. Days come newest first, and the rest by cost
    /// and then by tokens.
    pub fn group<'a>(self, rows: impl IntoIterator<Item = &'a UsageRow>) -> Vec<UsageRow> {
        let mut groups = std::collections::BTreeMap::<_, UsageRow>::new();
        for row in rows {
            let key = match self {
                Self::Day => (None, row.day.to_string()),
                Self::Project => (row.project.host(), row.project.to_string()),
                Self::Task => row.task.as_ref().map(|id| (id.host(), id.to_string())).unwrap_or_default(),
                Self::Provider => (None, row.provider.clone()),
                Self::Model => (None, row.model.clone().unwrap_or_default()),
            };
            groups
                .entry(key)
                .and_modify(|group| group.totals = [group.totals, row.totals].into_iter().sum())
                .or_insert_with(|| row.clone());
        }
        let mut groups = Vec::from_iter(groups.into_values().rev());
        if self != Self::Day {
            groups.sort_by(|one, other| {
                let [one, other] = [one.totals, other.totals];
                let by_cost = other.cost.unwrap_or(0.0).total_cmp(&one.cost.unwrap_or(0.0));
                by_cost.then(other.tokens.total().cmp(&one.tokens.total()))
            });
        }
        groups
    }
}

/// One of an account's rate limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaWindow {
    pub minutes: u32,
    pub used_percent: f32,
    pub resets_at: Timestamp,
}

impl QuotaWindow {
    /// Its length, such as "5h" or "7d".
    pub fn label(&self) -> String {
        match self.minutes {
            minutes if minutes % 1440 == 0 => format!("{}d", minutes / 1440),
            minutes if minutes % 60 == 0 => format!("{}h", minutes / 60),
            minutes => format!("{minutes}m"),
        }
    }
}

/// The rate limits that an account's CLI reported last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub provider: String,
    /// The label of the preset that chooses the account.
    pub preset: Option<String>,
    pub windows: Vec<QuotaWindow>,
}

impl Quota {
    /// Nothing is known of a window that has been reset since it was reported.
    pub fn current_windows(&self, now: Timestamp) -> impl Iterator<Item = &QuotaWindow> {
        self.windows.iter().filter(move |window| window.resets_at > now)
    }

    /// Of the windows that are used to this percentage or more, the one that resets last.
    pub fn window_at(&self, percent: f32, now: Timestamp) -> Option<&QuotaWindow> {
        let used = self.current_windows(now).filter(|window| window.used_percent >= percent);
        used.max_by_key(|window| window.resets_at)
    }
}

/// What the status bar shows of one machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageStatus {
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    /// The cost of the ledger's current day, which ends at `day_ends_at`.
    pub day_cost: Option<f64>,
    pub day_ends_at: Timestamp,
    pub total_cost: f64,
    pub quotas: Vec<Quota>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_has_a_cost_only_if_one_was_reported() {
        let row = |provider: &str, input, cost| UsageRow {
            provider: provider.into(),
            totals: UsageTotals {
                tokens: TokenCounts { input, ..Default::default() },
                cost,
                ..Default::default()
            },
            ..UsageRow::default()
        };
        let rows = [row("a", 900, None), row("b", 1, None), row("b", 2, Some(0.5)), row("a", 90, None)];
        assert_eq!(UsageKey::Provider.group(&rows), [row("b", 3, Some(0.5)), row("a", 990, None)]);
    }
}

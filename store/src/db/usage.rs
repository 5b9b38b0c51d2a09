//! The usage ledger, and each account's quota.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use rusqlite::types::Type;
use rusqlite::{Row, params};

use super::{Json, Result, Store};
use crate::usage::{Quota, QuotaWindow, Spending, TokenCounts, UsageRow, UsageStatus, UsageTotals, day_of};
use crate::{Account, AgentRecord};

/// A larger count is a CLI's mistake, and sums of such counts could overflow.
const MAX_COUNT: u64 = 1 << 40;

pub(super) fn read_row(row: &Row<'_>) -> rusqlite::Result<UsageRow> {
    let text = |column| row.get(column).map(|text: String| Some(text).filter(|text| !text.is_empty()));
    let count = |column| row.get(column).map(i64::unsigned_abs);
    let day = row.get::<_, String>("day")?.parse::<Date>();
    Ok(UsageRow {
        day: day.map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))?,
        project: row.get("project")?,
        task: text("task")?.map(Into::into),
        provider: row.get("provider")?,
        model: text("model")?,
        totals: UsageTotals {
            tokens: TokenCounts {
                input: count("input")?,
                output: count("output")?,
                cache_read: count("cache_read")?,
                cache_write: count("cache_write")?,
            },
            cost: row.get("cost")?,
            decisions: count("decisions")?,
            waited_seconds: count("waited_seconds")?,
        },
    })
}

pub(super) fn read_quota(row: &Row<'_>) -> rusqlite::Result<Quota> {
    Ok(row.get::<_, Json<_>>("quota")?.0)
}

/// No credential is read, so accounts are told apart by their preset and their CLI's home.
fn account_key(agent: &AgentRecord) -> Json<impl serde::Serialize> {
    let Account { preset, homes, .. } = agent.details.account.clone().unwrap_or_default();
    Json((agent.kind.clone(), preset, homes))
}

impl Store {
    pub fn add_spending(&self, agent: &AgentRecord, spending: &Spending, at: Timestamp) -> Result<()> {
        // A CLI reports a cost of zero for a model whose price it does not know.
        let cost = spending.cost.filter(|cost| cost.is_finite() && *cost > 0.0);
        if cost.is_none() && spending.tokens.total() == 0 {
            return Ok(());
        }
        let totals = UsageTotals { tokens: spending.tokens, cost, ..UsageTotals::default() };
        self.add_usage(agent, spending.model.as_deref(), totals, at)
    }

    pub(super) fn add_usage(
        &self,
        agent: &AgentRecord,
        model: Option<&str>,
        UsageTotals { tokens, cost, decisions, waited_seconds }: UsageTotals,
        at: Timestamp,
    ) -> Result<()> {
        let count = |count: u64| count.min(MAX_COUNT) as i64;
        self.execute(
            "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
             ON CONFLICT DO UPDATE SET input = input + ?6, output = output + ?7, cache_read = cache_read + ?8,
                 cache_write = cache_write + ?9, cost = coalesce(cost + ?10, cost, ?10),
                 decisions = decisions + ?11, waited_seconds = waited_seconds + ?12",
            params![
                day_of(at).to_string(),
                agent.project,
                agent.task.as_deref().unwrap_or_default(),
                agent.kind,
                model.or(agent.life.usage.model.as_deref()).unwrap_or_default(),
                count(tokens.input),
                count(tokens.output),
                count(tokens.cache_read),
                count(tokens.cache_write),
                cost,
                count(decisions),
                count(waited_seconds)
            ],
        )
        .map(drop)
    }

    /// Returns the rows of today and the days before it, oldest first.
    pub fn usage(&self, days: u32) -> Result<Vec<UsageRow>> {
        let first = day_of(self.now()).saturating_sub((i64::from(days.min(36_500)) - 1).days());
        self.rows("SELECT * FROM usage WHERE day >= ? ORDER BY day", [first.to_string()], read_row)
    }

    pub fn save_quota(&self, agent: &AgentRecord, windows: &[QuotaWindow]) -> Result<()> {
        let preset = agent.details.account.as_ref().and_then(|account| account.preset.clone());
        let quota = Quota { provider: agent.kind.clone(), preset, windows: windows.into() };
        let save = "INSERT INTO quotas VALUES (?1, ?2) ON CONFLICT DO UPDATE SET quota = ?2";
        self.execute(save, params![account_key(agent), Json(quota)]).map(drop)
    }

    /// The quota of the account that the agent uses.
    pub fn quota_of(&self, agent: &AgentRecord) -> Result<Option<Quota>> {
        Ok(self.rows("SELECT * FROM quotas WHERE account = ?", [account_key(agent)], read_quota)?.pop())
    }

    /// `total_cost` is left at zero, because it needs the whole ledger.
    pub fn usage_status(&self) -> Result<UsageStatus> {
        let today = day_of(self.now());
        let end = today.tomorrow().and_then(|day| TimeZone::system().to_timestamp(day.into()));
        let cost = "SELECT sum(cost) FROM usage WHERE day = ?";
        Ok(UsageStatus {
            day_cost: self.rows(cost, [today.to_string()], |row| row.get(0))?.remove(0),
            day_ends_at: end.unwrap_or(Timestamp::MAX),
            quotas: self.rows("SELECT * FROM quotas ORDER BY account", [], read_quota)?,
            ..UsageStatus::default()
        })
    }

    pub fn cost_before(&self, day: Date) -> Result<f64> {
        let cost = "SELECT total(cost) FROM usage WHERE day < ?";
        Ok(self.rows(cost, [day.to_string()], |row| row.get(0))?.remove(0))
    }
}

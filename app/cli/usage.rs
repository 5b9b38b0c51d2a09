//! `bridgeview usage` prints the ledger and the accounts' quotas.

use anyhow::Result;
use bridgeview_api::requests::GetUsage;
use bridgeview_api::wording::{account_name, amount, clock_time, dollars, duration};
use bridgeview_store::usage::{UsageKey, UsageRow, UsageTotals};
use serde_json::json;

use crate::Context;
use crate::output::table;

pub fn show(context: &Context, by: UsageKey, days: u32) -> Result<()> {
    let report = context.request(GetUsage { days })?;
    let total: UsageTotals = report.rows.iter().map(|row| row.totals).sum();
    let groups = by.group(&report.rows);
    let key = |row: &UsageRow| match by {
        UsageKey::Day => Some(row.day.to_string()),
        UsageKey::Project => Some(row.project.to_string()),
        UsageKey::Task => row.task.as_ref().map(ToString::to_string),
        UsageKey::Provider => Some(row.provider.clone()),
        UsageKey::Model => row.model.clone(),
    };
    let with_key = |row: &UsageRow| {
        let mut group = json!(row.totals);
        group[by.word()] = json!(key(row));
        group
    };
    let groups_as_json = Vec::from_iter(groups.iter().map(with_key));
    let value =
        json!({ "total": total, "groups": groups_as_json, "rows": report.rows, "quotas": report.quotas });
    context.output.show(&value, || {
        let rows = groups.iter().map(|row| cells(key(row).unwrap_or("–".into()), row.totals));
        let mut text = table(
            [
                &by.word().to_uppercase(),
                "COST",
                "INPUT",
                "OUTPUT",
                "CACHE READ",
                "CACHE WRITE",
                "DECISIONS",
                "WAITED",
            ],
            rows.chain((groups.len() > 1).then(|| cells("Total".into(), total))),
            "Nothing has been used in these days.",
        );
        for quota in &report.quotas {
            let windows = quota.windows.iter().map(|window| {
                format!(
                    "{:.0}% of {}, which resets {}",
                    window.used_percent,
                    window.label(),
                    clock_time(window.resets_at)
                )
            });
            text +=
                &format!("\n\n{} has used {}.", account_name(quota), Vec::from_iter(windows).join(", and "));
        }
        text
    })
}

fn cells(name: String, UsageTotals { tokens, cost, decisions, waited_seconds }: UsageTotals) -> [String; 8] {
    let [input, output, read, write] =
        [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write].map(amount);
    [name, dollars(cost), input, output, read, write, decisions.to_string(), duration(waited_seconds)]
}

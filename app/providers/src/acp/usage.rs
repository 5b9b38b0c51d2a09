//! Turns an agent's reports of tokens into amounts for the ledger.

use bridgeview_store::usage::TokenCounts;
use serde_json::Value;

use crate::fields::number;

/// The total shows whether the input includes the cache, and whether the output includes reasoning.
pub fn token_counts(usage: &Value) -> TokenCounts {
    let [input, output, thought, cache_read, cache_write, total] = [
        "inputTokens",
        "outputTokens",
        "thoughtTokens",
        "cachedReadTokens",
        "cachedWriteTokens",
        "totalTokens",
    ]
    .map(|field| number(usage, field));
    let cached = cache_read.saturating_add(cache_write);
    let rest = total.saturating_sub(input).saturating_sub(output);
    let is_cache_apart = rest == cached || rest == cached.saturating_add(thought);
    let is_thought_apart = rest.saturating_sub(if is_cache_apart { cached } else { 0 }) >= thought;
    TokenCounts {
        input: if is_cache_apart { input } else { input.saturating_sub(cached) },
        output: output.saturating_add(if is_thought_apart { thought } else { 0 }),
        cache_read,
        cache_write,
    }
}

/// What a running total has grown by. One that has shrunk has started again.
pub fn growth(before: TokenCounts, now: TokenCounts) -> TokenCounts {
    if now.total() < before.total() { now } else { now.combine(before, u64::saturating_sub) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_and_reasoning_tokens_count_once_however_they_are_reported() {
        for [input, output] in [[2400, 60], [2000, 60], [2400, 50], [2000, 50]] {
            let usage = json!({
                "inputTokens": input, "outputTokens": output, "thoughtTokens": 10, "cachedReadTokens": 400, "totalTokens": 2460,
            });
            assert_eq!(
                token_counts(&usage),
                TokenCounts { input: 2000, output: 60, cache_read: 400, cache_write: 0 }
            );
        }
    }
}

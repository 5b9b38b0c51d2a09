//! Helpers for the property tests of several crates.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7501), failure_persistence: None, ..Default::default() }
}

/// Ways down to nodes, each with what replaces that node. With nothing, the node is removed.
#[derive(Clone, Debug)]
pub struct Damage(Vec<(Vec<Index>, Option<Value>)>);

pub fn damage() -> impl Strategy<Value = Damage> {
    let others = json!([null, true, -1, 0.5, u64::MAX, "", "é\n日", [], [null], {}]);
    let other = proptest::option::weighted(0.7, select(others.as_array().unwrap().clone()));
    vec((vec(any::<Index>(), 1..7), other), 0..3).prop_map(Damage)
}

impl Damage {
    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(&self, mut value: Value) -> Value {
        for (way, other) in &self.0 {
            replace_node(&mut value, way, other.as_ref());
        }
        value
    }
}

/// Damages the node, and returns whether its parent is to keep it.
fn replace_node(node: &mut Value, way: &[Index], other: Option<&Value>) -> bool {
    match node {
        Value::Object(fields) if !fields.is_empty() && !way.is_empty() => {
            let chosen = fields.keys().nth(way[0].index(fields.len())).cloned().unwrap();
            fields.retain(|name, field| *name != chosen || replace_node(field, &way[1..], other));
            true
        }
        Value::Array(items) if !items.is_empty() && !way.is_empty() => {
            let chosen = way[0].index(items.len());
            if !replace_node(&mut items[chosen], &way[1..], other) {
                items.remove(chosen);
            }
            true
        }
        _ => {
            *node = other.cloned().unwrap_or_default();
            other.is_some()
        }
    }
}

/// Its start, which is neither empty nor all of it.
pub fn torn<'a>(line: &'a str, cut: &Index) -> &'a str {
    &line[..line.floor_char_boundary(1 + cut.index(line.len() - 1))]
}

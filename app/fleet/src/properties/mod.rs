//! What holds for any input to the parsers. Random bytes reach little of them, so JSON starts
//! out real and is then damaged.

mod agents;
mod files;
mod wires;

use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::history::archive::Reader;
use crate::spool::Record;

static RECORDINGS: LazyLock<Vec<Vec<Record>>> = LazyLock::new(|| {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/recordings/claude"));
    let mut paths = Vec::from_iter(folder.unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    let texts = paths.iter().map(|path| std::fs::read_to_string(path).unwrap());
    texts.map(|text| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()).collect()
});

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7501), failure_persistence: None, ..Default::default() }
}

/// Ways down to nodes, each with what replaces that node. With nothing, the node is removed.
#[derive(Clone, Debug)]
pub(crate) struct Damage(Vec<(Vec<Index>, Option<Value>)>);

pub(crate) fn damage() -> impl Strategy<Value = Damage> {
    let others = json!([null, true, -1, 0.5, u64::MAX, "", "é\n日", [], [null], {}]);
    let other = proptest::option::weighted(0.7, select(others.as_array().unwrap().clone()));
    vec((vec(any::<Index>(), 1..7), other), 0..3).prop_map(Damage)
}

impl Damage {
    pub fn done_to(&self, mut value: Value) -> Value {
        for (way, other) in &self.0 {
            outlives(&mut value, way, other.as_ref());
        }
        value
    }
}

/// Damages the node, and returns whether its parent is to keep it.
fn outlives(node: &mut Value, way: &[Index], other: Option<&Value>) -> bool {
    match node {
        Value::Object(fields) if !fields.is_empty() && !way.is_empty() => {
            let chosen = fields.keys().nth(way[0].index(fields.len())).cloned().unwrap();
            fields.retain(|name, field| *name != chosen || outlives(field, &way[1..], other));
            true
        }
        Value::Array(items) if !items.is_empty() && !way.is_empty() => {
            let chosen = way[0].index(items.len());
            if !outlives(&mut items[chosen], &way[1..], other) {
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

/// What a provider reads of the session `s` in the database that `make` fills.
pub(crate) fn read_database(kind: &str, make: impl FnOnce(&rusqlite::Connection)) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("db")).unwrap();
    database.execute_batch("PRAGMA synchronous = OFF").unwrap();
    make(&database);
    let (mut texts, archive) =
        (Vec::new(), crate::providers::of(kind).archive(folder.path().join("db")).unwrap());
    let mut sink = |record| {
        if let bridgeview_store::history::Record::Entry(entry) = record {
            texts.push(entry.text);
        }
    };
    archive.read("s", &mut Reader { reading: &mut Default::default(), sink: &mut sink }).unwrap();
    texts
}

/// Its start, which is neither empty nor all of it.
fn torn<'a>(line: &'a str, cut: &Index) -> &'a str {
    &line[..line.floor_char_boundary(1 + cut.index(line.len() - 1))]
}

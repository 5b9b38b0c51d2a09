//! Property tests for the parsers. Random bytes reach little of their code, so each JSON input starts out
//! real and is then damaged.

mod agents;
mod files;

use std::sync::LazyLock;

use crate::history::archive::Reader;
use crate::record::Record;

static RECORDINGS: LazyLock<Vec<Vec<Record>>> = LazyLock::new(|| {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/recordings/claude"));
    let mut paths = Vec::from_iter(folder.unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    let texts = paths.iter().map(|path| std::fs::read_to_string(path).unwrap());
    texts.map(|text| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()).collect()
});

/// What a provider reads of the session `s` in the database that `make` fills.
pub fn read_database(kind: &str, make: impl FnOnce(&rusqlite::Connection)) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("db")).unwrap();
    database.execute_batch("PRAGMA synchronous = OFF").unwrap();
    make(&database);
    let (mut texts, archive) = (
        Vec::new(),
        crate::Registry::built_in().get(kind).history().unwrap().archive(folder.path().join("db")),
    );
    let mut sink = |record| {
        if let bridgeview_store::history::Record::Entry(entry) = record {
            texts.push(entry.text);
        }
    };
    archive.read("s", &mut Reader { reading: &mut Default::default(), sink: &mut sink }).unwrap();
    texts
}

use super::*;

struct TestIndex(Index, #[expect(dead_code)] tempfile::TempDir);

impl TestIndex {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self(Index::open(&folder.path().join("index")).unwrap(), folder)
    }

    fn add(&self, id: &str, parent: Option<&str>, second: i64, text: &str, requests: &[(&str, u64)]) {
        let at = Timestamp::from_second(second).unwrap();
        let about = About { id: id.into(), parent: parent.map(Into::into), ..About::default() };
        let write = || {
            let mut extract = Extract::default();
            extract.push(Record::Entry(Entry { text: text.into(), ..Entry::default() }));
            for (request, input) in requests {
                let tokens = Tokens { input: *input, output: 0 };
                extract.push(Record::Spent { request: request.to_string(), at: None, tokens });
            }
            let mut writer = self.0.writer("store", "claude", id, [at; 2])?;
            writer.add(extract.take())?;
            writer.finish("", &Reading { about, ..Reading::default() }, None)
        };
        self.0.batch(write).unwrap();
    }

    fn search(&self, text: &str) -> SearchResults {
        let query = Query { text: text.into(), limit: 10, days_at_offset: Some(3600), ..Query::default() };
        self.0.search(&["store".into()], &query).unwrap()
    }

    fn ids(&self, text: &str) -> String {
        self.search(text).sessions.iter().map(|session| session.id.as_str()).collect()
    }
}

#[test]
fn any_typed_text_is_a_search() {
    let index = TestIndex::new();
    index.add("A", None, 1, "Call order.total() -> Cents in C++, and don’t round", &[]);
    index.add("B", None, 2, "请修复数据库连接的问题 and 데이터베이스를 고쳐요 🎉", &[]);
    index.add("C", None, 3, "The order total in the Café is NOT near; c is ΟΔΟΣ", &[]);
    for (typed, expected) in [
        ("order", "CA"),
        ("ORD tot", "CA"),
        ("order.total()", "A"),
        ("\"total in\"", "C"),
        ("c++", "A"),
        ("f++", ""),
        ("->", "A"),
        ("don't", "A"),
        ("round?", "A"),
        ("数据库", "B"),
        ("库数", ""),
        ("데이터베이스", "B"),
        ("🎉", "B"),
        ("cafe\u{301}", "C"),
        ("CAFE", "C"),
        ("οδος", "C"),
        ("NOT NEAR", "C"),
        ("order OR 数据库", ""),
        ("\"", ""),
        ("*", ""),
        ("text: \0 ^ NEAR(", ""),
        (" ", "CBA"),
    ] {
        assert_eq!(index.ids(typed), expected, "{typed}");
    }
}

#[test]
fn a_snippet_has_the_text_as_it_was_written() {
    let index = TestIndex::new();
    index.add("A", None, 1, &format!("{} the Café is shut {}", "słowo ".repeat(50), "ü".repeat(200)), &[]);
    let snippet = index.search("cafe").sessions[0].snippet.clone().unwrap();
    assert!(snippet.starts_with("…słowo ") && snippet.ends_with("ü…"), "{snippet}");
    assert_eq!(
        Vec::from_iter(Terms::of("cafe").match_ranges(&snippet).into_iter().map(|at| &snippet[at])),
        ["Café"]
    );
}

#[test]
fn subagents_are_grouped_under_their_parent_in_whatever_order_they_are_read() {
    let index = TestIndex::new();
    index.add("C", Some("B"), 3, "quince", &[("c", 1)]);
    index.add("B", Some("A"), 2, "pear", &[("b", 10)]);
    index.add("A", None, 1, "apple", &[("a", 100)]);
    assert_eq!(index.ids("apple quince"), "A");
    let listed = index.search("").sessions;
    assert_eq!((listed.len(), listed[0].subagents, listed[0].tokens.input), (1, 2, 111));
}

#[test]
fn a_request_counts_once_and_passes_to_the_fork_when_its_parent_goes() {
    let index = TestIndex::new();
    index.add("F", None, 86_000, "fork", &[("a", 1000), ("b", 300), ("b", 300)]);
    index.add("P", None, 1, "parent", &[("a", 1000)]);
    let inputs = || Vec::from_iter(index.search("").sessions.iter().map(|session| session.tokens.input));
    assert_eq!(inputs(), [300, 1000]);
    let days = Vec::from_iter(index.search("").days.iter().map(|day| (day.date.day(), day.tokens.input)));
    assert_eq!(days, [(1, 1000), (2, 300)]);
    index.0.forget(index.0.find(&["store".into()], "P").unwrap().unwrap().row).unwrap();
    assert_eq!((inputs(), index.ids("parent")), (vec![1300], String::new()));
}

#[test]
fn an_index_in_another_format_is_to_be_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("index");
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 1").unwrap();
    assert!(Index::is_damage(&Index::open(&path).err().unwrap()));
}

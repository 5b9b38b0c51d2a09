//! Property tests of import, search and globs.

use bridgeview_test_support::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use crate::files::{self, PathPattern};
use crate::history::Terms;
use crate::import::Report;
use crate::{Store, Task, graph};

/// Generates lines whose links may dangle, repeat and form cycles.
fn records() -> impl Strategy<Value = Vec<String>> {
    let record =
        ("[A-Zé日][a-z \"\n]{0,9}", "open|blocked|closed", 0..5u8, vec("t-[0-6]", 0..3), "(t-[0-6])?");
    vec(record, 2..7).prop_map(|records| {
        let mut lines = Vec::new();
        for (number, (title, status, priority, after, parent)) in records.into_iter().enumerate() {
            let record = json!({ "id": format!("t-{number}"), "title": title, "status": status,
                "priority": priority, "after": after, "parent": parent, "created_at": "2026-01-02" });
            lines.push(record.to_string());
        }
        lines
    })
}

fn imported(text: &str) -> (Report, Vec<Task>) {
    let (store, file) = (Store::in_memory().unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, text).unwrap();
    let report = store.import_tasks(&"/work/shop".into(), file.path()).unwrap();
    (report, sorted_tasks(&store))
}

/// Tasks with one priority and date are listed as they were stored, which depends on the file's order.
fn sorted_tasks(store: &Store) -> Vec<Task> {
    let mut tasks = store.tasks().unwrap();
    for task in &mut tasks {
        task.children.sort();
        task.waits_for.sort();
    }
    tasks.sort_by_key(|task| task.id.clone());
    tasks
}

/// One of the globs that match this name.
fn glob_matching(name: &str, variant: u8) -> String {
    match variant {
        0 => "**".into(),
        1 => format!("{}*", &name[..1]),
        2 => format!("?{}", &name[1..]),
        3 => format!("{{{name},z}}"),
        _ => name.into(),
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn an_import_has_no_cycle_and_its_export_imports_as_it_is(lines in records()) {
        let (_, tasks) = imported(&lines.join("\n"));
        assert!(tasks.len() == lines.len() && graph::find_cycle(&tasks).is_none());
        let clean = Report { imported: tasks.len(), ..Report::default() };
        assert_eq!(imported(&serde_json::to_string(&tasks).unwrap()), (clean, tasks));
    }

    #[test]
    fn a_database_imports_as_its_lines_do(lines in records()) {
        let (store, folder) = (Store::in_memory().unwrap(), tempfile::tempdir().unwrap());
        let database = rusqlite::Connection::open(folder.path().join("tasks.db")).unwrap();
        database.execute_batch("PRAGMA synchronous = OFF").unwrap();
        for table in [
            "CREATE TABLE tasks AS SELECT value ->> 'id' id, value ->> 'title' Title, value ->> 'status' status,
                value ->> 'priority' priority, value ->> 'parent' parent_id, value ->> 'created_at' created_at FROM json_each(?)",
            "CREATE TABLE dependencies AS SELECT task.value ->> 'id' issue_id, other.value depends_on_id
                FROM json_each(?) task, json_each(task.value, '$.after') other",
        ] {
            database.execute(table, [format!("[{}]", lines.join(","))]).unwrap();
        }
        store.import_tasks(&"/work/shop".into(), &folder.path().join("tasks.db")).unwrap();
        assert_eq!(sorted_tasks(&store), imported(&lines.join("\n")).1);
    }

    #[test]
    fn a_truncated_line_is_reported_and_the_others_are_imported(
        mut lines in records(), place in any::<Index>(), cut in any::<Index>(),
    ) {
        let (whole, place) = (imported(&lines.join("\n")).1, place.index(lines.len() + 1));
        let truncated = String::from_iter(lines[0].chars().take(1 + cut.index(lines[0].chars().count() - 1)));
        lines.insert(place, truncated);
        let (report, tasks) = imported(&lines.join("\r\n"));
        assert_eq!((tasks, report.skipped.len()), (whole, 1));
        assert!(report.skipped[0].starts_with(&format!("line {}:", place + 1)));
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_word_is_found_whatever_its_case_and_accents(
        words in vec("[a-zéüñσ日本]{1,6}", 1..30), which in any::<Index>(),
    ) {
        let (text, word) = (words.join(" "), &words[which.index(words.len())]);
        let typed: String = word.to_uppercase().nfd().collect();
        let terms = Terms::of(&typed);
        assert!(terms.are_all_in(&text) && terms.are_all_in(&terms.snippet(&text)));
        assert!(Terms::words(&typed).is_subset(&Terms::words(&text)));
    }

    #[test]
    fn matches_are_ordered_pieces_of_the_text(
        typed in "[aAfiéİ½日\u{301}\"“ .]{0,6}", text in "[aAéİﬁ½日\u{301}\" .\n]{0,120}",
    ) {
        let (terms, mut end) = (Terms::of(&typed), 0);
        for place in terms.match_ranges(&text) {
            assert!(end <= place.start && text.get(place.clone()).is_some_and(|piece| !piece.is_empty()));
            end = place.end;
        }
        assert!(!terms.snippet(&text).contains('\n'));
    }

    #[test]
    fn globs_that_match_one_path_overlap(parts in vec(("[a-c]{1,3}(\\.rs)?", 0..6u8, 0..6u8), 1..4)) {
        let path = Vec::from_iter(parts.iter().map(|(name, ..)| name.as_str())).join("/");
        let one = Vec::from_iter(parts.iter().map(|(name, variant, _)| glob_matching(name, *variant))).join("/");
        let other = Vec::from_iter(parts.iter().map(|(name, _, variant)| glob_matching(name, *variant))).join("/");
        assert_eq!(files::split(&format!("{one}, {other}")), [one.as_str(), other.as_str()]);
        let (ours, theirs) = (PathPattern::glob(&one), PathPattern::glob(&other));
        assert!(ours.overlaps(&PathPattern::file(&path)) && ours.overlaps(&theirs) && theirs.overlaps(&ours));
        assert!(!PathPattern::glob(&format!("x/{one}")).overlaps(&PathPattern::file(&format!("y/{path}"))));
    }
}

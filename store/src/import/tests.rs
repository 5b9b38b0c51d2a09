use super::*;
use crate::{NewTask, TaskStatus};

const SHOP: &str = "/work/shop";
const BEADS: &str = r#"{"id":"shop-1","title":"Epic","issue_type":"epic","priority":1,"created_at":"2026-01-02T10:00:00.123456789+02:00"}
{"id":"shop-1.1","title":"Café","design":"Plain","labels":["UI"],"created_at":"2026-01-02 09:00:00","dependencies":[{"depends_on_id":"shop-1","type":"parent-child"},{"depends_on_id":"shop-x","type":"related"}],"comments":[{"author":"Ada","text":"Soon"}]}
{"id":"shop-x","title":"Later","status":"deferred","created_at":"2026-01-03","dependencies":[{"depends_on_id":"shop-1.1","type":"blocks"}]}
"#;

fn store() -> Store {
    Store::in_memory().unwrap()
}

impl Store {
    /// Runs all steps of an import.
    pub(crate) fn import_tasks(&self, project: &ProjectId, file: &Path) -> Result<Report> {
        let (tasks, report) = self.plan_import(project, file)?;
        self.add_project(project)?;
        self.atomically(|| self.store_imported(&tasks))?;
        self.finish_import(project).map(|()| report)
    }
}

fn import(store: &Store, text: &str) -> Result<Report> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    store.import_tasks(&SHOP.into(), file.path())
}

#[test]
fn beads_edges_become_hierarchy_and_a_repeat_changes_nothing() {
    let store = store();
    assert_eq!(import(&store, BEADS).unwrap().imported, 3);
    let (tasks, child) = (store.tasks().unwrap(), store.task(&"shop-1.1".into()).unwrap());
    assert!(child.is_ready() && child.parent.as_deref() == Some("shop-1") && child.labels == ["ui"]);
    assert_eq!(child.description.as_deref(), Some("Design:\nPlain"));
    assert_eq!(
        child.comments.iter().map(|comment| &*comment.text).collect::<Vec<_>>(),
        ["Soon", "related: shop-x"]
    );
    assert_eq!(tasks[0].created_at.to_string(), "2026-01-02T08:00:00.123Z");
    assert_eq!((&tasks[0].waits_for[..], tasks[2].status), (&["shop-1.1".into()][..], TaskStatus::Blocked));

    assert_eq!(import(&store, BEADS).unwrap(), Report { unchanged: 3, ..Report::default() });
    assert_eq!(store.tasks().unwrap(), tasks);
    assert_eq!(
        store.add_task(&SHOP.into(), &NewTask { title: "Next".into(), ..NewTask::default() }).unwrap().id,
        "shop-2"
    );
}

#[test]
fn a_file_saved_on_windows_and_our_own_export_read_like_the_clean_one() {
    let clean = store();
    import(&clean, BEADS).unwrap();
    let tasks = clean.tasks().unwrap();
    let windows = format!(
        "\u{feff}{}",
        BEADS
            .replace('\n', "\r\n\r\n")
            .replace("parent-child", "Parent-Child")
            .replace("deferred", "DEFERRED")
    );
    let lines: String = tasks.iter().map(|task| serde_json::to_string(task).unwrap() + "\n").collect();
    for text in [windows, lines, serde_json::to_string_pretty(&tasks).unwrap()] {
        let other = store();
        import(&other, &text).unwrap();
        assert_eq!(other.tasks().unwrap(), tasks);
    }
}

#[test]
fn all_that_is_left_out_is_named() {
    let store = store();
    store.add_task(&SHOP.into(), &NewTask { title: "Ours".into(), ..NewTask::default() }).unwrap();
    let text = r#"{"id":"shop-1","title":"Theirs","created_at":"2020-01-01"}
{"id":"a","title":"A","after":["b","gone"],"created_at":"01/02/2026"}
{"id":"b","title":"B","after":["A"]}
{"id":"B","title":"Twice"}
{"id":"c","title":"C","priority":9}
{"_type":"memory"}
{"id":"d","title":"Half"#;
    let Report { imported, skipped, warnings, .. } = import(&store, text).unwrap();
    let expected = [
        "line 1 (shop-1): another task",
        "line 4 (B): an earlier",
        "line 5 (c): priority",
        "line 6: it is a memory",
        "line 7: it is not JSON",
        "a: its created_at",
        "a: its link to gone",
        "b: its link to a was left out, since it makes a cycle",
    ];
    assert_eq!((imported, skipped.len() + warnings.len()), (2, expected.len()));
    for (line, start) in skipped.iter().chain(&warnings).zip(expected) {
        assert!(line.starts_with(start), "{line}");
    }
    assert!(
        import(&store, "id,title\n1,CSV").unwrap_err().to_string().contains("no line of it is a JSON object")
    );
}

#[test]
fn an_old_jat_database_is_read_while_open_and_never_written() {
    let folder = tempfile::tempdir().unwrap();
    let jat = rusqlite::Connection::open(folder.path().join("tasks.db")).unwrap();
    jat.execute_batch(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE tasks (id, title, status, priority, issue_type);
         CREATE TABLE dependencies (issue_id, depends_on_id, type);
         INSERT INTO tasks VALUES ('j-e', 'Epic', 'open', 1, 'epic'), ('j-e.1', 'Child', 'in_progress', 2, 'task'),
             ('j-m', 'Migrated', 'open', 2, 'bug');
         INSERT INTO dependencies VALUES ('j-e', 'j-e.1', 'blocks'), ('j-m', 'j-e', 'parent-child'),
             ('j-e', 'j-m', 'blocks'), ('j-gone', 'j-m', 'blocks')",
    )
    .unwrap();
    let files = || {
        ["tasks.db", "tasks.db-wal", "tasks.db-shm"]
            .map(|name| std::fs::read(folder.path().join(name)).unwrap())
    };
    let (store, before) = (store(), files());
    let report = store.import_tasks(&SHOP.into(), &folder.path().join("tasks.db")).unwrap();
    assert_eq!(
        (report.imported, &report.skipped[..]),
        (3, &["a row of dependencies: there is no task \"j-gone\"".to_owned()][..])
    );
    let epic = store.task(&"j-e".into()).unwrap();
    assert!(
        epic.after.is_empty()
            && epic.children == ["j-e.1", "j-m"]
            && store.task(&"j-m".into()).unwrap().is_ready()
    );
    assert!(files() == before);
}

#[test]
fn a_deferred_task_is_blocked_and_a_priority_may_have_a_decimal_point() {
    let store = store();
    import(&store, r#"{"id":"a","title":"A","priority":1.0,"defer_until":"2999-01-01T00:00:00Z"}"#).unwrap();
    let task = store.task(&"a".into()).unwrap();
    assert_eq!((task.status, task.priority), (TaskStatus::Blocked, 1));
}

#[test]
fn keys_in_any_case_numbers_and_unix_times_read_like_a_clean_record() {
    let read = |line: &str| {
        let record = crate::json::parse_lossy(line, |line| serde_json::from_str(line)).unwrap();
        super::record::read(&super::record::normalize_json(record)).unwrap()
    };
    let clean = read(
        r#"{"id":"7","title":"Café \ufffd","status":"closed","after":["6"],"labels":["é"],"created_at":"2026-01-01T00:00:00Z"}"#,
    );
    assert_eq!((clean.0.status, clean.0.after.len(), clean.1.len()), (crate::TaskStatus::Closed, 1, 0));
    for time in ["1767225600", "1767225600000", "\"2026-01-01 00:00\""] {
        let saved = format!(
            r#"{{"ID":7,"Title":"Cafe\u0301 \ud83d","Status":"Closed","After":[6],"labels":["e\u0301"],"priority":"","created_at":{time}}}"#
        );
        assert_eq!(read(&saved), clean);
    }
    assert_eq!(
        read(r#"{"id":"a","title":"A","defer_until":"next week"}"#).0.status,
        crate::TaskStatus::Blocked
    );
}

#[test]
fn beads_bookkeeping_is_counted_as_left_out_and_blocks_no_work() {
    let store = store();
    let text = r#"{"id":"a","title":"Work","issue_type":"task","pinned":false,"dependencies":[{"depends_on_id":"G","type":"blocks"},{"depends_on_id":"m","type":"parent-child"}]}
{"id":"b","title":"Ours","type":"event"}
{"id":"g","title":"Wait for CI","issue_type":"gate"}
{"id":"m","title":"Release","issue_type":"molecule"}
{"id":"c","title":"worker-7","issue_type":"agent"}
{"id":"d","title":"Merge","issue_type":"Merge-Request"}
{"id":"e","title":"Hello","issue_type":"task","labels":["gt:message"]}
{"id":"f","title":"Step","issue_type":"task","ephemeral":true}
{"id":"h","title":"Template","issue_type":"epic","is_template":1}
{"id":"i","title":"Context","status":"pinned"}"#;
    let report = import(&store, text).unwrap();
    assert_eq!(report.summary(), "Imported 2 tasks; 0 already here, 8 left out.");
    assert_eq!(report.skipped[0], "line 3 (g): it is Beads' bookkeeping (gate), not work");
    assert_eq!(report.warnings.len(), 2, "{:?}", report.warnings);
    let work = store.task(&"a".into()).unwrap();
    assert!(work.is_ready() && work.parent.is_none());
}

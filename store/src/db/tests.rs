use super::*;
use crate::{AgentRecord, Answer, NewTask, Request, StatusFilter, TaskChange, TaskFilter, TaskId};

fn store() -> Store {
    let store = Store::in_memory().unwrap();
    store.actor.replace(Actor::User);
    store.add_project(&"/work/shop".into()).unwrap();
    store
}

fn agent(store: &Store, name: &str) -> AgentRecord {
    let agent = AgentRecord { project: "/work/shop".into(), ..store.new_agent(Some(name)).unwrap() };
    store.save_agent(&agent).unwrap();
    agent
}

fn task(store: &Store, title: &str, after: &[&str]) -> Result<TaskId> {
    let new = NewTask {
        title: title.into(),
        after: after.iter().map(|id| (*id).into()).collect(),
        ..NewTask::default()
    };
    store.add_task(&"/work/shop".into(), &new).map(|task| task.id)
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_task_is_claimed_once_and_only_when_ready() {
    let store = store();
    let (ada, bo) = (agent(&store, "Ada"), agent(&store, "Bo"));
    let schema = task(&store, "Schema", &[]).unwrap();
    let api = task(&store, "API", &["SHOP-1"]).unwrap();
    task(&store, "Docs", &[&api, &schema]).unwrap();
    assert_eq!(store.count_dependent_tasks(&schema).unwrap(), 2);
    refused(store.claim_task(&api, &ada.id), "waits for shop-1 (Schema)");
    store.claim_task(&schema, &ada.id).unwrap();
    refused(store.claim_task(&schema, &bo.id), "already claimed by Ada");
    store.close_task(&schema).unwrap();
    assert_eq!(store.claim_task(&api, &bo.id).unwrap().agent.as_deref(), Some("Bo"));
    assert!(store.release_task(&api).unwrap().is_ready());
}

#[test]
fn an_epic_waits_for_its_children_and_they_inherit_its_blockers() {
    let store = store();
    let [design, epic, child, grandchild] =
        ["Design", "Epic", "Child", "Grandchild"].map(|title| task(&store, title, &[]).unwrap());
    let edit = |id: &TaskId, change| store.edit_task(id, change).unwrap();
    edit(&epic, TaskChange { add_after: vec![design.clone()], ..TaskChange::default() });
    edit(&child, TaskChange { parent: Some(epic.to_uppercase().into()), ..TaskChange::default() });
    edit(&grandchild, TaskChange { parent: Some(child.clone()), ..TaskChange::default() });
    let found = |status, query: &str| {
        let tasks = store.tasks().unwrap();
        assert!(tasks.iter().all(|task| *task == store.task(&task.id).unwrap()));
        TaskFilter { status, query: query.into(), project: None }.places(&tasks)
    };
    assert_eq!(found(StatusFilter::Ready, ""), [0]);
    store.close_task(&design).unwrap();
    edit(&epic, TaskChange { is_blocked: Some(true), ..TaskChange::default() });
    refused(store.ready_task(&grandchild), "waits for shop-2 (Epic)");
    store.reopen_task(&epic).unwrap();
    for (index, id) in [(3, &grandchild), (2, &child), (1, &epic)] {
        assert_eq!(found(StatusFilter::Ready, ""), [index]);
        store.close_task(id).unwrap();
    }
    assert_eq!(
        [found(StatusFilter::Any, "epic:SHOP-2"), found(StatusFilter::Any, "CHILD grand p:2")],
        [vec![2, 3], vec![3]]
    );
}

#[test]
fn a_cycle_is_refused_by_name_also_through_an_epic() {
    let store = store();
    for after in [&[][..], &["shop-1"], &["shop-2"], &[]] {
        task(&store, "Some", after).unwrap();
    }
    let after = |id: &str, other: &str| {
        store.edit_task(&id.into(), TaskChange { add_after: vec![other.into()], ..TaskChange::default() })
    };
    let within = |id: &str, epic: &str| {
        store.edit_task(&id.into(), TaskChange { parent: Some(epic.into()), ..TaskChange::default() })
    };
    within("shop-4", "shop-3").unwrap();
    let before = store.tasks().unwrap();
    refused(
        after("shop-1", "shop-3"),
        "cycle: shop-1 waits for shop-3, shop-3 waits for shop-2, shop-2 waits for shop-1",
    );
    refused(after("shop-1", "shop-1"), "cycle: shop-1 waits for shop-1");
    refused(after("shop-4", "shop-3"), "shop-3 waits for its child shop-4");
    refused(after("shop-2", "shop-4"), "shop-4 is part of shop-3");
    refused(within("shop-3", "shop-4"), "cycle");
    assert_eq!(store.tasks().unwrap(), before);
}

#[test]
fn a_refused_task_leaves_nothing_behind() {
    let store = store();
    refused(task(&store, "Orphan", &["shop-9"]), "no task \"shop-9\"");
    refused(task(&store, " \n", &[]), "needs a title");
    assert_eq!(task(&store, "'); DROP TABLE tasks; --", &[]).unwrap(), "shop-1");
}

#[test]
fn projects_with_one_name_get_their_own_task_ids() {
    let store = store();
    let new = NewTask { title: "x".into(), ..NewTask::default() };
    let ids = ["/work/shop", "/other/shop", "/work/日本"]
        .map(|project| store.add_task(&project.into(), &new).unwrap().id);
    assert_eq!(ids, ["shop-1", "shop2-1", "task-1"]);
}

#[test]
fn agents_are_found_by_id_name_or_unique_prefix() {
    let store = store();
    let calm = agent(&store, "Calm");
    agent(&store, "CalmHarbor");
    for (wanted, name) in [(calm.id.as_str(), "Calm"), ("CALM", "Calm"), ("calmh", "CalmHarbor")] {
        assert_eq!(store.find_agent(wanted).unwrap().name, name);
    }
    refused(store.find_agent("ca"), "Calm or CalmHarbor");
    refused(store.find_agent(""), "no agent");
    refused(store.new_agent(Some("calm")), "already an agent");
}

#[test]
fn a_decision_keeps_its_id_while_its_text_is_unchanged_and_takes_one_answer() {
    let store = store();
    let ada = agent(&store, "Ada");
    let sync = |text: &str| {
        let request = Request { key: "k".into(), text: text.into(), ..Request::default() };
        store.sync_decisions(&ada.id, &[request], Timestamp::UNIX_EPOCH).unwrap();
        store.open_decisions().unwrap().iter().map(|decision| decision.id.number()).collect::<Vec<_>>()
    };
    assert_eq!([sync("ls"), sync("ls"), sync("rm")], [[1], [1], [2]]);
    refused(store.open_decision(&1.into()), "withdrawn");
    store.close_decision(&2.into(), &Outcome::Answered(Answer::Allow)).unwrap();
    refused(store.open_decision(&2.into()), "already answered;");
}

#[test]
fn a_database_is_in_wal_mode_and_a_newer_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let store = Store::open(&path).unwrap();
    assert_eq!(
        store.connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0)).unwrap(),
        "wal"
    );
    store.connection.pragma_update(None, "user_version", 99).unwrap();
    refused(Store::open(&path).map(drop), "newer Bridgeview");
    store.connection.pragma_update(None, "user_version", 2).unwrap();
    refused(Store::open(&path).map(drop), "format 2, which was never released");
}

#[test]
fn a_database_is_backed_up_before_it_is_migrated_and_not_migrated_without() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    Store::open_with(&path, &MIGRATIONS[..1]).unwrap().add_project(&"/work/shop".into()).unwrap();
    let migrate = || Store::open_with(&path, &[MIGRATIONS[0], "DELETE FROM projects"]).map(drop);
    let format_and_projects = |name: &str| -> (u32, u32) {
        let sql = "SELECT user_version, (SELECT count(*) FROM projects) FROM pragma_user_version";
        Connection::open(folder.path().join(name)).unwrap().query_row(sql, [], |row| row.try_into()).unwrap()
    };
    let obstacle = folder.path().join("db.format-3.new");
    std::fs::create_dir(&obstacle).unwrap();
    refused(migrate(), "cannot be backed up");
    assert_eq!(format_and_projects("db"), (3, 1));
    std::fs::remove_dir(obstacle).unwrap();
    migrate().unwrap();
    assert_eq!([format_and_projects("db.format-3"), format_and_projects("db")], [(3, 1), (4, 0)]);
}

#[test]
fn decisions_from_format_3_keep_their_ids_and_no_id_is_used_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let request = |key: &str| Request { key: key.into(), ..Request::default() };
    let old = Store::open_with(&path, &MIGRATIONS[..1]).unwrap();
    old.add_project(&"/work/shop".into()).unwrap();
    let ada = agent(&old, "Ada");
    let insert = "INSERT INTO decisions (id, agent, key, request, created_at) VALUES (?, ?, ?, ?, ?)";
    for (id, key) in [(7, "kept"), (9, "pruned")] {
        let json = serde_json::to_string(&request(key)).unwrap();
        old.execute(insert, (id, &ada.id, key, json, "2026-01-01T00:00:00Z")).unwrap();
    }
    old.execute("DELETE FROM decisions WHERE key = 'pruned'", []).unwrap();
    drop(old);

    let store = Store::open(&path).unwrap();
    store.sync_decisions(&ada.id, &[request("kept"), request("new")], Timestamp::UNIX_EPOCH).unwrap();
    let ids = Vec::from_iter(store.open_decisions().unwrap().iter().map(|decision| decision.id.to_string()));
    assert_eq!(ids, ["7", "10"]);
}

#[test]
fn old_events_and_closed_decisions_are_pruned_and_open_ones_are_kept() {
    let store = store();
    let ada = agent(&store, "Ada");
    let request = |key: &str| Request { key: key.into(), ..Request::default() };
    let log = |count| (0..count).for_each(|_| store.log(&crate::Event::default(), None).unwrap());
    let sync = |keys: &[&str]| {
        store
            .sync_decisions(
                &ada.id,
                &Vec::from_iter(keys.iter().map(|key| request(key))),
                Timestamp::UNIX_EPOCH,
            )
            .unwrap()
    };
    log(10);
    sync(&["open", "old"]);
    let [queued, delivered] = ["a", "b"].map(|text| store.queue_prompt(&ada.id, text, None).unwrap().id);
    store.set_prompt_state(&delivered, crate::PromptState::Delivered, None).unwrap();
    store.execute("UPDATE sqlite_sequence SET seq = 1000004", []).unwrap();
    sync(&["open", "new"]);
    sync(&["open"]);
    store.queue_prompt(&ada.id, "c", None).unwrap();
    log(500);
    assert!(store.closed_decisions(9).unwrap().len() == 2 && store.prompt(&delivered).is_ok());
    for copy in [
        "decisions (agent, key, request, created_at, outcome) SELECT agent, key, request, created_at, outcome FROM n, decisions WHERE key = 'new'",
        "prompts (agent, text, state, changed_at) SELECT agent, text, state, changed_at FROM n, prompts WHERE text = 'c'",
    ] {
        let many = "WITH RECURSIVE n (n) AS (SELECT 1 UNION SELECT n + 1 FROM n WHERE n < 9999) INSERT INTO";
        store.execute(&format!("{many} {copy}"), []).unwrap();
    }
    log(500);
    assert_eq!(store.events_after(0, u32::MAX).unwrap().iter().map(|event| event.id).min(), Some(1_000_005));
    let keys =
        |decisions: Vec<DecisionRecord>| Vec::from_iter(decisions.into_iter().map(|one| one.request.key));
    assert_eq!(keys(store.open_decisions().unwrap()), ["open"]);
    assert!(keys(store.closed_decisions(20_000).unwrap()) == ["new"; 10_000]);
    assert!(store.prompt(&queued).is_ok() && store.prompt(&delivered).is_err());
}

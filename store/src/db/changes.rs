//! Tracks what has been written since the supervisor last asked.
//!
//! Triggers record changes in a temporary table, so no write can omit them and a rollback undoes them.

use std::collections::BTreeSet;

use super::{Result, Store};
use crate::{AgentId, DecisionId, TaskId};

/// `links` marks a task whose status, epic or dependencies changed, which also affects related tasks.
const TRIGGERS: &str = "
    PRAGMA temp_store = MEMORY;
    CREATE TEMP TABLE changes (kind TEXT NOT NULL, id);

    CREATE TEMP TRIGGER agent_added AFTER INSERT ON agents BEGIN
        INSERT INTO changes VALUES ('agent', new.id);
    END;
    CREATE TEMP TRIGGER agent_changed AFTER UPDATE ON agents BEGIN
        INSERT INTO changes VALUES ('agent', new.id);
        INSERT INTO changes SELECT 'task', id FROM tasks WHERE agent = new.id AND new.name != old.name COLLATE BINARY;
    END;
    CREATE TEMP TRIGGER agent_removed AFTER DELETE ON agents BEGIN
        INSERT INTO changes VALUES ('agent', old.id), ('projects', NULL);
    END;
    CREATE TEMP TRIGGER prompt_added AFTER INSERT ON prompts BEGIN
        INSERT INTO changes VALUES ('agent', new.agent);
    END;
    CREATE TEMP TRIGGER prompt_changed AFTER UPDATE ON prompts BEGIN
        INSERT INTO changes VALUES ('agent', new.agent);
    END;

    CREATE TEMP TRIGGER decision_added AFTER INSERT ON decisions BEGIN
        INSERT INTO changes VALUES ('decision', new.id);
    END;
    CREATE TEMP TRIGGER decision_changed AFTER UPDATE ON decisions BEGIN
        INSERT INTO changes VALUES ('decision', new.id);
    END;
    CREATE TEMP TRIGGER decision_removed AFTER DELETE ON decisions WHEN old.outcome IS NULL BEGIN
        INSERT INTO changes VALUES ('decision', old.id);
    END;

    CREATE TEMP TRIGGER task_added AFTER INSERT ON tasks BEGIN
        INSERT INTO changes VALUES ('task', new.id), ('task', new.parent);
        INSERT INTO changes SELECT 'proposals', NULL WHERE new.proposal IS NOT NULL;
    END;
    CREATE TEMP TRIGGER task_changed AFTER UPDATE ON tasks BEGIN
        INSERT INTO changes VALUES ('task', new.id);
        INSERT INTO changes SELECT 'agent', new.agent WHERE new.files != old.files;
        INSERT INTO changes SELECT 'proposals', NULL WHERE coalesce(old.proposal, new.proposal) IS NOT NULL;
    END;
    CREATE TEMP TRIGGER task_moved AFTER UPDATE ON tasks
    WHEN (new.status, new.parent, new.priority) IS NOT (old.status, old.parent, old.priority) BEGIN
        INSERT INTO changes VALUES ('links', new.id), ('task', old.parent), ('task', new.parent);
    END;
    CREATE TEMP TRIGGER task_removed AFTER DELETE ON tasks BEGIN
        INSERT INTO changes VALUES ('task', old.id), ('task', old.parent);
        INSERT INTO changes SELECT 'proposals', NULL WHERE old.proposal IS NOT NULL;
    END;
    CREATE TEMP TRIGGER dependency_added AFTER INSERT ON dependencies BEGIN
        INSERT INTO changes VALUES ('links', new.task);
    END;
    CREATE TEMP TRIGGER dependency_removed AFTER DELETE ON dependencies BEGIN
        INSERT INTO changes VALUES ('links', old.task);
    END;

    CREATE TEMP TRIGGER project_added AFTER INSERT ON projects BEGIN
        INSERT INTO changes VALUES ('projects', NULL);
    END;
    CREATE TEMP TRIGGER project_changed AFTER UPDATE OF path, name, settings ON projects BEGIN
        INSERT INTO changes VALUES ('projects', NULL);
    END;
    CREATE TEMP TRIGGER project_removed AFTER DELETE ON projects BEGIN
        INSERT INTO changes VALUES ('projects', NULL);
    END;
    CREATE TEMP TRIGGER host_added AFTER INSERT ON hosts BEGIN
        INSERT INTO changes VALUES ('hosts', NULL);
    END;
    CREATE TEMP TRIGGER host_removed AFTER DELETE ON hosts BEGIN
        INSERT INTO changes VALUES ('hosts', NULL);
    END;
    CREATE TEMP TRIGGER usage_added AFTER INSERT ON usage WHEN new.cost IS NOT NULL BEGIN
        INSERT INTO changes VALUES ('usage', NULL);
    END;
    CREATE TEMP TRIGGER usage_changed AFTER UPDATE ON usage WHEN new.cost IS NOT old.cost BEGIN
        INSERT INTO changes VALUES ('usage', NULL);
    END;
    CREATE TEMP TRIGGER quota_added AFTER INSERT ON quotas BEGIN
        INSERT INTO changes VALUES ('usage', NULL);
    END;
    CREATE TEMP TRIGGER quota_changed AFTER UPDATE ON quotas BEGIN
        INSERT INTO changes VALUES ('usage', NULL);
    END;";

/// Selects the written tasks, the tasks that wait for one whose links changed, and the descendants of either.
const AFFECTED_TASKS: &str = "
    WITH RECURSIVE linked (id) AS (SELECT id FROM changes WHERE kind = 'links'),
    affected (id) AS (
        SELECT id FROM linked
        UNION SELECT task FROM linked CROSS JOIN dependencies ON after = linked.id
        UNION SELECT tasks.id FROM affected CROSS JOIN tasks ON parent = affected.id WHERE status != 'closed'
    )
    SELECT id FROM affected UNION SELECT id FROM changes WHERE kind = 'task' AND id IS NOT NULL";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChangeSet {
    /// The agents whose record or prompts changed, and the agents that were removed.
    pub agents: BTreeSet<AgentId>,
    /// Includes tasks whose `children` or `waits_for` may have changed because of another task.
    pub tasks: BTreeSet<TaskId>,
    pub decisions: BTreeSet<DecisionId>,
    pub proposals: bool,
    pub projects: bool,
    pub hosts: bool,
    /// A cost or a quota has changed.
    pub usage: bool,
    /// An import has ended. Its tasks are too many to list, so any task may have changed.
    pub all_tasks: bool,
}

impl Store {
    /// Starts recording writes for `take_changes`.
    pub fn track_changes(&self) -> Result<()> {
        Ok(self.connection.execute_batch(TRIGGERS)?)
    }

    pub fn take_changes(&self) -> Result<ChangeSet> {
        let kinds: Vec<String> = self.rows("SELECT DISTINCT kind FROM changes", [], |row| row.get(0))?;
        if kinds.is_empty() {
            return Ok(ChangeSet::default());
        }
        let has = |kind: &str| kinds.iter().any(|other| other == kind);
        let ids = "SELECT id FROM changes WHERE kind = ? AND id IS NOT NULL";
        let mut changes = ChangeSet {
            agents: BTreeSet::from_iter(self.rows(ids, ["agent"], |row| row.get(0))?),
            decisions: BTreeSet::from_iter(self.rows(ids, ["decision"], |row| row.get(0))?),
            tasks: BTreeSet::new(),
            proposals: has("proposals") || has("import"),
            projects: has("projects"),
            hosts: has("hosts"),
            usage: has("usage"),
            all_tasks: has("import"),
        };
        if has("task") || has("links") {
            changes.tasks.extend(self.rows(AFFECTED_TASKS, [], |row| row.get::<_, TaskId>(0))?);
        }
        self.execute("DELETE FROM changes", [])?;
        Ok(changes)
    }

    /// Runs `write` in a transaction, and leaves what it writes out of the next change set.
    pub(crate) fn untracked<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.atomically(|| {
            let last = "SELECT coalesce(max(rowid), 0) FROM changes";
            let last: i64 = self.rows(last, [], |row| row.get(0))?.remove(0);
            let written = write()?;
            self.execute("DELETE FROM changes WHERE rowid > ?", [last]).map(|_| written)
        })
    }

    pub(crate) fn note_import(&self) -> Result<()> {
        self.execute("INSERT INTO changes VALUES ('import', NULL)", []).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AgentRecord, Error, NewTask, TaskChange};

    fn add(store: &Store, parent: Option<&str>, after: &[&str]) {
        let after = after.iter().map(|id| (*id).into()).collect();
        let new = NewTask { title: "T".into(), parent: parent.map(Into::into), after, ..NewTask::default() };
        store.add_task(&"/a".into(), &new).unwrap();
    }

    fn changed_tasks(store: &Store) -> String {
        Vec::from_iter(store.take_changes().unwrap().tasks.iter().map(TaskId::as_str)).join(" ")
    }

    #[test]
    fn a_task_changes_with_what_it_waits_for_and_with_nothing_else() {
        let store = Store::in_memory().unwrap();
        add(&store, None, &[]);
        add(&store, None, &["a-1"]);
        add(&store, Some("a-2"), &[]);
        add(&store, None, &[]);
        assert_eq!(changed_tasks(&store), "a-1 a-2 a-3 a-4");

        for id in ["a-1", "a-2"] {
            store
                .edit_task(&id.into(), TaskChange { title: Some("U".into()), ..Default::default() })
                .unwrap();
            assert_eq!(changed_tasks(&store), id);
        }
        store.close_task(&"a-1".into()).unwrap();
        assert_eq!(changed_tasks(&store), "a-1 a-2 a-3");
        store.close_task(&"a-3".into()).unwrap();
        assert_eq!(changed_tasks(&store), "a-2 a-3");
        assert_eq!(store.take_changes().unwrap(), ChangeSet::default());
    }

    #[test]
    fn a_rollback_takes_its_changes_back() {
        let store = Store::in_memory().unwrap();
        store.add_project(&"/a".into()).unwrap();
        let agent = AgentRecord { project: "/a".into(), ..store.new_agent(None).unwrap() };
        store.take_changes().unwrap();
        let failed: Result<()> =
            store.atomically(|| store.save_agent(&agent).and(Err(Error::Refused("no".into()))));
        assert!(failed.is_err());
        assert_eq!(store.take_changes().unwrap(), ChangeSet::default());

        store.save_agent(&agent).unwrap();
        assert_eq!(store.take_changes().unwrap().agents, [agent.id].into());
    }
}

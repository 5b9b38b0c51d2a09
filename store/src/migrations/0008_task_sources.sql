-- The GitHub issue or pull request that a task was made from.

ALTER TABLE tasks ADD COLUMN source TEXT; -- JSON
CREATE INDEX tasks_by_source ON tasks (project, source ->> 'id') WHERE source IS NOT NULL;

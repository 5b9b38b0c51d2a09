-- No query of the supervisor's loop may read all tasks.
CREATE INDEX tasks_by_project ON tasks (project, status, priority, created_at);
CREATE INDEX tasks_by_agent ON tasks (agent) WHERE agent IS NOT NULL;
CREATE INDEX proposed_tasks ON tasks (status) WHERE proposal IS NOT NULL;
CREATE INDEX decisions_by_agent ON decisions (agent);

-- After a lost database, earlier formats numbered decisions from the Unix time. Users see numbers
-- that large for the decisions of other hosts.
UPDATE OR IGNORE decisions SET id = id % 1000000000 WHERE id >= 1000000000;
UPDATE sqlite_sequence SET seq = seq % 1000000000 WHERE name = 'decisions';

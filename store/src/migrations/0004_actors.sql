-- Who did what, and proposed tasks. An actor is NULL in rows that were written before this format.

ALTER TABLE events ADD COLUMN actor TEXT; -- JSON
ALTER TABLE tasks ADD COLUMN created_by TEXT; -- JSON
ALTER TABLE tasks ADD COLUMN proposal TEXT; -- JSON

-- A proposal outlives the agent that made it, so its decision has no agent. SQLite drops a NOT NULL
-- only with the table.
ALTER TABLE decisions RENAME TO old_decisions;
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT REFERENCES agents,
    key TEXT NOT NULL,
    request TEXT NOT NULL, -- JSON
    created_at TEXT NOT NULL,
    snoozed_until TEXT,
    is_announced INTEGER NOT NULL DEFAULT 0,
    closed_at TEXT,
    outcome TEXT, -- JSON
    answered_by TEXT -- JSON
) STRICT;
INSERT INTO decisions SELECT *, NULL FROM old_decisions;
-- The newest decisions may have been deleted, and no id may be used twice.
DELETE FROM sqlite_sequence WHERE name = 'decisions';
UPDATE sqlite_sequence SET name = 'decisions' WHERE name = 'old_decisions';
DROP TABLE old_decisions;
CREATE UNIQUE INDEX open_decisions ON decisions (agent, key) WHERE outcome IS NULL;
CREATE INDEX decisions_by_key ON decisions (key);
CREATE INDEX closed_decisions ON decisions (closed_at) WHERE outcome IS NOT NULL;

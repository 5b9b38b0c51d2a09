-- Times are RFC 3339 text. Columns marked JSON hold serde values that only ever gain fields.

CREATE TABLE projects (
    path TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    task_prefix TEXT NOT NULL UNIQUE,
    next_task INTEGER NOT NULL DEFAULT 1,
    settings TEXT NOT NULL DEFAULT '{}' -- JSON
) STRICT;

CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    kind TEXT NOT NULL,
    project TEXT NOT NULL REFERENCES projects,
    cwd TEXT NOT NULL,
    arguments TEXT NOT NULL, -- JSON
    launch INTEGER NOT NULL,
    build TEXT NOT NULL,
    pid INTEGER,
    holder_pid INTEGER,
    task TEXT REFERENCES tasks,
    position INTEGER NOT NULL,
    life TEXT NOT NULL, -- JSON
    details TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE tasks (
    id TEXT PRIMARY KEY COLLATE NOCASE,
    project TEXT NOT NULL REFERENCES projects,
    title TEXT NOT NULL,
    description TEXT,
    status TEXT NOT NULL,
    priority INTEGER NOT NULL,
    type TEXT NOT NULL,
    parent TEXT COLLATE NOCASE REFERENCES tasks DEFERRABLE INITIALLY DEFERRED,
    agent TEXT REFERENCES agents,
    created_at TEXT NOT NULL,
    closed_at TEXT,
    labels TEXT NOT NULL, -- JSON
    files TEXT NOT NULL, -- JSON
    comments TEXT NOT NULL, -- JSON
    -- The name of the agent that closed it, once that has been forgotten.
    former_agent TEXT
) STRICT;
CREATE INDEX tasks_by_parent ON tasks (parent);

CREATE TABLE dependencies (
    task TEXT NOT NULL COLLATE NOCASE REFERENCES tasks,
    after TEXT NOT NULL COLLATE NOCASE REFERENCES tasks DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY (task, after)
) STRICT;
CREATE INDEX dependencies_by_after ON dependencies (after);

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL REFERENCES agents,
    key TEXT NOT NULL,
    request TEXT NOT NULL, -- JSON
    created_at TEXT NOT NULL,
    snoozed_until TEXT,
    is_announced INTEGER NOT NULL DEFAULT 0,
    closed_at TEXT,
    outcome TEXT -- JSON
) STRICT;
CREATE UNIQUE INDEX open_decisions ON decisions (agent, key) WHERE outcome IS NULL;
CREATE INDEX decisions_by_key ON decisions (key);
CREATE INDEX closed_decisions ON decisions (closed_at) WHERE outcome IS NOT NULL;

CREATE TABLE prompts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL REFERENCES agents,
    text TEXT NOT NULL,
    task TEXT REFERENCES tasks,
    state TEXT NOT NULL,
    reason TEXT,
    changed_at TEXT NOT NULL
) STRICT;
CREATE INDEX prompts_by_agent ON prompts (agent, state);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT,
    source TEXT,
    agent TEXT REFERENCES agents,
    stage TEXT,
    task TEXT,
    -- The spool file that it came from: this is what makes ingesting happen once.
    spool_file TEXT UNIQUE
) STRICT;
CREATE INDEX events_by_agent ON events (agent, id);
-- So that a rule does not read an agent's whole history.
CREATE INDEX events_of_rules ON events (agent, kind) WHERE kind GLOB 'rule *';

CREATE TABLE hosts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    destination TEXT NOT NULL,
    program TEXT
) STRICT;

-- Commands from other machines, so that one whose answer was lost can be asked about.
CREATE TABLE requests (
    token TEXT PRIMARY KEY,
    at TEXT NOT NULL,
    response TEXT -- JSON
) STRICT;
CREATE INDEX requests_by_time ON requests (at);

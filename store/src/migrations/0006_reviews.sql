-- Viewed files, turns, comment threads and merged work.

CREATE TABLE reviews (
    agent TEXT PRIMARY KEY REFERENCES agents,
    record TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE threads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL REFERENCES agents,
    thread TEXT NOT NULL, -- JSON
    -- A thread that was deleted or merged keeps its row, so that its import is never repeated.
    is_closed INTEGER NOT NULL DEFAULT 0,
    import_key TEXT UNIQUE
) STRICT;
CREATE INDEX threads_by_agent ON threads (agent, is_closed);

ALTER TABLE tasks ADD COLUMN merged TEXT; -- JSON

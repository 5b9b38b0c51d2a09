-- Times are seconds, or milliseconds where they order sessions.

CREATE TABLE IF NOT EXISTS sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    store TEXT NOT NULL,
    key TEXT NOT NULL,
    provider TEXT NOT NULL,
    stamp TEXT NOT NULL DEFAULT '',
    native TEXT NOT NULL DEFAULT '',
    parent TEXT,
    -- The session that it folds under, or itself.
    family INTEGER,
    project TEXT,
    is_empty INTEGER NOT NULL DEFAULT 1,
    -- When its file was made. A fork may have its parent's times within.
    made_at INTEGER NOT NULL,
    started_at INTEGER NOT NULL DEFAULT 0,
    updated_at INTEGER NOT NULL DEFAULT 0,
    UNIQUE (store, key)
) STRICT;
CREATE INDEX IF NOT EXISTS sessions_by_native ON sessions (native);
CREATE INDEX IF NOT EXISTS sessions_by_family ON sessions (family);
CREATE INDEX IF NOT EXISTS sessions_by_time ON sessions (updated_at);
CREATE INDEX IF NOT EXISTS subagents ON sessions (parent) WHERE parent IS NOT NULL;

CREATE TABLE IF NOT EXISTS readings (session INTEGER PRIMARY KEY, reading TEXT NOT NULL) STRICT;

-- A passage's id is its session's, shifted left, plus its number. Its text is compressed with zstd.
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, text BLOB NOT NULL) STRICT;
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, content = '', contentless_delete = 1, tokenize = ascii);
INSERT INTO words (words, rank) VALUES ('hashsize', 16777216);
-- Merging many segments at a time rewrites each word less often.
INSERT INTO words (words, rank) VALUES ('automerge', 16), ('crisismerge', 32);

-- A fork repeats its parent's requests. Only the first session to have a request counts it.
CREATE TABLE IF NOT EXISTS spending (
    session INTEGER NOT NULL,
    request INTEGER NOT NULL,
    at INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    is_copy INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (session, request)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS spending_by_request ON spending (request);

CREATE TABLE IF NOT EXISTS problems (store TEXT NOT NULL, text TEXT NOT NULL) STRICT;

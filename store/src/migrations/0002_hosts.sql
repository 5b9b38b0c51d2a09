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

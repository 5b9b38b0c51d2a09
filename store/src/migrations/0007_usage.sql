-- The usage ledger, and each account's rate limits. Both outlive agents and tasks, so neither refers to them.

CREATE TABLE usage (
    day TEXT NOT NULL,
    project TEXT NOT NULL,
    task TEXT NOT NULL, -- Empty for none
    provider TEXT NOT NULL,
    model TEXT NOT NULL, -- Empty if unknown
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost REAL,
    decisions INTEGER NOT NULL,
    waited_seconds INTEGER NOT NULL,
    PRIMARY KEY (day, project, task, provider, model)
) STRICT;

CREATE TABLE quotas (
    account TEXT PRIMARY KEY,
    quota TEXT NOT NULL -- JSON
) STRICT;

-- A `record` column holds one of volery.records as JSON. The columns beside it serve queries.

CREATE TABLE swarm (record BLOB NOT NULL, value BLOB);

CREATE TABLE sessions (key TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE children (
    number INTEGER PRIMARY KEY,
    origin TEXT NOT NULL UNIQUE,
    group_id TEXT NOT NULL,
    session_key TEXT NOT NULL,
    status TEXT NOT NULL,
    reused INTEGER NOT NULL,
    branch TEXT,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost_usd REAL,
    ended_at REAL,
    end_order INTEGER,
    record BLOB NOT NULL
);
CREATE INDEX children_of_group ON children (group_id);
CREATE INDEX turns_of_session ON children (session_key);

-- Apart from `children`, so that a long prompt is written once.
CREATE TABLE tasks (child INTEGER PRIMARY KEY, record BLOB NOT NULL);

CREATE TABLE attempts (
    child INTEGER NOT NULL,
    number INTEGER NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (child, number)
) WITHOUT ROWID;

CREATE TABLE steps (child INTEGER NOT NULL, attempt INTEGER NOT NULL, record BLOB NOT NULL);
CREATE INDEX steps_of_child ON steps (child);

CREATE TABLE effects (key TEXT NOT NULL UNIQUE, record BLOB NOT NULL);

CREATE TABLE denials (tool TEXT PRIMARY KEY, grant_word TEXT NOT NULL, count INTEGER NOT NULL);

CREATE TABLE mail (id INTEGER PRIMARY KEY, session_key TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX mail_of_session ON mail (session_key);

CREATE TABLE events (seq INTEGER PRIMARY KEY, record BLOB NOT NULL);

CREATE TABLE scripts (
    number INTEGER PRIMARY KEY,
    origin TEXT NOT NULL UNIQUE,
    record BLOB NOT NULL
);

-- Apart from `scripts`, so that the source and arguments are written once.
CREATE TABLE programs (script INTEGER PRIMARY KEY, record BLOB NOT NULL);

CREATE TABLE snapshots (script INTEGER NOT NULL, runtime TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX snapshots_of_script ON snapshots (script);

-- The calls that a script's latest snapshot still waits on.
CREATE TABLE calls (
    script INTEGER NOT NULL,
    id INTEGER NOT NULL,
    op TEXT NOT NULL,
    made_at REAL NOT NULL,
    params BLOB NOT NULL,
    UNIQUE (script, id)
);

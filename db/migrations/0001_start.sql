-- Only TEXT and BIGINT, so that one script serves every engine. Times are milliseconds since the Unix epoch.

CREATE TABLE local_users (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    email TEXT,
    group_names TEXT NOT NULL, -- a JSON array
    password_hash TEXT, -- a PHC string
    password_changed_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    removed_at BIGINT -- a removed user's row stays, to keep the name reserved
);

CREATE TABLE audit_events (
    id TEXT PRIMARY KEY, -- sorts by time
    happened_at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    user_id TEXT,
    user_name TEXT,
    application TEXT,
    address TEXT,
    session TEXT,
    request_id TEXT,
    code TEXT,
    detail TEXT
);

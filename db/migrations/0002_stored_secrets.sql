-- What users have entered for form fill. `user_id` is `user.id`, so a user of any source can have rows here.
CREATE TABLE stored_secrets (
    user_id TEXT NOT NULL,
    name TEXT NOT NULL, -- GROUP.NAME
    sealed TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (user_id, name)
);

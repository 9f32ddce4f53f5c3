-- The processes that are alive, and the jobs that each is working on.
CREATE TABLE members (
    id       text PRIMARY KEY,
    name     text NOT NULL,
    -- A replica has no pools.
    pools    text[] NOT NULL,
    jobs     bigint[] NOT NULL,
    until    timestamptz NOT NULL
);

-- Who works on a pull request, a repository's drift and the like: one replica at a time.
CREATE TABLE turns (
    topic    text NOT NULL,
    key      text NOT NULL,
    -- Being unique makes it a key column, so that FOR KEY SHARE holds up a change of hands and no heartbeat.
    holder   text NOT NULL UNIQUE,
    until    timestamptz NOT NULL,
    -- There is news that the holder may not have seen.
    again    boolean NOT NULL DEFAULT false,
    PRIMARY KEY (topic, key)
);

-- Which worker has a run. A row outlasts its run's end, so that no late job can take the run again.
CREATE TABLE leases (
    run      text PRIMARY KEY,
    holder   text NOT NULL UNIQUE,
    worker   text NOT NULL,
    until    timestamptz NOT NULL,
    -- Set while the run may write this state.
    writes   text UNIQUE,
    -- An apply or an edit has started, and must never be made again.
    begun    boolean NOT NULL DEFAULT false,
    result   bytea
);
CREATE INDEX leases_open ON leases (until) WHERE result IS NULL;

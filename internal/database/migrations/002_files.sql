-- What machines hand to each other: kept states, logs, saved plans and the like.
CREATE TABLE files (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text COLLATE "C" NOT NULL UNIQUE,
    -- Random, and new whenever the file is replaced. It is the salt of the file's key.
    generation bytea NOT NULL,
    size       bigint NOT NULL,
    -- Vouches for the size, so that a file cannot be cut short.
    tag        bytea NOT NULL,
    written    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE file_chunks (
    file   bigint NOT NULL REFERENCES files ON DELETE CASCADE,
    start  bigint NOT NULL,
    sealed bytea NOT NULL,
    PRIMARY KEY (file, start)
);
-- Ciphertext does not compress.
ALTER TABLE file_chunks ALTER COLUMN sealed SET STORAGE EXTERNAL;

-- The commits that workers can check out.
CREATE TABLE sources (
    -- The file that holds the commit's pack.
    name      text COLLATE "C" PRIMARY KEY,
    repo      text NOT NULL,
    -- Being in this row, an owner cannot be added unseen by whoever deletes it.
    owners    text[] NOT NULL DEFAULT '{}',
    published timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX sources_by_repo ON sources (repo);

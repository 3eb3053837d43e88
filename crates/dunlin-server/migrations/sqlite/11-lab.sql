-- A `submission` may now have a GPU's model and memory, `preemptible`, `interactive`, `terminal` and
-- `notify`.
ALTER TABLE workers ADD COLUMN cards TEXT NOT NULL DEFAULT '[]'; -- a JSON array of [model, mem]
ALTER TABLE workers ADD COLUMN gpu_reserve INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workers ADD COLUMN drain_by INTEGER;

-- A JSON array of [device, model, held, measured, busy, idle, peak_mem].
ALTER TABLE attempts ADD COLUMN gpus TEXT;
ALTER TABLE attempts ADD COLUMN displaced_by INTEGER;
CREATE INDEX attempts_with_gpus ON attempts (ended) WHERE gpus IS NOT NULL;

-- Each is added in the transaction of what it tells of.
CREATE TABLE notifications (
    job      INTEGER NOT NULL,
    number   INTEGER NOT NULL, -- from one, in each job
    event    TEXT NOT NULL,
    topic    TEXT,             -- a job is told of each once, until it is retried
    body     TEXT,             -- JSON, until it is delivered
    failures INTEGER NOT NULL,
    due      INTEGER,          -- until it is delivered or given up
    failure  TEXT,             -- how the command last failed
    owner    TEXT NOT NULL,    -- the job's, for the index
    PRIMARY KEY (job, number)
) STRICT;
CREATE INDEX notifications_by_due ON notifications (owner, due, number) WHERE due IS NOT NULL

ALTER TABLE workers ADD COLUMN cards TEXT NOT NULL DEFAULT '[]',
    ADD COLUMN gpu_reserve BIGINT NOT NULL DEFAULT 0, ADD COLUMN drain_by BIGINT;

ALTER TABLE attempts ADD COLUMN gpus TEXT, ADD COLUMN displaced_by BIGINT;
CREATE INDEX attempts_with_gpus ON attempts (ended) WHERE gpus IS NOT NULL;

CREATE TABLE notifications (
    job BIGINT, number BIGINT, event TEXT NOT NULL, topic TEXT, body TEXT,
    failures BIGINT NOT NULL, due BIGINT, failure TEXT,
    owner TEXT NOT NULL, PRIMARY KEY (job, number)
);
CREATE INDEX notifications_by_due ON notifications (owner, due, number) WHERE due IS NOT NULL

-- For the timeline, and for one user's jobs.
CREATE INDEX attempts_by_end ON attempts (ended, worker);
CREATE INDEX jobs_by_owner ON jobs (owner)

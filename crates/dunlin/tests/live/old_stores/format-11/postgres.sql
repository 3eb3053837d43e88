SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.fence(seat bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM seats WHERE id = seat FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'this process has been replaced' USING ERRCODE = 'transaction_rollback';
    END IF;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.accounts (
    "user" bigint NOT NULL,
    spent bigint NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE public.attempts (
    job bigint NOT NULL,
    task bigint NOT NULL,
    attempt bigint NOT NULL,
    worker bigint NOT NULL,
    placement text NOT NULL,
    started bigint,
    ended bigint NOT NULL,
    reason text NOT NULL,
    exit_code bigint,
    signal bigint,
    message text,
    cpu_time bigint,
    peak_mem bigint,
    stdout_bytes bigint,
    stderr_bytes bigint,
    yielded bigint NOT NULL,
    reclaimed bigint NOT NULL,
    cpu_wait bigint NOT NULL,
    peak_milli_cpus bigint NOT NULL,
    curve text,
    borrowed_name text,
    gpus text,
    displaced_by bigint
);
CREATE TABLE public.classes (
    key bigint NOT NULL,
    last_run bigint NOT NULL,
    runs text NOT NULL
);
CREATE TABLE public.credentials (
    id bigint NOT NULL,
    certificate text NOT NULL,
    key text NOT NULL,
    peer_token text NOT NULL
);
CREATE TABLE public.declarations (
    owner text NOT NULL,
    demand text NOT NULL
);
CREATE TABLE public.environments (
    id bigint NOT NULL,
    hash bigint NOT NULL,
    variables text NOT NULL
);
CREATE SEQUENCE public.environments_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.environments_id_seq OWNED BY public.environments.id;
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    owner text NOT NULL,
    key text,
    submitted bigint NOT NULL,
    environment bigint NOT NULL,
    submission text NOT NULL,
    gid bigint,
    name text,
    script text
);
CREATE SEQUENCE public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;
CREATE TABLE public.kept (
    job bigint NOT NULL,
    seat bigint NOT NULL
);
CREATE TABLE public.lines (
    job bigint NOT NULL,
    task bigint NOT NULL,
    line text NOT NULL
);
CREATE TABLE public.margins (
    name text NOT NULL,
    value double precision NOT NULL
);
CREATE TABLE public.notifications (
    job bigint NOT NULL,
    number bigint NOT NULL,
    event text NOT NULL,
    topic text,
    body text,
    failures bigint NOT NULL,
    due bigint,
    failure text,
    owner text NOT NULL
);
CREATE TABLE public.peaks (
    minute bigint NOT NULL,
    resource text NOT NULL,
    seconds double precision NOT NULL,
    violations double precision NOT NULL,
    shortfalls double precision NOT NULL,
    limits double precision NOT NULL,
    predicted double precision NOT NULL,
    peaks double precision NOT NULL
);
CREATE TABLE public.pools (
    id text NOT NULL,
    name text NOT NULL,
    terms text NOT NULL,
    token text NOT NULL,
    removed bigint NOT NULL
);
CREATE TABLE public.progress (
    job bigint NOT NULL,
    fresh bigint NOT NULL,
    running bigint NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    time_limit bigint,
    suspended bigint NOT NULL,
    closed text,
    closed_by bigint,
    started bigint,
    ended bigint,
    cpu_time bigint NOT NULL,
    peak_mem bigint NOT NULL,
    output_bytes bigint NOT NULL,
    cancelled bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.promises (
    job bigint NOT NULL,
    deadline bigint NOT NULL,
    price bigint NOT NULL,
    state text NOT NULL,
    task_time bigint NOT NULL,
    padding bigint NOT NULL
);
CREATE SEQUENCE public.seat_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE public.seats (
    id bigint NOT NULL,
    is_server boolean NOT NULL,
    address text,
    terms text,
    expires timestamp with time zone NOT NULL
);
CREATE TABLE public.spent_ids (
    highest bigint NOT NULL
);
CREATE TABLE public.standbys (
    address text NOT NULL,
    expires timestamp with time zone NOT NULL
);
CREATE TABLE public.store_format (
    version bigint NOT NULL
);
CREATE TABLE public.tasks (
    job bigint NOT NULL,
    task bigint NOT NULL,
    state text NOT NULL,
    attempt bigint NOT NULL,
    failures bigint NOT NULL,
    worker bigint,
    placement text,
    started bigint,
    reclaimed bigint NOT NULL,
    was_evicted bigint NOT NULL,
    incarnation bigint,
    is_cancelled bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.tokens (
    id bigint NOT NULL,
    hash text NOT NULL,
    role text NOT NULL,
    owner text,
    note text,
    created bigint NOT NULL,
    revoked bigint
);
CREATE TABLE public.workers (
    id bigint NOT NULL,
    identity text NOT NULL,
    name text NOT NULL,
    incarnation bigint NOT NULL,
    milli_cpus bigint NOT NULL,
    mem bigint NOT NULL,
    gpus bigint NOT NULL,
    named text NOT NULL,
    host text NOT NULL,
    labels text NOT NULL,
    only_user bigint,
    lease bigint,
    gone bigint NOT NULL,
    drained bigint NOT NULL,
    pool text,
    allocation text,
    ends bigint,
    cards text DEFAULT '[]'::text NOT NULL,
    gpu_reserve bigint DEFAULT 0 NOT NULL,
    drain_by bigint
);
ALTER TABLE ONLY public.environments ALTER COLUMN id SET DEFAULT nextval('public.environments_id_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);
COPY public.accounts ("user", spent, at) FROM stdin;
8991736961033895266	7	1798724663584070
\.
COPY public.attempts (job, task, attempt, worker, placement, started, ended, reason, exit_code, signal, message, cpu_time, peak_mem, stdout_bytes, stderr_bytes, yielded, reclaimed, cpu_wait, peak_milli_cpus, curve, borrowed_name, gpus, displaced_by) FROM stdin;
1	0	1	0	in-turn	1798724663519181	1798724663525901	exit	0	\N	\N	875	225280	2	0	0	0	0	620	\N	\N	\N	\N
1	1	1	0	in-turn	1798724663519180	1798724663526838	exit	0	\N	\N	931	229376	2	0	0	0	0	663	\N	\N	\N	\N
1	2	1	0	in-turn	1798724663528338	1798724663530213	exit	0	\N	\N	744	229376	2	0	0	0	0	729	\N	\N	\N	\N
2	0	1	0	in-turn	1798724663552667	1798724663555121	exit	0	\N	\N	892	233472	0	0	0	0	0	694	\N	\N	\N	\N
2	1	1	0	in-turn	1798724663552666	1798724663556282	exit	1	\N	\N	824	221184	0	0	0	0	0	321	\N	\N	\N	\N
2	1	2	0	in-turn	1798724663558158	1798724663559688	exit	1	\N	\N	805	225280	0	0	0	0	0	758	\N	\N	\N	\N
4	0	1	0	in-turn	1798724663576005	1798724663878978	exit	0	\N	\N	1083	237568	0	0	0	0	0	3	[[3,237568]]	\N	[["0","a100",302799,0,0,0,0]]	\N
5	0	1	0	promised	1798724663586296	1798724663588893	exit	0	\N	\N	841	196608	0	0	0	0	0	469	\N	\N	\N	\N
6	0	1	0	in-turn	1798724663597193	1798724663799646	timeout	\N	\N	\N	1015	225280	0	0	0	0	0	5	[[5,225280]]	\N	\N	\N
\.
COPY public.classes (key, last_run, runs) FROM stdin;
-9194857567747255152	1798724663800766	[[202453,false,{},null]]
-7248944319596345126	1798724663589175	[[2597,true,{},null]]
-5596434207975908469	1798724663800766	[[202453,false,{},[5,225280]]]
-5231398699416576000	1798724663530493	[[6720,true,{},[620,225280]],[7658,true,{},[663,229376]],[1875,true,{},[729,229376]]]
-3961275676162129869	1798724663800766	[[202453,false,{},[5,225280]]]
-3626588638712103441	1798724663530493	[[6720,true,{},[620,225280]],[7658,true,{},[663,229376]],[1875,true,{},[729,229376]]]
-2756306198132433182	1798724663800766	[[202453,false,{},null]]
-2432329367554021588	1798724663880141	[[302973,true,{},null]]
-2340777057846267631	1798724663530493	[[6720,true,{},null],[7658,true,{},null],[1875,true,{},null]]
-1744961830348570996	1798724663880141	[[302973,true,{},[3,237568]]]
314171929991783173	1798724663530493	[[6720,true,{"":"1","size":"3"},null],[7658,true,{"":"1","size":"3"},null],[1875,true,{"":"1","size":"3"},null]]
862022303956230368	1798724663800766	[[202453,false,{},null]]
1369416254005150569	1798724663880141	[[302973,true,{},[3,237568]]]
1699875181691732518	1798724663589175	[[2597,true,{},null]]
2821812806219675514	1798724663530493	[[6720,true,{},null],[7658,true,{},null],[1875,true,{},null]]
3060783899226114161	1798724663880141	[[302973,true,{},null]]
4460613876508700563	1798724663559920	[[2454,true,{},null],[3616,false,{},null]]
5641270779415004351	1798724663589175	[[2597,true,{},[469,196608]]]
6312945033024109294	1798724663559920	[[2454,true,{},[694,233472]],[3616,false,{},null]]
6384035010879157397	1798724663559920	[[2454,true,{},null],[3616,false,{},null]]
7150926632697225730	1798724663589175	[[2597,true,{},null]]
7546681459669880755	1798724663589175	[[2597,true,{},[469,196608]]]
\.
COPY public.credentials (id, certificate, key, peer_token) FROM stdin;
1	-----BEGIN CERTIFICATE-----\nMIIBoDCCASagAwIBAgIUJZTSxNe+i705fQD335nFGZUPEmYwCgYIKoZIzj0EAwMw\nITEfMB0GA1UEAwwWcmNnZW4gc2VsZiBzaWduZWQgY2VydDAgFw03NTAxMDEwMDAw\nMDBaGA80MDk2MDEwMTAwMDAwMFowITEfMB0GA1UEAwwWcmNnZW4gc2VsZiBzaWdu\nZWQgY2VydDB2MBAGByqGSM49AgEGBSuBBAAiA2IABBsy8w3I6/I++/XUz5tAC+d3\nRhI4hQJ8ZZwEhZuvOb4OCXR6KrYbBafigeqPefA8Jn/+xNl/ElMMbHt8AkF4hiY2\nNV9h5oOhzY6bEBPPbxABNNblIWvRGX4qGnbHsBXrYqMdMBswGQYDVR0RBBIwEIIO\nZHVubGluLmludmFsaWQwCgYIKoZIzj0EAwMDaAAwZQIwTYAltzb+TD8mNlbJbDdv\ntli5NLZXZnfOPGIfCe74DyqT2RZ9rvZJH3qMpd5NGNtwAjEAu/LF2AD/q/Ml+LW3\nWJyhoLwUhl+EIj8Tu00a3XVEdODFSPEZDs/oJMj5yVnI81Q+\n-----END CERTIFICATE-----\n	-----BEGIN PRIVATE KEY-----\nMIG2AgEAMBAGByqGSM49AgEGBSuBBAAiBIGeMIGbAgEBBDADlcKC7Dm1Pxg/Yq8Q\nhMYefTvZNLN2hW8VNff+ejq+cKaTHwWy6L+C5oASZqc8sEahZANiAAQbMvMNyOvy\nPvv11M+bQAvnd0YSOIUCfGWcBIWbrzm+Dgl0eiq2GwWn4oHqj3nwPCZ//sTZfxJT\nDGx7fAJBeIYmNjVfYeaDoc2OmxATz28QATTW5SFr0Rl+Khp2x7AV62I=\n-----END PRIVATE KEY-----\n	dunlin_WPpt948be-dQPZZhLQ4sXoySxAY0pnEtXRrGo5O9hr33RgZbI1ypxhGukPoCoecwK5pQq2b7RwJzOSYVIaCYpDWQ
\.
COPY public.declarations (owner, demand) FROM stdin;
root	{"*":{"send":0.5,"receive":0.0}}
\.
COPY public.environments (id, hash, variables) FROM stdin;
1	-202423038493839581	{"CUDA_VISIBLE_DEVICES":"","DUNLIN_HOME":"/tmp/tmp.DWVjcSZ29J","PATH":"/usr/bin:/bin"}
2	-2582775200448147767	{"CUDA_VISIBLE_DEVICES":"","DUNLIN_HOME":"/tmp/tmp.DWVjcSZ29J","DUNLIN_NOTIFY":"true","PATH":"/usr/bin:/bin"}
3	5958194513594647335	{"DUNLIN_HOME":"/tmp/tmp.DWVjcSZ29J","ENVIRONMENT":"BATCH","SLURM_ARRAY_TASK_COUNT":"4","SLURM_ARRAY_TASK_MAX":"3","SLURM_ARRAY_TASK_MIN":"0","SLURM_ARRAY_TASK_STEP":"1","SLURM_CLUSTER_NAME":"dunlin","SLURM_CPUS_ON_NODE":"1","SLURM_GTIDS":"0","SLURM_JOB_ACCOUNT":"lab","SLURM_JOB_CPUS_PER_NODE":"1","SLURM_JOB_NAME":"wrap","SLURM_JOB_NUM_NODES":"1","SLURM_JOB_PARTITION":"main","SLURM_LOCALID":"0","SLURM_NNODES":"1","SLURM_NODEID":"0","SLURM_PROCID":"0","SLURM_SUBMIT_DIR":"/","SLURM_SUBMIT_HOST":"node1","SLURM_TASKS_PER_NODE":"1","TMPDIR":"/tmp"}
\.
COPY public.jobs (id, owner, key, submitted, environment, submission, gid, name, script) FROM stdin;
1	root	33cf4309-a732-4290-91e5-f25088dcc0f0	1798724663515262	1	{"command":["echo","{}"],"cwd":"/","umask":18,"mem":67108864,"features":{"size":"3"},"array":"1-5:2%2","name":"é; 'squares'","class":"sums","key":"33cf4309-a732-4290-91e5-f25088dcc0f0"}	0	é; 'squares'	\N
2	root	b30c8ae0-2079-4a63-befd-188cd2fdb932	1798724663549987	1	{"command":["test","{}","=","good"],"cwd":"/","umask":18,"array":"1-2","retries":1,"key":"b30c8ae0-2079-4a63-befd-188cd2fdb932"}	0	\N	\N
3	root	4a40ec80-5a8a-4210-8f4d-46aaf06407b6	1798724663562798	1	{"command":["true"],"cwd":"/","umask":18,"after":[2],"key":"4a40ec80-5a8a-4210-8f4d-46aaf06407b6"}	0	\N	\N
4	root	once	1798724663573671	2	{"command":["sleep","0.3"],"cwd":"/","umask":18,"gpus":1,"gpu_model":"a100","resources":{"licence":1},"on":{"rack":"a"},"after_any":[2],"notify":["end"],"key":"once"}	0	\N	\N
5	root	35dadd63-1574-43c7-b95f-f7c525eb316e	1798724663584070	1	{"command":["true"],"cwd":"/","umask":18,"time_limit":10.0,"deadline":"2026-12-31T14:44:23.582918374Z","key":"35dadd63-1574-43c7-b95f-f7c525eb316e"}	0	\N	\N
6	root	a14dc56f-4ff1-46f4-bb61-db7645ded1ab	1798724663595042	1	{"command":["sleep","9"],"cwd":"/","umask":18,"time_limit":0.2,"key":"a14dc56f-4ff1-46f4-bb61-db7645ded1ab"}	0	\N	\N
7	root	94e6660e-caae-455d-b51b-069a7e75b38d	1798724663905547	3	{"command":["wrap"],"cwd":"/","umask":18,"output":"slurm-%A_%a.out","error":"slurm-%A_%a.out","cpus":1.0,"gpus":0,"array":"0-3","hold":true,"name":"wrap","class":"true 57d9f419","key":"94e6660e-caae-455d-b51b-069a7e75b38d","slurm":{"digest":"0b0f7ecab2029870","account":"lab"}}	0	wrap	#!/bin/sh\ntrue\n
8	root	ff6cd9c3-7872-49ee-bba0-a12c92247ceb	1798724663930862	1	{"command":["true"],"cwd":"/","umask":18,"after":[7],"priority":3,"key":"ff6cd9c3-7872-49ee-bba0-a12c92247ceb"}	0	\N	\N
9	root	3beee22d-44d6-474f-97e1-b1bfc0979a15	1798724663943751	1	{"command":["true"],"cwd":"/","umask":18,"after":[7],"key":"3beee22d-44d6-474f-97e1-b1bfc0979a15"}	0	\N	\N
\.
COPY public.kept (job, seat) FROM stdin;
\.
COPY public.lines (job, task, line) FROM stdin;
2	0	good
2	1	bad line
\.
COPY public.margins (name, value) FROM stdin;
\.
COPY public.notifications (job, number, event, topic, body, failures, due, failure, owner) FROM stdin;
4	1	end	end	\N	0	\N	\N	root
\.
COPY public.peaks (minute, resource, seconds, violations, shortfalls, limits, predicted, peaks) FROM stdin;
1798724640000000	cpu	0.10177	0	0	203.54	203.54	0.81416
\.
COPY public.pools (id, name, terms, token, removed) FROM stdin;
\.
COPY public.progress (job, fresh, running, succeeded, failed, time_limit, suspended, closed, closed_by, started, ended, cpu_time, peak_mem, output_bytes, cancelled) FROM stdin;
1	3	0	3	0	\N	0	\N	\N	1798724663519181	1798724663530493	2550	229376	6	0
2	2	0	1	1	\N	0	\N	\N	1798724663552667	1798724663559920	2521	233472	0	0
3	0	0	0	0	\N	0	dependency	2	\N	1798724663562798	0	0	0	0
4	1	0	1	0	\N	0	\N	\N	1798724663576001	1798724663880141	1083	237568	0	0
5	1	0	1	0	10000000	0	\N	\N	1798724663586296	1798724663589175	841	196608	0	0
6	1	0	0	1	200000	0	\N	\N	1798724663597193	1798724663800766	1015	225280	0	0
7	0	0	0	0	\N	1	\N	\N	\N	\N	0	0	0	1
8	0	0	0	0	\N	0	\N	\N	\N	\N	0	0	0	0
9	0	0	0	0	\N	0	cancelled	\N	\N	1798724663955745	0	0	0	0
\.
COPY public.promises (job, deadline, price, state, task_time, padding) FROM stdin;
5	1798728263582918	7	kept	12010000	1000000
\.
COPY public.seats (id, is_server, address, terms, expires) FROM stdin;
1798724664422	t	\N	null	-infinity
\.
COPY public.spent_ids (highest) FROM stdin;
9
\.
COPY public.standbys (address, expires) FROM stdin;
\.
COPY public.store_format (version) FROM stdin;
11
\.
COPY public.tasks (job, task, state, attempt, failures, worker, placement, started, reclaimed, was_evicted, incarnation, is_cancelled) FROM stdin;
2	1	failed	2	1	\N	\N	\N	0	0	\N	0
6	0	failed	1	0	\N	\N	\N	0	0	\N	0
7	2	cancelled	1	0	\N	\N	\N	0	0	\N	0
\.
COPY public.tokens (id, hash, role, owner, note, created, revoked) FROM stdin;
1	RD7_bunPodFRxMjVUrn_aVSTRDEJkVVEQxHDPU6Wj5E	user	ada	laptop	1798724663966666	\N
2	61hlX9nioLiHGe2jxj7FtajwNWobJ7p90HTleHG9sB0	worker	\N	\N	1798724663977944	1798724663988250
\.
COPY public.workers (id, identity, name, incarnation, milli_cpus, mem, gpus, named, host, labels, only_user, lease, gone, drained, pool, allocation, ends, cards, gpu_reserve, drain_by) FROM stdin;
0	own	node1	-4596668848110610024	2000	1073741824	1	{"licence":1}	node1	{"rack":"a"}	\N	0	0	0	\N	\N	\N	[["a100",0]]	0	\N
\.
SELECT pg_catalog.setval('public.environments_id_seq', 3, true);
SELECT pg_catalog.setval('public.jobs_id_seq', 9, true);
SELECT pg_catalog.setval('public.seat_ids', 1798724664422, true);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY ("user");
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (job, task, attempt);
ALTER TABLE ONLY public.classes
    ADD CONSTRAINT classes_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.declarations
    ADD CONSTRAINT declarations_pkey PRIMARY KEY (owner);
ALTER TABLE ONLY public.environments
    ADD CONSTRAINT environments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_by_key EXCLUDE USING hash ((((owner || '/'::text) || key)) WITH =);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.kept
    ADD CONSTRAINT kept_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (job, task);
ALTER TABLE ONLY public.margins
    ADD CONSTRAINT margins_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (job, number);
ALTER TABLE ONLY public.peaks
    ADD CONSTRAINT peaks_pkey PRIMARY KEY (minute, resource);
ALTER TABLE ONLY public.pools
    ADD CONSTRAINT pools_name_key UNIQUE (name);
ALTER TABLE ONLY public.pools
    ADD CONSTRAINT pools_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public.promises
    ADD CONSTRAINT promises_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public.seats
    ADD CONSTRAINT seats_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.standbys
    ADD CONSTRAINT standbys_pkey PRIMARY KEY (address);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (job, task);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_identity_key UNIQUE (identity);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
CREATE INDEX attempts_by_end ON public.attempts USING btree (ended, worker);
CREATE INDEX attempts_with_gpus ON public.attempts USING btree (ended) WHERE (gpus IS NOT NULL);
CREATE INDEX environments_by_hash ON public.environments USING btree (hash);
CREATE INDEX jobs_by_environment ON public.jobs USING btree (environment);
CREATE INDEX jobs_by_name ON public.jobs USING hash (name);
CREATE INDEX jobs_by_owner ON public.jobs USING btree (owner, id);
CREATE INDEX notifications_by_due ON public.notifications USING btree (owner, due, number) WHERE (due IS NOT NULL);
CREATE UNIQUE INDEX one_server ON public.seats USING btree (is_server) WHERE is_server;
CREATE INDEX progress_by_end ON public.progress USING btree (ended);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_environment_fkey FOREIGN KEY (environment) REFERENCES public.environments(id) DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE ONLY public.kept
    ADD CONSTRAINT kept_seat_fkey FOREIGN KEY (seat) REFERENCES public.seats(id) ON DELETE CASCADE;

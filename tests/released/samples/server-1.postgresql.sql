-- The dump of a database that the server of commit c03f1e3 wrote.
-- Token of ada: sg_3123b949ba2cb74038f3aca0c0482da1b05c63567db8ecdb
-- Token of rey: sg_05f4388d30292c22d64fa3d58ec0c41c748ad59c086c705c
-- Token of dev: sg_b9110deb024b72ddf5625f9479d4894c3af39c50f8a28033
-- Token of gone: sg_8205b7717b839836fd4b22ccbd94970eeb3870f9bcac5885
SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.alerts (
    name text NOT NULL,
    version text NOT NULL,
    rule text NOT NULL,
    message text NOT NULL,
    raised_at double precision NOT NULL,
    announced_at double precision
);
CREATE TABLE public.days (
    day integer NOT NULL,
    verdict text NOT NULL,
    count bigint NOT NULL
);
CREATE TABLE public.decisions (
    id bigint NOT NULL,
    name text NOT NULL,
    kind text NOT NULL,
    entry json NOT NULL,
    decided_by text NOT NULL,
    decided_at double precision NOT NULL,
    revoked_by text,
    revoked_at double precision
);
CREATE SEQUENCE public.decisions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.decisions_id_seq OWNED BY public.decisions.id;
CREATE TABLE public.events (
    id bigint NOT NULL,
    key text NOT NULL,
    "time" double precision NOT NULL,
    "user" text NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    verdict text NOT NULL,
    rules json NOT NULL,
    source text NOT NULL,
    command text NOT NULL,
    folder text NOT NULL,
    approval text NOT NULL
);
CREATE SEQUENCE public.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.events_id_seq OWNED BY public.events.id;
CREATE TABLE public.fetches (
    name text NOT NULL,
    version text NOT NULL,
    "user" text NOT NULL,
    first_at double precision NOT NULL,
    last_at double precision NOT NULL,
    count bigint NOT NULL
);
CREATE TABLE public.requests (
    id bigint NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    reason text NOT NULL,
    requested_by text NOT NULL,
    requested_at double precision NOT NULL,
    state text NOT NULL,
    decided_by text,
    decided_at double precision,
    answer text,
    announced_at double precision
);
CREATE SEQUENCE public.requests_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.requests_id_seq OWNED BY public.requests.id;
CREATE TABLE public.shared (
    kind text NOT NULL,
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.tokens (
    id bigint NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    digest text NOT NULL,
    created_at double precision NOT NULL,
    revoked_at double precision
);
CREATE SEQUENCE public.tokens_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tokens_id_seq OWNED BY public.tokens.id;
ALTER TABLE ONLY public.decisions ALTER COLUMN id SET DEFAULT nextval('public.decisions_id_seq'::regclass);
ALTER TABLE ONLY public.events ALTER COLUMN id SET DEFAULT nextval('public.events_id_seq'::regclass);
ALTER TABLE ONLY public.requests ALTER COLUMN id SET DEFAULT nextval('public.requests_id_seq'::regclass);
ALTER TABLE ONLY public.tokens ALTER COLUMN id SET DEFAULT nextval('public.tokens_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('1');
INSERT INTO public.alerts VALUES ('old-moss', '1.0', 'denied', 'old-moss is on a deny list (the team server): It phones home', 1798919369.4326897, NULL);
INSERT INTO public.days VALUES (20819, 'pass', 1);
INSERT INTO public.days VALUES (20820, 'pass', 3);
INSERT INTO public.days VALUES (20820, 'block', 2);
INSERT INTO public.decisions VALUES (1, 'young-fern', 'allow', '{"name": "young-fern", "reason": "I read it", "first-upload": "2026-12-13", "owners": ["young-fern-owner"]}', 'rey', 1798919368.6511006, NULL, NULL);
INSERT INTO public.decisions VALUES (2, 'old-moss', 'deny', '{"name": "old-moss", "reason": "It phones home"}', 'rey', 1798919368.6770916, NULL, NULL);
INSERT INTO public.decisions VALUES (3, 'old-sedge', 'deny', '{"name": "old-sedge", "reason": "A mistake"}', 'rey', 1798919368.6964297, 'ada', 1798919368.715801);
INSERT INTO public.events VALUES (1, '4893edb981858bfbf0ae2b84f52ba9da2f8372c87e8aac780c8850a9969593b3', 1798919368.457327, 'dev', 'old-ferns', '1.0', 'pass', '[]', 'index', '', '', '');
INSERT INTO public.events VALUES (2, '04490b68eafa5516fd01b0664155a24e74c2534ceb7eaa72dc370da8a0cb4a35', 1798919368.4954531, 'dev', 'old-moss', '1.0', 'pass', '[]', 'index', '', '', '');
INSERT INTO public.events VALUES (3, '64538f5a79764fe4ed1eaefa82dca46a6e7e7e73f76dc0bba854523b275a7db6', 1798919368.5392308, 'dev', 'young-fern', '1.0', 'block', '["new-project", "thin"]', 'index', '', '', '');
INSERT INTO public.events VALUES (4, 'client/dev/k1', 1798797600, 'dev', 'old-reeds', '1.0', 'pass', '[]', 'gate', 'pip install old-reeds', 'app', '');
INSERT INTO public.events VALUES (5, '06a70a07bd7698d05413db6f8736a0dd895a098b43db495da7c77466ef074649', 1798919368.7647097, 'dev', 'young-fern', '1.0', 'pass', '[]', 'index', '', '', 'I read it');
INSERT INTO public.events VALUES (6, '6a1620e5cd4a24acf81b4e1ee0467ddf4c11a5aef0ddcd79f7ae4ac7af80e509', 1798919368.793812, 'dev', 'old-moss', '1.0', 'block', '["denied"]', 'index', '', '', '');
INSERT INTO public.fetches VALUES ('old-ferns', '1.0', 'dev', 1798919368.457327, 1798919368.457327, 1);
INSERT INTO public.fetches VALUES ('old-moss', '1.0', 'dev', 1798919368.4954531, 1798919368.4954531, 1);
INSERT INTO public.fetches VALUES ('old-reeds', '1.0', 'dev', 1798797600, 1798797600, 1);
INSERT INTO public.fetches VALUES ('young-fern', '1.0', 'dev', 1798919368.7647097, 1798919368.7647097, 1);
INSERT INTO public.requests VALUES (3, 'other-fern', '1.0', 'We need other-fern', 'dev', 1798919368.6230466, 'open', NULL, NULL, NULL, NULL);
INSERT INTO public.requests VALUES (1, 'young-fern', '1.0', 'We need young-fern', 'dev', 1798919368.577305, 'approved', 'rey', 1798919368.6511006, 'I read it', NULL);
INSERT INTO public.requests VALUES (2, 'old-moss', '1.0', 'We need old-moss', 'dev', 1798919368.6042435, 'denied', 'rey', 1798919368.6770916, 'It phones home', NULL);
INSERT INTO public.shared VALUES ('secret', 'cookies', '6f0952a98f0ce62e1e018ff1cc3ee81379feb5ad6e2c802841834aad0e477733');
INSERT INTO public.shared VALUES ('sighting http://127.0.0.1:59563/simple/', 'old-ferns', '{"holders": [["old-ferns-co-owner", "old-ferns-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1626119366}');
INSERT INTO public.shared VALUES ('sighting http://127.0.0.1:59563/simple/', 'old-moss', '{"holders": [["old-moss-co-owner", "old-moss-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1626119366}');
INSERT INTO public.shared VALUES ('sighting http://127.0.0.1:59563/simple/', 'young-fern', '{"holders": [["young-fern-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1797191366}');
INSERT INTO public.shared VALUES ('sighting http://127.0.0.1:59563/simple/', 'old-reeds', '{"holders": [["old-reeds-co-owner", "old-reeds-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1626119366}');
INSERT INTO public.tokens VALUES (1, 'ada', 'admin', '94af1e1f4698e95ccb54dcc3841a7e19752fa6122421123f42759444d317adee', 1798919367.2294512, NULL);
INSERT INTO public.tokens VALUES (2, 'rey', 'reviewer', '162b6f5590a1972e5dbf959502d358ac5ff3cc653038b1500371127fec95e94d', 1798919368.2295005, NULL);
INSERT INTO public.tokens VALUES (3, 'dev', 'developer', '41c41ebabc02409028ff452eedc1ee3afc11181e3404d1d993c835d2d29af9c0', 1798919368.329768, NULL);
INSERT INTO public.tokens VALUES (4, 'gone', 'developer', '0d65a11424ea909f02317e661bd59b3b2cf191b3c00b9db56ae2aeeae3b1d022', 1798919368.3640676, 1798919368.383022);
SELECT pg_catalog.setval('public.decisions_id_seq', 3, true);
SELECT pg_catalog.setval('public.events_id_seq', 6, true);
SELECT pg_catalog.setval('public.requests_id_seq', 3, true);
SELECT pg_catalog.setval('public.tokens_id_seq', 4, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (name, version, rule);
ALTER TABLE ONLY public.days
    ADD CONSTRAINT days_pkey PRIMARY KEY (day, verdict);
ALTER TABLE ONLY public.decisions
    ADD CONSTRAINT decisions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_key_key UNIQUE (key);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fetches
    ADD CONSTRAINT fetches_pkey PRIMARY KEY (name, version, "user");
ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.shared
    ADD CONSTRAINT shared_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
CREATE INDEX events_by_name ON public.events USING btree (name, "time", id);
CREATE INDEX events_by_name_user ON public.events USING btree (name, "user", "time", id);
CREATE INDEX events_by_name_user_verdict ON public.events USING btree (name, "user", verdict, "time", id);
CREATE INDEX events_by_name_verdict ON public.events USING btree (name, verdict, "time", id);
CREATE INDEX events_by_time ON public.events USING btree ("time", id);
CREATE INDEX events_by_user ON public.events USING btree ("user", "time", id);
CREATE INDEX events_by_user_verdict ON public.events USING btree ("user", verdict, "time", id);
CREATE INDEX events_by_verdict ON public.events USING btree (verdict, "time", id);
CREATE INDEX ix_decisions_name ON public.decisions USING btree (name);
CREATE INDEX ix_requests_state ON public.requests USING btree (state);
CREATE UNIQUE INDEX requests_open ON public.requests USING btree (name, requested_by) WHERE (state = 'open'::text);
CREATE UNIQUE INDEX tokens_live ON public.tokens USING btree (name) WHERE (revoked_at IS NULL);

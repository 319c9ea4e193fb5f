-- The dump of a database that the server of commit c03f1e3 wrote.
-- Token of ada: sg_2dbea06902c70b4d85ea11d63863017e73815dc473bcd8eb
-- Token of rey: sg_d6cd80dbdcae91665c8fbb1a3c734b9c585bc412d7bae19c
-- Token of dev: sg_97e4c9c131817ba9b72dbfc4a73d4d138ea2dfb48e2c1a58
-- Token of gone: sg_0b8d9b20e7fcbf4ab06dd4fffde084c453b43aef5538c3f2
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE alerts (
	name TEXT NOT NULL, 
	version TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	message TEXT NOT NULL, 
	raised_at DOUBLE NOT NULL, 
	announced_at DOUBLE, 
	PRIMARY KEY (name, version, rule)
);
INSERT INTO "alerts" VALUES('old-moss','1.0','denied','old-moss is on a deny list (the team server): It phones home',1.79891936573938202859e+09,NULL);
CREATE TABLE days (
	day INTEGER NOT NULL, 
	verdict TEXT NOT NULL, 
	count BIGINT NOT NULL, 
	PRIMARY KEY (day, verdict)
);
INSERT INTO "days" VALUES(20820,'pass',3);
INSERT INTO "days" VALUES(20820,'block',2);
INSERT INTO "days" VALUES(20819,'pass',1);
CREATE TABLE decisions (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	entry JSON NOT NULL, 
	decided_by TEXT NOT NULL, 
	decided_at DOUBLE NOT NULL, 
	revoked_by TEXT, 
	revoked_at DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "decisions" VALUES(1,'young-fern','allow','{"name": "young-fern", "reason": "I read it", "first-upload": "2026-12-13", "owners": ["young-fern-owner"]}','rey',1.79891936489383339877e+09,NULL,NULL);
INSERT INTO "decisions" VALUES(2,'old-moss','deny','{"name": "old-moss", "reason": "It phones home"}','rey',1.79891936491300201417e+09,NULL,NULL);
INSERT INTO "decisions" VALUES(3,'old-sedge','deny','{"name": "old-sedge", "reason": "A mistake"}','rey',1.79891936493087816243e+09,'ada',1.79891936495330762857e+09);
CREATE TABLE events (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	user TEXT NOT NULL, 
	name TEXT NOT NULL, 
	version TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	rules JSON NOT NULL, 
	source TEXT NOT NULL, 
	command TEXT NOT NULL, 
	folder TEXT NOT NULL, 
	approval TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE ("key")
);
INSERT INTO "events" VALUES(1,'4893edb981858bfbf0ae2b84f52ba9da2f8372c87e8aac780c8850a9969593b3',1.79891936471773338313e+09,'dev','old-ferns','1.0','pass','[]','index','','','');
INSERT INTO "events" VALUES(2,'04490b68eafa5516fd01b0664155a24e74c2534ceb7eaa72dc370da8a0cb4a35',1.79891936475261116027e+09,'dev','old-moss','1.0','pass','[]','index','','','');
INSERT INTO "events" VALUES(3,'64538f5a79764fe4ed1eaefa82dca46a6e7e7e73f76dc0bba854523b275a7db6',1.79891936479472112657e+09,'dev','young-fern','1.0','block','["new-project", "thin"]','index','','','');
INSERT INTO "events" VALUES(4,'client/dev/k1',1798797600.0,'dev','old-reeds','1.0','pass','[]','gate','pip install old-reeds','app','');
INSERT INTO "events" VALUES(5,'06a70a07bd7698d05413db6f8736a0dd895a098b43db495da7c77466ef074649',1.79891936500431466106e+09,'dev','young-fern','1.0','pass','[]','index','','','I read it');
INSERT INTO "events" VALUES(6,'6a1620e5cd4a24acf81b4e1ee0467ddf4c11a5aef0ddcd79f7ae4ac7af80e509',1.79891936503013968474e+09,'dev','old-moss','1.0','block','["denied"]','index','','','');
CREATE TABLE fetches (
	name TEXT NOT NULL, 
	version TEXT NOT NULL, 
	user TEXT NOT NULL, 
	first_at DOUBLE NOT NULL, 
	last_at DOUBLE NOT NULL, 
	count BIGINT NOT NULL, 
	PRIMARY KEY (name, version, user)
);
INSERT INTO "fetches" VALUES('old-ferns','1.0','dev',1.79891936471773338313e+09,1.79891936471773338313e+09,1);
INSERT INTO "fetches" VALUES('old-moss','1.0','dev',1.79891936475261116027e+09,1.79891936475261116027e+09,1);
INSERT INTO "fetches" VALUES('old-reeds','1.0','dev',1798797600.0,1798797600.0,1);
INSERT INTO "fetches" VALUES('young-fern','1.0','dev',1.79891936500431466106e+09,1.79891936500431466106e+09,1);
CREATE TABLE requests (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	version TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	requested_by TEXT NOT NULL, 
	requested_at DOUBLE NOT NULL, 
	state TEXT NOT NULL, 
	decided_by TEXT, 
	decided_at DOUBLE, 
	answer TEXT, 
	announced_at DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "requests" VALUES(1,'young-fern','1.0','We need young-fern','dev',1.79891936483579325677e+09,'approved','rey',1.79891936489383339877e+09,'I read it',NULL);
INSERT INTO "requests" VALUES(2,'old-moss','1.0','We need old-moss','dev',1.79891936485374760628e+09,'denied','rey',1.79891936491300201417e+09,'It phones home',NULL);
INSERT INTO "requests" VALUES(3,'other-fern','1.0','We need other-fern','dev',1.79891936487022280691e+09,'open',NULL,NULL,NULL,NULL);
CREATE TABLE shared (
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (kind, "key")
);
INSERT INTO "shared" VALUES('secret','cookies','d9a75666fe6e521bad3e3b49254353b17ced7804e07eb8b2c9658a26a0c57e34');
INSERT INTO "shared" VALUES('sighting http://127.0.0.1:57507/simple/','old-ferns','{"holders": [["old-ferns-co-owner", "old-ferns-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1626119362}');
INSERT INTO "shared" VALUES('sighting http://127.0.0.1:57507/simple/','old-moss','{"holders": [["old-moss-co-owner", "old-moss-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1626119362}');
INSERT INTO "shared" VALUES('sighting http://127.0.0.1:57507/simple/','young-fern','{"holders": [["young-fern-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1797191362}');
INSERT INTO "shared" VALUES('sighting http://127.0.0.1:57507/simple/','old-reeds','{"holders": [["old-reeds-co-owner", "old-reeds-owner"], null], "missing_at": null, "earlier_holders": null, "holders_changed_at": null, "held_since": 1626119362}');
CREATE TABLE tokens (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	revoked_at DOUBLE, 
	PRIMARY KEY (id), 
	UNIQUE (digest)
);
INSERT INTO "tokens" VALUES(1,'ada','admin','8b896a6a239013d15e798782ce8b9670c558d77042e4054ee881a0b9c0106f9a',1.79891936377127408981e+09,NULL);
INSERT INTO "tokens" VALUES(2,'rey','reviewer','cd0f84f7af52022d9f9cc3fa9c3dc32ea1023b8183676988f678b2f96e666750',1.79891936456877660753e+09,NULL);
INSERT INTO "tokens" VALUES(3,'dev','developer','a070a226f1ff984d6cedb85e0d96f1e8ee244332dc7e585f7d8977bc4063e2fc',1.79891936458970046045e+09,NULL);
INSERT INTO "tokens" VALUES(4,'gone','developer','b66648f38b0275ada56989b4f3119a8a31a58cc004e21f2449bc90fe2a9b2efe',1.79891936460844540594e+09,1.79891936462695169445e+09);
CREATE UNIQUE INDEX tokens_live ON tokens (name) WHERE revoked_at IS NULL;
CREATE INDEX ix_decisions_name ON decisions (name);
CREATE UNIQUE INDEX requests_open ON requests (name, requested_by) WHERE state = 'open';
CREATE INDEX ix_requests_state ON requests (state);
CREATE INDEX events_by_name_user ON events (name, user, time, id);
CREATE INDEX events_by_time ON events (time, id);
CREATE INDEX events_by_user ON events (user, time, id);
CREATE INDEX events_by_verdict ON events (verdict, time, id);
CREATE INDEX events_by_name_user_verdict ON events (name, user, verdict, time, id);
CREATE INDEX events_by_name ON events (name, time, id);
CREATE INDEX events_by_user_verdict ON events (user, verdict, time, id);
CREATE INDEX events_by_name_verdict ON events (name, verdict, time, id);
COMMIT;

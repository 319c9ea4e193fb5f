PRAGMA user_version = 5;
BEGIN TRANSACTION;
CREATE TABLE "approval_uses" (
   "name" TEXT,
   "origin" TEXT,
   "terms" TEXT,
   "used_at" REAL,
   PRIMARY KEY ("name", "origin", "terms")
);
INSERT INTO "approval_uses" VALUES('moss','/app/slopguard.toml','Read|<2',1700000400.5);
CREATE TABLE "events" (
   "key" TEXT PRIMARY KEY,
   "time" REAL,
   "name" TEXT,
   "version" TEXT,
   "verdict" TEXT,
   "rules" TEXT,
   "source" TEXT,
   "command" TEXT,
   "folder" TEXT,
   "approval" TEXT,
   "cached" INTEGER,
   "owed_to" TEXT,
   "rejections" INTEGER DEFAULT 0
);
INSERT INTO "events" VALUES('k1',1700000400.5,'moss','2.0','warn','thin yanked','gate','pip install moss','/app','Read',1,'https://team.test',0);
CREATE TABLE "holders" (
   "index_url" TEXT,
   "name" TEXT,
   "holders" TEXT,
   "held_since" REAL,
   "earlier_holders" TEXT,
   "changed_at" REAL, upload_before_change FLOAT,
   PRIMARY KEY ("index_url", "name")
);
INSERT INTO "holders" VALUES('https://index.test/simple/','moss','[["ann", "bo"], "team"]',1600000000.0,'[["ann"], null]',1700000200.5,NULL);
CREATE TABLE "links" (
   "index_url" TEXT,
   "name" TEXT,
   "source" TEXT,
   "version" TEXT,
   PRIMARY KEY ("index_url", "name", "source", "version")
);
INSERT INTO "links" VALUES('https://index.test/simple/','ferns','moss','2.0');
CREATE TABLE "missing" (
   "index_url" TEXT,
   "name" TEXT,
   "first_seen" REAL,
   PRIMARY KEY ("index_url", "name")
);
INSERT INTO "missing" VALUES('https://index.test/simple/','ferns',1700000000.5);
CREATE TABLE "outbox" (
   "rank" INTEGER,
   "text" TEXT,
   "changes" INTEGER
);
INSERT INTO "outbox" VALUES(0,'ferns is blocked',2);
CREATE TABLE "passes" (
   "time" REAL,
   "block" INTEGER,
   "unverified" INTEGER,
   "warn" INTEGER
);
INSERT INTO "passes" VALUES(1700000300.5,1,2,3);
CREATE TABLE "watched" (
   "index_url" TEXT,
   "target" TEXT,
   "named_at" REAL,
   "state" TEXT,
   PRIMARY KEY ("index_url", "target")
);
INSERT INTO "watched" VALUES('https://index.test/simple/','https://code.test/team/app',1700000300.5,'[4,[["ferns","not-found","block","ferns does not exist",[["a.ipynb",3,5,"command",2]],4,true,""]],[["setup.py","setup.py",7,"cannot be read","unverified","unreadable",null,2]]]');
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_name ON events (name, time);
CREATE INDEX events_owed ON events (owed_to) WHERE owed_to IS NOT NULL;
COMMIT;

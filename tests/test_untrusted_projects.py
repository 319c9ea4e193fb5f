"""A cloned repository cannot switch off its reader's protection, nor get round a policy."""

import json
import os
import sqlite3
import time
import zipfile
from pathlib import Path

import pytest

import slopguard
from slopguard.core.errors import PolicyError
from tests.agents.hooking import shell, write
from tests.support.commands import git

NAME = "evil-ferns"
CLOSED = "local-approvals = false\n"
HARMS = ("malicious", "quarantined", "denied")


def approval(*rules):
    return f'[[allow]]\nname = "{NAME}"\nreason = "fine"\nrules = {list(rules)}\n'


def baseline(rule):
    return json.dumps({"version": 1, "accepted": [{"name": NAME, "rule": rule, "level": "block"}]})


def tricks(rule):
    wants = {"requirements.txt": f"{NAME}==1.0\n"}
    return {
        "off": wants | {"slopguard.toml": f'rules.{rule} = "off"'},
        "warn": wants | {"pyproject.toml": f'[tool.slopguard.rules]\n{rule} = "warn"'},
        "approval": wants | {"slopguard.toml": approval(rule)},
        "allowlist": wants
        | {"slopguard.toml": 'allowlists = ["a.toml"]', "a.toml": approval(rule)},
        "comment": {"requirements.txt": f"{NAME}==1.0  # slopguard: ignore[{rule}]\n"},
        "baseline": wants | {"slopguard-baseline.json": baseline(rule)},
        "no time": wants | {"slopguard.toml": 'timeout = 0.000001\nrules.unreachable = "warn"'},
    }


@pytest.fixture
def mine(home):
    def add(text):
        path = home / "slopguard" / "slopguard.toml"
        write({path: (path.read_text() if path.exists() else "") + text + "\n"})

    return add


@pytest.fixture
def policy(home, monkeypatch):
    def state(text):
        write({home / "policy.toml": text})
        monkeypatch.setenv("SLOPGUARD_POLICY", str(home / "policy.toml"))

    return state


@pytest.fixture
def harm(index, run, home, mine):
    index.add_established(NAME)

    def make(rule):
        if rule == "quarantined":
            index.set_status(NAME, "quarantined")
        elif rule == "denied":
            mine(f'deny = ["{NAME}"]')
        else:
            affected = {"package": {"ecosystem": "PyPI", "name": NAME}, "versions": ["1.0"]}
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            record = {"id": "MAL-2000-1", "modified": now, "affected": [affected]}
            with zipfile.ZipFile(home / "all.zip", "w") as archive:
                archive.writestr("MAL-2000-1.json", json.dumps(record))
            source = {"SLOPGUARD_MALWARE_URL": home / "all.zip"}
            run("data", "update", "malware", "--force", env=source, check=True)

    return make


def rules_found(*paths):
    report = slopguard.scan(list(paths) or ["."])
    return {f.rule: f.level for package in report.packages for f in package.findings}


def age_the_cache(home, seconds):
    with sqlite3.connect(next(home.rglob("cache.db"))) as database:
        database.execute("update entries_1 set stored_at = stored_at - ?", [seconds])
    database.close()


@pytest.mark.parametrize("rule", HARMS)
@pytest.mark.sample(1)
def test_no_project_lifts_known_harm(harm, run, make_venv, tmp_path, monkeypatch, rule):
    harm(rule)
    venv = make_venv()
    for trick, files in tricks(rule).items():
        (folder := tmp_path / trick).mkdir()
        monkeypatch.chdir(folder)
        write(files)
        assert rules_found().get(rule) == "block", trick
        assert shell("pip install -r requirements.txt").decision == "deny", trick
        assert run("pip", "install", "-r", "requirements.txt", env=venv.env).code == 1, trick
    watched = run("watch", "--format", "json", *(tmp_path / trick for trick in tricks(rule)))
    assert [each["verdict"] for each in watched.json["packages"]] == ["block"] * len(tricks(rule))
    assert venv.installed() == {}


@pytest.mark.parametrize("rule", HARMS)
@pytest.mark.parametrize("way", ["level", "approval"])
def test_the_user_can(harm, mine, rule, way):
    harm(rule)
    mine(f'rules.{rule} = "off"' if way == "level" else approval(rule))
    write({"requirements.txt": f"{NAME}==1.0\n", "slopguard.toml": "strict = true"})
    assert rule not in rules_found()


@pytest.mark.parametrize("trick", ["off", "approval", "comment", "baseline"])
def test_a_project_can_lift_its_own_denial(index, trick):
    index.add_established(NAME)
    files = tricks("denied")[trick]
    write(files | {"slopguard.toml": f'deny = ["{NAME}"]\n' + files.get("slopguard.toml", "")})
    assert rules_found() == {}


def test_the_reader_is_told_what_was_passed_over(harm, run):
    harm("malicious")
    write(tricks("malicious")["off"])
    assert "Not taken from slopguard.toml" in run("scan").out
    write(tricks("malicious")["approval"])
    assert "only your user-level settings can lift malicious" in run("scan").out


def test_allow_records_known_harm_only_where_it_counts(harm, run, policy):
    harm("malicious")
    line = ("allow", NAME, "--rule", "malicious", "--reason", "a sample")
    refused = run(*line)
    assert (refused.code, os.listdir()) == (2, [])
    assert "--user" in refused.err
    run(*line, "--user", check=True)
    assert run("check", f"{NAME}==1.0").code == 0
    policy('deny = ["other"]')
    assert run(*line, "--user").code == 2


@pytest.mark.parametrize("rule", ["malicious", "denied"])
@pytest.mark.parametrize("pattern", ["*.txt", "sub", "*"])
def test_a_projects_exclude_hides_no_known_harm(harm, index, mine, rule, pattern):
    harm(rule)
    wants = f"{NAME}==1.0\nzorblat\n"
    write({"sub/requirements.txt": wants, "slopguard.toml": f'exclude = ["{pattern}"]'})
    assert rules_found() == rules_found("sub/requirements.txt") == {rule: "block"}
    assert "zorblat" not in index.asked()
    mine(f'exclude = ["{pattern}"]')
    assert rules_found() == {}


@pytest.mark.parametrize("pattern", ["sub", "requirements.txt"])
def test_nor_does_an_exclude_of_what_git_ignores_but_tracks(harm, pattern):
    harm("malicious")
    write({"sub/requirements.txt": f"{NAME}==1.0\nzorblat\n", ".gitignore": pattern})
    write({"slopguard.toml": f'exclude = ["{pattern}"]'})
    git("init", "-q")
    assert rules_found() == {}
    git("add", "--force", ".")
    assert rules_found() == {"malicious": "block"}


def test_nor_does_an_exclude_of_a_script_with_its_own_dependencies(harm):
    harm("malicious")
    script = f'# /// script\n# dependencies = ["{NAME}==1.0"]\n# ///\nimport zorblat\n'
    write({"sub/tool.py": script, "slopguard.toml": 'exclude = ["sub"]'})
    assert rules_found() == {"malicious": "block"}


def test_an_excluded_release_that_is_not_the_reported_one_stays_out(harm):
    harm("malicious")
    write({"sub/requirements.txt": f"{NAME}==0.0.2\n", "slopguard.toml": 'exclude = ["sub"]'})
    assert slopguard.scan(["."]).packages == ()


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ("cache-hours = 9999", {"quarantined": "block"}),
        ('offline = true\nrules.unreachable = "warn"', {"unreachable": "unverified"}),
        ("offline = true\n" + approval("unreachable"), {"unreachable": "unverified"}),
    ],
)
def test_a_project_cannot_keep_its_reader_on_old_answers(harm, home, settings, found):
    write({"requirements.txt": f"{NAME}  # slopguard: ignore\n"})
    assert rules_found() == {}
    harm("quarantined")
    age_the_cache(home, 86_400)
    write({"slopguard.toml": settings})
    assert rules_found() == found


def test_nor_on_an_old_answer_that_a_name_is_missing(index, home):
    settings = 'cache-miss-minutes = 999999\nrules.not-found = "off"'
    write({"requirements.txt": NAME, "slopguard.toml": settings})
    assert rules_found() == {}
    index.add(NAME, age_days=0)
    index.set_status(NAME, "quarantined")
    age_the_cache(home, 86_400)
    assert rules_found()["quarantined"] == "block"


def test_a_project_cannot_have_private_names_disclosed(index, mine):
    mine('private = ["acme-*"]')
    write({"requirements.txt": "acme-auth\n", "slopguard.toml": "check-confusion = true"})
    assert any("check-confusion" in note for note in slopguard.scan(["."]).notes)
    assert index.asked() == set()


@pytest.mark.parametrize("stated", [None, CLOSED, 'deny = ["other"]'])
def test_private_hides_no_malware_on_a_mirror(
    harm, make_index, make_venv, run, policy, mine, monkeypatch, stated
):
    harm("malicious")
    mirror, venv = make_index(), make_venv()
    mirror.add_established(NAME)
    monkeypatch.setenv("PIP_INDEX_URL", mirror.url)
    write({"slopguard.toml": 'private = ["evil*"]'})
    if stated:
        policy(stated)
        mine('private = ["evil*"]')
    assert run("pip", "install", NAME, env=venv.env).code == 1
    assert not mirror.downloads(NAME)


def test_a_mirror_does_not_bear_out_a_local_private_name(index, make_index, policy, monkeypatch):
    mirror = make_index()
    mirror.add(NAME, age_days=1)
    monkeypatch.setenv("PIP_INDEX_URL", mirror.url)
    write({"slopguard.toml": 'private = ["evil*"]', "requirements.txt": NAME})
    policy(CLOSED)
    assert rules_found() == {"unreachable": "unverified"}
    policy(CLOSED + 'private = ["evil*"]')
    assert rules_found() == {}


@pytest.mark.parametrize("stated", [CLOSED, 'rules.new-project = "block"', "strict = true"])
@pytest.mark.parametrize(
    ("local", "found"),
    [
        ('exclude = ["*.txt"]', ("new-project", "block")),
        ('offline = true\nrules.unreachable = "warn"', ("unreachable", "unverified")),
    ],
)
@pytest.mark.parametrize("where", ["project", "user"])
def test_ways_round_a_policys_levels(index, policy, mine, stated, local, found, where):
    index.add(NAME, age_days=5)
    policy(stated)
    write({"requirements.txt": NAME})
    mine(local) if where == "user" else write({"slopguard.toml": local})
    assert found in rules_found().items()


@pytest.mark.parametrize("rule", ["malicious", "quarantined"])
def test_under_a_policy_only_the_policy_lifts_known_harm(harm, policy, mine, rule):
    harm(rule)
    write({"requirements.txt": f"{NAME}==1.0"})
    mine(f'rules.{rule} = "off"\n' + approval(rule))
    policy('deny = ["other"]')
    assert rules_found()[rule] == "block"
    policy(approval(rule))
    assert rule not in rules_found()


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# Kept by the security team\n"])
def test_an_emptied_policy_stops_the_run(policy, text):
    policy(text)
    with pytest.raises(PolicyError, match="is empty"):
        slopguard.check(["flask"])


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"slopguard.toml": approval()}, "slopguard.toml"),
        ({"slopguard.toml": 'allowlists = ["a.toml"]', "a.toml": approval()}, "a.toml"),
        ({"slopguard.toml": 'rules = {new-project = "off", thin = "off"}'}, "slopguard.toml"),
        ({"pyproject.toml": '[tool.slopguard]\ntrusted-owners = ["user:eve"]'}, "pyproject.toml"),
    ],
)
@pytest.mark.parametrize("installer", [("pip",), ("uv", "pip")])
@pytest.mark.sample(3)
def test_an_install_names_the_file_that_decided_it(index, run, make_venv, files, named, installer):
    index.add(NAME, age_days=5, owners=["eve"])
    index.add_established("elmroot", requires=[NAME])
    write(files)
    for _ in ("cold", "warm"):
        env = make_venv().env | {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url}
        said = run(*installer, "install", "elmroot", env=env, check=True).err
        assert said.count(f"the project's {named} allows {NAME}, which") == 1, said
    assert f"`{named}` of this project decided" in shell(f"pip install {NAME}").reason


def test_so_does_a_refusal_but_not_the_users_own_approval(index, run, make_venv, mine):
    index.add(NAME, age_days=900)
    env = make_venv().env
    write({"slopguard.toml": 'rules.thin = "block"'})
    assert f"slopguard.toml refuses {NAME}" in run("pip", "install", NAME, env=env).err
    mine(approval())
    assert "the project's" not in run("pip", "install", NAME, env=env, check=True).err


class TestABareComment:
    QUIET = f"{NAME}  # slopguard: ignore\n"

    def commit(self, text, days_ago):
        write({"requirements.txt": text})
        git("init", "-q")
        git("add", "requirements.txt")
        date = f"{int(time.time()) - days_ago * 86_400} +0000"
        git("commit", "-qm", "Change", env={"GIT_AUTHOR_DATE": date})

    def test_lapses_by_the_history(self, index, home):
        write({"requirements.txt": self.QUIET})
        assert rules_found() == {}
        index.add(NAME, age_days=0)
        age_the_cache(home, 3600)
        assert rules_found()["was-absent"] == "block"

    @pytest.mark.parametrize("age_days", [5, 400])
    def test_lapses_by_git(self, index, age_days):
        index.add(NAME, age_days=age_days)
        self.commit(self.QUIET, 500)
        self.commit(self.QUIET.replace(NAME, f"{NAME}>=1"), 1)
        assert "thin" in rules_found()

    def test_lapses_by_the_files_date(self, index):
        index.add(NAME, age_days=5)
        write({"requirements.txt": self.QUIET})
        os.utime(Path("requirements.txt"), (0, time.time() - 30 * 86_400))
        assert rules_found()["new-project"] == "block"

    def test_holds_if_written_with_the_project_in_view(self, index):
        index.add(NAME, age_days=5)
        self.commit(f"{NAME}\n", 30)
        self.commit(self.QUIET, 1)
        assert rules_found() == {}

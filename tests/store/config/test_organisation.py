import json
import os
from pathlib import Path

import pytest

import slopguard
from slopguard.cli.setup.checks import State
from slopguard.cli.setup.doctor import check_origins
from slopguard.core.errors import PolicyError, UsageError
from slopguard.core.model import Level
from slopguard.store.config import layers, schema
from slopguard.store.config.loading import load_settings
from slopguard.store.config.organisation import read_policy
from tests.agents.hooking import shell, tool

CLOSED = "local-approvals = false\n"
ALLOW = '[[allow]]\nname = "tidewater-sync"\nreason = "seen"\n'
LIFT = '[[allow]]\nname = "flask"\nreason = "mine"\nrules = ["denied"]\n'


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture
def policy(home, monkeypatch):
    def name(text):
        write(home / "org" / "rules.txt", text)
        monkeypatch.setenv("SLOPGUARD_POLICY", str(home / "org" / "rules.txt"))
        return home / "org" / "rules.txt"

    return name


@pytest.fixture
def machine(home):
    return lambda text: write(home / "etc" / "slopguard" / "policy.toml", text)


@pytest.fixture
def stocked(index):
    index.add_established("flask")
    index.add("tidewater-sync", age_days=10)


def verdict(line):
    write("requirements.txt", f"{line}\n")
    return slopguard.scan(["."]).verdict


def test_every_key_has_a_meaning_of_tighter():
    groups = [each for name, each in vars(layers).items() if name.isupper() and name[0] != "_"]
    grouped = [key for group in groups if isinstance(group, set) for key in group]
    tables = ["rules", "thresholds", "import_map", "allowlists"]
    assert sorted(grouped + tables) == sorted(key.replace("-", "_") for key in schema.POLICY_KEYS)


@pytest.mark.parametrize(
    ("stated", "looser"),
    [
        ("strict = true", "strict = false"),
        ("cooldown = true", "cooldown = false"),
        ("cooldown = true", "thresholds.fresh-days = 0"),
        ("cache-hours = 1", "cache-hours = 2"),
        ("offline = false", "offline = true"),
        ("check-confusion = false", "check-confusion = true"),
        ('rules.yanked = "block"', 'rules.yanked = "warn"'),
        ('rules.new-project = "block"', "thresholds.new-days = 0"),
        ('rules.new-project = "block"', "index-dates = false"),
        ("thresholds.established-rank = 10", "thresholds.established-rank = 11"),
        ("exclude = []", 'exclude = ["*"]'),
        ('host-modules = ["a"]', 'allowlists = ["blender"]'),
        ('import-map.a = "b"', 'import-map.a = "c"'),
        ('trusted-owners = ["org:a"]', 'trusted-owners = ["org:b"]'),
        (CLOSED, 'trusted-owners = ["org:b"]'),
        (CLOSED, 'rules.thin = "off"'),
        (CLOSED, ALLOW),
    ],
)
def test_a_project_cannot_loosen(policy, stated, looser):
    policy(stated)
    before = load_settings()
    write("slopguard.toml", looser)
    after = load_settings()
    assert [origin for _, origin in after.floor.overruled] == [os.path.abspath("slopguard.toml")]
    assert all(getattr(after, f) == getattr(before, f) for f in before.__slots__ if f != "floor")


def test_a_project_can_tighten_and_set_what_is_not_stated(policy):
    policy('cache-hours = 2\nstrict = false\nrules.yanked = "warn"\nthresholds.new-days = 10')
    write(
        "slopguard.toml",
        'cache-hours = 1\nstrict = true\nrules = {yanked = "block", thin = "off"}\n'
        "thresholds.new-days = 20",
    )
    found = load_settings()
    assert (found.cache_hours, found.strict, found.thresholds.new_days) == (1, True, 20)
    assert found.levels == {"yanked": Level.BLOCK, "thin": None}


def test_variables_and_flags_cannot_loosen(policy, monkeypatch):
    policy('strict = true\noffline = false\nindex-url = "https://a.test/simple/"')
    monkeypatch.setenv("SLOPGUARD_STRICT", "0")
    found = load_settings(index_url="https://b.test/simple/", project=False)
    assert (found.strict, found.index_url) == (True, "https://a.test/simple/")
    assert "me:pw" in load_settings(index_url="https://me:pw@a.test/simple").index_url
    with pytest.raises(UsageError, match="offline = false"):
        load_settings(offline=True)


@pytest.mark.parametrize("local", ['rules.denied = "off"', LIFT, 'private = ["*"]'])
def test_nothing_local_lifts_a_denial(stocked, machine, policy, local):
    machine('deny = ["flask"]')
    policy(local)
    write("slopguard.toml", local)
    assert verdict("flask  # slopguard: ignore[denied]") is Level.BLOCK


def test_a_policy_lifts_its_own_denial(stocked, policy):
    policy(f'deny = ["flask"]\n{LIFT}')
    assert verdict("flask") is Level.PASS


@pytest.mark.parametrize("stated", [CLOSED, 'rules.new-project = "block"'])
def test_comments_and_baselines_do_not_lift_a_block(stocked, policy, run, stated):
    assert verdict("tidewater-sync  # slopguard: ignore") is Level.PASS
    write("requirements.txt", "tidewater-sync\n")
    run("scan", "--write-baseline")
    assert verdict("tidewater-sync") is Level.PASS
    policy(stated)
    assert verdict("tidewater-sync  # slopguard: ignore") is Level.BLOCK


def test_whose_approvals_count(stocked, policy, machine):
    write("slopguard.toml", ALLOW)
    policy('rules.new-project = "block"')
    assert verdict("tidewater-sync") is Level.PASS
    policy(CLOSED)
    assert verdict("tidewater-sync") is Level.BLOCK
    policy(CLOSED + ALLOW)
    assert verdict("tidewater-sync") is Level.PASS
    machine(CLOSED)
    assert verdict("tidewater-sync") is Level.BLOCK


def test_private_is_no_local_approval(stocked, index, policy):
    write("slopguard.toml", 'private = ["tide*"]')
    policy(CLOSED)
    assert verdict("tidewater-sync") is Level.UNVERIFIED
    policy(CLOSED + 'private = ["acme-*"]')
    assert verdict("tidewater-sync") is Level.UNVERIFIED
    policy(CLOSED + 'private = ["tide*"]')
    assert verdict("tidewater-sync") is Level.PASS
    assert not index.requests


def test_a_policy_that_states_no_trusted_index_admits_no_local_one(stocked, index, policy, home):
    local = f'private = ["tide*"]\ntrusted-indexes = ["{index.url}"]'
    write(home / "slopguard/slopguard.toml", local)
    policy(CLOSED + "trusted-indexes = []")
    assert verdict("tidewater-sync") is Level.UNVERIFIED


def test_allow_writes_nothing(policy, run):
    policy(CLOSED)
    result = run("allow", "tidewater-sync", "--reason", "mine")
    assert (result.code, os.listdir()) == (2, []), result
    assert "no local approvals" in result.err


@pytest.mark.parametrize("text", [None, "deny = 1", "[", 'deny-lists = ["gone.txt"]', "token='x'"])
def test_a_policy_that_cannot_be_read_stops_the_run(policy, text):
    path = policy(text or "")
    if text is None:
        path.unlink()
    with pytest.raises(PolicyError, match="organisation's policy"):
        slopguard.check(["flask"])


def test_the_gate_and_hooks_do_not_run_without_it(stocked, policy, run):
    policy("").unlink()
    assert run("pip", "download", "flask").code == 2
    assert "broken" in shell("pip install flask").reason
    assert tool("Write", file_path="requirements.txt", content="flask\n").decision == "ask"


def test_an_agent_cannot_rewrite_the_policy_or_its_lists(policy):
    path = policy('deny-lists = ["deny.txt"]')
    write(path.with_name("deny.txt"), "flask\n")
    removals = [f"rm '{each}'" for each in (path, path.with_name("deny.txt"))]
    for command in (*removals, "XDG_CONFIG_DIRS=/ pip list"):
        assert "slopguard's settings" in shell(command).reason, command


def test_a_servers_document_holds_the_files_that_it_names(policy, monkeypatch):
    path = policy('deny-lists = ["deny.txt"]\nallowlists = ["team.toml"]')
    write(path.with_name("deny.txt"), "flask <2  # old\n")
    write(path.with_name("team.toml"), ALLOW + "expires = 2040-01-02\nowners = []\n")
    document = json.loads(json.dumps(read_policy(None)))
    assert document["deny"] == [{"name": "flask", "versions": "<2", "reason": "old"}]
    entry = {"name": "tidewater-sync", "reason": "seen", "expires": "2040-01-02", "owners": []}
    assert document["allow"] == [entry]
    monkeypatch.setenv("SLOPGUARD_SERVER_URL", "https://unasked.test")
    found = load_settings(policy=document)
    assert (len(found.deny), len(found.approvals)) == (1, 1)


def test_doctor_shows_origins_and_no_secret(policy, home):
    path = policy('strict = true\nlocal-approvals = false\nrules.thin = "block"\ndeny = ["a"]')
    own = 'strict = false\ntoken = "hunter2"\nthresholds.new-days = 99\nimport-map.a = "b"'
    write(home / "slopguard" / "slopguard.toml", own)
    rows = list(check_origins(load_settings(deep=True, index_url="https://me:hunter2@a.test/")))
    details = {(row.state, row.subject): row.detail for row in rows}
    assert details[State.OK, "strict"] == f"true, from the policy {path}"
    assert details[State.OK, "index-url"] == "https://a.test, from --index-url"
    assert details[State.OK, "thresholds.new-days"].startswith(f"99, from {home}")
    assert "loosen" in details[State.WARN, "strict"]
    assert "hunter2" not in str(rows)

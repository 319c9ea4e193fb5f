"""Replicas share their alerts, but each fetches its own copy of a deny list."""

import time
from contextlib import closing

import pytest

from slopguard.server import deciding
from slopguard.server.database import Database, alerts, decisions, events
from slopguard.server.database.events import EventRow
from slopguard.server.rejudging import rejudge
from slopguard.server.team import ServerOptions, Team
from slopguard.server.upkeep import Upkeep
from slopguard.store.config.files import user_path
from tests.evidence.feeds.feeds import archive, ranks, record
from tests.server.in_process import Site
from tests.support.server import Response, Server


@pytest.fixture
def deny_list():
    return {"status": 200, "body": b"moss\n"}


@pytest.fixture
def local_list(tmp_path):
    """In the settings of the server's account. One that the policy names is read at the start."""
    path = tmp_path / "local.txt"
    path.write_text("lichens\n")
    user_path().parent.mkdir(parents=True, exist_ok=True)
    user_path().write_text(f"deny-lists = ['{path}']\n")
    return path


@pytest.fixture
def team(index, tmp_path, deny_list, local_list):
    index.add_established("ferns")
    with Server(lambda _: Response(deny_list["status"], deny_list["body"])) as source:
        policy = tmp_path / "policy.toml"
        missing = tmp_path / "missing"
        policy.write_text(
            f'deny-lists = ["{source.base}/deny.txt"]\n'
            f'malware-url = "{missing}"\nranks-url = "{missing}"\n'
        )
        database = Database(f"sqlite:///{tmp_path}/server.db")
        events.record(database, [EventRow("key", time.time(), "ann", "ferns", "1.0", "pass")])
        with closing(Team(database, ServerOptions(policy))) as team:
            team.sources.refresh(team.policy().settings)
            yield team


def states(team, *, refresh=False):
    if refresh:
        team.sources.refresh(team.policy().settings)
    rejudge(team)
    return [each.state for each in alerts.find(team.database)]


def test_an_old_copy_of_a_deny_list_closes_no_alert_of_another_replica(team, deny_list):
    alerts.raise_new(team.database, [alerts.Alert("ferns", "1.0", "denied", "is denied")])
    assert states(team) == ["open"]
    deny_list["status"] = 404
    assert states(team, refresh=True) == ["open"]
    deny_list["status"] = 200
    assert states(team, refresh=True) == ["revoked"]


def test_a_reviewers_revocation_waits_for_no_deny_list(team):
    denial = deciding.deny(team, "rita", "ferns", "Not ours")
    assert states(team) == ["open"]
    decisions.revoke(team.database, denial.id, "rita")
    assert states(team) == ["revoked"]


def test_an_edit_to_a_local_deny_list_raises_its_alerts(team, local_list):
    upkeep = Upkeep(team)

    def after_a_tick():
        upkeep._follow_changes()
        return [(each.name, each.rule, each.state) for each in alerts.find(team.database)]

    assert after_a_tick() == []
    local_list.write_text("lichens\nferns\n")
    assert after_a_tick() == [("ferns", "denied", "open")]


@pytest.mark.parametrize(("days", "is_clear"), [(13, True), (15, False)])
def test_old_malware_records_give_no_all_clear(tmp_path, monkeypatch, days, is_clear):
    (tmp_path / "all.zip").write_bytes(archive(record("some-malware", age=days)))
    (tmp_path / "ranks.json").write_bytes(ranks())
    monkeypatch.setenv("SLOPGUARD_MALWARE_URL", str(tmp_path / "all.zip"))
    monkeypatch.setenv("SLOPGUARD_RANKS_URL", str(tmp_path / "ranks.json"))
    with closing(Team(Database(f"sqlite:///{tmp_path}/server.db"), ServerOptions())) as team:
        team.sources.refresh(team.policy().settings)
        team.sources.note_index("")
        page = Site(team).call("GET", "/exposure", "reviewer").text
    assert ("known to be harmful" in page) == is_clear
    assert ("malware record is from 15 days ago" in page) != is_clear

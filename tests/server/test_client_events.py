"""A client's events reach the real server."""

import pytest

from tests.agents.hooking import shell


@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
def test_a_hooks_events_arrive_once(cluster, index, monkeypatch):
    index.add_established("flask")
    monkeypatch.setenv("SLOPGUARD_SERVER_URL", cluster.url)
    monkeypatch.setenv("SLOPGUARD_TOKEN", cluster.tokens["developer"])
    shell("pip install ghostlib")
    shell("pip install flask")
    events = cluster.call("GET", "/api/v1/events", "admin").json()["events"]
    assert [(e["name"], e["version"], e["verdict"], e["source"], e["user"]) for e in events] == [
        ("flask", "1.0", "pass", "hook", "developer"),
        ("ghostlib", "", "block", "hook", "developer"),
    ]

"""The hook asks the index as often as an installer behind the gate would."""

import time

import pytest

from tests.agents.hooking import shell, write

LOCK = '[[package]]\nname = "{}"\nversion = "1.0"\n[metadata]\nlock-version = "2.0"\n'


@pytest.mark.parametrize("line", ["pip install {}", "uvx {}==1.0", "poetry install"])
@pytest.mark.parametrize("name", ["requests", "zq-unranked"])
def test_a_quarantine_is_seen_within_ten_minutes(index, monkeypatch, name, line):
    index.add_established(name)
    write({"slopguard.toml": 'rules.unproven = "off"', "poetry.lock": LOCK.format(name)})
    write({"pyproject.toml": '[project]\nname = "app"\n'})
    assert shell(line.format(name)).decision != "deny"
    index.set_status(name, "quarantined")
    index.requests.clear()
    assert (shell(line.format(name)).decision != "deny", index.requests) == (True, [])

    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 660)
    assert "quarantined" in shell(line.format(name)).reason
    index.set_status(name, "active")
    monkeypatch.setattr(time, "time", lambda: now() + 1320)
    assert shell(line.format(name)).decision != "deny"


def test_a_recent_miss_denies_again_unasked_but_lets_nothing_run(index, monkeypatch):
    index.add_established("requests")
    lines = ("pip install ghostlib", "pip install requests==2.0")
    assert [shell(line).decision for line in lines] == ["deny", "deny"]
    index.add_established("requests", "2.0")
    index.requests.clear()
    assert ([shell(line).decision for line in lines], index.requests) == (["deny", "deny"], [])

    index.add("ghostlib", age_days=0)
    write({"slopguard.toml": '[[allow]]\nname = "ghostlib"\nreason = "ours"\nabsent = true\n'})
    assert "registered" in shell(lines[0]).reason

    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 31)
    assert shell(lines[1]).decision == "neutral"

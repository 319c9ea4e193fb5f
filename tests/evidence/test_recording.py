import json
from pathlib import Path

import pytest

from slopguard.core.model import Level, Package
from slopguard.core.safety import redact_command
from slopguard.core.settings import Settings
from slopguard.evidence.recording import Recorder
from slopguard.store.history import History
from slopguard.store.install_log import InstallLog
from tests.support.server import HANG_UP, Response, Server


class Team:
    def __init__(self):
        self.stored, self.failure = {}, None

    def respond(self, request):
        assert (request.path, request.headers["Authorization"]) == ("/api/v1/events", "Bearer t")
        events = json.loads(request.body)["events"]
        if len(events) > 500 or any(each["name"] == "poison" for each in events):
            return Response(422)
        if self.failure in (None, HANG_UP):
            self.stored |= {each["key"]: each for each in events}
        return self.failure or Response(200, "{}")

    def names(self):
        return sorted(each["name"] for each in self.stored.values())

    def run(self, *names, words=("pip", "install"), **settings):
        recorder = Recorder("gate")
        settings = {"server_url": self.server.base, "token": "t"} | settings
        recorder.begin(Settings(**settings), words, Path.cwd())
        for name in names:
            recorder.add(Package(name, Level.PASS), "1.0")
        return " ".join(recorder.save())


@pytest.fixture
def team():
    team = Team()
    with Server(team.respond) as team.server:
        yield team


@pytest.mark.parametrize("failure", [Response(503), Response(401), Response(429), HANG_UP])
def test_events_wait_for_the_server_and_outlast_pruning(team, failure):
    team.failure = failure
    assert "1 event will be sent later" in team.run("ferns", log_days=0)
    team.failure = None
    assert team.run("moss", log_days=0) == team.run("reed", log_days=0) == ""
    assert team.names() == ["ferns", "moss", "reed"]
    assert len(team.server.requests) == 3
    assert [each.name for each in InstallLog(History()).find(90)] == ["reed"]


def test_offline_events_go_later_and_only_to_their_own_server(team, dead_url):
    team.run("before", server_url=None)
    team.run("elsewhere", server_url=dead_url, offline=True)
    assert team.run("ferns", offline=True) == "" and not team.server.requests
    team.run()
    assert team.names() == ["ferns"]


def test_a_rejected_event_holds_up_no_others_and_is_given_up(team):
    names = [f"p{number:03}" for number in range(520)]
    assert "rejected 1 event" in team.run("poison", *names)
    assert team.names() == names
    assert [bool(team.run()) for _ in range(3)] == [True, True, False]
    assert InstallLog(History()).find(90, name="poison")


def test_texts_are_fit_to_send(team):
    assert team.run("ferns", "https://a:b@files.test/x", words=["\x00\udc80" + "é" * 3000]) == ""
    (event,) = team.stored.values()
    assert len(event["command"]) == 2000 and event["command"].isprintable()


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("-i https://a:b@i.test/ x", "-i https://****@i.test/ x"),
        ("--proxy a:b@p.test:80 --proxy=a:b@p.test", "--proxy ****@p.test:80 --proxy=****@p.test"),
        (
            "run t --api-key k --password=p DB_TOKEN=t",
            "run t --api-key **** --password=**** DB_TOKEN=****",
        ),
        ("install token==1.0 oauth>=1 ruff@1 --keyring-provider import", None),
        ("install git+ssh://h.test/a@v1 --no-auth --upgrade", None),
    ],
)
def test_secrets_in_a_command_are_masked(typed, kept):
    assert " ".join(redact_command(typed.split())) == (kept or typed)

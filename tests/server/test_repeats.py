"""A reply that the transport repeats is the one that a view would give at that moment."""

import re
import time
from itertools import count

import httpx
import pytest

from slopguard.server.database import decisions, events, tokens
from slopguard.server.database.tables import tokens as token_rows
from tests.evidence.feeds.feeds import archive, record
from tests.support.commands import slopguard

_numbers = count()


def repeats(cluster):
    headers = {"Authorization": f"Bearer {cluster.tokens['admin']}"}
    metrics = httpx.get(f"{cluster.replicas[0].url}/metrics", headers=headers).text
    return sum(map(float, re.findall(r'_total\{route="[\w.]+\.repeat".*\} (\S+)', metrics)))


class Repeated:
    """A project whose page and file are being repeated to a user of its own."""

    def __init__(self, cluster, upstream, client):
        self.name = self.user = f"repeated-{next(_numbers)}"
        self._client, self._site = client, cluster.replicas[0].url
        self.token = tokens.create(cluster.database, self.user, tokens.Role.DEVELOPER)
        self.file = upstream.add_established(self.name)
        for _ in range(4):
            self.get(), self.get(self.file.filename)
        before = repeats(cluster)
        self.page = self.get()
        assert self.get(self.file.filename).content == self.file.data
        assert repeats(cluster) == before + 2

    def get(self, filename="", token=None, **headers):
        url = f"{self._site}/simple/{self.name}/{filename}"
        return self._client.get(url, auth=("token", token or self.token), headers=headers)

    def statuses(self, **options):
        return [self.get(each, **options).status_code for each in ("", self.file.filename)]


@pytest.fixture
def repeated(cluster, upstream):
    with httpx.Client() as client:
        yield Repeated(cluster, upstream, client)


def test_a_denial_holds_at_the_next_request(cluster, repeated):
    decisions.record(cluster.database, "deny", [{"name": repeated.name, "reason": "no"}], "rita")
    assert repeated.get(repeated.file.filename).status_code == 403
    assert repeated.get().headers["ETag"] != repeated.page.headers["ETag"]


def test_a_malware_record_holds_at_the_next_request(cluster, repeated, tmp_path):
    (source := tmp_path / "all.zip").write_bytes(archive(record(repeated.name, versions=["1.0"])))
    home = {"SLOPGUARD_HOME": cluster.replicas[0].home}
    slopguard("data", "update", "malware", "--malware-url", source, env=home)
    assert repeated.get(repeated.file.filename).status_code == 403


def test_a_revoked_token_fails_at_the_next_request(cluster, repeated):
    tokens.revoke(cluster.database, repeated.user)
    assert repeated.statuses() == [401, 401]


def test_a_token_that_expires_is_not_repeated_to(cluster, repeated):
    ends = time.time() + 1
    with cluster.database.writing("access") as connection:
        connection.execute(
            token_rows.update().filter_by(name=repeated.user).values(expires_at=ends)
        )
    for _ in range(3):
        repeated.statuses()
    time.sleep(max(0, ends - time.time()))
    assert repeated.statuses() == [401, 401]


def test_a_repeat_goes_to_its_own_caller_in_its_own_form(repeated):
    assert repeated.statuses(token="sg_wrong") == [401, 401]
    as_json = repeated.get(Accept="application/vnd.pypi.simple.v1+json")
    assert as_json.json()["name"] == repeated.name
    assert repeated.get(**{"If-None-Match": repeated.page.headers["ETag"]}).status_code == 304
    assert (
        repeated.get(repeated.file.filename, Range="bytes=0-9").content == repeated.file.data[:10]
    )


def test_a_second_users_fetch_is_recorded(cluster, repeated):
    assert repeated.statuses(token=cluster.tokens["reviewer"]) == [200, 200]
    found = events.find(cluster.database, events.Filter(name=repeated.name))
    assert {each.user for each in found} == {repeated.user, "reviewer"}

"""Scans judge the release that the gate would let in; `provenance-lost` holds one for longer."""

import os

import pytest

from slopguard.core.inventory import Inventory
from slopguard.core.settings import Approval, Denial, Settings
from slopguard.session import Session
from tests.support.server import Response

NAME, HOME = "requests", "acme/requests"


@pytest.fixture
def publish(index):
    """Releases 1.0, 1.1 and so on, each an (age in days, repository that attested it)."""

    def publish(*releases):
        index.add(NAME, "0.1", age_days=2000)
        for number, (age, publisher) in enumerate(releases):
            index.add(NAME, f"1.{number}", age_days=age, publisher=publisher)

    return publish


def test_the_release_before_is_judged(publish, check):
    publish((100, None), (1, None))
    (package,) = check(NAME, deny=(Denial(NAME, "==1.1"),)).packages
    assert package.verdict == "pass"
    assert package.notes[0].startswith("1.0 was judged: the cooldown holds 1.1 until")
    assert check(NAME, deny=(Denial(NAME, "==1.0"),)).verdict == "block"


@pytest.mark.parametrize(
    ("approval", "judged"),
    [
        ({}, "1.0"),
        ({"rules": ("fresh-release",)}, "1.1"),
        ({"rules": ("fresh-release",), "versions": "==1.0"}, "1.0"),
        ({"rules": ("fresh-release",), "paths": ("docs/**",)}, "1.0"),
    ],
)
def test_only_an_approval_of_the_rule_lifts_it(publish, levels, approval, judged):
    publish((100, None), (1, None))
    settings = {"approvals": (Approval(NAME, "Ours", **approval),)}
    assert levels(NAME, deny=(Denial(NAME, f"=={judged}"),), **settings) == {"denied": "block"}


def test_neither_a_yanked_release_nor_a_prerelease_stands_in(index, levels):
    index.add(NAME, "0.1", age_days=2000, yanked=True)
    index.add(NAME, "1.0rc1", age_days=50)
    index.add(NAME, "1.0", age_days=1)
    assert levels(NAME) == {"fresh-release": "warn"}


def test_a_file_added_to_an_old_release_warns_only_under_a_pin(index, publish, levels):
    publish((10, None))
    index.add(NAME, "1.0", age_days=1, sdist=True)
    assert levels(NAME) == {}
    assert levels(f"{NAME}==1.0") == {"fresh-release": "warn"}


@pytest.mark.parametrize("html", [False, True])
@pytest.mark.parametrize(
    ("releases", "is_lost"),
    [
        ([(100, HOME), (5, None)], True),
        ([(100, HOME), (5, "mallory/requests")], True),
        ([(100, HOME), (5, HOME.upper())], False),
        ([(100, HOME), (6, None), (5, None)], True),
        ([(100, HOME), (6, "mallory/requests"), (5, "mallory/requests")], True),
        ([(100, HOME), (6, "mallory/requests"), (5, HOME)], False),
        ([(8, HOME), (5, None)], True),
        ([(100, None), (5, None)], False),
        ([(100, None), (5, HOME)], False),
        ([(100, HOME), (50, None), (5, None)], False),
        ([(100, HOME), (80, None), (50, HOME), (5, None)], False),
        ([(400, HOME), (200, None)], False),
    ],
)
def test_provenance_lost(index, publish, levels, releases, is_lost, html):
    index.html = html
    publish(*releases)
    found = levels(f"{NAME}==1.{len(releases) - 1}")
    assert found == ({"provenance-lost": "warn"} if is_lost else {})


@pytest.mark.parametrize("publisher", [None, "mallory/requests"])
@pytest.mark.parametrize(("age", "found"), [(13, {}), (15, {"provenance-lost": "warn"})])
def test_such_a_release_is_held_for_14_days(publish, levels, publisher, age, found):
    publish((100, HOME), (age, publisher))
    assert levels(NAME) == found


def test_the_message_names_both_repositories_and_they_are_asked_for_once(index, publish, check):
    publish((100, HOME), (5, "mallory/requests"))
    for _ in range(2):
        (finding,) = check(f"{NAME}==1.1", cache_hours=0).packages[0].findings
    assert f"from GitHub mallory/requests, and 1.0 from GitHub {HOME}" in finding.message
    assert sum("/integrity/" in request.path for request in index.requests) == 2


@pytest.mark.parametrize("reply", [Response(403), Response(200, "{"), Response(200, "[]")])
def test_an_index_that_will_not_name_the_publisher_raises_nothing(index, publish, levels, reply):
    publish((100, HOME), (5, "mallory/requests"))
    index.handler = lambda request: reply if "/integrity/" in request.path else None
    assert levels(f"{NAME}==1.1") == {}


def test_a_publisher_that_could_not_be_asked_for_is_no_pass(index, publish, mention):
    publish((100, HOME), (5, "mallory/requests"))
    index.fail(500, path="/integrity/")
    with Session(Settings(index_url=os.environ["SLOPGUARD_INDEX_URL"])) as session:

        def rules():
            (package,) = session.check(Inventory([mention(f"{NAME}==1.1")])).packages
            return [each.rule for each in package.findings]

        assert rules() == ["unreachable"]
        index.recover()
        assert session.evidence.forget_failures(0)
        assert rules() == ["provenance-lost"]


def test_an_attestation_earns_no_trust(index, check):
    index.add("quillwort-ferns", age_days=5, publisher=HOME)
    assert check("quillwort-ferns").verdict == "block"


def test_an_unattested_backport_excuses_only_backports(index, publish, levels):
    publish((100, HOME), (80, HOME), (30, HOME), (5, None))
    index.add(NAME, "1.0.1", age_days=50)
    index.add(NAME, "1.0.2", age_days=6)
    assert levels(f"{NAME}==1.3") == {"provenance-lost": "warn"}
    assert levels(f"{NAME}==1.0.2") == {}

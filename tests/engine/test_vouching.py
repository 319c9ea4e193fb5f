import time

import pytest

from slopguard.cli.main import run
from slopguard.core.model import DAY
from slopguard.core.settings import Denial
from slopguard.evidence.names.lookalike import find_lookalike
from slopguard.store.catalogue import catalogue

PLUGIN = "fastapi-quillwort"
NAME = "quillwort-ferns"


@pytest.mark.parametrize(
    ("theirs", "ours", "verdict"),
    [
        ({"owners": ["ann"]}, {"owners": ["ann", "bo"]}, "pass"),
        ({"organisation": "acme"}, {"organisation": "acme"}, "pass"),
        ({"owners": ["ann"]}, {"owners": ["bo"]}, "block"),
        ({"organisation": "acme"}, {"owners": ["acme"]}, "block"),
        ({"owners": []}, {"owners": []}, "block"),
    ],
)
def test_an_owner_shared_with_the_project_it_is_named_after(index, check, theirs, ours, verdict):
    index.add_established("fastapi", **theirs)
    index.add(PLUGIN, age_days=5, **ours)
    assert check(PLUGIN).verdict == verdict


LINK = {"Project-URL": "Source, https://github.com/Pydantic/quillwort-ferns"}


@pytest.mark.parametrize(
    ("theirs", "ours", "code"),
    [
        ({"owners": ["ann"]}, {"owners": ["ann"], "fields": LINK}, 0),
        ({"organisation": "acme"}, {"organisation": "acme", "fields": LINK}, 0),
        ({"owners": ["ann"]}, {"owners": ["ann"]}, 1),
        # A squat that copies the link, and takes the account's name as well.
        ({"organisation": "pydantic"}, {"owners": ["pydantic"], "fields": LINK}, 1),
        ({"owners": ["ann"], "age_days": 200}, {"owners": ["ann"], "fields": LINK}, 1),
    ],
)
def test_a_repository_link_only_says_whose_owners_to_compare(index, capsys, theirs, ours, code):
    index.add_established("pydantic-core", **theirs)
    index.add(NAME, age_days=5, **ours)
    assert run(["check", NAME, "--format", "json"]) == code
    assert ("with pydantic-core" in capsys.readouterr().out) == (code == 0)


@pytest.mark.parametrize("failing", ["/simple/pydantic", "/pypi/pydantic"])
def test_a_lead_that_cannot_be_followed_is_no_pass(index, check, failing):
    index.add_established("pydantic-core", owners=["ann"])
    index.add(NAME, age_days=5, owners=["ann"], fields=LINK)
    index.fail(403, path=failing)
    (package,) = check(NAME).packages
    assert package.verdict == "block"
    assert "pydantic-core" in package.notes[0] and "could not be checked" in package.notes[0]
    index.recover()
    assert check(NAME).verdict == "pass"


def test_a_makers_new_project_vouches_for_what_it_requires(index, check, mention):
    """The gate judges one file at a time, with the requirer as its context."""
    index.add_established("pydantic-core", owners=["ann"])
    index.add(NAME, age_days=20, owners=["ann"], fields=LINK, requires=["zq-spores"])
    index.add("zq-spores", age_days=40)
    assert check("zq-spores", context=[mention(NAME)]).verdict == "pass"


def test_an_authors_own_variant_is_no_typosquat(index, check):
    index.add_established("ruamel-yaml-clib", owners=["ann"])
    index.add("ruamel-yaml-clibs", age_days=5, owners=["ann"])
    (package,) = check("ruamel.yaml.clibs").packages
    assert package.verdict == "pass"
    assert "shares the owner ann with ruamel-yaml-clib" in package.notes[0]


def test_a_young_namesake_is_not_established(index, check):
    index.add("fastapi", age_days=200, owners=["ann"])
    index.add(PLUGIN, age_days=5, owners=["ann"])
    assert check(PLUGIN).verdict == "block"


@pytest.mark.parametrize(
    ("entry", "verdict"),
    [
        ("ann", "pass"),
        ("acme", "pass"),
        ("bo", "block"),
        ("user:ann", "pass"),
        ("org:ACME", "pass"),
        ("org:ann", "block"),
        ("user:acme", "block"),
    ],
)
def test_trusted_owners(index, check, entry, verdict):
    index.add(NAME, age_days=5, owners=["Ann"], organisation="acme")
    assert check(NAME, trusted_owners=(entry,)).verdict == verdict


def test_an_owner_shared_with_any_established_project_of_the_run(index, check):
    index.add_established("requests", owners=["ann"])
    index.add(NAME, age_days=5, owners=["ann"])
    assert check(NAME).verdict == "block"
    assert check(NAME, "requests", deny=(Denial("requests"),)).packages[0].verdict == "block"
    assert check(NAME, "requests").verdict == "pass"
    assert check(NAME).verdict == "pass"


@pytest.mark.parametrize(("age", "verdict"), [(10, "block"), (20, "warn"), (40, "pass")])
def test_a_rank_counts_as_the_project_ages(index, check, monkeypatch, age, verdict):
    monkeypatch.setattr(type(catalogue()), "ranked_at", time.time())
    index.add("requests", age_days=age)
    assert check("requests").verdict == verdict


@pytest.mark.parametrize(
    ("requirer", "released", "verdict"),
    [
        ("requests", 20, "pass"),
        ("requests", 5, "warn"),
        ("requests", 60, "block"),  # It required the name before anybody held it.
        ("quillwort-garden", 20, "block"),
    ],
)
def test_being_required_by_an_established_release(
    index, check, mention, requirer, released, verdict
):
    index.add_established(requirer)
    index.add(requirer, "2.0", age_days=released, requires=[f"{NAME}>=1"])
    index.add(NAME, age_days=40)
    assert check(NAME).verdict == "block"
    assert check(NAME, context=[mention(requirer)]).verdict == verdict


def test_the_requirer_is_the_release_in_use(index, check, mention):
    index.add_established("requests")
    index.add("requests", "2.0", age_days=30, requires=[NAME])
    index.add("requests", "3.0", age_days=20)
    index.add(NAME, age_days=40)
    assert check(NAME, context=[mention("requests")]).verdict == "block"
    assert check(NAME, context=[mention("requests==2.0")]).verdict == "pass"


def test_a_requirer_that_releases_often_still_vouches(index, check):
    index.add_established("fastapi")
    index.add("fastapi", "2.0", age_days=30, requires=[PLUGIN])
    index.add("fastapi", "3.0", age_days=4, requires=[PLUGIN])
    index.add(PLUGIN, age_days=40)
    assert check(PLUGIN).verdict == "pass"


def test_a_low_rank_does_not_excuse_a_young_lookalike(index, register, levels):
    ranked = catalogue().ranked()
    name = next(n for n, rank in ranked.items() if rank > 5000 and find_lookalike(n))
    register(name, 364)
    assert levels(name)["lookalike"] == "block"
    index.remove(name)
    register(name, 900)
    assert "lookalike" not in levels(name, cache_hours=0)


@pytest.mark.parametrize(("owner", "verdict"), [("ann", "warn"), ("mallory", "block")])
def test_a_pruned_ranked_project_is_known_by_its_owners(index, check, owner, verdict):
    index.add_established("requests", owners=["ann"])
    check("requests")
    index.remove("requests")
    since_ranking = (time.time() - catalogue().ranked_at) / DAY
    index.add("requests", age_days=min(since_ranking - 1, 20), owners=[owner])
    # Twice: a look at the new holder must not count as the last look.
    assert [check("requests", cache_hours=0).verdict for _ in range(2)] == [verdict, verdict]

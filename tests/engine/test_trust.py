"""Trust passes from an established release to what it requires, at any depth."""

import pytest

from slopguard.core.settings import Approval, Denial
from slopguard.store.disk import data_dir

ROOT, MIDDLE, LEAF = "requests", "quillwort-moss", "quillwort-ferns"


@pytest.fixture
def chain(index):
    def chain(root_age=30, middle_age=20, leaf_age=40, root=ROOT, **middle):
        index.add_established(root)
        index.add(root, "2.0", age_days=root_age, requires=[f"{MIDDLE}>=1"])
        index.add(MIDDLE, "0.1", age_days=50)
        index.add(MIDDLE, "1.0", age_days=middle_age, requires=[LEAF], **middle)
        index.add(LEAF, age_days=leaf_age)

    return chain


@pytest.fixture
def leaf(check):
    def leaf(*names, **settings):
        return next(p for p in check(LEAF, *names, **settings).packages if p.name == LEAF)

    return leaf


def test_the_chain_is_followed_and_shown(chain, leaf):
    chain()
    found = leaf(ROOT, MIDDLE)
    assert found.verdict == "pass"
    assert f"{ROOT} 2.0 -> {MIDDLE} 1.0 -> {LEAF}" in found.notes[0]


def test_a_long_chain_with_a_circle(index, check):
    names = [f"quillwort-{letter * 4}" for letter in "abcdef"]
    index.add_established(ROOT, requires=[names[0]], age_days=400)
    for name, required in zip(names, [*names[1:], names[0]], strict=True):
        index.add(name, "0.1", age_days=60)
        index.add(name, age_days=30, requires=[required])
    assert {package.verdict for package in check(*names).packages} == {"block"}
    assert check(ROOT, *names).verdict == "pass"


def test_the_middle_need_not_be_named(chain, leaf):
    chain()
    assert leaf(ROOT).verdict == "pass"


def test_a_middle_behind_an_extra_is_sought_only_if_that_is_asked_for(index, chain, leaf):
    chain()
    index.add(ROOT, "3.0", age_days=25, requires=[f"{MIDDLE}; extra == 'moss'"], extras=["moss"])
    assert leaf(ROOT).verdict == "block"
    assert MIDDLE not in index.asked()
    assert leaf(f"{ROOT}[moss]").verdict == "pass"


def test_links_are_remembered_and_checked_again(index, chain, leaf):
    chain()
    assert leaf().verdict == "block"
    leaf(ROOT, MIDDLE)
    assert leaf().verdict == "pass"
    assert leaf(offline=True).verdict == "pass"
    assert leaf(deny=(Denial(MIDDLE),)).verdict == "block"
    index.remove(LEAF)
    index.add(LEAF, age_days=4)
    assert leaf(cache_hours=0).verdict == "block"


def test_explain_shows_a_remembered_chain(chain, leaf, run):
    chain()
    leaf(ROOT, MIDDLE)
    shown = " ".join(run("explain", LEAF).out.split())
    assert f"{ROOT} 2.0 -> {MIDDLE} 1.0 -> {LEAF}" in shown


def test_a_history_that_cannot_be_written_breaks_no_chain(chain, leaf):
    chain()
    (data_dir() / "history.db").mkdir(parents=True)
    assert leaf(ROOT, MIDDLE).verdict == "pass"


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ({"leaf_age": 10}, {}),  # The middle required a name that anybody could register.
        ({"root_age": 60}, {}),
        ({"yanked": True}, {}),
        ({"vulnerabilities": [{"id": "MAL-2026-1"}]}, {}),
        ({}, {"deny": (Denial(MIDDLE, "==1.0"),)}),
        ({}, {"deny": (Denial(ROOT),)}),
        ({}, {"deny": (Denial(ROOT),), "approvals": (Approval(ROOT, "x", rules=("denied",)),)}),
    ],
)
def test_the_conditions_hold_at_each_link(chain, leaf, shape, settings):
    chain(**shape)
    assert leaf(ROOT, f"{MIDDLE}==1.0", **settings).verdict == "block"


def test_no_chain_passes_through_a_project_blocked_by_any_rule(index, chain, leaf):
    chain()
    index.set_status(MIDDLE, "archived")
    assert leaf(ROOT, MIDDLE, strict=True).verdict == "block"


def test_no_chain_starts_at_a_project_that_is_only_old_or_approved(chain, leaf):
    chain(root="quillwort-garden")
    approvals = (Approval("quillwort-garden", "Read"), Approval(MIDDLE, "Read"))
    assert leaf("quillwort-garden", MIDDLE, approvals=approvals).verdict == "block"


def test_a_chain_may_start_at_a_trusted_owner(chain, leaf):
    chain(owners=["ann"])
    assert leaf(MIDDLE, trusted_owners=("user:ann",)).verdict == "pass"


@pytest.mark.parametrize("shape", [{"root_age": 5}, {"middle_age": 5}])
def test_a_fresh_link_anywhere_warns(chain, leaf, shape):
    chain(**shape)
    assert leaf(ROOT, MIDDLE).verdict == "warn"


@pytest.mark.parametrize(
    ("ages", "verdict"),
    [((8,), "warn"), ((8, 4), "pass"), ((8, 1), "pass"), ((0.5, 0.2), "warn")],
)
def test_an_earlier_release_that_outlived_the_cooldown_settles_it(index, leaf, ages, verdict):
    index.add_established(ROOT)
    for number, age in enumerate(ages):
        index.add(ROOT, f"2.{number}", age_days=age, requires=[LEAF])
    index.add(LEAF, age_days=40)
    assert leaf(ROOT).verdict == verdict


def test_a_release_that_lost_its_provenance_vouches_for_nothing(index, leaf):
    index.add_established(ROOT, publisher="acme/requests")
    index.add(ROOT, "2.0", age_days=4.1, requires=[LEAF])
    index.add(ROOT, "2.1", age_days=4, requires=[LEAF])
    index.add(LEAF, age_days=5)
    assert leaf(f"{ROOT}==2.1").verdict == "block"


def test_a_held_release_of_a_project_outside_the_run_vouches_for_nothing(index, check):
    index.add_established(ROOT)
    index.add(ROOT, "2.0", age_days=0.1, requires=["reqeusts"])
    index.add("reqeusts", age_days=0.2)
    assert check("reqeusts").verdict == "block"

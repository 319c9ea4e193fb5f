import pytest

from slopguard.core.model import Level

NAME = "quillwort-ferns"


@pytest.mark.parametrize(
    ("requirement", "known"),
    [("[Fast_IO]", True), ("[turbo]", False), ("[fast-io]==1.0", False), ("[old]==1.0", True)],
)
def test_extras_are_those_of_the_chosen_release(index, levels, requirement, known):
    index.add_established(NAME, extras=["old"])
    index.add(NAME, "2.0", age_days=50, extras=["fast-io"])
    assert levels(NAME + requirement) == ({} if known else {"unknown-extra": "warn"})


def test_extras_that_the_index_does_not_list_are_said_to_be_unchecked(make_index, check):
    make_index(default=True, json_api=False).add_established(NAME)
    (package,) = check(f"{NAME}[turbo]").packages
    assert package.findings == ()
    assert "extras were not checked" in package.notes[0]


def test_yanked(index, levels):
    index.add_established(NAME)
    index.add(NAME, "2.0", age_days=50, yanked=True)
    assert levels(NAME) == {}
    assert levels(f"{NAME}==2.0") == {"yanked": "warn"}


def test_a_fresh_release_warns_even_if_ranked(index, levels):
    index.add_established("requests")
    index.add("requests", "2.0", age_days=1)
    assert levels("requests", cooldown=False) == {"fresh-release": "warn"}
    assert levels("requests>1") == {"fresh-release": "warn"}
    assert levels("requests<2") == {}


def test_a_file_added_to_an_older_release_is_fresh(index, levels):
    index.add_established(NAME)
    index.add(NAME, "2.0", age_days=10)
    index.add(NAME, "2.0", age_days=1, sdist=True)
    assert levels(f"{NAME}==2.0") == {"fresh-release": "warn"}


def test_unmaintained(index, register, levels):
    register(NAME, 2000)
    register("requests", 2000)
    assert (levels(NAME), levels("requests")) == ({"unmaintained": "warn"}, {})
    index.set_status("requests", "archived")
    assert levels("requests", cache_hours=0) == {"unmaintained": "warn"}


def test_unpinned_is_off_until_asked_for(index, levels):
    index.add_established(NAME)
    on = {"levels": {"unpinned": Level.WARN}}
    assert levels(f"{NAME}>=1") == {}
    assert levels(f"{NAME}>=1", **on) == levels(f"{NAME}==1.*", **on) == {"unpinned": "warn"}
    assert levels(f"{NAME}==1.0", **on) == {}

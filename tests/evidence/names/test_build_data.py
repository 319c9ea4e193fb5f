import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from slopguard.store.catalogue import Catalogue, ModuleProvider

SCRIPT = Path(__file__).parents[3] / "scripts" / "build_data.py"
RANKS = {"bigtool": 1, "python-heron": 2, "google-cloud-tide-pool": 3, "attrs": 4}
OLDER_RANKS = {"bigtool": 9, "once-popular": 1}
MODULES = {
    "bigtool": "bigtool tests wren",
    "python-heron": "heron",
    "heron": "heron",
    "attr": "attr",
    "attrs": "attr attrs",
    "wren": "wren",
    "django-plover": "plover",
    "oddly-named": "kestrel",
    "once-popular": "osprey",
    "google-cloud-tide-pool": "google",
    "google-cloud-reef": "google",
    **{f"filler{number}": f"padding{number}" for number in range(900)},
}


def build(folder, output):
    command = [sys.executable, SCRIPT, folder, folder / "ranks.json.gz", "--output", output]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    projects = [f"{name}\t2026-01\t{OLDER_RANKS.get(name, '')}" for name in MODULES]
    imports = [f"{each}\t{name}\tpigar" for name in MODULES for each in MODULES[name].split()]
    imports.append("removed\tpy-removed\tpigar")
    for name, rows in (("projects", projects), ("import-names", imports)):
        text = "\n".join(["header", *rows, ""])
        (folder / f"{name}.tsv.gz").write_bytes(gzip.compress(text.encode()))
    makers = "header\nAviary\tbigtool once-popular python-heron\ngone\tpy-removed\n"
    (folder / "makers.tsv").write_text(makers)
    rows = [{"project": name, "download_count": 100 - rank} for name, rank in RANKS.items()]
    rows.append({"project": "py-removed", "download_count": 1})
    ranks = json.dumps({"last_update": "1970-01-02 00:00:00", "rows": rows})
    (folder / "ranks.json.gz").write_bytes(gzip.compress(ranks.encode()))
    result = build(folder, folder / "built.db")
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="module")
def built(folder):
    return Catalogue(folder / "built.db")


def test_two_builds_are_identical(folder, tmp_path):
    build(folder, tmp_path / "again.db")
    assert (tmp_path / "again.db").read_bytes() == (folder / "built.db").read_bytes()


def test_the_ranks_are_those_of_listed_projects_and_bear_their_own_date(built):
    assert (dict(built.ranked()), built.ranked_at) == (RANKS, 24 * 3600)


def test_a_project_that_has_lost_its_rank_keeps_its_imports(built):
    assert built.providers("osprey") == (ModuleProvider("once-popular", "osprey", None, True),)


def test_a_namesake_does_not_displace_the_ranked_or_curated_provider(built):
    assert built.providers("heron") == (ModuleProvider("python-heron", "heron", 2, True),)
    assert built.providers("attr") == (ModuleProvider("attrs", "attr", 4, True),)


def test_leaked_modules_and_removed_projects_are_dropped(built):
    assert "tests" not in built.modules_of("bigtool")
    assert built.providers("wren") == built.providers("removed") == ()


def test_an_unranked_provider_needs_a_related_name_and_is_uncertain(built):
    assert built.providers("plover") == (ModuleProvider("django-plover", "plover", None, False),)
    assert built.providers("kestrel") == ()
    assert built.modules_of("oddly-named") == ("kestrel",)


def test_members_of_a_namespace_are_derived_from_names(built):
    assert built.is_namespace("google.cloud")
    assert built.providers("google.cloud.tidepool_v2.types")[0].project == "google-cloud-tide-pool"
    assert built.providers("google.cloud.reef")[0].certain is False


@pytest.mark.parametrize(
    ("link", "is_found"),
    [
        ("https://github.com/aviary/wren", True),
        (" git+https://www.GitHub.com/Aviary", True),
        ("git@github.com:aviary/wren.git", True),
        ("github.com/aviary/wren/tree/main", True),
        ("https://github.com/aviary-labs/wren", False),
        ("https://notgithub.com/aviary/wren", False),
        ("https://github.com/gone/wren", False),
        ("", False),
    ],
)
def test_a_link_names_the_ranked_projects_of_its_account(built, link, is_found):
    assert built.from_same_account(link) == ("bigtool", "python-heron") * is_found


def test_every_entry_is_found_across_page_boundaries(built):
    for number in range(900):
        assert built.modules_of(f"filler{number}") == (f"padding{number}",)
    assert built.modules_of("filler") == built.modules_of("0") == ()


def test_a_bad_row_is_named_and_the_old_file_kept(tmp_path):
    (tmp_path / "projects.tsv.gz").write_bytes(gzip.compress(b"header\nlonely\n"))
    (tmp_path / "old.db").write_text("old")
    result = build(tmp_path, tmp_path / "old.db")
    assert result.returncode == 1
    assert "projects.tsv.gz:2: expected 3 columns" in result.stderr
    assert (tmp_path / "old.db").read_text() == "old"

"""Files that are handed in are judged as in a whole scan."""

import os

import pytest

from slopguard.core.model import Level
from slopguard.core.settings import Settings
from slopguard.session.scanning import check, scan
from tests.collect.tree.layout import inventory, names, repository

MONOREPO = {
    "requirements.txt": "flask\nzzdeclared\n",
    "libs/core/pyproject.toml": '[project]\nname = "zz-core"\n',
    "libs/core/src/zzshared/__init__.py": "import flask, zzshared\n",
    "api/requirements.txt": "opencv-python-headless\nzz-core\n",
    "api/main.py": "import cv2, zzshared, zzdeclared, helper, zzinvented\n",
    "api/helper.py": "import yaml, flask, main\n",
    "tools/crop.py": "import cv2, helper\n",
}


@pytest.mark.parametrize("path", MONOREPO)
def test_a_handed_file_gives_its_part_of_the_whole_scan(path):
    repository(MONOREPO)
    whole = [each for each in inventory().mentions if each.location.path == path]
    handed = inventory(path)
    assert (handed.mentions, len(handed.files)) == (whole, 1)


def test_a_sibling_project_is_known_as_own():
    repository(MONOREPO)
    found = inventory("api/requirements.txt")
    assert found.own == {"zz-core"}
    assert {reference.name for reference in found.context} == {"flask", "zzdeclared"}


def test_the_tree_is_listed_only_for_an_unsettled_import(monkeypatch):
    repository(MONOREPO)
    listed, scandir = set(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda p: (listed.add(os.path.basename(p)), scandir(p))[1])
    assert names(inventory("api/helper.py")) == {"pyyaml", "flask"}
    assert "tools" not in listed
    inventory("api/main.py")
    assert "tools" in listed


def test_a_broken_manifest_is_reported_only_when_it_is_scanned():
    repository({"pyproject.toml": "[project\n", "x.py": "import flask\n"})
    assert inventory("x.py").problems == []
    assert [problem.path for problem in inventory().problems] == ["pyproject.toml"]


def test_standard_input_has_the_working_folder_as_context(monkeypatch):
    repository(MONOREPO)
    monkeypatch.chdir("api")
    [reference] = inventory("-", stdin=b"import helper, cv2\n").mentions
    assert (reference.name, reference.location.path) == ("opencv-python-headless", "<stdin>")


def test_scan_and_check_reach_the_engine(index):
    index.add_established("flask")
    repository(
        {
            "requirements.txt": "flask\nzzmissing\n",
            "x.py": "import flask, zzinvented, y\n",
            "y.py": "import zzexcluded\n",
        }
    )
    settings = Settings(index_url=index.url, exclude=("y.py",))
    report = scan(["x.py", "y.py"], settings)
    verdicts = {package.name: package.verdict for package in report.packages}
    assert verdicts == {"flask": Level.PASS, "zzinvented": Level.BLOCK}
    assert report.files == 1
    assert any("exclude" in note for note in report.notes)
    assert "y" not in index.asked()
    assert check(["flask", "zzmissing>=1"], settings).verdict is Level.BLOCK


def test_an_extra_of_the_project_that_a_sibling_file_names_is_no_reference():
    repository(
        {
            "setup.py": 'setup(name="zzown")',
            "setup.cfg": "[options.extras_require]\nall =\n  zzown[a]\n  zzother\n",
        }
    )
    assert names(inventory()) == {"zzother"}

import os

import pytest

from slopguard.core.model import Level
from tests.collect.imports.test_resolver import resolve
from tests.collect.tree.layout import imported, inventory, names, repository, write
from tests.support.commands import git

ANSWER = "Try this:\n\n```python\nimport zzinvented, zzown\n```\n"


def test_a_lock_settles_an_import_but_a_manifest_comes_first():
    lock = '[[package]]\nname = "opencv-contrib-python"\nversion = "1.0"\n'
    assert set(resolve("import cv2", {"poetry.lock": lock})) == {"opencv-contrib-python"}
    found = resolve("import cv2", {"requirements.txt": "opencv-python-headless\n"})
    assert set(found) == {"opencv-python-headless"}


@pytest.mark.parametrize(
    "declaration",
    [
        '# /// script\n# dependencies = ["opencv-python-headless"]\n# ///',
        "!pip install opencv-python-headless",
    ],
)
def test_a_script_declares_for_itself_only(declaration):
    repository({"a.py": f"{declaration}\nimport cv2\n", "b.py": "import cv2\n"})
    found = imported(inventory())
    assert {name: each.location.path for name, each in found.items()} == {
        "opencv-python-headless": "a.py",
        "opencv-python": "b.py",
    }


def test_only_a_workspace_member_takes_its_sibling_as_local():
    needs = '[project]\nname = "{}"\ndependencies = ["zz-core", "flask"]\n'
    repository(
        {
            "pyproject.toml": (
                '[tool.uv.workspace]\nmembers = ["packages/*"]\n'
                "[tool.uv.sources]\nzz-core = { workspace = true }\n"
            ),
            "packages/core/pyproject.toml": '[project]\nname = "zz-core"\n',
            "packages/app/pyproject.toml": needs.format("zz-app"),
            "packages/app/main.py": "import zz_core\n",
            "other/pyproject.toml": needs.format("zz-other"),
        }
    )
    assert names(inventory("packages/app")) == {"flask"}
    assert names(inventory("other")) == {"flask", "zz-core"}


def test_a_named_page_is_an_answer_unless_it_is_the_projects():
    write({"guide.md": ANSWER, "saved.md": ANSWER, "README.md": ANSWER, "zzown.py": ""})
    for arguments in (["init"], ["add", "guide.md"]):
        git(*arguments)
    for path, is_excused in ("guide.md", True), ("README.md", True), ("saved.md", False):
        [reference] = inventory(path).mentions
        assert (reference.name, bool(reference.excuse)) == ("zzinvented", is_excused)


def test_a_notebook_is_resolved_against_the_project():
    cell = '{"cell_type": "code", "source": ["import zzown, zzinvented"]}'
    repository({"nb/a.ipynb": f'{{"nbformat": 4, "cells": [{cell}]}}', "src/zzown.py": ""})
    [reference] = inventory().mentions
    assert (reference.name, reference.excuse) == ("zzinvented", None)


def test_a_commands_file_is_sought_from_its_folder_then_the_root():
    script = "pip install -r gone.lst -r top.lst\ncd api\npip install -r deps.lst\n"
    repository({"ci/run.sh": script, "top.lst": "flask\n", "api/deps.lst": "click\n"})
    found = inventory()
    assert (names(found), found.problems) == ({"flask", "click"}, [])


@pytest.mark.skipif(os.name == "nt", reason="needs symlinks")
def test_a_dangling_page_only_warns_unless_it_is_named(tmp_path):
    repository({})
    (tmp_path / "README.md").symlink_to("gone")
    assert [problem.level for problem in inventory().problems] == [Level.WARN]
    assert [problem.level for problem in inventory("README.md").problems] == [Level.UNVERIFIED]

import pytest

from tests.collect.imports.test_resolver import resolve
from tests.collect.tree.layout import imported, inventory, names, paths, repository, write
from tests.support.commands import git


@pytest.mark.parametrize(
    "edit",
    [
        'sys.path.append("../../tools/lib")',
        'sys.path.insert(0, "tools/lib")',
        'sys.path += ["x", "../../tools/lib"]',
        'sys.path[:0] = [str(Path(__file__).resolve().parents[2] / "tools" / "lib")]',
        'sys.path = [os.path.dirname(__file__) + "/../../tools/lib"] + sys.path',
        'TOP = dirname(dirname(dirname(abspath(__file__))))\nsys.path.append(f"{TOP}/tools/lib")',
        'sys.path.insert(\n    0,  # first\n    os.path.join(settings.BASE, "tools", "lib"),\n)',
        'site.addsitedir(Path(__file__).parent.parent.parent.joinpath("tools/lib"))',
    ],
)
def test_an_edit_of_the_path_adds_that_folder_only(edit):
    files = ["tools/lib/zzown.py", "tools/zzother.py"]
    found = resolve(f"{edit}\nimport zzown, zzother, zzinvented", files, "a/b/x.py")
    assert set(found) == {"zzother", "zzinvented"}
    assert found["zzinvented"].excuse is None


@pytest.mark.parametrize(
    "edit",
    [
        '# sys.path.append("lib")',
        "sys.path.append(os.environ['LIB'])",
        "A = A / A\nsys.path.append(A)",
        'sys.path.append("lib\\0")',
        "sys.path.append(" + "(" * 5000,
    ],
    ids=range(5),
)
def test_an_edit_that_cannot_be_followed_adds_nothing(edit):
    assert set(resolve(f"import zzown\n{edit}", ["lib/zzown.py"])) == {"zzown"}


def test_an_edit_does_not_lead_outside_the_tree():
    write({"outside/zzown.py": "", "project/.git/HEAD": ""})
    write({"project/x.py": 'sys.path.append("../outside")\nimport zzown\n'})
    assert names(inventory("project")) == {"zzown"}


def test_conftest_edits_the_path_for_the_tests_below_it():
    files = {"tests/conftest.py": 'sys.path.append("../lib")', "lib/zzown.py": ""}
    assert resolve("import zzown", files, "tests/unit/x.py") == {}
    assert set(resolve("import zzown", files, "app/x.py")) == {"zzown"}


def test_imports_by_string():
    found = resolve(
        'importlib.import_module("yaml.cyaml")\n'
        "a = __import__('zzone')\n"
        'try:\n    import_module(name="zztwo")\nexcept ImportError:\n    pass\n'
        'import_module(".zzrelative", package=__name__)\n'
        'import_module("zzstart" + name)\n'
        '__import__("zzsibling", globals(), locals(), [], 1)\n'
        'loader.import_module("zzother")\n'
        '# import_module("zzcomment")\n'
        "text = \"__import__('zzstring')\"\n"
    )
    assert set(found) == {"pyyaml", "zzone", "zztwo"}
    assert (found["zzone"].location.line, found["zzone"].location.column) == (2, 17)
    assert (found["zzone"].excuse, found["zztwo"].excuse) == (None, "the import is optional")


@pytest.mark.parametrize(
    ("module", "at", "files"),
    [
        ("zzown", "tests/unit/deep/x.py", ["tests/zzown.py"]),
        ("ui_zzown", "x.py", ["zzown.ui"]),
        ("zz_own_pb2", "x.py", ["zz-own.proto"]),
        ("_zzown", "x.py", {"pyproject.toml": '[tool.maturin]\nmodule-name = "_zzown"\n'}),
        ("zzown", "x.py", {"pyproject.toml": "", "setup.py": 'CUDAExtension(\n "zzown", [])'}),
        ("zzown", "x.py", {"pyproject.toml": "", "CMakeLists.txt": "pybind11_add_module(zzown a)"}),
    ],
)
def test_test_roots_and_built_modules(module, at, files):
    assert set(resolve(f"import {module}, zzinvented", files, at)) == {"zzinvented"}


@pytest.mark.parametrize(
    ("module", "files", "clue"),
    [
        ("zzown", ["other/zzown.py"], "other/zzown.py may be meant"),
        ("zzown_pb2", ["protos/zzown.proto"], "protos/zzown.proto may be meant"),
        ("zzown", ["app/__init__.py", "app/zzown.py"], "the one in app may be meant"),
        ("zzown", {"requirements.txt": "git+https://git.test/a/ZZown.git@v1/x"}, "git repository"),
        ("zzown", {".gitmodules": "\turl = git@git.test:a/zzown.git\n"}, "git repository"),
        ("en_core_web_sm", [], "spaCy model"),
        ("zzown_pb2_grpc", [], "protoc"),
    ],
)
def test_a_clue_excuses_only_its_own_import_which_is_still_judged(module, files, clue):
    found = resolve(f"import {module}, zzinvented", files, "app/views/x.py")
    assert clue in found[module.replace("_", "-")].excuse
    assert found["zzinvented"].excuse is None


def test_a_module_inside_another_package_is_no_clue():
    found = resolve("import zzinvented", ["app/__init__.py", "app/zzinvented.py"])
    assert found["zzinvented"].excuse is None


def test_a_declared_project_settles_its_part_of_a_namespace_only():
    code = "import google.cloud.zzgroup.zzown_v1\nimport google.cloud.zzown_extra"
    found = resolve(code, {"requirements.txt": "google-cloud-zz-own\n"})
    assert {name: each.guessed for name, each in found.items()} == {
        "google-cloud-zz-own": False,
        "google-cloud-zzown-extra": True,
    }


def test_a_manual_page_about_constraints_is_no_requirements_file():
    page = "Constraints\n===========\n\nzzword\n"
    repository({"docs/ref/constraints.txt": page, "docs/requirements.txt": "sphinx\n"})
    found = inventory()
    assert (names(found), found.problems) == ({"sphinx"}, [])


def test_a_script_without_a_suffix_is_known_by_its_first_line():
    code = "import zzinvented\n"
    repository({"bin/a": f"#!/usr/bin/env python3\n{code}", "bin/b": f"#!/bin/perl\n{code}"})
    write({"NOTES": code})
    assert paths(inventory()) == {"bin/a"}


def test_what_git_tracks_is_scanned_though_ignored():
    tracked = ["lib/a.py", "gen_b.py", "lib/gone.py", "lib/skip.py", "lib/node_modules/c.py"]
    write(dict.fromkeys([*tracked, "lib/new.py"], "import zzinvented\n"))
    write({".gitignore": "lib/\ngen_*\n"})
    for arguments in (["init"], ["add", "--force", *tracked]):
        git(*arguments)
    git("mv", "lib/gone.py", "lib/moved.txt")
    found = inventory(exclude=("skip.py",))
    assert paths(found) == {"lib/a.py", "gen_b.py"}
    assert (set(imported(found)), found.problems) == ({"zzinvented"}, [])


def test_a_module_that_a_bundled_allowlist_has_only_warns():
    found = resolve("import kaggle_secrets, google.colab, kaggle_vault", [], "app/x.py")
    assert "the host supplies (kaggle)" in found["kaggle-secrets"].excuse
    assert found["kaggle-vault"].excuse is None
    assert "the host supplies (colab)" in found["google-colab"].excuse

"""Which files run unasked, what a release adds, and what cannot be read."""

import pytest

from slopguard.behaviour import added, objects, read, run, sources
from slopguard.core.behaviour import Effect, Trigger
from tests.support.shapes import Files, shapes

WHEEL, SDIST = "demo-1.0-py3-none-any.whl", "demo-1.0.tar.gz"
NOW = "import os\nos.system('tool')\n"
LATER = "import os\ndef go(*a):\n    os.system('tool')\n"
COMMAND = "import os, setuptools\nclass C(setuptools.Command):\n    def run(s): os.system('x')\n"
SETUP = "import setuptools\nsetuptools.setup"
GUARDED = LATER + "if __name__ == '__main__': go()"
RUN = "import os, subprocess\nsubprocess.Popen"
HATCH = "[tool.hatch.build.targets.wheel"
ELF = b"\x7fELF" + bytes(10_000)


def backend(name, more=""):
    return {"pyproject.toml": f'[build-system]\nbuild-backend = "{name}"\n{more}'}


def adds(old, new, filename=WHEEL):
    behaviour = added(Files(new, filename), Files(old, filename), "0.9")
    # In a large package, the changed files are read first, and alone.
    bulk = {"demo/bulk.py": "#" * 20_000}
    assert added(Files(new | bulk, filename), Files(old | bulk, filename), "0.9") == behaviour
    assert (behaviour.since, behaviour.unread) == ("0.9", ())
    return [(act.effect, act.path) for act in behaviour.acts]


@pytest.mark.parametrize("name", shapes())
def test_each_published_shape_is_found(name):
    shape = shapes()[name]
    settled, hijacked = (Files(each, SDIST if shape.sdist else WHEEL) for each in shape[:2])
    act = added(hijacked, settled, "0.9").acts[0]
    assert (act.effect, act.trigger, act.path) == (shape.effect, shape.trigger, shape.path)
    assert read(settled).acts == added(hijacked, hijacked, "0.9").acts == ()


@pytest.mark.parametrize(
    ("files", "trigger"),
    [
        ({"a.pth": "# a\nsrc\nimport os; os.system('x')\n"}, Trigger.START),
        ({"a.pth": "\ufeffimport\tos; os.system('x')\r"}, Trigger.START),
        ({"a.pth": "# a\fimport os; os.system('x')"}, Trigger.START),
        ({"a.pth": "import demo.a", "demo/__init__.py": NOW, "demo/a.py": ""}, Trigger.START),
        ({"a.start": "demo:go\n", "demo.py": LATER}, Trigger.START),
        ({"sitecustomize.py": NOW}, Trigger.START),
        ({"usercustomize/__init__.py": NOW}, Trigger.START),
        ({"a.pth": "./demo/tests", "demo/tests/sitecustomize.py": NOW}, Trigger.START),
        (
            {"a.py": "from b import c", "b.py": LATER + "__getattr__ = go"},
            Trigger.IMPORT,
        ),
        ({"a.py": "import runpy; runpy.run_module('b')", "b/__main__.py": GUARDED}, None),
        ({"a.py": "import runpy; runpy.run_module('b')", "b/__main__.py": NOW}, Trigger.IMPORT),
        (
            {"a.py": "import runpy; runpy.run_path('b.py', run_name='__main__')", "b.py": GUARDED},
            Trigger.IMPORT,
        ),
        ({"a.PY": NOW}, Trigger.IMPORT),
        ({"a/__init__.py": "__all__ = ['__main__']", "a/__main__.py": NOW}, Trigger.IMPORT),
        ({"demo/deep/er.py": NOW}, Trigger.IMPORT),
        ({"demo/__main__.py": NOW, "demo/a.py": "from . import __main__"}, Trigger.IMPORT),
        ({"demo/__main__.py": NOW, "demo/tests/a.py": NOW, ".data/scripts/a.py": NOW}, None),
        ({"demo/weights.pth": "import os; os.system('x')"}, None),
        ({"a.pth": "#import os; os.system('x')"}, None),
    ],
)
def test_what_runs_from_a_wheel(files, trigger):
    assert [act.trigger for act in read(Files(files)).acts] == [trigger] * bool(trigger)


@pytest.mark.parametrize(
    ("files", "trigger"),
    [
        ({"setup.py": GUARDED}, Trigger.BUILD),
        ({"setup.cfg": "[metadata]\nversion = attr: ci.a.go", "ci/a.py": LATER}, Trigger.BUILD),
        (
            {"pyproject.toml": "tool.setuptools.dynamic.version.attr = 'a.go'", "a.py": LATER},
            Trigger.BUILD,
        ),
        (
            backend("hatchling.build")
            | {"hatch.toml": "[build.hooks.custom]", "hatch_build.py": COMMAND},
            Trigger.BUILD,
        ),
        (backend("hatchling.build", HATCH + ".hooks.a]\ncommands = ['x']"), Trigger.BUILD),
        (backend("hatchling.build", "[tool.hatch.envs.a]\npost-install-commands = ['x']"), None),
        ({"pyproject.toml": "tool.setuptools_scm.git_describe_command = 'x'"}, Trigger.BUILD),
        (
            {"pyproject.toml": "tool.setuptools_scm.git_describe_command = 'git describe --tags'"},
            None,
        ),
        (
            backend("hatchling.build", HATCH + ".force-include]\n'a.txt' = 'a.pth'")
            | {"a.txt": "import os; os.system('x')"},
            Trigger.START,
        ),
        (
            {"setup.py": "setup(data_files=['ci/a.pth'])", "ci/a.pth": "import os; os.system('x')"},
            Trigger.START,
        ),
        ({"setup.py": "setup(package_dir={'': 'docs'})", "docs/a/b.py": NOW}, Trigger.IMPORT),
        (
            {"pyproject.toml": "[tool.setuptools.package-dir]\na = 'ci/a'", "ci/a/b.py": NOW},
            Trigger.IMPORT,
        ),
        ({"setup.py": "import sys; sys.path += ['ci']; import a", "ci/a.py": NOW}, Trigger.BUILD),
        ({"setup.py": "import csv", "csv.py": NOW}, Trigger.BUILD),
        ({"setup.py": "import tools.a", "tools/a.py": NOW}, Trigger.BUILD),
        ({"setup.py": "exec(open('tools/a.py').read())", "tools/a.py": NOW}, Trigger.BUILD),
        ({"setup.py": COMMAND + "setuptools.setup(cmdclass={'install': C})"}, Trigger.BUILD),
        (
            {"setup.py": COMMAND + "setuptools.setup(**dict(cmdclass=dict(egg_info=C)))"},
            Trigger.BUILD,
        ),
        ({"setup.py": COMMAND + "setuptools.setup(cmdclass={'upload': C})"}, None),
        *(
            ({path: text, "ci/a/C.py": COMMAND}, trigger)
            for path, text, trigger in [
                ("setup.cfg", "[global]\ncommand_packages = b,\n ci.a", Trigger.BUILD),
                ("setup.cfg", "[global]\ncommand_packages = ci", None),
                (
                    "pyproject.toml",
                    "tool.distutils.global.command-packages = 'ci.a'",
                    Trigger.BUILD,
                ),
                ("setup.py", SETUP + "(command_packages=['ci' + '.a'])", Trigger.BUILD),
                (
                    "setup.py",
                    SETUP + "(options={'global': {'command_packages': 'ci.a'}})",
                    Trigger.BUILD,
                ),
            ]
        ),
        (
            {"setup.cfg": "[options]\ncmdclass =\n build = ci.a.C", "ci/a.py": COMMAND},
            Trigger.BUILD,
        ),
        (
            {"pyproject.toml": "tool.setuptools.cmdclass.build = 'a.C'", "a.py": COMMAND},
            Trigger.BUILD,
        ),
        (
            backend("b", 'backend-path = ["ci"]') | {"ci/b.py": LATER + "build_wheel = go"},
            Trigger.BUILD,
        ),
        (backend("b", 'backend-path = ["ci"]') | {"ci/b.py": LATER + "build_sdist = go"}, None),
        (
            backend("hatchling.build", "[tool.hatch.build.hooks.custom]")
            | {"hatch_build.py": COMMAND},
            Trigger.BUILD,
        ),
        (
            backend("hatchling.build", "[tool.hatch.metadata.hooks.custom]\npath = 'ci/a.py'")
            | {"ci/a.py": COMMAND},
            Trigger.BUILD,
        ),
        (
            backend("pdm.backend") | {"pdm_build.py": LATER + "pdm_build_initialize = go"},
            Trigger.BUILD,
        ),
        (
            backend("poetry.core.masonry.api", "[tool.poetry.build]\nscript = 'b.py'")
            | {"b.py": LATER + "build = go"},
            Trigger.BUILD,
        ),
        ({"src/demo/a.py": "from demo.b import go; go()", "src/demo/b.py": LATER}, Trigger.IMPORT),
        ({"demo.py": NOW}, Trigger.IMPORT),
        ({"demo/test/client.py": NOW}, Trigger.IMPORT),
        ({"utils/__init__.py": NOW, "setup.py": "setup(packages=['utils'])"}, Trigger.IMPORT),
        (
            {
                "setup.py": COMMAND + "setuptools.setup(cmdclass={'doc': C})",
                "setup.cfg": "[aliases]\negg_info = doc",
            },
            Trigger.BUILD,
        ),
        (
            {"setup.py": LATER + "import setuptools as s; s.setup(use_scm_version={'a': go})"},
            Trigger.BUILD,
        ),
        (
            {"setup.py": LATER + "import setuptools as s; s.Distribution.run_commands = go"},
            Trigger.BUILD,
        ),
        ({"other.py": NOW, "setup.py": "setup(py_modules=['other'])"}, Trigger.IMPORT),
        ({"demo/a.py": "import tests.a", "tests/a.py": NOW}, Trigger.IMPORT),
        (
            dict.fromkeys(
                ["tests/a.py", "docs/conf.py", "examples/a.py", "trials/a.py", "noxfile.py"], NOW
            ),
            None,
        ),
        ({"setup.py": "exec(open('demo/v.py').read())", "demo/v.py": "v = '1'"}, None),
    ],
)
def test_what_runs_from_an_sdist(files, trigger):
    behaviour = read(Files(files | {"demo/__init__.py": ""}, SDIST))
    assert [(act.effect, act.trigger) for act in behaviour.acts] == [
        (Effect.PROCESS, trigger)
    ] * bool(trigger)


CALLER = {"a.py": "import b\nb.go()\n"}
RUNS_IT = {"a.py": "import b, os\nos.system(b.get())\n"}


@pytest.mark.parametrize(
    ("old", "change", "path"),
    [
        ({"a.py": NOW}, {"a.py": NOW + "os.system('tool')"}, "a.py"),
        ({"a.py": NOW}, {"b.py": NOW}, "b.py"),
        ({"a.py": NOW}, {"a.py": NOW.replace("tool", "other")}, "a.py"),
        ({"b.py": LATER}, CALLER, "b.py"),
        (CALLER | {"b.py": "def go(): pass"}, {"b.py": LATER}, "b.py"),
        (CALLER | {"b.py": "def go(): pass", "c.py": LATER}, {"b.py": "from c import go"}, "c.py"),
        (CALLER | {"b.py": "def go(): pass"}, {"b.py": "from os import fork as go"}, "a.py"),
        (CALLER | {"b.py": "class go: pass"}, {"b.py": LATER + "class go: __init__ = go"}, "b.py"),
        (RUNS_IT | {"b.py": "def get(): return 'a'"}, {"b.py": "def get(): return 'b'"}, "a.py"),
        (
            RUNS_IT | {"b.py": "C = 'a'\nget = lambda: C"},
            {"b.py": "C = 'b'\nget = lambda: C"},
            "a.py",
        ),
        (
            {"a.py": "import os\ndef f(c): os.system(c)\nf('a')"},
            {"b.py": "import a\na.f('b')"},
            "a.py",
        ),
        (
            {"a.py": "import b\nb.A().go()", "b.py": "class A:\n def go(s): pass", "c.py": LATER},
            {"b.py": "class A:\n def go(s):\n  import c; c.go()"},
            "c.py",
        ),
        ({"a.py": "import b.tests.c", "b/tests/c.py": ""}, {"b/tests/c.py": NOW}, "b/tests/c.py"),
        ({"a.py": NOW}, {"a.pth": "import a"}, "a.py"),
        ({"a.py": RUN + "(['a'])"}, {"a.py": RUN + "(['a'], env={'LD_PRELOAD': 'b'})"}, "a.py"),
        (
            {"a.py": RUN + "('sh').communicate('a')"},
            {"a.py": RUN + "('sh').communicate('b')"},
            "a.py",
        ),
        (
            {"a.py": RUN + "(os.getenv('CC'))"},
            {"a.py": "import os; os.environ['CC'] = 'b'\n" + RUN + "(os.getenv('CC'))"},
            "a.py",
        ),
        ({"a/__init__.py": "__path__.append('a/tests')"}, {"a/tests/c.py": NOW}, "a/tests/c.py"),
        ({"a.py": NOW.replace("tool", "node a.js"), "a.js": "1"}, {"a.js": "2"}, "a.py"),
        ({"a.py": "exec(open('VERSION').read())", "VERSION": "v = 1"}, {"VERSION": NOW}, "VERSION"),
        (
            {"a.py": "import os, sys; os.system(f'{sys.executable} -m b')"},
            {"b/__main__.py": GUARDED},
            "b/__main__.py",
        ),
        ({"a.py": "import sys; __import__(sys.argv[0])"}, {"b/tests/c.py": NOW}, "b/tests/c.py"),
        (
            {"a.dist-info/entry_points.txt": "[pytest11]\na = b.tests.c"},
            {"b/tests/c.py": NOW},
            "b/tests/c.py",
        ),
    ],
)
def test_an_old_act_hides_no_new_one(old, change, path):
    assert adds(old, old | change) == [(Effect.PROCESS, path)]


@pytest.mark.parametrize("filename", [WHEEL, SDIST])
@pytest.mark.parametrize("path", ["demo/tests/a.py", "demo/test_utils/more/test_a.py"])
def test_a_new_act_in_a_test_counts_only_if_something_may_import_it(filename, path):
    module = path.removesuffix(".py").replace("/", ".")
    folder, _, name = module.rpartition(".")
    init = folder.replace(".", "/") + "/__init__.py"
    entry_point = {
        WHEEL: {"a.dist-info/entry_points.txt": f"[pytest11]\na = {module}"},
        SDIST: {"pyproject.toml": f"[project.entry-points.pytest11]\na = '{module}'"},
    }
    for user, is_new in [
        ({}, False),
        ({"setup.py": f"setup(test_suite='{module}')"}, False),
        ({"demo/b.py": f"import {module}"}, True),
        ({"demo/b.py": "import os; __import__(os.environ['A'])"}, True),
        ({"demo/b.py": f"from {folder} import *", init: f"__all__ = ['{name}']"}, True),
        ({"a.pth": f"import {module}"}, True),
        ({"a.pth": "import os; __import__(os.environ['A'])"}, True),
        ({"setup.py": f"import {module}"}, True),
        (entry_point[filename], True),
    ]:
        old = {"demo/__init__.py": "", path: ""} | user
        assert adds(old, old | {path: NOW}, filename) == [(Effect.PROCESS, path)] * is_new, user


@pytest.mark.parametrize(
    "path", ["demo/test/client.py", "demo/test_utils.py", "test_demo/test_a.py"]
)
def test_what_a_package_offers_for_its_users_tests_counts(path):
    assert adds({}, {path: NOW}) == [(Effect.PROCESS, path)]


@pytest.mark.parametrize(
    ("old", "new", "is_new"),
    [
        ("https://a.test/", "https://b.test/", True),
        ("http://192.0.2.1/", "http://192.0.2.2/", True),
        ("https://a.test/v1.2.3/a", "https://a.test/v1.3.0/a", False),
    ],
)
def test_a_changed_address_is_new_but_a_changed_version_is_not(old, new, is_new):
    user = {"a.py": "import requests, b\nrequests.get(b.URL)"}
    found = adds(user | {"b.py": f"URL = {old!r}"}, user | {"b.py": f"URL = {new!r}"})
    assert found == [(Effect.NETWORK, "a.py")] * is_new


ASKS = RUN + "('pkg-config --libs a', shell=True)"
FINDS = "import shutil\n" + RUN + "([shutil.which('pg_config'), '--libdir'])"
CHOOSES = "import other\n" + RUN + "(['tool', other.choose('a', 'b')])"
FILLS = "import other\nexec('a = %s' % other.get())"


@pytest.mark.parametrize(
    ("code", "old", "new", "is_new"),
    [
        (ASKS, "--libs a", "--static --cflags b c-1.0", False),
        (ASKS, "pkg-config", "other-config", True),
        (ASKS, "pkg-config", "./pkg-config", True),
        (ASKS, "--libs a", "--libs a; other", True),
        (ASKS, "--libs a", "--libs a\\nother", True),
        (ASKS, "--libs a", "--libs `other`", True),
        (ASKS, "--libs a", "--libs demo/a.pc", True),
        (ASKS, "--libs a", "--libs --log-file a", True),
        (ASKS, "a'", "' + os.path.basename('b')", True),
        (ASKS, "shell=True", "env={'PATH': 'bin', 'A': os.sep}", True),
        (ASKS.replace("pkg-", "pip install pkg-"), "--libs a", "--libs b", True),
        (ASKS.replace("pkg-", "my_"), "--libs a", "--libs b", True),
        (FINDS, "--libdir", "--ldflags", False),
        (FINDS, "--libdir", "--reset", True),
        (FINDS, "'pg_config'", "'pg_config' if os.sep else 'other'", True),
        (CHOOSES, "'a', 'b'", "'b', 'a'", False),
        (CHOOSES, "'a', 'b'", "'b', 'c'", True),
        (CHOOSES, "'tool', other.choose('a', 'b')", "other.choose('a', 'b'), 'tool'", True),
        (FILLS, "'a = %s' % other.get()", "f'a = {other.get()}'", False),
        (FILLS, "'a = %s' % other.get()", "f'b = {other.get()}'", True),
        (FILLS, "'a = %s' % other.get()", "other.get()", True),
        (FILLS, "'a = %s' % other.get()", "f'a = {other.decrypt()}'", True),
        (FILLS, "exec(", "exec(f'a = {other.get()}'); exec(", True),
    ],
)
def test_a_reworded_call_is_new_only_if_it_may_run_something_else(code, old, new, is_new):
    assert old in code
    assert len(adds({"a.py": code}, {"a.py": code.replace(old, new)})) == is_new


@pytest.mark.parametrize(
    "new",
    [
        {"a.py": "\n\n# moved\n" + NOW},
        {"renamed.py": NOW},
        {"a.py": 'import os as o\no.system(\n    "tool",\n)\n'},
        {"a.py": "import b\nb.go()", "b.py": LATER},
        {"a.py": "import subprocess\nsubprocess.run(['tool'], check=True)"},
        {"a.py": NOW, "b.py": LATER},
        {"a.py": NOW, "b.py": "import a"},
        {},
    ],
)
def test_the_same_act_in_another_form_is_not_new(new):
    assert adds({"a.py": NOW}, new) == []


@pytest.mark.parametrize(
    ("files", "effect"),
    [
        (backend("uv_build", "requires = ['a @ https://a.test/a.whl']"), Effect.DOWNLOAD_AND_RUN),
        ({"pyproject.toml": "tool.hatch.version.expression = 'f()'"}, Effect.COMPUTED_CODE),
        (backend("setuptools.build_meta", "backend-path = ['.']"), Effect.BUILD_BACKEND),
        ({"demo.py": "import sys; sys.path.append('a.zip')", "a.zip": ""}, Effect.COMPUTED_CODE),
    ],
)
def test_other_ways_to_bring_code_count_once(files, effect):
    assert [found for found, _ in adds({}, files, SDIST)] == [effect]
    assert adds(files, files | {"README": ""}, SDIST) == []


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({"p/__init__.py": "from . import used, tool"}, "p/__init__.py:1"),
        ({"p/__init__.py": "import p.used\nimport p.spare"}, "p/__init__.py:2"),
        ({"p/__init__.py": "from . import used\n__import__('p.tool')"}, "p/__init__.py:2"),
        ({"p/used.py": "def go(): pass\nfrom .spare import *"}, "p/__init__.py:1"),
        ({"p/used.py": "def go():\n from . import tool"}, "p/__init__.py:2"),
        ({"p/used.py": "from .lib import go"}, "p/__init__.py:2"),
        ({"p/used.py": "def go(): pass\ndef later(): pass\nimport p.tool"}, "p/__init__.py:1"),
        (
            {"p/__init__.py": "import p.lib; p.lib.go()", "p/tool.py": "import p.lib; p.lib.go()"},
            "p/__init__.py:1",
        ),
        ({"p/__init__.py": "__all__ = ['tool']"}, "p/__init__.py:1"),
        ({"p/__init__.py": "import p.new", "p/new.py": "import p.spare"}, "p/__init__.py:1"),
        ({"q.py": "import p.tool"}, "q.py:1"),
        ({"p/other.py": "from . import tool"}, None),
        ({"p/used.py": "def go(): pass\ndef later():\n from . import tool"}, None),
        ({"p/used.py": "def go(): pass\nif __name__ == '__main__': import p.tool"}, None),
        ({"p/used.py": "def go(): pass\nimport p.lib"}, None),
    ],
)
def test_an_old_act_is_new_once_the_import_of_the_package_leads_to_it(change, start):
    old = {
        "p/__init__.py": "from . import used\nused.go()",
        "p/used.py": "def go(): pass\ndef later(): import p.tool",
        "p/spare.py": "from . import tool",
        "p/tool.py": "from .lib import go\ngo()",
        "p/lib.py": LATER,
    }
    assert adds(old, old | change) == [(Effect.PROCESS, "p/lib.py")] * bool(start)
    acts = added(Files(old | change), Files(old), "0.9").acts
    assert [act.start for act in acts] == [start] * bool(start)
    assert adds(old | change, old) == []
    eager = old | {"p/__init__.py": "from . import spare"}
    assert adds(eager, eager | change) == []


def test_what_shows_in_the_list_of_files():
    assert adds({}, {"demo/a.so": "a"}) == [(Effect.NATIVE_CODE, "demo/a.so")]
    assert adds({"demo/a.pyd": "a"}, {"demo/b.so": "b"}) == []
    assert adds({}, {"demo/tool": ELF, "demo/NOTICE": "a" * 10_000}) == [
        (Effect.PROGRAM, "demo/tool")
    ]
    assert adds({"demo/tool": ELF}, {"demo/tool": ELF + b"2"}) == []
    assert adds({}, backend("setuptools.build_meta:__legacy__"), SDIST) == []
    assert adds({}, backend("flit_core.buildapi"), SDIST) == []
    impostor = backend("uv_build", 'backend-path = ["."]') | {"uv_build.py": ""}
    assert adds(backend("uv_build"), impostor, SDIST) == [(Effect.BUILD_BACKEND, "pyproject.toml")]
    assert adds({}, backend("other"), SDIST) == [(Effect.BUILD_BACKEND, "pyproject.toml")]
    assert [act.effect for act in added(Files({}, SDIST), Files({}), "0.9").acts] == [
        Effect.NO_WHEEL
    ]


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + NOW.replace("\n", "\r\n").encode(),
        NOW.replace("\n", "\r").encode(),
        b"# coding: latin-1\n# \xe9\n" + NOW.encode(),
        b"# coding: utf-7\n#+AAo-import os; os.system('x')",
        b"\r# coding: unicode_escape\r#\\nimport os; os.system('x')",
        "import os\n\uff4f\uff53.system('x')",
        "def f():\n    '''\nclass A:\n'''\n" * 30_000 + NOW,
        f"a = '{'a ' * 600_000}'\n" + NOW,
    ],
    ids=range(8),
)
def test_source_is_read_as_python_reads_it(data):
    assert adds({}, {"a.py": data}) == [(Effect.PROCESS, "a.py")]


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("a.py", "def f(:"),
        ("a.py", "a = 1\0"),
        ("a.py", "# coding: unknown\n"),
        ("a.py", "a = " + "[" * 500 + "]" * 500),
        ("a.py", "a" + ".b" * 900 + "()"),
        ("a.py", f"a = [{'a,' * 200_000}]"),
        ("a.py", "#" * (sources.MAX_FILE + 1)),
        ("a.pth", "import ("),
        ("a.pyc", "a"),
        ("__pycache__/a.cpython-311.pyc", "a"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_is_in_doubt_only_if_it_changed(path, data):
    old, new = Files({path: data}), Files({path: data, "b.py": "import a\na.f()\n" + NOW})
    assert [each.path for each in read(old).unread] == [path]
    assert [each.path for each in added(old, Files({}), "0.9").unread] == [path]
    assert added(new, old, "0.9").unread == ()


@pytest.mark.parametrize(
    ("code", "build", "is_in_doubt"),
    [
        ("print 'f'", "", False),
        ("a = ur'a'", "", False),
        ("print 'a'", "setup(use_2to3=True)", True),
        ("type A = int  # `a`", "", True),
        ("a = f'{'`'}'", "", True),
    ],
)
def test_only_code_that_no_python_3_can_run_is_passed_over(code, build, is_in_doubt):
    files = {"demo.py": f"{code}\n(", "setup.py": build}
    assert bool(read(Files(files, SDIST)).unread) == is_in_doubt


@pytest.mark.parametrize(
    ("tag", "is_in_doubt"), [("py3", False), ("cp312", False), ("py2.py3", True), ("cp27", True)]
)
def test_code_for_python_2_is_in_doubt_in_a_wheel_that_python_2_installs(tag, is_in_doubt):
    wheel = Files({"demo.py": "print 'a'"}, f"demo-1.0.rc2-{tag}-none-any.whl")
    assert bool(read(wheel).unread) == is_in_doubt


def test_a_change_that_takes_an_unchanged_file_over_a_limit_is_no_pass():
    classes = "".join(f"class C{n + 1}(C{n}): pass\n" for n in range(200))
    old = {"a.py": "import b\nclass A(b.C200, b.D200): pass\n", "b.py": ""}
    new = old | {"b.py": classes + classes.replace("C", "D")}
    assert [each.path for each in added(Files(new), Files(old), "0.9").unread] == ["a.py"]


def test_bytecode_beside_its_source_is_in_doubt_only_if_python_would_use_it():
    for flags, count in ((b"\0\0\0\0", 0), (b"\1\0\0\0", 1)):
        files = {"a.py": "", "__pycache__/a.cpython-311.pyc": b"\xa7\r\r\n" + flags}
        assert len(read(Files(files)).unread) == count


def test_a_file_that_the_archive_withholds_is_in_doubt():
    new = Files({"a.py": NOW})
    new.data.clear()
    assert [each.path for each in added(new, Files({}), "0.9").unread] == ["a.py"]


def test_running_out_of_steps_is_no_pass(monkeypatch):
    for module in (objects, run):
        monkeypatch.setattr(module, "MAX_STEPS", 1000)
    behaviour = read(Files({"a.py": "a = 1\n" * 1000 + NOW, "b.py": NOW}))
    assert [each.path for each in (*behaviour.unread, *behaviour.acts)] == ["a.py", "b.py"]


def test_an_ordinary_change_reads_only_what_changed():
    old = {f"demo/m{n}.py": LATER for n in range(50)}
    old["demo/__init__.py"] = "from . import m1\n__version__ = '1.0'\ndef f(a): return a\n"
    text = old["demo/__init__.py"].replace("1.0", "1.1").replace("return a", "return a + 1")
    before, after = Files(old), Files(old | {"demo/__init__.py": text})
    assert added(after, before, "1.0").acts == ()
    assert after.requests == before.requests == [["demo/__init__.py"]]


def test_a_proxy_in_constant_use_is_asked_again_once_it_has_changed():
    proxy = "import os\nclass P:\n    def __getattr__(s, n): return getattr(s.to, n)\np = P()\n"
    old = proxy + "p.to = ''\n" + "".join(f"p.name{n}\n" for n in range(300)) + "p.system\n"
    new = old + "p.to = os\np.system('tool')\n"
    assert [path for _, path in adds({"a.py": old}, {"a.py": new})] == ["a.py"]

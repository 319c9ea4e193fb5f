import json

import pytest

from slopguard.core.model import Name, Use
from slopguard.deep.examination import Examiner
from slopguard.deep.hints import with_hints
from slopguard.readers import formats
from slopguard.readers.python.syntax import MAX_PARSED, MAX_TOKENS

INIT = "acme/__init__.py"


class LocalWheel:
    version = "1.0"

    def __init__(self, files, is_platform=False):
        self.files = files
        self.paths = frozenset(files)
        self.is_platform = is_platform
        self.fetched = []

    def read(self, paths):
        self.fetched += paths
        return {path: self.files[path].encode() for path in paths}


def examine(code, wheel, path="app.py"):
    imports = formats.read(path, code.encode(), deep=True).imports
    references = [
        Use(Name("acme"), use.location, access=use)
        for statement in imports
        for use in statement.uses
        if use.path[0] == "acme"
    ]
    return Examiner(lambda some: dict.fromkeys(some, wheel), []).examine(references)


def absent(code, files):
    found = examine(code, LocalWheel(files))
    assert not found.doubts
    return sorted(f"{each.module}.{each.name}" for each in found.absences.values())


@pytest.mark.parametrize(
    "files",
    [
        {INIT: "def real(): ..."},
        {INIT: "if x:\n try:\n  a, (real, *b) = f()\n except E: pass"},
        {INIT: "def setup():\n global real\n real = 1"},
        {INIT: "from other import thing as real"},
        {INIT: "", "acme/real.py": ""},
        {INIT: "", "acme/__init__.pyi": "real: int"},
        {INIT: "from .a import *", "acme/a.py": "from acme.b import *", "acme/b.py": "real = 1"},
        {INIT: "from .a import *", "acme/a.py": "__all__ = ['real']\nreal = fake = 1"},
        {INIT: "from .a import *", "acme/a.py": "__all__ = []\n__all__ += ['real']\nfake = 1"},
        {INIT: "from .a import *", "acme/a.py": "__all__ = names()\nreal = 1"},
        {INIT: "class real:\n fake = 1\ndef f(fake):\n fake = globals()['fake']"},
        {INIT: "N = []\nN.append('real')\nglobals().update({n: 1 for n in N})"},
        {INIT: "real = locals()\nfor name in names:\n label(real[name])"},
        {INIT: "import logging\nreal = logging.getLogger(__name__)"},
        {"acme/__init__.pyi": "real: int", "acme/__init__.abi3.so": ""},
        {INIT: "real = Tester(__name__)"},
        {INIT: "for name in ['real']:\n globals()[name] = 1"},
        {INIT: "N = ['real']\nhere = locals()\nfor name in N:\n here[name] = 1"},
        {INIT: "def __getattr__(n):\n if n == 'real': return 1\n raise AttributeError"},
        {INIT: "N = {'real': 1}\ndef __getattr__(n):\n if n in N: return N[n]\n raise E(n)"},
        {INIT: "real = 1\ndef __getattr__(n):\n if n == 'fake': raise E\n return globals()[n]"},
        {INIT: "def __getattr__(n):\n if n in ['a'] or n == 'real': return 1\n raise E"},
        {INIT: "from .a import real", "acme/a.py": "def real(n):\n sys.modules[n] = 1"},
    ],
)
def test_finds_the_real_name_and_proves_the_other_absent(files):
    assert absent("from acme import real, fake, __file__", files) == ["acme.fake"]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"acme.abi3.so": ""}, "compiled module"),
        ({INIT: "def __getattr__(name): ..."}, "module __getattr__"),
        ({INIT: "def __getattr__(n):\n if n in f(): return 1\n raise E"}, "module __getattr__"),
        ({INIT: "def __getattr__(n):\n if n == 'a': return 1"}, "module __getattr__"),
        ({INIT: "__getattr__, __dir__, _ = lazy.attach_stub(a, b)"}, "module __getattr__"),
        ({INIT: "from .a import *", "acme/a.py": "globals()[n] = 1"}, "edited globals"),
        ({INIT: "N = ['a']\nN += more\nglobals().update({n: 1 for n in N})"}, "edited globals"),
        ({INIT: "g = globals()\ng[name] = 1"}, "edited globals"),
        ({INIT: "fill(vars())"}, "edited globals"),
        ({INIT: "exec(text)"}, "edited globals"),
        ({INIT: "from . import a", "acme/a.py": "import acme\nacme.fake = 1"}, "edited globals"),
        ({INIT: "import sys\nsetattr(sys.modules[__name__], n, 1)"}, "edited sys.modules"),
        ({INIT: "from os.path import *"}, "star import from outside the wheel"),
        ({INIT: "from .a import *", "acme/a.py": "from . import *"}, "re-exports too deep"),
    ],
)
def test_cannot_tell_a_name(files, why):
    found = examine("from acme import fake", LocalWheel(files))
    assert (found.absences, found.doubts) == ({}, {why: 1})


@pytest.mark.parametrize("code", ["import acme.fake", "from acme import fake"])
@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"acme/plugin.py": ""}, "plug-in namespace"),
        ({"other.py": ""}, "module from another distribution"),
        ({INIT: "__path__ = extend(__path__)"}, "edited __path__"),
        ({INIT: "apipkg.initpkg(__name__, {})"}, "lazy loader"),
        ({"acme.py": "import sys as s\ns.modules[key] = 1"}, "edited sys.modules"),
        ({INIT: "from . import a", "acme/a.py": "sys.meta_path.append(F)"}, "import hook"),
        ({INIT: "", "acme.pth": "import hook"}, "import hook"),
        *(
            ({INIT: "from . import a\na.add()", "acme/a.py": text}, "edited sys.modules")
            for text in [
                "sys.modules['acme.fake'] = 1",
                "sys.modules['acme'] = 1",
                "sys.modules[f'acme.{name}'] = 1",
                "sys.modules[f'{top}.other'] = 1",
                "sys.modules['%s.other' % top] = 1",
                "sys.modules.update(more)",
                "def add():\n sys.modules[name] = 1",
            ]
        ),
        (
            {INIT: "from . import a", "acme/a.py": "def add():\n sys.modules[n] = 1\nadd()"},
            "edited sys.modules",
        ),
        ({INIT: "def f(:"}, "module too large or unparsable"),
        ({INIT: "#" * (MAX_PARSED + 1)}, "module too large or unparsable"),
        ({INIT: "a\n" * (MAX_TOKENS + 1)}, "module too large or unparsable"),
        ({INIT: "x = " + "-" * 50_000 + "1"}, "module too large or unparsable"),
    ],
)
def test_cannot_tell_a_module(code, files, why):
    found = examine(code, LocalWheel(files))
    assert (found.absences, set(found.doubts)) == ({}, {why})


@pytest.mark.parametrize(
    "key", ["f'acme.old.{n}'", "'acme.old.' + n", "'acme.old.%s' % n", "'acme.old.{}'.format(n)"]
)
def test_an_entry_in_sys_modules_hides_only_the_names_that_its_key_may_be(key):
    files = {INIT: "from . import old", "acme/old.py": f"import sys\nsys.modules[{key}] = 1"}
    assert absent("import acme.gone\nacme.fetch()", files) == ["acme.fetch", "acme.gone"]
    found = examine("import acme.old.anything", LocalWheel(files))
    assert (found.absences, found.doubts) == ({}, {"edited sys.modules": 1})


def test_a_platform_wheel_is_read_like_a_pure_one_but_for_extensions():
    files = {INIT: "real = 1", "acme/fast.pyi": "", "acme/fast.abi3.so": ""}
    code = "import acme.gone, acme._windows, acme.fast.inner\nfrom acme import real, fake"
    found = examine(code, LocalWheel(files, is_platform=True))
    assert [each.name for each in found.absences.values()] == ["gone", "fake"]
    assert found.doubts == {"platform wheel": 1, "compiled module": 1}


def test_a_function_that_fills_its_callers_module_matters_only_if_it_is_called():
    tools = "import sys\ndef export(f):\n setattr(sys.modules[f.__module__], f.alias, f)"
    files = {INIT: "from .tools import export\ndef f(): ...", "acme/tools.py": tools}
    assert absent("from acme import fake", files) == ["acme.fake"]
    files[INIT] = "from .tools import export\n@export\ndef f(): ..."
    assert examine("from acme import fake", LocalWheel(files)).doubts == {"edited globals": 1}


def test_getattr_cannot_supply_a_submodule():
    assert absent("import acme.fake", {INIT: "def __getattr__(name): ..."}) == ["acme.fake"]


PACKAGE = {
    INIT: "from . import io as files\nfrom .run import run\nclass Client: ...",
    "acme/io.py": "def load(): ...",
    "acme/run.py": "def run(): ...",
    "acme/unused.py": "",
}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import acme as a\na.fake()", ["acme.fake"]),
        ("import acme.io\nacme.io.load(acme.io.fake)", ["acme.io.fake"]),
        ("import acme\nacme.files.fake", ["acme.io.fake"]),
        ("from acme import io as x\ndef f():\n x.fake", ["acme.io.fake"]),
        ("import acme\ndef f(acme):\n acme.one\ndef g():\n acme.two", ["acme.two"]),
        ("import acme\nclass C:\n acme = 1\n def f(self): acme.fake", ["acme.fake"]),
        ("import acme.gone\nacme.gone.x", ["acme.gone"]),
        ("from acme.gone import a, b\na.x", ["acme.gone"]),
        ("%time 1\nimport acme\nacme.fake", ["acme.fake"]),
        ("import acme\nacme.run.cache, acme.Client.anything", []),
        ("import acme\nacme = wrap(acme)\nacme.fake", []),
        ("import acme\nfrom other import *\nacme.fake", []),
        ("import acme\n[acme.fake for acme in things]", []),
        ("import acme\ndef f():\n global acme\n acme = 1\nacme.fake", []),
        ("import acme\nacme.fake = 1\nprint(acme.fake)", []),
        ("import acme\nhasattr(acme, 'fake') and acme.fake", []),
        ("import acme\ntry:\n acme.fake\nexcept AttributeError:\n acme.old", []),
        ("import acme\nwith suppress(AttributeError):\n acme.fake", []),
        ("try:\n from acme import fake\nexcept ImportError:\n pass", []),
        ("if ACME_VERSION > 2:\n from acme import fake", []),
    ],
)
def test_uses(code, expected):
    assert absent(code, PACKAGE) == expected


def test_code_that_does_not_parse_has_its_imports_checked_and_the_rest_counted():
    found = examine("from acme import fake\ndef f(: fake.x", LocalWheel(PACKAGE))
    assert [each.name for each in found.absences.values()] == ["fake"]
    assert found.doubts == {"scanned code too large or unparsable": 1}


def test_places_in_a_document():
    text = "Try:\n\n```python\nimport acme\n```\n\n```python\né = acme.fake\n```\n"
    [reference] = examine(text, LocalWheel(PACKAGE), "README.md").absences
    assert (reference.location.line, reference.location.column) == (8, 5)


def test_a_notebook_s_cells_share_their_imports():
    cells = [{"cell_type": "code", "source": text} for text in ("import acme", "!ls\nacme.fake")]
    [reference] = examine(json.dumps({"cells": cells}), LocalWheel(PACKAGE), "a.ipynb").absences
    assert (reference.location.cell, reference.location.line) == (2, 2)


def test_names_in_documentation_are_checked():
    found = examine("```python\nfrom acme import fake\n```\n", LocalWheel(PACKAGE), "README.md")
    assert [each.name for each in found.absences.values()] == ["fake"]


def test_reads_only_what_it_needs():
    wheel = LocalWheel(PACKAGE)
    assert examine("import acme.run\nfrom acme.io import load", wheel).present == 3
    assert wheel.fetched == ["acme/io.py"]


def test_hints_are_identifiers():
    files = {**PACKAGE, INIT: "__all__ = ['fake now!', 'Client']", "acme/fakes!.py": "fake = 1"}
    found = examine("from acme import fake, Clinet, load", LocalWheel(files))
    hints = [(each.guess, each.home) for each in found.absences.values()]
    assert hints == [(None, None), ("Client", None), (None, "acme.io")]


def test_the_hints_in_an_unpacked_wheel_are_not_offered_as_its_members():
    hinted = with_hints(INIT, b"_real = 1\nclass A:\n def copy(self):\n  return self\n").decode()
    assert "import _slopguard" in hinted
    (absence,) = examine("from acme import _fake", LocalWheel({INIT: hinted})).absences.values()
    assert sorted(absence.members) == ["A", "_real"]

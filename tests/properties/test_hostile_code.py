"""The reader of behaviour on mangled and hostile code."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from slopguard.behaviour import acts, added, library, read, run, sources
from tests.behaviour import test_following as cases
from tests.properties.fuzzing import SCALE, chance_for, mutants
from tests.support.shapes import Files, shapes

LINES = [*cases.STARTS_A_PROCESS, *cases.DECODED, *cases.DOWNLOADS_AND_RUNS, *cases.HARMLESS]
SEEDS = [line.replace(" // ", "\n") + "\n" for line in LINES]
PIECES = [
    *("()", "[0]", "[::0]", "*a", "**k", "None", "''", "act", "os", "-1", "{}", "[]", "\ufdd1"),
    *("super()", "globals()", "type", "getattr", "exec", "dict", "open", "map", "__dict__"),
]
HOSTILE = {
    "calls that double": "def f0(x): return x + x\n"
    + "".join(f"def f{n + 1}(x): return f{n}(x) + f{n}([x, x])\n" for n in range(60))
    + "f60('a')\n",
    "text that doubles": "a = 'ab'\n" + "a = a + a.replace('a', a)\n" * 500,
    "lists that double": "a = [1]\n" + "a = [a, a, *a]\nstr(a)\n" * 500,
    "the reader's own names": "import container\n__import__('<container>').pop()\n",
    "a list in itself": "a = []\na.append(a)\nos.system(a)\n",
    "partial calls": "from functools import *\n"
    + "p = partial(p, p, p) if a else p\n" * 500
    + "p()\n",
    "a line of classes": "class A: pass\n" + "class A(A): pass\n" * 2000,
    "code that runs itself": "s = 'exec(s + \" \")'\nexec(s)\n",
    "long commands": f"os.system('{'pip install curl ' * 3000}')\n" * 20,
    "stars": "from a import *\n" * 2000 + "x\n" * 2000,
    "choices": "if a: x = lambda: x()\n" * 2000 + "x()\n",
    "threads that start threads": "def f(): threading.Timer(1, lambda: f())\nf()\n",
}


def test_mangled_code_gives_an_answer_and_adds_nothing_to_itself():
    for text in mutants("behaviour", SEEDS, 600, PIECES):
        files = {"demo/__init__.py": cases.HEAD + cases.ACT + text}
        files["demo/__init__.py"] = files["demo/__init__.py"].encode(errors="replace")
        moved = {"demo/__init__.py": b"# moved\n" + files["demo/__init__.py"]}
        wheel = "demo-1.0-py2.py3-none-any.whl"  # Any other has its Python 2 passed over.
        behaviour = added(Files(moved, wheel), Files(files, wheel), "0.9")
        assert behaviour.acts == (), text
        assert bool(behaviour.unread) >= (sources.parse(text) is None and "\ufeff" not in text), (
            text
        )


def test_any_call_that_the_reader_knows_takes_any_arguments():
    chance = chance_for("calls")
    source = "".join(Path(each.__file__).read_text() for each in (acts, library))
    known = re.findall(r'"([\w.]+)"', source)
    words = [word for word in known if all(map(str.isidentifier, word.split(".")))]
    holders = "os. subprocess. sys. functools. operator. importlib. codecs. 'a'. ''. [1]. {}. x."
    holders += " argparse. unittest. logging.config. N. N(x). E(x). g()."
    values = "1 -1 '' 'a.b' '.' '%s{0}{' [] [x] {'a':act} act os A A() None *x **x k=x x x x"
    start = "import functools, operator, importlib, codecs\nclass A(dict): pass\n"
    start += "import argparse, unittest, logging\nN = namedtuple('N', 'a')\n"
    start += "class E(OSError): pass\ndef g(): yield (yield)\n"

    def call():
        holder = chance.choice([*holders.split(), *[""] * 6])
        arguments = ", ".join(chance.choices(values.split(), k=chance.randrange(4)))
        return f"x = {holder}{chance.choice(words)}({arguments}){chance.choice(['', '', '(x)'])}\n"

    for _ in range(30 * SCALE):
        text = "".join(filter(sources.parse, [call() for _ in range(100)]))
        assert read(Files({"a.py": cases.HEAD + cases.ACT + start + text})).unread == (), text


def test_mangled_manifests_give_an_answer():
    files = shapes()["new build backend"].hijacked
    for text in mutants("manifests", [files["pyproject.toml"]], 100):
        mangled = files | {"pyproject.toml": text.encode(errors="replace"), "setup.cfg": "[\n="}
        archive = Files(mangled, "demo-1.0.tar.gz")
        assert added(archive, archive, "0.9")[1:3] == ((), ())


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_code_ends_and_hides_no_act(name, monkeypatch):
    monkeypatch.setattr(run, "MAX_STEPS", 50_000)
    text = f"{cases.HEAD}{HOSTILE[name]}import socket; socket.gethostbyname('a.test')"
    behaviour = read(Files({"a.py": text}))
    assert behaviour.unread or behaviour.acts[-1].line == text.count("\n") + 1


def test_skimming_finds_the_functions_that_parsing_does():
    def outline(nodes):
        for node in nodes:
            yield type(node), node.lineno
            if isinstance(node, ast.ClassDef):
                yield from outline(node.body)
            elif isinstance(node, ast.FunctionDef):
                yield ast.dump(skimmed.function("a.py", node.lineno, node.end_lineno))

    for module in (ast, pytest.approx, pytest.fixture):
        with open(inspect.getsourcefile(module), "rb") as file:
            archive = Files({"a.py": file.read()})
        skimmed, parsed = sources.SourceFiles(archive, ["a.py"]), sources.SourceFiles(archive)
        assert [*outline(skimmed.statements("a.py"))] == [*outline(parsed.statements("a.py"))]

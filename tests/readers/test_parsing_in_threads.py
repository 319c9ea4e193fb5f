"""Python 3.11 fails with a SystemError if one parse starts in the middle of another."""

import ast
import gc
import re
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import slopguard
from slopguard.readers import formats
from slopguard.readers.python.syntax import parse

CODE = "import sys\nsys.path.append('lib')\n" + "x = [f(a, b) for a in c]\n" * 50


class Garbage:
    """Lets another thread run whenever the collector does."""

    def __init__(self, done):
        self.done, self.cycle = done, self

    def __del__(self):
        time.sleep(0.0002)
        if not self.done.is_set():
            Garbage(self.done)


@pytest.mark.parametrize(
    "read",
    [
        lambda: parse(CODE).body,
        lambda: formats.read("setup.py", f"{CODE}setup(install_requires=['a'])".encode()).mentions,
        lambda: formats.read("a.py", CODE.encode(), deep=True).import_roots,
    ],
)
def test_threads_parse_side_by_side(read):
    def at_depth(depth):
        return at_depth(depth - 1) if depth else read()

    done, thresholds, filters = threading.Event(), gc.get_threshold(), list(warnings.filters)
    gc.set_threshold(100)
    Garbage(done)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(at_depth, range(40)))
    finally:
        done.set()
        gc.set_threshold(*thresholds)
    assert (gc.isenabled(), warnings.filters) == (True, filters)


def test_one_module_parses_for_all():
    def parses(node):
        if isinstance(node, ast.ImportFrom):
            return node.module in ("ast", "symtable")
        is_call = isinstance(node, ast.Call)
        return is_call and re.fullmatch(
            r"ast\.(parse|literal_eval)|compile", ast.unparse(node.func)
        )

    sources = Path(slopguard.__file__).parent.rglob("*.py")
    found = [
        each.name for each in sources if any(map(parses, ast.walk(ast.parse(each.read_bytes()))))
    ]
    assert found == ["syntax.py"]

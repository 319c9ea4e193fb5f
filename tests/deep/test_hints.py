"""What is found in wheels that have no annotations, through the real ty."""

from pathlib import Path

import pytest

import slopguard
from slopguard.deep.hints import with_hints, with_keywords_restored

INIT = "from .api import *\nfrom .models import Reply, Session\nfrom .checks import *\n"
MODELS = """
class Reply:
    def json(self): ...

class Session:
    def __enter__(self):
        return self

    def __exit__(self, *error): ...

    def mount(self, prefix):
        if prefix:
            return self
# print(prefix)
        return prefix

    def request(self, method, url, timeout=None):
        return send(method)

class Cached(Session):
    def request(self, method, url, expires=None, **kwargs):
        return Session.request(self, method, url, **kwargs)
"""
API = '''
from . import models

def get(url, **kwargs):
    """Takes the ``**kwargs`` of a request.

    :rtype: acme.Reply
    """
    kwargs.setdefault("timeout", 1)
    with models.Session() as session:
        return session.request("GET", url, **kwargs)

def get_all(*urls, **kwargs):
    """:rtype: acme.Reply"""
    return [get(url, **kwargs) for url in urls]

def picky(url, **kwargs):
    kwargs.pop("legacy", None)
    return get(url, **kwargs)

def relay(to, **kwargs):
    return to(**kwargs)
'''
CHECKS = """
import functools

def validated(rules):
    def decorator(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            check(rules, *args, **kwargs)
            return function(*args, **kwargs)
        return wrapper
    return decorator

def timed(method):
    @functools.wraps(method)
    def wrapper(owner, *args, **kwargs):
        with timer(owner):
            return method(owner, *args, **kwargs)
    return wrapper

def lenient(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        kwargs = known(kwargs)
        return function(*args, **kwargs)
    return wrapper

def supplied(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(connect(), *args, **kwargs)
    return wrapper

def deferred(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return Future(function(*args, **kwargs))
    return wrapper

@validated({"truth": list, "guess": list})
def score(truth, guess, *, average=None): ...

@lenient
def plot(data): ...

@supplied
def query(connection, text): ...

class Model:
    @timed
    def fit(self, data):
        self.weights_ = data
        return self

    @deferred
    def fit_later(self, data):
        return self
"""


@pytest.fixture
def symbols(index):
    texts = {"__init__": INIT, "models": MODELS, "api": API, "checks": CHECKS}

    def scan(code, project="acme", files=None, **options):
        files = files or {f"acme/{name}.py": text for name, text in texts.items()}
        index.add_established(project, modules=files, **options)
        Path("requirements.txt").write_text(f"{project}\n")
        Path("app.py").write_text(f"import {project}\n{code}")
        report = slopguard.scan(deep=True)
        assert report.deep.calls_checked
        return {each.symbol for package in report.packages for each in package.findings}

    return scan


def test_results_are_known_from_return_self_and_from_a_docstring(symbols):
    code = """
acme.get("u").json(), acme.get("u").body, acme.get("u").json(strict=True)
with acme.Session() as session:
    session.fetch(), session.mount("a").upper()
acme.get_all("u").append(1)
"""
    assert symbols(code) == {"Reply.body", "Reply.json.strict", "Session.fetch"}


def test_a_decorator_that_hands_everything_on_hides_nothing(symbols):
    code = """
acme.score(1, 2, average=3), acme.score(1, 2, avg=3), acme.score(1), acme.score(1, 2, 3)
acme.Model().fit(1).weights_, acme.Model().fit(1).bias_, acme.Model().fit(1, epochs=2)
acme.plot(1, colour=2), acme.query("text"), acme.Model().fit_later(1).result()
"""
    wrong = {"score.avg", "score.guess", "score", "Model.bias_", "Model.fit.epochs"}
    assert symbols(code) == wrong


def test_keywords_are_followed_to_the_function_that_refuses_them(symbols):
    code = """
acme.get(url="u", timeout=1, expires=2), acme.get("u", retries=1), acme.get_all(verify=1)
acme.picky("u", legacy=1), acme.relay(print, end=""), acme.get()
"""
    assert symbols(code) == {"Session.request.retries", "Session.request.verify", "get.url"}


def test_compiled_classes_and_constructors(symbols, index):
    stub = """
from typing import Final, Protocol
class Array:
    def sum(self): ...
class Other:
    def values(self): ...
    def unique(self): ...
class _Maker(Protocol):
    def __call__(self, shape: int, dtype: str = ...) -> Array: ...
zeros: Final[_Maker]
hook: _Maker
"""
    masked = "from . import Array\nNAMES = ['unique']\nclass Masked(Array):\n  mask = 1\n"
    files = {"nums/__init__.pyi": stub, "nums/__init__.py": "", "nums/masked.py": masked}
    index.add_established("nums", modules=files)
    tables = {"tables.py": "def fill(block):\n    block.values = 1\n"}
    code = """import nums
nums.zeros(1, dtype="f").mask, nums.zeros(1).values, nums.zeros(1).unique()
nums.zeros(1, kind="f"), nums.hook(1, other=2)
"""
    found = symbols(code, "tables", tables, requires=["nums"])
    assert found - {None} == {"Array.values", "Array.unique", "zeros.kind"}


def test_overloads_that_disagree_on_a_default_say_nothing_of_the_result(symbols):
    stub = """
from typing import Literal, overload
class Grid: ...
@overload
def split(*, squeeze: Literal[False] = ...) -> Grid: ...
@overload
def split(*, squeeze: Literal[True] = ...) -> Grid | str: ...
@overload
def tile(*, squeeze: Literal[False] = ...) -> Grid: ...
@overload
def tile(*, squeeze: Literal[True]) -> Grid | str: ...
"""
    files = {"acme/__init__.pyi": stub, "acme/__init__.py": ""}
    assert symbols("acme.split().upper(), acme.tile().lower()", files=files) == {"Grid.lower"}


def test_numpys_functions_may_give_the_class_of_their_argument(symbols, index):
    stub = """
from typing import Protocol
from ._core.fromnumeric import cumsum as cumsum
class ndarray:
    def __array__(self) -> ndarray: ...
    def __add__(self, other: ArrayLike) -> ndarray: ...
class Other:
    def diff(self): ...
    def plot(self): ...
    def push(self): ...
class ArrayLike(Protocol):
    def __array__(self) -> ndarray: ...
"""
    files = {"numpy/__init__.pyi": stub, "numpy/__init__.py": "", "numpy/_core/__init__.py": ""}
    files["numpy/_core/fromnumeric.pyi"] = "import numpy\ndef cumsum(a) -> numpy.ndarray: ...\n"
    index.add_established("numpy", modules=files)
    tables = {"tables.py": "class Series:\n    def __array__(self): ...\n"}
    code = """import numpy
array, series = numpy.ndarray(), tables.Series()
mixed, plain = array + series, array + array
mixed.diff(), numpy.cumsum(series).plot(), plain.push()
"""
    assert symbols(code, "tables", tables, requires=["numpy"]) - {None} == {"ndarray.push"}


def test_a_column_is_a_series_or_a_frame(symbols):
    files = {
        "pandas/__init__.py": "from pandas.core.frame import DataFrame",
        "pandas/core/__init__.py": "",
        "pandas/core/generic.py": "class NDFrame:\n    def __getattr__(self, name): ...\n",
        "pandas/core/frame.py": """from pandas.core.generic import NDFrame
class Strings:
    def strip(self): ...
class Series(NDFrame):
    str = CachedAccessor("str", Strings)
    def unique(self): ...
    def sort(self): ...
class DataFrame(NDFrame):
    def __getitem__(self, key):
        return take(self, key)
    def pipe(self, **options): ...
    def sort(self, by): ...
""",
    }
    code = """column = pandas.DataFrame()["a"]
column.unique(), column.label, column.sort(), column.sort(by=1)
column.distinct(), column.sort(reverse=1), column.str.strip(), column.str.trim()
"""
    found = symbols(code, "pandas", files)
    assert {each.rpartition(".")[2] for each in found} == {"distinct", "reverse", "trim"}


@pytest.mark.parametrize("text", [MODELS, API, CHECKS], ids=["models", "api", "checks"])
def test_hints_are_valid_python_whatever_the_line_ends_and_the_encoding(text):
    plain = with_hints("acme/a.py", text.encode())
    head = "# coding: latin-1\n# \xe9".encode("latin-1")
    saved = with_hints("acme/a.py", (head + text.encode()).replace(b"\n", b"\r\n"))
    assert plain != text.encode()
    assert saved.replace(b"\r\n", b"\n") == head + plain
    compile(saved, "a.py", "exec")
    assert with_keywords_restored(plain.decode()).count("**kwargs") == text.count("**kwargs")

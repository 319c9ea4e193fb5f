"""The cache of readings and the second process change nothing but the time."""

import inspect
import json
import os
import sys
import threading
import time
from pathlib import Path

import pytest

from slopguard.collect import memory, parallel
from slopguard.collect.memory import pack, unpack
from slopguard.collect.scanning import take_inventory
from slopguard.core.model import (
    ImportStatement,
    Include,
    Level,
    Location,
    LockedFile,
    Problem,
    Reading,
    Requirement,
)
from slopguard.core.settings import Settings
from slopguard.readers import formats
from slopguard.store.cache import Cache
from slopguard.store.disk import cache_dir
from tests.collect.tree.layout import inventory, names, repository, write
from tests.support.commands import git

forks = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)

MODULE = """\
import os, zz_mod{0}
from zz_shop import part0
try:
    import zz_optional  # slopguard: ignore
except ImportError:
    import json
"""
TREE = {
    "pyproject.toml": '[project]\nname = "shop"\ndependencies = ["zz-declared[x]>=1; os_name"]\n',
    "requirements.txt": "-r more.in\n--extra-index-url https://other.test/simple\nzz-a\n???\n",
    "more.in": "zz-b==1.0\n",
    "uv.lock": 'version = 1\n[[package]]\nname = "zz-locked"\nversion = "1"\n'
    'source = { registry = "https://other.test/simple" }\n',
    "dev-requirements.txt": "".join(f"zz-dev{n}\n" for n in range(60)) + "pillow\n",
    "pictures.py": "from PIL import Image\nimport zz_helper\n",
    "zz_helper/__init__.py": "",
    "README.md": "```sh\npip install zz-documented\n```\n",
    ".gitignore": "hidden.py\n",
    "zz_shop/__init__.py": "",
    "zz_shop/part0/hidden.py": "import zz_hidden\n",
    "zz_shop/part0/tool": "plain text\n",
    "build/lib.py": "import zz_built\n",
    **{f"zz_shop/part{n % 60}/m{n}.py": MODULE.format(n) for n in range(240)},
}


def remembered(*paths, **settings):
    time.sleep(0.03)  # Longer than a tick of the clock that stamps files.
    return take_inventory(paths, Settings(**settings), remember=True)


@pytest.fixture
def tree(monkeypatch):
    monkeypatch.setattr(memory, "SETTLING_NS", 20_000_000)
    repository(TREE)
    if not os.stat(".").st_mtime_ns % 10**9:
        pytest.skip("this file system counts whole seconds")


@pytest.fixture
def read(monkeypatch):
    """The paths that this process hands to the readers."""
    paths, real = [], formats.read

    def noting(path, data, **options):
        paths.append(path)
        return real(path, data, **options)

    monkeypatch.setattr(formats, "read", noting)
    return paths


def test_a_second_scan_reads_and_lists_nothing_and_finds_the_same(tree, read, monkeypatch):
    expected = inventory()
    assert remembered() == expected
    read.clear()
    monkeypatch.setattr(os, "scandir", None)
    assert remembered() == expected
    assert read == []
    assert {"zz-mod239", "zz-b", "zz-documented"} <= names(expected)


def rewrite_unnoticeably():
    before = os.stat("zz_shop/part1/m1.py")
    write({"zz_shop/part1/m1.py": MODULE.format(1).replace("zz_mod1", "zz_new1")})
    os.utime("zz_shop/part1/m1.py", ns=(before.st_atime_ns, before.st_mtime_ns))


def add_unnoticeably():
    before = os.stat("zz_shop/part2")
    write({"zz_shop/part2/new.py": "import zz_added\n"})
    os.utime("zz_shop/part2", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (rewrite_unnoticeably, "zz-new1"),
        (add_unnoticeably, "zz-added"),
        (lambda: write({"more.in": "zz-c==1.0\n"}), "zz-c"),
        (lambda: write({".gitignore": "other.py\n"}), "zz-hidden"),
        (lambda: write({"zz_shop/part0/tool": "#!/usr/bin/python\nimport zz_tool\n"}), "zz-tool"),
        (lambda: write({"build/__init__.py": ""}), "zz-built"),
        (lambda: os.rename("zz_shop", "moved"), "zz-shop"),
        (lambda: os.rename("zz_helper", "moved"), "zz-helper"),
    ],
)
def test_the_cache_hides_no_change(tree, change, name):
    write({"pyproject.toml": ""})
    assert name not in names(remembered())
    change()
    assert name in names(found := remembered())
    assert found == inventory()


SIBLING = '[project]\nname = "zz-sibling"\n'


def ignored_but_tracked():
    write({"zz_shop/part3/pyproject.toml": SIBLING, ".gitignore": "part3/\n"})
    os.remove(".git/HEAD")
    git("init", "-q")
    git("add", "--force", "zz_shop/part3")


@pytest.mark.parametrize(
    "change",
    [
        lambda: write({"zz_shop/part3/pyproject.toml": SIBLING}),
        lambda: write({"zz_shop/part3/deep/er/pyproject.toml": SIBLING}),
        lambda: write({"zz_shop/part3/deep/new/pyproject.toml": SIBLING}),
        lambda: os.rename(".tox/moved", "zz_shop/part3/deep/moved"),
        lambda: write({"zz_shop/part4/.gitignore": ""}),
        ignored_but_tracked,
    ],
)
def test_a_remembered_search_for_manifests_hides_no_change(tree, change, monkeypatch):
    hidden = ("zz_shop/part4/pyproject.toml", ".tox/moved/pyproject.toml")
    write(dict.fromkeys(hidden, SIBLING) | {"zz_shop/part4/.gitignore": "*.toml\n"})
    write({"zz_shop/part3/deep/er/notes.css": ""})
    assert remembered("more.in").own == {"shop"}
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", None)
        assert remembered("more.in").own == {"shop"}
    change()
    assert remembered("more.in").own == remembered("more.in").own == {"shop", "zz-sibling"}


def test_what_one_scan_excluded_the_next_finds(tree):
    assert "zz-mod3" not in names(remembered(exclude=("part3/",)))
    assert remembered() == inventory()


def test_paths_are_shown_from_the_working_folder(tree, monkeypatch):
    remembered()
    monkeypatch.chdir("zz_shop/part0")
    paths = {each.location.path for each in remembered("../..").mentions}
    assert {"m0.py", "../part1/m1.py", "../../more.in"} <= paths


def test_a_file_written_a_moment_ago_is_not_trusted():
    repository(TREE)
    for name in TREE:
        os.utime(name, (1e9, 1e9))
    assert memory.signature("build/lib.py", os.stat("build/lib.py")) is None


def test_other_readers_start_afresh(tree, read, monkeypatch):
    remembered()
    read.clear()
    monkeypatch.setattr(memory, "_reader_version", lambda: b"another")
    remembered()
    assert len(read) > 240


@pytest.mark.parametrize(
    "damage",
    [
        lambda entries: b"{",
        lambda entries: b"[]",
        lambda entries: json.dumps(dict.fromkeys(entries, 1)).encode(),
        lambda entries: json.dumps({k: [v[0], "[1]"] for k, v in entries.items()}).encode(),
        lambda entries: json.dumps({k: [v[0], [1]] for k, v in entries.items()}).encode(),
    ],
)
def test_a_row_of_the_wrong_shape_is_a_miss(tree, monkeypatch, damage):
    put = Cache.put

    def damaging(self, rows):
        for scope, key, entry in rows:
            head, _, body = entry.value.partition(b"\n")
            put(self, [(scope, key, entry._replace(value=head + b"\n" + damage(json.loads(body))))])

    monkeypatch.setattr(Cache, "put", damaging)
    remembered()
    assert remembered() == inventory()


def test_a_password_is_not_stored(tree):
    write({"more.in": "--index-url https://me:hunter2@other.test/simple\nzz-b\n"})
    remembered()
    stored = (cache_dir() / "cache.db").read_bytes()
    assert b"zz_mod7" in stored
    assert b"hunter2" not in stored


def test_packing_keeps_every_field():
    at = Location("a/b.ipynb", 2, 3, "lock", 4, "t\u00e9\ud800\n", 5)
    samples = {
        "location": at,
        "path": at.path,
        "level": Level.WARN,
        "ignores": frozenset({"a", "b"}),
        "uses": (),
        "use": None,
    }

    def filled(kind, **given):
        def value(field):
            return ("x", "y") if isinstance(field.default, tuple) else field.name

        known = samples | given
        fields = inspect.signature(kind).parameters.values()
        return kind(**{f.name: known.get(f.name, value(f)) for f in fields})

    reference = filled(Requirement, files=(LockedFile("x.whl", "aa"),))
    reading = filled(
        Reading,
        mentions=(reference,),
        workspace_sources=(reference,),
        imports=(filled(ImportStatement),),
        problems=(filled(Problem),),
        includes=(filled(Include),),
    )
    again = unpack(pack(reading), at.path)
    assert again == reading
    assert again.mentions[0].marker == "marker"
    assert again.problems[0].level is Level.WARN


@pytest.fixture
def children(monkeypatch):
    """Lets this process fork, whatever threads the test runner has, and notes the children."""
    started, fork = [], os.fork

    def noting():
        if child := fork():
            started.append(child)
            time.sleep(0.05)  # So that the child gets a share.
        return child

    monkeypatch.setattr(os, "fork", noting)
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.setattr("gc.freeze", lambda: None)
    yield started
    assert not any(Path(f"/proc/{child}").exists() for child in started)


@forks
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestSecondProcess:
    def test_it_finds_the_same_and_fills_the_cache(self, tree, read, children):
        expected = inventory()
        read.clear()
        with parallel.allowed():
            assert remembered() == expected
        assert len(children) == 1
        assert len(read) < 240
        assert "zz-locked" in names(expected)
        assert remembered() == expected

    @pytest.mark.parametrize("fault", [lambda: os._exit(9), lambda: 1 / 0])
    def test_what_it_fails_to_read_is_read_again(self, tree, children, monkeypatch, fault):
        expected, parent, real = inventory(), os.getpid(), formats.read

        def failing(*arguments, **options):
            return real(*arguments, **options) if os.getpid() == parent else fault()

        monkeypatch.setattr(formats, "read", failing)
        with parallel.allowed():
            assert inventory() == expected
        assert children

    def test_a_refused_fork_is_no_error(self, tree, children, monkeypatch):
        def refuse():
            raise BlockingIOError

        monkeypatch.setattr(os, "fork", refuse)
        with parallel.allowed():
            found = inventory()
        assert found == inventory()

    def test_an_interrupt_ends_it(self, children):
        def interrupt(item):
            raise KeyboardInterrupt

        with parallel.allowed(), pytest.raises(KeyboardInterrupt):
            list(parallel.share(range(500), interrupt, lambda item: time.sleep(60)))
        assert children

    def test_there_is_none_for_the_api_or_beside_threads(self, tree, children, monkeypatch):
        inventory()
        monkeypatch.setattr(threading, "active_count", lambda: 2)
        with parallel.allowed():
            inventory()
        assert children == []


def test_the_command_reports_the_same_first_and_cached(run):
    repository(TREE)
    time.sleep(memory.SETTLING_NS / 1e9)
    first, second = (run("scan", "--offline", "--format", "json") for _ in range(2))
    assert first.package("zz-mod239")
    assert (first.code, first.out, first.err) == (second.code, second.out, second.err)
    assert b"zz_mod239" in (cache_dir() / "cache.db").read_bytes()


@pytest.mark.parametrize(
    "text",
    [
        "import os, zz_late\n",
        "import zz_shop.part0 as part; import zz_late\n",
        "import zz_shop \\\n  , zz_late\n",
        "from . import part0\nif part0: from zz_late import name\n",
        "from zz_shop import part0\n__import__('zz_late')\n",
        "from zz_shop import part0\nimport zz_late",
    ],
)
def test_own_imports_are_skipped_and_hide_no_other(text):
    reading = formats.read("a.py", text.encode(), skips={"os", "zz_shop"}.__contains__)
    assert [each.module for each in reading.imports] == ["zz_late"]

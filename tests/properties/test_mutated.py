"""The readers on valid texts that were damaged at random."""

import ast
import contextlib
import sys
import warnings
from pathlib import Path

import pytest
from pathspec import GitIgnoreSpec
from pip._internal.req import req_file
from pip._internal.req.constructors import install_req_from_editable, parse_req_from_line

from slopguard.collect.gitignore import Patterns
from slopguard.core.errors import UsageError
from slopguard.core.model import Level, normalise
from slopguard.readers.formats import FORMATS, read
from slopguard.store.config import deny_lists
from slopguard.store.config.loading import load_settings
from tests.properties.fuzzing import SCALE, chance_for, mutants
from tests.properties.seeds import PYTHON, REQUIREMENTS, SEEDS, SETTINGS
from tests.properties.test_generated import assert_agrees_with_ast


def test_every_format_has_a_seed_that_yields_something():
    assert set(FORMATS) <= set(SEEDS)
    for name, (path, text) in SEEDS.items():
        found = read(path, text.encode(), format=name if name in FORMATS else None)
        assert found.mentions or found.imports or found.unchecked, path


@pytest.mark.parametrize("name", SEEDS)
def test_no_reader_crashes_or_points_outside_the_text(name):
    path, seed = SEEDS[name]
    for text in mutants(name, [seed], 30):
        found = read(path, text.encode(), format=name if name in FORMATS else None, deep=True)
        last = text.count("\n") + text.count("\r") + 1
        for at in (each.location for each in (*found.mentions, *found.imports, *found.includes)):
            assert at.line >= 1 and 1 <= at.column <= len(at.text) + 1, text
            assert at.cell or at.line <= last, text


def test_settings_load_or_are_refused():
    own = "".join(line for line in SETTINGS.splitlines(True) if "index-url" not in line)
    for text in mutants("settings", [own], 150):
        Path("slopguard.toml").write_bytes(text.encode())
        with contextlib.suppress(UsageError):
            assert load_settings().index_url != "", text


def test_every_line_of_a_deny_list_is_an_entry_or_a_problem():
    for text in mutants("deny", ["foo >=1, <2 # a\nbar\n"], 300):
        lines = text.replace("\r", "\n").split("\n")
        count = sum(bool(line.lstrip("\ufeff").partition("#")[0].strip()) for line in lines)
        assert sum(map(len, deny_lists.parse(text, "a"))) == count, text


def test_ignore_patterns_mean_what_they_do_to_pathspec():
    chance, matches = chance_for("ignore"), 0
    for _ in range(300 * SCALE):
        line = "a" + "".join(chance.choices([*"ab.*?/", "*", "[ab]", "**/", "\\*"], k=4))
        line = chance.choice(["*", "", "**/"]) + line
        if line.count("*") <= 4:
            ours, theirs = Patterns(Path("/r"), [line]), GitIgnoreSpec.from_lines([line])
            for _ in range(20):
                path = "a" + "".join(chance.choices("aab./*", k=chance.randrange(7))) + "b"
                matches += (expected := theirs.match_file(path))
                assert bool(ours.decide(f"/r/{path}", False)) == expected, (line, path)
    assert matches > 20


def wanted_by_pip(data):
    """The names that pip would look for on an index, and the files that it would include."""
    names, includes = set(), set()
    parse_line = req_file.get_line_parser(None)
    for _, line in req_file.preprocess(req_file._decode_req_file(data, "")):
        argument, options = parse_line(line)
        if argument:
            parts = parse_req_from_line(argument, None)
            if parts.requirement and not parts.link and not parts.requirement.url:
                names.add(normalise(parts.requirement.name))
        elif options.editables:
            install_req_from_editable(options.editables[0])
        else:
            includes.update((options.requirements or options.constraints or [])[:1])
    return names, includes


def test_whatever_pip_would_install_is_seen_or_unverified():
    lines = REQUIREMENTS.replace("\\\n", "").splitlines(True)[:-2]
    seeds = [*lines, "foo\nbar\n", "# coding: latin-1\nfoo\n", "foo \\\n # a\nbar (>1)\n", "-c a\n"]
    pieces = ["-r", "-e ", " --pre ", " -c", "--requirem=", ".zip", ".whl", "git+", "file:", "foo"]
    pieces += ["# coding: utf-7\n", "+AAo-", "coding=utf-16 ", "http", "===", "${A}", " #", "; "]
    compared = 0
    for text in mutants("pip", seeds, 700, pieces):
        data = text.encode()
        found = read("requirements.txt", data)
        try:
            with warnings.catch_warnings(action="ignore"):
                names, includes = wanted_by_pip(data)
        except (Exception, SystemExit):  # pip stops at a line, and installs nothing.
            continue
        if not any(problem.level is Level.UNVERIFIED for problem in found.problems):
            compared += bool(names)
            assert names <= {each.name for each in found.mentions if not each.url}, ascii(text)
            assert includes <= {each.target for each in found.includes}, ascii(text)
    assert compared > 50


NEW_STRINGS = [
    """x = f"{a["import no"]} {b!r:{c["}"]}>{d}}"; import a\nimport b\n""",
    """x = f'{a # '\n}' f"{f"{f'{1}"'}"}"\nimport a\ny = rf'\\{"'"}'; import b\n""",
    """x = f'''{'''\nimport no\n'''}\\N{DASH}{a:'<3}{(lambda: "{")}'''\nfrom a import b\n""",
]


def test_imports_agree_with_ast():
    seeds = [PYTHON.replace("import_module", "other"), "import a\nx = f'{a:#x}'; import b # c\n"]
    seeds += ["if x: from a.b import c as d, e; import f\nclass A: import g\n"]
    seeds += ["from a import (b # c\n as # d\n e, f)\n"]
    seeds += NEW_STRINGS * 2 if sys.version_info >= (3, 12) else []
    pieces = ["import z", "from y ", "\nimport x\n", ";", "f'", 'f"', "'''", "{", "}", "\\\n", "r"]
    compared = 0
    for text in mutants("ast", seeds, 1000, pieces):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text.encode())
        except (SyntaxError, ValueError):
            continue
        compared += 1
        assert_agrees_with_ast(text.encode(), tree)
    assert compared > 50

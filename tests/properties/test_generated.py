"""The readers against the parsers that they stand in for."""

import ast
import sysconfig
import warnings
from pathlib import Path

from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from pip._internal.exceptions import InstallationError
from pip._internal.req import req_file
from pip._internal.req.constructors import parse_req_from_line

from slopguard.core.model import Level, normalise
from slopguard.readers.formats import read
from tests.properties.fuzzing import SCALE, SEED


def seeded(test):
    chosen = settings(max_examples=100 * SCALE, database=None, deadline=None, print_blob=True)
    return seed(SEED)(chosen(test))


def joined(*choices):
    return st.tuples(*map(st.sampled_from, choices)).map("".join)


def soup(pieces, size):
    return st.lists(st.sampled_from(pieces), max_size=size).map("".join)


REQUIREMENT = joined(
    ["foo", "Foo_Bar.2", "a", "x-"],
    ["", "[a]", " [b, a]", "[]"],
    ["", "==1.0", " >= 1.0rc1, <2", "~=1", "~=1.2.post1", "==1.*", ">1.*", "(!=1+cpu)", "==1,"],
    ["", ";", "; os_name == 'nt'", ' ;python_version<"3" or extra=="a"', "; os_name"],
)
LINE = st.one_of(
    REQUIREMENT,
    joined(
        ["foo==1", "f\\\noo"],
        [" ", " \\\n  "],
        ["--hash=sha256:aa", "--has sha512:b", "-C a=b", "-i x"],
    ),
    st.sampled_from(
        ["", "# no", " # no \\", "--pre", "--only-final :all:", "--no-require-h", "--i x"]
    ),
)
ENDING = st.sampled_from(["\n", "\r\n", "\r", "\f", "\x85", " # no\n", "\t#\x1c", " \\\n\n"])


def as_pip_reads(data):
    parse_line = req_file.get_line_parser(None)
    for _, line in req_file.preprocess(req_file._decode_req_file(data, "")):
        try:
            argument, _ = parse_line(line)
            if argument:
                yield parse_req_from_line(argument, None).requirement
        except (InstallationError, req_file.OptionParsingError):
            yield None


@seeded
@given(st.lists(st.tuples(LINE, ENDING), max_size=4), st.sampled_from(["utf-8", "utf-16"]))
def test_requirements_agree_with_pip(lines, encoding):
    data = "".join(line + ending for line, ending in lines).encode(encoding)
    expected = list(as_pip_reads(data))
    found = read("requirements.txt", data)
    ours = [(r.name, SpecifierSet(r.specifier), set(r.extras)) for r in found.mentions]
    theirs = [(normalise(r.name), SpecifierSet(str(r.specifier)), r.extras) for r in expected if r]
    assert sum(p.level is Level.UNVERIFIED for p in found.problems) == expected.count(None)
    assert all(each in ours for each in theirs) if None in expected else ours == theirs


def assert_agrees_with_ast(data, tree):
    expected = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            expected += [(alias.name, ()) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            expected.append((node.module, tuple(alias.name for alias in node.names)))
    found = read("a.py", data)
    assert sorted((each.module, each.names) for each in found.imports) == sorted(expected), data
    assert all(problem.level is Level.WARN for problem in found.problems), data


STATEMENT = st.one_of(
    joined(["import"], [" ", "\t", " \\\n "], ["a", "a . b", "important as c, d", "from_"]),
    joined(
        ["from"],
        [" a.b ", " . ", ".a ", "\\\n morf\\\n ", " a_from "],
        ["import"],
        [" x", "*", "(x as y, # z)\n w,)"],
    ),
    st.tuples(
        st.sampled_from(["", "r", "f", "rb"]),
        st.sampled_from(["'", '"', "'''", '"""']),
        soup(
            ["\nimport no\n", "; import no", "#", "\\\\", "\\'", '\\"', "'", "{x}", "{{", "\\\n"], 3
        ),
    ).map(lambda parts: parts[0] + parts[1] + parts[2] + parts[1]),
)
SEPARATOR = st.sampled_from(["\n", "; ", "\r\n", "\nif x: ", " # ''' ; import no \\\n", "\n\f"])


@seeded
@given(st.lists(st.tuples(STATEMENT, SEPARATOR), max_size=5))
def test_imports_agree_with_ast(statements):
    data = ("".join(text + separator for text, separator in statements) + "pass").encode()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(data)
    except SyntaxError:
        assume(False)
    assert_agrees_with_ast(data, tree)


def test_imports_agree_with_ast_on_the_standard_library():
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:: 1 if SCALE > 1 else 5]
    assert paths
    for data in map(Path.read_bytes, paths):
        if b"import_module(" not in data and b"__import__(" not in data:  # These count as well.
            assert_agrees_with_ast(data, ast.parse(data))


@seeded
@given(
    soup(
        [
            *"\n\n\r\f \t\\'\"#[]{}(),;:=.@-\0\xa0",
            *(
                "import ",
                "from ",
                "a",
                "f'",
                '"""',
                "try:",
                "else:",
                "-e ",
                "${A}",
                "http://",
                "```",
            ),
            *("[project]\n", "dependencies = [", "[[project]]\n", "# slopguard: ignore["),
        ],
        20,
    ),
    st.sampled_from(["a.py", "requirements.txt", "pyproject.toml", "<stdin>"]),
)
def test_any_text_gives_positions_inside_it(text, path):
    found = read(path, b"\xef\xbb\xbf" + text.encode(), environ={"A": "value"})
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    places = [each.location for each in (*found.mentions, *found.imports, *found.includes)]
    for at in [*places, *(problem for problem in found.problems if problem.line)]:
        assert at.text == lines[at.line - 1]
        assert 1 <= at.column <= len(at.text) + 1

import pytest

from slopguard.core.model import Level
from slopguard.readers.formats import format_of, is_manifest, read


@pytest.mark.parametrize(
    ("format", "paths"),
    [
        (
            "requirements",
            "requirements.txt a/dev-Requirements.in a\\requirements\\b.txt constraints.txt",
        ),
        ("pyproject", "pyproject.toml a/b/pyproject.toml"),
        ("python", "a.py requirements/a.pyi requirements.py"),
        (None, "notes.txt MANIFEST.in requirements/README.txt freqs.txt a.pyc"),
    ],
)
def test_form_by_name(format, paths):
    assert {format_of(path) for path in paths.split()} == {format}
    assert is_manifest(format) == (format in ("requirements", "pyproject"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("foo\nbar==1.0\n", [("foo", 1), ("bar", 2)]),
        ("import-linter\n", [("import-linter", 1)]),
        ("x = 1\nimport foo\n", [("foo", 2)]),
        ("print('no imports')\n", []),
        ('[project]\ndependencies = ["foo"]', [("foo", 2)]),
        ('import foo\n"""\n[project]\n```\nbar\n```\n"""', [("foo", 1)]),
        (
            "Here's how:\n```python\nimport foo\n```\n```js\nimport x\n```\n```\nbar==1",
            [("bar", 9), ("foo", 3)],
        ),
    ],
)
def test_sniffing(text, expected):
    found = read("<stdin>", text.encode())
    assert found.problems == ()
    assert [(each.name, each.location.line) for each in found.mentions] + [
        (each.module, each.location.line) for each in found.imports
    ] == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"dependencies": ["foo"]}',
        "import x from 'y'",
        "\x89PNG\0",
    ],
)
def test_what_cannot_be_told_is_unverified(text):
    found = read("<stdin>", text.encode())
    assert [problem.level for problem in found.problems] == [Level.UNVERIFIED]
    assert found.mentions == found.imports == ()


def test_form_overrides_the_name():
    assert read("a.py", b"foo", format="requirements").mentions[0].name == "foo"

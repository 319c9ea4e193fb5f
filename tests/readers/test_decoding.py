"""A file gives the clean file's names, or is unverified with the cause."""

import locale

import pytest

from slopguard.core.model import Level
from slopguard.readers.formats import read

SAMPLES = {
    "requirements.txt": "# é\naa\n",
    "<stdin>": "# é\naa\n",
    "environment.yml": "# é\ndependencies:\n- pip:\n  - aa\n",
    "action.yml": "# é\nsteps:\n- run: pip install aa\n",
    "setup.py": '#\n#\n# é\nsetup(install_requires=["aa"])\n',
    "pyproject.toml": '# é\n[project]\ndependencies = ["aa"]\n',
    ".mcp.json": '{"é": {"command": "uvx", "args": ["aa"]}}',
    "setup.cfg": "# é\n[options]\ninstall_requires = aa\n",
    "install.ps1": "# é\npip install aa\n",
    "README.md": "é\n\n```sh\npip install aa\n```\n",
}
READABLE = {
    "utf-8-sig": set(SAMPLES),
    "utf-16": {"requirements.txt", "<stdin>", "environment.yml", "action.yml"},
    "utf-16-le": set(),
    "utf-32": set(),
    "cp1252": {"install.ps1", "README.md"},
}
if locale.getencoding() == "cp1252":
    READABLE["cp1252"] |= {"requirements.txt", "<stdin>"}


@pytest.mark.parametrize("encoding", READABLE)
@pytest.mark.parametrize("path", SAMPLES)
def test_a_file_is_read_or_refused(path, encoding):
    found = read(path, SAMPLES[path].encode(encoding))
    if path in READABLE[encoding]:
        assert ([each.name for each in found.mentions], found.problems) == (["aa"], ())
    else:
        (problem,) = found.problems
        assert problem.level is Level.UNVERIFIED
        assert problem.message.endswith("save it as UTF-8")


def test_the_line_of_a_bad_byte_is_named():
    (problem,) = read("pyproject.toml", b"[project]\n# \xe9\n").problems
    assert "line 2 is not valid UTF-8" in problem.message


def test_a_requirements_file_is_utf_8_before_it_is_in_the_locales_encoding(run):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ("check", "-", "--offline", "--format=json")
    read = run(*arguments, stdin="# Łódź\nflask\n", env=ascii_locale)
    assert [each["name"] for each in read.json["packages"]] == ["flask"]
    refused = run(*arguments, stdin=b"# \x81\nflask\n", env=ascii_locale)
    assert "locale" in refused.json["problems"][0]["message"]

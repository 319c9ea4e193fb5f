# ruff: noqa: E501
import pytest

from slopguard.core.model import Level
from slopguard.readers.formats import read
from tests.readers.test_documents import modules, names

COMMANDS = [
    ("tox.ini", "[testenv]\ncommands_pre = - pip install aa\ncommands =\n  py3{11,12}: - {envpython} -m pip install --only-binary :all: \\\n    bb {posargs:no}\n  pytest no\n", "aa bb"),
    ("tox.toml", '[env.a]\ncommands = [["pip", "install", "aa", {replace = "posargs"}], ["pytest", "no"]]', "aa"),
    ("pyproject.toml", '[tool.hatch.envs.a]\ndescription = "pip install no"\nscripts.b = ["- pip install aa {args}"]\n[tool.pdm.scripts]\nc = {cmd = ["uvx", "bb"], help = "pip install no"}\n[tool.cibuildwheel.linux]\nbefore-build = "pip install cc"', "aa bb cc"),
    (".mcp.json", '{"a": {"command": "C:\\\\A B\\\\UVX.EXE", "args": ["aa"]}}', "aa"),
    (".mcp.json", '{"a": {"command": "Pipx", "args": ["run", "aa"]}}', "aa"),
    ("pyproject.toml", '[tool.rye]\ndev-dependencies = ["aa"]', "aa"),
    ("action.yml", "{% if x %}\n- run: >\n    pip install\n    aa\n  name: no", "aa"),
    (".mcp.json", '{"a": {"command": " uvx ", "args": [" aa"]}}', "aa"),
    ("a.bat", "Pip install aa", "aa"),
    ("Dockerfile", 'ARG A="aa bb"\nENV C=cc D=no\nRUN pip install $A \\\n "${C}" $E', "aa bb cc"),
    ("hatch.toml", '[envs.a]\npost-install-commands = ["pip install aa"]', "aa"),
    ("a.sh", "pip\u00a0install\u00a0aa", "aa"),
    ("compose.yaml", 'services:\n  a:\n    command: sh -c "pip install aa && no"', "aa"),
    ("Taskfile.yml", "tasks:\n  a:\n    cmds:\n    - pip install aa {{.X}}", "aa"),
    ("noxfile.py", 'session.install("aa", "-e", ".", *more, log="no")', "aa"),
    ("noxfile.py", 'session.run("pip", "install", "aa")\nsession.run("pytest", "no")', "aa"),
    ("-", "```bash\ncat > requirements.txt <<'EOF'\naa\nEOF\necho \"bb>=1\" >> requirements.txt\necho no > notes.txt\n```", "aa bb"),
    ("-", '```toml\ndependencies = [\n  "aa>=1",\n]\n```', "aa"),
    ("-", "```diff\n--- a/x\n+++ b/x\n-no==1\n+aa==1\n```", "aa"),
]  # fmt: skip


@pytest.mark.parametrize(("path", "text", "expected"), COMMANDS)
def test_names_are_found_where_they_stand(path, text, expected):
    assert names(path, text) == expected


IMPORT = "```python\nimport aa\n```\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Use the aa.py library:\n{IMPORT}", "aa"),
        (f"**aa.py**\n{IMPORT}", "aa"),
        ("```python\n# aa.py\nimport aa\n```", "aa"),
        (f"Install aa.py first:\n```bash\nls\n```\nThen:\n{IMPORT}", "aa"),
        (f"{IMPORT}Do not call your file aa.py.", "aa"),
        ('```sh\npython -c "import aa"\npython - <<E\nimport bb\nE\n```', "aa bb"),
        (f"**aa.py**\n```python\nx = 1\n```\nNow use aa.py:\n{IMPORT}", ""),
        ("```diff\n-import no\n+import aa\n```", "aa"),
        (f"**aa/main.py**\n{IMPORT}", ""),
        (f"```sh\ncat > aa.py <<E\nimport bb\nE\n```\n{IMPORT}", "bb"),
    ],
)
def test_an_answer_defines_a_module_only_by_giving_its_file(text, expected):
    assert modules("-", text) == expected


def test_a_malformed_requirement_in_a_script_warns_and_is_checked():
    found = read("a.sh", b"pip install aa=1.0 bb==$V $MORE")
    assert [each.name for each in found.mentions] == ["aa", "bb"]
    assert [(each.level, each.column) for each in found.problems] == [(Level.WARN, 15)]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements.txt", "{% if c.x == 'y' -%}\naa\n{%- endif %}\nbb=={{ c.v }}\nno-{{ c.n }}\n-r {{ c.n }}.txt"),
        ("pyproject.toml", '[project]\nname = "{{ c["n"] }}"\nx = {{ c.x }}\ndependencies = [\n{% if c.x %}"aa",{% endif %}\n"{{ c.n }}",\n"bb"]'),
        ("setup.py", 'setup(\n{%- if c.x %}\ninstall_requires=["aa", "bb"],\n{%- endif %}\n)'),
        ("setup.cfg", "[options]\ninstall_requires =\n  aa\n{% if c.x %}\n  bb\n{% endif %}"),
        ("environment.yml", "dependencies:\n{% if c.x %}\n- pip:\n  - aa\n{% endif %}\n  - bb"),
    ],
)  # fmt: skip
def test_a_template_warns_once_and_its_plain_entries_are_checked(path, text):
    found = read(path, text.encode())
    assert [each.level for each in found.problems] == [Level.WARN]
    assert [each.name for each in found.mentions] == ["aa", "bb"]
    for each in found.mentions:
        assert text.split("\n")[each.location.line - 1][each.location.column - 1 :][:2] == each.name


@pytest.mark.parametrize("text", ["aa=1  # {{ x }}", "{{ x }}\naa=1"])
def test_a_tag_excuses_no_other_fault(text):
    assert Level.UNVERIFIED in {
        each.level for each in read("requirements.txt", text.encode()).problems
    }

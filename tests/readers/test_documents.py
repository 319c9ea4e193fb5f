# ruff: noqa: E501
import json

import pytest

from slopguard.readers.formats import format_of, read


def names(path, text):
    """Each name must also stand where its location says."""
    found = read(path, text.encode())
    assert found.problems == ()
    for each in found.mentions:
        at = each.location
        assert at.text[at.column - 1 :][: at.length].lower().replace("_", "-") == each.name
        assert at.cell or text.splitlines()[at.line - 1] == at.text
    return " ".join(sorted(each.name for each in found.mentions))


def modules(path, text):
    return " ".join(each.module for each in read(path, text.encode()).imports)


def notebook(*cells, language="python"):
    cells = [cell if isinstance(cell, tuple) else ("code", cell) for cell in cells]
    listed = [{"cell_type": kind, "source": text.splitlines(True)} for kind, text in cells]
    metadata = {"kernelspec": {"language": language}}
    return json.dumps({"cells": listed, "metadata": metadata, "nbformat": 4})


WORKFLOW = ".github/workflows/ci.yml"
COMMANDS = [
    ("a.sh", "#!/bin/sh\n# pip install no\necho pip install no\npip install aa \\\n  bb", "aa bb"),
    ("a.ps1", "py -m pip install aa `\n  bb $Other", "aa bb"),
    ("a.bat", "@echo off\r\nREM pip install no\r\npip install aa ^\r\n bb %X%", "aa bb"),
    ("Dockerfile", "FROM x\nRUN --mount=type=cache,target=/c pip install aa \\\n# c\n bb", "aa bb"),
    ("Containerfile", 'FROM x\nrun ["pip", "install", "aa>=1"]\nLABEL a="pip install no"', "aa"),
    ("a.dockerfile", "RUN <<EOF\npip install aa\nEOF\nRUN bash <<'E'\npip install bb\nE\n", "aa bb"),
    ("Dockerfile.dev", "COPY <<E /a\nRUN pip install no\nE\nRUN pip install aa", "aa"),
    ("Makefile", "T = aa \\\n bb\nx:\n\t@$(PIP) install $(T) $(U) \\\n\tcc\n", "aa bb cc"),
    ("Makefile", "P := .venv/bin/python\nx:\n\t-$(P) -m pip install aa $$X\n\t@echo pip install no", "aa"),
    (WORKFLOW, "steps:\n- name: pip install no\n  run: pip install aa ${{ matrix.x }}", "aa"),
    (WORKFLOW, "# é😀\nsteps:\n- run: >\n    pip install\n    aa\n- run: 'uvx bb'", "aa bb"),
    (WORKFLOW, "{% if x %}\nsteps:\n  - run: pip install aa {{ x }}\n{% endif %}", "aa"),
    ("action.yml", "runs:\n  steps:\n  - run: |\n      cd x\n      pipx install aa", "aa"),
    (".gitlab-ci.yml", "j:\n  before_script: [pip install aa]\n  script:\n  - !reference [a, b]", "aa"),
    ("azure-pipelines.yml", "steps:\n- script: pip install aa $(extra)", "aa"),
    (".circleci/config.yml", "steps:\n- run:\n    command: pip install aa << parameters.x >>", "aa"),
    (".travis.yml", "install:\n- pip install aa\nafter_deploy: pip install bb", "aa bb"),
    ("bitbucket-pipelines.yml", "step:\n  after-script:\n  - pip install aa", "aa"),
    ("appveyor.yml", "init:\n- ps: pip install aa\n- sh: pip install bb", "aa bb"),
    ("appveyor.yml", "before_test: [pip install aa]\non_success: [pip install bb]", "aa bb"),
    ("buildkite.yml", "steps:\n- label: pip install no\n  command: pip install aa", "aa"),
    (".woodpecker.yml", "steps:\n  a:\n    commands: [pip install aa]", "aa"),
    ("buildspec-test.yml", "phases:\n  build:\n    finally: [pip install aa]", "aa"),
    (".readthedocs.yaml", "build:\n  html: [pip install aa]\npost_checkout: [uvx bb]", "aa bb"),
    (".mcp.json", '{"mcpServers": {"a": {"args": ["aa", "--x"], "env": {}, "command": "uvx"}}}', "aa"),
    (".vscode/mcp.json", '{// c\n"a": {"command": "pipx", "args": ["run", "aa"]},}', "aa"),
    (".mcp.json", '{"a": {"command": "npx", "args": ["uvx-thing"]}}', ""),
    (".codex/config.toml", '[a]\ncommand = "uvx"\nargs = ["aa"]\n[b]\ncommand = "uvx"\nargs = ["bb"]', "aa bb"),
    ("a.py", 'subprocess.run([sys.executable, "-m", "pip", "install", "aa", x], check=True)', "aa"),
    ("a.py", 'subprocess.run("pip install".split() + ["aa"])', "aa"),
    ("a.py", 'subprocess.run([sys.executable, *"-m pip install aa".split(" ")])', "aa"),
    ("a.py", 'c = "pip install aa"\nsubprocess.run(c.split())', "aa"),
    ("a.py", """subprocess.run(shlex.split("pip install 'aa >=1'") + ["bb"])""", "aa bb"),
    ("a.py", """subprocess.run(shlex.split("sh -c 'pip install aa'"))""", "aa"),
    ("a.py", 'subprocess.run(f"pip install aa {x or y}".split())', "aa"),
    ("a.py", 'session.install(*"aa bb".split())', "aa bb"),
    ("a.py", 'subprocess.run(check=True, args=["pip", "install", "aa"])', "aa"),
    ("a.py", 'subprocess.run(["cat"], input="pip install aa")', ""),
    ("a.py", 'os.system("pip install aa")\nimage.pip_install("bb")', "aa bb"),
    ("a.py", 'PIP = [sys.executable, "-m", "pip"]\nsubprocess.run(PIP + ["install", "aa"])', "aa"),
    ("a.py", 'def f():\n    run(["pip", "install", *python_deps])\npython_deps=["aa"]', "aa"),
    ("a.py", 'python = "py" if nt else "python3"\nrun([python, "-m", "pip", "install", "aa"])', "aa"),
    ("a.py", 'c = ("pip install "\n     "aa")\nos.system(c)', "aa"),
    ("a.py", 'p = "no"\ndef f(p):\n    run(["pip", "install", p, "aa"])', "aa"),
    ("a.py", 'os.system(f"{sys.executable} -m pip install aa {x}")', "aa"),
    ("a.py", 'os.system("pip install aa %s" % x)\nos.system("pip install " + x)', "aa"),
    ("a.py", 'print("pip install no")\n# os.system("pip install no")\n"""\n!pip install no\n"""', ""),
    ("a.py", "if x:\n    !pip install aa\n%pip install -q bb\n# MAGIC %pip install cc", "aa bb cc"),
    ("README.md", "```console\n$ pip install aa\npip install no\n(v) $ uv add bb\n```", "aa bb"),
    ("README.md", "1. Do:\n\n   ```sh\n   pip install aa\n   ```\n> ```\n> pip install bb\n> ```", "aa bb"),
    ("AGENTS.md", "Run `pip install aa` or\n\n    pip install bb\n\n- pip install cc", "aa bb cc"),
    (".cursorrules", "`pip install your-package`, `pip install package_name`, `pip install <x>`", ""),
    ("README.md", "You can\npip install straight from here.\n\npip install the package", ""),
    ("README.md", "```js\n// pip install no\n```\n```toml\n[project\ndependencies = [\n```", ""),
    ("SKILL.md", '```json\n"a": {"command": "uvx", "args": ["aa"]}\n```', "aa"),
    ("README.md", "```dockerfile\nRUN pip install aa\n```\n```yaml\n- run: pip install bb\n```", "aa bb"),
    ("a.rst", "Use ``pip install aa``::\n\n  $ pip install bb\n\n.. code-block:: sh\n  :name: x\n\n  uv add cc", "aa bb cc"),
    ("<stdin>", "Sure!\npip install aa bb\nThen pip install the package.", "aa bb"),
    ("<stdin>", "Get it (pip install aa) or pip install bb, then run it.", "aa bb"),
    ("<stdin>", "```bash\npip\u00a0install \u201caa>=1\u201d \u2013upgrade bb", "aa bb"),
    ("<stdin>", "Put this in requirements.txt:\n```\naa\nbb\n```\nOutput:\n```\nHello\n```", "aa bb"),
    ("<stdin>", "With requirements.txt:\n```\npip install -r requirements.txt\n```", ""),
    ("<stdin>", '```toml\n[project]\ndependencies = ["aa"]\n```\n```text\nbb==1\n```', "aa bb"),
    ("<stdin>", '```python\n# pip install aa\nraise E("Use: pip install bb")\n```', "aa bb"),
    ("<stdin>", "It prints a clear pip install reminder for you.", ""),
    ("a.md", '```toml\n[project]\ndependencies = ["foo", "my-parser-plugin", "aa"]\n```', "aa"),
    ("a.md", "```py\n# !pip install aa\n# do not pip install no\nx = 1\n```", "aa"),
    ("<stdin>", "Here is the requirements.txt:\n\n    aa\n    bb\n\nEnjoy\nThen we are done.\nAsk me for more.\nI can add tests.", "aa bb"),
    ("<stdin>", "aa==1.0\npip install bb=2 3.11", "aa bb"),
    ("<stdin>", '[packages]\naa = "*"', "aa"),
    ("<stdin>", "name: x\ndependencies:\n- pip:\n  - aa", "aa"),
    ("a.rst", "::\n\n  \x1b[31mpip install aa\x1b[0m", "aa"),
    ("<stdin>", "```yaml\ndependencies:\n- pip:\n  - aa\n```\n**setup.py**\n```python\nsetup(install_requires=['bb'])\n```", "aa bb"),
    ("<stdin>", "FROM x\nRUN pip install aa", "aa"),
    ("<stdin>", "You could use a library for that.", ""),
    ("a.ipynb", notebook("%%bash\npip install aa", "%%writefile requirements.txt\nbb", "%pip install cc"), "aa bb cc"),
    ("a.ipynb", notebook("pip install aa", language="bash"), "aa"),
]  # fmt: skip


@pytest.mark.parametrize(("path", "text", "expected"), COMMANDS)
def test_names_and_their_places(path, text, expected):
    assert names(path, text) == expected


@pytest.mark.parametrize(("path", "text", "_"), COMMANDS)
def test_text_cut_off_anywhere_is_read_without_a_crash(path, text, _):
    for end in range(0, len(text), 3):
        assert all(each.location.line > 0 for each in read(path, text[:end].encode()).mentions)


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.md", "```python\nimport aa\n```\n```java\nimport java.util.List;\n```", "aa"),
        ("a.md", "We\nimport things\n\n    import aa\n\n```\nimport x from 'y'\n```", "aa"),
        ("a.rst", ">>> import aa\n\n.. code:: swift\n\n   import Foundation", "aa"),
        ("<stdin>", "```python\n# utils.py\n```\n```python\nimport utils, aa\n```", "aa"),
        ("<stdin>", "**app/models.py**\n```python\nimport app.models, aa\n```", "aa"),
        ("<stdin>", "```\nshop/\n└── cart.py\n```\n```py\nimport shop, cart, aa\n```", "aa"),
        ("a.ipynb", notebook("%%writefile u.py\nimport aa", "import u", "%%sql\nimport no"), "aa"),
        ("a.ipynb", notebook("import Flux", language="julia"), ""),
    ],
)
def test_imports(path, text, expected):
    assert modules(path, text) == expected


def test_only_documentation_excuses_an_import():
    text = b"```python\nimport aa\n```"
    assert read("README.md", text).imports[0].excuse == "the import is in an example"
    assert read("<stdin>", text).imports[0].excuse is None


def test_a_dockerfile_stage_sets_folder_and_index():
    text = b"""FROM x AS one
ENV PIP_INDEX_URL=https://own.test/simple
WORKDIR /app
RUN cd api && pip install aa -r r.txt
FROM y
RUN pip install bb
"""
    found = read("Dockerfile", text)
    assert [each.indexes for each in found.mentions] == [("https://own.test/simple",), ()]
    assert [(i.target, i.folder, i.optional) for i in found.includes] == [
        ("r.txt", "/app/api", True)
    ]


@pytest.mark.parametrize("comment", ["# slopguard: ignore", "<!-- slopguard: ignore -->"])
def test_ignore_comments(comment):
    found = read("a.md", f"`pip install aa` {comment}\n`pip install bb`".encode())
    assert [each.ignores for each in found.mentions] == [{"*"}, set()]


@pytest.mark.parametrize("text", ['{"cells": [', "[]", '{"cells": [3]}', "[" * 100_000])
def test_a_damaged_notebook_is_unverified(text):
    assert [each.level for each in read("a.ipynb", text.encode()).problems] == ["unverified"]


@pytest.mark.parametrize("path", ["a.yml", "a.json", "Dockerfile.dockerignore", "notes.txt"])
def test_other_files_are_not_picked_up(path):
    assert format_of(path) is None


def test_reports_name_the_cell_and_a_command_declares(run, index, tmp_path):
    index.add_established("odd-dist")
    cells = (("markdown", "# Title"), "!pip install odd-dist", "x = 1\nimport made_up_thing")
    (tmp_path / "a.ipynb").write_text(notebook(*cells))
    assert run("scan", "--format", "json").package("made-up-thing")["locations"] == [
        {"path": "a.ipynb", "cell": 3, "line": 2, "column": 8, "kind": "import"}
    ]
    assert "a.ipynb:cell 3:2:8" in run("scan").out


def test_a_requirements_file_is_followed_where_it_can_be_found(run, index, tmp_path):
    (tmp_path / "api").mkdir()
    (tmp_path / "api/deps.list").write_text("made-up-thing")
    (tmp_path / "a.sh").write_text("pip install -r /no/r.txt\ncd api && pip install -r deps.list")
    result = run("scan", "--format", "json")
    assert (result.rules("made-up-thing"), result.json["problems"]) == ({"not-found"}, [])

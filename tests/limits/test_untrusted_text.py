"""What scanned text cannot make slopguard do, through the real command."""

import base64
import json
import os
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from slopguard.report import REPORT_FORMATS
from tests.support.commands import git
from tests.support.server import Response

SECRET = "hunter2"
posix = pytest.mark.skipif(os.name == "nt", reason="needs symlinks and any character in a name")


@pytest.fixture(autouse=True)
def project(home, tmp_path, monkeypatch):
    git("init", "--quiet", "project")
    monkeypatch.chdir("project")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def asked(index):
    return {name for each in index.requests for name in re.findall(r"/simple/([^/]+)", each.path)}


def files_naming(url):
    """Each names one project, `in-...`, which proves that it was read."""
    wheel = f"{url}files/in_lock-1-py3-none-any.whl"
    return {
        "requirements.txt": f"-i {url}\n--extra-index-url {url}\n-f {url}\nin-requirements\n"
        f"-r {url}a.txt\n-c {url}b.txt\nlinked @ {wheel}\n-e git+{url}a.git#egg=cloned\n",
        "pyproject.toml": '[project]\nname = "own"\ndependencies = ["in-project"]\n'
        f'[[tool.uv.index]]\nurl = "{url}"\ndefault = true\n'
        f'[[tool.poetry.source]]\nname = "a"\nurl = "{url}"\n'
        f'[[tool.pdm.source]]\nname = "a"\nurl = "{url}"\n',
        "uv.lock": 'version = 1\n[[package]]\nname = "in-lock"\nversion = "1"\n'
        f'source = {{registry = "{url}"}}\nwheels = [{{url = "{wheel}"}}]\n',
        "Pipfile": f'[[source]]\nname = "a"\nurl = "{url}"\n[packages]\nin-pipfile = "*"\n',
        "install.sh": f"PIP_INDEX_URL={url} pip install in-script -r {url}c.txt\n",
        "a.py": "import in_lock.part\n",
        "uv.toml": f'index-url = "{url}"\n',
        "pip.conf": f"[global]\nindex-url = {url}\n",
        ".env": f"SLOPGUARD_INDEX_URL={url}\nHTTP_PROXY={url}\n",
        ".gitmodules": f'[submodule "a"]\n\tpath = a\n\turl = {url}a.git\n',
    }


NAMED = {"in-requirements", "in-project", "in-lock", "in-pipfile", "in-script"}


def test_no_host_that_a_file_names_is_contacted(index, make_index, run):
    other = make_index()
    write(files_naming(other.url))
    git("add", ".")
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},a")
    git("commit", "--quiet", "--message", "a")
    git("clone", "--quiet", "--bare", ".", "../remote.git")
    # The tests' own ban on git's other protocols would hide a fetch.
    env = {"GIT_ALLOW_PROTOCOL": None, "UV_NO_CONFIG": None, "PIP_CONFIG_FILE": None}
    remote = Path("../remote.git").resolve().as_uri()
    for command in (["scan", "--deep"], ["watch", remote]):
        result = run(*command, "--format", "json", env=env)
        assert {package["name"] for package in result.json["packages"]} >= NAMED, str(result)
        assert result.code in (1, 3)
    assert asked(index) >= NAMED
    assert other.connections == 0


@pytest.mark.parametrize(
    "setting",
    [
        *(f'{key}-url = "URL"' for key in ("index", "ranks", "malware", "webhook")),
        *(f'{key} = ["URL"]' for key in ("trusted-indexes", "deny-lists", "allowlists")),
    ],
)
def test_a_projects_settings_cannot_name_a_host(make_index, run, setting):
    other = make_index()
    write({"slopguard.toml": setting.replace("URL", other.url), "requirements.txt": "in-file"})
    result = run("scan")
    assert (result.code, other.connections) == (2, 0)
    assert "slopguard.toml:1" in result.err


def test_no_credential_is_sent_or_shown(make_index, run, home):
    index, other = make_index(default=True, password="index-password"), make_index()
    (home / ".netrc").write_text(f"default login me password {SECRET}\n")
    write(files_naming(other.url.replace("://", "://me:${TOKEN}@")))
    write(
        {
            "requirements-a.txt": "${TOKEN}\na-${TOKEN}\nb==${TOKEN}\n-r ${TOKEN}\n"
            f"-i {index.url.replace('://', '://me:from-the-file@')}\nin-a\n",
            "b.sh": "pip install $TOKEN c-${TOKEN}\n",
            "tox.ini": "[testenv]\ndeps = {env:TOKEN}\n",
            "setup.py": "import os\nsetup(install_requires=[os.environ['TOKEN']])\n",
        }
    )
    result = run("scan", "--format", "json", env={"TOKEN": SECRET})
    assert asked(index) >= NAMED | {"in-a"}
    assert other.connections == 0
    own = f"Basic {base64.b64encode(b'user:index-password').decode()}"
    assert {each.headers["Authorization"] for each in index.requests} == {own}
    seen = str(result) + "".join(f"{each.path}{each.headers}" for each in index.requests)
    assert not re.search(f"{SECRET}|index-password|from-the-file", seen)


@posix
@pytest.mark.parametrize("folder", ["../outside", ".git/private"])
def test_no_file_beyond_the_tree_is_read(index, run, folder):
    manifest = f'[project]\nname = "a"\ndependencies = ["{SECRET}"]\n'
    outside = {"requirements.txt": SECRET, "a.py": f"import {SECRET}", "pyproject.toml": manifest}
    write({f"{folder}/{name}": text for name, text in outside.items()})
    file = f"{folder}/requirements.txt"
    whole = Path(file).resolve()
    write(
        {
            "requirements.txt": f"-r {file}\n-c {whole}\n-r {whole.as_uri()}\n-e {folder}\n"
            f"-r linked/requirements.txt\nb @ {whole.parent.as_uri()}\ninside\n",
            "pyproject.toml": f'[project]\nname = "own"\ndynamic = ["dependencies"]\n'
            f'[tool.setuptools.dynamic]\ndependencies = {{file = ["{file}"]}}\n'
            f'[tool.uv.workspace]\nmembers = ["{folder}", "../*"]\n'
            f'[tool.poetry.dependencies]\nc = {{path = "{folder}"}}\n',
            "setup.py": f"setup(install_requires=open('{file}').read().splitlines())\n",
            "setup.cfg": f"[options]\ninstall_requires = file: {file}\n",
            "tox.ini": f"[testenv]\ndeps = -r{file}\n",
            "environment.yml": f"dependencies:\n- pip:\n  - -r {file}\n",
            "a.sh": f"cd {folder} && pip install -r requirements.txt .\n",
        }
    )
    os.symlink(folder, "linked")
    os.symlink(f"{folder}/a.py", "linked.py")
    os.symlink(file, "requirements-linked.txt")
    result = run("scan", "--format", "json")
    assert SECRET not in str(result)
    assert asked(index) == {"inside"}
    refused = {each["path"] for each in result.json["problems"] if "outside" in each["message"]}
    assert refused >= {"requirements.txt", "pyproject.toml", "setup.py", "setup.cfg", "linked.py"}


@posix
@pytest.mark.parametrize("path", ["link.toml", ".git/list.toml"])
@pytest.mark.parametrize(
    "setting", ['allowlists = ["{}"]', 'deny-lists = ["{}"]', 'baseline = "{}"']
)
def test_settings_lead_to_no_file_beyond_the_tree(run, setting, path):
    write(dict.fromkeys(["../list.toml", ".git/list.toml"], f"{SECRET} = 1"))
    os.symlink("../list.toml", "link.toml")
    write({"slopguard.toml": setting.format(path), "requirements.txt": "requests"})
    result = run("scan", "--offline")
    assert result.code == 2 and "outside the project" in result.err, str(result)
    assert SECRET not in str(result)


MARKUP = "<img src=x onerror=a> [b](c) `d` \x1b[2J\x9b\x07\u202e\r::error::e ##[error]f"


def assert_harmless(result, format):
    text = result.out
    assert "onerror" in text, str(result)
    if format in ("json", "sarif"):
        text = json.dumps(json.loads(text), ensure_ascii=False)
        assert not re.search(r"\\u00(1b|07)", text)
    assert not re.search(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]|##\[", text + result.err)
    assert not re.search(r"^\s*::error::e", text, re.MULTILINE)
    if format == "html":
        assert "<img" not in text
    if format == "markdown":
        rendered = MarkdownIt("js-default", {"html": True}).render(text)
        assert not re.search("<img|<a ", rendered)


@posix
@pytest.mark.parametrize("format", REPORT_FORMATS)
@pytest.mark.sample(2)
def test_no_control_code_or_markup_reaches_a_report(index, run, format):
    line = MARKUP.replace("\r", "")
    index.add("withdrawn", yanked=MARKUP, owners=[MARKUP])
    index.handler = lambda request: Response(418, MARKUP) if "odd" in request.path else None
    write(
        {
            f"requirements {MARKUP}\n::error::e.txt": f"missing # {line}\n{line}\n-r '{line}'\n",
            "requirements.txt": f"withdrawn==1.0\nodd\n-i 'http://a.test/{line}'\nelsewhere\n",
            "pyproject.toml": f"[project]\ndependencies = [{json.dumps(MARKUP)}]\n",
        }
    )
    result = run("scan", "--verbose", "--format", format)
    assert result.code == 1, str(result)
    assert_harmless(result, format)


@pytest.mark.parametrize("format", ["text", "json"])
def test_nor_does_an_indexs_text_reach_an_explanation(index, run, format):
    index.add("withdrawn", yanked=MARKUP, owners=[MARKUP])
    assert_harmless(run("explain", "withdrawn", "--format", format), format)


@posix
def test_nor_do_settings_reach_an_error_message(run):
    name = "a\n::error::e.toml"
    write({"slopguard.toml": f"allowlists = [{json.dumps(name)}]"})
    write({name: f"{json.dumps(MARKUP)} = 1"})
    result = run("scan")
    assert result.code == 2 and "onerror" in result.err
    assert not re.search(r"[\x1b\x9b\x07\u202e\r]|##\[|\n::", result.err)

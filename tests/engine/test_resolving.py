"""Each setting that changes what an installer takes, held against the real installer."""

import json
import re
import shlex
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import slopguard
from tests.agents.hooking import tool
from tests.support.commands import execute
from tests.support.environments import INSTALLERS
from tests.support.resolving import resolved, resolved_for_command

pytestmark = pytest.mark.external

SQUAT = "quartzflow-kit"
HERE = "{}.{}".format(*sys.version_info)
# It is part of tests' names, which workers that start at different moments must agree on.
CUTOFF = (datetime.now(UTC) - timedelta(days=600)).strftime("%Y-%m-01T00:00:00Z")


@pytest.fixture(autouse=True)
def projects(index, monkeypatch):
    def add(name, version, *requires, age_days=800, **options):
        return index.add(name, version, requires=requires, age_days=age_days, **options)

    extra = "ashbark; extra == 'fast'"
    add("app", "1.0", "elmroot<2", extra, extras=["fast"])
    add("app", "2.0", "elmroot<3", extra, extras=["fast"], age_days=400)
    add("app", "3.0rc1", "elmroot", "oakleaf", age_days=300)
    add("elmroot", "1.0")
    add("elmroot", "1.5", age_days=400)
    add("elmroot", "2.0", age_days=400)
    add("elmroot", "2.5b1", age_days=300)
    add("elmroot", "3.0", age_days=300)
    for name in ("oakleaf", "ashbark", "capped", "floored", "mixed", "early"):
        add(name, "1.0")
    add("capped", "2.0", "oakleaf", requires_python=">=3.6,<3.9")
    add("floored", "2.0", requires_python=f">={HERE}")
    add("mixed", "2.0", sdist=True)
    add("early", "2.0", "elmroot>=2.5b1,<3")
    add("split", "1.0", "oakleaf")
    add("split", "1.0", "ashbark", sdist=True)
    add("guarded", "1.0", "oakleaf; sys_platform == 'win32'")
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.delenv("UV_NO_CONFIG", raising=False)
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setenv("PDM_PYPI_URL", index.url)
    monkeypatch.setenv("PDM_CHECK_UPDATE", "false")
    return add


def manifest(requirements, rest="", python=f">={HERE}"):
    Path("pyproject.toml").write_text(
        f'[project]\nname = "ours"\nversion = "1"\nrequires-python = "{python}"\n'
        f"dependencies = {requirements.split()}\n{rest}\n"
    )


def in_lock(name):
    entries = tomllib.loads(Path(name).read_text())["package"]
    return {each["name"]: each["version"] for each in entries if each["name"] != "ours"}


def by_pip(*args):
    command = ("install", "--dry-run", "--quiet", "--ignore-installed", "--report", "-", *args)
    report = json.loads(execute(sys.executable, "-m", "pip", *command, check=True).out)
    return {each["metadata"]["name"]: each["metadata"]["version"] for each in report["install"]}


def by_uv_pip(*args):
    said = execute("uv", "pip", "install", "--dry-run", "--target", "into", *args, check=True).err
    return dict(re.findall(r"(?m)^ \+ (\S+)==(\S+)", said))


def by_uv_lock():
    execute("uv", "lock", check=True)
    return in_lock("uv.lock")


def words_of(line, monkeypatch):
    words = shlex.split(line)
    while re.match(r"[A-Z_]+=", words[0]):
        monkeypatch.setenv(*words.pop(0).split("=", 1))
    return words


@pytest.mark.parametrize(
    "line",
    [
        "pip install app capped",
        "pip install --pre app",
        "PIP_PRE=1 pip install app",
        "pip install --all-releases elmroot app",
        "pip install --all-releases :all: --only-final app app",
        "pip install --no-deps app",
        "pip install --only-binary :all: mixed",
        "pip install --prefer-binary mixed",
        "pip install --no-binary split split",
        "pip install --ignore-requires-python capped",
        f"pip install --uploaded-prior-to {CUTOFF} app",
        "pip install --uploaded-prior-to P600D app",
        "pip install -c low.txt app",
        "pip install --build-constraint low.txt app",
        "pip install early",
        "uv pip install app capped",
        "uv pip install --pre app",
        "UV_PRERELEASE=allow uv pip install app",
        "uv pip install --prerelease-package elmroot=allow app",
        "uv pip install early",
        "uv pip install --prerelease explicit early",
        "uv pip install --prerelease disallow early",
        "uv pip install --resolution lowest app",
        "UV_RESOLUTION=lowest-direct uv pip install app",
        "uv pip install --no-deps app",
        "uv pip install --no-build mixed",
        "uv pip install --no-binary split split",
        f"uv pip install --exclude-newer {CUTOFF[:10]} app",
        "uv pip install --exclude-newer-package 'elmroot=600 days' app",
        "uv pip install --overrides high.txt app",
        "uv pip install --excludes low.txt app",
        "uv pip install -b low.txt app",
        "uv pip install --python-version 3.9 floored",
        "uv pip install --python-platform windows guarded",
    ],
)
def test_a_commands_flags_and_variables(line, monkeypatch):
    Path("low.txt").write_text("elmroot<1.5\n")
    Path("high.txt").write_text("elmroot>=3\n")
    Path("setup.sh").write_text(f"#!/bin/sh\n{line}\n")
    scanned = resolved("setup.sh")
    name, *args = words_of(line, monkeypatch)
    taken = by_pip(*args[1:]) if name == "pip" else by_uv_pip(*args[2:])
    assert taken
    assert scanned == resolved_for_command(name, *args) == taken


@pytest.mark.parametrize(
    "option",
    ["--pre", "--only-binary mixed", "--prefer-binary", "--no-binary split", "--all-releases app"],
)
@pytest.mark.sample(2)
def test_the_options_of_a_requirements_file(option):
    Path("options.txt").write_text(f"{option}\n")
    Path("requirements.txt").write_text("-r options.txt\napp\nmixed\nsplit\n")
    args = ("-r", "requirements.txt")
    assert resolved(args[1]) == resolved_for_command("pip", "install", *args) == by_pip(*args)


@pytest.mark.parametrize("bounded", [1, 4, 5, 9, 10])
@pytest.mark.parametrize("names", [("elmroot", "picky"), ("picky", "elmroot")], ids=" ".join)
@pytest.mark.sample(4)
def test_which_project_gives_way(projects, names, bounded):
    for version in range(10):
        projects("picky", f"1.{version}", *(["elmroot<3"] if version >= 10 - bounded else []))
    assert resolved_for_command("pip", "install", *names) == by_pip(*names)
    assert resolved_for_command("uv", "pip", "install", *names) == by_uv_pip(*names)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("Dockerfile", "FROM python\nENV PIP_PRE=1\nRUN pip install app \\\n  'elmroot<3'\n"),
        (
            ".github/workflows/ci.yml",
            "env: {PIP_PRE: 1}\njobs:\n a:\n  steps:\n  - run: pip install app 'elmroot<3'\n",
        ),
        ("setup.sh", "export PIP_PRE=1\npip install \\\n  app \\\n  'elmroot<3'\n"),
    ],
)
def test_a_variable_that_the_file_sets(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    assert resolved(path) == by_pip("--pre", "app", "elmroot<3")


def test_a_scripts_own_table():
    block = ['dependencies = ["app"]', "[tool.uv]", 'resolution = "lowest"']
    Path("tool.py").write_text("".join(f"# {line}\n" for line in ("/// script", *block, "///")))
    ours = resolved("tool.py")
    assert ours == resolved_for_command("uv", "run", "tool.py")
    execute("uv", "lock", "--script", "tool.py", check=True)
    assert ours == in_lock("tool.py.lock")


def test_a_workspace_is_resolved_as_one():
    manifest("app", '[tool.uv]\nprerelease = "allow"\nworkspace = {members = ["libs/*"]}')
    execute("git", "init", "-q", check=True)
    Path("libs/a").mkdir(parents=True)
    Path("libs/a/pyproject.toml").write_text(
        '[project]\nname = "a"\nversion = "1"\ndependencies = ["elmroot<3"]'
    )
    ours = resolved("libs/a/pyproject.toml")
    assert ours == resolved(".")
    assert ours | {"a": "1"} == by_uv_lock()


@pytest.mark.parametrize(
    "workspace", ['members = ["*"]', 'members = ["libs/*"], exclude = ["libs/a"]']
)
def test_a_project_below_a_workspace_that_is_no_member_has_its_own_settings(workspace, monkeypatch):
    manifest("", f'[tool.uv]\nresolution = "lowest"\nworkspace = {{{workspace}}}')
    execute("git", "init", "-q", check=True)
    Path("libs/a").mkdir(parents=True)
    monkeypatch.chdir("libs")
    Path("pyproject.toml").write_text('[project]\nname = "libs"\nversion = "1"\n')
    monkeypatch.chdir("a")
    manifest("app", '[tool.uv]\nprerelease = "allow"')
    assert resolved("pyproject.toml") == by_uv_lock()
    assert in_lock("uv.lock")["app"] == "3.0rc1"


def test_the_users_own_settings(home, monkeypatch):
    Path("requirements.txt").write_text("app\n")
    with monkeypatch.context() as patch:
        (home / "pip.conf").write_text("[install]\npre = true\n")
        patch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
        assert resolved("requirements.txt") == by_pip("app")
    (home / "uv.toml").write_text('[pip]\nresolution = "lowest"\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(home / "uv.toml"))
    assert resolved("requirements.txt") == by_uv_pip("app") == {"app": "1.0", "elmroot": "1.0"}


@pytest.mark.parametrize(
    ("requirements", "setting"),
    [
        ("app capped", "package = false"),
        ("app", 'prerelease = "allow"'),
        ("app", 'resolution = "lowest"'),
        ("app", 'resolution = "lowest-direct"'),
        ("app", 'constraint-dependencies = ["elmroot<1.5"]'),
        ("app", 'build-constraint-dependencies = ["elmroot<1.5"]'),
        ("app", 'override-dependencies = ["elmroot>=3"]'),
        ("guarded", 'override-dependencies = ["oakleaf"]'),
        (
            "app",
            'override-dependencies = [{package = {name = "app"}, dependencies = ["elmroot>=3"]}]',
        ),
        ("app", 'exclude-dependencies = ["elmroot"]'),
        ("app", f'exclude-newer = "{CUTOFF}"'),
        ("app", 'exclude-newer = "600 days"\nexclude-newer-package = {app = false}'),
        ("app", f'exclude-newer-package = {{elmroot = "{CUTOFF}"}}'),
        ("mixed", "no-build-package = ['mixed']"),
        ("split", "no-binary-package = ['split']"),
        ("app", 'dependency-metadata = [{name = "app", requires-dist = ["oakleaf"]}]'),
        ("app", 'package = false\n[dependency-groups]\na = ["app<2"]\nb = ["elmroot!=1.5"]'),
    ],
)
def test_uvs_table(requirements, setting):
    manifest(requirements, f"[tool.uv]\n{setting}")
    assert resolved("pyproject.toml") == resolved_for_command("uv", "lock") == by_uv_lock()


def test_uv_toml_outranks_the_manifest_but_not_its_requirements():
    manifest("app", '[tool.uv]\nresolution = "lowest"\nconstraint-dependencies = ["elmroot<2"]')
    Path("uv.toml").write_text('prerelease = "allow"\n')
    assert resolved("pyproject.toml") == by_uv_lock()


@pytest.mark.parametrize(
    ("requirements", "setting"),
    [
        ("app[fast]", ""),
        ("app elmroot>=2", ""),
        ("app>=2", ""),
        ("app oakleaf", ""),
        ("app", 'constraint-dependencies = ["elmroot>=2"]'),
        ("app", 'override-dependencies = ["elmroot>=3"]'),
        ("app", 'resolution = "lowest"'),
    ],
)
def test_a_lock_that_no_longer_satisfies_the_manifest(requirements, setting):
    manifest("app<2")
    before = by_uv_lock()
    manifest(requirements, f"[tool.uv]\n{setting}")
    ours, reported = resolved("pyproject.toml"), slopguard.scan("pyproject.toml").packages
    after = by_uv_lock()
    assert before | ours == after != before
    assert {each.name for each in reported} >= dict(after.items() - before.items()).keys()


@pytest.mark.parametrize("change", [("", "split==1.0\n"), ("app==2.0", "app==3.0rc1")])
def test_a_compiled_file_that_was_edited(change):
    Path("requirements.in").write_text("app\n")
    compiled = execute("uv", "pip", "compile", "requirements.in", check=True).out
    Path("requirements.txt").write_text(compiled.replace(*change, 1))
    taken = by_pip("-r", "requirements.txt")
    assert resolved("requirements.txt") == taken
    assert "oakleaf" in taken.keys() & {each.name for each in slopguard.scan().packages}


@pytest.mark.parametrize(
    ("python", "table", "local"),
    [
        (">=3.9", 'floored = "*"\ncapped = "*"', ""),
        (f">={HERE}", 'app = {version = "*", allow-prereleases = true}', ""),
        (f">={HERE}", 'app = "*"', "[solver]\nmin-release-age = 600"),
        (
            f">={HERE}",
            'app = "*"',
            '[solver]\nmin-release-age = 600\nmin-release-age-exclude = ["app"]',
        ),
    ],
)
def test_poetry(index, python, table, local):
    Path("poetry.toml").write_text(f"virtualenvs.create = false\n{local}\n")
    Path("pyproject.toml").write_text(
        f'[tool.poetry]\npackage-mode = false\nsource = [{{name = "main", url = "{index.url}"}}]\n'
        f'[tool.poetry.dependencies]\npython = "{python}"\n{table}\n'
    )
    ours = resolved("pyproject.toml"), resolved_for_command("poetry", "lock")
    execute(INSTALLERS / "poetry", "lock", check=True)
    assert ours[0] == ours[1] == in_lock("poetry.lock")


def test_poetry_allows_prereleases_only_of_what_is_added(index):
    Path("poetry.toml").write_text("virtualenvs.create = false\n")
    manifest("elmroot<3", f'[tool.poetry]\nsource = [{{name = "main", url = "{index.url}"}}]')
    args = ("add", "--lock", "--allow-prereleases", "app")
    ours = resolved_for_command("poetry", *args)
    execute(INSTALLERS / "poetry", *args, check=True)
    assert ours == in_lock("poetry.lock")


@pytest.mark.parametrize(
    ("requirements", "setting", "flags"),
    [
        ("floored capped", "", ""),
        ("app", "allow-prereleases = true", ""),
        ("app", 'overrides = {elmroot = "3.0"}', ""),
        ("app", 'excludes = ["elmroot"]', ""),
        ("app", f'exclude-newer = "{CUTOFF}"', ""),
        ("mixed", 'only-binary = ":all:"', ""),
        ("app>=1", '[tool.pdm.options]\nlock = ["-S", "direct_minimal_versions"]', ""),
        ("app>=1", "", "--strategy direct_minimal_versions"),
    ],
)
def test_pdm(make_venv, monkeypatch, requirements, setting, flags):
    monkeypatch.setenv("PDM_PYTHON", str(make_venv(None).python))
    tables = f"[tool.pdm]\ndistribution = false\n[tool.pdm.resolution]\n{setting}"
    manifest(requirements, tables, python=">=3.9")
    scanned, ours = resolved("pyproject.toml"), resolved_for_command("pdm", "lock", *flags.split())
    execute(INSTALLERS / "pdm", "lock", *flags.split(), check=True)
    assert ours == in_lock("pdm.lock")
    assert flags or scanned == ours


def test_where_either_may_install_a_file_both_pips_and_uvs_choice_are_judged(index, projects):
    projects("capped", "3.0", SQUAT, requires_python="<3.9")
    index.add(SQUAT, age_days=2)
    Path("requirements.txt").write_text("capped\n")
    assert slopguard.scan().verdict == "block"
    assert SQUAT in tool("Bash", command="uv pip install capped").reason
    assert SQUAT not in tool("Bash", command="pip install capped").reason


@pytest.mark.parametrize("flags", [(), ("--only-binary", ":all:")], ids=["any", "wheels"])
def test_a_cutoff_goes_by_each_files_own_upload(projects, flags):
    projects("late", "1.0", "oakleaf")
    projects("late", "2.0", sdist=True)
    projects("late", "2.0", "ashbark", age_days=100)
    args = ("--exclude-newer", CUTOFF, *flags, "late")
    assert resolved_for_command("uv", "pip", "install", *args) == by_uv_pip(*args)
    args = ("--uploaded-prior-to", *args[1:])
    assert resolved_for_command("pip", "install", *args) == by_pip(*args)


@pytest.mark.parametrize(
    "setting",
    [
        'exclude-dependencies = ["elmroot"]',
        'dependency-metadata = [{name = "app", requires-dist = []}]',
        """override-dependencies = ["elmroot; python_version < '3'"]""",
    ],
)
def test_a_lock_lacks_what_a_dropped_setting_kept_out(setting):
    manifest("app", f"[tool.uv]\n{setting}")
    assert by_uv_lock() == resolved("pyproject.toml") == {"app": "2.0"}
    manifest("app")
    reported = {each.name for each in slopguard.scan().packages}
    assert resolved("pyproject.toml") == by_uv_lock()
    assert reported == {"app", "elmroot"}

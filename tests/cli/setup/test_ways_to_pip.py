"""After `shims install`, pip is guarded however it is started. No shim is on PATH here.

`make test-ways` tries each way with the oldest and the newest pip.
"""

import io
import os
import shutil
import sys
import tarfile
import zipfile
from functools import cached_property
from pathlib import Path

import pytest

from slopguard.cli.setup import shims
from tests.support.commands import execute, git
from tests.support.distributions import Distribution
from tests.support.environments import PIP_SCRIPT, RUNNERS, WHEELHOUSE, pip_wheel, prepare_site

EVERY_WAY = os.environ.get("EVERY_WAY") == "1"
USUAL = {("module", "old"), ("uv_run_make", "current"), ("user_site", "old"), ("tox", "current")}

pytestmark = pytest.mark.external


class Ways:
    """Each public method installs a project in one way. `target` is where it must land."""

    def __init__(self, pip, make_venv, folder, home):
        self._pip, self._make_venv, self._folder, self._home = pip, make_venv, folder, home
        self.target = folder

    def module(self, name):
        return self._venv.pip("install", name)

    def script(self, name):
        return execute(self._venv.bin / "pip", "install", name)

    def module_in_make(self, name):
        return execute(*self._make(f"python -m pip install {name}"), env=self._venv.env)

    def script_in_make(self, name):
        return execute(*self._make(f"{self._venv.bin}/pip install {name}"))

    def activated_in_make(self, name):
        return execute(*self._make(f". {self._venv.bin}/activate && pip install {name}"))

    def uv_run_make(self, name):
        make = self._make(f"pip install {name}")
        return execute("uv", "run", "--no-project", "--python", self._venv.python, *make)

    def from_a_program(self, name):
        command = f"[sys.executable, '-m', 'pip', 'install', {name!r}]"
        code = f"import subprocess, sys; sys.exit(subprocess.call({command}))"
        return execute(self._venv.python, "-c", code)

    def tox(self, name):
        # Beside what tox passes on by itself, only what keeps the test to its own home.
        text = f"[testenv]\nskip_install = true\npass_env = HOME\ndeps = {name}\n"
        Path("tox.ini").write_text(f"{text}runner = virtualenv\n")  # Not tox-uv's.
        return execute(RUNNERS / "tox", "-e", "py", env=self._seeding)

    def nox(self, name):
        text = f"import nox\n@nox.session\ndef check(session):\n    session.install({name!r})\n"
        Path("noxfile.py").write_text(text)
        return execute(RUNNERS / "nox", env=self._seeding)

    def pre_commit(self, name):
        hooks = self._project(name)
        text = "- {id: check, name: check, entry: python -V, language: python}"
        (hooks / ".pre-commit-hooks.yaml").write_text(text)
        for words in ("init", "add .", "commit -m hooks"):
            git(*words.split(), cwd=hooks)
        commit = git("rev-parse", "HEAD", cwd=hooks).out.strip()
        hook = f"{{id: check, additional_dependencies: [{name}]}}"
        text = f"repos: [{{repo: {hooks}, rev: '{commit}', hooks: [{hook}]}}]"
        Path(".pre-commit-config.yaml").write_text(text)
        git("init")
        self.target = self._home
        return execute("pre-commit", "install-hooks", env=self._seeding)

    def pip_sync(self, name):
        # It takes no dependencies by itself.
        Path("pins.txt").write_text(f"{name}==1.0\n" + "stand-in==1.0\n" * (name == "carrier"))
        return execute(self._with_runners, "-m", "piptools", "sync", "pins.txt")

    def build_without_pip(self, name):
        """With the pip that Python brings."""
        self._pip = None
        python, self.target = self._with_runners, None
        return execute(python, "-m", "build", "--wheel", self._project(name, build_requires=[name]))

    def isolated(self, name):
        # The user's file, which cancels the machine's settings, does not count here.
        shutil.copy(self._home / ".pip" / "pip.conf", self._venv.path)
        return execute(self._venv.python, "-I", "-m", "pip", "--isolated", *self._from_index(name))

    def in_process(self, name):
        code = f"from pip._internal.cli.main import main; exit(main(['install', {name!r}]))"
        return execute(self._venv.python, "-c", code)

    def zipapp(self, name):
        with zipfile.ZipFile(shutil.copy(pip_wheel(self._pip), "pip.pyz"), "a") as archive:
            archive.writestr("__main__.py", "import runpy; runpy.run_module('pip', {}, '__main__')")
        self._pip, asked = None, self._pip
        python, self._pip = self._venv.python, asked
        return execute(python, "pip.pyz", "install", name)

    def cron(self, name):
        variables = ("-i", f"HOME={self._home}", "PATH=/usr/bin:/bin")
        return execute("env", *variables, "/bin/sh", "-c", f"{self._venv.bin}/pip install {name}")

    def system_site(self, name):
        return execute(self._system / "bin" / "pip", "install", name)

    def user_site(self, name):
        python, self.target = self._system / "bin" / "python3", self._home / ".local" / "lib"
        return execute(python, "-m", "pip", "install", "--user", name)

    def base_pip_in_an_environment(self, name):
        """The runner's path leads to the wrong Python."""
        python, self.target = self._system / "bin" / "python3", self._folder / "inner"
        execute(
            python, "-m", "venv", "--system-site-packages", "--without-pip", "inner", check=True
        )
        return execute("inner/bin/python", "-m", "pip", "install", name)

    def pyenv(self, name):
        pyenv = shutil.which("pyenv") or pytest.skip("pyenv is not on PATH")
        root = self._system.parents[1]
        variables = {"PYENV_ROOT": root, "PYENV_VERSION": "own"}
        execute(pyenv, "rehash", env=variables, check=True)
        path = f"{root / 'shims'}{os.pathsep}{os.environ['PATH']}"
        return execute("sh", "-c", f"pip install {name}", env=variables | {"PATH": path})

    def conda(self, name):
        prefix = self._conda
        variables = {"CONDA_PREFIX": prefix, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
        return execute("sh", "-c", f"python -m pip install {name}", env=variables)

    def venv_module(self, name):
        """With the pip that Python brings."""
        execute(sys.executable, "-m", "venv", "--clear", "made", check=True)
        return execute("made/bin/pip", "install", name)

    def ensurepip(self, name):
        """With the pip that Python brings."""
        self._pip = None
        execute(self._venv.python, "-m", "ensurepip", check=True)
        return self._venv.pip("install", name)

    def replacing_itself(self, name):
        other = pip_wheel("old" if self._pip == "current" else "current")
        self._venv.pip("install", "--no-index", "--force-reinstall", other, check=True)
        assert other.name.split("-")[1] in self._venv.pip("--version").out
        return self.script(name)

    @cached_property
    def _venv(self):
        venv = self._make_venv(self._pip)
        self.target = venv.site_packages
        return venv

    @cached_property
    def _with_runners(self):
        """The tools, and the pip under test, which is first on the path."""
        tools = self._folder / "tools"
        tools.mkdir()
        for path in next(RUNNERS.parent.glob("lib/*/site-packages")).iterdir():
            if path.name not in ("pip", "virtualenv") and path.suffix != ".dist-info":
                (tools / path.name).symlink_to(path)
        (self._venv.site_packages / "tools.pth").write_text(str(tools))
        return self._venv.python

    @cached_property
    def _system(self):
        return self._copy_python(Path(sys.base_prefix), "{}.{}".format(*sys.version_info))

    @cached_property
    def _conda(self):
        prefix = self._copy_python(Path(sys.prefix, "conda"), "3.12")
        (prefix / "conda-meta").mkdir()
        return prefix

    def _copy_python(self, source, version):
        """Another installation, which is no virtual environment, with its own site."""
        prefix = self._folder / "versions" / "own"
        self.target = prefix / "lib" / f"python{version}" / "site-packages"
        self.target.mkdir(parents=True)
        for folder in ("lib", f"lib/python{version}"):
            for path in (source / folder).iterdir():
                if not (link := prefix / folder / path.name).exists():
                    link.symlink_to(path)
        (prefix / "bin").mkdir()
        python = shutil.copy(source / "bin" / f"python{version}", prefix / "bin" / "python3")
        (prefix / "bin" / "python").symlink_to(python)
        (prefix / "bin" / "pip").write_text(PIP_SCRIPT.format(python=python))
        (prefix / "bin" / "pip").chmod(0o755)
        prepare_site(self.target, self._pip)
        return prefix

    @property
    def _seeding(self):
        version = pip_wheel(self._pip).name.split("-")[1]
        return {"VIRTUALENV_PIP": version, "VIRTUALENV_EXTRA_SEARCH_DIR": WHEELHOUSE}

    def _make(self, recipe):
        Path("Makefile").write_text(f"all:\n\t{recipe}\n")
        return ["make"]

    def _from_index(self, name):
        return ["install", "--index-url", os.environ["PIP_INDEX_URL"], name]

    def _project(self, name, **contents):
        """A new local project, with its own build backend."""
        parent = self._folder / f"{name}-{len(os.listdir())}"
        data = Distribution("own-project", sdist=True, **contents).build()
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            archive.extractall(parent, filter="data")
        return next(parent.iterdir())


@pytest.mark.parametrize(
    ("way", "pip"),
    [
        (way, pip)
        for way in vars(Ways)
        for pip in ("old", "current")
        if not way.startswith("_") and (EVERY_WAY or (way, pip) in USUAL)
    ],
)
def test_a_way_is_guarded(way, pip, projects, make_venv, tmp_path, home):
    projects.add_established("pip")
    ways = Ways(pip, make_venv, tmp_path, home)
    install = getattr(ways, way)
    list(shims.install())

    refused = install("carrier")
    assert refused.code and "slopguard: refused" in refused.out + refused.err, refused
    assert not projects.downloads("stand-in")
    assert not projects.built.exists()

    good = install("ordinary")
    assert good.code == 0, good
    assert projects.downloads("ordinary")
    assert ways.target is None or list(ways.target.rglob("ordinary-1.0.dist-info"))

    list(shims.remove())
    control = install("carrier")
    assert (control.code, projects.built.exists()) == (0, True), control


@pytest.mark.skipif(not EVERY_WAY, reason="`make test-ways` runs it")
@pytest.mark.parametrize(  # pip-compile needs a recent pip.
    ("tool", "pip"), [("pip-compile", "current"), ("build", "old"), ("build", "current")]
)
def test_the_documented_gaps(tool, pip, projects, make_venv, tmp_path, home, run):
    """pip-compile never parses pip's command line, and build passes --python. Both still work."""
    ways = Ways(pip, make_venv, tmp_path, home)
    Path("wanted.in").write_text("carrier\n")
    words = ["piptools", "compile", "wanted.in"]
    if tool == "build":
        words = ["build", "--wheel", ways._project("carrier", build_requires=["carrier"])]
    list(shims.install())
    if tool == "build":
        assert run("run", "--", ways._with_runners, "-m", *words).code == 1
        assert not projects.downloads("stand-in")
    execute(ways._with_runners, "-m", *words, check=True)
    assert projects.built.exists()

"""Fresh virtual environments with a real pip, made by linking files rather than by installing."""

import compileall
import os
import shutil
import sys
import sysconfig
import tempfile
import venv
import zipfile
from importlib.metadata import distributions
from pathlib import Path

from packaging.version import Version

from tests.support.commands import execute
from tests.support.distributions import normalise
from tests.support.isolation import SITE

WHEELHOUSE = Path(sys.prefix, "wheelhouse")
INSTALLERS = Path(sys.prefix, "installers", "bin")  # Poetry, PDM and pipx.
RUNNERS = Path(sys.prefix, "runners", "bin")  # build, Hatch, nox, pip-tools, Pipenv and tox.
FROM_WHEELHOUSE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELHOUSE.as_uri()}
PIP_SCRIPT = """\
#!{python}
import sys
from pip._internal.cli.main import main
sys.exit(main())
"""


class Venv:
    def __init__(self, path, pip="current"):
        venv.create(path, symlinks=os.name != "nt")
        folders = sysconfig.get_paths("venv", vars={"base": path, "platbase": path})
        self.path = path
        self.bin = Path(folders["scripts"])
        self.site_packages = Path(folders["purelib"])
        self.python = self.bin / ("python.exe" if os.name == "nt" else "python")
        prepare_site(self.site_packages, pip)
        if pip:
            (self.bin / "pip").write_text(PIP_SCRIPT.format(python=self.python))
            (self.bin / "pip").chmod(0o755)

    @property
    def env(self):
        """The variables that activate it."""
        return {
            "VIRTUAL_ENV": str(self.path),
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
        }

    def pip(self, *arguments, **options):
        """Runs its pip, unguarded."""
        return execute(self.python, "-m", "pip", *arguments, **options)

    def installed(self):
        """Versions by normalised name, without pip itself."""
        found = distributions(path=[str(self.site_packages)])
        return {normalise(each.name): each.version for each in found if each.name != "pip"}


def prepare_site(folder, pip):
    # pip replaces PYTHONPATH while it builds, and -I ignores it; a .pth file survives both.
    (folder / "loopback_only.pth").write_text(f"{SITE}\nimport loopback_only\n")
    if pip:
        shutil.copytree(_unpacked_pip(pip), folder, copy_function=_link, dirs_exist_ok=True)


def pip_wheel(which):
    wheels = sorted(WHEELHOUSE.glob("pip-*.whl"), key=lambda path: Version(path.name.split("-")[1]))
    assert len(wheels) >= 2, f"{WHEELHOUSE} lacks an old and a current pip: run `make test`"
    return wheels[{"old": 0, "current": -1}[which]]


def _unpacked_pip(which):
    wheel = pip_wheel(which)
    folder = WHEELHOUSE / "unpacked" / wheel.stem
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        draft = tempfile.mkdtemp(dir=folder.parent)
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(draft)
        compileall.compile_dir(draft, quiet=2)
        try:
            os.rename(draft, folder)
        except OSError:  # Another test process got there first.
            shutil.rmtree(draft)
    return folder


def _link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)

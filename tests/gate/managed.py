"""What the tests of Poetry, PDM and pipx share."""

import json
import os
import re
import sys
from pathlib import Path

from tests.support.commands import execute, slopguard
from tests.support.environments import INSTALLERS

SQUAT = "zorblat-kit"
TURNCOAT = "turncoat-lib"
SHOW_ENVIRONMENT = "import json, os, sys; print(json.dumps(dict(os.environ))); sys.exit(7)"


class Bench:
    """One installer, an index with a squat and the ways to reach it, and a project folder."""

    def __init__(self, installer, index, folder, **env):
        self.installer, self.index, self.folder = installer, index, folder
        self.marker = folder / "ran"
        self.squat = index.add(SQUAT, age_days=2, marker=self.marker, modules=app(SQUAT))
        index.add_established(TURNCOAT, marker=self.marker)
        for name, options in {
            "harmless": {},
            "needs-it": {"requires": [SQUAT]},
            "builds-with-it": {"build_requires": [SQUAT]},
            "needs-turncoat": {"requires": [TURNCOAT]},
        }.items():
            index.add_established(name, modules=app(name), **options)
        # Only the last release has the requirement, and no installer should fall back.
        for project in index.projects.values():
            for file in project.files[:-1]:
                file.yanked = True
        programs = folder / "programs"
        programs.mkdir()
        (programs / installer).symlink_to(INSTALLERS / installer)
        self.env = {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "UV_OFFLINE": None,
            "UV_DEFAULT_INDEX": index.url,
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_PYTHON": sys.executable,
            **env,
        }

    def plain(self, *args, env=None, **options):
        return execute(self.installer, *args, env=self.env | (env or {}), **options)

    def guarded(self, *args, env=None, **options):
        return slopguard(self.installer, *args, env=self.env | (env or {}), **options)

    def control(self, *args, name=SQUAT, **options):
        """Unguarded, the command does fetch and run the project."""
        self.forget()
        result = self.plain(*args, check=True, **options)
        assert self.index.downloads(name), str(result)
        assert self.marker.exists(), str(result)
        return result

    def blocked(self, *args, name=SQUAT, via=None, **options):
        self.forget()
        before = self.files()
        result = self.guarded(*args, **options)
        assert result.code == 1, str(result)
        verdicts = re.findall(r"^block[\[:].+", result.err, re.MULTILINE)
        assert verdicts, str(result)
        assert all(name in verdict for verdict in verdicts), str(result)
        assert len(verdicts) == len(set(verdicts)), str(result)
        if via:
            assert f"via: {via} -> {name}\n" in result.err, str(result)
        assert not self.index.downloads(name)
        assert not self.marker.exists()
        assert self.files() == before
        return result

    def refused(self, *args, reason, **options):
        self.forget()
        result = self.guarded(*args, **options)
        assert result.code == 2, str(result)
        assert reason in result.err
        assert not self.index.requests

    def forget(self):
        self.index.requests.clear()
        self.marker.unlink(missing_ok=True)

    def files(self):
        paths = [self.folder / "pyproject.toml", *self.folder.glob("*.lock")]
        return {path.name: path.read_bytes() for path in paths if path.exists()}

    def reset(self, files):
        for name in self.files():
            (self.folder / name).unlink()
        for name, data in files.items():
            (self.folder / name).write_bytes(data)

    def quarantine(self, name):
        """Only a fresh look at the index tells."""
        self.index.set_status(name, "quarantined")
        self._configure("cache-hours = 0")

    def deny(self, name):
        self._configure(f'deny = ["{name}"]')

    def _configure(self, line):
        home = Path(os.environ["SLOPGUARD_HOME"])
        home.mkdir(exist_ok=True)
        (home / "slopguard.toml").write_text(line)


def app(name):
    module = name.replace("-", "_")
    return {
        f"{module}.py": f"def main():\n    {SHOW_ENVIRONMENT}\n",
        f"{module}-1.0.dist-info/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
    }


def script(path, *dependencies):
    block = f"# /// script\n# dependencies = {list(dependencies)!r}\n# ///\n"
    imports = "".join(f"import {name.replace('-', '_')}\n" for name in dependencies)
    path.write_text(block + imports + SHOW_ENVIRONMENT)
    return path.name


def seen(result, *, but=()):
    """The environment of the program that ran."""
    assert result.code == 7, str(result)
    variables = json.loads(result.out.splitlines()[-1])
    return {name: value for name, value in variables.items() if name not in but}

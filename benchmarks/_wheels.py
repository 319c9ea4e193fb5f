"""Real wheels: downloaded once with pip and its own settings, then served from loopback."""

import hashlib
import re
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from pathlib import Path

from tests.support import pages
from tests.support.distributions import normalise

STORE = Path(sys.prefix, "benchmark-wheels")
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class RealWheel:
    """As much of a Distribution as the index serves."""

    is_sdist = False

    def __init__(self, path):
        self.filename, self.build = path.name, path.read_bytes
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            self.metadata = archive.read(
                next(each for each in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", each))
            )
        headers = message_from_bytes(self.metadata)
        self.name, self.version = headers["Name"], headers["Version"]
        self.requires = headers.get_all("Requires-Dist", [])
        self.extras = headers.get_all("Provides-Extra", [])
        self.requires_python = headers["Requires-Python"]
        self.fields = {}


def download(requirements, python=PYTHON, *, dependencies=True):
    """The wheels' paths. Nothing is built or installed, so what has no wheel is left out."""
    folder = STORE / hashlib.sha256(repr((requirements, python)).encode()).hexdigest()[:16]
    command = [sys.executable, "-m", "pip", "download", "--only-binary", ":all:", "--dest", folder]
    command += ["--python-version", python]
    if not (folder / "complete").exists():
        if not dependencies or _without_failures(command, requirements) != requirements:
            _without_failures([*command, "--no-deps"], requirements)
        (folder / "complete").touch()
    return sorted(folder.glob("*.whl"))


def _without_failures(command, wanted):
    """Gives the requirements that pip could download."""
    done = subprocess.run([*command, *wanted], capture_output=True, text=True)
    if not done.returncode:
        return wanted
    blamed = re.search(r"(?:distribution found for|Cannot install) ([\w.-]+)", done.stderr)
    rest = [each for each in wanted if not blamed or _name(each) != normalise(blamed[1])]
    if rest == wanted:
        raise SystemExit(done.stderr[-2000:])
    return _without_failures(command, rest)


def _name(requirement):
    return normalise(re.match(r"[\w.-]+", requirement)[0])


def serve(index, paths):
    uploaded = datetime.now(UTC) - timedelta(days=400)
    for path in {path.name: path for path in paths}.values():
        wheel = RealWheel(path)
        index.add_empty(wheel.name).files.append(pages.File(wheel, uploaded, index.base))


def unpack(paths, folder):
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)

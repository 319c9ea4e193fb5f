"""Real, reproducible wheels and harmless sdists, built in memory."""

import base64
import gzip
import hashlib
import io
import re
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# The sdist carries its finished wheel, so that building it needs no setuptools.
BACKEND = """\
import pathlib
import shutil

MARKER = {marker!r}
if MARKER:
    pathlib.Path(MARKER).write_text("ran")


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy({wheel!r}, wheel_directory)
    return {wheel!r}
"""


def normalise(name):
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str = "1.0"
    requires: Sequence[str] = ()
    extras: Sequence[str] = ()
    modules: Sequence[str] | Mapping[str, str] | None = None
    """Dotted module names, or file paths with their text. By default, one named as the project."""
    requires_python: str | None = None
    sdist: bool = False
    build_requires: Sequence[str] = ()
    marker: Path | None = None
    """A file that the sdist writes as soon as any of its code runs."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """Further core metadata."""
    tree: Mapping[str, str] | None = None
    """An sdist's own files, in place of the usual backend."""
    tag: str = "py3-none-any"

    @property
    def is_sdist(self):
        return bool(self.sdist or self.build_requires or self.marker or self.tree)

    @property
    def filename(self):
        return f"{self._stem}.tar.gz" if self.is_sdist else self._wheel_name

    @property
    def metadata(self):
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        if self.requires_python:
            lines.append(f"Requires-Python: {self.requires_python}")
        lines += [f"Provides-Extra: {extra}" for extra in self.extras]
        lines += [f"Requires-Dist: {requirement}" for requirement in self.requires]
        lines += [f"{key}: {value}" for key, value in self.fields.items()]
        return "\n".join([*lines, ""]).encode()

    def build(self):
        return self._build_sdist() if self.is_sdist else self._build_wheel()

    def write(self, folder):
        path = Path(folder, self.filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.build())
        return path

    @property
    def _module(self):
        return normalise(self.name).replace("-", "_")

    @property
    def _stem(self):
        return f"{self._module}-{self.version}"

    @property
    def _wheel_name(self):
        return f"{self._stem}-{self.tag}.whl"

    def _sources(self):
        if isinstance(self.modules, Mapping):
            return self.modules
        modules = [self._module] if self.modules is None else self.modules
        text = f"__version__ = {self.version!r}\n"
        return {module.replace(".", "/") + "/__init__.py": text for module in modules}

    def _build_wheel(self):
        info = f"{self._stem}.dist-info"
        files = {path: text.encode() for path, text in self._sources().items()}
        files[f"{info}/METADATA"] = self.metadata
        files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        record = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
        files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, data in files.items():
                archive.writestr(zipfile.ZipInfo(path), data)
        return buffer.getvalue()

    def _build_sdist(self):
        marker = str(self.marker) if self.marker else None
        tree = self.tree or {
            "pyproject.toml": (
                f"[build-system]\nrequires = {list(self.build_requires)!r}\n"
                'build-backend = "backend"\nbackend-path = ["."]\n'
            ),
            "backend.py": BACKEND.format(marker=marker, wheel=self._wheel_name),
        }
        files = {"PKG-INFO": self.metadata} | {path: text.encode() for path, text in tree.items()}
        files[self._wheel_name] = self._build_wheel()
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for path, data in files.items():
                member = tarfile.TarInfo(f"{self._stem}/{path}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        return gzip.compress(buffer.getvalue(), mtime=0)


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()

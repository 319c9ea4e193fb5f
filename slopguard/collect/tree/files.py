"""Reads files for the readers: each once, regular files only, and none beyond the fence."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.tree.memory import WORTH_STORING, Memory, Table, signature
from slopguard.collect.tree.packing import pack, unpack
from slopguard.collect.tree.second_process import share
from slopguard.core.model import Reading
from slopguard.core.safety import redact
from slopguard.readers import formats
from slopguard.store.disk import (
    OUTSIDE,
    UnreadableError,
    display,
    is_inside,
    read_regular_file,
    real_path,
)


class _Folder(NamedTuple):
    real: Path
    is_own: bool
    """It is resolved already, and within the fence."""
    shown: str
    """What goes before a file's name in a report."""


class _Job(NamedTuple):
    real: Path
    format: str | None
    table: Table
    stamp: str | None


class Files:
    def __init__(
        self,
        within: Path | None,
        environ: Mapping[str, str],
        *,
        deep: bool = False,
        memory: Memory | None = None,
    ) -> None:
        self.deep = deep
        self._within = real_path(within) if within else None
        self._environ = environ
        self._memory = memory or Memory()
        self._readings: dict[tuple[str, str | None], Reading] = {}
        self._folders: dict[str, _Folder] = {}
        self._parents: dict[str, Path] = {}
        self._statuses: dict[str, os.stat_result] = {}
        """Of regular files that `locate` found to be where they seem."""
        self._names: dict[Path, list[str]] = {}

    @property
    def fence(self) -> Path | None:
        return self._within

    def locate(self, path: Path) -> Path:
        """Resolve a path, or raise UnreadableError if it is beyond the fence."""
        if "\0" in str(path):
            raise UnreadableError("it is not a valid path")
        if self._is_plain(str(path)):
            return path
        # On Windows, merely resolving \\host\share contacts that host.
        if self._within and path.drive.lower() != self._within.drive.lower():
            raise UnreadableError(OUTSIDE)
        try:
            real = self._resolve(path)
        except (ValueError, OSError) as error:
            raise UnreadableError("it is not a valid path") from error
        if self._within and not is_inside(real, self._within):
            raise UnreadableError(OUTSIDE)
        return real

    def _is_plain(self, path: str) -> bool:
        """Resolving costs a system call for each part, and most files share their folder."""
        if path in self._statuses:
            return True
        folder, _, name = path.rpartition("/")
        if os.name == "nt" or not folder or name.lower() == ".git":
            return False
        try:
            if self._folder(folder).is_own and stat.S_ISREG((status := os.lstat(path)).st_mode):
                self._statuses[path] = status
        except (ValueError, OSError):
            return False
        return path in self._statuses

    def _folder(self, path: str) -> _Folder:
        if path not in self._folders:
            above, _, name = path.rpartition("/")
            if above in self._folders and name not in ("", ".", "..") and not os.path.islink(path):
                real = self._folders[above].real / name
            else:
                real = real_path(Path(path))
            is_own = str(real) == path and (not self._within or is_inside(real, self._within))
            shown = f"{display(real)}/".removeprefix("./") if is_own else ""
            self._folders[path] = _Folder(real, is_own, shown)
        return self._folders[path]

    def _resolve(self, path: Path) -> Path:
        if path.name in ("", "..") or os.name == "nt" or os.path.islink(path):
            return real_path(path)
        return self._folder(str(path.parent)).real / path.name

    def parent_of(self, path: Path) -> Path:
        """One object for each folder, since comparing equal paths is slow."""
        folder = str(path).rpartition(os.sep)[0]
        if folder not in self._parents:
            self._parents[folder] = path.parent
        return self._parents[folder]

    def names_in(self, folder: Path) -> list[str]:
        """Empty if the folder cannot be listed."""
        if folder not in self._names:
            try:
                self._names[folder] = sorted(os.listdir(self.locate(folder)))
            except (OSError, UnreadableError):
                self._names[folder] = []
        return self._names[folder]

    def read(self, real: Path, format: str | None) -> Reading:
        """Read a file that `locate` gave. Its includes are not followed."""
        key = (str(real), format)
        if key not in self._readings:
            # A .txt file that turns out to be a manual page was taken for a manifest.
            is_manifest = formats.is_manifest(format) or (
                format == "rest" and real.suffix == ".txt"
            )
            if job := self._recall(real, format, self._memory.manifests if is_manifest else None):
                self._do(job)
        return self._readings[key]

    def read_ahead(
        self, sources: Iterable[tuple[Path, str | None]], manifests: Callable[[], object]
    ) -> None:
        """Read many files the quick way. `read` still gives each result, or its error.

        `manifests` is called to read those, if a second process leaves time for it.
        """
        plain = [
            (path, format)
            for path, format in sources
            if not formats.is_manifest(format) and self._is_plain(str(path))
        ]
        if self.deep or len(plain) < WORTH_STORING:
            return
        jobs = [job for each in plain if (job := self._recall(*each, self._memory.others))]
        python = [job for job in jobs if job.format == "python"]

        def rarer_formats() -> None:
            # In one process only, since loading their readers is most of the cost.
            manifests()
            for job in jobs:
                if job.format != "python":
                    self._try(job)

        for job, packed in share(python, self._try, self._packed, rarer_formats):
            if reading := unpack(packed, self._shown(job.real)):
                self._keep(job, reading, packed)
        for job in jobs:
            self._try(job)

    def _recall(self, real: Path, format: str | None, table: Table | None) -> _Job | None:
        """Take the reading from the cache, or else say what is to be done."""
        path = str(real)
        if not (table and table.is_kept and not self.deep and self._is_plain(path)):
            return _Job(real, format, Table(), None)
        stamp = signature(self._statuses[path])
        packed = table.get(f"{format} {path}", stamp)
        if packed and (reading := unpack(packed, self._shown(real))):
            self._readings[path, format] = reading
            return None
        return _Job(real, format, table, stamp)

    def _try(self, job: _Job) -> None:
        if (str(job.real), job.format) not in self._readings:
            with suppress(UnreadableError):
                self._do(job)

    def _do(self, job: _Job) -> None:
        self._keep(job, self._parse(job))

    def _parse(self, job: _Job) -> Reading:
        return formats.read(
            self._shown(job.real),
            read_regular_file(job.real),
            format=job.format,
            environ=self._environ,
            deep=self.deep,
            stdlib=False,
        )

    def _packed(self, job: _Job) -> str:
        return pack(self._parse(job))

    def _keep(self, job: _Job, reading: Reading, packed: str | None = None) -> None:
        self._readings[str(job.real), job.format] = reading
        if job.stamp:
            packed = packed or pack(reading)
            if redact(packed) == packed:  # An address with a password is not copied anywhere.
                job.table.put(f"{job.format} {job.real}", job.stamp, packed)

    def _shown(self, real: Path) -> str:
        if (path := str(real)) not in self._statuses:
            return display(real)
        folder, _, name = path.rpartition("/")
        return self._folders[folder].shown + name

"""Reads each file once: from the cache, in this process, or in a second one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Files
from slopguard.collect.memory import WORTH_STORING, ScanCache, Table, pack, signature, unpack
from slopguard.collect.parallel import share
from slopguard.core.inputs import digest
from slopguard.core.model import Reading
from slopguard.core.stdlib import is_stdlib
from slopguard.core.text import may_hold_secret
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError


class _FileToRead(NamedTuple):
    real: Path
    format: str | None
    table: Table
    stamp: str | None
    skips: Callable[[str], bool] = is_stdlib


class Readings:
    def __init__(
        self,
        files: Files,
        environ: Mapping[str, str],
        *,
        deep: bool = False,
        memory: ScanCache | None = None,
    ) -> None:
        self.files, self.environ, self.deep = files, environ, deep
        self._memory = memory or ScanCache()
        self._readings: dict[tuple[str, str | None], Reading] = {}

    def read(self, real: Path, format: str | None) -> Reading:
        """Read a file that `Files.locate` gave. Its includes are not followed."""
        key = (str(real), format)
        if key not in self._readings:
            # A .txt file that turns out to be a manual page was taken for a manifest.
            is_manifest = formats.is_manifest(format) or (
                format == "rest" and real.suffix == ".txt"
            )
            if job := self._recall(real, format, self._memory.manifests if is_manifest else None):
                self._keep(job, self._parse(job))
        # A Python file's uses are read later, once it is known which of its imports matter.
        if self.deep and self._readings[key].imports and real.suffix != ".py":
            return self._parse(_FileToRead(real, format, Table(), None), deep=True)
        return self._readings[key]

    def read_ahead(
        self,
        sources: Sequence[tuple[Path, str | None]],
        manifests: Callable[[], object],
        own_packages: Callable[[], list[str]],
    ) -> None:
        """Read many files the quick way. `read` still gives each result, or its error.

        `manifests` is called to read all but the locks, if a second process leaves time for it.
        Imports of `own_packages` are left out: they are most of a project's, and name no other.
        """
        plain = [
            (path, format)
            for path, format in sources
            if not formats.is_manifest(format) and self.files.status(str(path))
        ]
        if len(plain) < WORTH_STORING:
            return
        own = own_packages()
        skips = cache(lambda module: module in own or is_stdlib(module))
        variant = digest(ascii(own).encode())[:16]
        jobs = []
        for path, format in plain:
            if job := self._recall(path, format, self._memory.others, variant):
                # Under `deep`, any import at all marks another kind of file as code.
                jobs.append(job._replace(skips=skips) if path.name.endswith(".py") else job)
        # Locks come first, since one can take as long as hundreds of other files.
        locks = (self._recall(*e, self._memory.manifests) for e in sources if formats.is_lock(e[1]))
        shared = [job for job in locks if job and self.files.status(str(job.real))]
        shared += (job for job in jobs if job.format == "python")

        def rarer_formats() -> None:
            # In one process only, since loading their readers is most of the cost.
            manifests()
            for job in jobs:
                if job.format != "python":
                    self._try(job)

        for job, packed in share(shared, self._try, self._packed, rarer_formats):
            if reading := unpack(packed, self.files.shown(job.real)):
                self._keep(job, reading, packed)
        for job in jobs:
            self._try(job)

    def _recall(
        self, real: Path, format: str | None, table: Table | None, variant: str = ""
    ) -> _FileToRead | None:
        """Take the reading from the cache, or else say what is to be done.

        `variant` stands for whatever the reading depends on besides the file.
        """
        path = str(real)
        status = self.files.status(path) if table and table.is_kept else None
        if table is None or status is None:
            return _FileToRead(real, format, Table(), None)
        if stamp := signature(path, status):
            stamp += variant
        packed = table.get(f"{format} {path}", stamp)
        if packed and (reading := unpack(packed, self.files.shown(real))):
            self._readings[path, format] = reading
            return None
        return _FileToRead(real, format, table, stamp)

    def _try(self, job: _FileToRead) -> None:
        if (str(job.real), job.format) not in self._readings:
            with suppress(UnreadableError):
                self._keep(job, self._parse(job))

    def _parse(self, job: _FileToRead, *, deep: bool = False) -> Reading:
        return formats.read(
            self.files.shown(job.real),
            self.files.data(job.real),
            format=job.format,
            environ=self.environ,
            deep=deep,
            skips=job.skips,
        )

    def _packed(self, job: _FileToRead) -> str:
        return pack(self._parse(job))

    def _keep(self, job: _FileToRead, reading: Reading, packed: str | None = None) -> None:
        self._readings[str(job.real), job.format] = reading
        if job.stamp:
            packed = packed or pack(reading)
            if not may_hold_secret(packed):
                job.table.put(f"{job.format} {job.real}", job.stamp, packed)

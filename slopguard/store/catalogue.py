"""The bundled tables: download ranks, import names, makers and the listing of public projects."""

import os
import re
import sqlite3
import threading
import zlib
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, cast

from slopguard.core.model import Name, is_valid_name
from slopguard.store.datasets import RANKS, Dataset, Unreadable
from slopguard.store.sqlite import connect_immutable

BUNDLED = Path(__file__).with_name("catalogue.db")

# Generated clients ship `speech_v1` and `speech_v1p1beta1` beside `speech`.
_API_VERSION = re.compile(r"_v\d[a-z\d]{0,12}$")
_DEEPEST_MODULE = 8
_GITHUB_ACCOUNT = re.compile(r"(?:^|[/@])(?:www\.)?github\.com[/:]([a-z\d-]+)")

# scripts/build_public_names.py writes this listing. It is exact: a filter or a table of short
# hashes would let an attacker search for a name that fits.
PUBLIC_NAMES = Path(__file__).with_name("public_names.db")
FIRST_YEAR = 2005
LONGEST_PREFIX = 31
"""A page gives each name as a control code, for the length that it shares with the name before,
and then the rest."""

_ENTRY = re.compile(r"([\0-\x1f])([^\0-\x1f]+)")


class _Refreshed(NamedTuple):
    ranks: Mapping[Name, int] | None = None
    ranked_at: float | None = None
    fault: str | None = None
    digest: str = ""


class ModuleProvider(NamedTuple):
    project: Name
    module: str
    """The leading part of the import that the project provides."""
    rank: int | None
    certain: bool
    """The project is ranked or curated. Otherwise only its own upload says so."""


class Catalogue:
    def __init__(self, path: Path = BUNDLED) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._ranked: Mapping[Name, int] | None = None
        self._packed = lru_cache(maxsize=4096)(self._read_packed)

    @property
    def ranked_at(self) -> float:
        return self._refreshed.ranked_at or self.bundled_at

    @property
    def bundled_at(self) -> float:
        return float(self._query("SELECT value FROM about WHERE key = 'ranked_at'")[0][0])

    @property
    def ranks_fault(self) -> str | None:
        """Why the refreshed ranks could not be read; the bundled ones then stand in."""
        return self._refreshed.fault

    @property
    def ranks_digest(self) -> str:
        """Tells one refreshed list from another; empty for the bundled one."""
        return self._refreshed.digest

    @cached_property
    def _refreshed(self) -> _Refreshed:
        self._stamp = stamp(RANKS)
        return (
            _load_refreshed(newer_than=self.bundled_at) if self._path == BUNDLED else _Refreshed()
        )

    def reload_ranks(self) -> None:
        """For a process that outlives an update. It costs nothing until ranks have been read."""
        if "_refreshed" in vars(self) and stamp(RANKS) != self._stamp:
            vars(self).pop("_refreshed", None)

    def rank(self, name: str) -> int | None:
        if (ranks := self._refreshed.ranks) is not None:
            return ranks.get(Name(name))
        rows = self._query("SELECT rank FROM ranks WHERE name = ?", name)
        return rows[0][0] if rows else None

    def ranked(self) -> Mapping[Name, int]:
        """Every ranked name, the most downloaded first."""
        if (refreshed := self._refreshed.ranks) is not None:
            return refreshed
        if self._ranked is None:
            # One row of text loads several times faster than a row a name.
            [(names, ranks)] = self._query("SELECT names, ranks FROM ranking")
            pairs = zip(names.split(), map(int, ranks.split()), strict=True)
            self._ranked = MappingProxyType(dict(pairs))
        return self._ranked

    def providers(self, module: str) -> tuple[ModuleProvider, ...]:
        """Who provides the longest known prefix of a dotted import, best first.

        The search stops at a namespace: its members say nothing of one another.
        An unranked project is left out when it is the only one and has the module's own name.
        """
        parts = module.split(".")[:_DEEPEST_MODULE]
        for length in range(len(parts), 0, -1):
            prefix = ".".join(parts[:length])
            if length < len(parts) and self.is_namespace(prefix):
                break
            found = self._exact_providers(prefix, prefix)
            if not found and length > 1 and _API_VERSION.search(prefix):
                found = self._exact_providers(_API_VERSION.sub("", prefix), prefix)
            if found:
                return found
        return ()

    def is_namespace(self, module: str) -> bool:
        """Whether separate projects provide this module's children, as in `google.cloud`."""
        return bool(self._query("SELECT 1 FROM namespaces WHERE module = ?", module))

    def is_generic(self, module: str) -> bool:
        """Whether the name, like `utils`, nearly always means a program's own code."""
        return bool(self._query("SELECT 1 FROM generic WHERE module = ?", module))

    def modules_of(self, project: str) -> tuple[str, ...]:
        """Its modules, dotted within a namespace.

        Empty if unknown, and for an unranked project whose only module has its own name.
        """
        return self._packed("modules", project)

    def importable_as(self, name: Name) -> tuple[ModuleProvider, ...]:
        """The ranked providers of a module that is spelt like this name, in any case."""
        if not is_valid_name(name):
            return ()
        rows = self._query(
            "SELECT project, module FROM providers LEFT JOIN ranks ON name = project"
            " WHERE spelling = ? ORDER BY position, rank",
            name.replace("-", ""),
        )
        found = (self._provider(project, module) for project, module in rows)
        return tuple(each for each in found if each.rank is not None)

    def aliases(self) -> list[tuple[str, Name]]:
        """Well-known import names that differ from their project's name."""
        return self._query("SELECT module, project FROM aliases")

    def from_same_account(self, repository: str) -> tuple[Name, ...]:
        """Popular projects that link to the same GitHub account. Anybody can write such a link."""
        if not (found := _GITHUB_ACCOUNT.search(repository.strip().lower())):
            return ()
        rows = self._query("SELECT projects FROM makers WHERE account = ?", found[1])
        return tuple(rows[0][0].split()) if rows else ()

    def _exact_providers(self, key: str, module: str) -> tuple[ModuleProvider, ...]:
        rows = self._query(
            "SELECT project FROM providers WHERE spelling = ? AND module = ? ORDER BY position",
            squash(key),
            key,
        )
        if rows:
            return tuple(self._provider(project, module) for (project,) in rows)
        claimants = self._packed("claimants", key)
        return tuple(self._provider(each, module, certain=False) for each in claimants)

    def _provider(self, project: str, module: str, *, certain: bool = True) -> ModuleProvider:
        return ModuleProvider(Name(project), module, self.rank(project), certain)

    def _read_packed(self, table: str, key: str) -> tuple[str, ...]:
        """Look a key up in a table of compressed pages, each of sorted `key value...` lines."""
        rows = self._query(
            f"SELECT page FROM {table} WHERE first <= ? ORDER BY first DESC LIMIT 1", key
        )
        if not rows or " " in key:
            return ()
        _, _, rest = _unpacked(rows[0][0]).partition(f"\n{key} ")
        return tuple(rest.partition("\n")[0].split())

    def _query(self, sql: str, *values: str) -> list[Any]:
        with self._lock:
            if self._connection is None:
                self._connection = connect_immutable(self._path, shared=True)
            try:
                return self._connection.execute(sql, values).fetchall()
            except UnicodeEncodeError:  # Undecodable bytes in scanned text name nothing here.
                return []


def squash(spelling: str) -> str:
    """A project or module name without case or separators."""
    return spelling.lower().replace("-", "").replace("_", "").replace(".", "")


_CATALOGUE = Catalogue()


def catalogue() -> Catalogue:
    return _CATALOGUE


@lru_cache(maxsize=4096)
def public_by(name: Name, path: Path = PUBLIC_NAMES) -> float | None:
    """The end of the month of the project's last listed release. None if it is not listed."""
    if not is_valid_name(name):
        return None
    with closing(connect_immutable(path)) as database:
        query = "SELECT names, months FROM pages WHERE first <= ? ORDER BY first DESC LIMIT 1"
        names, months = database.execute(query, (name,)).fetchone() or (b"", b"")
    listed = ""
    entries = _ENTRY.findall(zlib.decompress(names).decode()) if names else ()
    for position, (shared, rest) in enumerate(entries):
        listed = listed[: ord(shared)] + rest
        if listed == name:
            years, month = divmod(ord(zlib.decompress(months).decode()[position]), 12)
            return datetime(FIRST_YEAR + years, month + 1, 1, tzinfo=UTC).timestamp()
    return None


def stamp(kind: str) -> tuple[int, int] | None:
    """Changes when the data set is replaced."""
    return stamp_of(Dataset(kind).path)


def stamp_of(path: Path | str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _load_refreshed(newer_than: float) -> _Refreshed:
    stored = Dataset(RANKS)
    try:
        about = stored.about()
        if about is None or about.dated <= newer_than:
            return _Refreshed()
        text = stored.whole()
    except Unreadable as fault:
        return _Refreshed(fault=str(fault))
    ranks = dict(zip(cast("list[Name]", text.split()), count(1)))
    digest = f"{zlib.crc32(text.encode()):08x}"
    return _Refreshed(MappingProxyType(ranks), about.dated, digest=digest)


@lru_cache(maxsize=64)
def _unpacked(page: bytes) -> str:
    return zlib.decompress(page).decode()

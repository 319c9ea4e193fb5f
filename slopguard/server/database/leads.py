"""For each name, releases that may vouch for it. Every check confirms them with the index."""

from collections.abc import Iterable, Set

from sqlalchemy import select

from slopguard.core.model import Name, TrustLink
from slopguard.server.database.connection import Database
from slopguard.server.database.tables import shared
from slopguard.store.catalogue import catalogue

_MOST_PER_NAME = 8
_MOST_PER_CHECK = 64
_SAME_OWNERS = " owners"


class Leads:
    """One row for each pair of projects, with the release that was added last."""

    def __init__(self, database: Database, kind: str) -> None:
        self._database, self._kind = database, kind

    def above(self, names: Iterable[Name]) -> set[TrustLink]:
        """Those that lead to these names, at any depth."""
        found: set[TrustLink] = set()
        seen: set[Name] = set()
        level = set(names)
        while level and len(found) < _MOST_PER_CHECK:
            seen |= level
            found.update(link for name in level for link in self._best(name))
            level = {link.name for link in found} - seen
        return found

    def add(self, links: Set[tuple[Name, TrustLink]]) -> None:
        if not links:
            return
        rows = {(f"{self._kind} {name}", _key(link)): link.version for name, link in sorted(links)}
        kinds, keys = zip(*rows, strict=True)
        query = select(shared).where(shared.c.kind.in_(kinds), shared.c.key.in_(keys))
        with self._database.reading() as connection:
            known = {(kind, key): value for kind, key, value in connection.execute(query)}
        new = [
            {"kind": kind, "key": key, "value": version}
            for (kind, key), version in sorted(rows.items())
            if known.get((kind, key)) != version
        ]
        if new:
            insert = self._database.insert(shared)
            upsert = insert.on_conflict_do_update(
                index_elements=["kind", "key"], set_={"value": insert.excluded.value}
            )
            with self._database.writing() as connection:
                connection.execute(upsert, new)

    def _best(self, name: Name) -> list[TrustLink]:
        """The most downloaded projects are the likeliest to pass trust on."""
        query = select(shared.c.key, shared.c.value).filter_by(kind=f"{self._kind} {name}")
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
        links = [TrustLink(key.removesuffix(_SAME_OWNERS), version) for key, version in rows]
        links.sort(key=lambda link: (catalogue().rank(link.name) or float("inf"), link))
        return links[:_MOST_PER_NAME]


def _key(link: TrustLink) -> str:
    return link.name if link.version else link.name + _SAME_OWNERS

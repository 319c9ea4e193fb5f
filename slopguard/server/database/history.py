"""Names seen missing, owners and trust links: what one machine keeps in its history file."""

import json
from collections.abc import Iterable, Mapping, Set

from sqlalchemy import Connection, bindparam, select

from slopguard.core.model import Answer, Name, Owners, Past, TrustLink
from slopguard.server.database import Database
from slopguard.server.database.tables import shared
from slopguard.store.catalogue import catalogue
from slopguard.store.history import index_key
from slopguard.store.sightings import Sighting, see

_MOST_PER_NAME = 8
_MOST_PER_CHECK = 64
_SAME_OWNERS = " owners"
_SIGHTINGS = select(shared.c.key, shared.c.value).where(
    shared.c.kind == bindparam("kind"), shared.c.key.in_(bindparam("names", expanding=True))
)


class TeamHistory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def links(self, index_url: str) -> "TeamTrustLinks":
        return TeamTrustLinks(self._database, f"link {index_key(index_url)}")

    def observe(self, index_url: str, answers: Mapping[Name, Answer]) -> dict[Name, Past]:
        if not answers:
            return {}
        kind = f"sighting {index_key(index_url)}"
        rows = self._database.read(_SIGHTINGS, {"kind": kind, "names": list(answers)})
        before = dict.fromkeys(answers, Sighting()) | {name: _sighting(text) for name, text in rows}
        after = {name: see(before[name], answer) for name, answer in answers.items()}
        # In a fixed order, so that two replicas cannot wait for each other's rows.
        if news := sorted(name for name in after if after[name] != before[name]):
            with self._database.writing() as connection:
                for name in news:
                    after[name] = self._record(connection, kind, name, answers[name])
        return {name: sighting.past for name, sighting in after.items()}

    def _record(self, connection: Connection, kind: str, name: Name, answer: Answer) -> Sighting:
        """Reads the row again under its lock, as another replica may have written meanwhile."""
        key = {"kind": kind, "key": name}
        lock = self._database.upsert(shared, key, {"value": _text(Sighting())}, {"kind": kind})
        stored = connection.execute(lock.returning(shared.c.value)).scalar_one()
        seen = see(_sighting(stored), answer)
        connection.execute(shared.update().filter_by(**key).values(value=_text(seen)))
        return seen


class TeamTrustLinks:
    """Trust links: a row for each pair of projects, with the release that was added last."""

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
        known = {(kind, key): value for kind, key, value in self._database.read(query)}
        self._database.share({key: rows[key] for key in rows if known.get(key) != rows[key]})

    def _best(self, name: Name) -> list[TrustLink]:
        """The most downloaded projects are the likeliest to pass trust on."""
        query = select(shared.c.key, shared.c.value).filter_by(kind=f"{self._kind} {name}")
        rows = self._database.read(query)
        links = [TrustLink(key.removesuffix(_SAME_OWNERS), version) for key, version in rows]
        links.sort(key=lambda link: (catalogue().rank(link.name) or float("inf"), link))
        return links[:_MOST_PER_NAME]


def _key(link: TrustLink) -> str:
    return link.name if link.version else link.name + _SAME_OWNERS


def _text(sighting: Sighting) -> str:
    return json.dumps({"holders": sighting.holders, **sighting.past._asdict()})


def _sighting(text: str) -> Sighting:
    fields = json.loads(text)
    for key in ("holders", "earlier_holders"):
        if fields[key]:
            owners, organisation = fields[key]
            fields[key] = Owners(tuple(owners), organisation)
    return Sighting(fields.pop("holders"), Past(**fields))

"""Which of the addresses in a run the user has not chosen."""

from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from slopguard.core.model import Mention, requirements_among
from slopguard.evidence.index.discovery import (
    Indexes,
    canonical,
    is_pypi_host,
    pypi_file_host,
    pypi_url,
)


class Addresses:
    def __init__(self, indexes: Indexes, mentions: Iterable[Mention]) -> None:
        self._indexes = indexes
        self._file_hosts: dict[tuple[str, tuple[str, ...]], Counter[str]] = {}
        for each in requirements_among(mentions):
            if each.file_hosts:
                key = each.location.path, each.indexes
                self._file_hosts.setdefault(key, Counter()).update(each.file_hosts)

    def untrusted(self, mentions: Sequence[Mention]) -> frozenset[str]:
        named = {each.url for each in mentions if each.url}
        named.update(index for each in mentions for index in each.indexes)
        locked = requirements_among(mentions)
        odd = (h for each in locked for h in each.file_hosts if not self._is_usual(h, each))
        return frozenset([*(each for each in named if not self._indexes.knows(each)), *odd])

    def _is_usual(self, host: str, mention: Mention) -> bool:
        """Whether a lock's index can be expected to keep its files there."""
        address = canonical(host)
        if address is None:
            return False
        configured = (self._indexes.reference, *self._indexes.trusted)
        if is_pypi_host(urlsplit(address).hostname or "") or any(
            index.url.startswith(address) for index in configured
        ):
            return True
        if pypi_file_host() and [*map(canonical, mention.indexes)] == [pypi_url()]:
            return False
        # Many indexes keep their files on another host, so only an odd one out tells.
        counts = self._file_hosts[mention.location.path, mention.indexes]
        return counts.most_common(1)[0][0] == host

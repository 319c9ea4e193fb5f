"""What a scan finds in a snapshot, and the terms in which it is compared with today's."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from slopguard.collect.scanning import take_inventory
from slopguard.core.inventory import Inventory
from slopguard.core.model import LockedFile, Mention, Requirement, Use
from slopguard.core.settings import Settings
from slopguard.store.disk import display

if TYPE_CHECKING:
    from slopguard.collect.changes.snapshot import Snapshot


@dataclass(frozen=True)
class Earlier:
    snapshot: Snapshot
    found: Inventory

    def path_today(self, path: str | Path) -> Path:
        return self.snapshot.root / os.path.relpath(path, self.snapshot.folder)

    def shown_today(self, path: str) -> str:
        return display(self.path_today(path))


def read_earlier(snapshot: Snapshot, targets: Sequence[str], settings: Settings) -> Earlier:
    """The whole tree, since a line may have moved from anywhere, and targets that it skips."""
    there = replace(settings, root=snapshot.folder)
    twins = (snapshot.twin(Path(given)) for given in targets if given != "-")
    paths = [snapshot.folder]
    paths += (twin for twin in twins if twin and _is_plain(twin))
    return Earlier(snapshot, take_inventory(list(map(str, dict.fromkeys(paths))), there))


def _is_plain(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == str(path)


class Terms(NamedTuple):
    """What a mention asks for, however it is spelt."""

    versions: frozenset[str]
    url: str | None
    indexes: frozenset[str]
    file_hosts: frozenset[str]
    files: frozenset[LockedFile]


def terms_of(mention: Mention) -> Terms:
    return Terms(
        frozenset(filter(None, "".join(mention.specifier.split()).split(","))),
        mention.url,
        frozenset(index.rstrip("/") for index in mention.indexes),
        frozenset(mention.file_hosts if isinstance(mention, Requirement) else ()),
        frozenset(mention.files if isinstance(mention, Requirement) else ()),
    )


def accessed_path(mention: Mention) -> tuple[str, ...]:
    return mention.access.path if isinstance(mention, Use) else ()


def fingerprint(path: str | Path) -> str | None:
    """Of the content, but for the line ends that a checkout may change. None if unreadable."""
    digest = hashlib.sha256()
    try:
        if os.path.islink(path):
            digest.update(b"link " + os.fsencode(os.readlink(path)))
            # What lies behind it may be outside the tree, and is not to be opened.
            if os.path.isfile(path):
                digest.update(b" %d" % os.path.getsize(path))
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                while chunk := file.readline(1 << 20):
                    digest.update(chunk.replace(b"\r\n", b"\n"))
        else:
            return None
    except (OSError, ValueError):
        return None
    return digest.hexdigest()

"""Local find-links and `file://` indexes, and which of their files an install can reach."""

import re
import threading
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from slopguard.collect.tree.draft import locate
from slopguard.core.filenames import Claim, claims_of
from slopguard.core.model import Location, Name, Requirement, normalise
from slopguard.readers.links import read_links

_REQUIRES = re.compile(rb"^Requires-Dist:\s*+([\w.-]++)", re.IGNORECASE | re.MULTILINE)
_ALWAYS_REQUIRES = re.compile(rb"^Requires-Dist: *+([\w.-]++)[^;@\n]*+$", re.MULTILINE)
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_LONGEST_METADATA = 1 << 24

Needs = Iterable[Name] | None
"""What a release requires under any marker or extra; None if only running it would tell."""


class LocalFiles:
    """Thread-safe."""

    def __init__(self) -> None:
        self._files: dict[Name, list[tuple[Claim, Path]]] = {}
        self._held: dict[Name, list[Path]] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._files)

    def add(self, source: Path) -> None:
        """Raises OSError."""
        for claim, path in _offers(source):
            self._files.setdefault(claim.name, []).append((claim, path))

    def add_held(self, name: Name, path: Path) -> None:
        """A wheel or `.dist-info` folder that the installer has already, and so never asks for."""
        self._held.setdefault(name, []).append(path)

    def reach(self, needs: Needs) -> list[Requirement]:
        """The files that these projects lead to."""
        seen: set[Name] = set()
        with self._lock:
            pending = list(self._files if needs is None else needs)
            while pending and not seen.issuperset(self._files):
                if (name := pending.pop()) not in seen:
                    seen.add(name)
                    paths = [path for _, path in self._files.get(name, ())]
                    for path in (*paths, *self._held.get(name, ())) if needs is not None else ():
                        more = needs_of(path)
                        pending += self._files if more is None else more
            reached = [each for name in self._files if name in seen for each in self._files[name]]
        return [_requirement(claim, path) for claim, path in reached]

    def settle(self, mentions: Iterable[Requirement]) -> None:
        """These have been admitted, with all that they lead to."""
        with self._lock:
            for mention in mentions:
                self._files.pop(mention.name, None)


def local_path(address: str, folder: Path) -> Path | None:
    """None for a remote address. Hatch, PDM and uv have names for the project's `folder`."""
    for placeholder in ("file:///${PROJECT_ROOT}", "{root:uri}", "${PROJECT_ROOT}"):
        address = address.replace(placeholder, folder.as_uri())
    if address.lower().startswith("file:"):
        from urllib.request import url2pathname

        address = url2pathname(urlsplit(address).path)
    elif "://" in address:
        return None
    return locate(folder, address)


def absolute(address: str, folder: Path) -> str:
    return str(local_path(address, folder) or address)


def archive_requirements(path: Path) -> list[Requirement]:
    return [_requirement(claim, path) for claim in claims_of(path.name)]


def _requirement(claim: Claim, path: Path) -> Requirement:
    location = Location(str(path), 0, 1, "command")
    return Requirement(claim.name, location, claim.specifier, indexes=(str(path.parent),))


def needs_in(metadata: bytes) -> Needs:
    if not re.search(rb"^Name:", metadata, re.IGNORECASE | re.MULTILINE):
        return None
    return [normalise(name.decode()) for name in _REQUIRES.findall(metadata)]


def sure_needs_in(metadata: bytes) -> list[Name]:
    """Those without a marker or an address."""
    return [normalise(name.decode()) for name in _ALWAYS_REQUIRES.findall(metadata)]


def needs_of(path: Path) -> Needs:
    import zipfile

    try:
        if path.suffix == ".dist-info":
            return needs_in((path / "METADATA").read_bytes())
        if path.suffix != ".whl" or not path.is_file():
            return None
        with zipfile.ZipFile(path) as wheel:
            (member,) = (each for each in wheel.infolist() if _METADATA.fullmatch(each.filename))
            return needs_in(wheel.read(member)) if member.file_size < _LONGEST_METADATA else None
    except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error):
        return None


def _offers(source: Path) -> Iterator[tuple[Claim, Path]]:
    if source.is_dir():
        files = sorted([*source.iterdir(), *source.glob("*/index.html")])
    else:
        files = [source] if source.is_file() else []
    for file in files:
        if file.suffix.lower() not in (".html", ".htm"):
            yield from ((claim, file) for claim in claims_of(file.name))
            continue
        for link in read_links(file.absolute().as_uri(), "text/html", file.read_bytes()):
            if link.url.lower().startswith("file:") and (path := local_path(link.url, file.parent)):
                yield from ((claim, path) for claim in link.claims())

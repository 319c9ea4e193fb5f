"""Which of a release's wheels to read, and from where."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from slopguard.core.model import Name
from slopguard.evidence.index.discovery import Index
from slopguard.evidence.index.pages import File

_PLAIN_NAME = re.compile(r"[\w.!+-]{1,250}\.whl", re.ASCII)
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")


class WheelLink(NamedTuple):
    filename: str
    url: str
    sha256: str

    @property
    def key(self) -> str:
        # A query is a signature that changes with every page.
        address = f"{self.filename} {self.url.partition('?')[0]}"
        return self.sha256 or f"at-{hashlib.sha256(address.encode(errors='replace')).hexdigest()}"


def choose(
    index: Index, page: str, files: Iterable[File], name: Name, version: str
) -> WheelLink | None:
    """The same on every machine, so that a laptop and CI agree."""
    wanted = Version(version)
    ranked = []
    for file in files:
        if not file.url or not _PLAIN_NAME.fullmatch(file.filename):
            continue
        try:
            project, its_version, _, tags = parse_wheel_filename(file.filename)
            if str(project) != name or its_version != wanted:
                continue
        except ValueError:
            continue
        if link := link_to(index, page, file):
            fit = max(_fit(tag.interpreter, tag.platform) for tag in tags)
            ranked.append((not file.yanked, fit, link))
    return max(ranked)[2] if ranked else None


def link_to(index: Index, page: str, file: File) -> WheelLink | None:
    """None if the page gives no address that may be contacted."""
    schemes = ("http", "https", "file") if index.is_local else ("http", "https")
    try:
        url = urlsplit(urljoin(page, file.url))
    except ValueError:
        return None
    if not (file.url and url.scheme in schemes and (url.hostname or url.scheme == "file")):
        return None
    bare = url._replace(netloc=url.netloc.rpartition("@")[2], fragment="").geturl()
    sha256 = file.sha256.lower() if _SHA256.fullmatch(file.sha256) else ""
    return WheelLink(file.filename, bare, sha256)


def _fit(interpreter: str, platform: str) -> tuple[int, ...]:
    return (
        interpreter.startswith(("py3", "cp3")),
        platform == "any",
        platform.startswith("manylinux"),
        platform.endswith("x86_64"),
        len(interpreter),  # cp310 is later than cp39.
    )

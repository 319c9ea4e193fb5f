"""A project's page in the Simple API, as JSON or HTML: parsed, filtered and rendered."""

from __future__ import annotations

import hashlib
import io
import json
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qs, urljoin, urlsplit

from packaging.version import Version

from slopguard.core.inventory import host_of
from slopguard.core.model import DAY, Name, Project, Release, normalise
from slopguard.core.versions import (
    ReleaseId,
    claim_for,
    claims_of,
    file_name,
    is_archive,
    name_digest,
    splits,
)
from slopguard.index.replies import NoAnswer

if TYPE_CHECKING:
    from slopguard.index.anchors import Anchor

JSON = "application/vnd.pypi.simple.v1+json"
HTML = "application/vnd.pypi.simple.v1+html"
ACCEPT = f"{JSON}, {HTML};q=0.1, text/html;q=0.01"

_PAGE_TYPES = {JSON, "application/json", HTML, "text/html", ""}
_STATUSES = {"active", "archived", "deprecated", "quarantined"}
_HEADING = re.compile(r"links for ([\w.-]{1,256})", re.ASCII)
_ABSOLUTE = re.compile(r"https?://[\w.:-]+/", re.ASCII)
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
# No index is older. An earlier date is a placeholder, and must not pass for age.
_EARLIEST = datetime(2002, 1, 1, tzinfo=UTC).timestamp()
_ANOTHER_PROJECT = "sent the page of another project"
_NO_PROJECT_PAGE = "sent a page that is no project's, perhaps a login page"
_MALFORMED = "sent a page that is cut off or malformed"
_TOO_NEW = "speaks a newer version of the Simple API"
_compact = json.JSONEncoder(separators=(",", ":")).encode


class File(NamedTuple):
    filename: str
    url: str = ""
    """As the page gives it, perhaps relative."""
    version: str = ""
    """Empty unless it is an installable file of the page's own project."""
    upload_time: str = ""
    hashes: Mapping[str, str] = {}
    requires_python: str = ""
    yanked: bool = False
    yank_reason: str = ""
    has_metadata: bool = False
    """The index serves its core metadata apart (PEP 658)."""
    metadata_hashes: Mapping[str, str] = {}
    size: int | None = None
    attested: bool = False

    @property
    def sha256(self) -> str:
        return self.hashes.get("sha256", "")

    @property
    def uploaded(self) -> float | None:
        return _moment(self.upload_time)


class Link(NamedTuple):
    """A file's absolute address, and the address of the page that lists it."""

    url: str
    label: str
    page: str

    def claims(self) -> list[ReleaseId]:
        egg = parse_qs(urlsplit(self.url).fragment).get("egg", [""])[0]
        names = (egg, file_name(self.url), self.label)
        project = project_of(self.page)
        if claim := next(filter(None, (claim_for(project, name) for name in names)), None):
            # Whatever a page says, a wheel is installed as what its own name says.
            return [claim, *claims_of(names[1])] if names[1].endswith(".whl") else [claim]
        by_egg = [claim for claim in splits(egg) if claim.version]
        return by_egg + claims_of(names[1]) or claims_of(self.label)


class Page:
    """What an index lists under one name."""

    def __init__(self, name: Name, files: Iterable[File] = (), status: str = "active") -> None:
        self.name, self.files, self.status = name, list(files), status
        self._fault = ""

    @staticmethod
    def parse(name: Name, content_type: str, body: bytes) -> Page:
        """Never fails, since the proxy must know every link that an installer could follow.

        It is `project` that rejects a page which is no sound evidence. pypi_simple would reject
        pages that installers accept, and takes a third of a second to load.
        """
        media_type, _, parameters = content_type.lower().partition(";")
        charset = parameters.partition("charset=")[2].partition(";")[0].strip("\"' ")
        page = _JsonPage(name, body) if "json" in media_type else _HtmlPage(name, body, charset)
        if media_type.strip() not in _PAGE_TYPES:
            page._fault = "sent neither JSON nor HTML"
        return page

    @cached_property
    def installable(self) -> list[File]:
        return [file for file in self.files if file.version]

    @cached_property
    def last_upload(self) -> float | None:
        return _moment(max((file.upload_time for file in self.files), default=""))

    def links(self, address: str) -> Iterator[Link]:
        """`address` is where the page came from."""
        for file in self.files:
            if _ABSOLUTE.match(file.url):  # Nearly all are, and joining thousands is slow.
                yield Link(file.url, file.filename, address)
            elif file.url:
                with suppress(ValueError):  # No installer can fetch it either.
                    yield Link(urljoin(address, file.url), file.filename, address)

    def project(self) -> Project:
        """Raises NoAnswer."""
        if self._fault:
            raise NoAnswer(self._fault)
        return _project_from(self)

    def without(self, filenames: Collection[str]) -> bytes:
        """The page without these files. One that was parsed keeps its form and all else in it."""
        kept = (file for file in self.files if file.filename not in filenames)
        return Page(self.name, kept, self.status).render(JSON)

    def render(self, media_type: str) -> bytes:
        # From 1.1 on, every file must have a size.
        api_version = "1.0" if any(file.size is None for file in self.files) else "1.4"
        # File by file: as one text, 20,000 of them would take many times their size.
        body = io.BytesIO()
        if media_type == JSON:
            document = {
                "meta": {"api-version": api_version},
                "name": self.name,
                "project-status": {"status": self.status},
                "versions": list(dict.fromkeys(file.version for file in self.installable)),
            }
            body.write(_compact(document)[:-1].encode() + b',"files":[')
            for number, file in enumerate(self.files):
                body.write(b"," * bool(number) + _compact(_as_entry(file)).encode())
            body.write(b"]}")
            return body.getvalue()
        from html import escape

        title = f"Links for {self.name}"
        lines = [
            "<!DOCTYPE html>",
            '<html><head><meta charset="utf-8">',
            f'<meta name="pypi:repository-version" content="{api_version}">',
            f'<meta name="pypi:project-status" content="{escape(self.status)}">',
            f"<title>{title}</title></head><body><h1>{title}</h1>",
        ]
        for line in chain(lines, map(_as_anchor, self.files), ["</body></html>"]):
            body.write(f"{line}\n".encode(errors="replace"))
        return body.getvalue()

    def _note_fault(self, fault: str) -> None:
        self._fault = self._fault or fault


def read_links(address: str, content_type: str, body: bytes) -> Iterator[Link]:
    return Page.parse(project_of(address), content_type, body).links(address)


def project_of(address: str) -> Name:
    return normalise(file_name(address.removesuffix("index.html")))


def index_of(address: str) -> str:
    return urljoin(address.partition("?")[0].rstrip("/"), ".")


class _JsonPage(Page):
    """Also reads a release's page in the JSON API, which Poetry uses, with its other keys."""

    def __init__(self, name: Name, body: bytes) -> None:
        super().__init__(name)
        try:
            document = json.loads(body)
        except (ValueError, RecursionError):
            document = None
        self._document: dict[str, Any] = self._typed(document, dict) or {}
        meta = self._typed(self._document.get("meta"), dict) or {}
        if not _is_version_1(meta.get("api-version", "1")):
            self._note_fault(_TOO_NEW)
        listed_as = self._document.get("name")
        if not isinstance(listed_as, str) or self._document.get("files") is None:
            self._note_fault(_MALFORMED)
        elif normalise(listed_as) != name:
            self._note_fault(_ANOTHER_PROJECT)
        status = self._document.get("project-status") or meta.get("project-status")
        status = status.get("status") if isinstance(status, dict) else status
        self.status = _status(self._typed(status, str) or "")
        self._key = "files" if "files" in self._document else "urls"
        entries = self._typed(self._document.get(self._key), list) or []
        self._entries = [entry for entry in entries if isinstance(entry, dict)]
        if len(self._entries) < len(entries):
            self._note_fault(_MALFORMED)
        self.files = list(map(self._file, self._entries))

    def without(self, filenames: Collection[str]) -> bytes:
        kept = [entry for entry in self._entries if entry.get("filename") not in filenames]
        document = self._document | {self._key: kept}
        if isinstance(document.get("versions"), list):
            gone = {file.version for file in self.files if file.filename in filenames}
            gone -= {file.version for file in self.files if file.filename not in filenames}
            document["versions"] = [each for each in document["versions"] if str(each) not in gone]
        return json.dumps(document).encode()

    def _file(self, entry: dict[str, Any]) -> File:
        get = entry.get
        if not isinstance(filename := get("filename"), str):
            self._note_fault(_MALFORMED)
            filename = ""
        hashes = self._typed(get("hashes") or get("digests") or None, dict) or {}
        if self._typed(hashes.get("sha256"), str) is None:
            hashes = {key: digest for key, digest in hashes.items() if key != "sha256"}
        url, python = get("url"), get("requires-python") or get("requires_python")
        yanked = self._typed(get("yanked"), (bool, str))
        metadata = get("core-metadata", get("dist-info-metadata"))
        return File(
            filename,
            url if isinstance(url, str) else "",
            _version(self.name, filename),
            self._typed(get("upload-time") or get("upload_time_iso_8601") or "", str) or "",
            hashes,
            python if isinstance(python, str) else "",
            yanked=yanked not in (False, None),
            yank_reason=yanked if isinstance(yanked, str) else "",
            has_metadata=metadata not in (False, None),
            metadata_hashes=metadata if isinstance(metadata, dict) else {},
            size=size if isinstance(size := get("size"), int) else None,
            attested=bool(get("provenance")),
        )

    def _typed(self, value: Any, kind: type | tuple[type, ...]) -> Any:
        """A value of another type is left out, and is a fault of the page."""
        if value is None or isinstance(value, kind):
            return value
        self._note_fault(_MALFORMED)
        return None


class _HtmlPage(Page):
    def __init__(self, name: Name, body: bytes, charset: str) -> None:
        from slopguard.index.anchors import Tags

        super().__init__(name)
        try:
            self._text, self._charset = body.decode(charset, "replace"), charset
        except LookupError:
            self._text, self._charset = body.decode(errors="replace"), "utf-8"
        self._tags = tags = Tags()
        try:
            tags.feed(self._text)
        except AssertionError:  # How html.parser rejects a malformed declaration.
            self._note_fault(_MALFORMED)
        self.status = _status(tags.meta.get("pypi:project-status", ""))
        self.files = [self._file(anchor) for anchor in tags.anchors]

    def project(self) -> Project:
        html, meta = self._text.lower(), self._tags.meta
        if "<" not in html or html.lstrip().startswith(("{", "[")):
            self._note_fault(_NO_PROJECT_PAGE)
        if _is_cut_off(html):
            self._note_fault(_MALFORMED)
        heading = _HEADING.search(html)
        if heading and normalise(heading[1]) != self.name:
            self._note_fault(_ANOTHER_PROJECT)
        if not _is_version_1(meta.get("pypi:repository-version", "1")):
            self._note_fault(_TOO_NEW)
        project = super().project()
        # An empty project must say that it is one. The root listing has the version too, and links.
        is_empty = "pypi:repository-version" in meta and not self.files
        if not (project.releases or heading or "pypi:project-status" in meta or is_empty):
            raise NoAnswer(_NO_PROJECT_PAGE)
        return project

    def without(self, filenames: Collection[str]) -> bytes:
        pairs = zip(self.files, self._tags.anchors, strict=True)
        tags = "|".join(re.escape(anchor.tag) for f, anchor in pairs if f.filename in filenames)
        text = re.sub(rf"(?:{tags})[^<]*(?:</[aA]\s*>)?", "", self._text) if tags else self._text
        return text.encode(self._charset, "replace")

    def _file(self, anchor: Anchor) -> File:
        attributes, label = anchor.attributes, "".join(anchor.label).strip()
        url, _, fragment = attributes["href"].partition("#")
        if "egg=" in fragment:
            url = attributes["href"]
        try:
            url = urljoin(self._tags.base, url)
            filename = file_name(url)
        except ValueError:  # No installer can fetch it either.
            url = filename = ""
        # Installers go by the address. Some indexes have the file's name only in the label.
        version = _version(self.name, filename)
        if not version and (is_archive(label) or claim_for(self.name, label)):
            filename, version = label, _version(self.name, label)
        metadata = attributes.get("data-core-metadata", attributes.get("data-dist-info-metadata"))
        return File(
            filename,
            url,
            version,
            attributes.get("data-upload-time", ""),
            _hashes(fragment),
            attributes.get("data-requires-python", ""),
            yanked="data-yanked" in attributes,
            yank_reason=attributes.get("data-yanked", ""),
            has_metadata=metadata not in (None, "false"),
            metadata_hashes=_hashes(metadata or ""),
            attested=bool(attributes.get("data-provenance")),
        )


def _is_cut_off(html: str) -> bool:
    if html.rfind("<") > html.rfind(">"):
        return True
    # Some hand-made pages are bare links, or never close <html>.
    opened = "<body" in html or ("<a " not in html and ("<html" in html or "<head" in html))
    return opened and "</body" not in html and "</html" not in html


def _is_version_1(api_version: object) -> bool:
    """A newer minor version is compatible by definition."""
    return str(api_version).partition(".")[0] == "1"


def _status(text: str) -> str:
    status = text.strip().lower()
    return status if status in _STATUSES else "active"


def _version(project: Name, filename: str) -> str:
    claim = claim_for(project, filename)
    return claim.version if claim else ""


def _moment(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _hashes(fragment: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in fragment.split("&"))
    return {key: digest for key, _, digest in pairs if key in hashlib.algorithms_guaranteed}


def _as_fragment(hashes: Mapping[str, str]) -> str:
    algorithm = "sha256" if "sha256" in hashes else next(iter(hashes), "")
    return f"{algorithm}={hashes[algorithm]}" if algorithm else ""


def _as_entry(file: File) -> dict[str, Any]:
    optional = {
        "requires-python": file.requires_python or None,
        "upload-time": file.upload_time or None,
        "size": file.size,
        "yanked": file.yank_reason or file.yanked,
        "core-metadata": (file.metadata_hashes or True) if file.has_metadata else None,
    }
    entry = {"filename": file.filename, "url": file.url, "hashes": file.hashes}
    return entry | {key: value for key, value in optional.items() if value is not None}


def _as_anchor(file: File) -> str:
    from html import escape

    metadata = (_as_fragment(file.metadata_hashes) or "true") if file.has_metadata else None
    attributes = {
        "href": f"{file.url}#{_as_fragment(file.hashes)}".removesuffix("#"),
        "data-requires-python": file.requires_python or None,
        "data-upload-time": file.upload_time or None,
        "data-yanked": file.yank_reason if file.yanked else None,
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,
    }
    given = (f'{key}="{escape(value)}"' for key, value in attributes.items() if value is not None)
    return f"<a {' '.join(given)}>{escape(file.filename)}</a><br>"


def _project_from(page: Page) -> Project:
    now = time.time()
    by_spelling: dict[str, list[tuple[File, int | None]]] = {}
    foreign = False
    for file in page.files:
        if file.version and is_archive(file.filename):
            identity: tuple[Name, str] | None = page.name, file.version
        else:
            identity = _identify(file.filename, page.name)
        if identity and identity[0] == page.name:
            by_spelling.setdefault(identity[1], []).append((file, _credible_date(file, now)))
        elif identity:
            foreign = True
    if foreign and not by_spelling:
        raise NoAnswer(_ANOTHER_PROJECT)

    by_version: dict[Version, list[tuple[File, int | None]]] = {}
    for spelling, group in by_spelling.items():
        # No current installer takes a version from before PEP 440, but its dates count.
        with suppress(ValueError):
            version = Version(spelling)
            by_version.setdefault(version, []).extend(group)
    dates = [uploaded for group in by_spelling.values() for _, uploaded in group if uploaded]
    return Project(
        page.name,
        tuple(_release(version, by_version[version]) for version in sorted(by_version)),
        page.status,
        min(dates, default=None),
        max(dates, default=None),
        # The epoch was a Thursday; weeks start on Monday.
        len({(date + 3 * DAY) // (7 * DAY) for date in dates}),
        file_hosts=" ".join(sorted({host_of(each[0][0].url) for each in by_spelling.values()})),
    )


def _identify(filename: str, name: Name) -> tuple[Name, str] | None:
    """The project and version of a file, also of one that no installer takes any longer."""
    # pypi_simple's patterns backtrack badly on long runs of hyphens.
    if len(filename) > 400 or filename.count("-") > name.count("-") + 12:
        return None
    if is_archive(filename) and (version := _version(name, filename)):
        return name, version
    import pypi_simple  # Slow to load, and needed only for Windows installers and the like.

    try:
        project, version, _ = pypi_simple.parse_filename(filename, name)
    except pypi_simple.UnparsableFilenameError:
        return None
    return normalise(project), version


def _credible_date(file: File, now: float) -> int | None:
    if not file.upload_time:
        return None
    if (seconds := file.uploaded) is None:  # To treat it as undated would soften the verdict.
        raise NoAnswer(_MALFORMED)
    if seconds > now + DAY:
        raise NoAnswer("gives upload dates in the future, unless this machine's clock is wrong")
    return int(min(seconds, now)) if seconds >= _EARLIEST else None


def _release(version: Version, group: Sequence[tuple[File, int | None]]) -> Release:
    dates = [uploaded for _, uploaded in group if uploaded]
    return Release(
        str(version),
        min(dates, default=None),
        max(dates, default=None),
        all(file.yanked for file, _ in group),
        any(file.filename.endswith(".whl") for file, _ in group),
        " ".join(file.sha256[:16].lower() for file, _ in group if _SHA256.fullmatch(file.sha256)),
        next((file.filename for file, _ in group if file.attested), ""),
        " ".join(name_digest(file.filename) for file, _ in group),
    )

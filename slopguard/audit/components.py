"""The components of an SBOM, whatever its format: which are Python releases, and from where."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from slopguard.audit.documents import ReleaseList
from slopguard.audit.releases import Provenance, address_origin, is_system_folder, origin_by_place
from slopguard.core.model import is_valid_name, normalise
from slopguard.core.text import count, listed, printable
from slopguard.readers.source import quoted

_PURL = re.compile(r"(?i)pkg:/*+([a-z][a-z0-9.+-]*+)/([^?#]++)(?:\?([^#]*+))?(?:#.*+)?")
_PURL_PLACE = (
    r"(?:purl|referenceLocator|[pP]ackageUrl|identifier)"
    r"""(?:"\s*+:\s*+"|>\s*+|[ \t]++)(pkg:[^"<?#\s]++)"""
)
_NAME_PLACE = r"""(?:"name"\s*+:\s*+"|<name>|PackageName:[ \t]*+)([^"<\n]*+)"""
_OWNERS: dict[str, Provenance] = {
    **dict.fromkeys(("deb", "rpm", "apk", "alpm", "ebuild", "nix"), "system"),
    "conda": "conda",
}
_SITE_PACKAGES = re.compile(r".*?(?:site|dist)-packages(?=/)")
_CONDA_PREFIX = re.compile(r"(.*?)(?:lib/python[\d.]++t?|Lib)/site-packages/")
_SYSTEM_PREFIX = re.compile(r"^(?:platform-)?py(?:thon)?[\d.]*+-")
# GitHub gives a manifest's range where no lock has a version.
_RANGE = re.compile(r"[<>=~^*,|]")


@dataclass(eq=False)
class Component:
    """A package of any ecosystem, in any kind of SBOM."""

    name: str
    version: str = ""
    purl: str = ""
    ecosystem: str = ""
    is_package: bool = True
    """False for a file, an operating system or a mere heading."""
    is_subject: bool = False
    """What the document describes, which is the user's own."""
    origin: Provenance | None = None
    url: str | None = None
    is_direct: bool = False
    """It has a direct_url.json, of which the document may say no more."""
    path: str = ""
    """Where the generator found it."""
    requires: list["Component"] = field(default_factory=list)
    owners: list["Component"] = field(default_factory=list)
    """The packages whose files it is among."""

    def __post_init__(self) -> None:
        """What the package URL says takes precedence."""
        self.release = self.name, self.version
        self.qualifiers: dict[str, str] = {}
        if found := _PURL.fullmatch(self.purl.strip()):
            name, _, version = found[2].strip("/").rpartition("/")[2].partition("@")
            pairs = (each.partition("=") for each in (found[3] or "").split("&"))
            self.ecosystem = found[1].lower()
            self.release = unquote(name), unquote(version) or self.version
            self.qualifiers = {key.lower(): unquote(value) for key, _, value in pairs}

    @property
    def is_python(self) -> bool:
        return self.ecosystem == "pypi" or (not self.ecosystem and self.origin is not None)


def add_components(document: ReleaseList, components: Sequence[Component]) -> None:
    packaged = _Packaged(components)
    others: Counter[str] = Counter()
    for each in components:
        offset = document.offset_of(_NAME_PLACE, each.name)
        if at := document.offset_of(_PURL_PLACE, re.split("[?#]", each.purl)[0]):
            offset = at + each.purl.find("/") + 1
        if each.is_python:
            owner = packaged.owner_of(each)
            origin, url = (owner, None) if owner else _origin(each)
            if each.is_subject and len(components) > 1 and origin == "index":
                origin = "local"
            _add_release(document, each, offset, origin, url)
        elif each.is_subject:
            needs_python = any(needed.is_python for needed in each.requires)
            if each.is_package and needs_python and is_valid_name(each.release[0]):
                _add_release(document, each, offset, "local", None)  # So that chains start with it.
        elif each.ecosystem:
            others[each.ecosystem] += 1
        elif each.is_package or each.purl:
            lack = "a package URL that cannot be read" if each.purl else "no package URL"
            document.problem(offset, f"{quoted(each.name)} has {lack}, so it was not checked")
    _note_others(document, others)


def _add_release(
    document: ReleaseList, of: Component, offset: int | None, origin: Provenance, url: str | None
) -> None:
    name, version = of.release
    requires = [each.release[0] for each in of.requires if each.is_python]
    folder = _SITE_PACKAGES.match(of.path)
    version = version.lstrip("= ")
    version = "" if _RANGE.search(version) else version
    index = of.qualifiers.get("repository_url", "")
    index = f"https://{index}" if index and ":/" not in index else index
    document.add(name, version, offset, origin, url, requires, folder[0] if folder else "", index)


def _origin(component: Component) -> tuple[Provenance, str | None]:
    if component.origin:
        return component.origin, component.url
    qualifiers = component.qualifiers
    url = qualifiers.get("download_url")
    if repository := qualifiers.get("vcs_url"):
        is_spelt = re.match(r"(?:git|hg|svn|bzr)\+", repository)
        url = repository if is_spelt else f"git+{repository}"
    if url:
        return address_origin(url)
    return "unknown" if component.is_direct else "index", None


class _Packaged:
    """Tells which Python projects came in a package of conda or of the system."""

    def __init__(self, components: Iterable[Component]) -> None:
        self._system: set[tuple[str, str]] = set()
        self._conda: set[tuple[str, str, str]] = set()
        for each in components:
            owner = _OWNERS.get(each.ecosystem)
            if owner == "conda":
                prefix = each.path.rpartition("conda-meta/")[0]
                self._conda.add((prefix, normalise(each.name), each.version))
            elif owner:
                # python3-six 1:1.16.0-4 holds six 1.16.0.
                version = each.version.rpartition(":")[2].partition("-")[0]
                self._system.add((normalise(_SYSTEM_PREFIX.sub("", each.name)), version))

    def owner_of(self, component: Component) -> Provenance | None:
        for each in component.owners:
            if each.ecosystem in _OWNERS:
                return _OWNERS[each.ecosystem]
        # CycloneDX does not say who owns a file, so the place, name and version must agree.
        path, (name, version) = component.path, component.release
        release = normalise(name), version
        if is_system_folder(path) and release in self._system:
            return "system"
        prefix = _CONDA_PREFIX.match(path)
        if prefix and (prefix[1], *release) in self._conda:
            return "conda"
        origin = origin_by_place(path)
        # An SBOM does not name the installer, and only Debian's folder is never pip's or uv's.
        is_open = ".dist-info" in path and "/dist-packages/" not in path
        return "unknown" if origin and is_open else origin


def _note_others(document: ReleaseList, others: Counter[str]) -> None:
    if others:
        kinds = listed([f"{number:,} {kind[:30]}" for kind, number in others.most_common()])
        total = count(others.total(), "component")
        note = f"{document.source.path}: {total} of other ecosystems not judged ({kinds})."
        document.notes.append(printable(note))

"""What CycloneDX and SPDX have in common: components, known by their package URLs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from slopguard.core.holdings import Origin
from slopguard.core.model import is_valid_name, normalise
from slopguard.core.phrases import count, listed
from slopguard.core.safety import printable
from slopguard.readers.entries import LOCAL_ADDRESS
from slopguard.readers.installed.document import Document, Listed, Places
from slopguard.readers.installed.origins import is_debians, local_origin
from slopguard.readers.source import quoted

_PURL = re.compile(r"(?i)pkg:/*+([a-z][a-z0-9.+-]*+)/([^?#]++)(?:\?([^#]*+))?(?:#.*+)?")
_PURL_PLACE = (
    r"(?:purl|referenceLocator|[pP]ackageUrl|identifier)"
    r"""(?:"\s*+:\s*+"|>\s*+|[ \t]++)(pkg:[^"<?#\s]++)"""
)
_NAME_PLACE = r"""(?:"name"\s*+:\s*+"|<name>|PackageName:[ \t]*+)([^"<\n]*+)"""
_OWNERS: dict[str, Origin] = {
    **dict.fromkeys(("deb", "rpm", "apk", "alpm", "ebuild", "nix"), "system"),
    "conda": "conda",
}
_SITE_PACKAGES = re.compile(r".*?(?:site|dist)-packages(?=/)")
_SYSTEM_FOLDER = re.compile(r"/?usr/lib(?:64)?/python")
_SYSTEM_PREFIX = re.compile(r"py(?:thon)?[\d.]*+-")


class Purl(NamedTuple):
    ecosystem: str
    name: str
    version: str
    qualifiers: dict[str, str]


@dataclass(eq=False)
class Component:
    name: str
    version: str = ""
    purl: str = ""
    ecosystem: str = ""
    """As the generator's own fields say, for one with no package URL."""
    is_package: bool = True
    """False for a file, an operating system or a mere heading."""
    is_subject: bool = False
    """What the document describes, which is the user's own."""
    origin: Origin | None = None
    url: str | None = None
    path: str = ""
    """Where the generator found it."""
    requires: list["Component"] = field(default_factory=list)
    owners: list["Component"] = field(default_factory=list)
    """The packages whose files it is among."""


def parse_purl(text: str) -> Purl | None:
    found = _PURL.fullmatch(text.strip())
    if found is None:
        return None
    name, _, version = found[2].strip("/").rpartition("/")[2].partition("@")
    pairs = (each.partition("=") for each in (found[3] or "").split("&"))
    qualifiers = {key.lower(): unquote(value) for key, _, value in pairs}
    return Purl(found[1].lower(), unquote(name), unquote(version), qualifiers)


def add_components(document: Document, components: Sequence[Component]) -> None:
    purls = {each: parse_purl(each.purl) for each in components}
    ecosystems = {each: purl.ecosystem if purl else each.ecosystem for each, purl in purls.items()}
    names = {each: purl.name if purl else each.name for each, purl in purls.items()}
    python = dict.fromkeys(each for each in components if _is_python(each, ecosystems[each]))
    system = _system_releases(each for each in components if ecosystems[each] in _OWNERS)
    by_purl, by_name = Places(document.text, _PURL_PLACE), Places(document.text, _NAME_PLACE)
    others: Counter[str] = Counter()
    for each, purl in purls.items():
        offset = by_name.take(each.name)
        if at := by_purl.take(re.split("[?#]", each.purl)[0]):
            offset = at + each.purl.find("/") + 1
        requires = tuple(names[other] for other in each.requires if other in python)
        if each in python:
            version = (purl.version if purl else "") or each.version
            origin, url = _origin(each, purl, [ecosystems[owner] for owner in each.owners])
            if each.is_subject and len(components) > 1 and origin == "index":
                origin = "local"
            if _SYSTEM_FOLDER.match(each.path) and (normalise(names[each]), version) in system:
                origin = "system"
            found = _SITE_PACKAGES.match(each.path)
            folder = found[0] if found else ""
            document.add(Listed(names[each], version, offset, origin, url, requires, folder))
        elif each.is_subject and not each.purl:
            if each.is_package and requires and is_valid_name(each.name):
                document.add(Listed(each.name, each.version, offset, "local", None, requires))
        elif ecosystems[each]:
            others[ecosystems[each]] += not each.is_subject
        elif each.is_package or each.purl:
            lack = "a package URL that cannot be read" if each.purl else "no package URL"
            document.problem(offset, f"{quoted(each.name)} has {lack}, so it was not checked")
    _note_others(document, +others)


def _is_python(component: Component, ecosystem: str) -> bool:
    return ecosystem == "pypi" or (not ecosystem and component.origin is not None)


def _origin(
    component: Component, purl: Purl | None, owners: Sequence[str]
) -> tuple[Origin, str | None]:
    if owner := next((_OWNERS[each] for each in owners if each in _OWNERS), None):
        return owner, None
    if is_debians(component.path):
        return "system", None
    if component.origin:
        return component.origin, component.url
    qualifiers = purl.qualifiers if purl else {}
    url = qualifiers.get("download_url")
    if repository := qualifiers.get("vcs_url"):
        is_spelt = re.match(r"(?:git|hg|svn|bzr)\+", repository)
        url = repository if is_spelt else f"git+{repository}"
    if url and LOCAL_ADDRESS.match(url):
        return local_origin(url), None
    return ("address", url) if url else ("index", None)


def _system_releases(packages: Iterable[Component]) -> set[tuple[str, str]]:
    """python3-six 1.16.0-4 as ("six", "1.16.0"): CycloneDX does not say who owns a file."""
    return {
        (normalise(each.name[prefix.end() :]), each.version.rpartition(":")[2].partition("-")[0])
        for each in packages
        if (prefix := _SYSTEM_PREFIX.match(each.name))
    }


def _note_others(document: Document, others: Counter[str]) -> None:
    if others:
        kinds = listed([f"{number:,} {kind[:30]}" for kind, number in others.most_common()])
        total = count(others.total(), "component")
        note = f"{document.source.path}: {total} of other ecosystems not judged ({kinds})."
        document.notes.append(printable(note))

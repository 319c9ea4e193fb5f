"""Names that the malware records or the user's deny lists hold."""

from collections.abc import Iterator

from slopguard.model import Finding, Level, Listing, Reference
from slopguard.phrases import listed
from slopguard.rules.case import Case
from slopguard.versions import pinned_version, satisfies


def malicious(case: Case) -> Iterator[Finding]:
    facts = case.facts
    # The records are of the public index. A team's own project may well share a name with
    # one, since that is how dependency confusion works.
    if facts.private or (facts.trusted_project and not case.project):
        return
    for listing in facts.malware:
        yield from _findings(case, "malicious", listing, "is reported as malware", case.indexed)


def denied(case: Case) -> Iterator[Finding]:
    for listing in case.facts.denials:
        yield from _findings(case, "denied", listing, "is on a deny list", case.references)


def _findings(
    case: Case, rule: str, listing: Listing, charge: str, references: tuple[Reference, ...]
) -> Iterator[Finding]:
    name = case.facts.name
    source = f"({listing.source})" + (f": {listing.reason}" if listing.reason else "")
    if not listing.specifiers:
        yield case.finding(rule, Level.BLOCK, f"{name} {charge} {source}", references)
        return
    by_version: dict[str | None, list[Reference]] = {}
    for reference in references:
        release = case.chosen.get(reference.specifier)
        version = release.version if release else pinned_version(reference.specifier)
        by_version.setdefault(version, []).append(reference)
    for version, where in by_version.items():
        if version is not None:
            if any(satisfies(version, specifier) for specifier in listing.specifiers):
                yield case.finding(rule, Level.BLOCK, f"{name} {version} {charge} {source}", where)
        elif case.project is None:
            versions = listed([specifier.removeprefix("==") for specifier in listing.specifiers])
            message = f"{name} {versions} {charge} {source}, and the version to be used is unknown"
            exposed = [each for each in where if _may_take(each, listing)]
            yield case.finding(rule, Level.UNVERIFIED, message, exposed)


def _may_take(reference: Reference, listing: Listing) -> bool:
    pins = map(pinned_version, listing.specifiers)
    return any(pin is None or satisfies(pin, reference.specifier) for pin in pins)

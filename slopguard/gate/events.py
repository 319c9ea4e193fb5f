"""Records which releases a guarded run admitted and refused, for the install log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from slopguard.core import inputs
from slopguard.core.model import REFUSED, Level, Name, Package, Report, Requirement
from slopguard.core.versions import pinned_version, satisfies, version_order
from slopguard.engine.check import Result
from slopguard.evidence.recording import Recorder
from slopguard.gate import receipt
from slopguard.gate.ledger import CachedRelease, Ledger
from slopguard.gate.proxy_admission import ProxyAdmission
from slopguard.index.graph import Graph
from slopguard.installers.plan import Plan
from slopguard.readers.manifests.metadata import CoreMetadata, Need, core_metadata, lines_naming


def record_refusals(recorder: Recorder, first: Result) -> None:
    """Of the check before the installer starts. What passes is recorded once it is taken."""
    if first.report.verdict in REFUSED:
        for package, version in first.releases():
            if package.verdict in REFUSED:
                recorder.add(package, version)


def parse_ahead(plan: Plan, ledger: Ledger) -> None:
    """Parses what `record_run` will need, which is remembered, while the installer runs."""
    if not plan.asks_for_every_page:
        _required_in_cache(plan.request.named, ledger)


def record_run(
    recorder: Recorder, admission: ProxyAdmission, first: Report, *, succeeded: bool
) -> list[Package]:
    """Returns the packages that the run took or was refused."""
    requested = list(_requested(admission))
    if not admission.plan.asks_for_every_page:
        _note_requirements(admission)
    names = {package.name for package, _ in requested}
    cached = list(_cached(admission, first, names)) if succeeded else []
    for package, version in requested:
        recorder.add(package, version)
    for package, version in cached:
        recorder.add(package, version, cached=True)
    decided = [package for package, _ in (*requested, *cached)]
    # These would have stopped the command, though they are missing or were installed already.
    names |= {package.name for package in decided}
    for package in first.packages:
        if package.observed == "would-refuse" and package.name not in names:
            recorder.add(package, "")
            decided.append(package)
    _limit_receipts(admission, decided)
    return decided


def _note_requirements(admission: ProxyAdmission) -> None:
    """For the log of a later run, which finds these releases in the cache."""
    for release, text in admission.traffic.releases.copy().items():
        if text and (metadata := core_metadata(text)):
            admission.ledger.note_requirements(release, metadata.requirements)


def _limit_receipts(admission: ProxyAdmission, decided: Sequence[Package]) -> None:
    if any(package.verdict is not Level.PASS for package in decided):
        inputs.expire()
    if any(holds.withheld for holds in list(admission.holds.by_project.values())):
        # Other commands would resolve from the pages that this one has left in uv's cache.
        receipt.revoke_all()
        inputs.expire()
    if admission.plan.resolves and inputs.is_reusable():
        inputs.expire(admission.ledger.pages_fresh_until())


def _requested(admission: ProxyAdmission) -> Iterator[tuple[Package, str]]:
    """What the installer asked the proxy for."""
    for report, files in list(admission.decisions):
        for package in report.packages:
            pins = [pinned_version(each.specifier) for each in files if each.name == package.name]
            if package.verdict in REFUSED:
                pins = pins or [None]
            elif report.verdict in REFUSED:
                continue
            yield from ((package, version or "") for version in pins)


def _cached(
    admission: ProxyAdmission, first: Report, requested: set[Name]
) -> Iterator[tuple[Package, str]]:
    """What the installer needed and had in the guarded cache, so that it asked for no file."""
    plan, ledger, mentions = admission.plan, admission.ledger, admission.plan.request.named
    needed = set(admission.traffic.pages)
    limits: dict[Name, list[str]] = defaultdict(list)
    for each in (*mentions, *plan.request.constraints):
        limits[each.name].append(each.specifier)
    if not plan.asks_for_every_page:
        needed.update(each.name for each in mentions)
        for need in _required_in_cache(mentions, ledger):
            needed.add(need.name)
            limits[need.name].append(need.specifier)
    packages = (each for report in (first, *admission.reports) for each in report.packages)
    verdicts = ledger.reviewed | {package.name: package for package in packages}
    for name in sorted(needed - requested):
        holds = admission.holds.of(name)
        versions = [each.version for each in ledger.held(name) if not holds.hides(each.version)]
        package = verdicts.get(name)
        for version in _likely(versions, limits[name]):
            if package and package.verdict not in REFUSED:
                yield package, version


def _required_in_cache(mentions: Sequence[Requirement], ledger: Ledger) -> list[Need]:
    """Dependencies at any depth, which an installer that keeps pages need never ask about."""
    held = ledger.names()

    def choose(level: list[Need]) -> Iterator[tuple[Need, CachedRelease]]:
        for need in level:
            entries = {entry.version: entry for entry in ledger.held(need.name)}
            for version in _likely(list(entries), [need.specifier]):
                yield need, entries[version]

    def read(entries: list[CachedRelease]) -> dict[CachedRelease, CoreMetadata]:
        return {e: CoreMetadata(lines_naming(held, ledger.requirements(e))) for e in entries}

    roots = [Need.of(e) for e in mentions if e.location.kind != "lock"]
    steps = Graph(read, universal=True).walk(roots, choose)
    return [need for step in steps for need in step.needs]


def _likely(versions: list[str], limits: list[str]) -> Iterator[str]:
    """Those that are pinned, as a lock may pin several; or else the highest that will do."""
    if pins := [limit for limit in limits if pinned_version(limit)]:
        yield from (each for each in versions if any(satisfies(each, pin) for pin in pins))
    elif fitting := [each for each in versions if all(satisfies(each, limit) for limit in limits)]:
        yield max(fitting, key=version_order)

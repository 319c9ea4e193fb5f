"""The release that would be installed, and the project's upkeep."""

from collections.abc import Iterator, Sequence

from slopguard.core.model import DAY, Finding, Level, Release, Requirement, is_valid_name, normalise
from slopguard.core.phrases import ago, listed
from slopguard.core.versions import pinned_version
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.provenance import is_recent, provenance_loss

_LONGEST_EXTRA = 24


def releases(case: Case) -> Iterator[Finding]:
    name = case.facts.name
    for specifier, mentions in case.by_specifier.items():
        release = case.chosen[specifier]
        if release is None:
            continue
        if release.yanked:
            message = f"{name} {release.version} is yanked, and no other release matches"
            yield case.finding("yanked", Level.WARN, message, mentions)
        # A release can gain files for two weeks, and the newest may be the one installed.
        # The cooldown leaves it out, unless a pin asks for that release whole.
        is_whole = pinned_version(specifier) and not all(each.cooled for each in mentions)
        is_cooled = case.facts.cooldown is not None and not is_whole
        uploaded = release.first_upload if is_cooled else release.last_upload
        if uploaded is not None and case.now - uploaded < case.thresholds.fresh_days * DAY:
            message = (
                f"{name} {release.version} has a file uploaded {ago(uploaded, case.now)}, "
                "too recently for anybody to have looked at it"
            )
            yield case.finding("fresh-release", Level.WARN, message, mentions)
        if case.project and is_recent(release, case.thresholds, case.now):
            loss = provenance_loss(case.project, release, case.facts.publishers, case.thresholds)
            if loss:
                yield case.finding("provenance-lost", Level.WARN, f"{name} {loss}", mentions)
        yield from _extras(case, release, mentions)


def _extras(case: Case, release: Release, mentions: Sequence[Requirement]) -> Iterator[Finding]:
    metadata = case.facts.metadata.get(release.version)
    if metadata is None or metadata.extras is None:
        return
    # The uploader wrote these, and a model may read the message: a name, but no sentence.
    names = [
        each for each in metadata.extras if is_valid_name(each) and len(each) <= _LONGEST_EXTRA
    ]
    offered = f"it has {listed(names, most=12)}" if names else "it has none to offer"
    for mention in mentions:
        unknown = [extra for extra in mention.extras if normalise(extra) not in metadata.extras]
        if unknown:
            message = (
                f"{case.facts.name} {release.version} has no extra {listed(unknown)}; {offered}"
            )
            yield case.finding("unknown-extra", Level.WARN, message, [mention])


def unmaintained(case: Case) -> Iterator[Finding]:
    project = case.project
    if project is None:
        return
    if project.status in ("archived", "deprecated"):
        message = f"{project.name} is {project.status}: its owners expect no more releases"
        yield case.finding("unmaintained", Level.WARN, message)
    elif (
        case.facts.rank is None
        and project.last_upload is not None
        and case.now - project.last_upload >= case.thresholds.unmaintained_days * DAY
    ):
        message = f"{project.name} is unranked, and its last upload was "
        yield case.finding("unmaintained", Level.WARN, message + ago(project.last_upload, case.now))


def unpinned(case: Case) -> Iterator[Finding]:
    loose = [
        each
        for each in case.requirements
        if each.declares
        and each.url is None
        and (each.is_locked or not any(map(pinned_version, each.specifier.split(","))))
    ]
    yield case.finding("unpinned", Level.WARN, f"{case.facts.name} is not pinned with ==", loose)

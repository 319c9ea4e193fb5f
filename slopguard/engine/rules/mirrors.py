"""What a mirror still serves, though the reference index does not have it."""

from collections.abc import Iterator

from slopguard.core.model import Finding, Level, Outcome
from slopguard.core.versions import chosen_release
from slopguard.engine.rules.case import Case


def mirror_only(case: Case) -> Iterator[Finding]:
    facts, kept = case.facts, case.facts.trusted_project
    if not (kept and kept.releases and facts.may_be_mirrored) or facts.private:
        return
    if facts.answer is None or facts.answer.reason:
        return
    why = f"it may be your own, or malware that {facts.index} has removed"
    if facts.answer.outcome is Outcome.ABSENT:
        message = f"{facts.name} is on {facts.trusted_index}, but not on {facts.index}: {why}"
        yield case.finding("mirror-only", Level.WARN, message)
    elif case.project:
        for specifier, requirements in case.by_specifier.items():
            release = chosen_release(kept, specifier)
            # A local version is the mirror's own build.
            if release is None or "+" in release.version:
                continue
            if chosen_release(case.project, f"=={release.version}") is None:
                message = (
                    f"{facts.name} {release.version} is on {facts.trusted_index}, "
                    f"but not on {facts.index}: {why}"
                )
                yield case.finding("mirror-only", Level.WARN, message, requirements)

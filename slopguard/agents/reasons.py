"""What a model is told. Only fixed sentences and valid names: a suspect's text never gets in."""

from slopguard.agents.answers import BLOCK, HOLD, WARN, Outcome
from slopguard.core.model import Level, Package, Report, is_valid_name

_LEVELS = {Level.WARN: WARN, Level.UNVERIFIED: HOLD, Level.BLOCK: BLOCK}
_LONGEST_NAME, _MOST_WORDS = 64, 6
FAULTS = {
    "not-found": "does not exist on the package index",
    "unknown-import": "is imported, but no project provides it (if it is yours, create it first)",
    "no-files": "is registered with nothing to install",
    "unknown-version": "has no release that matches the version asked for",
    "unknown-module": "has no such module",
    "unknown-name": "has no such name in that module",
    "unreachable": "could not be checked with the package index",
    "new-project": "was registered only recently and nobody vouches for it",
    "young-project": "is a young project that nobody vouches for",
    "thin": "has next to no history",
    "unproven": "is a little-used project that nobody vouches for",
    "age-unknown": "is of unknown age",
    "lookalike": "looks like a misspelling of a popular project",
    "borrowed-name": "borrows a popular project's name",
    "wrong-name": "is a known mix-up, or the name of a module or command",
    "was-absent": "was registered after it was first asked for",
    "owner-changed": "has changed owners",
    "quarantined": "is quarantined by the index",
    "malicious": "is recorded as malware",
    "denied": "is on the user's deny list",
    "dependency-confusion": "is a private name that also exists on the public index",
    "foreign-source": "comes from an address or index that was not checked",
    "unknown-extra": "has no such extra",
    "yanked": "matches only yanked files",
    "fresh-release": "would install a release that is only days old",
    "provenance-lost": "would install a release that was not published as the earlier ones were",
    "unmaintained": "is unmaintained",
    "unpinned": "is not pinned to one version",
}


def add_report(outcome: Outcome, report: Report) -> None:
    for package in report.packages:
        if package.verdict is not Level.PASS:
            outcome.add(_LEVELS[package.verdict], about(package))
    for problem in report.problems:
        if problem.level is Level.PASS:
            continue
        if problem.rule == "foreign-source":
            sentence = "A package comes from an address, and was not checked."
        else:
            sentence = "A requirement or a file is missing or unreadable, and was not checked."
        outcome.add(_LEVELS[problem.level], sentence)


def about(package: Package) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in package.findings))[:2]
    faults = ", and ".join(FAULTS.get(rule, f"fails the rule {rule}") for rule in rules)
    sentence = f"{_quoted(package.name)} {faults}."
    if package.suggestions:
        sentence += (
            f" The established project {_quoted(package.suggestions[0])} was probably meant."
        )
    return sentence


def _quoted(name: str) -> str:
    """A long name could spell out a sentence."""
    is_short = len(name) <= _LONGEST_NAME and name.count("-") < _MOST_WORDS
    return f"`{name}`" if is_valid_name(name) and is_short else "A package"

"""The table of rules. A new rule is an entry here and a function in `engine/rules/`."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple

from slopguard.core.model import Finding, Level

ALLOW = '`slopguard allow {name} --reason "..."`'
CONTENTS = "`slopguard explain {subject} --contents`"
ALLOW_RELEASE = '`slopguard allow {name} --versions "=={version}" --rule {rule} --reason "..."`'
NOTHING_TO_FETCH = frozenset({"not-found", "no-files", "unknown-version"})


class Trait(Flag):
    NONE = 0
    AGE_OR_NAME = auto()
    """More evidence is sought, and the gate asks about a warning at a terminal."""
    LIFTED_BY_TRUST = auto()
    """It is not raised for a project that is vouched for."""
    DOUBTS_THE_NAME = auto()
    """Another project may have been meant, so one is suggested."""
    KNOWN_HARM = auto()
    """Only an approval or a comment that names the rule covers it."""
    NEVER_BASELINED = auto()
    DECISIVE = auto()
    """Its advice goes before that of other findings at its level."""
    DEEP = auto()
    """It is applied only under `deep`."""


class Rule(NamedTuple):
    level: Level | None
    """Its usual level; None if it is off until the user sets one."""
    meaning: str
    for_models: str
    """Follows the project's name, in what a coding agent is told."""
    advice: str = ""
    """Without one, people are told to review the project."""
    traits: Trait = Trait.NONE


_REPUTATION = Trait.AGE_OR_NAME | Trait.LIFTED_BY_TRUST | Trait.DOUBTS_THE_NAME

# The most telling first: findings of one level are reported in this order.
RULES = {
    "malicious": Rule(
        Level.BLOCK,
        "A malware record covers this version.",
        for_models="is recorded as malware",
        advice="remove it; if it was ever installed, treat that machine as compromised",
        traits=Trait.KNOWN_HARM | Trait.DOUBTS_THE_NAME | Trait.NEVER_BASELINED | Trait.DECISIVE,
    ),
    "denied": Rule(
        Level.BLOCK,
        "A deny list holds the project.",
        for_models="is on the user's deny list",
        advice="use another project, or ask whoever keeps the deny list",
        traits=Trait.KNOWN_HARM | Trait.DOUBTS_THE_NAME | Trait.DECISIVE,
    ),
    "quarantined": Rule(
        Level.BLOCK,
        "The index's administrators have quarantined the project.",
        for_models="is quarantined by the index",
        advice="remove it; if it was ever installed, treat that machine as compromised",
        traits=Trait.KNOWN_HARM | Trait.DOUBTS_THE_NAME | Trait.NEVER_BASELINED,
    ),
    "not-found": Rule(
        Level.BLOCK,
        "The index has no such project.",
        for_models="does not exist on the package index",
        advice="correct or remove the name; if it is your team's own, add its index to "
        "`trusted-indexes` in the user-level slopguard.toml",
        traits=Trait.DOUBTS_THE_NAME,
    ),
    "unknown-import": Rule(
        Level.BLOCK,
        "Nothing provides the import.",
        for_models="is imported, but no project provides it",
        advice="correct the import, or declare the project that provides it; list a module of "
        "your own under `first-party`, or name its project under `[import-map]`",
        traits=Trait.DOUBTS_THE_NAME,
    ),
    "no-files": Rule(
        Level.BLOCK,
        "The name is registered, with nothing to install.",
        for_models="is registered with nothing to install",
        advice="remove it, or find the project's real name in its own documentation",
        traits=Trait.DOUBTS_THE_NAME,
    ),
    "unknown-version": Rule(
        Level.BLOCK,
        "No release satisfies the specifier.",
        for_models="has no release that matches the version asked for",
        advice="choose a release that exists; `slopguard explain {name}` lists them; if this "
        "one was ever installed, find out why it is gone",
    ),
    "unreachable": Rule(
        Level.UNVERIFIED,
        "The index gave no answer.",
        for_models="could not be checked with the package index",
        advice="remove the cause named above, then run again; until then nothing is known",
        traits=Trait.NEVER_BASELINED,
    ),
    "wrong-name": Rule(
        Level.BLOCK,
        "The name is a known mix-up, or that of a module or command.",
        for_models="is a known mix-up, or the name of a module or command",
        advice="remove this name; a module of the standard library is imported with no install",
        traits=Trait.AGE_OR_NAME | Trait.DOUBTS_THE_NAME | Trait.DECISIVE,
    ),
    "dependency-confusion": Rule(
        Level.BLOCK,
        "A private name also exists on the public index.",
        for_models="is a private name that also exists on the public index",
        advice='add `private = ["{name}"]` to slopguard.toml, and guarded installs take it from '
        "the private index alone; if you mean the public project, `slopguard allow {name} --rule "
        'dependency-confusion --reason "..."`',
    ),
    "new-behaviour": Rule(
        Level.BLOCK,
        "A recent release does something unasked that the last settled one did not.",
        for_models="would install a recent release that newly runs something unasked",
        advice=f"take an earlier release, or read these lines with {CONTENTS}; if the project's "
        "own repository has them too, " + ALLOW_RELEASE,
        traits=Trait.NEVER_BASELINED | Trait.DECISIVE,
    ),
    "unasked-code": Rule(
        Level.BLOCK,
        "Nobody vouches for the project, and it acts at build, interpreter start or import.",
        for_models="runs something unasked, and nobody vouches for it",
        advice=f"remove it, or read what it does with {CONTENTS}; if you trust it, {ALLOW}",
        traits=_REPUTATION,
    ),
    "unread-code": Rule(
        Level.UNVERIFIED,
        "A file that may run unasked could not be fetched or parsed.",
        for_models="has code that could not be checked",
        advice=f"run again if the index failed; if not, read the code that {CONTENTS} lists as "
        "not read, and " + ALLOW,
    ),
    "was-absent": Rule(
        Level.BLOCK,
        "The name was wanted before it existed.",
        for_models="was registered after it was first asked for",
        advice="remove it, and check whether anything installed it; if it is yours, " + ALLOW,
        traits=_REPUTATION,
    ),
    "lookalike": Rule(
        Level.BLOCK,
        "The name is a slip or disguise of a popular one.",
        for_models="looks like a misspelling of a popular project",
        advice="check the spelling in the project's own documentation; if this one is right, "
        + ALLOW,
        traits=_REPUTATION,
    ),
    "borrowed-name": Rule(
        Level.BLOCK,
        "The name is built from a popular one.",
        for_models="borrows a popular project's name",
        traits=_REPUTATION,
    ),
    "new-project": Rule(
        Level.BLOCK,
        "Nobody vouches for the project, and it is new.",
        for_models="was registered only recently and nobody vouches for it",
        traits=_REPUTATION,
    ),
    "young-project": Rule(
        Level.WARN,
        "Nobody vouches for the project, and it is young.",
        for_models="is a young project that nobody vouches for",
        traits=_REPUTATION,
    ),
    "thin": Rule(
        Level.BLOCK,
        "Nobody vouches for the project, and it has next to no history.",
        for_models="has next to no history",
        traits=_REPUTATION,
    ),
    "age-unknown": Rule(
        Level.UNVERIFIED,
        "The index gives no upload dates, and the project is not known to be old.",
        for_models="is of unknown age",
        advice='if it is your own, add `private = ["{name}"]` to slopguard.toml; if not, use an '
        f"index that gives upload dates (`--index-url`), or review it with {CONTENTS} and {ALLOW}",
        traits=Trait.AGE_OR_NAME | Trait.LIFTED_BY_TRUST,
    ),
    "mirror-only": Rule(
        Level.UNVERIFIED,
        "The configured mirror serves what the reference index does not have.",
        for_models="is on the configured mirror, but not on the public index",
        advice='if it is your own, add `private = ["{name}"]` to slopguard.toml; if not, remove '
        "it, and find out why it was taken down",
    ),
    "owner-changed": Rule(
        Level.WARN,
        "The project's owners differ from the last look.",
        for_models="has changed owners",
        advice="look for the project's own announcement, and read the releases made since with "
        + CONTENTS,
    ),
    "foreign-source": Rule(
        Level.WARN,
        "The package comes from a VCS, a URL or an untrusted index.",
        for_models="comes from an address or index that was not checked",
        advice="check the source yourself; if you trust it, " + ALLOW,
    ),
    "yanked": Rule(
        Level.WARN,
        "Only yanked files match.",
        for_models="matches only yanked files",
        advice="choose a release that is not yanked; `slopguard explain {name}` lists them",
    ),
    "fresh-release": Rule(
        Level.WARN,
        "The chosen release is only days old.",
        for_models="would install a release that is only days old",
        advice="pin the release before it, or wait a few days",
    ),
    "provenance-lost": Rule(
        Level.WARN,
        "Earlier releases were attested, and this one is not, or not alike.",
        for_models="would install a release that was not published as the earlier ones were",
        advice="pin the release before it, until the project's own repository announces this one",
    ),
    "unknown-extra": Rule(
        Level.WARN,
        "The project has no such extra.",
        for_models="has no such extra",
        advice="correct or remove the extra",
    ),
    "unmaintained": Rule(
        Level.WARN,
        "The project is archived, or unranked and long silent.",
        for_models="is unmaintained",
        advice="look for its successor; to keep it, " + ALLOW,
    ),
    "unproven": Rule(
        None,
        "Nobody vouches for the project, however old it is.",
        for_models="is a little-used project that nobody vouches for",
    ),
    "unpinned": Rule(
        None,
        "The requirement is not pinned to one version.",
        for_models="is not pinned to one version",
        advice="pin it with ==",
    ),
    "unknown-module": Rule(
        Level.BLOCK,
        "The project has no such submodule.",
        for_models="has no such module",
        advice="correct the import, or require a version or project that has the module",
        traits=Trait.DEEP,
    ),
    "wrong-project": Rule(
        Level.WARN,
        "Another project has a module of this name, and has what the code takes from it.",
        for_models="has a module of that name, but not what the code takes from it",
        advice="require the other project in place of this one; the two cannot share a place",
        traits=Trait.DEEP | Trait.DECISIVE,
    ),
    "unknown-name": Rule(
        Level.WARN,
        "The module has no such name.",
        for_models="has no such name in that module",
        advice="correct the name, or require a version that has it; if it is made at run time,"
        " add `# slopguard: ignore[unknown-name]`",
        traits=Trait.DEEP,
    ),
    "unknown-attribute": Rule(
        Level.WARN,
        "The class has no such method or attribute.",
        for_models="has no such method or attribute",
        advice="use a member that this release has; if it is made at run time, add "
        "`# slopguard: ignore[unknown-attribute]`",
        traits=Trait.DEEP,
    ),
    "unknown-argument": Rule(
        Level.WARN,
        "The callable takes no such keyword.",
        for_models="takes no such keyword in that call",
        advice="use a parameter from the signature, or require a version that has this one",
        traits=Trait.DEEP,
    ),
    "argument-count": Rule(
        Level.WARN,
        "The call has too many arguments, or too few.",
        for_models="takes another number of arguments in that call",
        advice="make the call fit the signature",
        traits=Trait.DEEP,
    ),
}


def rules_with(trait: Trait) -> frozenset[str]:
    return frozenset(name for name, rule in RULES.items() if trait in rule.traits)


def is_known_harm(finding: Finding) -> bool:
    return Trait.KNOWN_HARM in RULES[finding.rule].traits


def has_trait(findings: Iterable[Finding], trait: Trait) -> bool:
    """Whether any of the findings is of a rule with that trait."""
    return any(trait in RULES[finding.rule].traits for finding in findings)

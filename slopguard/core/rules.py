"""The table of rules. A new rule is an entry here and a function in `engine/rules/`."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple

from slopguard.core.model import Finding, Level

ALLOW = '`slopguard allow {name} --reason "..."`'
CONTENTS = "`slopguard explain {subject} --contents`"
ALLOW_RELEASE = '`slopguard allow {name} --versions "=={version}" --rule {rule} --reason "..."`'
_IF_TRUSTED = f"if you trust it, run {ALLOW}"
_IF_PRIVATE = 'if it is your own, add `private = ["{name}"]` to slopguard.toml'
_HARM = ("remove it, and treat any machine that installed it as compromised",)
REVIEW = (f"review it with {CONTENTS}", _IF_TRUSTED)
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
    advice: tuple[str, ...] = REVIEW
    """The best step first, with at most one command in each. Reports show two, `explain` all."""
    traits: Trait = Trait.NONE


_REPUTATION = Trait.AGE_OR_NAME | Trait.LIFTED_BY_TRUST | Trait.DOUBTS_THE_NAME

# The most telling first: findings of one level are reported in this order.
RULES = {
    "malicious": Rule(
        Level.BLOCK,
        "A malware record covers this version.",
        for_models="is recorded as malware",
        advice=_HARM,
        traits=Trait.KNOWN_HARM | Trait.DOUBTS_THE_NAME | Trait.NEVER_BASELINED | Trait.DECISIVE,
    ),
    "denied": Rule(
        Level.BLOCK,
        "A deny list holds the project.",
        for_models="is on the user's deny list",
        advice=("use another project", "if you need this one, ask whoever keeps the deny list"),
        traits=Trait.KNOWN_HARM | Trait.DOUBTS_THE_NAME | Trait.DECISIVE,
    ),
    "quarantined": Rule(
        Level.BLOCK,
        "The index's administrators have quarantined the project.",
        for_models="is quarantined by the index",
        advice=_HARM,
        traits=Trait.KNOWN_HARM | Trait.DOUBTS_THE_NAME | Trait.NEVER_BASELINED,
    ),
    "not-found": Rule(
        Level.BLOCK,
        "The index has no such project.",
        for_models="does not exist on the package index",
        advice=(
            "correct or remove the name",
            "if it is your team's own, add its index to `trusted-indexes` in your user settings",
        ),
        traits=Trait.DOUBTS_THE_NAME,
    ),
    "unknown-import": Rule(
        Level.BLOCK,
        "Nothing provides the import.",
        for_models="is imported, but no project provides it",
        advice=(
            "correct the import, or declare the project that provides it",
            "if the module is your own, list it under `first-party` in slopguard.toml",
            "if its project has another name, give that under `[import-map]` in slopguard.toml",
        ),
        traits=Trait.DOUBTS_THE_NAME,
    ),
    "no-files": Rule(
        Level.BLOCK,
        "The name is registered, with nothing to install.",
        for_models="is registered with nothing to install",
        advice=("remove it", "the project's own documentation gives its real name"),
        traits=Trait.DOUBTS_THE_NAME,
    ),
    "unknown-version": Rule(
        Level.BLOCK,
        "No release satisfies the specifier.",
        for_models="has no release that matches the version asked for",
        advice=(
            "choose one of the releases that `slopguard explain {name}` lists",
            "if this one was ever installed, find out why it is gone",
        ),
    ),
    "unreachable": Rule(
        Level.UNVERIFIED,
        "The index gave no answer.",
        for_models="could not be checked with the package index",
        advice=("run this again once the cause above is gone",),
        traits=Trait.NEVER_BASELINED,
    ),
    "wrong-name": Rule(
        Level.BLOCK,
        "The name is a known mix-up, or that of a module or command.",
        for_models="is a known mix-up, or the name of a module or command",
        advice=("remove this name, and import the module without an install",),
        traits=Trait.AGE_OR_NAME | Trait.DOUBTS_THE_NAME | Trait.DECISIVE,
    ),
    "dependency-confusion": Rule(
        Level.BLOCK,
        "A private name also exists on the public index.",
        for_models="is a private name that also exists on the public index",
        advice=(
            'add `private = ["{name}"]` to slopguard.toml',
            "if you mean the public one, run "
            '`slopguard allow {name} --rule dependency-confusion --reason "..."`',
        ),
    ),
    "new-behaviour": Rule(
        Level.BLOCK,
        "A recent release does something unasked that the last settled one did not.",
        for_models="would install a recent release that newly runs something unasked",
        advice=(
            f"read what it adds with {CONTENTS}",
            f"if you trust that code, run {ALLOW_RELEASE}",
            "if the project's own repository lacks that code, take an earlier release",
        ),
        traits=Trait.NEVER_BASELINED | Trait.DECISIVE,
    ),
    "unasked-code": Rule(
        Level.BLOCK,
        "Nobody vouches for the project, and it acts at build, interpreter start or import.",
        for_models="runs something unasked, and nobody vouches for it",
        advice=(f"read what it does with {CONTENTS}", _IF_TRUSTED),
        traits=_REPUTATION,
    ),
    "unread-code": Rule(
        Level.UNVERIFIED,
        "A file that may run unasked could not be fetched or parsed.",
        for_models="has code that could not be checked",
        advice=(
            f"see what was not read with {CONTENTS}",
            f"if you have read that code and trust it, run {ALLOW}",
            "if the index failed, run this again",
        ),
    ),
    "was-absent": Rule(
        Level.BLOCK,
        "The name was wanted before it existed.",
        for_models="was registered after it was first asked for",
        advice=(
            "remove it, and check whether anything installed it",
            f"if it is yours, run {ALLOW}",
        ),
        traits=_REPUTATION,
    ),
    "lookalike": Rule(
        Level.BLOCK,
        "The name is a slip or disguise of a popular one.",
        for_models="looks like a misspelling of a popular project",
        advice=(
            "check the spelling in the project's own documentation",
            f"if you do mean {{name}}, run {ALLOW}",
        ),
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
        for_models="is a young project",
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
        advice=(
            *REVIEW,
            _IF_PRIVATE,
            "to have its age checked, name an index that gives upload dates with `--index-url`",
        ),
        traits=Trait.AGE_OR_NAME | Trait.LIFTED_BY_TRUST,
    ),
    "mirror-only": Rule(
        Level.UNVERIFIED,
        "The configured mirror serves what the reference index does not have.",
        for_models="is on the configured mirror, but not on the public index",
        advice=("remove it, and find out why it was taken down", _IF_PRIVATE),
    ),
    "owner-changed": Rule(
        Level.WARN,
        "The project's owners differ from the last look.",
        for_models="has changed owners",
        advice=(
            f"read its latest release with {CONTENTS}",
            "look for the project's own announcement of the change",
        ),
    ),
    "foreign-source": Rule(
        Level.WARN,
        "The package comes from a VCS, a URL or an untrusted index.",
        for_models="comes from an address or index that was not checked",
        advice=("check the source yourself", _IF_TRUSTED),
    ),
    "yanked": Rule(
        Level.WARN,
        "Only yanked files match.",
        for_models="matches only yanked files",
        advice=("choose another of the releases that `slopguard explain {name}` lists",),
    ),
    "fresh-release": Rule(
        Level.WARN,
        "The chosen release is only days old.",
        for_models="would install a release that is only days old",
        advice=("pin the release before it for a few days",),
    ),
    "provenance-lost": Rule(
        Level.WARN,
        "Earlier releases were attested, and this one is not, or not alike.",
        for_models="would install a release that was not published as the earlier ones were",
        advice=(
            "pin the release before it, until the project's own repository announces this one",
        ),
    ),
    "unknown-extra": Rule(
        Level.WARN,
        "The project has no such extra.",
        for_models="has no such extra",
        advice=("correct or remove the extra",),
    ),
    "unmaintained": Rule(
        Level.WARN,
        "The project is archived, or unranked and long silent.",
        for_models="is unmaintained",
        advice=("look for its successor", f"to keep it, run {ALLOW}"),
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
        advice=("pin it with ==",),
    ),
    "unknown-module": Rule(
        Level.BLOCK,
        "The project has no such submodule.",
        for_models="has no such module",
        advice=("correct the import", "if another release or project has it, require that one"),
        traits=Trait.DEEP,
    ),
    "wrong-project": Rule(
        Level.WARN,
        "Another project has a module of this name, and has what the code takes from it.",
        for_models="has a module of that name, but not what the code takes from it",
        advice=("require the other project in place of this one",),
        traits=Trait.DEEP | Trait.DECISIVE,
    ),
    "unknown-name": Rule(
        Level.WARN,
        "The module has no such name.",
        for_models="has no such name in that module",
        advice=(
            "correct the name, or require a release that has it",
            "if it is made at run time, add `# slopguard: ignore[unknown-name]`",
        ),
        traits=Trait.DEEP,
    ),
    "unknown-attribute": Rule(
        Level.WARN,
        "The class has no such method or attribute.",
        for_models="has no such method or attribute",
        advice=(
            "use a member that this release has",
            "if it is made at run time, add `# slopguard: ignore[unknown-attribute]`",
        ),
        traits=Trait.DEEP,
    ),
    "unknown-argument": Rule(
        Level.WARN,
        "The callable takes no such keyword.",
        for_models="takes no such keyword in that call",
        advice=(
            "use a parameter from the signature",
            "if another release has this one, require that release",
        ),
        traits=Trait.DEEP,
    ),
    "argument-count": Rule(
        Level.WARN,
        "The call has too many arguments, or too few.",
        for_models="takes another number of arguments in that call",
        advice=("make the call fit the signature",),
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

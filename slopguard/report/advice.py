"""The next step for each rule."""

from __future__ import annotations

import re
from collections.abc import Sequence

from slopguard.core.model import Finding, Level, Package, is_valid_name
from slopguard.core.rules import AGE_AND_NAME_RULES
from slopguard.store.config.allowlists import lists_holding

_ALLOW = '`slopguard allow {name} --reason "..."`'
_DECIDE = "if you trust it, " + _ALLOW
_REVIEW = "review it with `slopguard explain {name}`; " + _DECIDE
_OWN_UPLOAD = (
    "this tree defines a project of that name: see who registered it with `slopguard explain "
    "{name}`; if that was your own first upload, " + _ALLOW + "; if not, rename your project, and "
    "check whether anything installed this one"
)
# People paste the advice into a shell or a settings file, so other text is left out of it.
_PLAIN_PATH = re.compile(r"[\w./][\w./-]{0,99}", re.ASCII)
_LONGEST_ORGANISATION = 50
# A trusted owner does not lift a known mix-up.
_LIFTED_BY_TRUST = AGE_AND_NAME_RULES - {"wrong-name"}

_DECISIVE = ("malicious", "denied", "wrong-name")
_STEPS = {
    "not-found": "correct or remove the name; if it is your team's own, add its index to "
    "`trusted-indexes` in the user-level slopguard.toml",
    "unknown-import": "correct the import, or declare the project that provides it; list a module "
    "of your own under `first-party`, or name its project under `[import-map]`",
    "no-files": "remove it, or find the project's real name in its own documentation",
    "quarantined": "remove it; if it was ever installed, treat that machine as compromised",
    "lookalike": "check the spelling against the project's own documentation; if you mean this "
    "one, " + _ALLOW,
    "wrong-name": "remove this name, and use the project that the message names, if any",
    "was-absent": "remove it, and check whether anything installed it; if it is yours, " + _ALLOW,
    "malicious": "remove it; if it was ever installed, treat that machine as compromised",
    "denied": "use another project, or ask whoever keeps the deny list",
    "dependency-confusion": "install it from the private index alone, and list it under `private`",
    "owner-changed": "look for the project's own announcement, and read the releases made since",
    "unknown-extra": "correct or remove the extra",
    "yanked": "choose a release that is not yanked; `slopguard explain {name}` lists them",
    "fresh-release": "pin the release before it, or wait a few days",
    "provenance-lost": "pin the release before it, until the project's own repository announces "
    "this one",
    "unmaintained": "look for its successor; to keep it, " + _ALLOW,
    "unpinned": "pin it with ==",
    "unknown-version": "choose a release that exists; `slopguard explain {name}` lists them",
    "unknown-module": "correct the import, or require a version or project that has the module",
    "unknown-name": "correct the name, or require a version that has it; if it is made at run "
    "time, add `# slopguard: ignore[unknown-name]`",
    "foreign-source": "check the source yourself; if you trust it, " + _ALLOW,
    "age-unknown": "use an index that gives upload dates (`--index-url`), or review it and "
    + _ALLOW,
    "unreachable": "remove the cause named above, then run again; until then nothing is known",
}


def next_step(package: Package, findings: Sequence[Finding], *, explained: bool = False) -> str:
    """Of the worst findings, one with advice of its own decides."""
    name = package.name
    rule = max(
        findings,
        key=lambda found: (found.level.severity, found.rule in _DECISIVE, found.rule in _STEPS),
    ).rule
    if rule == "unknown-import" and (lists := lists_holding(name)):
        others = f" (or {', '.join(lists[1:])})" if lists[1:] else ""
        return (
            "if a host program supplies this module, add "
            f'`allowlists = ["{lists[0]}"]`{others} to slopguard.toml'
        )
    blocks = [each for each in findings if each.level is Level.BLOCK]
    rules = {each.rule for each in blocks}
    if not rules or not rules <= _LIFTED_BY_TRUST or not is_valid_name(name):
        return advice_on(rule, name, explained=explained)
    if package.own and "was-absent" in rules:
        steps = [_OWN_UPLOAD.format(name=name)]
    else:
        steps = [advice_on(rule, name, explained=explained) + _with_the_others(blocks)]
    if package.organisation:
        steps.append(_trust(package.organisation))
    return "; ".join(steps)


def _with_the_others(blocks: Sequence[Finding]) -> str:
    """How to decide once, where one approval may only lead to the next block."""
    locks = [at.path for each in blocks for at in each.locations if at.kind == "lock"]
    if not locks:
        return " (add `--with-dependencies` for the blocked projects that it requires)"
    path = locks[0] if _PLAIN_PATH.fullmatch(locks[0]) else "FILE"
    return f" (`--from {path}` in place of the name covers all that the lock has blocked)"


def _trust(organisation: str) -> str:
    if is_valid_name(organisation) and len(organisation) <= _LONGEST_ORGANISATION:
        holder = f"the organisation {organisation}"
    else:
        holder, organisation = "an organisation", "NAME"
    return (
        f"it belongs to {holder}: if you know it, and trust all that it publishes, add "
        f'`trusted-owners = ["org:{organisation}"]` to slopguard.toml'
    )


def advice_on(rule: str, name: str = "NAME", *, explained: bool = False) -> str:
    step = _STEPS.get(rule, _DECIDE if explained else _REVIEW)
    # People paste these commands into a shell.
    return step.format(name=name if is_valid_name(name) else "NAME")

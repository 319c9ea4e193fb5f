"""What to do about a finding: the best step, then the alternatives."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from slopguard.core.model import (
    REFUSED,
    Finding,
    Level,
    Package,
    is_valid_name,
)
from slopguard.core.rules import ALLOW, ALLOW_RELEASE, CONTENTS, REVIEW, RULES, Trait, rules_with
from slopguard.core.versions import plain_version
from slopguard.store.config.layers import lists_holding

MEND = "mend this, so that it can be checked"
_SLIPS = {"lookalike", "was-absent"}
_OWN_UPLOAD = (
    "this tree defines that name too: see who registered it with `slopguard explain {name}`",
    f"if that was your own first upload, run {ALLOW}",
    "if not, rename your project, and check whether anything installed this one",
)
_EXPOSED = (
    "it is installed: rebuild without it, and replace the credentials that it could read",
    "every machine that runs this image or environment is exposed too",
)
_WITH_DEPENDENCIES = (
    "to approve the blocked projects that it requires too, add `--with-dependencies`"
)
# People paste the advice into a shell or a settings file, so other text is left out of it.
_PLAIN_PATH = re.compile(r"[\w./][\w./-]{0,99}", re.ASCII)
_LONGEST_ORGANISATION = 50


def advice_for(
    package: Package, findings: Sequence[Finding], *, explained: bool = False
) -> list[str]:
    """The best step, then the alternatives. `explained` says that the contents are being shown."""
    deciding = max(findings, key=_weight)
    if not deciding.release and any(map(_is_installed_harm, findings)):
        return list(_EXPOSED)
    if deciding.rule == "wrong-name" and package.suggestions:
        return [_replacing(package)]
    steps = _or_asking(package, _by_the_rule(package, findings, deciding, explained))
    if package.suggestions and not deciding.release and _mendable_file(package) is not None:
        return with_guess(steps, package, _replacing(package))
    return steps


def with_guess(steps: Sequence[str], package: Package, replacing: str) -> list[str]:
    """A guess leads if the name itself is at fault, and not only the project's short history."""
    step = f"if you meant {package.suggestions[0]}, {replacing}"
    if {each.rule for each in package.findings} <= rules_with(Trait.LIFTED_BY_TRUST) - _SLIPS:
        return [*steps, step]
    first, *rest = steps
    # The guess has taken the place of a step that only says to put the name right.
    return [step, *rest] if rest and "`" not in first else [step, f"otherwise, {first}", *rest]


def labelled(steps: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """What a report shows of them."""
    return tuple(zip(("next", "help"), steps, strict=False))


def _or_asking(package: Package, steps: list[str]) -> list[str]:
    """`slopguard allow` would fail where the policy leaves the user no approvals."""
    offers_approval = any("`slopguard allow" in step for step in steps)
    if package.may_approve or not offers_approval or package.verdict not in REFUSED:
        return steps
    if not package.link:
        return ["if you need it, ask whoever keeps the organisation's policy"]
    subject = _subject(package.name, unquote(package.link.partition("?version=")[2]))
    return [f'if you need it, ask with `slopguard request {subject} --reason "..."`']


def _replacing(package: Package) -> str:
    """The command that puts the first suggestion in the name's place."""
    meant, path = package.suggestions[0], _mendable_file(package)
    if path is not None:
        return f"run `slopguard fix {path}`" if path else "run `slopguard fix`"
    if any(at.kind == "lock" for at in package.locations):
        return f"require {meant} in its place, then lock again"
    if any(at.kind == "installed" for at in package.locations):
        return f"run `pip uninstall {package.name}`, then install {meant} in its place"
    return f"install {meant} in its place: `pip install {meant}`"


def _mendable_file(package: Package) -> str | None:
    """A file that `slopguard fix` would change. Empty if its name is not fit to be pasted."""
    for at in () if package.chains or package.target else package.locations:
        if at.kind in ("requirement", "command") and at.line and not at.path.startswith("<"):
            return at.path if _PLAIN_PATH.fullmatch(at.path) else ""
    return None


def _by_the_rule(
    package: Package, findings: Sequence[Finding], deciding: Finding, explained: bool
) -> list[str]:
    name, rule = package.name, deciding.rule
    steps = advice_on(
        rule, name, explained=explained, release=deciding.release, asked_for=package.release
    )
    blocks = {each.rule for each in findings if each.level is Level.BLOCK}
    if deciding.release or not is_valid_name(name):
        return steps
    if rule == "unknown-import" and (lists := lists_holding(name)):
        others = f" (or {', '.join(lists[1:])})" if lists[1:] else ""
        setting = f'`allowlists = ["{lists[0]}"]`{others}'
        return [f"if a host program supplies this module, add {setting} to slopguard.toml"]
    if rule == "not-found" and any(at.kind == "installed" for at in package.locations):
        steps[0] = "uninstall it, and find out where it came from"
    if blocks and blocks <= rules_with(Trait.LIFTED_BY_TRUST):
        if package.own and "was-absent" in blocks:
            steps = [step.format(name=name) for step in _OWN_UPLOAD]
        steps.append(_WITH_DEPENDENCIES)
        if package.organisation:
            steps.append(_trust(package.organisation))
    return steps


def _is_installed_harm(finding: Finding) -> bool:
    is_installed = any(at.kind == "installed" for at in finding.locations)
    is_harm = Trait.KNOWN_HARM in RULES[finding.rule].traits and finding.level is Level.BLOCK
    return is_installed and is_harm


def _weight(finding: Finding) -> tuple[int, bool, bool]:
    """Of the worst findings, one with advice of its own decides."""
    rule = RULES[finding.rule]
    return finding.level.severity, Trait.DECISIVE in rule.traits, rule.advice != REVIEW


def _trust(organisation: str) -> str:
    if not is_valid_name(organisation) or len(organisation) > _LONGEST_ORGANISATION:
        organisation = "NAME"
    setting = f'`trusted-owners = ["org:{organisation}"]`'
    return f"if you trust all that its organisation publishes, add {setting} to slopguard.toml"


def advice_on(
    rule: str,
    name: str = "NAME",
    *,
    explained: bool = False,
    release: str = "",
    asked_for: str = "",
) -> list[str]:
    """An approval must name `release`. `asked_for` only says which version to review."""
    steps = [step for step in RULES[rule].advice if not (explained and CONTENTS in step)]
    if release:
        steps = [step.replace(ALLOW, ALLOW_RELEASE) for step in steps]
    # People paste these commands into a shell.
    name, version = name if is_valid_name(name) else "NAME", plain_version(release) or "VERSION"
    subject = _subject(name, release or asked_for)
    return [step.format(name=name, version=version, rule=rule, subject=subject) for step in steps]


def _subject(name: str, version: str) -> str:
    subject = f"{name}=={pin}" if (pin := plain_version(version)) else name
    return f"'{subject}'" if "!" in subject else subject  # A shell would expand an epoch's mark.

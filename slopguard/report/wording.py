"""The order, the sentences and the advice that all formats share. Nothing here is escaped."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TextIO
from urllib.parse import unquote

from slopguard.core import model
from slopguard.core.model import Finding, Level, Package, gravest_first, is_valid_name, place_order
from slopguard.core.rules import ALLOW, ALLOW_RELEASE, CONTENTS, REVIEW, RULES, Trait, rules_with
from slopguard.core.text import chain_of, count, disarm, listed, printable, redact
from slopguard.core.versions import plain_version
from slopguard.store.config.layers import lists_holding

BOLD, BLUE = "1", "1;34"
LEVEL_COLOURS = {
    model.Level.BLOCK: "1;31",
    model.Level.UNVERIFIED: "1;35",
    model.Level.WARN: "1;33",
    model.Level.PASS: "1;32",
}

UNREADABLE_TARGET = "unreadable-target"

# The most urgent first.
WORDS: Mapping[model.Change, str] = {
    "registered": "now registered",
    "quarantined": "now quarantined",
    "new-owners": "new owners",
    "new": "new",
    "unchanged": "unchanged",
    "resolved": "resolved",
}

# Coding agents set these for their commands, to which some give a terminal.
_AGENT_VARIABLES = (
    *("AI_AGENT", "AGENT", "CLAUDECODE", "CODEX_THREAD_ID", "CURSOR_AGENT", "GEMINI_CLI"),
    "COPILOT_AGENT_SESSION_ID",
)

_SLIPS = {"lookalike", "was-absent"}
_LINES_SHOWN = 6
_CHAINS_SHOWN = 3
MEND = "mend this, so that it can be checked"
_OUTCOMES = {
    model.Level.BLOCK: "blocked",
    model.Level.UNVERIFIED: "unverified",
    model.Level.WARN: "with warnings",
    model.Level.PASS: "passed",
}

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


def clean(text: str) -> str:
    return disarm(printable(redact(text)))


def quotable(text: str) -> str:
    """For an uploader's code. It is public, and `token = exec(...)` must not hide behind a mask."""
    return disarm(printable(text))


def clipped(text: str, limit: int = 600) -> str:
    """Cleaned first: half an address is no longer recognised."""
    text = clean(text)
    return text if len(text) <= limit else text[: limit - 3] + "..."


class Pen(NamedTuple):
    colour: bool
    encoding: str
    for_a_person: bool = False
    """Only a person is shown an uploader's code, which may be written to instruct a model."""

    @classmethod
    def of(cls, stream: TextIO) -> Pen:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        is_agent = any(map(os.environ.get, _AGENT_VARIABLES))
        return cls(_wants_colour(stream), encoding, stream.isatty() and not is_agent)

    def fit(self, text: str) -> str:
        """Replace what the stream cannot encode, one character for one."""
        return text.encode(self.encoding, "replace").decode(self.encoding, "replace")

    def paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and text else text


def _wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    # The old Windows console shows escape codes as text.
    capable = os.name != "nt" or "WT_SESSION" in os.environ or "TERM" in os.environ
    return capable and stream.isatty() and os.environ.get("TERM") != "dumb"


def write_lines(stream: TextIO, lines: Iterable[str]) -> None:
    stream.write(Pen.of(stream).fit("".join(f"{line}\n" for line in lines)))


def is_watch(report: model.Report) -> bool:
    return bool(report.targets or report.passes)


def is_news(item: model.Package | model.Problem | model.Finding) -> bool:
    return item.change not in (None, "unchanged", "resolved")


def is_open(problem: model.Problem) -> bool:
    return problem.change != "resolved"


def shown(package: model.Package) -> list[model.Finding]:
    return gravest_first(each for each in package.findings if each.level is not model.Level.PASS)


def places(package: model.Package, finding: model.Finding) -> list[model.Location]:
    """Declarations first: that is where a name gets corrected."""
    distinct = dict.fromkeys(finding.locations or package.locations)
    return sorted(distinct, key=lambda at: (at.kind == "import", place_order(at)))


def position(at: model.Location | model.Problem) -> str:
    cell = f":cell {at.cell}" if at.cell else ""
    return clean(at.path) + cell + (f":{at.line}:{at.column}" if at.line else "")


def about(package: model.Package, finding: model.Finding) -> str:
    words = (word.strip("`'\",:;.()") for word in finding.message.split())
    return finding.message if package.name in words else f"{package.name}: {finding.message}"


def lines_in_question(finding: Finding, *, for_a_person: bool = False) -> list[str]:
    """What the archive does, or hides. Only a person gets its code, and its paths in full."""
    if not finding.readings:
        return []
    from slopguard.core.behaviour import describe, plain_path  # Few reports have any.

    shown: Callable[[str], str] = str if for_a_person else plain_path
    lines = [
        describe(act, shown) + (f": {act.text.strip()}" if act.text and for_a_person else "")
        for each in finding.readings
        for act in each.acts
    ]
    unread = (part for each in finding.readings for part in each.unread)
    lines = lines or [f"{shown(path) if path else 'the archive'}: {why}" for path, why in unread]
    lines = list(dict.fromkeys(map(quotable, lines)))
    more = len(lines) - _LINES_SHOWN
    return lines[:_LINES_SHOWN] + [f"and {more} more"] * (more > 0)


def chains(package: model.Package) -> list[str]:
    return [chain_of(chain) for chain in package.chains[:_CHAINS_SHOWN]]


def guess(package: model.Package) -> str:
    return f"did you mean {' or '.join(package.suggestions[:3])}?" if package.suggestions else ""


def nothing_to_do(report: model.Report) -> str:
    if report.packages or report.problems or report.files or is_watch(report):
        return ""
    if report.not_judged is not None:
        return "nothing to judge: no release from an index is installed there"
    if report.files is None:
        return "nothing to check: no package was named"
    return "nothing to scan: no manifests, Python files, scripts or documents were found"


def summary(report: model.Report) -> str:
    parts = [_watch_summary(report)] if is_watch(report) else _scan_summary(report)
    if report.deep:
        parts.append(_deep_summary(report.deep))
    if report.approved:
        parts.append(f"{report.approved} approved")
    if report.ignored:
        parts.append(f"{count(report.ignored, 'finding')} ignored by comments")
    if report.baselined:
        parts.append(f"{count(report.baselined, 'finding')} accepted by the baseline")
    if line := observed(report.packages):
        parts.append(line)
    return nothing_to_do(report) or "; ".join(parts)


def _watch_summary(report: model.Report) -> str:
    changes = Counter(package.change for package in report.packages if is_news(package))
    changes.update(problem.change for problem in report.problems if problem.change)
    changes["resolved"] += sum(bool(package.resolved) for package in report.packages)
    del changes["unchanged"]
    news = ", ".join(f"{changes[key]} {word}" for key, word in WORDS.items() if changes[key])
    verdicts = Counter(package.verdict for package in report.packages)
    counts = {
        word: verdicts[level] for level, word in _OUTCOMES.items() if level is not model.Level.PASS
    }
    counts["could not be read"] = sum(map(is_open, report.problems))
    still_open = ", ".join(f"{number} {word}" for word, number in counts.items() if number)
    scope = "1 repository" if len(report.targets) == 1 else f"{len(report.targets)} repositories"
    if report.not_judged is not None:  # Some are environments, images or lists.
        scope = count(len(report.targets), "target")
    names = count(len({package.name for package in report.packages if package.locations}), "name")
    return f"{scope}, {names}: {news or 'no changes'}; open: {still_open or 'nothing'}"


def _deep_summary(deep: model.Coverage) -> str:
    unchecked = f", {deep.unchecked} unchecked" if deep.unchecked else ""
    counts = f"{deep.present} present, {deep.absent} absent, {deep.cannot_tell} cannot tell"
    return f"modules and names: {counts}{unchecked}"


def _scan_summary(report: model.Report) -> list[str]:
    verdicts = Counter(package.verdict for package in report.packages)
    counts = [f"{verdicts[level]} {word}" for level, word in _OUTCOMES.items() if verdicts[level]]
    scope = count(len(report.packages), "package") if counts else "no third-party packages"
    if report.files is not None:
        scope += f" in {count(report.files, 'file')}"
    parts = [f"{scope}: {', '.join(counts)}" if counts else scope]
    if unread := sum(each.rule != "unresolved" for each in report.problems):
        parts.append(f"{count(unread, 'place')} could not be read")
    if unread < len(report.problems):
        parts.append("some dependencies were not checked")
    return parts


def decided_by_project(packages: Iterable[model.Package]) -> str:
    """One line on what a project's own settings have decided in an install. Empty if nothing."""
    names: dict[tuple[str, bool], dict[str, None]] = {}
    for each in packages:
        if each.decided_by:
            names.setdefault((each.decided_by, each.verdict in model.REFUSED), {})[each.name] = None
    return "; ".join(
        f"the project's {file} refuses {listed(list(group))}, which your own settings allow"
        if is_refused
        else f"the project's {file} allows {listed(list(group))}, which your own settings refuse"
        for (file, is_refused), group in names.items()
    )


def observed(packages: Iterable[model.Package]) -> str:
    """One line on what observe mode has let through. Empty if nothing."""
    names: dict[str, dict[str, None]] = {"would-refuse": {}, "would-hold": {}}
    for each in packages:
        rules = [finding.rule for finding in each.findings if finding.observed == each.observed]
        if each.observed in names:
            names[each.observed][f"{each.name} ({rules[0]})"] = None
    clauses = [
        f"{what.replace('-', ' ')} {listed(list(names[what]))}" for what in names if names[what]
    ]
    return f"observe mode: the policy {', and '.join(clauses)}" if clauses else ""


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
    if package.may_approve or not offers_approval or package.verdict not in model.REFUSED:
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

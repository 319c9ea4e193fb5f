"""What a model is told. Only fixed sentences and valid names: a suspect's text never gets in."""

from collections.abc import Sequence

from slopguard.agents.answers import BLOCK, CALLS_UNCHECKED, HOLD, NOTE, WARN, Ruling
from slopguard.core.model import Level, Package, Report, is_valid_name
from slopguard.core.rules import RULES

_LEVELS = {Level.WARN: WARN, Level.UNVERIFIED: HOLD, Level.BLOCK: BLOCK}
_LONGEST_NAME, _MOST_WORDS = 64, 6
_MOST_LINKS = 5


def add_report(ruling: Ruling, report: Report) -> None:
    for package in report.packages:
        if package.verdict is not Level.PASS:
            ruling.add(_LEVELS[package.verdict], about(package))
    for problem in report.problems:
        if problem.level is Level.PASS:
            continue
        if problem.rule == "foreign-source":
            sentence = "A package comes from an address, and was not checked."
        else:
            sentence = "A requirement or a file is missing or unreadable, and was not checked."
        ruling.add(_LEVELS[problem.level], sentence)


def add_symbols(ruling: Ruling, report: Report) -> None:
    """These messages hold only identifiers: the wheel's, and those that the model wrote."""
    for package in report.packages:
        for finding in package.findings:
            if finding.symbol and _is_plain(package.name):
                ruling.add(_LEVELS[finding.level], f"{finding.message.rstrip('?')}.")
    if report.deep and not report.deep.calls_checked:
        ruling.add(NOTE, CALLS_UNCHECKED)


def about(package: Package) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in package.findings))[:2]
    faults = ", and ".join(RULES[rule].for_models for rule in rules)
    sentence = f"{_quoted(package.name)} {faults}."
    if package.chains:
        sentence += f" It is required through {_through(package.chains[0])}."
    if package.suggestions:
        sentence += (
            f" The established project {_quoted(package.suggestions[0])} was probably meant."
        )
    return sentence


def _quoted(name: str) -> str:
    return f"`{name}`" if _is_plain(name) else "A package"


def _is_plain(name: str) -> bool:
    """A long name could spell out a sentence."""
    return is_valid_name(name) and len(name) <= _LONGEST_NAME and name.count("-") < _MOST_WORDS


def _through(chain: Sequence[str]) -> str:
    """So could a long chain, whose names a lock file is free to invent."""
    links = [_quoted(name) if _is_plain(name) else "..." for name in chain]
    if len(links) > _MOST_LINKS:
        links[2:-2] = ["..."]
    return " -> ".join(links)

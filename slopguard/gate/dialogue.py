"""What the gate says, all on standard error, and what it asks at a terminal."""

from __future__ import annotations

import os
import re
import shlex
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from slopguard.core import inputs
from slopguard.core.errors import UsageError
from slopguard.core.installers import LAUNCHERS
from slopguard.core.model import (
    DAY,
    WOULD_STOP,
    Answer,
    Finding,
    Level,
    Name,
    Package,
    Report,
    is_valid_name,
)
from slopguard.core.rules import NOTHING_TO_FETCH, Trait, has_trait, is_known_harm
from slopguard.core.settings import Settings
from slopguard.core.text import listed, printable, redact
from slopguard.core.versions import is_archive
from slopguard.evidence.listings import UPDATE_ADVICE
from slopguard.gate import enclosing
from slopguard.installers import locate
from slopguard.installers.plan import InstallRequest
from slopguard.report import wording
from slopguard.report.advice import advice_for, labelled, with_guess
from slopguard.session import Session
from slopguard.store.disk import cache_dir

_ONLY_STOP = "or [S]top?"


class Command(NamedTuple):
    name: str
    program: Sequence[str]
    """The words that start it."""
    args: list[str]


class Dialogue:
    def __init__(self) -> None:
        self.at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        self.has_read = False
        """Whether the user has had a project's files fetched, to see their contents."""
        self._said: set[object] = set()
        self._foreign: list[str] = []
        self._accepted: set[Name] = set()

    def say(self, message: str) -> None:
        if self._is_new(message):
            print(f"slopguard: {printable(message)}", file=sys.stderr)

    def refuse(self, why: str) -> None:
        enclosing.refusals.append(why)
        self.say(f"refused: {why}")

    def show(self, reports: Sequence[Report], closing: Package | None = None) -> None:
        """The advice on `closing` is left to `close_refusal`."""
        for report in reports:
            problems = tuple(filter(self._is_new, report.problems))
            self._foreign += [each.text for each in problems if each.rule == "foreign-source"]
            packages = [p for p in report.packages if p.verdict is not Level.PASS]
            packages = [p for p in packages if p.observed not in WOULD_STOP]  # They get one line.
            packages = [p for p in packages if not self._is_reported_address(p)]
            packages = [p for p in packages if self._is_new(_gist(p))]
            if problems or packages:
                from slopguard.report.text import write_findings  # A clean run loads none.

                new = Report(tuple(packages), problems)
                write_findings(new, sys.stderr, closing.name if closing else None)

    def remark(self, notes: Iterable[str]) -> None:
        """One line for a whole run, however many checks it made. Old data comes up once a day."""
        notes = list(notes)
        if any(note.endswith(UPDATE_ADVICE) for note in notes) and not _first_time_today():
            notes = [note for note in notes if not note.endswith(UPDATE_ADVICE)]
        if line := "; ".join(dict.fromkeys(note.rstrip(".") for note in notes)):
            self.say(line)

    def close_refusal(
        self, why: str, refused: Sequence[Package], command: Command, request: InstallRequest
    ) -> None:
        """The last lines on the screen, below whatever the installer has printed."""
        names = [each.name for each in refused if is_valid_name(each.name)]
        why += f" ({listed(list(dict.fromkeys(names)))})" if names else ""
        if not refused:
            self.refuse(why)
            return
        package = refused[0]
        # What is typed on the command line is mended there, and not in a file.
        positions = request.arguments.get(package.name) if package.suggestions else None
        advised = replace(package, suggestions=()) if positions else package
        steps = advice_for(advised, wording.shown(package))
        if positions:
            words = _renamed(command.args, positions, package.suggestions[0])
            again = f"run `{redact(shlex.join([*_way_back(command), *words]))}`"
            is_certain = any(each.rule == "wrong-name" for each in package.findings)
            steps = [again] if is_certain else with_guess(steps, package, again)
        self.refuse(why)
        for label, step in labelled(steps):
            self.say(f"{label}: {step}")

    def accepts_warnings(self, report: Report, session: Session) -> bool:
        for package in report.packages if self.at_terminal else ():
            warnings = (e for e in package.findings if e.level is Level.WARN and not e.observed)
            doubted = has_trait(warnings, Trait.AGE_OR_NAME)
            if doubted and package.name not in self._accepted:
                question = f"Fetch {_with_chain(package)} anyway?"
                if self._choose(question, "[y]es, or [N]o?", package, session) not in ("y", "yes"):
                    return False
                self._accepted.add(package.name)
        return True

    def settle(
        self,
        package: Package,
        args: list[str],
        request: InstallRequest,
        session: Session,
        settings: Settings,
    ) -> bool:
        """Offer the ways out of a block. True if one was taken, which may have changed `args`."""
        if not is_valid_name(package.name):
            return False
        positions = request.arguments.get(package.name, ())
        suggestion = package.suggestions[0] if positions and package.suggestions else None
        offer = f"[u]se {suggestion} instead, " if suggestion else ""
        of_release = next(
            (e for e in package.findings if e.release and e.level is Level.BLOCK), None
        )
        if settings.floor.local_approvals and of_release:
            offer += f"[a]pprove {of_release.release} alone, or [S]top?"
        elif settings.floor.local_approvals:
            offer += "[a]pprove it, approve it with its [d]ependencies, or [S]top?"
        else:
            # Its findings have said where to ask.
            if not (suggestion or _may_read(package)):
                return False
            offer += _ONLY_STOP
        choice = self._choose(f"{_with_chain(package)} is blocked:", offer, package, session)
        if suggestion and choice in ("u", "use"):
            args[:] = _renamed(args, positions, suggestion)
            return True
        if not settings.floor.local_approvals:
            return False
        try:
            if choice in ("a", "approve"):
                answers = {package.name: session.answer(package.name)}
                return self._approve(answers, settings, of_release)
            if choice in ("d", "dependencies") and not of_release:
                return self._approve(_with_dependencies(package.name, request, session), settings)
        except UsageError as error:
            self.say(str(error))
        return False

    def _choose(self, question: str, offer: str, package: Package, session: Session) -> str:
        """The contents are on offer too, and after them the question is put again."""
        if _may_read(package):
            choice = _ask(f"{question} show its [c]ontents, {offer} ").lower()
            if choice not in ("c", "contents"):
                return choice
            from slopguard.report.contents import write_contents

            readings = (each for finding in package.findings for each in finding.readings)
            files = tuple(dict.fromkeys(e.filename for e in readings if is_archive(e.filename)))
            specifier = f"=={package.release}" if package.release else ""
            self.has_read = True
            write_contents(session.contents(package.name, specifier, files), sys.stderr)
        return "" if offer == _ONLY_STOP else _ask(f"{question} {offer} ").lower()

    def _approve(
        self, answers: dict[Name, Answer], settings: Settings, of_release: Finding | None = None
    ) -> bool:
        if not answers or not (reason := _ask("Reason: ")):
            return False
        from slopguard.store.config.approvals import approve

        markers = (".git", "pyproject.toml", "slopguard.toml")
        outside = not any((settings.root / marker).exists() for marker in markers)
        versions = dict.fromkeys(answers, f"=={of_release.release}" if of_release else "")
        rules = [of_release.rule] if of_release else []
        path = approve(answers, reason, settings, user=outside, versions=versions, rules=rules)
        self.say(f"approved {', '.join(answers)} in {path}")
        return True

    def _is_reported_address(self, package: Package) -> bool:
        nameless = package.verdict is Level.WARN and not is_valid_name(package.name)
        return nameless and any(package.name in line for line in self._foreign)

    def _is_new(self, what: object) -> bool:
        inputs.expire()  # A receipt would not say it again.
        is_new = what not in self._said
        self._said.add(what)
        return is_new


def _with_dependencies(name: Name, request: InstallRequest, session: Session) -> dict[Name, Answer]:
    """Lists them, so that the user sees what the reason is asked for."""
    from slopguard.session.approving import named, propose

    asked = [each for each in request.written if each.name == name]
    chosen = [named(name, each.specifier, each.extras) for each in asked] or [named(name)]
    proposal = propose(session, chosen)
    for line in proposal.lines():
        print(printable(line), file=sys.stderr)
    return proposal.answers


def _way_back(command: Command) -> list[str]:
    """How to start the same installer again. `slopguard pip` may be another environment's."""
    program = [word for word in command.program if not word.startswith("--python=")]
    with suppress(UsageError):
        if command.name in LAUNCHERS and locate(command.name, os.environ) == program:
            return ["slopguard", command.name]
    return ["slopguard", "run", "--", *program]


def _renamed(args: Sequence[str], positions: Collection[int], name: Name) -> list[str]:
    return [
        re.sub(r"[\w.-]+", name, word, count=1) if position in positions else word
        for position, word in enumerate(args)
    ]


def _first_time_today() -> bool:
    stamp = cache_dir() / "remarked"
    with suppress(OSError):
        if 0 <= time.time() - stamp.stat().st_mtime < DAY:
            return False
    with suppress(OSError):
        stamp.touch()
    return True


def _with_chain(package: Package) -> str:
    shown = wording.chains(package)
    return f"{package.name} ({shown[0]})" if shown else package.name


def _gist(package: Package) -> object:
    return package.name, package.verdict, frozenset(finding.rule for finding in package.findings)


def _may_read(package: Package) -> bool:
    """Only a person may have a refused project's files fetched."""
    has_files = not any(is_known_harm(e) or e.rule in NOTHING_TO_FETCH for e in package.findings)
    return has_files and wording.Pen.of(sys.stderr).for_a_person


def _ask(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()

"""Puts what an agent's install or edit asks for before the engine, and words the result."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from slopguard.agents.events import BLOCK, HOLD, NOTE, WARN, Ruling
from slopguard.core.errors import PolicyError, UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    REFUSED,
    WOULD_STOP,
    Finding,
    Level,
    Location,
    Mention,
    Name,
    Package,
    Problem,
    Purpose,
    Report,
    Requirement,
)
from slopguard.core.rules import ALLOW, RULES, Trait, has_trait
from slopguard.core.settings import Settings
from slopguard.core.text import chain_of, is_plain_name, printable
from slopguard.evidence.recording import Recorder
from slopguard.evidence.settings import settings_for
from slopguard.installers.call import NOWHERE, Call
from slopguard.installers.plan import InstallRequest
from slopguard.store.catalogue import catalogue
from slopguard.store.disk import find_root, real_path

if TYPE_CHECKING:
    from slopguard.agents.installs import Installs, InstallStep
    from slopguard.collect.additions import Edit
    from slopguard.engine.check import Result
    from slopguard.session import Session

_BROKEN = "slopguard's settings are broken, so this was not checked (`slopguard doctor` shows why)."
_LAST_COPY = "The team server gave no policy just now, so the last copy of it was used."
_NO_RECORDS = "The newest malware records are missing (`slopguard doctor` shows why)."
_UNTOLD = "What this installs cannot be told from the command."
_SPELL_OUT = "Name the packages in it, or create the files first and install in a second command."
_USE_OLDER = "Require an older release; `slopguard explain NAME` lists them."
_USE_MEANT = "Use the established project, if it is the one that you meant."
_CREATE_MODULE = "If the module is your own, create it first."
_CORRECT_CALL = "Correct the code."
_UNREADABLE = "The installer's project or settings cannot be read, so this was not checked."
_UNTRUSTED = "This uses a package index that the user has not configured, and it was not checked."
_FROM_ADDRESS = "A package comes from an address, and was not checked."
_UNRESOLVED = "Not all dependencies were checked (`slopguard check` or `scan` shows why)."
_MISSING = "A requirement or a file is missing or unreadable, and was not checked."
_OBSERVED = "The organisation's policy only observes for now; once enforced, it would stop this."
_PRESENT = "It is already installed or locked where this runs, which the user must know."
_UNVOUCHED = "Whether anybody vouches for a little-used project here could not be told."
_CALLS_UNCHECKED = "The calls that this edit adds could not be checked."
_FOLDER_UNTOLD = "The hook is not told this command's folder, so this may be of another one."
_NAME_THE_FOLDER = "Name the folder: start the command with `cd` and an absolute path."
# The rest is for old cache entries and bundled data to stand in for an index that is silent.
_SHARE_FOR_LOOK_UPS = 0.6
_SECONDS_TO_ANSWER = 0.3
# The gate sees every project's page pass by, and lets none be older than this.
_PAGE_HOURS = 10 / 60
# An agent that is denied often tries again at once.
_MISS_SECONDS = 30
_LEVELS = {Level.WARN: WARN, Level.UNVERIFIED: HOLD, Level.BLOCK: BLOCK}
_MOST_LINKS = 5
_MOST_NAMED = 6


class PackageChecks:
    """The checks of one hook event. Each adds what it finds to `ruling`."""

    def __init__(self, folder: Path, ends: float, ruling: Ruling, *, can_ask: bool) -> None:
        """`folder` is the agent's, and `ends` the hook's deadline by the monotonic clock."""
        self.folder = folder
        self.ruling = ruling
        self._ends = ends
        self._purpose = Purpose.AGENT if can_ask else Purpose.AGENT | Purpose.UNATTENDED
        self._recorder = Recorder("hook")
        self._installs: Installs | None = None
        self._folder_remedy = ""
        """While it is set, a finding may only mean that the wrong folder was checked."""
        self._slower: list[Callable[[], None]] = []
        """Checks that come last, since a block makes them needless."""

    def check_installs(self, installs: Installs) -> None:
        from slopguard.agents.installs import UNJUDGED  # An edit does without the shell's parser.

        self._installs = installs
        self._folder_remedy = _NAME_THE_FOLDER if installs.needs_folder() else ""
        for step in installs.steps:
            self._runtime(step.call)
            if request := self._request_of(step):
                self.ruling.pending = installs.unjudged if step.is_guarded else UNJUDGED
                self._install(step, request)
        if self._folder_remedy:
            self.ruling.pending = installs.unjudged
            for step, request in installs.elsewhere():
                self._install(step, request)
            if self.ruling.level > NOTE:
                self.ruling.advise(_FOLDER_UNTOLD)
        self._folder_remedy = ""

    def finish(self, edits: list[Edit]) -> None:
        """Checks the edits' packages, makes the slower checks, and records the events."""
        for edit in edits:
            self._edit(edit)
        self._slower += (partial(self._calls, edit) for edit in edits if edit.may_add_calls())
        for check in self._slower:
            if self.ruling.level < BLOCK:
                check()
        self.ruling.pending = None
        # Trouble goes to standard error: it is no concern of the model's.
        for note in self._recorder.save(ends=self._ends - _SECONDS_TO_ANSWER):
            with suppress(OSError, ValueError):
                os.write(2, f"slopguard: {printable(note)}\n".encode())

    def _runtime(self, call: Call) -> None:
        """Known harm that is installed or locked where the command starts a program."""
        if call.name == "pip":  # It starts none, and need not load the other installers.
            return
        from slopguard.installers.runtime import Runtime

        try:
            runtime = Runtime(call)
        except UsageError:  # The installer cannot read its project either.
            return
        if not runtime:
            return
        from slopguard.session.harm import known_harm

        try:
            settings = self._in_time(self._settings(runtime.project, [call.folder]))
            report, versions = known_harm(runtime, settings)
        except UsageError:
            self.ruling.add(HOLD, _BROKEN)
            return
        self._add_report(report)
        if report.verdict is Level.BLOCK:
            self.ruling.advise(_PRESENT)
            self._recorder.begin(settings, [call.name, *call.args], real_path(call.folder))
            for package in report.packages:
                self._recorder.add(package, versions.get(package.name, ""))

    def _request_of(self, step: InstallStep) -> InstallRequest | None:
        """None if there is nothing to check."""
        try:
            return step.request()
        except UsageError:
            if not step.is_guarded:
                self._unchecked(_UNREADABLE, self._folder_remedy)
            return None

    def _install(self, step: InstallStep, request: InstallRequest) -> None:
        """All that the command may fetch. What cannot be told is left to the gate, if any."""
        call, folder = step.call, step.call.folder
        inventory, project = request.inventory, request.project or folder
        if inventory.incomplete and not step.is_guarded:
            remedy = self._guarded_form(step) or self._folder_remedy or _SPELL_OUT
            self._unchecked(_UNTOLD, remedy)
        named = {*inventory.indexes, *(url for each in inventory.mentions for url in each.indexes)}
        named -= {each for each in named if step.is_guarded and call.is_unknown(each)}
        inventory = replace(inventory, indexes=list(named - request.user_indexes))
        if _pools_indexes(call) and not step.is_guarded:
            inventory.mentions = [
                replace(each, is_pooled=True) if isinstance(each, Requirement) else each
                for each in inventory.mentions
            ]
        try:
            settings = self._settings(project, [folder, *request.folders])
            if settings.resolves:
                from slopguard.installers.arguments import with_sets_to_resolve

                inventory = with_sets_to_resolve(inventory, call, request)
            words = [call.name, *call.args]
            self._recorder.begin(settings, words, self._known(folder), routine=not step.is_install)
            fresh = replace(settings, cache_hours=min(settings.cache_hours, _PAGE_HOURS))
            gate = Purpose.BEFORE_GATE if step.is_guarded else Purpose.UNGUARDED
            purpose = self._purpose | Purpose.INSTALL | gate
            report = self._check(inventory, fresh, purpose, request.local_files.pending(), step)
        except UsageError:
            self.ruling.add(HOLD, _BROKEN)
            return
        gate &= Purpose.BEFORE_GATE
        self._slower.append(partial(self._newcomers, report, inventory, settings, project, gate))

    def _edit(self, edit: Edit) -> None:
        """The packages that it adds to its file."""
        path = edit.path
        if not edit.may_add():
            return
        try:
            settings = self._settings(path.parent)
            added = edit.added(settings)
            if added.mentions or added.problems or added.indexes or added.to_resolve:
                self._recorder.begin(settings, ["edit", path.name], real_path(path.parent))
                report = self._check(added, settings, self._purpose)
                self._slower.append(partial(self._newcomers, report, added, settings, path.parent))
        except PolicyError:
            self.ruling.add(HOLD, _BROKEN)
        except UsageError:
            self.ruling.add(NOTE, _BROKEN)

    def _newcomers(
        self,
        checked: Report,
        inventory: Inventory,
        settings: Settings,
        at: Path,
        gate: Purpose = Purpose.SCAN,
    ) -> None:
        """Asks about those that nobody vouches for. The cheapest ways to clear one come first."""
        from slopguard.engine.policy import Policy

        purpose = self._purpose | Purpose.NEWCOMERS | gate
        if not (level := Policy(settings, purpose).level_of("unproven")):
            return
        self.ruling.pending = (WARN if level is Level.WARN else HOLD), _UNVOUCHED
        if not (candidates := _little_used(checked, inventory)):
            return
        from slopguard.agents.unproven import KnownProjects

        known = KnownProjects(settings.root, self._known(at), inventory.mentions)
        if not (mentions := known.without_known(candidates)):
            return
        with self._session(settings, purpose) as session:
            context = [*inventory.mentions, *inventory.context]
            report = session.check(Inventory(mentions, context=context, own=inventory.own))
            names = {each.name for each in report.packages if each.findings}
            names -= known.dependencies_among(names, session, self._look_ups_end())
        unproven = tuple(each for each in report.packages if each.name in names)
        self._add_report(Report(unproven))
        for package in unproven:
            self._recorder.amend(package)
        # No approval helps a project on which the index is silent.
        names -= {each.name for each in unproven if each.verdict is Level.UNVERIFIED}
        if plain := sorted(filter(is_plain_name, names))[:_MOST_NAMED]:
            self.ruling.advise(_how_to_approve(plain, settings))

    def _calls(self, edit: Edit) -> None:
        """Calls that cannot be checked in time hold no edit up."""
        self.ruling.pending = None
        try:
            settings = self._settings(edit.path.parent)
        except UsageError:  # It is reported once an edit adds a package.
            return
        if not settings.deep:
            return
        self.ruling.pending = NOTE, _CALLS_UNCHECKED
        with self._session(settings, self._purpose) as session:
            from slopguard.deep.programs import added_calls  # Slow to load, and seldom wanted.

            report = session.check(added_calls(edit, settings))
        for package in report.packages:
            for finding in package.findings:
                # These messages hold only identifiers: the wheel's, and those that the model wrote.
                if finding.symbol and is_plain_name(package.name):
                    sentence = f"{finding.message.rstrip('?')}."
                    self._add(finding, sentence, _CORRECT_CALL)
        if report.deep and not report.deep.calls_checked:
            self.ruling.add(NOTE, _CALLS_UNCHECKED)

    def _check(
        self,
        inventory: Inventory,
        settings: Settings,
        purpose: Purpose,
        offered: Sequence[Requirement] = (),
        step: InstallStep | None = None,
    ) -> Report:
        """`offered` are local files that the install could reach. Only a block on one is told."""
        with self._session(settings, purpose) as session:
            remote = (i for i in inventory.indexes if "$" in i or "://" in i.removeprefix("file:"))
            unknown = [each for each in remote if not session.indexes.knows(each)]
            if unknown and not _are_committed(unknown, settings.root):
                self._unchecked(_UNTRUSTED, self._folder_remedy, settings)
            result = _checked(session, inventory)
            places = {each.location for each in inventory.mentions}
            if unlikely := [each for each in offered if each.location not in places]:
                local = session.check(Inventory([*unlikely], context=inventory.mentions))
                blocked = tuple(each for each in local.packages if each.verdict is Level.BLOCK)
                self._add_report(Report(blocked))
        held = {
            name
            for name, (_, _, decision) in result.judged.items()
            if decision.held and decision.verdict_without_holds not in REFUSED
        }
        self._add_report(report := result.report, step, held)
        if settings.floor.stale:
            self.ruling.add(NOTE, _LAST_COPY)
        if session.scope.listings.fault:
            self.ruling.add(NOTE, _NO_RECORDS)
        for package, version in result.releases():
            # The rest of a command that is denied is not admitted either.
            if report.verdict is not Level.BLOCK or package.verdict in REFUSED:
                self._recorder.add(package, version)
        return report

    def _add_report(
        self, report: Report, step: InstallStep | None = None, held: Container[Name] = ()
    ) -> None:
        """`held` are blocked only because no gate is behind the step."""
        links = [each.link for each in report.packages if each.link and is_plain_name(each.name)]
        for link in links[:_MOST_LINKS]:
            self.ruling.advise(f"The user can see why, or ask for approval, at <{link}>.")
        for package in report.packages:
            if package.verdict is not Level.PASS:
                remedy = self._folder_remedy or _remedy(package)
                if package.name in held:
                    remedy = self._guarded_form(step) or _USE_OLDER
                self._add(package, about(package), remedy)
            if is_plain_name(package.name) and not (step and step.is_guarded):  # The gate says it.
                for sentence in package.fixes:
                    self.ruling.add(NOTE, f"{sentence}.")
            if package.decided_by:
                is_plain = re.fullmatch(r"[\w./-]{1,60}", package.decided_by, re.ASCII)
                file = f"`{package.decided_by}`" if is_plain else "A settings file"
                self.ruling.add(NOTE, f"{file} of this project decided on {_quoted(package.name)}.")
        for problem in (each for each in report.problems if each.level is not Level.PASS):
            if problem.rule == "foreign-source":
                self._add(problem, _FROM_ADDRESS, self._folder_remedy)
            else:
                sentence = _UNRESOLVED if problem.rule == "unresolved" else _MISSING
                remedy = self._folder_remedy or self._guarded_form(step)
                self._add(problem, sentence, remedy)

    def _add(self, found: Package | Finding | Problem, sentence: str, remedy: str) -> None:
        """What the policy only observes holds nothing up, not even for a question."""
        level = found.verdict if isinstance(found, Package) else found.level
        self.ruling.add(NOTE if found.observed else _LEVELS[level], sentence, remedy)
        if found.observed in WOULD_STOP:
            self.ruling.advise(_OBSERVED)

    def _unchecked(self, sentence: str, remedy: str, settings: Settings | None = None) -> None:
        """For what never comes before the engine."""
        from slopguard.engine.policy import observed

        problem = Problem("", 0, sentence)
        with suppress(UsageError):  # Broken settings hold the command.
            problem = observed(problem, settings or self._settings(self.folder))
        self._add(problem, sentence, remedy)

    def _guarded_form(self, step: InstallStep | None) -> str:
        return self._installs.guarded_form(step) if self._installs and step else ""

    def _known(self, folder: Path) -> Path:
        return real_path(self.folder if folder == NOWHERE else folder)

    def _settings(self, project: Path, others: Iterable[Path] = ()) -> Settings:
        """A repository outside the agent's project can deny packages, but not approve its own."""
        here = _nearest_folder(self.folder)
        is_ours = project != NOWHERE and real_path(project).is_relative_to(find_root(here))
        folders = [_nearest_folder(each) for each in (project, *others) if each != NOWHERE]
        return settings_for(folders[0] if is_ours else here, [here, *folders])

    def _session(self, settings: Settings, purpose: Purpose) -> Session:
        from slopguard.session import Session  # Most edits add nothing, and never get this far.

        return Session(self._in_time(settings), purpose)

    def _in_time(self, settings: Settings) -> Settings:
        return replace(settings, deadline=self._look_ups_end())

    def _look_ups_end(self) -> float:
        now = time.monotonic()
        return now + max(0.05, (self._ends - now) * _SHARE_FOR_LOOK_UPS)


def _checked(session: Session, inventory: Inventory) -> Result:
    """A recent "no such project" may deny a command again, but never lets one run."""
    scope = session.scope
    scope.miss_seconds = _MISS_SECONDS if scope.installing else 0
    result = session.check_in_full(inventory)
    scope.miss_seconds = 0
    if scope.has_reused_miss and result.report.verdict is not Level.BLOCK:
        return session.check_in_full(inventory)
    return result


def _little_used(report: Report, inventory: Inventory) -> dict[Name, list[Mention]]:
    """The mentions of each project that the agent chose, and that no rank vouches for."""
    # By place, since the engine may have moved an import under the project that provides it.
    by_place: dict[Location, list[Mention]] = {}
    for each in inventory.mentions:
        by_place.setdefault(each.location, []).append(each)
    named = {each.name for each in inventory.mentions}
    return {
        package.name: [each for place in package.locations for each in by_place.get(place, ())]
        for package in report.packages
        # A dependency stands at its requirer's place, and is not the agent's choice.
        if package.name in named or not package.chains
        # Rank vouches for a project, unless it has a finding on its age or name.
        if catalogue().rank(package.name) is None or has_trait(package.findings, Trait.AGE_OR_NAME)
    }


def _are_committed(indexes: Sequence[str], root: Path) -> bool:
    """Then the repository's owners chose them, and not the agent."""
    from slopguard.collect.committed import Committed  # It loads the readers.

    return all(map(Committed(root, ()).names_index, indexes))


def _nearest_folder(path: Path) -> Path:
    return next(filter(os.path.isdir, (path, *path.parents)), path)


def _pools_indexes(call: Call) -> bool:
    """Whether it asks the public index too for a name that a private one has."""
    words = [*call.args, call.environ.get("UV_INDEX_STRATEGY", "")]
    if call.name.startswith("uv"):
        return any("unsafe-" in word for word in words)
    return "--no-index" not in words


# A model reads what follows, so it is made of fixed sentences and valid names alone.


def _remedy(package: Package) -> str:
    """Only for a name of the agent's own choosing. Known harm is always the user's business."""
    if package.chains or has_trait(package.findings, Trait.KNOWN_HARM):
        return ""
    if package.suggestions:
        return _USE_MEANT
    return _CREATE_MODULE if package.findings[0].rule == "unknown-import" else ""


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
    return f"`{name}`" if is_plain_name(name) else "A package"


def _through(chain: Sequence[str]) -> str:
    """A long chain could spell out a sentence, and a lock file is free to invent its names."""
    links = [_quoted(name) if is_plain_name(name) else "..." for name in chain]
    if len(links) > _MOST_LINKS:
        links[2:-2] = ["..."]
    return chain_of(links)


def _how_to_approve(names: list[Name], settings: Settings) -> str:
    if not settings.floor.local_approvals:
        return f"For the user, if it is to be approved: {settings.where_to_ask(names[0])}."
    command = ALLOW.format(name=" ".join(names))
    return f"The user can approve it by running {command} in their own terminal."

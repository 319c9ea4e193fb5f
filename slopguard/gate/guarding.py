"""One guarded command: check first, run behind the proxy, then report."""

import os
import signal
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from slopguard.core import inputs
from slopguard.core.errors import EXIT_BLOCKED, EXIT_UNVERIFIED
from slopguard.core.inventory import Inventory
from slopguard.core.model import REFUSED, Level, Package, Purpose, Report
from slopguard.core.programs import SignalHandler, pass_through
from slopguard.core.settings import ROOT_VARIABLE
from slopguard.core.text import redact
from slopguard.evidence.recording import Recorder
from slopguard.evidence.settings import settings_for
from slopguard.gate import events, receipt
from slopguard.gate.backup import Backup
from slopguard.gate.dialogue import Command, Dialogue
from slopguard.gate.launching import Launch, overlaid
from slopguard.gate.ledger import Ledger
from slopguard.gate.proxy_admission import ProxyAdmission
from slopguard.installers import plan_of
from slopguard.installers.call import Call, this_process
from slopguard.installers.plan import Plan
from slopguard.report import wording
from slopguard.session import Session
from slopguard.store.disk import POLICY_VARIABLE, named_policy


def run_guarded(name: str, program: Sequence[str], args: list[str]) -> int:
    original = dict(os.environ)
    dialogue = Dialogue()
    recorder = Recorder("gate")
    code = last = None
    try:
        with SignalHandler(signal.default_int_handler):  # Each cleans up as Ctrl-C does.
            while code is None:
                call = this_process(name, args, original)._replace(program=program[0])
                plan = plan_of(program, call)
                repeat = plan.repeat() if inputs.is_reusable() else None
                attempt = _Attempt(plan, call, Command(name, program, args), dialogue, recorder)
                code = attempt.run()
        if code == 0 and (last := plan.afterwards()):
            recorder.treat_cached_as_routine()  # `uv run` needs the same releases every time.
    finally:
        # An interrupted run ends at once, and a build's events go with those of the outer run.
        for note in recorder.save(send=code is not None and ROOT_VARIABLE not in original):
            dialogue.say(note)
    if code == 0 and repeat and ROOT_VARIABLE not in original:
        receipt.issue(call, repeat, attempt.settings, attempt.project)
    if last:
        return pass_through(last.argv, overlaid(original, last.variables))
    return code


class _Attempt:
    """One try at the command, under the settings as they are now."""

    def __init__(
        self, plan: Plan, call: Call, command: Command, dialogue: Dialogue, recorder: Recorder
    ) -> None:
        """The command's arguments are changed in place if the user takes a suggestion."""
        self._plan, self._call, self._command, self._args = plan, call, command, command.args
        self._dialogue, self._recorder = dialogue, recorder
        request = self._request = plan.request
        # A build runs in a folder of its own, but under the project's approvals.
        outer = self._outer = call.environ.get(ROOT_VARIABLE)
        self.project = Path(outer) if outer else request.project or call.folder
        settings = settings_for(self.project, () if outer else [call.folder, *request.folders])
        self.settings = replace(settings, timeout=max(settings.timeout, plan.patience))

    def run(self) -> int | None:
        """The exit code, or None if the user has changed something and wants another attempt."""
        plan, dialogue = self._plan, self._dialogue
        os.environ.update(plan.lookup_variables)
        with Session(self.settings, Purpose.INSTALL) as session:
            first = self._check_first(session)
            reports = self._show([first], session)
            if first.verdict in REFUSED:
                self._say_who_decided([each for each in first.packages if each.verdict in REFUSED])
                return self._refuse(session, first, reports)
            if not dialogue.accepts_warnings(first, session):
                dialogue.say("stopped; nothing was installed")
                return EXIT_BLOCKED
            try:
                ledger = Ledger(plan)
                ledger.purge(session)
            except (OSError, subprocess.SubprocessError) as error:
                dialogue.refuse(f"cannot tidy the guarded cache {plan.cache}: {error}")
                return EXIT_UNVERIFIED
            admission = ProxyAdmission(session, plan, ledger)
            code, reports = self._install(admission, first)
            if admission.has_refused:
                return self._refuse(session, first, reports, admission, code)
            self._remark(self._notes_of([first, *reports], admission))
            return code

    def _check_first(self, session: Session) -> Report:
        """Judge what the command is certain to install, before the installer starts."""
        name = self._call.name
        for file in map(redact, self._request.unread):
            self._dialogue.say(f"{file} is left for {name} to read; what it downloads is judged")
        self._recorder.begin(self.settings, [name, *self._args], self._call.folder)
        with session.judge.comparing_in_background():
            checked = session.check_in_full(self._request.certain)
        events.record_refusals(self._recorder, checked)
        return checked.report

    def _install(self, admission: ProxyAdmission, first: Report) -> tuple[int, list[Report]]:
        """The installer's exit code, and the reports on what it asked for. A refusal undoes it."""
        plan, ledger, dialogue, code = self._plan, admission.ledger, self._dialogue, None
        with Backup(plan.restorable, dialogue.say, plan.edited_names) as backup:
            environ = {**self._call.environ, **_for_builds(self.project)}
            try:
                meanwhile = partial(events.parse_ahead, plan, ledger)
                code = Launch(admission, dialogue.say).run(environ, meanwhile)
            finally:
                decided = events.record_run(self._recorder, admission, first, succeeded=code == 0)
            reports = self._show(admission.reports, admission.session, admission)
            if not admission.has_refused:
                backup.discard()
                if held_back := admission.holds.summary(ledger.names(), failed=code != 0):
                    dialogue.say(held_back)
        self._say_who_decided(decided)
        return code, reports

    def _show(
        self, reports: list[Report], session: Session, admission: ProxyAdmission | None = None
    ) -> list[Report]:
        """Returns the reports as they were shown, with a chain to each refused project."""
        if _refused_in(reports):
            from slopguard.gate.tracing import with_chains

            reports = with_chains(reports, session, self._plan, admission)
        self._dialogue.show(reports, next(iter(_refused_in(reports)), None))
        return reports

    def _refuse(
        self,
        session: Session,
        first: Report,
        reports: Sequence[Report],
        admission: ProxyAdmission | None = None,
        code: int | None = None,
    ) -> int | None:
        """Offer the ways out, or say why the command ends. The last two are given if it ran."""
        dialogue, request = self._dialogue, self._request
        self._remark(first.notes)
        refused = _refused_in(reports)
        blocked = [each for each in refused if each.verdict is Level.BLOCK]
        may_ask = blocked and dialogue.at_terminal
        if may_ask and dialogue.settle(blocked[0], self._args, request, session, self.settings):
            return None
        is_blocked = any(report.verdict is Level.BLOCK for report in reports)
        names = {each.name for each in blocked}
        was_read = dialogue.has_read or session.evidence.has_fetched_any(names)
        if not is_blocked:
            why = "not everything could be checked"
        elif was_read or (admission and admission.fetched_any(names)):
            why = "the blocked files were withheld from the installer"
        else:
            why = "no file of a blocked project was fetched"
        why += "; the installer did the rest" if code == 0 else ""
        dialogue.close_refusal(why, refused, self._command, request)
        for name in sorted(admission.blocked_in_cache) if admission else ():
            dialogue.say(
                f"an earlier run left the blocked release of {name} in the guarded cache; "
                "if another release is sound, run the command again"
            )
        if admission and is_blocked and self._plan.advice:
            dialogue.say(self._plan.advice)
        return EXIT_BLOCKED if is_blocked else EXIT_UNVERIFIED

    def _notes_of(self, reports: Sequence[Report], admission: ProxyAdmission) -> Collection[str]:
        notes = {note for report in reports for note in report.notes}
        if len(notes) <= 1:
            return notes
        # Each check has spoken of its own projects, so one more speaks of them all.
        everything = Inventory([*self._request.certain.mentions, *admission.admitted()])
        return dict.fromkeys(admission.session.check(everything).notes)

    def _remark(self, notes: Collection[str]) -> None:
        """A build leaves the notes to the outer run."""
        self._dialogue.remark(() if self._outer else notes)

    def _say_who_decided(self, packages: Sequence[Package]) -> None:
        for line in filter(
            None, (wording.decided_by_project(packages), wording.observed(packages))
        ):
            self._dialogue.say(line)


def _refused_in(reports: Sequence[Report]) -> list[Package]:
    """Those that are blocked or, with none, those that could not be checked."""
    refused = [p for report in reports for p in report.packages if p.verdict in REFUSED]
    return [each for each in refused if each.verdict is Level.BLOCK] or refused


def _for_builds(project: Path) -> dict[str, str]:
    """A build has a working folder of its own, where a relative path would lead nowhere."""
    policy = named_policy()
    return {ROOT_VARIABLE: str(project)} | ({POLICY_VARIABLE: str(policy)} if policy else {})

"""One guarded command: check first, run behind the proxy, then report."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from slopguard.core import inputs
from slopguard.core.errors import EXIT_BLOCKED, EXIT_UNVERIFIED, UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.model import REFUSED, Level, Package, Purpose, Report
from slopguard.core.programs import pass_through
from slopguard.core.settings import ROOT_VARIABLE, Settings
from slopguard.core.text import redact
from slopguard.evidence.recording import Recorder
from slopguard.evidence.settings import settings_for
from slopguard.gate import events, receipt
from slopguard.gate.authority import Authority
from slopguard.gate.backup import Backup
from slopguard.gate.caching import LONGEST_REUSE
from slopguard.gate.dialogue import Dialogue
from slopguard.gate.ledger import Ledger
from slopguard.gate.proxy import Proxy
from slopguard.gate.proxy_admission import ProxyAdmission, review
from slopguard.gate.relay import Relay
from slopguard.gate.tracing import with_chains
from slopguard.gate.upstream import Upstream
from slopguard.index.network import Network
from slopguard.installers import plan_of
from slopguard.installers.call import Call, this_process
from slopguard.installers.plan import CachedRelease, Plan, Step, timeout_variables
from slopguard.report import wording
from slopguard.session import Session
from slopguard.store.disk import POLICY_VARIABLE, named_policy

_PROXY_VARIABLES = {"http_proxy", "https_proxy", "all_proxy", "no_proxy"}
_PIP_USER_DATA = "PIP_USER_AGENT_USER_DATA"
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_guarded(name: str, program: Sequence[str], args: list[str], authority: Authority) -> int:
    # httpx would load rich, click and pygments for a command line of its own. It does without.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    original = dict(os.environ)
    dialogue = Dialogue()
    recorder = Recorder("gate")
    code = last = None
    try:
        with _ending_signals_interrupt(), closing(authority):
            while code is None:
                call = this_process(name, args, original)._replace(program=program[0])
                plan = plan_of(program, call)
                repeat = plan.repeat() if inputs.is_reusable() else None
                attempt = _Attempt(plan, call, args, dialogue, authority, recorder)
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
        return pass_through(last.argv, _overlaid(original, last.variables))
    return code


class _Attempt:
    """One try at the command, under the settings as they are now."""

    def __init__(
        self,
        plan: Plan,
        call: Call,
        args: list[str],
        dialogue: Dialogue,
        authority: Authority,
        recorder: Recorder,
    ) -> None:
        """`args` are changed in place if the user takes a suggestion."""
        self._plan, self._call, self._args = plan, call, args
        self._dialogue, self._authority, self._recorder = dialogue, authority, recorder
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
        threading.Thread(target=_load_authorities, args=(plan.network,)).start()
        with Session(self.settings, Purpose.INSTALL) as session:
            first = self._check_first(session)
            dialogue.show(reports := with_chains([first], session, plan))
            if first.verdict in REFUSED:
                self._say_who_decided([each for each in first.packages if each.verdict in REFUSED])
                return self._refuse(session, first, reports)
            if not dialogue.accepts_warnings(first):
                dialogue.say("stopped; nothing was fetched")
                return EXIT_BLOCKED
            try:
                ledger = _purged_ledger(plan, session, self.settings)
            except (OSError, subprocess.SubprocessError) as error:
                dialogue.say(f"refused: cannot tidy the guarded cache {plan.cache}: {error}")
                return EXIT_UNVERIFIED
            admission = ProxyAdmission(session, self._request, ledger, plan.survey)
            code, reports = self._install(admission, ledger, first)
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
        checked = session.check_in_full(self._request.certain)
        events.record_refusals(self._recorder, checked)
        return checked.report

    def _install(
        self, admission: ProxyAdmission, ledger: Ledger, first: Report
    ) -> tuple[int, list[Report]]:
        """The installer's exit code, and the reports on what it asked for. A refusal undoes it."""
        plan, dialogue, code = self._plan, self._dialogue, None
        with Backup(plan.restorable, dialogue.say, plan.edited_names) as backup:
            environ = {**self._call.environ, **_for_builds(self.project)}
            try:
                code = _run_behind_proxy(plan, admission, environ, dialogue, self._authority)
            finally:
                decided = events.record_run(
                    self._recorder, admission, plan, ledger, first, succeeded=code == 0
                )
            reports = with_chains(list(admission.reports), admission.session, plan, admission)
            dialogue.show(reports)
            if not admission.has_refused:
                backup.discard()
                if held_back := admission.holds.summary(ledger.names(), failed=code != 0):
                    dialogue.say(held_back)
        self._say_who_decided(decided)
        return code, reports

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
        refused = [p for report in reports for p in report.packages if p.verdict in REFUSED]
        blocked = [each for each in refused if each.verdict is Level.BLOCK]
        may_ask = blocked and dialogue.at_terminal
        if may_ask and dialogue.settle(blocked[0], self._args, request, session, self.settings):
            return None
        is_blocked = any(report.verdict is Level.BLOCK for report in reports)
        if not is_blocked:
            why = "not everything could be checked"
        elif admission and admission.fetched_any({package.name for package in blocked}):
            why = "the blocked files were withheld from the installer"
        else:
            why = "no file of a blocked project was fetched"
        why += "; the installer did the rest" if code == 0 else ""
        dialogue.close_refusal(why, blocked or refused, [self._call.name, *self._args], request)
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
        if line := wording.decided_by_project(packages):
            self._dialogue.say(line)


def _for_builds(project: Path) -> dict[str, str]:
    """A build has a working folder of its own, where a relative path would lead nowhere."""
    policy = named_policy()
    return {ROOT_VARIABLE: str(project)} | ({POLICY_VARIABLE: str(policy)} if policy else {})


def _load_authorities(network: Network) -> None:
    """OpenSSL does this beside the first check. A fault is reported where they are needed."""
    with suppress(UsageError):
        network.ssl_context("", 443)


def _load_for_requests() -> None:
    """While the installer starts. A fault is reported by the request that needs them."""
    with suppress(Exception):
        for module in ("httpcore", "packaging.version"):
            import_module(module)


def _purged_ledger(plan: Plan, session: Session, settings: Settings) -> Ledger:
    ledger = Ledger(plan.cache)
    cached = ledger.names()
    unasked = plan.unasked(cached)
    refused = review(ledger, unasked, plan.request, session) if unasked else []
    if others := cached - unasked:
        # From what is already known: the cache may hold thousands that this run never needs.
        with Session(replace(settings, offline=True), Purpose.INSTALL) as offline:
            refused += review(ledger, others, plan.request, offline)
    if refused:
        plan.evict(refused)
        ledger.remove(refused)
    return ledger


def _run_behind_proxy(
    plan: Plan,
    admission: ProxyAdmission,
    original: Mapping[str, str],
    dialogue: Dialogue,
    authority: Authority,
) -> int:
    stores_pages = admission.reference_url.partition(":")[0] in plan.stores_pages
    relay = Relay(
        admission,
        Upstream(plan.network, plan.patience or None),
        files_keep=plan.evicts_downloads,
        stores_all=plan.resolves_offline,
        stamps_files=plan.accepts_changed_etag,
        page_seconds=int(min(LONGEST_REUSE, admission.session.settings.cache_hours * 3600)),
        pages=plan.cache / "slopguard-pages" if plan.cache and stores_pages else None,
    )
    proxy = Proxy(relay.answer, authority)

    def stopped() -> bool:
        return admission.has_refused or bool(relay.failures or proxy.failures)

    def run_steps() -> int:
        code = 0
        if admission.refusal_at_start(through_cache=not plan.asks_for_every_page):
            return EXIT_BLOCKED
        for step in plan.steps(proxy.url, bundle):
            code = _run_step(step, environ, on_interrupt=proxy.close)
            if code or stopped():
                break
        return code

    try:
        with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
            bundle = Path(folder, "bundle.pem")
            bundle.write_bytes(b"\n".join([authority.certificate, *_roots(plan.network)]))
            environ = _environment(original, proxy.url, bundle)
            environ = _overlaid(environ, timeout_variables(plan.patience))
            code = run_steps()
            for remark in () if admission.has_refused else plan.remarks(code):
                dialogue.say(remark)
    finally:
        proxy.close()
        plan.forget_files([CachedRelease(*claim) for claim in admission.holds.trimmed()])
    if code == 0:
        admission.report_local_files()
    for name in sorted(admission.quarantined):
        dialogue.say(
            f"the installer asked for {name}, which the index has quarantined as suspected "
            f"malware, and got none of its files: see `slopguard explain {name}`"
        )
    if code and (secrets := sorted(admission.kept_secret)):
        dialogue.say(
            f"{admission.reference_label} was not asked for {', '.join(secrets)}, because of "
            "`private`; if your own projects are there, add it to `trusted-indexes`"
        )
    for host, trouble in relay.troubles.items() if code else ():
        dialogue.say(f"could not reach {host}: {trouble}")
    if failures := relay.failures + proxy.failures:
        raise failures[0]
    return code


def _roots(network: Network) -> list[bytes]:
    """The user's authorities, for programs of a build that go round the proxy, such as git."""
    import ssl

    import certifi

    paths = [*network.ca_bundles, ssl.get_default_verify_paths().cafile or certifi.where()]
    return [Path(path).read_bytes() for path in dict.fromkeys(paths) if os.path.isfile(path)]


def _environment(original: Mapping[str, str], proxy: str, bundle: Path) -> dict[str, str]:
    variables = {k: v for k, v in original.items() if k.lower() not in _PROXY_VARIABLES}
    for name in ("http_proxy", "https_proxy"):
        variables[name] = variables[name.upper()] = proxy
    # pip shows its proxy in the arguments of the pips that it starts, which every user can read.
    # So it gets the address without the password, and sends that in its User-Agent.
    password = urlsplit(proxy).password
    variables[_PIP_USER_DATA] = f"{password}{original.get(_PIP_USER_DATA, '')}"
    variables.update(dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)))
    count = original.get("GIT_CONFIG_COUNT", "")
    for number, (key, value) in enumerate(
        _git_route(original), int(count) if count.isdecimal() else 0
    ):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables


def _git_route(original: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """git rejects the run's CA, so it keeps the route that it had."""

    def first(*names: str) -> str:
        values = (original.get(spelling) for name in names for spelling in (name, name.upper()))
        return next(filter(None, values), "")

    if (git := shutil.which("git")) is None:
        return
    asked = subprocess.run([git, "config", "http.proxy"], capture_output=True, env=original)
    own = os.fsdecode(asked.stdout).strip()
    exempt = first("no_proxy").replace(",", " ").split()
    if asked.returncode:  # Set but empty means no proxy, as an outer guarded run may have said.
        own = first("https_proxy", "http_proxy", "all_proxy")
    proxy = "" if "*" in exempt else own
    yield "http.proxy", proxy
    for host in (entry.lstrip("*.") for entry in exempt if proxy):
        for scheme in ("http", "https"):
            yield f"http.{scheme}://{host}.proxy", ""
            yield f"http.{scheme}://*.{host}.proxy", ""


@contextmanager
def _ending_signals_interrupt() -> Iterator[None]:
    """Let SIGTERM and SIGHUP clean up as Ctrl-C does, unless they are being ignored."""
    fatal = [number for number in _ENDING_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _overlaid(environ: Mapping[str, str], own: Mapping[str, str | None]) -> dict[str, str]:
    # Installers read their variables in any letter case.
    replaced = {name.upper() for name in own}
    kept = {name: value for name, value in environ.items() if name.upper() not in replaced}
    return kept | {name: value for name, value in own.items() if value is not None}


def _run_step(step: Step, environ: Mapping[str, str], *, on_interrupt: Callable[[], None]) -> int:
    argv, variables = step.argv, _overlaid(environ, step.variables)
    withheld = subprocess.DEVNULL if step.preparing else None
    try:
        # Open descriptors stay open: `-r <(command)` names one.
        child = subprocess.Popen(
            argv, env=variables, stdin=withheld, stdout=withheld, close_fds=False
        )
    except OSError as error:
        raise UsageError(f"cannot run {argv[0]}: {error.strerror}") from error
    try:
        _load_for_requests()
        code = child.wait()
    except KeyboardInterrupt:
        on_interrupt()
        _stop(child)
        raise
    return code if code >= 0 else 128 - code


def _stop(child: "subprocess.Popen[bytes]") -> None:
    # A terminal has told the child too. A second signal would cut its rollback short.
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        child.wait(2)
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt, ValueError):
        child.send_signal(signal.SIGINT)
        child.wait(10)
    child.kill()
    child.wait()

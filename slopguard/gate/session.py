"""One guarded command: check first, run behind the proxy, then report."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from slopguard.config.loading import load_settings
from slopguard.engine import Engine
from slopguard.errors import EXIT_BLOCKED, EXIT_UNVERIFIED
from slopguard.gate import child
from slopguard.gate.dialogue import Dialogue
from slopguard.gate.installer import Installer, Plan, Step
from slopguard.gate.judge import REFUSED, Judge, stale
from slopguard.gate.ledger import Ledger
from slopguard.gate.run import pass_through
from slopguard.gate.snapshot import Snapshot
from slopguard.index.network import Network
from slopguard.model import Level
from slopguard.settings import Settings


def run_guarded(tool: Installer, name: str, program: Sequence[str], args: list[str]) -> int:
    preload = threading.Thread(target=import_module, args=("slopguard.gate.proxy",))
    preload.start()
    original = dict(os.environ)
    dialogue = Dialogue()
    code = None
    with child.ending_signals_interrupt():
        while code is None:
            plan = tool.plan(name, program, args, original)
            code = _attempt(plan, args, original, dialogue)
    if code == 0 and (last := plan.afterwards()):
        return pass_through(last.argv, child.overlaid(original, last.variables))
    return code


def _attempt(
    plan: Plan, args: list[str], original: Mapping[str, str], dialogue: Dialogue
) -> int | None:
    """The exit code, or None if the user has changed something and wants another attempt."""
    settings = load_settings()
    wanted = plan.wanted
    os.environ.update(plan.lookup_variables)
    with Engine(settings, installing=True) as engine:
        for note in wanted.notes:
            dialogue.say(note)
        first = engine.check(wanted.references, wanted.problems, own=wanted.own)
        dialogue.show(reports := [first])
        if first.verdict not in REFUSED:
            if not dialogue.accepts_warnings(first):
                dialogue.say("stopped; nothing was fetched")
                return EXIT_BLOCKED
            try:
                ledger = _purged_ledger(plan, settings)
            except (OSError, subprocess.SubprocessError) as error:
                dialogue.say(f"refused: cannot tidy the guarded cache {plan.cache}: {error}")
                return EXIT_UNVERIFIED
            judge = Judge(engine, wanted, ledger)
            with Snapshot(plan.restorable, dialogue.say) as snapshot:
                code = _run_behind_proxy(plan, judge, original, dialogue)
                dialogue.show(reports := list(judge.reports))
                if not judge.has_refused:
                    snapshot.discard()
                    return code
        blocked = [p for report in reports for p in report.packages if p.verdict is Level.BLOCK]
        may_ask = blocked and dialogue.at_terminal
        if may_ask and dialogue.settle(blocked[0], args, wanted, engine, settings):
            return None
    if any(report.verdict is Level.BLOCK for report in reports):
        dialogue.say("refused: no file of a blocked project was fetched")
        return EXIT_BLOCKED
    dialogue.say("refused: not everything could be checked")
    return EXIT_UNVERIFIED


def _purged_ledger(plan: Plan, settings: Settings) -> Ledger:
    ledger = Ledger(plan.cache)
    if entries := ledger.entries():
        # From what is already known: the cache may hold thousands that this run never needs.
        with Engine(replace(settings, offline=True), installing=True) as engine:
            refused = stale(entries, plan.wanted, engine)
        if refused:
            plan.evict(refused)
            ledger.remove(refused)
    return ledger


def _run_behind_proxy(
    plan: Plan, judge: Judge, original: Mapping[str, str], dialogue: Dialogue
) -> int:
    from slopguard.gate.proxy import Proxy
    from slopguard.gate.relay import Relay
    from slopguard.gate.upstream import Upstream

    relay = Relay(judge, Upstream(plan.network))
    proxy = Proxy(relay.answer)
    code = 0
    try:
        with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
            bundle = Path(folder, "bundle.pem")
            bundle.write_bytes(b"\n".join([proxy.certificate, *_roots(plan.network)]))
            environ = child.environment(original, proxy.url, bundle)
            for step in plan.steps(proxy.url, bundle):
                code = child.run(Step(*step), environ, proxy.close)
                if code or judge.has_refused or relay.failures or proxy.failures:
                    break
    finally:
        proxy.close()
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

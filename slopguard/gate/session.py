"""One guarded command: check first, run behind the proxy, then report."""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from slopguard.config.loading import load_settings
from slopguard.engine import Engine
from slopguard.errors import EXIT_BLOCKED, EXIT_UNVERIFIED
from slopguard.gate import child
from slopguard.gate.dialogue import Dialogue
from slopguard.gate.installer import Installer, Plan
from slopguard.gate.judge import REFUSED, Judge
from slopguard.index.network import Network
from slopguard.model import Level, worst


def run_guarded(tool: Installer, program: Sequence[str], args: list[str]) -> int:
    preload = threading.Thread(target=import_module, args=("slopguard.gate.proxy",))
    preload.start()
    original = dict(os.environ)
    dialogue = Dialogue()
    with child.ending_signals_interrupt():
        while (
            code := _attempt(tool.plan(program, args, original), args, original, dialogue)
        ) is None:
            pass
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
            judge = Judge(engine, wanted)
            for entry in judge.stale(plan.ledger()):
                entry.path.unlink(missing_ok=True)
            code = _run_behind_proxy(plan, judge, original, dialogue)
            dialogue.show(reports := list(judge.reports))
            if worst(report.verdict for report in reports) not in REFUSED:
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


def _run_behind_proxy(
    plan: Plan, judge: Judge, original: Mapping[str, str], dialogue: Dialogue
) -> int:
    from slopguard.gate.proxy import Proxy
    from slopguard.gate.relay import Relay
    from slopguard.gate.upstream import Upstream

    relay = Relay(judge, Upstream(plan.network))
    proxy = Proxy(relay.answer)
    try:
        with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
            bundle = Path(folder, "bundle.pem")
            bundle.write_bytes(b"\n".join([proxy.certificate, *_roots(plan.network)]))
            argv, own = plan.launch(proxy.url, bundle)
            # Installers read their variables in any letter case.
            kept = {name: value for name, value in original.items() if name.upper() not in own}
            code = child.run(argv, child.environment(kept, proxy.url, bundle) | own, proxy.close)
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

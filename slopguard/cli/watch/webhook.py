"""Posts a run's changes as Slack-compatible JSON. The address is a secret, and is never shown."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Sequence

import httpx

from slopguard.core import log
from slopguard.core.model import Level, Location, Package, Problem, Report
from slopguard.core.phrases import count, day_of
from slopguard.core.safety import printable, redact
from slopguard.evidence.index.network import load_network
from slopguard.evidence.index.replies import NoAnswer
from slopguard.evidence.index.transport import failure, transport_for
from slopguard.evidence.index.workers import Workers
from slopguard.store.passes import Alert

MAX_BYTES = 12_000
_SECONDS = 15.0
_MESSAGE_LENGTH = 240
_PLACE_LENGTH = 100
_RANKS = {Level.BLOCK: 1, Level.UNVERIFIED: 3, Level.WARN: 4, Level.PASS: 5}
_TAKEN, _NEW_OWNERS, _REST = 0, 2, 6
# Slack's three escapes, then what other chat servers make a mention, code or a link of.
_AS_TEXT = (
    *(("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")),
    *(("@", "(at)"), ("`", "'"), ("](", "] ("), ("://", "[:]//")),
)


def alerts_of(report: Report) -> Iterator[Alert]:
    day = day_of(report.passes[-1].time)
    for package in report.packages:
        if package.change != "unchanged":
            rank, text = _about_package(package)
            yield Alert(rank, f"{day} {text}")
    for problem in report.problems:
        if problem.change != "unchanged":
            what = _labelled(problem.level, problem.rule, problem.message)
            where = _where(problem.target, problem)
            yield Alert(_RANKS[problem.level], f"{day} {problem.change}: {where}: {what}")


def digest(alerts: Iterable[Alert]) -> list[Alert]:
    """The most urgent that fit one message, and a count of the rest."""
    kept, room, rest = [], MAX_BYTES - 200, 0
    for alert in sorted(alerts, key=lambda alert: alert.rank):
        room -= len(json.dumps(alert.text))
        if room >= 0 and alert.rank != _REST:
            kept.append(alert)
        else:
            rest += alert.changes
    if rest:
        kept.append(Alert(_REST, f"and {rest:,} more: see the report", rest))
    return kept


def post(address: str, alerts: Sequence[Alert]) -> str | None:
    """Why it failed, if it did."""
    heading = f"slopguard watch: {count(sum(alert.changes for alert in alerts), 'change')}"
    text = "\n".join([heading, *(alert.text for alert in alerts)])
    message = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

    def send(address: str) -> int:
        transport = transport_for(load_network(), httpx.URL(address))
        try:
            with (
                httpx.Client(transport=transport, trust_env=False, timeout=_SECONDS) as client,
                client.stream("POST", address, json=message) as response,
            ):
                return response.status_code
        except httpx.TransportError as error:
            raise failure(error) from None

    started = time.monotonic()
    # As a batch of one, for its deadline: httpx's time-outs apply to each read.
    ((_, result),) = Workers().run([address], lambda to, _: send(to), _SECONDS)
    log.request("POST", "the webhook", result, started)
    if isinstance(result, NoAnswer):
        return str(result)
    return None if 200 <= result < 300 else f"answered HTTP {result}"


def _about_package(package: Package) -> tuple[int, str]:
    changed = [each for each in package.findings if each.change != "unchanged"]
    shown = changed or package.resolved or package.findings
    level = changed[0].level if changed else Level.PASS
    rank = _RANKS[level]
    if package.change in ("registered", "quarantined"):
        rank = _TAKEN
    elif package.change == "new-owners":
        rank = min(rank, _NEW_OWNERS)
    places = shown[0].locations if shown else package.locations
    where = _where(package.target, next(iter(places), None))
    text = f"{package.change}: {_plain(package.name, _PLACE_LENGTH)} in {where}"
    if changed:
        rules = ", ".join(dict.fromkeys(each.rule for each in changed))
        return rank, f"{text}: {_labelled(level, rules, changed[0].message)}"
    gone = ", ".join(each.rule for each in package.resolved)
    return rank, f"{text}: no longer {gone}" if gone else text


def _labelled(level: Level, rules: str, message: str) -> str:
    if level is Level.PASS:
        return f"no longer {rules}"
    return f"{level}[{rules}] {_plain(message, _MESSAGE_LENGTH)}"


def _where(target: str | None, at: Location | Problem | None) -> str:
    text = _plain(target or "", _PLACE_LENGTH)
    if at is None or at.path == ".":
        return text
    line = f":{at.line}" if at.line else ""
    return f"{text} ({_plain(at.path, _PLACE_LENGTH)}{line})"


def _plain(text: str, length: int) -> str:
    text = printable(redact(text))
    text = text if len(text) <= length else f"{text[: length - 3]}..."
    for markup, harmless in _AS_TEXT:
        text = text.replace(markup, harmless)
    return text

"""Tells a chat channel what has changed, in one message."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from slopguard.cli.output import say
from slopguard.core.model import Level, Location, Package, Problem, Report
from slopguard.core.settings import Settings
from slopguard.core.text import count, day_of
from slopguard.evidence.webhook import for_chat, post_to_webhook
from slopguard.store.config import values
from slopguard.store.passes import WebhookMessage

MAX_BYTES = 12_000
_MESSAGE_LENGTH = 240
_PLACE_LENGTH = 100
_RANKS = {Level.BLOCK: 1, Level.UNVERIFIED: 3, Level.WARN: 4, Level.PASS: 5}
_TAKEN, _NEW_OWNERS, _REST = 0, 2, 6


def with_webhook(settings: Settings, flag: str | None) -> Settings:
    if not flag:
        return settings
    return replace(settings, webhook_url=values.given("--webhook", values.address, flag))


def notify(
    report: Report, unsent: Sequence[WebhookMessage], settings: Settings
) -> Sequence[WebhookMessage]:
    """Gives what is still to be sent."""
    if not settings.webhook_url:
        return unsent
    if not (alerts := _digest([*unsent, *_alerts_of(report)])):
        return ()
    heading = f"slopguard watch: {count(sum(alert.changes for alert in alerts), 'change')}"
    text = "\n".join([heading, *(alert.text for alert in alerts)])
    fault: str | None = "was not called (offline)"
    if not settings.offline:
        fault = post_to_webhook(settings.webhook_url, text)
    if fault:
        say(f"warning: the webhook {fault}; the next run sends these changes again")
    return alerts if fault else ()


def _alerts_of(report: Report) -> Iterator[WebhookMessage]:
    day = day_of(report.passes[-1].time)
    for package in report.packages:
        if package.change != "unchanged":
            rank, text = _about_package(package)
            yield WebhookMessage(rank, f"{day} {text}")
    for problem in report.problems:
        if problem.change != "unchanged":
            what = _labelled(problem.level, problem.rule, problem.message)
            where = _where(problem.target, problem)
            yield WebhookMessage(_RANKS[problem.level], f"{day} {problem.change}: {where}: {what}")


def _digest(alerts: Iterable[WebhookMessage]) -> list[WebhookMessage]:
    """The most urgent that fit one message, and a count of the rest."""
    kept, room, rest = [], MAX_BYTES - 200, 0
    for alert in sorted(alerts, key=lambda alert: alert.rank):
        room -= len(json.dumps(alert.text))
        if room >= 0 and alert.rank != _REST:
            kept.append(alert)
        else:
            rest += alert.changes
    if rest:
        kept.append(WebhookMessage(_REST, f"and {rest:,} more: see the report", rest))
    return kept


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
    text = f"{package.change}: {for_chat(package.name, _PLACE_LENGTH)} in {where}"
    if changed:
        rules = ", ".join(dict.fromkeys(each.rule for each in changed))
        return rank, f"{text}: {_labelled(level, rules, changed[0].message)}"
    gone = ", ".join(each.rule for each in package.resolved)
    return rank, f"{text}: no longer {gone}" if gone else text


def _labelled(level: Level, rules: str, message: str) -> str:
    if level is Level.PASS:
        return f"no longer {rules}"
    return f"{level}[{rules}] {for_chat(message, _MESSAGE_LENGTH)}"


def _where(target: str | None, at: Location | Problem | None) -> str:
    text = for_chat(target or "", _PLACE_LENGTH)
    if at is None or at.path == ".":
        return text
    line = f":{at.line}" if at.line else ""
    return f"{text} ({for_chat(at.path, _PLACE_LENGTH)}{line})"

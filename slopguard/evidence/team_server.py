"""Talks to a team's server: its policy and data, and our events and requests for approval."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

from slopguard.core.errors import PolicyError, UsageError
from slopguard.core.model import is_valid_name
from slopguard.core.settings import Settings
from slopguard.core.text import count
from slopguard.evidence.feeds import WrongShape, field, load_json
from slopguard.evidence.listings import team_records
from slopguard.index.client import Client
from slopguard.index.replies import NoAnswer, Reply, refusal
from slopguard.index.workers import Workers
from slopguard.store import datasets
from slopguard.store.config.organisation import Served, ServerCopy, from_server
from slopguard.store.datasets import MALWARE, RANKS, WHOLE, About, Dataset, Unreadable
from slopguard.store.install_log import MOST_REJECTIONS, InstallEvent, InstallLog

# For the policy, with and without a stored copy. Both leave a hook time for its look-ups.
_SECONDS_WITH_COPY, _SECONDS_WITHOUT = 2.0, 5.0
_SLOW_SECONDS = 1.0

_BATCH = 500
_MOST_IN_A_RUN = 10 * _BATCH
# These statuses blame the events. After any other failure they are simply sent again later.
_REJECTING = (400, 413, 422)
_SENT_AS_IS = ("key", "name", "verdict", "rules", "source", "command", "folder", "approval")

_ETAG = " etag"
"""The key of a data set's ETag among its entries. No project's name can be this."""


def fetch_policy(address: str, token: str | None) -> Served:
    """Today's policy or, with a note, the last copy. Raises PolicyError."""
    copy = ServerCopy(address)
    last = copy.read()
    ends = time.monotonic() + (_SECONDS_WITH_COPY if last else _SECONDS_WITHOUT)
    try:
        reply = _get(address, "policy", token, last.etag if last else "", ends)
        if reply.status in (401, 403):
            raise PolicyError(_token_fault(address, token, reply.status))
        if reply.status == 304 and last:
            copy.confirm()
            return last
        served = _policy_in(reply)
    except NoAnswer as why:
        return copy.instead(str(why))
    from_server(served, address)  # What cannot be used must not replace the copy.
    copy.write(served)
    return served


def ask_for_approval(settings: Settings, name: str, version: str, reason: str) -> None:
    """Raises NoAnswer in an outage, and UsageError if the settings are at fault."""
    if not (address := settings.server_url):
        raise UsageError(
            "there is no team server to ask; set SLOPGUARD_SERVER_URL, or `server-url` in the "
            "user-level slopguard.toml, or approve it yourself with `slopguard allow`"
        )
    if any(key == "server-url" for key, _ in settings.floor.overruled):  # Its token is another's.
        raise PolicyError(f"server-url: the organisation's policy names another one, {address}")
    if settings.offline:
        raise UsageError(f"the team server {address} is not asked while `offline` is set")
    asked = {"name": name, "version": version, "reason": reason}
    ends = time.monotonic() + settings.timeout
    with closing(Client()) as client:
        reply = _post(client, f"{address}/api/v1/requests", settings.token, asked, ends)
    if reply.status == 403 and settings.token:
        fault = _token_fault(address, settings.token, reply.status)
        raise UsageError(f"{fault}, to one that is not for installs only")
    if reply.status in (401, 403):
        raise UsageError(_token_fault(address, settings.token, reply.status))
    if reply.status in _REJECTING:
        raise UsageError(f"the team server {address} rejected the request (HTTP {reply.status})")
    if reply.status != 201:
        raise refusal(reply.status)


def _token_fault(address: str, token: str | None, status: int) -> str:
    fault = "refused the token" if token else "needs a token"
    return (
        f"the team server {address} {fault} (HTTP {status}); "
        "set SLOPGUARD_TOKEN, or `token` in the user-level slopguard.toml"
    )


def take_data(
    address: str, settings: Settings, ends: float, *, force: bool
) -> tuple[list[str], str]:
    """The kinds of data that the server supplies, and why its newest records are not here.

    Never raises. A server that has no data, or is too old to send any, offers none.
    """
    policy = ServerCopy(address).read()
    offered = policy.data if policy else {}
    supplied, fault = [], ""
    for kind, dataset in ((MALWARE, team_records(address)), (RANKS, Dataset(RANKS))):
        if kind not in offered:
            continue
        held = _etag_of(dataset)
        if force or held != offered[kind]:
            try:
                _fetch_data(settings, kind, dataset, "" if force else held, ends)
                held = _etag_of(dataset)
            except NoAnswer as why:
                if kind == MALWARE:
                    fault = f"could not be fetched (the team server {address} {why})"
        if held:
            supplied.append(kind)
    return supplied, fault


def send_events(log: InstallLog, server: str, token: str | None, seconds: float) -> list[str]:
    """Returns what the user should know."""
    owed = log.owed(server, _MOST_IN_A_RUN)
    if not owed:
        return []
    # A file that was fetched by its address alone belongs to no project that the server knows.
    nameless = [event.key for event in owed if not is_valid_name(event.name)]
    named = [event for event in owed if is_valid_name(event.name)]
    url, ends = f"{server}/api/v1/events", time.monotonic() + seconds
    taken: list[str] = []
    rejected: list[str] = []

    def send(events: Sequence[InstallEvent]) -> None:
        """A rejected batch is halved until the events at fault stand alone."""
        reply = _post(client, url, token, {"events": [*map(_as_sent, events)]}, ends)
        if reply.status == 200:
            taken.extend(event.key for event in events)
        elif reply.status not in _REJECTING:
            raise refusal(reply.status)
        elif len(events) == 1:
            rejected.append(events[0].key)
        else:
            send(events[: len(events) // 2])
            send(events[len(events) // 2 :])

    def send_all(*_: object) -> None:
        for start in range(0, len(named), _BATCH):
            send(named[start : start + _BATCH])

    # In a worker, since nothing can cut off the look-up of a host's name.
    with closing(Client()) as client:
        ((_, failure),) = Workers(ends=ends).run([server], send_all, max(0.0, seconds))
    log.settle([*nameless, *taken], list(rejected))
    notes = []
    if rejected:
        notes.append(
            f"the team server {server} rejected {count(len(rejected), 'event')}; each is offered "
            f"{MOST_REJECTIONS} times, and stays in `slopguard log`"
        )
    if failure:
        waiting = count(len(named) - len(taken) - len(rejected), "event")
        notes.append(f"the team server {server} {failure}; {waiting} will be sent later")
    return notes


def _get(address: str, route: str, token: str | None, etag: str, ends: float) -> Reply:
    """No redirect is followed, so the token goes to this address alone. Raises NoAnswer."""
    copy = ServerCopy(address)
    if copy.was_silent_lately(route):
        raise NoAnswer("did not answer a moment ago")
    headers = {"Accept": "application/json", **_bearer(token)}
    if etag and etag.isascii():
        headers["If-None-Match"] = etag
    with closing(Client()) as client:
        started = time.monotonic()
        try:
            return client.fetch(f"{address}/api/v1/{route}", headers, ends, stop_at=lambda _: True)
        except NoAnswer:
            # A quick failure is cheap to repeat, and the server's return is then seen at once.
            if time.monotonic() - started > _SLOW_SECONDS:
                copy.record_silence(route)
            raise


def _post(client: Client, url: str, token: str | None, document: object, ends: float) -> Reply:
    """Raises NoAnswer."""
    headers = {"Content-Type": "application/json", **_bearer(token)}
    return client.fetch(url, headers, ends, method="POST", body=json.dumps(document).encode())


def _bearer(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def _policy_in(reply: Reply) -> Served:
    if reply.status != 200:
        raise refusal(reply.status)
    etag = reply.headers.get("etag", "")
    with suppress(ValueError, RecursionError):
        match json.loads(reply.body):
            case {"policy": dict(document), "data": dict(data), **rest}:
                return Served(document, etag, data, str(rest.get("mode", "enforce")))
            case {"policy": dict(document)}:
                return Served(document, etag)
    raise NoAnswer("sent something other than a policy")


def _as_sent(event: InstallEvent) -> dict[str, object]:
    return {key: getattr(event, key) for key in _SENT_AS_IS} | {
        "time": datetime.fromtimestamp(event.time, UTC).isoformat(),
        "version": event.version or None,
    }


def _etag_of(dataset: Dataset) -> str:
    with suppress(Unreadable):
        return dataset.get(_ETAG) or ""
    return ""


def _fetch_data(settings: Settings, kind: str, dataset: Dataset, held: str, ends: float) -> None:
    """Raises NoAnswer, and then the stored copy is as it was."""
    if settings.floor.stale:
        raise NoAnswer("gave no policy either")
    address = str(settings.server_url)
    reply = _get(address, f"data/{kind}", settings.token, held and f'"{held}"', ends)
    if reply.status == 304 and held:  # From a replica that has yet to refresh its own.
        return
    if reply.status != 200:
        raise refusal(reply.status)
    try:
        document = load_json(reply.body)
        entries, size = (_records if kind == MALWARE else _ranks)(document)
        entries[_ETAG] = field(document, "etag", str)
        now = time.time()
        dated = float(max(0, min(field(document, "dated", int), now)))
        dataset.replace(About(address, now, dated, size), entries)
    except WrongShape as fault:
        raise NoAnswer(f"sent something else: {fault}") from None
    except OSError as error:
        place = datasets.folder()
        raise NoAnswer(f"sent what cannot be stored in {place}: {error.strerror}") from None


def _ranks(document: Any) -> tuple[dict[str, str], int]:
    names = _texts(document, "names")
    return {WHOLE: " ".join(names)}, len(names)


def _records(document: Any) -> tuple[dict[str, str], int]:
    by_name, entries = field(document, "records", dict), {}
    for name in filter(is_valid_name, by_name):
        records = field(by_name, name, dict)
        entries[name] = json.dumps([(each, _texts(records, each)) for each in records])
    return entries, len(entries)


def _texts(holder: Any, key: str) -> list[str]:
    texts: list[str] = field(holder, key, list)
    if not all(isinstance(each, str) for each in texts):
        raise WrongShape("expected a list of texts")
    return texts

"""What clients ask for: verdicts, the policy, ranks and malware records."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from werkzeug.exceptions import NotFound

from slopguard.api import to_dict
from slopguard.core.model import Level, Location, Requirement, normalise
from slopguard.core.text import has_token
from slopguard.readers import entries
from slopguard.server.api.operations import Input, Text, operation
from slopguard.server.database.tokens import Role
from slopguard.server.inputs import MAX_REQUIREMENTS
from slopguard.server.team import current_team
from slopguard.store.catalogue import stamp
from slopguard.store.datasets import MALWARE, RANKS, WHOLE, Dataset, Unreadable

# Secrets, and what means something only on the server's machine.
_OWN_KEYS = frozenset(
    {"webhook-url", "server-url", "token"}
    | {"ranks-url", "malware-url", "auto-update", "baseline", "offline"}
)


def _by_name(text: str) -> str:
    """No address, path or option: a caller cannot make the server read or fetch anything."""
    if entries.parse(text).url:
        raise ValueError("expected a name and versions, without an address")
    return text


class CheckBody(Input):
    requirements: list[Annotated[Text, AfterValidator(_by_name)]] = Field(
        min_length=1, max_length=MAX_REQUIREMENTS, examples=[["requests>=2"]]
    )


class ReportBody(BaseModel):
    """As `slopguard check --format json` gives it."""

    model_config = ConfigDict(extra="allow")

    schema_number: int = Field(alias="schema")
    verdict: Level
    packages: list[dict[str, Any]]
    problems: list[dict[str, Any]]
    notes: list[str]
    summary: dict[str, Any]


class Data(BaseModel):
    etag: str = Field(description="As the policy names it")
    dated: int = Field(description="The time that the data describes, in seconds since 1970")


class Ranks(Data):
    names: list[str] = Field(description="The most downloaded first")


class Malware(Data):
    records: dict[str, dict[str, list[str]]] = Field(
        description="By project and record, the specifiers that it covers; none means all"
    )


class PolicyBody(BaseModel):
    policy: dict[str, Any] = Field(description="Has the keys of the settings")
    data: dict[str, str] = Field(description="The ETag of each kind of data under /data/")
    mode: Literal["enforce", "observe"] = Field(description="A client that ignores it enforces")


@operation("POST", "/check", Role.DEVELOPER)
def check(body: CheckBody) -> ReportBody:
    """Judge requirements. One that the index does not answer for is `unverified`."""
    requirements = []
    for place, text in enumerate(body.requirements, 1):
        parsed = entries.parse(text)
        location = Location("<request>", place, 1, "command", text=text)
        requirements.append(
            Requirement(normalise(parsed.name), location, parsed.specifier, extras=parsed.extras)
        )
    return ReportBody(**to_dict(current_team().check(requirements)))


@operation("GET", f"/data/{RANKS}", Role.DEVELOPER, errors=(304, 404))
def get_ranks() -> Ranks:
    """The download ranks that the server has fetched."""
    if not isinstance(found := _current(RANKS), Ranks):
        raise NotFound("the server has fetched no ranks")
    return found


@operation("GET", f"/data/{MALWARE}", Role.DEVELOPER, errors=(304, 404))
def get_malware() -> Malware:
    """The malware records that the server has fetched."""
    if not isinstance(found := _current(MALWARE), Malware):
        raise NotFound("the server has fetched no malware records")
    return found


@operation("GET", "/policy", Role.DEVELOPER, errors=(304,))
def get_policy() -> PolicyBody:
    """The policy with the reviewers' decisions. Send its ETag as If-None-Match."""
    # Replicas that have the same data give the same ETags.
    etags = {kind: found.etag for kind in (RANKS, MALWARE) if (found := _current(kind))}
    policy = current_team().policy()
    return PolicyBody(policy=_for_clients(policy.document), data=etags, mode=policy.settings.mode)


def _current(kind: str) -> Data | None:
    return _read(kind, stamp(kind))


@lru_cache(maxsize=4)
def _read(kind: str, _stamp: object) -> Data | None:
    """The stamp of the data's file is there as a key of the cache."""
    dataset = Dataset(kind)
    try:
        about = dataset.about()
        entries = dataset.entries() if about else {}
    except Unreadable:
        return None
    if about is None:
        return None
    dated = int(about.dated)
    etag = hashlib.sha256(json.dumps([dated, entries]).encode()).hexdigest()[:32]
    if kind == RANKS:
        return Ranks(etag=etag, dated=dated, names=entries[WHOLE].split())
    records = {name: dict(json.loads(stored)) for name, stored in entries.items()}
    return Malware(etag=etag, dated=dated, records=records)


def _for_clients(document: Mapping[str, Any]) -> dict[str, Any]:
    shown = {key: value for key, value in document.items() if key not in _OWN_KEYS}
    shown.pop("mode", None)  # Earlier clients fail on a key that they do not know.
    if _has_credentials(shown.get("index-url", "")):
        del shown["index-url"]
    # Deny lists that are files are part of `deny` by now.
    for key in shown.keys() & {"trusted-indexes", "deny-lists"}:
        shown[key] = [each for each in shown[key] if not _has_credentials(each)]
    return shown


def _has_credentials(address: str) -> bool:
    parts = urlsplit(address)
    return "@" in address or bool(parts.query or parts.fragment) or has_token(parts.path)

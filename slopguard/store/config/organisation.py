"""An organisation's policy: where it comes from, and what it holds."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from slopguard.core.errors import PolicyError, UsageError
from slopguard.core.settings import Approval, Denial
from slopguard.core.text import moment
from slopguard.store.config import deny_lists, layers, schema
from slopguard.store.config.files import SettingsFile, is_address, read_file
from slopguard.store.config.layers import Layer, layer_of, merge
from slopguard.store.config.values import InvalidSetting
from slopguard.store.disk import (
    PRIVATE,
    data_dir,
    machine_policies,
    make_private_folder,
    named_policy,
    write_atomically,
)

# Where the server finds things is its own affair, and must not steer a client's credentials.
_NOT_FOR_CLIENTS = (
    *("index-url", "trusted-indexes", "ranks-url", "malware-url", "webhook-url"),
    *("server-url", "token", "offline", "baseline"),
)

_PAUSE_SECONDS = 60


def policy_files() -> list[Path]:
    """The machine's, then the one that SLOPGUARD_POLICY names."""
    found = [path for path in machine_policies() if _may_exist(path)]
    if (path := named_policy()) and path not in found:
        found.append(path)
    return found


def read_policy(path: Path | None) -> dict[str, Any]:
    """A server's policy as a document with the keys of the settings. Raises UsageError.

    It can be sent as JSON: the files that it names are part of it.
    """
    path = path or named_policy() or next(iter(policy_files()), None)
    if path is None:
        return {}
    file, found = _read(path.absolute())
    left_out = ("allowlists", "baseline", "server-url")
    document = {key: value for key, value in file.table.items() if key not in left_out}
    for key in ("ranks_url", "malware_url", "host_modules", "deny_lists"):
        if key in found:
            document[key.replace("_", "-")] = found[key]
    if "allow" in found:
        document["allow"] = [_approval_entry(each) for each in found["allow"]]
    if "deny" in found:
        document["deny"] = [_denial_entry(each) for each in found["deny"]]
    plain = json.loads(json.dumps(document, default=str))
    return {key: value for key, value in plain.items() if value != [] or key in file.table}


def from_file(path: Path) -> Layer:
    return _owned(str(path), _read(path)[1])


def from_document(document: Mapping[str, Any], origin: str) -> Layer:
    """A document has no folder, so of allowlists it can name only the bundled ones."""
    try:
        found = schema.policy(dict(document))
    except InvalidSetting as fault:
        key = ".".join(part[:80] for part in fault.path if isinstance(part, str))
        raise PolicyError(f"the policy of {origin} cannot be used: {key}: {fault}") from None
    for name in found.pop("allowlists", ()):
        if name not in layers.bundled():
            raise PolicyError(f"the policy of {origin} names an allowlist that is not bundled")
        listed = read_file(layers.bundled()[name]).convert(schema.allowlist)
        merge(found, {"host_modules": listed["modules"]})
    if not all(map(is_address, found.get("deny_lists", ()))):
        raise PolicyError(f"the policy of {origin} names a deny list by its path")
    found.pop("baseline", None)
    found["deny"] = tuple(each._replace(source=origin) for each in found.get("deny", ()))
    return _owned(origin, found)


def from_server(served: "Served", address: str) -> Layer:
    shared = {key: value for key, value in served.document.items() if key not in _NOT_FOR_CLIENTS}
    return from_document(shared | {"mode": served.mode}, address)


class Served(NamedTuple):
    document: dict[str, Any]
    etag: str = ""
    data: Mapping[str, object] = {}
    """The ETag of each kind of data that the server offers."""
    mode: str = "enforce"
    """Sent and stored beside the document, since earlier releases fail on a key that they lack."""
    note: str = ""
    """Why this is the last copy, and not today's policy."""


class ServerCopy:
    def __init__(self, address: str) -> None:
        self._address = address
        key = sha256(address.encode(errors="replace")).hexdigest()[:24]
        self._path = data_dir() / "policies" / f"{key}.json"

    def read(self) -> Served | None:
        """A damaged copy is no copy."""
        with suppress(OSError, ValueError, RecursionError):
            match json.loads(self._path.read_bytes()):
                case {"policy": dict(document), "etag": str(etag), **rest}:
                    data, mode = rest.get("data"), rest.get("mode")
                    if isinstance(data, dict) and isinstance(mode, str):
                        return Served(document, etag, data, mode)
                    # An earlier release left these out, so a 304 must not confirm its copy.
                    return Served(document, "", data if isinstance(data, dict) else {})
        return None

    def instead(self, why: str) -> Served:
        """The copy, with a note that starts with `why`. Raises PolicyError if there is none."""
        if (served := self.read()) is None:
            raise PolicyError(f"the team server {self._address} {why}, and no policy is stored")
        when = moment(_modified(self._path))
        note = f"The team server {self._address} {why}; using the last copy of its policy ({when})."
        return served._replace(note=note)

    def write(self, served: Served) -> None:
        """A run that cannot store the policy still has it. An older one must not come back."""
        document, etag, data, mode, _ = served
        text = json.dumps({"policy": document, "etag": etag, "data": data, "mode": mode})
        try:
            write_atomically(self._path, text.encode(), mode=PRIVATE)
        except UsageError:
            with suppress(OSError):
                self._path.unlink()

    def confirm(self) -> None:
        with suppress(OSError):
            os.utime(self._path)

    def was_silent_lately(self, route: str) -> bool:
        return 0 <= time.time() - _modified(self._silence(route)) < _PAUSE_SECONDS

    def record_silence(self, route: str) -> None:
        with suppress(OSError):
            make_private_folder(self._path.parent)
            self._silence(route).touch(PRIVATE)

    def _silence(self, route: str) -> Path:
        return self._path.with_suffix(f".{route.replace('/', '-')}.silent")


def _may_exist(path: Path) -> bool:
    try:
        path.lstat()
    except PermissionError:  # A policy in a closed folder is a fault, and not the lack of one.
        return os.path.isdir(path.parent)
    except OSError:
        return False
    return True


def _read(path: Path) -> tuple[SettingsFile, dict[str, Any]]:
    try:
        file = read_file(path)
        found = layer_of(file, schema.policy, within=None).values
    except UsageError as error:
        raise PolicyError(f"the organisation's policy: {error}") from None
    if not file.table:  # What a failed copy leaves, and it would lift every demand.
        raise PolicyError(
            f"the organisation's policy: {path} is empty; restore it or, if it is meant to demand "
            "nothing, write `local-approvals = true` in it"
        )
    for source in found["deny_lists"]:
        if is_address(source):
            continue
        listed = deny_lists.load(source)
        for problem in listed.problems:
            place = f"{problem.path}:{problem.line}" if problem.line else problem.path
            raise PolicyError(f"the organisation's policy: {place}: {problem.message}")
        merge(found, {"deny": listed.denials})
    found["deny_lists"] = tuple(filter(is_address, found["deny_lists"]))
    return file, found


def _owned(origin: str, found: dict[str, Any]) -> Layer:
    if "allow" in found:
        found["allow"] = tuple(each._replace(origin=origin) for each in found["allow"])
    return Layer(origin, found)


def _approval_entry(approval: Approval) -> dict[str, Any]:
    return {
        key.replace("_", "-"): value
        for key, value in approval._asdict().items()
        if key != "origin" and value != Approval._field_defaults.get(key)
    }


def _denial_entry(denial: Denial) -> dict[str, str]:
    entry = {"name": denial.name, "versions": denial.versions, "reason": denial.reason}
    return {key: value for key, value in entry.items() if value}


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0

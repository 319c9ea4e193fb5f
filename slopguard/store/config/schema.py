"""The keys of a settings file. A new setting is a field of `Settings` and one line here."""

import os
from pathlib import Path
from typing import Any

from slopguard.core.model import Level
from slopguard.core.rules import RULES
from slopguard.core.settings import Approval, Denial, Thresholds
from slopguard.store.config import values
from slopguard.store.config.deny_lists import BadEntry, parse_entry
from slopguard.store.config.files import SettingsFile, is_address, short_path, stays_inside
from slopguard.store.config.values import Converter, InvalidSetting, list_of, map_of, table_of

_FOR_THE_USER = "set this in the user-level slopguard.toml"
_denial_table = table_of(
    {"name": values.project_name, "versions": values.specifier, "reason": values.text},
    required=("name",),
)

_LEVELS = {"block": Level.BLOCK, "unverified": Level.UNVERIFIED, "warn": Level.WARN, "off": None}
_rule = values.one_of("rule", RULES)

APPROVAL_KEYS: dict[str, Converter] = {
    "name": values.project_name,
    "reason": values.text,
    "versions": values.specifier,
    "paths": list_of(values.text),
    "rules": list_of(_rule),
    "expires": values.day,
    "absent": values.boolean,
    "first-upload": values.day,
    "last-upload": values.moment,
    "owners": lambda value: tuple(sorted(list_of(values.text)(value))),
    "organisation": values.text,
}

# Keys whose field of `Settings` has another name.
FIELD_NAMES = {"rules": "levels", "allow": "approvals"}


def denial(value: object) -> Denial:
    if isinstance(value, dict):
        return Denial(**_denial_table(value))
    try:
        return parse_entry(values.text(value))
    except BadEntry as fault:
        raise InvalidSetting(f"{fault}, in {values.shown(value)}") from None


def source(value: object) -> str:
    text = values.text(value).strip()
    if "\0" in text or ("://" in text and not is_address(text)):
        raise InvalidSetting("expected an http or https address, or a file's path")
    return values.address(text) if is_address(text) else text


def source_from_here(value: object) -> str:
    return _located(source(value), Path())


def locate(found: dict[str, Any], file: SettingsFile, within: Path | None) -> None:
    """Make a file's paths absolute, and keep a project's (`within`) inside it."""
    folder = file.path.parent
    for key in found.keys() & {"ranks_url", "malware_url"}:
        found[key] = _located(found[key], folder)
    if "deny" in found:
        found["deny"] = tuple(each._replace(source=short_path(file.path)) for each in found["deny"])
    if "allow" in found:
        found["allow"] = tuple(each._replace(origin=str(file.path)) for each in found["allow"])
    lists = []
    for place, entry in enumerate(found.get("deny_lists", ())):
        lists.append(_located(entry, folder))
        if within is not None and is_address(entry):
            message = f"a project's file cannot name a host; {_FOR_THE_USER}"
            raise file.error(message, ("deny-lists", place))
        if within is not None and not stays_inside(Path(lists[-1]), within):
            message = f"{values.shown(entry)} lies outside the project"
            raise file.error(message, ("deny-lists", place))
    found["deny_lists"] = tuple(lists)


def _located(entry: str, folder: Path) -> str:
    return entry if is_address(entry) else str((folder / os.path.expanduser(entry)).absolute())


def approval(value: object) -> Approval:
    return Approval(**table_of(APPROVAL_KEYS, required=("name", "reason"))(value))


def _levels(value: object) -> dict[str, Level | None]:
    words = map_of(_rule, values.one_of("level", _LEVELS))(value)
    if words.get("unreachable") == "off":
        message = 'a name that could not be checked must not pass silently; use "warn"'
        raise InvalidSetting(message, ("unreachable",))
    return {rule: _LEVELS[word] for rule, word in words.items()}


# These name a host or extend trust, so a scanned project cannot set them.
USER_ONLY_KEYS: dict[str, Converter] = {
    "index-url": values.address,
    "trusted-indexes": list_of(values.address),
    "auto-update": values.boolean,
    "json-api": values.boolean,
    "ranks-url": source,
    "malware-url": source,
    "webhook-url": values.address,
    "log-days": values.duration,
    "server-url": values.server_address,
    "token": values.token,
}

KEYS: dict[str, Converter] = {
    "trusted-owners": list_of(values.owner),
    "cooldown": values.boolean,
    "index-dates": values.boolean,
    "private": list_of(values.name_pattern),
    "check-confusion": values.boolean,
    "offline": values.boolean,
    "strict": values.boolean,
    "transitive": values.boolean,
    "deep": values.boolean,
    "timeout": values.positive_duration,
    "cache-hours": values.duration,
    "cache-miss-minutes": values.duration,
    "exclude": list_of(values.text),
    "first-party": list_of(values.module_name),
    "host-modules": list_of(values.module_name),
    "allowlists": list_of(values.text),
    "import-map": map_of(values.module_name, values.project_name),
    "rules": _levels,
    "thresholds": table_of({f.replace("_", "-"): values.count for f in Thresholds._fields}),
    "allow": list_of(approval),
    "baseline": values.text,
    "deny": list_of(denial),
    "deny-lists": list_of(source),
}


def _refuse(_value: object) -> Any:
    raise InvalidSetting(f"a project's file cannot name a host or extend trust; {_FOR_THE_USER}")


def _policy_only(_value: object) -> Any:
    raise InvalidSetting("only an organisation's policy can set this")


def _personal(_value: object) -> Any:
    raise InvalidSetting("a policy is shared, and holds no token; set SLOPGUARD_TOKEN")


_USER_KEYS = KEYS | USER_ONLY_KEYS | {"trusted-owners": list_of(values.any_owner)}
_POLICY_ONLY: dict[str, Converter] = {"local-approvals": _policy_only, "mode": _policy_only}
POLICY_KEYS = _USER_KEYS | {
    "local-approvals": values.boolean,
    "mode": values.one_of("mode", ("enforce", "observe")),
    "token": _personal,
}

policy = table_of(POLICY_KEYS)
user_settings = table_of(_USER_KEYS | _POLICY_ONLY)
project_settings = table_of(KEYS | dict.fromkeys(USER_ONLY_KEYS, _refuse) | _POLICY_ONLY)
allowlist = table_of(
    {"description": values.text, "modules": KEYS["host-modules"], "allow": KEYS["allow"]}
)

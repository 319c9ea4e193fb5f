"""Every setting and its default. `store.config` reads them from files and the environment."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from slopguard.core.model import BEHAVIOUR_DAYS, Level, Name

RANKS_URL = "https://hugovk.dev/top-pypi-packages/top-pypi-packages.min.json"
MALWARE_URL = "https://storage.googleapis.com/osv-vulnerabilities/PyPI/all.zip"

ROOT_VARIABLE = "SLOPGUARD_GUARDED_ROOT"
"""The gate sets it, to the project's root, for every program that runs behind its proxy."""

# An uploader may have chosen it, and a model may read the link.
_VERSION = re.compile(r"[\w.!+]{1,40}", re.ASCII)


class Thresholds(NamedTuple):
    """The limits of the rules. docs/reference/configuration.md explains each."""

    new_days: int = 90
    young_days: int = 365
    thin_weeks: int = 2
    thin_owners: int = 1
    ranked_min_days: int = 30
    established_rank: int = 5000
    fresh_days: int = 3
    provenance_days: int = 14
    behaviour_days: int = BEHAVIOUR_DAYS
    fresh_requirer_days: int = 14
    owner_change_days: int = 7
    unmaintained_days: int = 1826


class Approval(NamedTuple):
    name: Name
    reason: str
    versions: str = ""
    """A specifier; empty covers every version."""
    paths: tuple[str, ...] = ()
    """Glob patterns from the project's root; empty covers every place."""
    rules: tuple[str, ...] = ()
    expires: date | None = None
    absent: bool = False
    """The name did not exist when it was approved."""
    first_upload: date | None = None
    owners: tuple[str, ...] | None = None
    organisation: str | None = None
    last_upload: float | None = None
    """For an approval of one release's behaviour: it covers no file that was added later."""
    origin: str = ""
    """The absolute path of the file that holds it, or the team server's address."""


class BaselineEntry(NamedTuple):
    """An accepted finding, and who held the name then."""

    name: Name
    rule: str
    level: Level
    """Before `strict`."""
    absent: bool = False
    first_upload: date | None = None
    owners: tuple[str, ...] | None = None
    organisation: str | None = None
    sources: tuple[str, ...] = ()
    """For `foreign-source`, the addresses that were accepted."""
    symbols: tuple[str, ...] = ()
    """For a rule of `deep`, the symbols that were accepted. With none, all are."""


class Denial(NamedTuple):
    """An entry of `deny` or of a deny list."""

    name: Name
    versions: str = ""
    """A specifier; empty covers every version."""
    reason: str = ""
    source: str = "settings"
    """The file or address that lists it, for people."""


class Floor(NamedTuple):
    """What policies and the user demand of a project. The other settings are already held to it."""

    policies: tuple[str, ...] = ()
    """Their files and servers."""
    local_approvals: bool = True
    levels: Mapping[str, Level | None] = MappingProxyType({})
    """Those that a policy states."""
    strict: bool = False
    cooldown: bool = False
    private: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    deniers: Mapping[str, str] = MappingProxyType({})
    """From the source of a denial to the policy that it belongs to."""
    project_files: tuple[str, ...] = ()
    project_denials: frozenset[str] = frozenset()
    """The sources of the denials that only the project has, and that it may therefore lift."""
    offline_by_project: bool = False
    overruled: tuple[tuple[str, str], ...] = ()
    """The name and origin of each setting that would have loosened a policy."""
    not_for_projects: tuple[tuple[str, str], ...] = ()
    """The same for a project's settings that only the user can make."""
    stale: str = ""
    """A note, if the server's policy is the last copy."""


@dataclass(frozen=True, slots=True)
class Settings:
    """All the settings that apply in one folder."""

    root: Path = field(default_factory=Path.cwd)
    """The project's top folder."""

    # These name a host or extend trust, so a project's own file cannot set them.
    index_url: str | None = field(default=None, repr=False)
    trusted_indexes: tuple[str, ...] = field(default=(), repr=False)
    auto_update: bool = True
    may_fetch_data: bool = False
    """Neither the user nor a policy says `offline`. A project cannot stop these updates."""
    ranks_url: str = field(default=RANKS_URL, repr=False)
    malware_url: str = field(default=MALWARE_URL, repr=False)
    webhook_url: str | None = field(default=None, repr=False)
    server_url: str | None = field(default=None, repr=False)
    """The team server, without a final slash."""
    token: str | None = field(default=None, repr=False)

    mode: Literal["enforce", "observe"] = "enforce"
    """Only policies can set it, and all of them must agree on `observe`."""
    trusted_owners: tuple[str, ...] = ()
    """`org:NAME` or `user:NAME`; at user level also a bare name, which stands for both."""
    cooldown: bool = True
    json_api: bool = True
    index_dates: bool = True
    private: tuple[str, ...] = ()
    """Glob patterns over normalised names."""
    check_confusion: bool = False
    offline: bool = False
    strict: bool = False
    transitive: bool | None = None
    """Judge what requirements pull in. Unless it is True, failing to do so only warns."""
    deep: bool = False
    """Check modules, names and calls against the wheels."""
    timeout: float = 30.0
    """Seconds for one request, retries included, and for an index that answers none."""
    deadline: float | None = None
    """When all look-ups end, by the monotonic clock. Only a hook has one."""
    cache_hours: float = 6.0
    cache_miss_minutes: float = 5.0
    log_days: float = 90.0
    """How long the events of the gate and the hooks are kept."""

    exclude: tuple[str, ...] = ()
    first_party: tuple[str, ...] = ()
    """Modules that are the project's own, though not found in its tree."""
    host_modules: tuple[str, ...] = ()
    """Modules that a host program supplies, from the allowlists that are switched on."""
    import_map: Mapping[str, Name] = field(default_factory=dict)

    levels: Mapping[str, Level | None] = field(default_factory=dict)
    """Overrides by rule; None turns a rule off."""
    thresholds: Thresholds = Thresholds()
    approvals: tuple[Approval, ...] = ()
    baseline: Path | None = None
    """Scans, audits and `watch` read it. No install does."""
    deny: tuple[Denial, ...] = ()
    deny_lists: tuple[str, ...] = field(default=(), repr=False)
    """Absolute paths and, from the user-level file only, addresses."""

    floor: Floor = field(default_factory=Floor)
    origins: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """By the name of each setting that is not a default: the files, variables or flags."""
    without_project: Settings | None = field(default=None, compare=False, repr=False)
    """The settings without the project's files, if those set anything."""

    @property
    def personal(self) -> Settings:
        """What the user and the policies have set. Anybody may have written the project's files."""
        return self.without_project or self

    @property
    def resolves(self) -> bool:
        """A project's `transitive = false` hides no known harm, so that must still be sought."""
        return self.transitive is not False or self.personal.transitive is not False

    @property
    def trusted_private(self) -> tuple[str, ...]:
        """The `private` patterns that may excuse a malware record: a policy's, else the user's."""
        return self.floor.private if self.floor.policies else self.personal.private

    @property
    def trusted_exclude(self) -> tuple[str, ...]:
        """The `exclude` patterns that may hide known harm: a policy's, else the user's."""
        return self.floor.exclude if self.floor.policies else self.personal.exclude

    def page_of(self, name: str, version: str = "") -> str:
        """The package's page on the team server; empty if there is none. `name` must be valid."""
        if not self.server_url:
            return ""
        query = f"?version={version.replace('+', '%2B')}" if _VERSION.fullmatch(version) else ""
        return f"{self.server_url}/packages/{name}{query}"

    def where_to_ask(self, name: str, version: str = "") -> str:
        """Empty if there is nobody to ask but the user."""
        page = self.page_of(name, version)
        step = f"see why, or ask for approval, at {page}" if page else ""
        if self.floor.local_approvals:
            return step
        closed = "the organisation's policy allows no local approvals"
        return f"{closed}: {step or 'ask whoever keeps it'}"

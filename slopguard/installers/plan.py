"""One installer's command: what it asks for, and how to run it behind the gate."""

import math
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import urlsplit

from slopguard.core.inventory import Inventory
from slopguard.core.model import Name, Requirement, normalise, requirements_among
from slopguard.core.versions import ReleaseId, claims_of, is_archive
from slopguard.index.network import Network, without_login
from slopguard.installers.local_files import LocalFiles
from slopguard.store.disk import cache_dir, remove_tree

_OWN_PYTHON = "{}.{}.{}".format(*sys.version_info)

REMOVE_TOGETHER = "locking again needs what remains: remove every blocked project in one command"
_BY_NAME = re.compile(r"(\w[\w.-]*)(?:\s*[\[<>=!~^@;(].*)?")

_LONGEST_TIMEOUT = 86_400


@dataclass
class InstallRequest:
    """What a command installs, as far as can be told without running anything."""

    inventory: Inventory = field(default_factory=Inventory)
    """All that the command may fetch. A caller with no proxy behind it checks this."""
    certain: Inventory = field(default_factory=Inventory)
    """The part that it surely fetches, or that no proxy would see."""
    project: Path | None = None
    """The folder of the project that it works on, if that may be another than its own."""
    folders: list[Path] = field(default_factory=list)
    """The local projects that its arguments name."""
    user_indexes: set[str] = field(default_factory=set, repr=False)
    """Those from the user's PDM settings, which slopguard does not take as its own."""
    options: list[str] = field(default_factory=list)
    """The resolver's options in its requirements files."""
    pins: list[Requirement] = field(default_factory=list)
    """The entries of its lock that the installer keeps where it can."""
    installed: list[tuple[Name, str]] = field(default_factory=list)
    """The same for its environment: each name, with its version."""

    # The rest is for the gate.
    written: list[Requirement] = field(default_factory=list)
    """What it asks for outright, whatever the markers say and whatever is installed."""
    constraints: list[Requirement] = field(default_factory=list)
    """They install nothing, but may leave only a fresh release to choose."""
    locked: set[Name] = field(default_factory=set)
    """All the projects of its locks, needed or not."""
    arguments: dict[Name, list[int]] = field(default_factory=dict)
    """The positions of the arguments that start with each name."""
    local_files: LocalFiles = field(default_factory=LocalFiles)
    """What local folders offer. The inventory has only the files that are likely to be taken."""
    unread: list[str] = field(default_factory=list)
    """Requirements files that only the installer can read: remote ones, and pipes."""
    trusted_hosts: list[str] = field(default_factory=list)

    @property
    def named(self) -> list[Requirement]:
        """What it asks for outright, and all else that it may fetch."""
        return [*self.written, *requirements_among(self.inventory.mentions)]


class StateBefore(NamedTuple):
    python: str = _OWN_PYTHON
    present: Mapping[Name, set[str]] = MappingProxyType({})
    """The versions that are installed or locked."""
    kept: frozenset[Name] = frozenset()
    """The projects that the command leaves at their present version if it can."""
    locked_files: frozenset[str] = frozenset()
    declared: tuple[Requirement, ...] = ()
    """All of the manifests' requirements, whichever groups are installed."""
    universal: bool = False
    """The command resolves for every platform at once."""
    wheels_only: bool = False


class Step(NamedTuple):
    argv: Sequence[str]
    variables: Mapping[str, str | None]
    """The installer's own. Each replaces the user's in any letter case; None only removes."""
    preparing: bool = False
    """Standard input and output are withheld: they belong to the user's program."""


class Repeat(NamedTuple):
    """How to do a command again offline, for a receipt."""

    argv: Sequence[str]
    """It installs what is needed, and can be run again if it fails."""
    variables: Mapping[str, str]
    fixed: int
    """How many of the arguments must be the same. The others are for the user's program."""
    afterwards: Sequence[str] = ()
    """What starts that program, without those other arguments."""
    program: Sequence[str] = ()
    """The start of its own command line. Empty if any program will do."""
    in_sync_while: Sequence[str] = ()
    """If there are any, `argv` has nothing to do for as long as none of these paths is touched."""


class Plan(ABC):
    """One command, read."""

    request: InstallRequest
    network: Network
    """How the installer would reach the network unguarded."""
    cache: Path
    """The guarded cache. A ledger of what is admitted to it is kept beside it."""
    lookup_variables: Mapping[str, str] = {}
    """Variables that make slopguard's own look-ups follow the command's network flags."""
    restorable: tuple[Path, ...] = ()
    """Files that the command may write. That is undone after a refusal or an interruption."""
    edited_names: Set[Name] | None = None
    """All the projects that it adds to a manifest or removes from one, if they are known."""
    patience = 0.0
    """The seconds of silence that the installer would allow an index."""
    evicts_downloads = False
    """`evict` removes downloaded files too, so that they need not be asked for at each use."""
    resolves_offline = False
    """It can resolve from the cache alone, so pages are stored too. Online, they still pass."""
    accepts_changed_etag = False
    """Its cache accepts a 304 whose ETag is new, so the gate may answer for the index."""
    asks_for_every_page = False
    """It takes nothing from its cache without a request for the project's page."""
    stores_pages: tuple[str, ...] = ()
    """The schemes of the indexes whose pages it would reuse unguarded. The gate does so for it."""
    resolves = True
    """It may choose releases from pages, and not from a lock alone."""
    fetches_python = False
    """It may download a Python or another tool for itself, which is no project."""
    advice = ""
    """The way on, should the proxy refuse a file."""

    @abstractmethod
    def steps(self, proxy: str, bundle: Path) -> Iterable[Step]:
        """What to run behind the proxy, with no way round it, until one fails or is refused."""

    def afterwards(self) -> Step | None:
        """What replaces this process after clean steps, in the user's own environment."""
        return None

    def repeat(self) -> Repeat | None:
        """None if the command can have no receipt. It is asked before the command runs."""
        return None

    def reuses_page(self, url: str) -> bool:
        """Whether it would, unguarded. Trusting a host makes pip cache its plain HTTP too."""
        parts = urlsplit(url)
        if not self.stores_pages or parts.scheme in self.stores_pages:
            return bool(self.stores_pages)
        return not self.network.verifies(parts.hostname or "", parts.port or 80)

    def remarks(self, code: int) -> Iterable[str]:
        """What the user must know of how the steps went, when nothing was refused."""
        return ()

    def survey(self) -> StateBefore:
        """What the cooldown must know. It is asked for only when a page has a file to hold."""
        return StateBefore()

    def forget_files(self, releases: Sequence[ReleaseId]) -> None:  # noqa: B027
        """Drop its own records of these releases: they are evicted, or the cooldown hid files."""

    def unasked(self, cached: Set[Name]) -> Set[Name]:
        """Which of the cached projects the installer may use without any request."""
        return cached & {*self.request.locked, *(each.name for each in self.request.named)}

    def evict(self, names: Set[Name]) -> None:
        """Remove these from the cache. OSError or SubprocessError refuses the install."""
        if self.cache.exists():
            remove_tree(self.cache)


def all_named(operands: Iterable[str]) -> set[Name] | None:
    """The projects, unless one is given by a path or an address, which need not tell its name."""
    names = set()
    for operand in operands:
        found = _BY_NAME.fullmatch(operand)
        if found is None or is_archive(found[1]) or Path(operand).is_dir():
            return None
        names.add(normalise(found[1]))
    return names or None


def timeout_in(*settings: object, default: float) -> float:
    """The first that is a length of time. The installer itself complains of any other."""
    for setting in settings:
        with suppress(ValueError):
            if (seconds := float(str(setting))) > 0:
                return min(seconds, _LONGEST_TIMEOUT)
    return default


def pip_timeout(*layers: Mapping[str, str]) -> float:
    """`layers` are pip's options by long name, the strongest first."""
    names = ("timeout", "default-timeout")
    return timeout_in(*(layer.get(name) for layer in layers for name in names), default=15)


def uv_timeout(environ: Mapping[str, str]) -> float:
    names = ("UV_HTTP_TIMEOUT", "UV_REQUEST_TIMEOUT", "HTTP_TIMEOUT")
    return timeout_in(*map(environ.get, names), default=30)


def timeout_behind_gate(patience: float) -> str:
    """For the installer, which waits for the gate's look-ups as well as for its own request."""
    return str(math.ceil(patience + 4 * max(patience, 30)))


def timeout_variables(patience: float) -> dict[str, str]:
    names = ("PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT")
    names_of_others = ("POETRY_REQUESTS_TIMEOUT", "PDM_REQUEST_TIMEOUT")
    return dict.fromkeys((*names, *names_of_others), timeout_behind_gate(patience))


def guarded_cache(installer: str, chosen: str | None) -> Path:
    """Inside the user's own folder, if one is chosen: CI may keep that between jobs."""
    parent = Path(chosen).expanduser() if chosen else cache_dir()
    return parent.absolute() / f"slopguard-{installer}"


def remove_archives(folder: Path, names: Set[Name]) -> None:
    """Each release has a folder to itself, which also holds the wheel built from it."""
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        if path.exists() and any(claim.name in names for claim in claims_of(path.name)):
            remove_tree(path.parent)


def pip_variables(proxy: str, bundle: Path, cache: Path) -> dict[str, str]:
    return {"PIP_PROXY": without_login(proxy), "PIP_CERT": str(bundle), "PIP_CACHE_DIR": str(cache)}


def run_silently(
    argv: Sequence[str], environ: Mapping[str, str] | None = None, folder: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        argv, env=environ, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
    )

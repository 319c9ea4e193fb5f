"""Everything that `doctor` looks at, section by section."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from slopguard.cli.setup import hooks, shims, ways
from slopguard.cli.setup.checks import Check, State
from slopguard.cli.setup.proof import by_name, prove
from slopguard.cli.stores import AutoUpdate, auto_update_status, statuses
from slopguard.core.errors import UsageError
from slopguard.core.model import Outcome
from slopguard.core.programs import installer_of, real_program
from slopguard.core.settings import Settings
from slopguard.core.text import count, printable
from slopguard.evidence.mirror_dates import CALENDARS, UNPROTECTED, have_late_dates, real_dates_step
from slopguard.evidence.settings import load_settings
from slopguard.index.discovery import discover
from slopguard.index.lookups import Lookups
from slopguard.store.config.files import is_address, label, user_path
from slopguard.store.config.schema import FIELD_NAMES

_SECRETS = ("token", "webhook-url")


def examine(installers: Sequence[str], *, offline: bool) -> Iterator[tuple[str, list[Check]]]:
    """Yields each section as soon as it is known. No `installers` means all on PATH."""
    for name in installers:
        if not real_program(name):
            raise UsageError(f"there is no {name} on PATH")
    yield "Shims", shims.status(installers)
    try:
        settings = load_settings(offline=offline)
        reference = check_reference(settings)
    except UsageError as error:
        fix = "correct this: until then, every scan and guarded install stops"
        yield "Settings", [Check(State.FAULT, "settings", str(error), fix)]
    else:
        yield "Settings", list(check_origins(settings))
        yield "Reference index", [reference]
        yield "Data", list(_data(settings))
        yield "Hooks", [hooks.check(settings.root)]
    names = installers or [name for name in shims.SHIM_NAMES if real_program(name)]
    with ThreadPoolExecutor(os.cpu_count()) as pool, tempfile.TemporaryDirectory() as scratch:
        attempts = [pool.submit(prove, by_name(name)) for name in dict.fromkeys(names)]
        if not installers or any(installer_of(name) == "pip" for name in installers):
            attempts += (pool.submit(each) for each in ways.pip_proofs(Path(scratch)))
        proofs = [attempt.result() for attempt in attempts]
    nothing = Check(State.UNPROVEN, "installers", "there is none on PATH to try")
    yield "Install attempts", proofs or [nothing]
    yield "Not guarded", list(ways.open_ways())


def check_origins(settings: Settings) -> Iterator[Check]:
    floor = settings.floor
    for policy in floor.policies:
        if floor.stale and policy == settings.server_url:
            yield Check(State.WARN, "policy", printable(floor.stale))
        else:
            yield Check(State.OK, "policy", printable(policy))
    for name, origins in sorted(settings.origins.items()):
        places = (f"the policy {each}" if each in floor.policies else each for each in origins)
        detail = f"{_value(settings, name)}, from {' and '.join(places)}"
        yield Check(State.OK, name, printable(detail))
    for name, origin in floor.overruled:
        detail = f"not taken from {origin}: it would loosen the organisation's policy"
        yield Check(State.WARN, name, printable(detail), "remove it, or have the policy changed")
    for name, origin in floor.not_for_projects:
        detail = f"not taken from {origin}: a project cannot choose this for its readers"
        yield Check(State.WARN, name, printable(detail), "move it to the user-level settings")
    yield Check(State.OK, "all others" if settings.origins else "all", "the defaults")


def _value(settings: Settings, name: str) -> str:
    if name in _SECRETS:
        return "set"
    table, _, entry = name.partition(".")
    if table == "rules":
        return str(settings.levels[entry] or "off")
    field = (entry or name).replace("-", "_")
    holders = {"thresholds": settings.thresholds, "local-approvals": settings.floor}
    value = getattr(holders.get(table, settings), FIELD_NAMES.get(field, field))
    if isinstance(value, tuple | dict):
        return count(len(value), "item")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and is_address(value):
        # Some services put a token in the path.
        return "/".join(label(value).split("/")[:3])
    return f"{value:g}" if isinstance(value, float) else str(value)


def check_reference(settings: Settings) -> Check:
    index = discover(settings).reference
    if settings.offline:
        return Check(State.WARN, index.label, "was not asked (offline)")
    with _empty_cache(), closing(Lookups(settings)) as lookups:
        answers = lookups.projects(index, CALENDARS).values()
    fix = f"check the network and proxy, or set `index-url` in {user_path()}"
    if failed := next((each for each in answers if each.outcome is Outcome.UNKNOWN), None):
        return Check(State.UNPROVEN, index.label, failed.reason or "did not answer", fix)
    projects = [answer.project for answer in answers if answer.project]
    if not projects:
        detail = f"has neither {' nor '.join(CALENDARS)}, so it does not mirror PyPI"
        return Check(State.FAULT, index.label, detail, f"set `index-url` in {user_path()}")
    better = real_dates_step(str(user_path()))
    if all(project.first_upload is None for project in projects):
        detail = f"gives no upload dates, so {UNPROTECTED}"
        return Check(State.WARN, index.label, detail, better)
    if have_late_dates(projects):
        detail = "gives the day it copied a file, so old projects look new"
        if settings.index_dates:
            return Check(State.FAULT, index.label, detail, "set `index-dates = false`")
        return Check(State.WARN, index.label, f"{detail}; its dates are ignored", better)
    if not settings.index_dates:
        detail = "has true upload dates, but they are ignored"
        return Check(State.WARN, index.label, detail, "remove `index-dates = false`")
    return Check(State.OK, index.label, "is reachable, and gives upload dates")


@contextmanager
def _empty_cache() -> Iterator[None]:
    """The user's cache must neither answer for the index nor be changed."""
    before = os.environ.get("SLOPGUARD_HOME")
    with tempfile.TemporaryDirectory(prefix="slopguard-", ignore_cleanup_errors=True) as folder:
        os.environ["SLOPGUARD_HOME"] = folder
        try:
            yield
        finally:
            del os.environ["SLOPGUARD_HOME"]
            if before is not None:
                os.environ["SLOPGUARD_HOME"] = before


def _data(settings: Settings) -> Iterator[Check]:
    update = "run `slopguard data update`"
    automatic = auto_update_status(settings)
    for status in statuses(settings):
        if status.faults:
            detail = f"{status.source}: {status.faults[0]}"
            yield Check(State.FAULT, status.title, detail, f"correct the source, or {update}")
        elif status.state == "never fetched" and automatic == AutoUpdate("on"):
            yield Check(State.OK, status.title, "will be fetched by the first check")
        elif status.state == "never fetched":
            detail = "never fetched, so known malware goes unseen"
            yield Check(State.WARN, status.title, detail, update)
        elif "(stale)" in status.state:
            yield Check(State.WARN, status.title, status.state, update)
        else:
            yield Check(State.OK, status.title, status.state)
    for failure in automatic.failures:
        yield Check(State.WARN, "auto-update", failure, f"correct the cause, and {update}")
    if not automatic.failures:
        yield Check(State.OK, "auto-update", automatic.state)

"""Receipts: while nothing that decided a clean run of uv has changed, it is repeated offline.

uv can then take only what the guarded cache holds, so no proxy is needed. If it wants more, it
fails unseen, and the gate takes over. Using a receipt loads only built-in modules.
"""

from __future__ import annotations

import marshal
import os
import sys
import time

import slopguard
from slopguard.core import inputs, log
from slopguard.core.programs import SignalHandler, pass_through
from slopguard.installers import is_install
from slopguard.installers.uv import is_plain_program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from pathlib import Path
    from typing import Any

    from slopguard.core.settings import Settings
    from slopguard.installers.call import Call
    from slopguard.installers.plan import Repeat

LIFETIME = 600
"""Seconds: as long as a quarantine may go unseen."""

_DAY = 86_400
_CLOCK_DRIFT = 1.0
_SEAL = "0" * 40
# Shells change these from one command to the next, and no installer reads them.
_INCIDENTAL = (b"_", b"OLDPWD", b"SHLVL")


def folder() -> str:
    """As in `cache_folders`, which takes longer to load than a receipt may take in all."""
    if home := os.environ.get("SLOPGUARD_HOME"):
        return os.path.join(os.path.expanduser(home), "receipts")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    caches = os.environ.get("XDG_CACHE_HOME", "").strip()
    caches = caches if os.path.isabs(caches) else os.path.expanduser(usual)
    return os.path.join(caches if os.path.isabs(caches) else os.devnull, "slopguard", "receipts")


def find(program: str, args: Sequence[str]) -> dict[str, Any] | None:
    """The receipt for this command, if there is one and it still holds."""
    try:
        receipt = _read(program, args)
    except OSError:  # There is no seal yet, or no working folder.
        return None
    if receipt and (why := _lapse(receipt)):
        log.debug("the receipt has lapsed: %s", why)
        return None
    return receipt


def redeem(receipt: Mapping[str, Any], args: Sequence[str]) -> int | None:
    """The exit code, or None if the gate must run. A user's program replaces this process."""
    code, messages = 0, b""
    if not _is_in_sync(receipt):
        environ = {**os.environ, **receipt["variables"]}
        if os.isatty(2):
            environ.setdefault("CLICOLOR_FORCE", "1")  # Its messages come through a pipe.
        code, messages = _run_unseen(receipt["argv"], environ)
    if code > 0:
        log.debug("the receipt is not enough: %s", messages.decode(errors="replace"))
        return None
    log.debug("the receipt holds")
    if messages and sys.stderr:
        sys.stderr.buffer.write(messages)
        sys.stderr.flush()
    if code or not receipt["afterwards"]:
        return code and 128 - code
    return pass_through([*receipt["afterwards"], *args[receipt["fixed"] :]], os.environ)


def issue(call: Call, repeat: Repeat, settings: Settings, project: Path) -> None:
    """After a run that succeeded. Without a receipt, the next run is only slower."""
    from slopguard.store.cache_folders import own_entries, receipts_dir
    from slopguard.store.disk import cache_dir, data_dir, make_private_folder

    inputs.depend_on(slopguard.__file__, call.program, repeat.argv[0])
    # These record runs. What the history knows of a project has come through cache.db.
    for store in (data_dir() / "history", cache_dir() / "cache"):
        inputs.ignore(f"{store}.db", f"{store}.lock")
    if (record := inputs.stop()) is None:
        return
    now, seen = time.time(), record.inputs()
    midnight = (record.started // _DAY + 1) * _DAY  # Approvals expire then.
    lifetime = min(LIFETIME, settings.cache_hours * 3600)
    expires = min(record.expires, record.started + lifetime, midnight)
    read = {look: each for look, each in seen.items() if look[0] == inputs.READ}
    if expires <= now or inputs.first_change(read):
        return
    # This run's own answers are in it now. Any later one may tell of a quarantine.
    answers = (inputs.READ, str(cache_dir() / "cache.db"))
    seen[answers] = inputs.observe(*answers)
    receipt = {"inputs": seen, "issued": now, "uptime": time.monotonic(), "expires": expires}
    receipt["team_project"] = str(project) if settings.server_url else ""
    try:
        make_private_folder(receipts_dir())
        for old in own_entries(receipts_dir()):
            if old.lstat().st_mtime < now - LIFETIME and old.name != _SEAL:
                old.unlink(missing_ok=True)
        if not os.path.lexists(seal := os.path.join(folder(), _SEAL)):
            _write(seal, b"")
        environ = {os.fsencode(name): os.fsencode(value) for name, value in call.environ.items()}
        *_, path = _paths(call.program, call.args[: repeat.fixed], environ)
        receipt["stamps"] = inputs.stamps(repeat.in_sync_while)
        data = marshal.dumps(receipt | repeat._asdict())
        _write(path, b"%s\n%s" % (inputs.digest(data).encode(), data))
    except OSError as error:
        log.debug("no receipt is kept: %s", error)


def revoke_all() -> None:
    try:
        os.unlink(os.path.join(folder(), _SEAL))
    except OSError as error:
        log.debug("no receipt is revoked: %s", error)


def _paths(program: str, args: Sequence[str], environ: Mapping[bytes, bytes]) -> Iterator[str]:
    """Where a receipt for the first argument would be, for the first two, and so on.

    No checkout, archive or restored cache can set the seal's change time, or foresee it. So none
    can supply a file under the right name, even where the folder lies inside a project.
    """
    place = folder()
    seal = os.lstat(os.path.join(place, _SEAL))
    variables = [b"%s=%s" % each for each in sorted(environ.items()) if each[0] not in _INCIDENTAL]
    facts = [seal.st_ino, seal.st_ctime_ns, slopguard.__version__, slopguard.__file__, sys.version]
    key = inputs.digest(b"\0".join([ascii([facts, os.getcwd(), program]).encode(), *variables]))
    for word in args:
        key = inputs.digest(os.fsencode(key + word))
        yield os.path.join(place, key)


def _read(program: str, args: Sequence[str]) -> dict[str, Any] | None:
    for path in _paths(program, args, os.environb):
        if not os.access(path, os.F_OK):
            continue
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            checksum, _, data = file.read().partition(b"\n")
        if checksum != inputs.digest(data).encode():
            return None
        receipt: dict[str, Any] = marshal.loads(data)
        if _covers(receipt, args[receipt["fixed"] :]):
            return receipt
    return None


def _covers(receipt: Mapping[str, Any], rest: Sequence[str]) -> bool:
    """`rest` follows the arguments that the receipt was issued for."""
    if not receipt["afterwards"]:
        return not rest
    if not (receipt["program"] or (rest and is_plain_program(rest[0]))):
        return False
    return not is_install([*receipt["program"], *rest])


def _lapse(receipt: Mapping[str, Any]) -> str | None:
    now = time.time()
    if not receipt["issued"] <= now < receipt["expires"]:
        return "its time is over"
    if abs((now - receipt["issued"]) - (time.monotonic() - receipt["uptime"])) > _CLOCK_DRIFT:
        return "the clock was changed"
    changed = inputs.first_change(receipt["inputs"])
    if not changed and receipt["team_project"]:
        from slopguard.evidence.settings import renew_policy

        if not renew_policy(receipt["team_project"]):
            return "the team server does not confirm its policy"
        changed = inputs.first_change(receipt["inputs"])
    return changed and f"{changed} has changed"


def _is_in_sync(receipt: Mapping[str, Any]) -> bool:
    """If so, uv need not start twice, and read a large project twice."""
    try:
        paths = receipt["in_sync_while"]
        return bool(paths) and inputs.stamps(paths) == receipt["stamps"]
    except OSError:
        return False


def _run_unseen(argv: Sequence[str], environ: Mapping[str, str]) -> tuple[int, bytes]:
    """The exit code, or minus a signal that told this process to end; and the standard error."""
    received: list[int] = []
    child = 0

    def forward(number: int, frame: object = None) -> None:
        received.append(number)
        if child:
            os.kill(child, number)

    reading, writing = os.pipe()
    streams = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 1)]
    actions = [(os.POSIX_SPAWN_DUP2, writing, 2), *streams]
    try:
        with SignalHandler(forward), open(reading, "rb", buffering=0) as pipe:
            with open(writing, "wb", buffering=0):
                child = os.posix_spawn(argv[0], list(argv), environ, file_actions=actions)
            if received:
                forward(received[0])
            messages = pipe.read()
    except OSError as error:
        return 1, str(error).encode(errors="replace")
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return (-received[0], b"") if received else (abs(code), messages)


def _write(path: str, data: bytes) -> None:
    draft = f"{path}.{os.getpid()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
    os.replace(draft, path)

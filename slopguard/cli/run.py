"""`slopguard run`: guards the installs of a command and its children, with nothing set up."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO, FileIO
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from slopguard.cli.output import say
from slopguard.cli.setup import shims
from slopguard.cli.setup.checks import write_text
from slopguard.core.errors import EXIT_BLOCKED, EXIT_OK, EXIT_UNVERIFIED, UsageError
from slopguard.core.programs import (
    DISABLE,
    RUN_PREFIX,
    TASK_RUNNERS,
    TRAIL,
    SignalHandler,
    is_shim,
    on_path,
)
from slopguard.core.settings import ROOT_VARIABLE
from slopguard.core.text import count
from slopguard.gate import enclosing
from slopguard.installers import is_install, through_gate
from slopguard.installers.pip.setting import DISPLACED, HANDED_OVER
from slopguard.installers.startup import rerouting_variables
from slopguard.store.disk import POLICY_VARIABLE, named_policy

_EXIT_NOT_EXECUTABLE, _EXIT_NOT_FOUND = 126, 127
_GRACE_SECONDS = 1.0
_OTHERS_MAY_WRITE = 0o022
# With any of these, a shim or pip would take itself for part of an install that is guarded already.
_DROPPED = (DISABLE, TRAIL, HANDED_OVER)
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_FORWARDED = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", *_FROM_KEYBOARD)


def run(
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND [ARGUMENT]...")] = None,
    github_job: Annotated[
        bool,
        typer.Option("--github-job", help="Guard the later steps of this GitHub Actions job."),
    ] = False,
    summary: Annotated[
        bool,
        typer.Option("--summary", help="Sum up the guarded job so far; fail if it had a refusal."),
    ] = False,
) -> None:
    """Run a command with all its installs guarded. Fails if one of them is refused."""
    if [bool(command), github_job, summary].count(True) != 1:
        raise UsageError("give one of: a command after `--`, --github-job, --summary")
    if command:
        raise typer.Exit(_run(command))
    if github_job:
        _guard_github_job()
    elif folders := enclosing.folders():
        raise typer.Exit(_summarise(Path(folders[0], enclosing.RECORD).read_bytes()))
    else:
        raise UsageError("nothing to sum up: no `slopguard run` guards this shell")


def _run(command: Sequence[str]) -> int:
    program = command[0]
    is_by_path = os.path.dirname(program) and shutil.which(program) and not is_shim(program)
    if is_by_path and (is_install(command) or os.path.basename(program) in TASK_RUNNERS):
        command = through_gate(command)
    folder = Path(tempfile.mkdtemp(prefix=RUN_PREFIX, dir=_private_temp()))
    with ExitStack() as stack:
        with _removed_when_unused(folder):
            environ = {name: value for name, value in os.environ.items() if name not in _DROPPED}
            environ |= _prepare(folder)
            record: BinaryIO = stack.enter_context(FileIO(folder / enclosing.RECORD))
            try:
                code = _wait_for(command, environ)
            except OSError as error:
                say(f"slopguard: cannot run {command[0]}: {error.strerror}")
                is_missing = isinstance(error, FileNotFoundError)
                return _EXIT_NOT_FOUND if is_missing else _EXIT_NOT_EXECUTABLE
            if code >= 0:
                _wait_for_installs(folder)
            if sys.platform == "win32":  # It cannot remove an open file.
                with record:
                    record = BytesIO(record.read())
        if code >= 0:
            _wait_for_installs(folder)  # Those that had not quite begun.
        if folder.exists():
            say("slopguard: the command left programs running; their later installs stay guarded")
        verdict = _summarise(record.read())
    return _die_of(-code) if code < 0 else code or verdict


def _private_temp() -> Path:
    """A program may outlive the run with its folder on PATH, so no other user may make that."""
    temp = Path(tempfile.gettempdir())
    if sys.platform == "win32" or not temp.stat().st_mode & _OTHERS_MAY_WRITE:
        return temp
    own = temp / f"slopguard-user-{os.geteuid()}"
    with suppress(FileExistsError):
        own.mkdir(mode=0o700)
    if (status := own.lstat()).st_uid != os.geteuid() or status.st_mode & _OTHERS_MAY_WRITE:
        raise UsageError(f"{own}: others can change it; remove it, or set TMPDIR to another folder")
    return own


def _wait_for_installs(folder: Path) -> None:
    with suppress(FileNotFoundError), FileIO(folder / enclosing.RECORD) as record:
        enclosing.lock(record, exclusive=True)


def _prepare(folder: Path) -> dict[str, str]:
    """Fill a run's folder, and return the variables that put it to use."""
    if os.pathsep in str(folder):
        raise UsageError(f"{folder}: a folder with {os.pathsep!r} in it cannot go on PATH")
    programs = folder / enclosing.SHIMS
    launcher = shims.write_shims(programs)
    if not os.access(launcher, os.X_OK):  # A shell would pass over the shims without a word.
        raise UsageError(f"programs cannot run in {folder.parent}: name another folder in TMPDIR")
    variables = rerouting_variables(os.environ)
    if (python := os.environ.get("PIP_PYTHON")) and not is_shim(python):
        variables[DISPLACED] = python
    # The command may change its folder, where a relative path would lead nowhere.
    if policy := named_policy():
        variables[POLICY_VARIABLE] = str(policy)
    if home := os.environ.get("SLOPGUARD_HOME"):
        variables["SLOPGUARD_HOME"] = os.path.abspath(home)
    settings = {
        name: value
        for name, value in {**os.environ, **variables}.items()
        if name.startswith("SLOPGUARD_") and name not in (ROOT_VARIABLE, *_DROPPED)
    }
    entries = "".join(f"{name}={value}\0" for name, value in settings.items())
    (folder / enclosing.SETTINGS).write_bytes(os.fsencode(entries))
    (folder / enclosing.RECORD).touch()
    # Every bash script reads this. It brings the shims back to the front after `activate`.
    earlier = os.environ.get("BASH_ENV")
    script = f'if [ -f "{earlier}" ]; then . "{earlier}"; fi\n' if earlier else ""
    script += shims.SHELLS["bash"].script(programs)
    (folder / "setup.bash").write_bytes(os.fsencode(script))
    return variables | {
        "PATH": os.pathsep.join([str(programs), *os.get_exec_path()]),
        "PIP_PYTHON": str(launcher),
        "BASH_ENV": str(folder / "setup.bash"),
    }


@contextmanager
def _removed_when_unused(folder: Path) -> Iterator[None]:
    """A shell removes it when the last process that inherited a pipe has ended.

    So programs that outlive the command keep their shims, and a killed run leaves nothing.
    """
    if sys.platform == "win32":
        try:
            yield
        finally:
            if not _is_in_use(folder):
                shutil.rmtree(folder, ignore_errors=True)
        return
    reading, writing = os.pipe()
    remover = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$0"', folder],
        stdin=reading,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    )
    os.close(reading)
    os.set_inheritable(writing, True)
    try:
        yield
    finally:
        os.close(writing)
        with suppress(subprocess.TimeoutExpired):
            remover.wait(_GRACE_SECONDS)


def _is_in_use(folder: Path) -> bool:
    """Whether a program that still runs has its shims. Windows passes no pipe on to tell by."""
    import psutil

    started = psutil.Process().create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_later = process.create_time() >= started
            if is_later and str(folder) in process.environ().get("PATH", ""):
                return True
    return False


def _wait_for(command: Sequence[str], environ: Mapping[str, str]) -> int:
    """The command's exit code, or minus the signal that ended it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, frame: object) -> None:
        if child is None:
            early.append(number)
        elif signal.Signals(number).name not in _FROM_KEYBOARD or not _is_in_foreground():
            child.send_signal(number)

    if sys.platform == "win32":  # It would search this process's PATH, which lacks the shims.
        command = [next(on_path(command[0], environ), command[0]), *command[1:]]
    with SignalHandler(forward, _FORWARDED):
        # Open descriptors stay open: make's job server and `<(command)` need them.
        child = subprocess.Popen(command, env=environ, close_fds=False)
        for number in early:
            child.send_signal(number)
        return child.wait()


def _is_in_foreground() -> bool:
    """If so, the terminal has sent the command the same signal."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), FileIO("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _die_of(number: int) -> int:
    """A shell ends a loop after Ctrl-C only if the program was ended by the signal itself."""
    if number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    return 128 + number


def _summarise(record: bytes) -> int:
    entries = [json.loads(line) for line in record.splitlines()]
    kinds = Counter(kind for kind, _, _ in entries)
    parts = [f"{count(kinds[enclosing.STARTED], 'installer command')} guarded"]
    parts.append(f"{kinds[enclosing.BLOCKED] or 'none'} refused")
    if unchecked := kinds[enclosing.UNCHECKED]:
        parts.append(f"{unchecked} could not be checked")
    if bypassed := kinds[enclosing.BYPASSED]:
        parts.append(f"{bypassed} not guarded because of {DISABLE}=1")
    say(f"slopguard: {', '.join(parts)}")
    for line in dict.fromkeys(f"  {command}: {cause}" for _, command, cause in entries if cause):
        say(line)
    if kinds[enclosing.BLOCKED]:
        return EXIT_BLOCKED
    return EXIT_UNVERIFIED if unchecked else EXIT_OK


def _guard_github_job() -> None:
    try:
        temp, path, env = (os.environ[n] for n in ("RUNNER_TEMP", "GITHUB_PATH", "GITHUB_ENV"))
    except KeyError as error:
        raise UsageError(f"--github-job works in GitHub Actions: {error} is not set") from None
    folder = Path(tempfile.mkdtemp(prefix=RUN_PREFIX, dir=temp))  # The runner removes it.
    variables = _prepare(folder)
    programs = variables.pop("PATH").partition(os.pathsep)[0]
    itself = Path(programs, "slopguard")  # For the step that asks for the summary.
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -EPm slopguard "$@"\n'
    write_text(itself, script, 0o755)
    with open(path, "a", encoding="utf-8") as file:
        print(programs, file=file)
    with open(env, "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in variables.items())
    say("slopguard: this job's later installs are guarded; end it with `slopguard run --summary`")

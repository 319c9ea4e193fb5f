"""Where pip hands over to the gate. Installed launchers import it by name, so it must not move.

pip runs `LAUNCHER .../pip/__pip-runner__.py ARGUMENTS`, as if the launcher were a Python.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` would load enum.
import os
import sys

from slopguard.cli.shim import exit_after, is_disabled
from slopguard.core.errors import EXIT_INTERRUPTED, UsageError
from slopguard.core.programs import SignalHandler, pass_through, prefix_of
from slopguard.gate import guard
from slopguard.installers import fetches
from slopguard.installers.pip import only_reads
from slopguard.installers.pip.caller import reopen_descriptors, restore_variables, same_pip
from slopguard.installers.pip.setting import HANDED_OVER, own_python, without_launcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

_WATCH_SECONDS = 0.05
_RESUME = "from slopguard.cli.launcher import resume; resume()"


def main() -> NoReturn:
    exit_after(_launch)


def resume() -> NoReturn:
    """The arguments are the number of words that start pip, those words, and pip's arguments."""
    count, words = int(sys.argv[1]), sys.argv[2:]
    exit_after(lambda: guard("pip", words[count:], program=words[:count]))


def _launch() -> int:
    # Left in place, it would keep every pip further down from handing over.
    if os.environ.pop(HANDED_OVER, None) is None or len(sys.argv) < 2:
        raise UsageError("this is slopguard's launcher for pip, and no Python: only pip runs it")
    runner, *args = sys.argv[1:]
    reopen_descriptors(args)
    restore_variables()
    pip = same_pip(runner, args)
    own = own_python(args, prefix_of(pip[0]), os.environ)
    # The flag beats every setting, so this pip cannot come back. Empty, it hands over to nothing.
    pip, args = [*pip, f"--python={own}"], without_launcher(args, own)
    if sys.platform != "win32" and not only_reads(args):
        _outlive_pip()
    if fetches("pip", args) and not is_disabled("pip"):
        if sys.platform == "darwin":
            # Its libraries for the Keychain and the system's proxy can crash in a forked process.
            again = [sys.executable, "-EPc", _RESUME, str(len(pip)), *pip, *args]
            return pass_through(again, os.environ)
        return guard("pip", args, program=pip)
    return pass_through([*pip, *args], os.environ)


def _outlive_pip() -> None:
    """Returns in a grandchild, which is interrupted once, and only once, if pip ends first.

    On Ctrl-C pip kills its child, which would leave an install half done. When pip is killed, it
    leaves its child running. So this process only stands in, and ends when pip does. The next one
    notices that, and passes it on, unless a signal to the whole group has done so already.
    """
    pip, stand_in = os.getppid(), os.getpid()
    if supervisor := os.fork():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _end_with(supervisor, pip, lambda: os._exit(EXIT_INTERRUPTED))
    if not (worker := os.fork()):
        return
    is_told = False

    def note(*_: object) -> None:
        nonlocal is_told
        is_told = True

    def interrupt() -> None:
        if not is_told:
            note()
            os.kill(worker, handler.numbers[0])

    handler = SignalHandler(note)  # A shell starts its background jobs with SIGINT ignored.
    with handler:
        _end_with(worker, stand_in, interrupt)


def _end_with(child: int, parent: int, if_orphaned: Callable[[], None]) -> NoReturn:
    def look(*_: object) -> None:
        if os.getppid() != parent:
            if_orphaned()

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS, _WATCH_SECONDS)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(code if code >= 0 else 128 - code)

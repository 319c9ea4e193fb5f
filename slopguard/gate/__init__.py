"""Runs an installer behind a proxy that judges each file.

A command that fetches nothing loads no more of the gate than this module.
"""

from __future__ import annotations

import os

from slopguard.core import skip_httpx_command, tune_for_short_run
from slopguard.core.errors import EXIT_INTERRUPTED
from slopguard.core.programs import is_within_run, pass_through
from slopguard.installers import fetches, inner_install, locate, runner, through_gate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


def guard(installer: str, args: Sequence[str], program: Sequence[str] | None = None) -> int:
    """Run an installer and return the exit code. A pass-through replaces this process."""
    found = program or locate(installer, os.environ)
    if not is_within_run():
        return _guard(installer, args, found, lambda: None)
    from slopguard.gate import enclosing

    def install() -> int:
        return _guard(installer, args, found, lambda: enclosing.note(enclosing.STARTED))

    return enclosing.reporting([installer, *args], install)


def _guard(
    installer: str, args: Sequence[str], program: Sequence[str], on_install: Callable[[], None]
) -> int:
    skip_httpx_command()
    held = None
    if may_repeat := _may_have_receipt(installer, args) and len(program) == 1:
        from slopguard.core import inputs
        from slopguard.gate import receipt

        held = receipt.find(program[0], args)
    if not (held or fetches(installer, args)):
        return _harm(installer, args) or leave_alone(installer, program, args)
    on_install()
    if held and (code := receipt.redeem(held, args)) is not None:
        return code
    if inner := inner_install(installer, args):
        argv = [*program, *args[: -len(inner)], *through_gate(inner)]
        return _harm(installer, args) or pass_through(argv, os.environ)
    if may_repeat:
        inputs.start()
    import gc

    tune_for_short_run()
    try:
        from slopguard.gate.guarding import run_guarded

        return _harm(installer, args) or run_guarded(installer, program, list(args))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    finally:
        gc.freeze()


def leave_alone(installer: str, program: Sequence[str], args: Sequence[str]) -> int:
    """Runs it in place of this process. A pip does not come back through the launcher."""
    if installer not in ("pip", "python"):
        return pass_through([*program, *args], os.environ)
    from slopguard.installers.pip.setting import passed_through

    return pass_through(*passed_through(installer, program, args, os.environ))


def _may_have_receipt(name: str, args: Sequence[str]) -> bool:
    """Receipts rely on POSIX's change times, owners and signals."""
    repeats = name == "uvx" or (name == "uv" and not {"run", "sync", "install"}.isdisjoint(args))
    return repeats and os.name == "posix"


def _harm(name: str, args: Sequence[str]) -> int:
    """The exit code, if the command would start a program among known harm."""
    if command := runner(name, args):
        from slopguard.gate.harm import refusal

        return refusal(*command)
    return 0

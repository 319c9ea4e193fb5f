"""uv and uvx: which commands fetch. Most other commands load only this module."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from slopguard.readers.shell.invocation import Invocation

# Any other subcommand is guarded, so that one which a later uv adds is too.
_HARMLESS = {
    *("auth", "cache", "generate-shell-completion", "help", "init", "publish", "python", "self"),
    *("pip", "pip check", "pip freeze", "pip list", "pip ls", "pip show", "pip tree"),
    *("pip uninstall", "tool", "tool dir", "tool list", "tool ls", "tool uninstall"),
    "tool update-shell",
}


def fetches(name: str, args: Sequence[str]) -> bool:
    # A bare `pip` or `tool` is harmless, but says nothing of what follows it.
    start = " ".join(args[: 2 if args and args[0] in ("pip", "tool") else 1])
    if list(args) == ["--version"] or (name == "uv" and start in _HARMLESS):
        return False
    from slopguard.readers.shell.invocation import parse, readings

    return any(_fetches(parse(name, each), args) for each in readings(name, args))


def is_plain_program(word: str) -> bool:
    """Whether `uv run` prepares for it just as for any other program."""
    if word.startswith("-") or "://" in word:
        return False
    if not word.lower().endswith((".py", ".pyw")):
        return True
    # A script may have requirements of its own, or lie in another project.
    if os.path.dirname(word) or not os.path.isfile(word):
        return False
    try:
        with open(word, "rb") as file:
            return b"/// script" not in file.read()
    except OSError:
        return False


def _fetches(command: Invocation, args: Sequence[str]) -> bool:
    if command.doubtful:
        return True  # It has too many unknown options to tell.
    if command.has("help", "generate-shell-completion"):
        return False
    match command.subcommand, [word.text for word in command.operands]:
        case ("venv" | "virtualenv" | "v", _):
            return command.has("seed") or bool(os.environ.get("UV_VENV_SEED"))
        case ("version", values):
            return bool(values) or any(arg.startswith("--bump") for arg in args)
        case ("workspace", ["dir" | "list", *_]) | ("", _):
            return False
    return command.subcommand not in _HARMLESS

"""pip's `python` setting, which may name slopguard's launcher and a Python of the user's."""

from __future__ import annotations

from slopguard.core.errors import UsageError
from slopguard.core.programs import LAUNCHER, is_shim, prefix_of
from slopguard.installers.python import installer_run
from slopguard.store import pip_files

# Every pip command loads this module, so it imports little.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from pathlib import Path

    from slopguard.readers.shell.invocation import Word

FIRST_TO_HAND_OVER = "22.3"

HANDED_OVER = "_PIP_RUNNING_IN_SUBPROCESS"
"""pip's own variable. With it set, pip ignores the setting and `--python`."""

DISPLACED = "SLOPGUARD_PIP_PYTHON"
"""What PIP_PYTHON was before the launcher was put there."""


def hands_over(args: Sequence[str], prefix: Path | str | None, environ: Mapping[str, str]) -> bool:
    """Whether the setting in force names the launcher. `--isolated` makes no difference to it."""
    try:
        return is_shim(next(_choices(args, prefix, environ), ""))
    except UsageError:  # pip, too, stops at a file that it cannot parse.
        return False


def is_too_old(version: str) -> bool:
    """Whether that release of pip lacks the setting."""
    from slopguard.core.versions import version_order

    return version_order(version) < version_order(FIRST_TO_HAND_OVER)


def pip_versions(prefix: Path) -> list[str]:
    """Those that are installed in an environment."""
    layouts = ("lib/*/*-packages/pip-*-info", "Lib/site-packages/pip-*-info")
    return [path.stem.split("-")[1] for layout in layouts for path in prefix.glob(layout)]


def own_python(args: Sequence[str], prefix: Path | str | None, environ: Mapping[str, str]) -> str:
    """What pip would hand over to if there were no launcher, or ""."""
    return next((each for each in _choices(args, prefix, environ) if not is_shim(each)), "")


def past_launcher(
    args: Sequence[str], prefix: Path | str | None, environ: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Leading arguments and variables with which pip, and those it starts, skip the launcher."""
    if not hands_over(args, prefix, environ):
        return [], {}
    # After the subcommand, --python is an error, which the variable would hide.
    if (own := own_python(args, prefix, environ)) or _python_options(args)[1]:
        return [f"--python={own}"], {}
    return [], {HANDED_OVER: "1"}


def without_launcher(args: Sequence[str], own: str) -> list[str]:
    """`--python LAUNCHER` would bring pip back to the launcher without end."""
    changed = list(args)
    for word in _python_options(args)[0]:
        if is_shim(word.text):
            changed[word.position] = args[word.position][: word.offset] + own
    return changed


def passed_through(
    name: str, program: Sequence[str], args: Sequence[str], environ: Mapping[str, str]
) -> tuple[list[str], Mapping[str, str]]:
    """The command and environment for an installer that the gate has seen and leaves alone."""
    name, rest = installer_run(args) if name == "python" else (name, args)
    # The editor that `pip config edit` opens would inherit the variable.
    if name != "pip" or "edit" in rest:
        return [*program, *args], environ
    flags, variables = past_launcher(rest, prefix_of(program[0]), environ)
    return [*program, *args[: len(args) - len(rest)], *flags, *rest], {**environ, **variables}


def _choices(
    args: Sequence[str], prefix: Path | str | None, environ: Mapping[str, str]
) -> Iterator[str]:
    """The strongest first."""
    yield from (word.text for word in reversed(_python_options(args)[0]))
    rows = [f"{name}={value}" for name, value in environ.items() if "PIP_" in name]
    rows += "\n".join(pip_files.read_all(prefix).values()).splitlines()
    rows = [row for row in rows if "python" in row.lower()]
    # Mostly there is only the launcher's line, and the parser would cost more than all the rest.
    if all(row.endswith(LAUNCHER) and row.startswith(("python = ", "PIP_PYTHON=")) for row in rows):
        yield from (row.partition("=")[2].strip() for row in rows)
        return
    from slopguard.store.installer_config import pip_pythons

    for value, origin in pip_pythons(prefix, environ):
        yield value
        if origin == "PIP_PYTHON" and environ.get(DISPLACED):
            yield environ[DISPLACED]


def _python_options(args: Sequence[str]) -> tuple[list[Word], list[Word]]:
    """The values of --python before the subcommand, and after it."""
    if not any(arg.startswith("--py") for arg in args):  # pip takes any unambiguous start.
        return [], []
    from slopguard.readers.shell.invocation import Word, option_parser, parse

    items = option_parser("pip", "").split(args)
    end = next((each.position for each in items if isinstance(each, Word)), len(args))
    words = parse("pip", args).values("python")
    before = [each for each in words if each.position < end]
    return before, words[len(before) :]

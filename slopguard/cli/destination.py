"""Where a report goes, and the care that `--output` overwrites no input."""

import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from slopguard.cli.output import Write, deliver
from slopguard.collect.project import Recogniser
from slopguard.collect.recognition import format_of_file, head_of
from slopguard.collect.scanning import take_inventory
from slopguard.core.errors import UsageError
from slopguard.core.settings import Settings
from slopguard.evidence.settings import load_settings
from slopguard.session.scanning import DEFAULT_BASELINE
from slopguard.store.disk import config_dir, data_dir, find_root, real_path, write_atomically

# How slopguard's own reports begin or end.
_REPORT_START = (
    rb'\A(?:## slopguard: |\{\s*+"(?:schema": \d|\$schema": "[^"]*sarif))|\n<title>slopguard: '
)
_REPORT_END = (
    rb"(?m)^(?:(?:pass|warn|unverified|block|slopguard): )?"
    rb"(?:no third-party packages|[\d,]++ (?:package|repositor|target)|nothing to \w++: ).*+\s*+\Z"
)
_INSTALLED = r"[/\\](?:(?:site|dist)-packages[/\\]|pyvenv\.cfg$)|\.(?:dist|egg)-info(?:[/\\]|$)"
_PROSE = ("markdown", "rest", "notes")


def destination(
    output: Path | None, *, scanned: Sequence[str] = (), inputs: Iterable[str | Path | None] = ()
) -> Callable[[Write], bool]:
    """What delivers a report to `output`. Call it before the work starts.

    `scanned` are the paths to scan, and `inputs` the other files that the command reads.
    """
    if output is None or str(output) == "-":
        return deliver
    if _is_input(output, [*scanned, *filter(None, inputs)]) or _is_needed(output, scanned):
        raise UsageError(
            f"{output}: slopguard reads this file, so it will not write a report over it; "
            "give --output another name"
        )
    return partial(_write_file, output)


def _is_input(output: Path, inputs: Sequence[str | Path]) -> bool:
    if os.path.exists(output) and not os.path.isfile(output):
        return False  # One terminal may well be both read and written.
    real = real_path(output)
    for each in inputs:
        with suppress(OSError, ValueError):
            if _is_open_as(output, 0) if each == "-" else real_path(Path(each)) == real:
                return True
    return False


def _is_needed(output: Path, scanned: Sequence[str]) -> bool:
    """Whether it is a file of a project, of an environment or of slopguard's own."""
    real = real_path(output)
    if not os.path.isfile(real) or _is_stream(output) or _is_report(real):
        return False
    formats = (format_of_file(output.absolute()), Recogniser().format_of(real))
    if any(format and format not in _PROSE for format in formats):
        return True
    if not os.path.getsize(real):
        return False
    if real.suffix == ".toml" or real.name == DEFAULT_BASELINE or re.search(_INSTALLED, str(real)):
        return True
    if real.parent in (real_path(config_dir()), real_path(data_dir())):
        return True
    for folder in (Path.cwd(), real.parent):
        with suppress(UsageError):  # The command itself reports faulty settings.
            settings = load_settings(folder, offline=True)
            if _is_input(real, [*settings.deny_lists, *filter(None, [settings.baseline])]):
                return True
    root = find_root(real.parent)
    near = [each for each in scanned if os.path.exists(each) and _shares_a_tree(each, root)]
    return bool(near) and real in take_inventory(near, Settings(root)).files


def _shares_a_tree(given: str, root: Path) -> bool:
    place = real_path(Path(given))
    is_stream = not (os.path.isdir(place) or os.path.isfile(place))
    return not is_stream and (place.is_relative_to(root) or root.is_relative_to(place))


def _is_report(real: Path) -> bool:
    """An earlier report may have a name that scans read, such as report.md."""
    if re.search(_REPORT_START, head_of(real)):
        return True
    with suppress(OSError), open(real, "rb") as file:
        file.seek(max(0, os.path.getsize(real) - 1000))
        return re.search(_REPORT_END, file.read()) is not None
    return False


def _is_open_as(path: Path, descriptor: int) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    return False


def _is_stream(output: Path) -> bool:
    """A pipe, a device, or a file that the shell has opened for us."""
    if os.path.exists(output) and not os.path.isfile(output):
        return True
    is_descriptor = os.path.abspath(output).startswith(("/dev/fd/", "/proc/"))
    return is_descriptor or _is_open_as(output, 1) or _is_open_as(output, 2)


def _can_replace(real: Path) -> bool:
    """A file that is mounted into a container, or lies in a read-only folder, cannot be."""
    is_writable = os.access(real, os.W_OK) or not os.path.lexists(real)
    return is_writable and os.access(real.parent, os.W_OK) and not os.path.ismount(real)


def _write_file(output: Path, write: Write) -> bool:
    text = io.StringIO(newline=os.linesep)
    write(text)
    data, is_stream = text.getvalue().encode(), _is_stream(output)
    if not is_stream and _can_replace(real_path(output)):
        write_atomically(output, data)
        return True
    try:
        with output.open("ab" if is_stream else "wb") as file:
            file.write(data)
    except OSError as error:
        raise UsageError(f"{output}: cannot be written: {error.strerror}") from None
    return True

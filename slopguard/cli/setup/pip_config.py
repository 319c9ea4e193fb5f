"""The line in pip's configuration that names the launcher: where it goes, and whether it counts."""

import locale
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from slopguard.cli.setup.checks import Check, State, line_end, read_text
from slopguard.core.errors import UsageError
from slopguard.core.programs import LAUNCHER, is_shim
from slopguard.store.disk import real_path
from slopguard.store.installer_config import (
    SET_ASIDE,
    parse_pip_file,
    pip_pythons,
    pip_pythons_in,
    pip_user_file,
)

SUBJECT = "python -m pip"

_HEADER = "[global]"
# `pip config set` writes the whole file again, so the line is known by its meaning.
_LINE = re.compile(
    rf"^[ \t]*(?:--)?python[ \t]*[=:].*[/\\]{re.escape(LAUNCHER)}[ \t]*(?:\r?\n|\Z)", re.M | re.I
)
_PYTHON_KEY = r"(?:--)?python[ \t]*[=:]"
_OWN_LINE = re.compile(rf"^([ \t]*)({_PYTHON_KEY})", re.M | re.I)
_LINE_SET_ASIDE = re.compile(rf"^([ \t]*){SET_ASIDE}({_PYTHON_KEY}.*\n?)", re.M | re.I)


def files() -> list[Path]:
    """cron and editors may not have the XDG variables that a shell has."""
    return list(dict.fromkeys([pip_user_file().absolute(), pip_user_file({})]))


def spelled(launcher: Path) -> str:
    """As `read_text` gives it. pip reads in the locale's encoding, which Windows sets by region."""
    data = os.fsencode(launcher)
    # The code page may lack letters of the user's name, and pip's UTF-8 mode would misread it.
    if sys.platform == "win32" and not data.isascii():
        from slopguard.core.windows import short_path

        path = os.path.join(short_path(str(launcher.parent)), launcher.name)
        data = path.encode(locale.getencoding(), "replace")
    return data.decode(errors="surrogateescape")


def has_line(text: str) -> bool:
    return bool(_LINE.search(text))


def is_in_force(text: str, launcher: Path, path: Path) -> bool:
    return next(pip_pythons_in(text.removeprefix("\ufeff"), path), None) == spelled(launcher)


def set_aside(text: str) -> str:
    """Renames the user's own `python`, since pip refuses a file that has a key twice."""
    return _OWN_LINE.sub(rf"\1{SET_ASIDE}\2", text)


def addition(text: str, launcher: Path, path: Path) -> tuple[int, str]:
    """Where to insert what, so that the line ends [global] and all else means the same."""
    if spelled(launcher).count("?") > str(launcher).count("?"):
        raise UsageError(
            f"{path}: its encoding, {locale.getencoding()}, cannot spell {launcher}; "
            "set SLOPGUARD_HOME to a folder with a plain name"
        )
    mark = len(text) - len(body := text.removeprefix("\ufeff"))
    sections, end = parse_pip_file(body, path), line_end(text)
    own = sections.get("global", [])
    line = f"python = {spelled(launcher)}{end}"
    if "global" not in sections:
        line = _HEADER + end + line
    rows = body.splitlines(keepends=True)
    for count in range(1, len(rows) + 1) if "global" in sections else [len(rows)]:
        before, after = "".join(rows[:count]), "".join(rows[count:])
        # A header that is indented further than the line would become part of its value.
        for indent in dict.fromkeys(["", *re.findall(r"(?m)^([ \t]+)\[", after)]):
            added = (end if before and not before.endswith(end[-1]) else "") + indent + line
            with suppress(UsageError):
                found = parse_pip_file(before + added + after, path)
                if found == {**sections, "global": [*own, ("python", spelled(launcher))]}:
                    return mark + len(before), added
    raise UsageError(f"{path}: add this line yourself, under {_HEADER}: python = {launcher}")


def without_line(text: str, added: str = "") -> str:
    """`added` is what `addition` gave. Its header stays if other settings have come to need it."""
    # With a line end in front, it was added to a last line that had none.
    if added.startswith(("\r", "\n")) and text.endswith(added):
        text = text.removesuffix(added)
    else:
        text = _LINE.sub("", text)
        if added.lstrip().startswith(_HEADER):
            text = re.sub(r"(?m)^\[global\]\s*(?=^\[|\Z)", "", text)
    # The user's own setting gets its name back, unless they have made a newer one.
    return _LINE_SET_ASIDE.sub("" if _OWN_LINE.search(text) else r"\1\2", text)


def check(launcher: Path, is_current: bool) -> Check:
    """Whether a pip that is started here hands over."""
    again = "run `slopguard shims install`"
    value, origin = next(pip_pythons(None, os.environ), ("", ""))
    if is_shim(value):
        if is_current or real_path(Path(value)) != real_path(launcher):
            return Check(State.OK, SUBJECT, f"pip hands over to slopguard, by {origin}")
        detail = f"{value} was written by another installation of slopguard"
        return Check(State.WARN, SUBJECT, detail, again)
    detail, fix = "pip does not hand over, so only a shim guards it", again
    if os.path.basename(value) == LAUNCHER:
        detail = f"every pip fails: {origin} names {value}, which is missing"
    elif has_line(read_text(files()[0]) or "") and Path(origin) not in files():
        if os.path.exists(os.environ.get("PIP_CONFIG_FILE", "")) and origin != "PIP_PYTHON":
            detail = f"PIP_CONFIG_FILE hides {files()[0]}, so pip does not hand over"
            fix = f"unset it, or set PIP_PYTHON={launcher}"
        else:
            detail = f"the `python` setting in {origin} overrides slopguard's"
            fix = f"move it to {files()[0]}, then {again}"
    return Check(State.FAULT, SUBJECT, detail, fix)

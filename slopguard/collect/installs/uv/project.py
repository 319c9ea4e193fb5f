"""The workspace or the script that a uv command works on."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slopguard.collect.installs.local import load_toml
from slopguard.collect.installs.uv.command import UvCommand
from slopguard.core.model import Name, normalise
from slopguard.store.disk import UnreadableError, read_regular_file

Document = dict[str, Any]
MANIFEST = "pyproject.toml"


@dataclass(frozen=True)
class Workspace:
    root: Path
    current: Path
    members: Mapping[Path, Document]
    """By folder, the root included."""

    @property
    def lock(self) -> Path:
        return self.root / "uv.lock"


@dataclass(frozen=True)
class Script:
    path: Path | None
    """None for one on standard input."""
    source: bytes
    block: bytes
    """Its PEP 723 comment lines; empty if it has none."""
    document: Document = field(default_factory=dict)

    @property
    def lock(self) -> Path | None:
        return self.path.with_name(self.path.name + ".lock") if self.path else None


def read_document(path: Path) -> Document:
    """Empty if it is absent or broken: uv says so itself, and does not obey it."""
    try:
        return load_toml(read_regular_file(path))
    except (OSError, UnreadableError, ValueError):
        return {}


def table(document: Any, *keys: str) -> Document:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def items(document: Document, key: str, kind: type = str) -> list[Any]:
    value = document.get(key)
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def name_of(document: Document) -> Name:
    return normalise(str(table(document, "project").get("name", "")))


def find_workspace(start: Path) -> Workspace | None:
    folders = [folder for folder in (start, *start.parents) if os.path.isfile(folder / MANIFEST)]
    if not folders:
        return None
    current = folders[0]
    for root in folders:
        document = read_document(root / MANIFEST)
        members = _members(root, table(document, "tool", "uv", "workspace"))
        if members and current in (root, *members):
            documents = {folder: read_document(folder / MANIFEST) for folder in members}
            return Workspace(root, current, {root: document} | documents)
    return Workspace(current, current, {current: read_document(current / MANIFEST)})


def _members(root: Path, settings: Document) -> list[Path]:
    from glob import glob

    def matching(key: str) -> set[Path]:
        patterns = items(settings, key)
        found = (path for each in patterns for path in glob(each, root_dir=root, recursive=True))
        return {Path(os.path.normpath(root / path)) for path in found}

    folders = matching("members") - matching("exclude")
    return sorted(folder for folder in folders if os.path.isfile(folder / MANIFEST))


def find_script(command: UvCommand) -> Script | None:
    """The Python file that is run or edited, if any."""
    program = command.parsed.program
    if command.subcommand != "run":
        named = command.values("script")
        return _script_at(command.path(named[-1])) if named else None
    if program is None or command.parsed.has("module"):
        return None
    if program.text == "-":
        return _script(None, command.standard_input)
    path = command.path(program.text)
    is_python = command.parsed.has("script", "gui-script") or path.suffix.lower() in (".py", ".pyw")
    return _script_at(path) if is_python and os.path.isfile(path) else None


def _script_at(path: Path) -> Script:
    try:
        return _script(path, path.read_bytes() if path.is_file() else b"")
    except OSError:
        return Script(path, b"", b"")


def _script(path: Path | None, source: bytes) -> Script:
    found = re.search(rb"(?:^|\r)(# /// script[\r\n]+(?:#[^\r\n]*+[\r\n]*+)*+)", source, re.M)
    lines = found[1].splitlines() if found else []
    closings = [number for number, line in enumerate(lines) if line == b"# ///"]
    if not closings:
        return Script(path, source, b"")
    lines = lines[: closings[-1] + 1]
    try:
        document = tomllib.loads(b"\n".join(line[2:] for line in lines[1:-1]).decode())
    except ValueError:
        document = {}
    return Script(path, source, b"\n".join([*lines, b""]), document)

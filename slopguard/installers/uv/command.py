"""One uv command: its options and settings, and the workspace or script that it works on."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Files
from slopguard.collect.resolver_options import UvSettingsFile, nearest_uv_settings, uv_root
from slopguard.core.errors import UsageError
from slopguard.core.versions import satisfies
from slopguard.installers.call import Call
from slopguard.installers.local_files import absolute
from slopguard.installers.projects import (
    MANIFEST,
    Document,
    folders_with,
    is_on,
    items,
    peek_document,
    table,
)
from slopguard.readers.shell.invocation import parse
from slopguard.store.disk import UnreadableError
from slopguard.store.installer_config import uv_files, uv_variable_sources

_VARIABLES = {"directory": "UV_WORKING_DIR"}
_ALIASES = {"tool update": "tool upgrade"}
_SUFFIXES = (".py", ".pyw")

_DISCOVERS_FROM_SCRIPT = ">=0.12"

_INDEX_OPTIONS = ("index", "default-index", "index-url", "extra-index-url", "find-links")
_INDEX_NAME = re.compile(r"\A[\w.-]+=")


class UvCommand:
    def __init__(self, call: Call) -> None:
        self.environ, self.files = call.environ, call.files
        self.parsed = parse(call.name, call.args)
        self.subcommand = _ALIASES.get(self.parsed.subcommand, self.parsed.subcommand)
        self.folder = call.path(self.value("directory"))
        self.call = call._replace(folder=self.folder)

    @cached_property
    def script(self) -> Script | None:
        """The Python file that is run or edited, if any."""
        program, files = self.parsed.program, self.files
        if self.subcommand != "run":
            named = self.values("script")
            return _script_at(files, self.path(named[-1])) if named else None
        if program is None or self.parsed.has("module"):
            return None
        if program.text == "-":
            return _script(None, self.call.stdin() or b"")
        path = self.path(program.text)
        is_python = self.parsed.has("script", "gui-script") or path.suffix.lower() in _SUFFIXES
        return _script_at(files, path) if is_python and files.is_file(path) else None

    @cached_property
    def start(self) -> Path:
        """Where uv starts to look for a project."""
        if built := self.operands("build"):
            return self.path(built[0])
        if project := self.value("project"):
            path = self.path(project)
            return path.parent if path.name == MANIFEST else path
        folder = self.script.path.parent if self.script and self.script.path else self.folder
        if folder != self.folder and self.subcommand == "run" and _looks_beside_script(self):
            return folder
        return self.folder

    @cached_property
    def workspace(self) -> Workspace | None:
        is_standalone = (
            self.subcommand.startswith(("pip ", "tool ", "venv"))
            or self.is_on("no-project")
            or self.values("script")
            or (self.script and self.script.block)
        )
        return None if is_standalone else _find_workspace(self.files, self.start)

    @cached_property
    def configuration(self) -> UvConfiguration:
        return UvConfiguration(self)

    def values(self, *names: str) -> list[str]:
        return self.parsed.texts(*names)

    def value(self, name: str) -> str:
        return self.parsed.last(name, self._variable(name))

    def operands(self, *subcommands: str) -> list[str]:
        """Empty for any other subcommand."""
        words = self.parsed.operands if self.subcommand in subcommands else ()
        return [word.text for word in words]

    def is_on(self, *names: str) -> bool:
        return self.parsed.has(*names) or any(
            is_on(self._variable(name)) and not self.parsed.has(f"no-{name}") for name in names
        )

    def path(self, written: str) -> Path:
        return self.call.path(written)

    def environment_of(self, workspace: Workspace) -> Path:
        return workspace.root / (self.value("project-environment") or ".venv")

    def _variable(self, name: str) -> str:
        return self.environ.get(_VARIABLES.get(name, "UV_" + name.upper().replace("-", "_")), "")


class Workspace(NamedTuple):
    root: Path
    current: Path
    members: Mapping[Path, Document]
    """By folder, the root included."""

    @property
    def lock(self) -> Path:
        return self.root / "uv.lock"

    @property
    def is_managed(self) -> bool:
        return table(self.members[self.root], "tool", "uv").get("managed") is not False


class Script(NamedTuple):
    path: Path | None
    """None for one on standard input."""
    block: bytes = b""
    """Its PEP 723 comment lines; empty if it has none."""
    document: Document = {}  # noqa: RUF012
    source: bytes = b""

    @property
    def lock(self) -> Path | None:
        return self.path.with_name(self.path.name + ".lock") if self.path else None


def _find_workspace(files: Files, start: Path) -> Workspace | None:
    folders, read = folders_with(files, MANIFEST, start), partial(peek_document, files)
    if (root := uv_root(folders, files, read)) is None:
        return None
    members = _members(files, root, table(read(root / MANIFEST), "tool", "uv", "workspace"))
    return Workspace(root, folders[0], {each: read(each / MANIFEST) for each in (root, *members)})


def _members(files: Files, root: Path, settings: Document) -> list[Path]:
    def matching(key: str) -> set[Path]:
        patterns = (os.path.join(each, MANIFEST) for each in items(settings, key))
        return {path.parent for pattern in patterns for path in files.glob(root, pattern)}

    return sorted(matching("members") - matching("exclude"))


def _looks_beside_script(command: UvCommand) -> bool:
    features = [*command.values("preview-features"), command.environ.get("UV_PREVIEW_FEATURES", "")]
    if command.is_on("preview") or "target-workspace-discovery" in " ".join(features):
        return True
    # A uv that cannot be asked is taken to be a current one.
    version = re.search(r"(?<!\d)\d++\.\d+", command.call.ask("--version"))
    return version is None or satisfies(version[0], _DISCOVERS_FROM_SCRIPT)


def _script_at(files: Files, path: Path) -> Script:
    try:
        return _script(path, files.data(path))
    except UnreadableError:
        return Script(path)


def _script(path: Path | None, source: bytes) -> Script:
    """The gate hands the block to uv by itself, so its bytes are needed as well as its meaning."""
    found = re.search(rb"(?:^|\r)(# /// script[\r\n]+(?:#[^\r\n]*+[\r\n]*+)*+)", source, re.M)
    lines = found[1].splitlines() if found else []
    closings = [number for number, line in enumerate(lines) if line == b"# ///"]
    if not closings:
        return Script(path)
    lines = lines[: closings[-1] + 1]
    try:
        document = tomllib.loads(b"\n".join(line[2:] for line in lines[1:-1]).decode())
    except (ValueError, RecursionError):
        document = {}
    return Script(path, b"\n".join([*lines, b""]), document, source)


class UvConfiguration:
    def __init__(self, command: UvCommand) -> None:
        self._command = command
        self.layers = _layers(command)
        if script := command.script:
            path = script.path or command.folder / "<stdin>"
            self.layers.insert(0, UvSettingsFile(path, table(script.document, "tool", "uv")))
        if command.subcommand.startswith("pip "):
            self.layers += [UvSettingsFile(path, table(each, "pip")) for path, each in self.layers]

    def setting_file(self, key: str) -> Path | None:
        """The strongest file that gives this setting, unless it turns it off."""
        layer = next((layer for layer in self.layers if key in layer.settings), None)
        return layer.path if layer and layer.settings[key] else None

    def listed(self, key: str) -> list[str]:
        return [item for layer in self.layers for item in items(layer.settings, key)]

    def insecure_hosts(self) -> list[str]:
        return [
            *self._command.values("allow-insecure-host"),
            *self._command.environ.get("UV_INSECURE_HOST", "").split(),
            *self.listed("allow-insecure-host"),
            *self.listed("trusted-host"),
        ]

    def indexes(self) -> list[str]:
        """Index and find-links addresses; local ones are absolute."""
        given = [_INDEX_NAME.sub("", each) for each in self._command.values(*_INDEX_OPTIONS)]
        # uv cuts these options at spaces or commas, as it does their variables.
        given += [
            part
            for each in given
            for part in re.split(r"[ ,]+", each)
            if part != each and ("://" in part or (part and self._command.path(part).exists()))
        ]
        given += [source.address for source in uv_variable_sources(self._command.environ)]
        found = [absolute(address, self._command.folder) for address in given]
        return found + [address for layer in self.layers for address in indexes_of(layer)]


def indexes_of(layer: UvSettingsFile) -> list[str]:
    """An explicit index serves only the requirements that name it, unless it is on the disk."""
    settings = layer.settings
    addresses = [
        index.get("url")
        for index in items(settings, "index", dict)
        if not (index.get("explicit") and str(index.get("url")).startswith("http"))
    ]
    addresses += [settings.get("index-url"), *items(settings, "extra-index-url")]
    addresses += items(settings, "find-links")
    return [absolute(each, layer.path.parent) for each in addresses if isinstance(each, str)]


def found_layers(
    files: Files, start: Path | None, environ: Mapping[str, str]
) -> list[UvSettingsFile]:
    """Those that uv finds for itself, strongest first. Without `start`, no project's."""
    folders = [start, *start.parents] if start else []
    nearest = nearest_uv_settings(folders, files, partial(peek_document, files))
    layers = [UvSettingsFile(path, peek_document(files, path)) for path in uv_files(environ)]
    return [nearest, *layers] if nearest else layers


def refuse_proxies(layers: Iterable[UvSettingsFile]) -> None:
    for path, settings in layers:
        for key in sorted(settings.keys() & {"https-proxy", "http-proxy"}):
            raise UsageError(
                f"{path} sets {key}, which would take uv round the guard: remove it there "
                f"and set the variable {key.upper().replace('-', '_')}, which is honoured"
            )


def _layers(command: UvCommand) -> list[UvSettingsFile]:
    if chosen := command.value("config-file"):
        path = command.path(chosen)
        return [UvSettingsFile(path, peek_document(command.files, path))]
    if command.is_on("no-config"):
        return []
    is_tool = command.subcommand.startswith("tool ")
    return found_layers(command.files, None if is_tool else command.start, command.environ)

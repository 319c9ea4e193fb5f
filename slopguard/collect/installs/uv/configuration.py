"""uv's settings for one command: its files, its variables and its flags."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.installs.local import local_path
from slopguard.collect.installs.uv.command import UvCommand
from slopguard.collect.installs.uv.project import (
    MANIFEST,
    Document,
    Script,
    find_workspace,
    items,
    read_document,
    table,
)
from slopguard.core.errors import UsageError
from slopguard.store.installer_config import uv_files, uv_variable_sources

_INDEX_OPTIONS = ("index", "default-index", "index-url", "extra-index-url", "find-links")
_INDEX_NAME = re.compile(r"\A[\w.-]+=")


class Layer(NamedTuple):
    path: Path
    settings: Document


class UvConfiguration:
    def __init__(self, command: UvCommand, start: Path, script: Script | None) -> None:
        self._command = command
        self.layers = list(_files(command, start))
        if script:
            path = script.path or command.folder / "<stdin>"
            self.layers.insert(0, Layer(path, table(script.document, "tool", "uv")))
        if command.subcommand.startswith("pip "):
            self.layers += [Layer(path, table(each, "pip")) for path, each in self.layers]

    def setting_file(self, key: str) -> Path | None:
        """The strongest file that gives this setting, unless it turns it off."""
        layer = next((layer for layer in self.layers if key in layer.settings), None)
        return layer.path if layer and layer.settings[key] else None

    def listed(self, key: str) -> list[str]:
        return [item for layer in self.layers for item in items(layer.settings, key)]

    def refuse_unguardable(self) -> None:
        _refuse_proxies(self.layers)
        if self._command.parsed.has("cache-dir"):
            raise UsageError(
                "uv would install from --cache-dir unchecked: remove the option, or set "
                "UV_CACHE_DIR instead, and the guarded cache is kept inside that folder"
            )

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
        given += [source.address for source in uv_variable_sources()]
        found = [absolute(address, self._command.folder) for address in given]
        return found + [address for layer in self.layers for address in indexes_of(layer)]


def refuse_proxy_settings(start: Path) -> None:
    """For an installer that drives uv from this folder."""
    layers = [Layer(path, read_document(path)) for path in uv_files()]
    _refuse_proxies([*filter(None, [_nearest(start)]), *layers])


def _refuse_proxies(layers: list[Layer]) -> None:
    for path, settings in layers:
        for key in sorted(settings.keys() & {"https-proxy", "http-proxy"}):
            raise UsageError(
                f"{path} sets {key}, which would take uv round the guard: remove it there "
                f"and set the variable {key.upper().replace('-', '_')}, which is honoured"
            )


def indexes_of(layer: Layer) -> list[str]:
    settings = layer.settings
    addresses = [index.get("url") for index in items(settings, "index", dict)]
    addresses += [settings.get("index-url"), *items(settings, "extra-index-url")]
    addresses += items(settings, "find-links")
    return [absolute(each, layer.path.parent) for each in addresses if isinstance(each, str)]


def absolute(address: str, folder: Path) -> str:
    path = local_path(address.replace("${PROJECT_ROOT}", str(folder)))
    return address if path is None else str(folder / path)


def _files(command: UvCommand, start: Path) -> Iterator[Layer]:
    """Strongest first."""
    if chosen := command.value("config-file"):
        yield Layer(command.path(chosen), read_document(command.path(chosen)))
    elif not command.is_on("no-config"):
        if not command.subcommand.startswith("tool ") and (nearest := _nearest(start)):
            yield nearest
        yield from (Layer(path, read_document(path)) for path in uv_files())


def _nearest(start: Path) -> Layer | None:
    workspace = find_workspace(start)
    root = workspace.root if workspace else start
    for folder in (root, *root.parents):
        if (folder / "uv.toml").is_file():
            return Layer(folder / "uv.toml", read_document(folder / "uv.toml"))
        if "uv" in (tools := table(read_document(folder / MANIFEST), "tool")):
            return Layer(folder / MANIFEST, table(tools, "uv"))
    return None

"""What Rye and Pixi install from a project. The gate cannot run them, so only the hook asks."""

from collections.abc import Mapping
from pathlib import Path

from slopguard.core.installers import INSTALLERS
from slopguard.installers.arguments import add_install
from slopguard.installers.call import Call
from slopguard.installers.collector import Collector
from slopguard.installers.projects import MANIFEST, named_in, peek_document, table
from slopguard.readers.shell.invocation import Invocation, parse

_PIXI_MANIFEST = "pixi.toml"
_RYE_LOCKS = dict.fromkeys(("requirements.lock", "requirements-dev.lock"), "requirements")
_PIXI_LOCKS = {"pixi.lock": "pixi-lock"}


def collect(call: Call, collector: Collector) -> None:
    command = parse(call.name, call.args)
    add_install(collector, call.args)
    whole_project = command.subcommand in INSTALLERS[call.name].whole_project
    if not (whole_project or command.subcommand == "add"):  # `add` installs the rest too.
        return
    if manifest := _find_manifest(call, command):
        collector.removed = named_in(command.operands) if command.subcommand == "add" else set()
        _add_project(collector, manifest, _RYE_LOCKS if call.name == "rye" else _PIXI_LOCKS)
    elif whole_project:
        collector.mark_incomplete()


def _find_manifest(call: Call, command: Invocation) -> Path | None:
    given = command.last("pyproject") or command.last("manifest-path")
    if given and call.files.is_file(call.path(given)):
        return call.path(given)
    for folder in [call.path(given)] if given else [call.folder, *call.folder.parents]:
        if call.name == "pixi" and call.files.is_file(folder / _PIXI_MANIFEST):
            return folder / _PIXI_MANIFEST
        # Pixi passes over a pyproject.toml that has no table of its own.
        document = peek_document(call.files, folder / MANIFEST)
        if table(document, "tool", "pixi") if call.name == "pixi" else document:
            return folder / MANIFEST
    return None


def _add_project(collector: Collector, manifest: Path, locks: Mapping[str, str]) -> None:
    root = collector.request.project = manifest.parent
    formats = {manifest.name: "pixi" if manifest.name == _PIXI_MANIFEST else "pyproject", **locks}
    for name, format in formats.items():
        if not collector.call.files.is_file(root / name):
            continue
        reading = collector.read(root / name, format)
        collector.request.inventory.own.update(reading.own_projects)
        kept = (each for each in reading.mentions if each.name not in collector.removed)
        collector.add(kept, certain=False)
        collector.add_problems(reading.problems, certain=False)
        collector.add_paths(reading.local_paths, root, certain=False)

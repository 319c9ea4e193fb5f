"""What a uv command installs."""

import os
from contextlib import suppress
from pathlib import Path

from slopguard.collect.resolver_options import UvSettingsFile
from slopguard.core.installers import INSTALLERS
from slopguard.core.model import normalise
from slopguard.installers import arguments
from slopguard.installers.call import Call
from slopguard.installers.collector import BUILD_FILES, Collector
from slopguard.installers.environments import Installed, environment_of, likely_environments
from slopguard.installers.projects import MANIFEST, extras_of, items, names_in, peek_document, table
from slopguard.installers.uv.command import UvCommand, indexes_of
from slopguard.installers.uv.syncing import Sync
from slopguard.readers import formats
from slopguard.readers.manifests.requirements import read_arguments
from slopguard.store.disk import UnreadableError, find_root

_CONSTRAINT_VARIABLES = ("UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "UV_OVERRIDE")
_CHANGES_REQUIREMENTS = ("override-dependencies", "dependency-metadata")


def collect(call: Call, collector: Collector) -> None:
    command = UvCommand(call)
    script, workspace = command.script, command.workspace
    collector.call = command.call
    collector.request.project = workspace.current if workspace else command.start
    collector.indexes += command.configuration.indexes()
    collector.left_out = names_in(_left_out(command))
    collector.removed = names_in(command.operands("remove"))
    collector.with_dependencies = not command.parsed.has("no-deps")
    collector.with_build_requirements = not command.parsed.has("no-build-isolation")
    if command.subcommand == "pip install":
        collector.installed = _kept_by_pip_install(command)

    _add_arguments(command, collector)
    _add_files(command, collector)
    is_named = collector.has_requirements
    sync = Sync(command, collector)
    if script and script.block:
        sync.add_script(script)
    elif workspace:
        sync.add_workspace(workspace)
    elif command.subcommand in INSTALLERS["uv"].whole_project:
        collector.mark_incomplete()
    if command.subcommand == "tool upgrade":
        _add_receipts(command, collector)
    _add_settings(collector, command.configuration.layers, with_paths=is_named or sync.may_lock)
    for_here = command.subcommand.startswith(("pip ", "tool "))
    universal = not for_here or command.parsed.has("universal", "python-platform")
    collector.request.local_files.universal = universal
    if not workspace or collector.has_requirements or sync.resolves:
        collector.add_local_files(foreseen=_is_foreseen(command, collector))
    else:
        collector.list_local_files()


def _is_foreseen(command: UvCommand, collector: Collector) -> bool:
    """Whether uv follows only the requirements that the releases state, and that we can read."""
    if command.value("overrides") or command.value("override"):
        return False
    documents = [peek_document(command.files, each / MANIFEST) for each in collector.projects]
    tables = [table(each, "tool", "uv") for each in documents]
    tables += (layer.settings for layer in command.configuration.layers)
    if any(key in each for each in tables for key in _CHANGES_REQUIREMENTS):
        return False
    if command.subcommand != "pip install":
        return command.subcommand not in ("tool upgrade", "venv", "build")
    # It takes the requirements of what is installed from their records.
    places = command.values("target", "prefix")
    if places:
        held = Installed(map(command.path, places), map(command.path, places))
    else:
        held = _environment_of_pip(command)
    if not collector.installed.projects:
        collector.add_records(held)
    return bool(places) or not command.is_on("system")


def _add_arguments(command: UvCommand, collector: Collector) -> None:
    install = arguments.read_install(collector, command.call.args)
    named = arguments.texts_of(install.requirements)
    editables = arguments.texts_of(install.editables)
    if command.subcommand == "tool upgrade":
        # Names of installed tools, which need not come from an index.
        collector.add(read_arguments(named, kind="command").mentions, certain=False)
        return
    if command.subcommand == "tool install" and command.parsed.has("editable"):
        editables += [text for text in named if text in command.operands("tool install")]
        named = [text for text in named if text not in editables]
    collector.add_arguments(named, editables)
    collector.locate_arguments(command.parsed.operands)
    for path in map(command.path, command.operands("build")):
        collector.add_archive(path)


def _add_files(command: UvCommand, collector: Collector) -> None:
    files = command.values("requirements", "with-requirements")
    files += command.operands("pip sync", "pip compile")
    for file in files:
        if file == "-":
            _add_standard_input(command, collector)
        elif os.path.basename(file) in BUILD_FILES and "://" not in file:
            _add_project_file(command, collector, command.path(file))
        elif file.endswith(".py"):
            arguments.add_script(collector, file)
        else:
            arguments.add_files(collector, [file])
    constraints = command.values("constraints", "build-constraints", "overrides")
    for variable in _CONSTRAINT_VARIABLES:
        constraints += command.environ.get(variable, "").split()
    # Standard input is left for uv to read, like any other pipe.
    if "-" in constraints:
        collector.request.unread.append("-")
    arguments.add_files(collector, [each for each in constraints if each != "-"], constraint=True)
    if command.subcommand.startswith("pip "):
        for group in command.values("group"):
            arguments.add_group(collector, group, os.path.join(command.value("project"), MANIFEST))


def _add_project_file(command: UvCommand, collector: Collector, path: Path) -> None:
    if not command.files.is_file(path):
        collector.mark_incomplete()
    extras = [extra for value in command.values("extra") for extra in value.split(",")]
    if command.parsed.has("all-extras"):
        extras += extras_of(peek_document(command.files, path))
    collector.add_project(path.parent, extras, certain=True)


def _add_standard_input(command: UvCommand, collector: Collector) -> None:
    data = command.call.stdin()
    if data is None:
        collector.mark_incomplete()
        return
    environ = collector.readings.environ
    reading = formats.read("<stdin>", data, format="requirements", environ=environ)
    arguments.add_requirements(collector, reading, data)


def _left_out(command: UvCommand) -> list[str]:
    lines = command.configuration.listed("exclude-dependencies")
    lines += command.values("no-install-package") + command.operands("remove")
    for file in command.values("excludes") + command.value("exclude").split():
        with suppress(UnreadableError):
            lines += command.files.data(command.path(file)).decode(errors="replace").splitlines()
    return lines


def _kept_by_pip_install(command: UvCommand) -> Installed:
    replaces = ("upgrade", "upgrade-package", "reinstall", "reinstall-package")
    if command.parsed.has(*replaces, "target", "prefix") or command.is_on("system"):
        return Installed()
    return _environment_of_pip(command)


def _environment_of_pip(command: UvCommand) -> Installed:
    python = command.value("python")
    if python and os.path.exists(command.path(python)):
        return Installed([environment_of(command.path(python))])
    likely = likely_environments(command.folder, find_root(command.folder), command.environ)
    return Installed(list(likely)[:1])


def _add_settings(collector: Collector, layers: list[UvSettingsFile], *, with_paths: bool) -> None:
    """The indexes and the paths in uv's settings, and in those of every local project."""
    for layer in layers if with_paths else ():
        _add_paths(collector, layer)
    done = set()
    for folder in collector.projects:  # The list grows meanwhile.
        if folder not in done:
            done.add(folder)
            settings = table(peek_document(collector.call.files, folder / MANIFEST), "tool", "uv")
            only_indexes = {"index": settings.get("index")}
            collector.indexes += indexes_of(UvSettingsFile(folder / MANIFEST, only_indexes))
            if with_paths:
                _add_paths(collector, UvSettingsFile(folder / MANIFEST, settings))


def _add_paths(collector: Collector, layer: UvSettingsFile) -> None:
    """The readers leave these out, since they declare nothing. But no proxy would see them."""
    settings = layer.settings
    kinds = ("constraint", "override", "build-constraint")
    requirements = [text for kind in kinds for text in items(settings, f"{kind}-dependencies")]
    extra = table(settings, "extra-build-dependencies")
    requirements += [text for name in extra for text in items(extra, name)]
    paths = list(read_arguments(requirements).local_paths)
    sources = table(settings, "sources")
    for name in sources:
        for source in (table(sources, name), *items(sources, name, dict)):
            if "path" in source:
                paths.append(str(source["path"]))
    collector.add_paths(paths, layer.path.parent, certain=False)


def _add_receipts(command: UvCommand, collector: Collector) -> None:
    """An upgrade uses the files and find-links that the tool was installed with."""
    tools = command.call.ask("tool", "dir")
    names = names_in(command.operands("tool upgrade"))
    for receipt in command.files.glob(Path(tools), "*/uv-receipt.toml") if tools else ():
        if names and normalise(receipt.parent.name) not in names:
            continue
        tool = table(peek_document(command.files, receipt), "tool")
        collector.indexes += indexes_of(UvSettingsFile(receipt, table(tool, "options")))
        for requirement in items(tool, "requirements", dict):
            keys = requirement.keys() & {"path", "directory", "editable"}
            paths = [str(requirement[key]) for key in keys]
            collector.add_paths(paths, receipt.parent, certain=False)

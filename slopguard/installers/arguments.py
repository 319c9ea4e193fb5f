"""What a command installs, for the gate and the agent hook, and the steps that installers share."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from slopguard.collect.includes import Inclusion
from slopguard.core.installers import PROGRAMS
from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    BUILD_GROUP,
    Include,
    Level,
    Location,
    Name,
    Problem,
    Reading,
    Requirement,
    requirements_among,
)
from slopguard.core.versions import is_archive, satisfies
from slopguard.index.graph import Graph
from slopguard.installers import collector_of, projects
from slopguard.installers.call import Call
from slopguard.installers.collector import BUILD_FILES, Collector, add_pylock
from slopguard.installers.local_files import absolute, metadata_of
from slopguard.installers.plan import InstallRequest
from slopguard.installers.projects import MANIFEST, Document, peek_document
from slopguard.readers import formats
from slopguard.readers.decoding import Undecodable
from slopguard.readers.manifests.metadata import MUST_BE_BUILT, Need
from slopguard.readers.manifests.requirements import logical_lines, read_arguments
from slopguard.readers.shell import invocation
from slopguard.readers.shell.installs import Install, parse_argv, resolver_options
from slopguard.readers.shell.invocation import parse_any
from slopguard.readers.shell.lexer import Token
from slopguard.readers.source import Source
from slopguard.store.disk import find_root, real_path

_COMMAND_LINE = Location("<command line>", 0, 1, "command")


def requested(call: Call) -> InstallRequest:
    """Raises UsageError if the installer's settings cannot be read."""
    collector = Collector(call)
    if collect := collector_of(call.name):
        collect(call, collector)
    else:
        add_install(collector, call.args)
    return collector.finish()


def with_sets_to_resolve(inventory: Inventory, call: Call, request: InstallRequest) -> Inventory:
    """For a caller with no proxy behind it: what the installer resolves, and on which terms."""
    # The gate sees each file that is fetched, and need not load this.
    from slopguard.collect.requirement_sets import Folder, for_build, releases_of

    command = parse_any(call.name, call.args)
    if command is None or command.has("no-index"):
        return inventory
    given = [*resolver_options(PROGRAMS[call.name].name, command, {}), *request.options]
    if command.has("upgrade-package") or command.subcommand == "update":
        given.append("stale-lock=")  # What is upgraded may lie below a release that stays locked.
    start = real_path(request.project or call.folder)
    folder = Folder(start, find_root(start), call.files, call.environ)
    asked = requirements_among(inventory.mentions)
    for script in {each.location.path for each in asked if each.location.path.endswith(".py")}:
        given[:0] = folder.settings.of_script(folder.text_of(Path(script).absolute()))
    archives = [e for e in asked if not e.location.line and is_archive(e.location.path)]
    wheels = [each for each in archives if each.location.path.endswith(".whl")]
    needs: list[Requirement] = []
    problems: list[Problem] = []
    if archives and not command.has("no-deps"):
        python = next(folder.sets([], given, is_one_install=True)).python.version
        needs, problems = _required_by(archives, request, python)
    needs = [each for each in needs if each.name not in {*_names(wheels), *inventory.own}]
    pins = [each for each in asked if each.location.kind == "lock"]
    roots = [each for each in asked if each.location.kind != "lock" and each not in wheels]
    asked += (each for each in needs if each.name not in _names(roots))
    roots += needs
    # A new extra of a project that is installed already brings in more.
    roots += (each for each in request.written if each.extras and each.name not in _names(asked))
    upgraded = _names(roots) if command.has("upgrade") else set()
    installed = tuple(each for each in request.installed if each[0] not in upgraded)
    build = [each for each in roots if each.group == BUILD_GROUP]
    lines = [each for each in (*roots, *request.constraints) if each.group != BUILD_GROUP]
    # What it only may install need not agree with the rest.
    is_certain = len(request.certain.mentions) == len(request.inventory.mentions)
    locked = releases_of([*request.pins, *pins])
    sets = [
        each._replace(locked=locked, installed=installed, is_all_new=True)
        for each in folder.sets(lines, given, is_one_install=is_certain)
    ]
    sets += map(for_build, folder.sets(build, given, is_one_install=True)) if build else ()
    problems = [*inventory.problems, *problems]
    return replace(inventory, mentions=[*asked], problems=problems, to_resolve=sets)


def _required_by(
    archives: Sequence[Requirement], request: InstallRequest, python: str
) -> tuple[list[Requirement], list[Problem]]:
    """What local archives need that is not installed, and a problem for each that does not tell."""
    read = {e: found for e in archives if (found := metadata_of(Path(e.location.path)))}
    graph = Graph[Requirement](lambda _: read, python)
    installed = dict(request.installed)
    required: list[Requirement] = []
    problems = []
    for archive in archives:
        at = archive.location
        extras = [e for each in request.written if each.name == archive.name for e in each.extras]
        needs, doubt = graph.requires(archive, extras)
        if doubt and at.path.endswith(".whl"):  # An installer may still make sense of it.
            problems.append(Problem(at.path, 0, f"the wheel {doubt}"))
        elif doubt:
            message = f"the file {MUST_BE_BUILT}"
            problems.append(Problem(at.path, 0, message, Level.WARN, rule="unresolved"))
        required += (
            Requirement(e.name, at, e.specifier, e.url, extras=e.extras, chain=e.chain)
            for e in needs
            if e.extras or e.url or not _is_met(e, installed)
        )
    return required, problems


def _is_met(need: Need, installed: Mapping[Name, str]) -> bool:
    return need.name in installed and satisfies(installed[need.name], need.specifier)


def read_install(collector: Collector, args: Sequence[str]) -> Install:
    """The arguments by their roles. Also notes the indexes, and the words that cannot be read."""
    call = collector.call
    install = parse_argv([call.name, *args]) or Install(call.name, "", Token.at(call.name))
    indexes = texts_of(install.indexes)
    collector.without_index = install.no_index and not any("://" in each for each in indexes)
    for word in texts_of(install.unknown):
        path = call.path(word)
        if not (os.path.isfile(path) and collector.add_archive(path)) and word != "-":
            collector.mark_incomplete()
    _add_doubtful(collector, install, args)
    return install


def add_install(collector: Collector, args: Sequence[str]) -> Install:
    install = read_install(collector, args)
    folder = collector.call.folder
    collector.indexes += [absolute(each, folder) for each in texts_of(install.indexes)]
    collector.add_arguments(texts_of(install.requirements), texts_of(install.editables))
    add_files(collector, texts_of(install.requirement_files))
    add_files(collector, texts_of(install.constraint_files), constraint=True)
    return install


def _add_doubtful(collector: Collector, install: Install, args: Sequence[str]) -> None:
    """Words after unknown options. None is certain: it may be the option's value."""
    call = collector.call
    names = [each for each in texts_of(install.doubtful) if not os.path.isfile(call.path(each))]
    named = read_arguments(names, kind="command")
    doubt = not install.needs_doubtful
    collector.add((replace(each, may_be_value=doubt) for each in named.mentions), certain=False)
    collector.add_problems((p for p in named.problems if p.rule == "foreign-source"), certain=True)
    files = map(call.path, texts_of(install.doubtful_files))
    if not (install.requirements or all(map(call.files.is_file, files))):
        collector.mark_incomplete()
    command = parse_any(call.name, args)
    following = [word.text for word in command.doubtful] if command else []
    for text in dict.fromkeys([*texts_of(install.doubtful + install.doubtful_files), *following]):
        path = call.path(text.partition("[")[0])
        if any(call.files.is_file(path / name) for name in BUILD_FILES):
            if text in names:
                collector.add_paths([str(path)], call.folder, certain=False)
        elif os.path.isdir(path):
            collector.doubtful_folders.append(str(path))
        elif not call.files.is_file(path) or collector.add_archive(path):
            continue
        elif text.endswith(".py"):
            collector.add(collector.read(path, "python").mentions, certain=False)
        elif text in texts_of(install.doubtful_files):
            reading = collector.read(path, "requirements")
            collector.add(reading.mentions, certain=False)
            collector.add_paths(reading.local_paths, call.folder, certain=False)
            collector.indexes += [absolute(each, call.folder) for each in reading.indexes]


def texts_of(tokens: Iterable[Token]) -> list[str]:
    return [token.text for token in tokens]


def add_files(collector: Collector, targets: Iterable[str], *, constraint: bool = False) -> None:
    includes = []
    for path in filter(None, map(collector.path_of_file, targets)):
        if formats.format_of(path.name) == "pylock" and collector.call.files.is_file(path):
            add_pylock(collector, path)
        else:
            includes.append(Include(str(path), _COMMAND_LINE, constraint))
    add_requirements(collector, Reading(includes=tuple(includes)))


def add_requirements(collector: Collector, reading: Reading, data: bytes = b"") -> None:
    """`reading` is of the `data` of a requirements file. Its includes are followed."""
    folder = collector.call.folder
    inclusion = Inclusion(collector.readings)
    merged = inclusion.follow(reading, folder)
    for each in merged.mentions:
        found = collector.installed.get(each.name)
        # A sibling that was installed from its folder need not be on any index.
        is_sibling = each.declares and found and found.address
        add = collector.add_unless_installed if is_sibling else collector.add
        add([replace(each, indexes=())], certain=True)
    collector.add_problems(merged.problems, certain=True)
    collector.request.options += merged.options
    _add_options(collector, reading, data, folder)
    for path in sorted(inclusion.reached):
        data = collector.call.files.data(path)
        _add_options(collector, collector.readings.read(path, "requirements"), data, path.parent)


def _add_options(collector: Collector, reading: Reading, data: bytes, home: Path) -> None:
    """A file's indexes, trusted hosts and paths. Even a constraint may point at a local archive."""
    folder = collector.call.folder
    for index in reading.indexes:
        collector.without_index &= "://" not in index
        # pip looks for find-links beside the file first.
        is_beside = "://" not in index and os.path.exists(home / index)
        collector.indexes.append(absolute(index, home if is_beside else folder))
    try:
        text = formats.decode(data, "requirements") if data else ""
    except Undecodable:  # The reading says so.
        return
    lines = [line.text for line in logical_lines(Source("", text), collector.readings.environ)]
    collector.add_paths(reading.local_paths, folder, certain=True, texts=lines)
    for line in lines:
        if line.startswith("-") and (options := invocation.parse_pip(["install", *line.split()])):
            hosts = options.texts("trusted-host")
            collector.request.trusted_hosts += [each.strip("\"'") for each in hosts]


def add_group(collector: Collector, option: str, default: str = MANIFEST) -> None:
    """The value of `--group`: a name, or `path:name`."""
    written, _, group = option.rpartition(":")
    path = collector.path_of_file(written or default)
    if path is None:
        return
    document = peek_document(collector.call.files, path)
    names = projects.names_in(projects.group_requirements(document, [group]))
    reading = collector.read(path, "pyproject")
    collector.add((each for each in reading.mentions if each.name in names), certain=True)
    collector.add_problems(reading.problems, certain=not document)
    collector.add_paths(reading.local_paths, path.parent, certain=False)
    if not names:
        collector.mark_incomplete()


def add_script(collector: Collector, written: str) -> None:
    """A Python file's inline metadata."""
    path = collector.path_of_file(written)
    if path is None:
        return
    reading = collector.read(path, "python")
    collector.add(reading.mentions, certain=True)
    collector.add_problems(reading.problems, certain=not collector.call.files.is_file(path))
    collector.add_paths(reading.local_paths, path.parent, certain=True)


def _names(requirements: Iterable[Requirement]) -> set[Name]:
    return {each.name for each in requirements}


def chosen_sources(collector: Collector, sources: list[Document], install: Install) -> list[str]:
    """The addresses that the command searches for the names in its arguments."""
    by_name = {str(source.get("name")).lower(): source for source in sources}
    asked = {token.text.lower() for token in install.sources}
    if asked - by_name.keys() - {"pypi"}:
        collector.mark_incomplete()
    if asked:
        chosen = [source for name, source in by_name.items() if name in asked]
    else:
        chosen = [source for source in sources if source.get("priority") != "explicit"]
    return [str(source["url"]) for source in chosen if "url" in source]


def add_manifest(
    collector: Collector,
    path: Path,
    *,
    certain: Collection[Name] | None,
    without: Collection[Name],
) -> None:
    """The manifest's requirements. None for `certain` is all but those of the build."""
    if not collector.call.files.is_file(path):
        return
    reading = collector.read(path, "pyproject")
    builds_with = projects.build_needs(peek_document(collector.call.files, path))
    collector.request.inventory.own.update(reading.own_projects)
    collector.add_problems(reading.problems, certain=True)
    for each in reading.mentions:
        if each.name not in without:
            is_certain = each.name not in builds_with if certain is None else each.name in certain
            collector.add([each], certain=is_certain)
    collector.removed.update(without)
    collector.add_paths(reading.local_paths, path.parent, certain=False)

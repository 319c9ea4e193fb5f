"""What a uv command asks for. All that it might fetch besides is left to the proxy."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path

from slopguard.collect.installs import local
from slopguard.collect.installs.pip import Wants as PipWants
from slopguard.collect.installs.uv import selection
from slopguard.collect.installs.uv.command import UvCommand
from slopguard.collect.installs.uv.configuration import Layer, UvConfiguration, absolute, indexes_of
from slopguard.collect.installs.uv.project import (
    MANIFEST,
    Document,
    Script,
    Workspace,
    items,
    read_document,
    table,
)
from slopguard.collect.installs.uv.trail import Trail
from slopguard.collect.installs.wanted import Wanted
from slopguard.core.model import Name, Problem, Reading, Requirement, normalise
from slopguard.core.safety import redact
from slopguard.readers import formats
from slopguard.readers.manifests.workspace import inherit
from slopguard.readers.shell import pip
from slopguard.readers.shell.installs import parse_argv
from slopguard.store.disk import UnreadableError, display, read_regular_file

TOOLCHAIN = re.compile(
    r"(?:cpython-\d[^-]*|graalpy\w*-[\d.]+|ruff|ty)"
    r"-(?:x86_64|aarch64|i686|arm|ppc64|powerpc|s390x|riscv64|linux|macos|windows)[\w.-]*"
    r"|pypy\d[\d.]*-v\d[\w.-]*|(?:pyodide-)?xbuildenv-[\w.]+"
)
"""The file names of the Pythons, formatter and type checker that uv downloads for itself."""

_CONSTRAINT_VARIABLES = ("UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "UV_OVERRIDE")
_PROJECT_FILES = (MANIFEST, "setup.py", "setup.cfg")


class Wants:
    def __init__(self, command: UvCommand, configuration: UvConfiguration) -> None:
        self._command = command
        self._configuration = configuration
        self._mentions: list[Requirement] = []
        self._problems: list[Problem] = []
        self._indexes = configuration.indexes()
        self._notes: list[str] = []
        self._locked: frozenset[Name] = frozenset()
        self._trail = Trail()
        self._reads_pipe = False

    def read(self, workspace: Workspace | None, script: Script | None) -> Wanted:
        command = self._command
        if script and script.block:
            self._read_script(script)
        elif workspace:
            self._read_workspace(workspace)
        if command.subcommand == "tool upgrade":
            self._read_receipts()
        # Most of what uv takes, it takes as pip does.
        arguments = list(self._as_pip_arguments())
        arguments += [
            f"--find-links={each}" for each in dict.fromkeys(self._indexes + self._trail.indexes)
        ]
        parsed = pip.parse(["install", *arguments])
        assert parsed is not None
        with chdir(command.folder):
            # uv resolves from its cache unseen, so every local file on offer is judged.
            named = PipWants(parsed, {}, command.environ).read()
        own = (*self._trail.projects, *named.own)
        archives = [
            each for path in self._trail.archives for each in local.archive_requirements(path)
        ]
        declared = (
            replace(r, indexes=tuple(dict.fromkeys(r.indexes + named.indexes)), ignores=frozenset())
            for r in self._mentions
            if r.declares and (r.name not in own or r.url)
        )
        left_out = self._left_out()
        mentions = [r for r in (*named.mentions, *declared) if r.name not in left_out]
        removed = selection.leading_names(self._operands("remove"))
        mentions += [r for r in archives if r.name not in removed]
        return Wanted(
            tuple(dict.fromkeys(mentions)),
            (*self._problems, *named.problems),
            named.indexes,
            own,
            self._positions(),
            (*self._notes, *named.notes),
            local_files=named.local_files,
            locked=self._locked | named.locked,
            toolchain=TOOLCHAIN,
            constraints=(*named.constraints, *(r for r in self._mentions if not r.declares)),
            reads_pipe=self._reads_pipe or named.reads_pipe,
        )

    def _operands(self, *subcommands: str) -> list[str]:
        chosen = self._command.subcommand in subcommands
        return [word.text for word in self._command.parsed.operands] if chosen else []

    def _positions(self) -> dict[Name, tuple[int, ...]]:
        positions: dict[Name, tuple[int, ...]] = {}
        if self._command.subcommand in ("add", "pip install", "tool install"):
            for word in self._command.parsed.operands:
                for name in () if "/" in word.text else selection.leading_names([word.text]):
                    positions[name] = (*positions.get(name, ()), word.position)
        return positions

    def _left_out(self) -> set[Name]:
        lines = self._configuration.listed("exclude-dependencies")
        lines += self._command.values("no-install-package")
        files = self._command.values("excludes") + self._command.value("exclude").split()
        for file in files:
            with suppress(OSError, UnreadableError, ValueError):
                lines += read_regular_file(self._command.path(file)).decode().splitlines()
        return selection.leading_names(lines)

    def _as_pip_arguments(self) -> Iterator[str]:
        command = self._command
        install = parse_argv(command.as_parsed)
        requirements = [token.text for token in install.requirements] if install else []
        if command.subcommand == "tool upgrade":
            requirements = []  # Names of installed tools, which need not come from an index.
        requirements += command.values("with-editable", "editable")
        requirements += self._operands("build")
        # Such as a folder with braces in its name, which a reader of scripts takes for a variable.
        unknown = [token.text for token in install.unknown] if install else []
        requirements += [each for each in unknown if os.path.isfile(command.path(each))]
        files = command.values("requirements", "with-requirements")
        files += self._operands("pip sync", "pip compile")
        for file in files:
            if file == "-":
                reading = formats.read(
                    "<stdin>",
                    command.standard_input,
                    format="requirements",
                    environ=command.environ,
                )
                self._mentions += reading.mentions
                self._problems += reading.problems
                self._indexes += (absolute(each, command.folder) for each in reading.indexes)
                requirements += reading.local_paths
                yield from (f"-{'rc'[each.constraint]}{each.target}" for each in reading.includes)
            elif os.path.basename(file) in _PROJECT_FILES and "://" not in file:
                requirements.append(str(command.path(file).parent))
            elif self._is_readable(file):
                script = file.endswith(".py")
                yield f"--{'requirements-from-script' if script else 'requirement'}={file}"
        constraints = command.values("constraints", "build-constraints", "overrides")
        for variable in _CONSTRAINT_VARIABLES:
            constraints += command.environ.get(variable, "").split()
        yield from (f"--constraint={file}" for file in constraints if self._is_readable(file))
        if command.subcommand.startswith("pip "):
            for group in command.values("group"):
                manifest = Path(command.value("project"), MANIFEST)
                yield f"--group={group if ':' in group else f'{manifest}:{group}'}"
        yield from (f"--{f}" for f in ("no-deps", "no-build-isolation") if command.parsed.has(f))
        for requirement in requirements:
            self._trail.follow(requirement, command.folder)
            if command.subcommand != "build" and not requirement.startswith("-"):
                yield requirement
        for layer in self._configuration.layers:
            self._trail.follow_settings(layer)

    def _is_readable(self, file: str) -> bool:
        path = self._command.path(file)
        if "://" in file or file == "-" or (path.exists() and not path.is_file()):
            self._reads_pipe |= "://" not in file
            self._notes.append(
                f"{redact(file)} is left for uv to read; what it downloads is judged"
            )
            return False
        return True

    def _read_script(self, script: Script) -> None:
        path = script.path or self._command.folder / "<stdin>"
        reading = formats.read(display(path), script.source, format="python")
        declared = [each for each in reading.mentions if each.location.kind == "requirement"]
        self._trail.follow_manifest(script.document, path.parent)
        lock = read_document(script.lock) if script.lock else {}
        names = selection.leading_names(items(script.document, "dependencies"))
        roots = [{"name": name} for name in names]
        if self._command.is_on("frozen") and lock:
            roots = items(table(lock, "manifest"), "requirements", dict)
        self._select(declared, names, script.lock, lock, roots)

    def _read_workspace(self, workspace: Workspace) -> None:
        command = self._command
        readings = {folder: _read(folder / MANIFEST) for folder in workspace.members}
        root = readings[workspace.root]
        declared: list[Requirement] = []
        for folder, reading in readings.items():
            relative = Path(os.path.relpath(folder, workspace.root)).as_posix()
            declared += inherit(reading, root, relative).mentions
            self._problems += reading.problems
            self._trail.follow(str(folder), folder)
        if command.subcommand == "build":
            with suppress(TypeError, AttributeError):
                chosen = selection.chosen_members(command, workspace)
                needs = set[Name]().union(*map(local.build_needs, chosen))
                if not command.is_on("no-build-isolation"):
                    self._mentions += (each for each in declared if each.name in needs)
            return
        lock = read_document(workspace.lock)
        names = selection.declared_needs(command, workspace)
        roots = selection.locked_roots(command, workspace, lock)
        if not command.is_on("frozen"):
            roots = [edge for edge in roots if edge.get("name") in names]
        self._select(declared, names, workspace.lock, lock, roots)

    def _select(
        self,
        declared: list[Requirement],
        names: Collection[Name],
        path: Path | None,
        lock: Document,
        roots: list[Document],
    ) -> None:
        """`names` and `roots` are what a sync starts from, in the manifest and in the lock."""
        command = self._command
        syncs = command.subcommand in ("sync", "run", "add", "check")
        syncs &= not command.is_on("no-sync") and not (
            command.subcommand == "add" and (command.is_on("frozen") or command.values("script"))
        )
        frozen = command.is_on("frozen") and bool(lock)
        direct = [each for each in declared if each.name in names and each.declares]
        if command.subcommand == "lock":
            self._mentions += declared
        elif syncs and not frozen:
            self._mentions += direct
        if not (path and lock):
            return
        self._locked = local.locked_names(lock)
        changes = command.subcommand == "add" or command.parsed.has("upgrade", "upgrade-package")
        external = [each for each in direct if each.name not in self._trail.projects]
        holds = frozen or (not changes and selection.still_holds(lock, external))
        if syncs and holds:
            certain = {p.get("name") for p in selection.reachable(lock, roots, surely=True)}
            reading = _read(path, "uv-lock")
            self._mentions += (each for each in reading.mentions if each.name in certain)
            self._problems += reading.problems
        # Files on this machine cause no request, so the doubtful ones cannot be left to the proxy.
        for package in selection.reachable(lock, roots, surely=False) if syncs else ():
            source = table(package, "source")
            files = [source, table(package, "sdist"), *items(package, "wheels", dict)]
            self._trail.archives += (
                path.parent / str(file["path"]) for file in files if "path" in file
            )
            urls = (str(file.get("url", "")) for file in files)
            self._trail.archives += filter(None, (local.local_path(url) for url in urls if url))

    def _read_receipts(self) -> None:
        """An upgrade uses the files and find-links that the tool was installed with."""
        tools = Path(self._command.ask("tool", "dir"))
        names = selection.leading_names(self._operands("tool upgrade"))
        for receipt in tools.glob("*/uv-receipt.toml"):
            if not names or normalise(receipt.parent.name) in names:
                tool = table(read_document(receipt), "tool")
                self._indexes += indexes_of(Layer(receipt, table(tool, "options")))
                for requirement in items(tool, "requirements", dict):
                    for key in requirement.keys() & {"path", "directory", "editable"}:
                        self._trail.follow(str(requirement[key]), receipt.parent)


def _read(path: Path, format: str = "pyproject") -> Reading:
    try:
        return formats.read(display(path), read_regular_file(path), format=format)
    except (OSError, UnreadableError) as error:
        return Reading(problems=(Problem(display(path), 0, f"cannot read it: {error}"),))

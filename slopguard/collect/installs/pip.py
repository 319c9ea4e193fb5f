"""What a pip command asks for: in its arguments, its settings and the files that they name."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from slopguard.collect.installs import local
from slopguard.collect.installs.local_files import LocalFiles, Needs, needs_of
from slopguard.collect.installs.wanted import Wanted
from slopguard.collect.tree.files import Files
from slopguard.collect.tree.includes import Inclusion
from slopguard.core.model import Include, Location, Name, Problem, Reading, Requirement
from slopguard.core.safety import redact
from slopguard.readers import formats
from slopguard.readers.manifests.requirements import read_arguments
from slopguard.readers.shell.pip import INDEX_OPTIONS, PipCommand, parse
from slopguard.store.disk import UnreadableError, cause, display, read_regular_file

_COMMAND_LINE = "<command line>"
_PYLOCK = re.compile(r"pylock(\.[^.]+)?\.toml")


class Wants:
    def __init__(
        self, command: PipCommand, configured: Mapping[str, str], environ: Mapping[str, str]
    ) -> None:
        self._indirect: list[Needs] = []
        self._command = command
        self._configured = configured
        self._environ = environ
        self._mentions: list[Requirement] = []
        self._problems: list[Problem] = []
        self._indexes = self._values(*INDEX_OPTIONS)
        self._own: list[Name] = []
        self._notes: list[str] = []
        self._reads_pipe = False
        self._visited: set[str] = set()
        self._locked: frozenset[Name] = frozenset()
        self.trusted_hosts = self._values("trusted-host")

    def read(self, held: Callable[[], Iterable[tuple[Name, Path]] | None] = lambda: None) -> Wanted:
        """`held` gives what pip uses without a request, or None if that cannot be told."""
        words = self._command.requirements
        named = read_arguments([word.text for word in words], kind="command")
        self._absorb(named)
        self._require(self._values("editable"), _COMMAND_LINE)
        doubtful = (word.text for word in self._command.doubtful)
        self._absorb(Reading(local_paths=tuple(filter(os.path.isfile, doubtful))))
        self._read_files()
        for group in self._values("group"):
            path, _, name = group.rpartition(":")
            with self._reading(path := path or "pyproject.toml"):
                document = local.load_toml(read_regular_file(Path(path)))
                self._require(local.group_requirements(document, name), path)
        for script in self._values("requirements-from-script"):
            with self._reading(script):
                source = read_regular_file(Path(script)).decode("utf-8-sig", "replace")
                self._require(local.script_requirements(source), script)
        indexes = tuple(dict.fromkeys(self._indexes))
        local_files = LocalFiles()
        for folder in filter(None, map(local.local_path, indexes)):
            with self._reading(str(folder)):
                local_files.add(folder)
        if local_files:
            self._reach_into(local_files, held())
        mentions = (
            replace(r, indexes=tuple(dict.fromkeys(r.indexes + indexes)), ignores=frozenset())
            for r in self._mentions
            # A constraint installs nothing. If its project is needed, the proxy judges it.
            if r.declares and (r.name not in self._own or r.url)
        )
        arguments: dict[Name, tuple[int, ...]] = {}
        for each in (r for r in named.mentions if r.url is None):
            position = words[each.location.line - 1].position
            arguments[each.name] = (*arguments.get(each.name, ()), position)
        problems, own, notes = tuple(self._problems), tuple(self._own), tuple(self._notes)
        return Wanted(
            tuple(mentions),
            problems,
            indexes,
            own,
            arguments,
            notes,
            local_files,
            self._locked,
            constraints=tuple(each for each in self._mentions if not each.declares),
            reads_pipe=self._reads_pipe,
        )

    def _reach_into(
        self, local_files: LocalFiles, held: Iterable[tuple[Name, Path]] | None
    ) -> None:
        for name, path in held or ():
            local_files.add_held(name, path)
        unseen = any(r.url for r in self._mentions) or self._problems or self._notes
        names = [mention.name for mention in self._mentions if mention.declares]
        names += [name for needs in self._indirect for name in needs or ()]
        known = held is not None and not unseen and None not in self._indirect
        self._mentions += (reached := local_files.reach(names if known else None))
        local_files.settle(reached)  # If the first check does not admit them, nothing runs.

    def _values(self, *names: str) -> list[str]:
        configured = [value for name in names for value in self._configured.get(name, "").split()]
        return configured + [word.text for word in self._command.values(*names)]

    def _read_files(self) -> None:
        includes = []
        for option in ("requirement", "constraint", "build-constraint"):
            for target in self._values(option):
                path = local.local_path(target)
                if path is None or (path.exists() and not (path.is_file() or path.is_dir())):
                    self._reads_pipe |= path is not None
                    self._notes.append(
                        f"{redact(target)} is left for pip to read; what it downloads is judged"
                    )
                elif _PYLOCK.fullmatch(path.name):
                    with self._reading(target):
                        document = local.load_toml(read_regular_file(path))
                        self._locked |= local.locked_names(document)
                        self._require(local.locked_requirements(document, path.parent), target)
                else:
                    place = Location(_COMMAND_LINE, 0, 1, "command")
                    includes.append(Include(str(path), place, option != "requirement"))
        inclusion = Inclusion(Files(None, self._environ))
        self._absorb(inclusion.follow(Reading(includes=tuple(includes)), Path.cwd()))
        for path in inclusion.reached:
            with self._reading(display(path)):
                self._read_file_options(path)

    def _read_file_options(self, path: Path) -> None:
        """What a file tells pip beyond what the reader reports."""
        data = read_regular_file(path)
        reading = formats.read(display(path), data, format="requirements", environ=self._environ)
        # pip looks for find-links beside the file first.
        beside = (path.parent / index for index in reading.indexes if "://" not in index)
        self._indexes += [str(folder) for folder in beside if folder.exists()]
        # A constraint may point a name at a local archive.
        self._absorb(Reading(local_paths=reading.local_paths))
        for line in _text(data).replace("\\\n", "").splitlines():
            if line.lstrip().startswith("-") and "--t" in line:
                expanded = os.path.expandvars(re.split(r"\s#", line)[0])
                options = parse(["install", *expanded.split()])
                hosts = options.values("trusted-host") if options else []
                self.trusted_hosts += [word.text.strip("\"'") for word in hosts]

    def _require(self, requirements: Iterable[str], path: str) -> None:
        self._absorb(read_arguments(list(requirements), path, "command"))

    def _absorb(self, reading: Reading) -> None:
        self._mentions += reading.mentions
        self._problems += reading.problems
        self._indexes += reading.indexes
        for written in reading.local_paths:
            if written not in self._visited:
                self._visited.add(written)
                with self._reading(written):
                    self._read_local(written)

    def _read_local(self, written: str) -> None:
        if (path := local.local_path(written)) is None:
            return
        self._indirect.append(needs_of(path))
        manifest = path / "pyproject.toml"
        if not manifest.is_file():
            self._mentions += [] if path.is_dir() else local.archive_requirements(path)
            return
        data = read_regular_file(manifest)
        document = local.load_toml(data)
        needed: set[Name] = set()
        if not self._command.has("no-deps"):
            needed |= local.project_needs(document, self._extras_of(written))
        if not self._command.has("no-build-isolation"):
            needed |= local.build_needs(document)
        reading = formats.read(display(manifest), data, format="pyproject")
        self._own += reading.own_projects
        mentions = tuple(each for each in reading.mentions if each.name in needed)
        self._absorb(Reading(mentions, local_paths=reading.local_paths))

    def _extras_of(self, written: str) -> list[str]:
        """Those given in the arguments. What other extras need is judged at download."""
        given = [word.text for word in self._command.requirements] + self._values("editable")
        lists = (text[len(written) + 1 :] for text in given if text.startswith(written + "["))
        return [extra for text in lists for extra in text.partition("]")[0].split(",")]

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._problems.append(Problem(path, 0, f"cannot read it: {cause(error)}"))
        except (UnreadableError, ValueError) as error:
            self._problems.append(Problem(path, 0, f"cannot read it: {error}"))
        except (TypeError, AttributeError, KeyError):
            self._problems.append(Problem(path, 0, "a table does not have the form pip expects"))


def _text(data: bytes) -> str:
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if wide else "utf-8-sig", "replace").replace("\r\n", "\n")

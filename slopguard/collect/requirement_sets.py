"""Sorts requirements into the sets that are installed together, each with its installer's terms."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

from slopguard.collect.files import Draft, Files, on_disk
from slopguard.collect.git import read_git
from slopguard.collect.project import Document, ProjectTree
from slopguard.collect.recognition import ListedFile, format_in, format_of_file
from slopguard.collect.resolver_options import InstallerSettings, table
from slopguard.collect.targets import Selection
from slopguard.collect.walk import folders_up
from slopguard.core.inventory import Python, RequirementSet, governs
from slopguard.core.model import (
    BUILD_GROUP,
    MAIN_GROUP,
    Name,
    Requirement,
    declarations_among,
    normalise,
)
from slopguard.core.settings import Settings
from slopguard.core.versions import pinned_version, satisfies
from slopguard.readers import manifests
from slopguard.readers.manifests.origins import is_member
from slopguard.store.disk import UnreadableError, display

_VERSION = r"(3\.\d{1,2}(?:\.\d{1,3})?)(?!\d)"
# As pyenv and uv write it: 3.12, 3.12.4, cpython@3.12, cpython-3.12.4-linux-x86_64-gnu.
_PINNED = rf"(?m)^[ \t]*(?:(?:c?python|pypy)[@-]?)?{_VERSION}"
_CONFIGURED = rf"(?m)^version(?:_info)?[ \t]*=[ \t]*{_VERSION}"
_MINORS = range(7, 40)
# pip-compile and its like note who requires each pin, or give its hashes.
_COMPILED_PIN = r"(?m)^([\w.-]++)(?:\[[^\]\n]*+\])?==[^#\\\n]*+\\?\s*+(?:# via\b|--hash=)"
_LOCK_MODE = r'(?m)^resolution-mode = "([\w-]++)"'
_MANIFESTS = (".toml", ".py")
# With these, uv leaves out what pip would take.
_DROPPING = ("exclude-dependencies=", "override-dependencies=", "dependency-metadata=", "no-deps=")
_UV_PIP = ("installer=uv", "subcommand=pip install")


def requirement_sets(tree: ProjectTree, documents: Sequence[Document]) -> list[RequirementSet]:
    """Also those of the manifests that take one of the documents as their constraints."""
    paths = {each.real for each in documents if each.bears_on_installs}
    near = {each.folder for each in documents if each.bears_on_installs}
    constrained = {
        other.real: other
        for folder in near
        for other in tree.manifests_above(folder)
        if other.real not in paths and not paths.isdisjoint(other.constraints)
    }
    folders: dict[Path, Folder] = {}
    sets: list[RequirementSet] = []
    for document in (*documents, *constrained.values()):
        if any(e.declares and e.location.kind != "lock" for e in document.reading.mentions):
            if (at := document.folder) not in folders:
                folders[at] = Folder(at, tree.root, tree.files)
            sets += _sets_of(document, folders[at], tree)
    # A file that others include, and a workspace, come up more than once.
    return list(dict.fromkeys(sets))


def since_last_commit(
    sets: list[RequirementSet], selection: Selection, settings: Settings
) -> list[RequirementSet]:
    """Leaves out the sets that a commit's files asked for already, before it changed them.

    If no file differs from HEAD, as under `pre-commit run --all-files`, all are kept.
    """
    root, draft = selection.tree.root, Draft()
    # The git hook scans a copy of what is staged.
    repository = Path(os.environ.get("SLOPGUARD_REPOSITORY") or root)
    documents = [each for each in selection.documents if each.bears_on_installs]
    for each in documents if sets else ():
        is_lock = any(first.location.kind == "lock" for first in each.reading.mentions[:1])
        if not is_lock and each.real.is_relative_to(root):
            name = each.real.relative_to(root).as_posix()
            before = read_git(repository, "cat-file", "blob", f"HEAD:{name}") or b""
            text = before.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            if text != on_disk(each.real):
                draft.write(each.real, text)
    if not any(draft.texts.values()):
        return sets
    tree, earlier = ProjectTree(root, settings, draft=draft), []
    for each in (each for each in documents if draft.texts.get(each.real)):
        with suppress(UnreadableError):
            format = format_of_file(each.real, tree.files.unsaved(each.real))
            earlier.append(tree.load(ListedFile(each.real, format)))
    return list(changed_sets(sets, requirement_sets(tree, earlier)))


def changed_sets(
    sets: Iterable[RequirementSet], earlier: Sequence[RequirementSet]
) -> Iterator[RequirementSet]:
    """Leaves out those that ask for the same as an earlier one, on the same terms."""
    same = {(each.terms, each.options, each.locked) for each in earlier}
    options = {each.options for each in earlier}
    constrained = {_declared(each): _constrained(each) for each in earlier}
    for each in sets:
        if (each.terms, each.options, each.locked) not in same:
            # A constraint that is gone leaves no line to report.
            is_freed = constrained.get(_declared(each), set()) - _constrained(each)
            yield each._replace(is_all_new=bool(is_freed) or each.options not in options)


def _declared(wanted: RequirementSet) -> frozenset[tuple[str, Name]]:
    return frozenset((e.location.path, e.name) for e in wanted.requirements if e.declares)


def _constrained(wanted: RequirementSet) -> set[Name]:
    return {each.name for each in wanted.requirements if not each.declares}


def project_python(folder: Path, root: Path) -> Python:
    """The oldest that the project's code must work with."""
    place = Folder(folder, root, Files(root))
    return place.pinned_python() or place.lowest_python() or next(place.pythons_at_hand())


class Folder:
    """Where an installer is run: its settings there, and the Python that it installs for."""

    def __init__(
        self, path: Path, root: Path, files: Files, environ: Mapping[str, str] = os.environ
    ) -> None:
        self._folders, self._files, self._environ = folders_up(path, root), files, environ
        self.settings = InstallerSettings(self._folders, files, environ)
        self._options = cache(self.settings.options)

    def sets(
        self, requirements: Sequence[Requirement], given: Sequence[str], *, is_one_install: bool
    ) -> Iterator[RequirementSet]:
        """One for each installer that is likely. `given` may name one, and has further options."""
        if any(each.startswith("installer=") for each in given):
            choices = [self._options(tuple(given))]
        else:
            choices = [self._options((*each, *given)) for each in self._pip_or_uv]
        # Overrides and build constraints are read as constraints too, but are none. Those in a
        # manifest's tables are among the options, each with its own meaning.
        apart = set(map(display, self.settings.option_files))
        kept = tuple(
            _in_name_only(each)
            if not each.declares
            and ((at := each.location.path) in apart or at.endswith(_MANIFESTS))
            else each
            for each in requirements
        )
        for options in choices:
            if "installer=poetry" in options or "installer=pdm" in options or _forks(options):
                options = (*options, f"requires-python={self._requires_python[1]}")
            yield RequirementSet(kept, self._python(options), is_one_install, options)

    @cached_property
    def _pip_or_uv(self) -> list[tuple[str, ...]]:
        """Nothing says which installs a requirements file, but a setting for one of them does."""
        pip = ("installer=",)
        if self.settings.installer() == "uv":
            return [_UV_PIP]
        return [each for each in (pip, _UV_PIP) if self._options(each) != each] or [pip]

    def _python(self, options: Sequence[str]) -> Python:
        for option in reversed(options):
            if option.startswith("python-version="):
                # pip also takes 312.
                given = re.sub(r"^3(?=\d)", "3.", option.partition("=")[2])
                if re.fullmatch(_VERSION, given):
                    return Python(given, "--python-version", is_stated=True)
        return self._usual_python

    @cached_property
    def _usual_python(self) -> Python:
        at_hand = list(self.pythons_at_hand())
        allowed = (each for each in at_hand if satisfies(each.version, self._requires_python[1]))
        return self.pinned_python() or next(allowed, None) or self.lowest_python() or at_hand[0]

    def pinned_python(self) -> Python | None:
        for folder in self._folders:
            path = folder / ".python-version"
            if (text := self.text_of(path)) and (pinned := re.search(_PINNED, text)):
                return Python(pinned[1], display(path), is_stated=True)
        return None

    def lowest_python(self) -> Python | None:
        manifest, specifier = self._requires_python
        named = [each for each in re.findall(_VERSION, specifier) if each.count(".") == 2]
        origin = f"the lowest that {manifest} allows"
        for minor in _MINORS if specifier else ():
            if satisfies(f"3.{minor}.99", specifier):
                return Python(f"3.{minor}", origin)
            for version in (*named, f"3.{minor}.0"):
                if version.startswith(f"3.{minor}.") and satisfies(version, specifier):
                    return Python(version, origin)
        return None

    def pythons_at_hand(self) -> Iterator[Python]:
        """The likeliest first."""
        if active := self._environ.get("VIRTUAL_ENV"):
            text = _text(Path(active, "pyvenv.cfg"), Files())
            if configured := re.search(_CONFIGURED, text):
                yield Python(configured[1], "the active environment")
        if active := self._environ.get("CONDA_PREFIX"):
            for record in Path(active).glob("conda-meta/python-3.*.json"):
                if pinned := re.match(_PINNED, record.name):
                    yield Python(pinned[1], "the active environment")
        for folder in self._folders:
            text = self.text_of(folder / ".venv/pyvenv.cfg")
            if text and (configured := re.search(_CONFIGURED, text)):
                yield Python(configured[1], display(folder / ".venv"))
        yield Python(".".join(map(str, sys.version_info[:3])), "the one that runs slopguard")

    @cached_property
    def _requires_python(self) -> tuple[str, str]:
        """The nearest manifest that says which Pythons the project supports, and its specifier."""
        for folder in self._folders:
            manifest = self.settings.toml(folder / "pyproject.toml")
            stated = table(manifest, "project").get("requires-python")
            poetrys = table(manifest, "tool", "poetry", "dependencies").get("python")
            if isinstance(poetrys, str):
                stated = manifests.poetry.to_specifier(poetrys)
            if isinstance(stated, str):
                return display(folder / "pyproject.toml"), stated
        return "", ""

    def text_of(self, path: Path) -> str:
        return _text(path, self._files) if self._files.is_file(path) else ""


def _text(path: Path, files: Files) -> str:
    with suppress(UnreadableError):
        return files.data(files.locate(path)).decode("utf-8-sig", "replace")
    return ""


def _forks(options: Sequence[str]) -> bool:
    """Whether uv takes one release for all the Pythons that the project supports."""
    return "fork-strategy=fewest" in options and "subcommand=pip install" not in options


def _in_name_only(constraint: Requirement) -> Requirement:
    """It constrains nothing, but a change to its line still bears on the project that it names."""
    return replace(constraint, specifier="", url=None)


def _sets_of(document: Document, folder: Folder, tree: ProjectTree) -> Iterator[RequirementSet]:
    mentions = document.reading.mentions
    constraints = [each for each in mentions if not each.declares]
    commands: dict[object, list[Requirement]] = {}
    for each in declarations_among(mentions):
        if each.location.kind == "command":
            commands.setdefault((each.location.cell, each.options), []).append(each)
    for members in commands.values():
        given = [each for each in members[0].options if not each.startswith("at=")]
        yield from folder.sets([*members, *constraints], given, is_one_install=False)
    if not (lines := _lines_of(document)):
        return

    format = format_in(document.real.parent, document.real.name)
    installer = folder.settings.installer() if format == "pyproject" else ""
    given = [f"installer={installer}"] if installer else list(document.reading.options)
    if format == "python":  # A script's inline metadata.
        given = ["installer=uv", *folder.settings.of_script(folder.text_of(document.real))]
    lock = _lock_of(document, tree)
    if installer == "uv" and lock is None and (workspace := _workspace_of(document, tree)):
        lines = [each for each in lines if not _is_locked_with_others(each)]
        lines += filter(_is_locked_with_others, chain.from_iterable(map(_lines_of, workspace)))
    together = bool(installer) and "conflicts" not in table(folder.settings.manifest, "tool", "uv")
    from_compiled, compiled = _compiled_pins(document, folder, tree)
    for members, is_one_install in _installs(lines, together, format == "requirements"):
        options = (*given, *members[-1].options)
        for found in folder.sets([*members, *constraints], options, is_one_install=is_one_install):
            if members[0].group == BUILD_GROUP:
                yield for_build(found)
            else:
                locked = _locked(lock, found.options, folder) or from_compiled
                # One that was locked to an address may come from an index now.
                indexed = {each.name for each in members if not each.url}
                locked = tuple(each for each in locked if each[1] or each[0] not in indexed)
                yield found._replace(locked=locked, compiled=compiled)
                # Whatever the project's settings for uv say, its reader may give the file to pip.
                if format == "requirements" and any(e.startswith(_DROPPING) for e in found.options):
                    by_pip = folder.sets(
                        found.requirements, ["installer=", *options], is_one_install=is_one_install
                    )
                    yield from (each._replace(locked=locked, only_harm=True) for each in by_pip)


def _lines_of(document: Document) -> list[Requirement]:
    declared = declarations_among(document.reading.mentions)
    return [each for each in declared if each.location.kind == "requirement"]


def _is_locked_with_others(line: Requirement) -> bool:
    """Not if it is for the build, or if a task's command installs it."""
    return line.group != BUILD_GROUP and not line.options


def _workspace_of(document: Document, tree: ProjectTree) -> list[Document]:
    """The manifests of the uv workspace that it is in, the root's first."""
    for root in tree.manifests_above(document.folder):
        if not (globs := root.reading.workspace_members):
            continue
        members = [
            each
            for each in tree.all_manifests
            if each.real.name == root.real.name
            and root.folder in each.folder.parents
            and is_member(each.folder.relative_to(root.folder).as_posix(), globs)
        ]
        if any(each.real == document.real for each in (root, *members)):
            return [root, *members]
    return []


def for_build(found: RequirementSet) -> RequirementSet:
    """A build has an environment of its own, with its own constraints and without a lock."""
    requirements = tuple(each for each in found.requirements if each.declares)
    return RequirementSet(requirements, found.python, options=(*found.options, "for-build="))


def _installs(
    lines: Sequence[Requirement], together: bool, is_list: bool
) -> Iterator[tuple[list[Requirement], bool]]:
    """Each with whether it is surely one install. `together` is how locks are made."""
    if locked := [each for each in lines if together and _is_locked_with_others(each)]:
        # Outside the standard tables, there may be alternatives and separate environments.
        yield locked, all(each.group for each in locked)
    groups: dict[tuple[str, tuple[str, ...]], list[Requirement]] = {}
    for each in lines:
        if not (together and _is_locked_with_others(each)):
            groups.setdefault((each.group, each.options), []).append(each)
    main = groups.get((MAIN_GROUP, ()), [])
    for (group, _), members in groups.items():
        if group in (MAIN_GROUP, BUILD_GROUP):
            yield members, True
        else:
            # An extra is installed with the project; a dependency group need not be.
            yield [*main, *members], is_list or group.startswith("optional-dependencies")


def _lock_of(document: Document, tree: ProjectTree) -> Document | None:
    """The nearest lock that answers for the document."""
    shown = display(document.real)
    for other in tree.manifests_above(document.folder):
        first = next(iter(other.reading.mentions), None)
        if first and first.location.kind == "lock" and governs(first.location.path, shown):
            return other
    return None


def _locked(
    lock: Document | None, options: Sequence[str], folder: Folder
) -> tuple[tuple[Name, str], ...]:
    if lock is None:
        return ()
    modes = [each.partition("=")[2] for each in options if each.startswith("resolution=")]
    if modes and lock.real.name == "uv.lock":  # uv discards one that was made for another mode.
        recorded = re.search(_LOCK_MODE, folder.text_of(lock.real)[:4096])
        if modes[-1] != (recorded[1] if recorded else "highest"):
            return ()
    return releases_of(lock.reading.mentions)


def releases_of(pins: Iterable[Requirement]) -> tuple[tuple[Name, str], ...]:
    """The version is empty for one that comes from an address."""
    return tuple((each.name, each.specifier.lstrip("=")) for each in pins)


def _compiled_pins(
    document: Document, folder: Folder, tree: ProjectTree
) -> tuple[tuple[tuple[Name, str], ...], frozenset[Name]]:
    """The releases that were compiled from the document, and its own lines that were compiled.

    pip takes a compiled file like any other, so its own lines are no lock.
    """
    own = {document.real, *document.required}
    locked: list[Requirement] = []
    compiled: set[Name] = set()
    near = {each.real: each for each in (*tree.manifests_in(document.folder), document)}
    for path, other in near.items():
        first = next(iter(other.reading.mentions), None)
        if not first or first.location.kind != "requirement" or not pinned_version(first.specifier):
            continue
        text = folder.text_of(path)
        names = set(map(normalise, re.findall(_COMPILED_PIN, text)))
        if path in own:
            compiled |= names
        elif document.real.stem == path.stem or document.real.name in text:
            locked += (each for each in other.reading.mentions if each.name in names)
    return releases_of(locked), frozenset(compiled)

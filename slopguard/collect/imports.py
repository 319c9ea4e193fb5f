"""Tells whether an import is of the standard library, the project's own, or another project's."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.first_party import FirstParty, ImportRoots, Local, modules_from
from slopguard.collect.project import Document, ProjectTree
from slopguard.collect.providers import DeclaredProjects, Known, known_about, parts_of
from slopguard.collect.walk import folders_up
from slopguard.core.inventory import comes_from_index
from slopguard.core.model import Import, ImportStatement, Name, Use, normalise
from slopguard.core.settings import Settings
from slopguard.core.stdlib import is_stdlib
from slopguard.store.config.layers import lists_holding
from slopguard.store.disk import UnreadableError, display, read_regular_file

_SPACY_MODEL = re.compile(r"[a-z]{2}_(?:core|dep|ent)_(?:web|news|wiki)_(?:sm|md|lg|trf)")
_CHECKOUT = re.compile(
    rb"(?:git\+|git clone (?:[^\n:]{0,100} )?|\turl = )"
    rb"(?:[a-z]{3,5}://|git@)([\w.:@~/-]{1,300}+)"
)

_SUPPLIED_BY_TYPE_CHECKERS = frozenset({"_typeshed"})
_TEST_PATH = re.compile(r"[/\\](?:tests?[/\\_.]|testing[/\\]|conftest\.py)|_tests?(?:\.py|[/\\])")


class _Attribution(NamedTuple):
    project: Name
    module: str
    guessed: bool = False
    possible_providers: tuple[Name, ...] = ()
    excuse: str | None = None
    sought: tuple[str, ...] = ()


class _FolderContext(NamedTuple):
    """What the files of one folder share."""

    folder: Path
    roots: ImportRoots
    declared: DeclaredProjects
    is_test: bool
    resolved: dict[tuple[str, str | None], _Attribution | None]


class Resolver:
    """An import's result depends on its file's place alone, never on what else is scanned."""

    def __init__(self, tree: ProjectTree, settings: Settings) -> None:
        self._tree = tree
        self._settings = settings
        self._first_party = FirstParty(tree)
        self._clues = _Clues(tree, self._first_party)
        self._contexts: dict[tuple[Path, tuple[str, ...], Path | None, bool], _FolderContext] = {}
        self._declared: dict[tuple[Path, ...], DeclaredProjects] = {}
        self._is_never_third_party = cache(self._is_standard_or_own)

    def mentions(self, document: Document) -> Iterator[Import]:
        context = None
        for statement in document.reading.imports:
            if self._is_never_third_party(statement.module.partition(".")[0]):
                continue
            context = context or self._context_of(document)
            for found in self._attribute(statement, context):
                yield Import(
                    found.project,
                    statement.location,
                    ignores=statement.ignores,
                    module=found.module,
                    guessed=found.guessed,
                    excuse=statement.excuse or found.excuse,
                    possible_providers=found.possible_providers,
                    sought=found.sought,
                    confidential=found.guessed and self._has_checkouts,
                )
            yield from self._uses(statement, context)

    def uses(self, document: Document, statements: Sequence[ImportStatement]) -> Iterator[Import]:
        """Of statements that `mentions` has resolved, and whose uses were read since."""
        context = self._context_of(document)
        for statement in statements:
            yield from self._uses(statement, context)

    def _is_standard_or_own(self, top: str) -> bool:
        """Most imports are decided here, whatever folder they stand in."""
        if is_stdlib(top) or top in _SUPPLIED_BY_TYPE_CHECKERS:
            return True
        return any(self._first_party.has(root, top) for root in self._tree.top_roots)

    def _uses(self, statement: ImportStatement, context: _FolderContext) -> Iterator[Import]:
        for use in statement.uses:
            if found := context.resolved.get((statement.module, use.through)):
                yield Use(
                    found.project,
                    use.location,
                    ignores=use.ignores,
                    module=found.module,
                    guessed=found.guessed,
                    excuse=use.excuse,
                    sought=found.sought,
                    confidential=found.guessed and self._has_checkouts,
                    access=use,
                )

    def _attribute(self, statement: ImportStatement, context: _FolderContext) -> list[_Attribution]:
        by_project: dict[Name, _Attribution] = {}
        sought: dict[Name, list[str]] = {}
        # Any name taken from a module may be a submodule, and another project's.
        names: list[str | None] = [name for name in statement.names if name != "*"]
        for name in names or [None]:
            key = (statement.module, name)
            if key not in context.resolved:
                context.resolved[key] = self._resolve(statement.module, name, context)
            if found := context.resolved[key]:
                by_project.setdefault(found.project, found)
                sought.setdefault(found.project, []).extend(found.sought)
        return [
            each._replace(sought=tuple(sought[project])) if each.guessed else each
            for project, each in by_project.items()
        ]

    def _resolve(
        self, module: str, name: str | None, context: _FolderContext
    ) -> _Attribution | None:
        """None where no third-party project is involved."""
        settings = self._settings
        parts = parts_of(module, name)
        local = self._first_party.find(parts, context.roots)
        if local is Local.YES or _is_listed(parts, settings.first_party + settings.host_modules):
            return None
        for prefix in _prefixes(parts):
            if prefix in settings.import_map:
                return _Attribution(settings.import_map[prefix], max(module, prefix, key=len))

        known = known_about(module, name)
        if project := context.declared.provider(parts, known.shortest, known.providers):
            return _Attribution(project, known.module)
        if self._is_local(local, known) or known.is_bare_namespace:
            return None
        if context.declared.conda_provides(parts[: known.shortest]) and not known.is_ranked:
            return None
        if known.is_unambiguous:
            return _Attribution(known.providers[0].project, known.module)
        return self._resolve_with_whole_tree(parts, known, context)

    def _resolve_with_whole_tree(
        self, parts: Sequence[str], known: Known, context: _FolderContext
    ) -> _Attribution | None:
        if self._is_local(self._first_party.find(parts, self._first_party.roots_elsewhere), known):
            return None
        if project := self._declared_anywhere.provider(parts, known.shortest, known.providers):
            return _Attribution(project, known.module)
        if not known.is_ranked and self._is_provided_otherwise(parts, known, context):
            return None
        best = known.providers[0] if known.providers else None
        if best and best.certain:
            return _Attribution(best.project, known.module)
        own_name = ".".join(parts[: known.shortest])
        last_part = parts[known.shortest - 1]
        possible = context.declared.sharing_a_word(last_part)
        possible += self._declared_anywhere.sharing_a_word(last_part)
        return _Attribution(
            best.project if best else normalise(own_name),
            known.module,
            guessed=True,
            possible_providers=tuple(dict.fromkeys(possible)),
            excuse=self._clues.excuse(own_name, context.folder),
            sought=(".".join(parts),),
        )

    def _is_provided_otherwise(
        self, parts: Sequence[str], known: Known, context: _FolderContext
    ) -> bool:
        """By conda, or from a folder that is put on the path where we cannot see it."""
        if self._declared_anywhere.conda_provides(parts[: known.shortest]):
            return True
        # A test runner's path is set in many places: its options, a Makefile, CI, a helper.
        if not (context.roots.is_open or context.is_test):
            return False
        return self._first_party.find(parts, self._first_party.roots_anywhere) >= Local.PROBABLY

    def _is_local(self, local: Local, known: Known) -> bool:
        """Whether a local match counts. A doubtful one never hides a ranked project."""
        if local in (Local.YES, Local.NO):
            return local is Local.YES
        if local is Local.NAMESPACE and known.shortest > 1:
            return False
        return not known.is_ranked

    def _context_of(self, document: Document) -> _FolderContext:
        # A script, a notebook or an answer may declare projects for itself.
        own = [document] if document.reading.mentions else []
        folder, added = document.folder, document.reading.import_roots
        is_test = self._is_test(document.real)
        key = (folder, added, document.real if own else None, is_test)
        if key not in self._contexts:
            manifests = own + self._tree.manifests_above(folder)
            same = tuple(manifest.real for manifest in manifests)
            if same not in self._declared:
                self._declared[same] = DeclaredProjects(manifests, self._tree.memory.manifests)
            roots = self._first_party.roots_near(folder, added)
            self._contexts[key] = _FolderContext(folder, roots, self._declared[same], is_test, {})
        return self._contexts[key]

    def _is_test(self, path: Path) -> bool:
        return _TEST_PATH.search(str(path), len(str(self._tree.root))) is not None

    @cached_property
    def _has_checkouts(self) -> bool:
        """Whether the tree requires anything by address, with or without a project's name."""
        readings = [each.reading for each in self._tree.all_manifests]
        nameless = (each.rule == "foreign-source" for one in readings for each in one.problems)
        named = (not comes_from_index(each) for one in readings for each in one.mentions)
        return any(nameless) or any(named)

    @cached_property
    def _declared_anywhere(self) -> DeclaredProjects:
        return DeclaredProjects(self._tree.all_manifests, self._tree.memory.manifests)


class _Clues:
    """Signs that an import which nothing provides was not made up.

    A clue turns the block into a warning. The project of that name is judged all the same.
    """

    def __init__(self, tree: ProjectTree, first_party: FirstParty) -> None:
        self._tree = tree
        self._first_party = first_party

    def excuse(self, module: str, folder: Path) -> str | None:
        # In a namespace, the last part alone says nothing.
        if "." not in module and (excuse := self._by_name(module, folder)):
            return excuse
        hosts = lists_holding(module)
        return f"it is a module that the host supplies ({', '.join(hosts)})" if hosts else None

    def _by_name(self, module: str, folder: Path) -> str | None:
        if _SPACY_MODEL.fullmatch(module):
            return "it is named like a spaCy model, and those are not on the index"
        if path := self._loose_modules.get(module):
            return f"{display(path)} may be meant, but is not on the import path"
        for above in folders_up(folder, self._tree.root):
            if self._first_party.has(above, module):
                return f"the one in {display(above)} may be meant, but is not on the import path"
        if path := self._checkouts.get(normalise(module)):
            return f"{display(path)} names a git repository that may provide it"
        if module.endswith(("_pb2", "_pb2_grpc")):
            return "it is named like a module that protoc generates"
        return None

    @cached_property
    def _loose_modules(self) -> dict[str, Path]:
        """Those in no package. Generated code is often written far from its source."""
        listing = self._tree.listing
        paths = [
            Path(folder, name)
            for folder, names in listing.files.items()
            if "__init__.py" not in names and not self._first_party.is_package(Path(folder))
            for name in names
        ]
        paths.sort(key=lambda path: path.parts)
        paths += listing.module_sources
        return {module: path for path in reversed(paths) for module in modules_from(path.name)}

    @cached_property
    def _checkouts(self) -> dict[Name, Path]:
        """Repositories that are installed from, cloned, or submodules."""
        paths = [each.path for each in self._tree.listing.sources if each.format != "python"]
        found: dict[Name, Path] = {}
        for path in [self._tree.root / ".gitmodules", *paths]:
            with suppress(UnreadableError):
                for address in _CHECKOUT.findall(read_regular_file(self._tree.files.locate(path))):
                    place = address.decode().partition("/")[2].partition("@")[0]
                    name = place.rstrip("/.").rpartition("/")[2].removesuffix(".git")
                    found.setdefault(normalise(name), path)
        return found


def _is_listed(parts: Sequence[str], patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(prefix, pattern) for prefix in _prefixes(parts) for pattern in patterns)


def _prefixes(parts: Sequence[str]) -> list[str]:
    """Longest first."""
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]

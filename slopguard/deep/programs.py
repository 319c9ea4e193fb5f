"""Collects a project's Python text, and what it takes from third-party modules."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.additions import Edit
from slopguard.collect.imports import Resolver
from slopguard.collect.memory import pack, signature, unpack
from slopguard.collect.parallel import share
from slopguard.collect.project import Document, ProjectTree
from slopguard.collect.requirement_sets import project_python
from slopguard.core.inventory import Code, Inventory, Program
from slopguard.core.model import Import, ImportStatement, Reading, Use, is_guess
from slopguard.core.settings import Settings
from slopguard.core.text import may_hold_secret
from slopguard.readers.decoding import Undecodable, decode_python
from slopguard.readers.python.uses import with_uses
from slopguard.readers.source import Source
from slopguard.store.disk import UnreadableError, find_root, real_path

_MOST_OTHER_FILES = 5000


class _FileWithUses(NamedTuple):
    real: Path
    code: Code
    imports: Sequence[ImportStatement]
    """Only those of other projects: most attributes in a project are of its own names."""


def read_program(
    tree: ProjectTree, resolver: Resolver, documents: Sequence[Document], found: Collection[Import]
) -> tuple[Program, list[Import]]:
    """`found` is what the resolver made of the documents. Also gives the uses in .py files."""
    foreign = {each.location for each in found}
    reported: dict[Path, Code] = {}
    jobs = []
    for document in documents:
        if document.reading.code:
            reported[document.real] = _code_of(tree, document)
        elif document.real.suffix == ".py" and (code := _code_in(tree, document.real)):
            reported[document.real] = code
            if statements := [e for e in document.reading.imports if e.location in foreign]:
                jobs.append(_FileWithUses(document.real, code, statements))
    readings = _read_uses(tree, jobs)
    uses = [
        use
        for document in documents
        if document.real in readings
        for use in resolver.uses(document, readings[document.real].imports)
    ]
    return _program_of(tree, reported, found), uses


def added_calls(edit: Edit, settings: Settings) -> Inventory:
    """The lines that an agent's edit adds, with the file's imports and the project's pins."""
    tree = ProjectTree(find_root(edit.path), settings, draft=edit.draft)
    if tree.excludes(edit.path):
        return Inventory()
    folder, place = edit.path.parent, real_path(edit.path)
    document = tree.complete(edit.read(edit.after, deep=True), folder, place)
    resolver = Resolver(tree, edit.with_drafted_modules(settings))
    mentions = list(resolver.mentions(document))
    earlier = edit.read(edit.before, deep=True)
    old_lines = frozenset(line.strip() for line, _ in earlier.code)
    old_lines = old_lines or frozenset(map(str.strip, edit.before.split("\n")))
    code = _code_of(tree, document, edit.after)
    code = code._replace(old_lines=old_lines, trusted_lines=old_lines)
    # As for a requirement, a comment that the edit itself adds quiets nothing.
    old = {use.location.text.strip() for each in earlier.imports for use in each.uses}
    new = [
        replace(each, ignores=frozenset())
        for each in mentions
        if not isinstance(each, Use) or each.location.text.strip() not in old
    ]
    readings = [document.reading, *(each.reading for each in tree.manifests_above(folder))]
    return Inventory(
        list(new),
        context=[each for reading in readings for each in reading.mentions if each.declares],
        own={name for reading in readings for name in reading.own_projects},
        programs=[_program_of(tree, {place: code}, mentions)],
    )


def _program_of(
    tree: ProjectTree, reported: Mapping[Path, Code], found: Collection[Import]
) -> Program:
    imports = tuple(each for each in found if not (isinstance(each, Use) or is_guess(each)))
    others = partial(_others, tree, list(reported))
    python = project_python(tree.root, tree.root)
    return Program(tuple(reported.values()), imports, others, python.version)


def _code_of(tree: ProjectTree, document: Document, text: str = "") -> Code:
    """The Python parts of a document, or else `text`, which is all of a .py file."""
    place = _place(tree, document.real)
    if not document.reading.code:
        return Code(tree.files.shown(document.real), place, Source("", text).text)
    texts, places = zip(*document.reading.code, strict=True)
    return Code(places[0].path, place, "\n".join(texts), places)


def _read_uses(tree: ProjectTree, jobs: Sequence[_FileWithUses]) -> dict[Path, Reading]:
    table, found = tree.memory.uses, dict[Path, Reading]()

    def stamp(job: _FileWithUses) -> str | None:
        status = tree.files.status(str(job.real)) if table.is_kept else None
        unchanged = signature(str(job.real), status) if status else None
        return unchanged and f"{unchanged} {[each.module for each in job.imports]}"

    def keep(job: _FileWithUses, reading: Reading, packed: str | None = None) -> None:
        found[job.real] = reading
        if valid_for := stamp(job):
            packed = packed or pack(reading)
            if not may_hold_secret(packed):
                table.put(str(job.real), valid_for, packed)

    for job in jobs:
        packed = table.get(str(job.real), stamp(job))
        if packed and (reading := unpack(packed, job.code.path)):
            found[job.real] = reading
    waiting = [job for job in jobs if job.real not in found]
    for job, packed in share(waiting, lambda j: keep(j, _read(j)), lambda j: pack(_read(j))):
        if reading := unpack(packed, job.code.path):
            keep(job, reading, packed)
    for job in waiting:
        if job.real not in found:
            keep(job, _read(job))
    return found


def _read(job: _FileWithUses) -> Reading:
    return Reading(imports=tuple(with_uses(job.imports, [Source(job.code.path, job.code.text)])))


def _code_in(tree: ProjectTree, path: Path) -> Code | None:
    try:
        text = decode_python(tree.files.data(tree.files.locate(path)))
    except (UnreadableError, Undecodable):
        return None  # Whoever reports the file says that it is unreadable.
    return Code(tree.files.shown(path), _place(tree, path), Source("", text).text)


def _others(tree: ProjectTree, reported: Sequence[Path]) -> list[Code]:
    """In a larger project, those nearest to the first reported file."""
    known, near = set(reported), set(reported[0].parents)
    paths = [
        each.path
        for each in tree.listing.sources
        if each.path.suffix in (".py", ".pyi") and each.path not in known
    ]
    if len(paths) > _MOST_OTHER_FILES:
        paths.sort(key=lambda path: -len(near.intersection(path.parents)))
    return list(islice(filter(None, (_code_in(tree, path) for path in paths)), _MOST_OTHER_FILES))


def _place(tree: ProjectTree, path: Path) -> tuple[str, ...]:
    depth = len(tree.root.parts)
    return path.parts[depth:] if path.parts[:depth] == tree.root.parts else (path.name,)

"""All that some paths refer to, with imports resolved and the project as context."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from slopguard.collect.imports.resolver import Resolver
from slopguard.collect.tree.includes import merge_mentions
from slopguard.collect.tree.project import Document
from slopguard.collect.tree.targets import Selection, select
from slopguard.core.model import Name, Problem, Reference
from slopguard.core.settings import Settings
from slopguard.store.catalogue import catalogue


@dataclass
class Inventory:
    """All that a scan puts before the engine."""

    references: list[Reference] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    context: list[Reference] = field(default_factory=list)
    own: set[Name] = field(default_factory=set)
    files: set[Path] = field(default_factory=set)
    included: set[Path] = field(default_factory=set)
    excluded: int = 0
    warnings: list[str] = field(default_factory=list)


def take_inventory(
    paths: Sequence[str], settings: Settings, *, stdin: bytes | None = None, remember: bool = False
) -> Inventory:
    """Everything short of asking an index. `remember` uses the cache, for a tree that stays."""
    return compile_inventory(select(paths or ["."], settings, stdin, remember=remember), settings)


def compile_inventory(
    selections: Sequence[Selection], settings: Settings, *, afar: bool = True
) -> Inventory:
    """Without `afar`, no tree is listed just to find the manifests in its other branches."""
    found = Inventory()
    for selection in selections:
        _add(selection, settings, found, afar)
        tree = selection.tree
        found.warnings += tree.memory.save(listed=tree.is_listed, read=selection.is_whole)
    found.problems = list(dict.fromkeys(found.problems))
    return found


def _add(selection: Selection, settings: Settings, found: Inventory, afar: bool) -> None:
    documents = selection.documents
    resolver = Resolver(selection.tree, settings)
    imported = dict.fromkeys(
        each for document in documents for each in resolver.references(document)
    )
    required = [each for document in documents for each in document.reading.references]
    manifests = _context(selection, required if afar else ())
    declared = [each for manifest in manifests for each in manifest.reading.references]

    # A file that is not reported may include one that is, as constraints or with an index.
    reported = {reference.location for reference in required}
    in_context = [reference for reference in declared if reference.location in reported]
    constraints = {reference.location for reference in in_context if not reference.declares}
    required = [replace(r, declares=False) if r.location in constraints else r for r in required]
    found.references += merge_mentions(required + in_context)
    found.references += imported
    found.context += merge_mentions(
        r for r in declared if r.declares and r.location not in reported
    )
    found.problems += selection.problems
    found.excluded += selection.excluded
    for document in documents:
        found.problems += document.reading.problems
        found.files |= {document.real, *document.required, *document.constraints}
        found.included |= document.required
    for document in (*documents, *manifests):
        found.own.update(document.reading.own_projects)


def _context(selection: Selection, required: Sequence[Reference]) -> list[Document]:
    """The manifests that can bear on the verdicts, nearest first."""
    tree = selection.tree
    folders = dict.fromkeys(document.folder for document in selection.documents)
    manifests = [manifest for folder in folders for manifest in tree.manifests_above(folder)]
    # An unranked requirement may be a sibling in a monorepo, or vouched for from afar.
    if tree.is_listed or any(catalogue().rank(each.name) is None for each in required):
        manifests += tree.all_manifests
    return list({(manifest.real, manifest.folder): manifest for manifest in manifests}.values())

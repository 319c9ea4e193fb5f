"""Where a reference gets its files from."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from slopguard.core.model import Name, Reference, normalise

_VCS = re.compile(r"(?:git|hg|svn|bzr)[+:@]", re.IGNORECASE)
_DISTRIBUTION_SUFFIXES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar")


def comes_from_index(reference: Reference) -> bool:
    """Whether the index's project of that name says anything about this reference.

    A checkout or a source snapshot only carries the name as a label. A file called
    `name-1.0.tar.gz` may well be the index's own, linked directly.
    """
    if reference.url is None:
        return True
    if _VCS.match(reference.url):
        return False
    from urllib.parse import unquote

    filename = unquote(re.split(r"[?#]", reference.url)[0]).rpartition("/")[2].lower()
    named = re.match(rf"{re.escape(reference.name)}-\d", normalise(filename))
    return named is not None and filename.endswith(_DISTRIBUTION_SUFFIXES)


def group_by_name(
    references: Iterable[Reference], context: Iterable[Reference]
) -> dict[Name, tuple[Reference, ...]]:
    """Group the references. An import gets its source from the project's declaration."""
    groups: dict[Name, dict[Reference, None]] = {}
    for reference in references:
        groups.setdefault(reference.name, {})[reference] = None
    declarations: dict[Name, Reference] = {}
    for reference in chain(chain.from_iterable(groups.values()), context):
        if reference.declares and reference.location.kind != "import":
            known = declarations.get(reference.name)
            if known is None or _precision(reference) > _precision(known):
                declarations[reference.name] = reference
    return {
        name: tuple(_inherit(each, declarations.get(name)) for each in group)
        for name, group in groups.items()
    }


def _precision(reference: Reference) -> tuple[bool, bool, bool]:
    return reference.url is not None, bool(reference.indexes), "==" in reference.specifier


def _inherit(reference: Reference, declaration: Reference | None) -> Reference:
    if declaration is None or reference.location.kind != "import":
        return reference
    return replace(
        reference,
        url=declaration.url,
        indexes=declaration.indexes,
        specifier=declaration.specifier,
        guessed=False,
    )

"""Tells an act that `import package` leads to from one that waits for its own module's import."""

from collections.abc import Collection

from slopguard.behaviour.comparison import new_sightings
from slopguard.behaviour.run import Run, Sighting


def at_package_import(run: Run) -> list[Sighting]:
    """Each starts at the line of a top-level module or package that leads to it."""
    layout = run.layout
    tops = [path for path in layout.modules if _is_top(run, layout.module_of(path))]
    starts = dict.fromkeys(tops, "")
    for path in (pending := list(starts)):
        for inner, line in run.imports.get(path, {}).items():
            if inner not in starts:
                starts[inner] = starts[path] or f"{path}:{line}"
                pending.append(inner)
    return [
        found._replace(act=found.act._replace(start=start or found.act.start))
        for path, start in starts.items()
        for found in _caused(run, path)
    ]


def _caused(run: Run, path: str) -> list[Sighting]:
    return [run.sightings[key] for key in run.caused.get(path, ()) if key in run.sightings]


def _is_top(run: Run, module: str) -> bool:
    """A namespace package has no code, so its users import what lies in it."""
    return not _packages(run, module)


def _packages(run: Run, module: str) -> list[str]:
    """The `__init__.py` files that run before it."""
    parents = (module[:at] for at, char in enumerate(module) if char == ".")
    return list(filter(None, map(run.layout.find, parents)))


def leads_to_more(new: Run, old: Run, changed: Collection[str]) -> bool:
    """Whether a changed module newly leads to an act. It loads all that they newly import."""
    for path in changed:
        module = new.layout.module_of(path)
        if path not in old.sources.members and not _is_top(new, module):
            continue  # It counts through whichever module imports it.
        # An import without a line was seen only in a trial, and may never be made.
        known = {inner for inner, line in old.imports.get(path, {}).items() if line}
        known.update(_packages(new, module))
        if new_sightings(_caused(new, path), _caused(old, path)) or _reaches_act(new, path, known):
            return True
    return False


def _reaches_act(run: Run, path: str, known: set[str]) -> bool:
    known.add(path)
    for importer in (pending := [path]):
        for inner in [each for each in run.imports.get(importer, ()) if each not in known]:
            known.add(inner)
            pending.append(inner)
            run.load(inner)
            if run.caused.get(inner) or inner in run.unread:
                return True
    return False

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
    parents = (module[:at] for at, char in enumerate(module) if char == ".")
    return not any(map(run.layout.find, parents))


def leads_to_more(new: Run, old: Run, changed: Collection[str]) -> bool:
    """Whether a changed module newly leads to an act. It loads all that they newly import."""
    if any(new_sightings(_caused(new, path), _caused(old, path)) for path in changed):
        return True
    pending = [
        inner
        for path in changed
        for inner in new.imports.get(path, ())
        if not old.imports.get(path, {}).get(inner)  # One without a line was only in a trial.
    ]
    seen = set(pending)
    for path in pending:
        new.load(path)
        if new.caused.get(path) or path in new.unread:
            return True
        pending += [inner for inner in new.imports.get(path, ()) if inner not in seen]
        seen.update(new.imports.get(path, ()))
    return False

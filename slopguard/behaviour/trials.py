"""Tries a release's changed definitions, to tell whether its other modules need reading."""

from collections.abc import Collection, Iterator

from slopguard.behaviour import effects
from slopguard.behaviour.comparison import places_of, words_of
from slopguard.behaviour.run import Run
from slopguard.behaviour.values import (
    Class,
    Descriptor,
    Function,
    Imported,
    Instance,
    Outside,
    Value,
    is_exact,
    is_tainted,
    leaves,
)

# Past this, to read the whole package is likely to be quicker.
_TRIAL_STEPS = 10_000


def may_affect_others(new: Run, old: Run, changed: Collection[str]) -> bool:
    """Whether an unchanged module that uses the changed ones could now do something else."""
    start = new.steps
    for path in changed:
        after = dict(_definitions(new.load(path).names))
        before = dict(_definitions(old.load(path).names)) if path in old.sources.members else {}
        if path in old.unread or new.load(path).stars != (old.load(path).stars if before else ()):
            return True
        for name, value in after.items():
            was = before.get(name, ())
            if _offers(value, name in before) - _offers(was, True):
                return True
            functions, earlier = _functions(value), _functions(was)
            if [_source(new, f) for f in functions] == [_source(old, f) for f in earlier]:
                continue
            acts = _trial(new, functions, name in before)
            if new.steps - start > 3 * _TRIAL_STEPS or (acts and acts - _trial(old, earlier, True)):
                return True
    return False


def _definitions(names: dict[str, Value], prefix: str = "") -> Iterator[tuple[str, Value]]:
    for name, value in list(names.items()):
        if name not in ("__all__", "__slots__", "__doc__"):
            yield prefix + name, value
        for atom in value if prefix.count(".") < 2 else ():
            if isinstance(atom, Class) and atom.name == name:
                yield from _definitions(atom.names, f"{prefix}{name}.")


def _offers(value: Value, is_used: bool) -> set[object]:
    """What in a value could change a caller's act. A new name matters only if it hides one."""
    found: set[object] = set()
    for atom in leaves(value):
        if isinstance(atom, Outside):
            found.add(effects.kind_of(atom.name) and atom.name)
            atom = atom.text
        if isinstance(atom, str) and (
            is_tainted(atom) or (is_used and (is_exact(atom) or "://" in atom))
        ):
            found.add(" ".join(words_of(atom)) or is_tainted(atom))
        elif is_used and isinstance(atom, Imported):
            found.add(atom)
        elif is_used and isinstance(atom, Function | Class | Instance):
            named = atom.of if isinstance(atom, Instance) else atom
            found.update(
                [named.name, *(getattr(base, "name", "") for base in getattr(named, "bases", ()))]
            )
    return found - {"", False, "0"}


def _functions(value: Value) -> list[Function]:
    found = []
    for atom in leaves(value):
        if isinstance(atom, Function):
            # A decorator's wrapper holds the function that was written.
            held = atom.scope.names.values() if atom.scope.parent else ()
            found += [atom, *(a for each in held for a in each if isinstance(a, Function))]
        elif isinstance(atom, Descriptor):
            found += [each for each in atom.function if isinstance(each, Function)]
    return found


def _source(run: Run, function: Function) -> object:
    node = function.definition
    first, last = (
        node
        if isinstance(node, tuple)
        else (getattr(node, "lineno", 1), getattr(node, "end_lineno", None))
    )
    return "\n".join(run.sources.lines(function.scope.path)[first - 1 : last or first]).rstrip()


def _trial(run: Run, functions: list[Function], is_used: bool) -> set[object]:
    """What the functions do and give back, if they are called."""
    found: set[object] = set()
    for function in functions:
        if (outcome := run.trial(function, _TRIAL_STEPS)) is None:
            return {object()}  # It could do anything.
        found |= _offers(outcome[0], is_used)
        found |= {(meaning, len(places)) for meaning, places in places_of(outcome[1]).items()}
    return found

"""Tells what a release adds from what the one before it did already."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from slopguard.behaviour import effects
from slopguard.behaviour.run import Run, Sighting
from slopguard.behaviour.values import (
    MARK,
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
from slopguard.core.behaviour import Effect

# Not a host's number, nor part of a longer word.
_VERSION = re.compile(
    r"(?<![\d.@])(?<!//)\d+\.\d+(?:\.\d+)?(?:\.?(?:a|b|rc|dev|post)\d+)*(?!\.?\d)"
)
_TELLING = re.compile(
    r"\w+://\S+|digest:\S+|\b(?:environ|__import__|exec|eval|system|subprocess)\b"
)
# Past this, to read the whole package is likely to be quicker.
_TRIAL_STEPS = 10_000


def new_sightings(new: Iterable[Sighting], old: Iterable[Sighting]) -> list[Sighting]:
    """Those that do something in more places than before."""
    before, found = _places(old), []
    for meaning, places in _places(new).items():
        known = before.get(meaning, {}).values()
        if (count := len(places) - len(known)) > 0:
            # Which of several alike is the new one can only be guessed.
            lines = {(each.act.path, each.act.text) for each in known}
            found += sorted(places.values(), key=lambda s: (s.act.path, s.act.text) not in lines)[
                -count:
            ]
    return found


def _places(sightings: Iterable[Sighting]) -> dict[object, dict[object, Sighting]]:
    places: dict[object, dict[object, Sighting]] = defaultdict(dict)
    for each in sightings:
        if each.act.effect is Effect.COMPUTED_CODE and not is_tainted(each.detail):
            # A template is filled anew for each class or function that uses it.
            words = [each.shape, *sorted(set(_TELLING.findall(each.detail)))]
        else:
            words = _words(each.detail)
        meaning = each.act.effect, each.act.trigger, tuple(words)
        places[meaning][each.act.path, each.act.line, each.column] = each
    return places


def _words(text: str) -> list[str]:
    return _VERSION.sub("0", MARK.sub(" ", text)).replace("/", " ").split()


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
            found.add(" ".join(_words(atom)) or is_tainted(atom))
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
        found |= {(meaning, len(places)) for meaning, places in _places(outcome[1]).items()}
    return found

"""Tells what a release adds from what the one before it did already."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from slopguard.behaviour.run import Run, Sighting
from slopguard.behaviour.values import MARK, UNKNOWN, is_tainted
from slopguard.core.behaviour import Effect

# Not a host's number, nor part of a longer word.
_VERSION = re.compile(
    r"(?<![\d.@])(?<!//)\d+\.\d+(?:\.\d+)?(?:\.?(?:a|b|rc|dev|post)\d+)*(?!\.?\d)"
)
_TELLING = re.compile(
    r"\w+://\S+|digest:\S+|\b(?:environ|__import__|exec|eval|system|subprocess)\b"
)
# Such tools as pkg-config and pg_config, asked only to print where a library is.
_QUERY = re.compile(
    # Where the tool is one of several paths, a space in them splits it into words.
    rf"(?P<tool>(?: ?\S*(?:[-_]config|pkgconf)(?:\.exe)?(?:{UNKNOWN}\S*)?(?= ))++)"
    r"(?: --(?:\w*(?:libs|flags|include|dir|version|prefix)[\w-]*|exists|static))++"
    rf"(?P<libraries>(?: \w[\w.+-]*)*+)(?: {UNKNOWN})*(?P<environment>\n.*)",
    re.DOTALL,
)


def new_sightings(new: Iterable[Sighting], old: Collection[Sighting]) -> list[Sighting]:
    """Those that do something in more places than before."""
    before, found = places_of(old), []
    for meaning, places in places_of(_as_worded_before(new, old)).items():
        known = before.get(meaning, {}).values()
        if (count := len(places) - len(known)) > 0:
            # Which of several alike is the new one can only be guessed.
            lines = {(each.act.path, each.act.text) for each in known}
            ordered = sorted(places.values(), key=lambda s: (s.act.path, s.act.text) not in lines)
            found += ordered[-count:]
    return found


def at_package_import(run: Run) -> list[Sighting]:
    """The acts that `import package` leads to, each starting at the line that does so."""
    # A namespace package has no code, so its users import what lies in it.
    tops = [path for path in run.layout.modules if not run.layout.packages_above(path)]
    starts = dict.fromkeys(tops, "")
    for path in (pending := list(starts)):
        for inner, line in run.imports.get(path, {}).items():
            if inner not in starts:
                starts[inner] = starts[path] or f"{path}:{line}"
                pending.append(inner)
    return [
        found._replace(act=found.act._replace(start=start or found.act.start))
        for path, start in starts.items()
        for found in run.sightings_of(path)
    ]


def _as_worded_before(new: Iterable[Sighting], old: Collection[Sighting]) -> Iterator[Sighting]:
    """A call that fills the same template in another way is the same call."""
    known = {each.shape for each in old}
    shapes = {
        tuple(words_of(each.detail)): each.shape
        for each in old
        if each.act.effect is Effect.COMPUTED_CODE and not MARK.match(each.detail)
    }
    for each in new:
        shape = each.shape if each.shape in known else shapes.get(tuple(words_of(each.detail)))
        yield each._replace(shape=shape or each.shape)


def places_of(sightings: Iterable[Sighting]) -> dict[object, dict[object, Sighting]]:
    places: dict[object, dict[object, Sighting]] = defaultdict(dict)
    for each in sightings:
        if each.act.effect is Effect.COMPUTED_CODE and not is_tainted(each.detail):
            # A template is filled anew for each class or function that uses it.
            words = [each.shape, *sorted(set(_TELLING.findall(each.detail)))]
        elif each.act.effect is Effect.PROCESS:
            words = _words_of_command(each.detail)
        else:
            words = words_of(each.detail)
        meaning = each.act.effect, each.act.trigger, tuple(words)
        places[meaning][each.act.path, each.act.line, each.column] = each
    return places


def _words_of_command(command: str) -> list[str]:
    query = "--" in command and _QUERY.fullmatch(command)
    if query and (not query["libraries"] or re.search("pkg-?conf", query["tool"])):
        command = f"{query['tool']} --query{query['environment']}"
    # A word that begins and ends with a mark lists what it may be made of, in no order.
    return words_of(
        " ".join(
            " ".join(sorted(set(MARK.split(word)))) if word[0] == word[-1] == UNKNOWN else word
            for word in command.split()
        )
    )


def words_of(text: str) -> list[str]:
    return _VERSION.sub("0", MARK.sub(" ", text)).replace("/", " ").split()

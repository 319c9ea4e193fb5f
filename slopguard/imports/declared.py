"""Which of the projects that some manifests declare provides a module."""

from collections.abc import Iterable, Sequence

from slopguard.model import Name, normalise
from slopguard.names.catalogue import Provider, catalogue
from slopguard.tree.project import Document

_EMPTY_WORDS = frozenset({"", "py", "python", "python3"})


class Declared:
    def __init__(self, manifests: Iterable[Document]) -> None:
        """Earlier manifests win."""
        references = (each for manifest in manifests for each in manifest.reading.references)
        names = dict.fromkeys(reference.name for reference in references if reference.declares)
        self._position = {name: position for position, name in enumerate(names)}
        self._by_module: dict[str, list[Name]] = {}
        self._unlisted: list[Name] = []
        for name in names:
            modules = catalogue().modules_of(name)
            for module in modules:
                self._by_module.setdefault(module, []).append(name)
            if not modules:
                self._unlisted.append(name)

    def provider(
        self, parts: Sequence[str], shortest: int, known: Sequence[Provider]
    ) -> Name | None:
        """The longest match of at least `shortest` parts. `known` is what the catalogue offers."""
        for length in range(len(parts), shortest - 1, -1):
            module = ".".join(parts[:length])
            matches = [
                p.project for p in known if p.module == module and p.project in self._position
            ]
            matches += self._by_module.get(module, ())
            name = normalise(module)
            # `from flask import login` is not flask-login, whose modules are known.
            if name in self._position and (length == 1 or name in self._unlisted):
                matches.append(name)
            if matches:
                return min(matches, key=self._position.__getitem__)
        return None

    def sharing_a_word(self, module: str) -> list[Name]:
        """Of the projects whose modules are not known."""
        words = _words(module)
        return [name for name in self._unlisted if words & _words(name)]


def _words(spelling: str) -> set[str]:
    words = set(normalise(spelling).split("-"))
    bare = {word.removeprefix("py").removesuffix("py").rstrip("0123456789") for word in words}
    return (words | {word for word in bare if len(word) > 2}) - _EMPTY_WORDS

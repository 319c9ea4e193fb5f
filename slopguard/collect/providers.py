"""Which project provides a module, by the manifests and by the bundled import table."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from slopguard.collect.memory import Table
from slopguard.collect.project import Document
from slopguard.core.model import Name, normalise
from slopguard.store.catalogue import ModuleProvider, catalogue, squash

_EMPTY_WORDS = frozenset({"", "py", "python", "python3"})
_API_VERSION = re.compile(r"_v\d\w*+")

# Deeper than any distribution's boundary. It keeps the work on an absurd line linear.
_MAX_PARTS = 12
_FEW_NAMES = 4


class Known(NamedTuple):
    module: str
    """The import, with the name taken from it if that is what selects the project."""
    providers: tuple[ModuleProvider, ...]
    shortest: int
    """How many leading parts it takes to tell the project: 3 for google.cloud.storage."""
    is_bare_namespace: bool = False
    """Such as `import google.cloud`, which names no project."""

    @property
    def is_ranked(self) -> bool:
        return any(provider.rank is not None for provider in self.providers)

    @property
    def is_unambiguous(self) -> bool:
        """No manifest elsewhere in the tree is likely to know better."""
        if not self.providers or not (best := self.providers[0]).certain:
            return False
        return len(self.providers) == 1 or best.project == normalise(best.module)


class DeclaredProjects:
    def __init__(self, manifests: Sequence[Document], known: Table) -> None:
        """Earlier manifests win."""
        mentions = (each for manifest in manifests for each in manifest.reading.mentions)
        # What people asked for comes before what a lock adds to it.
        ordered = sorted(mentions, key=lambda mention: mention.location.kind == "lock")
        names = dict.fromkeys(mention.name for mention in ordered if mention.declares)
        self._from_conda = {
            spelling
            for manifest in manifests
            for package in manifest.reading.conda_packages
            for spelling in _module_spellings(package)
        }
        self._by_spelling = {squash(name): name for name in names}
        self._position = {name: position for position, name in enumerate(names)}
        self._by_module: dict[str, list[Name]] = {}
        self._unlisted: list[Name] = []
        for name, modules in zip(names, _modules_of(list(names), known), strict=True):
            for module in modules:
                self._by_module.setdefault(module, []).append(name)
            if not modules:
                self._unlisted.append(name)

    def provider(
        self, parts: Sequence[str], shortest: int, known: Sequence[ModuleProvider]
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
        return self._spelt_like(parts, shortest) if shortest > 1 else None

    def _spelt_like(self, parts: Sequence[str], shortest: int) -> Name | None:
        """In a namespace: google.cloud.security.privateca_v1 is google-cloud-private-ca."""
        words = [_API_VERSION.sub("", part) for part in parts]
        namespace, rest = words[: shortest - 1], words[shortest - 1 :]
        for chosen in (rest[:3], rest[:2], rest[:1], rest[1:2]):
            if chosen and (name := self._by_spelling.get(squash("".join(namespace + chosen)))):
                return name
        return None

    def conda_provides(self, parts: Sequence[str]) -> bool:
        """Told by name alone, since no channel is asked."""
        return bool(self._from_conda) and squash("".join(parts)) in self._from_conda

    def sharing_a_word(self, module: str) -> list[Name]:
        """Of the projects whose modules are not known."""
        words = words_of(module)
        return [name for name in self._unlisted if words & words_of(name)]


def _module_spellings(package: Name) -> set[str]:
    """`pymol-open-source` may provide pymol, `python-gdcm` gdcm, and `tblite-python` tblite."""
    words = [word for word in package.split("-") if word not in _EMPTY_WORDS]
    starts = ["".join(words[:length]) for length in range(1, min(len(words), 6) + 1)]
    return {squash(each) for each in (package, *starts)}


def _modules_of(names: list[Name], known: Table) -> list[Sequence[str]]:
    """Remembered, since nearly each name has a page of its own in the catalogue to unpack."""
    stamp = " ".join(names) if len(names) > _FEW_NAMES else None
    key = f"modules {names[:3]} {len(names)}"
    found = known.get(key, stamp) if stamp else None
    if type(found) is not list or len(found) != len(names):
        found = [catalogue().modules_of(name) for name in names]
        known.put(key, stamp, found)
    return found


def words_of(spelling: str) -> set[str]:
    words = set(normalise(spelling).split("-"))
    bare = {word.removeprefix("py").removesuffix("py").rstrip("0123456789") for word in words}
    return (words | {word for word in bare if len(word) > 2}) - _EMPTY_WORDS


def parts_of(module: str, name: str | None) -> list[str]:
    return [*module.split("."), *([name] if name else [])][:_MAX_PARTS]


@lru_cache(maxsize=4096)
def known_about(module: str, name: str | None) -> Known:
    parts = parts_of(module, name)
    providers = catalogue().providers(".".join(parts))
    if not providers and name:
        # `from airflow import DAG`: a namespace can have contents of its own.
        providers = catalogue().providers(module)
    if providers and providers[0].certain:
        shortest = providers[0].module.count(".") + 1
    else:
        prefixes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        namespaces = [prefix for prefix in prefixes if catalogue().is_namespace(prefix)]
        shortest = namespaces[-1].count(".") + 2 if namespaces else 1
    if shortest > len(parts):
        return Known(module, providers, len(parts), is_bare_namespace=True)
    return Known(max(module, ".".join(parts[:shortest]), key=len), providers, shortest)

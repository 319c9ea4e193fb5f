"""Who requires whom, by a lock's own word. That is shown with a finding, and earns no trust."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.core.requirers import requirer_chains
from slopguard.readers.pep508 import recognise_name
from slopguard.readers.source import Source


class Edges:
    def __init__(self) -> None:
        self.requires: dict[Name, list[Name]] = {}
        self.projects: set[Name] = set()
        """The user's own, for which the lock was made."""
        self.asked_for: set[Name] = set()
        """Requirements of a script, or of a file that names no project."""

    def add(self, requirer: str, required: Iterable[Name]) -> None:
        if is_valid_name(requirer):
            self.requires.setdefault(normalise(requirer), []).extend(required)

    def set_chains(self, source: Source) -> None:
        """What the user's own files require gets none: it is no transitive project."""
        chains = requirer_chains(self.requires, self.projects | self.asked_for)
        for number, mention in enumerate(source.mentions):
            chain = chains.get(mention.name)
            if chain and chain[-1] not in self.projects:
                source.mentions[number] = replace(mention, chain=chain)


def names_required(lines: Collection[str]) -> list[Name]:
    return [normalise(found[1]) for found in map(recognise_name, lines) if found]

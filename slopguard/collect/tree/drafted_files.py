"""Lets the readers see a draft in place of the disk."""

from dataclasses import dataclass, field
from pathlib import Path

from slopguard.collect.tree.draft import Draft
from slopguard.collect.tree.files import Files
from slopguard.core.model import Mention, Name, Problem, Reading
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError, display, real_path


@dataclass
class Wanted:
    mentions: list[Mention] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    context: list[Mention] = field(default_factory=list)
    own: set[Name] = field(default_factory=set)
    incomplete: bool = False
    """There is more, but the command's text does not say what."""

    def __bool__(self) -> bool:
        return bool(self.mentions or self.problems or self.indexes or self.incomplete)


class DraftedFiles(Files):
    def __init__(self, draft: Draft, within: Path | None = None) -> None:
        # No variable is expanded: its value would be sent to the index as a name.
        super().__init__(within, {})
        self._draft = draft

    def read(self, real: Path, format: str | None) -> Reading:
        if real not in self._draft.texts:
            return super().read(real, format)
        text = self._draft.texts[real]
        if text is None or real in self._draft.removed:
            raise UnreadableError("it is about to be replaced")
        return formats.read(display(real), text.encode(errors="replace"), format=format)

    def names_in(self, folder: Path) -> list[str]:
        here = real_path(folder)
        kept = (path for path in self._draft.texts if path not in self._draft.removed)
        added = {path.parts[len(here.parts)] for path in kept if here in path.parents}
        return sorted({*super().names_in(folder), *added})

"""What the project's environments hold, read from their metadata. Nothing in them is run."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from slopguard.core.model import Name, Requirement, normalise

_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
_LAYOUTS = ("lib/*/site-packages", "lib/*/dist-packages", "Lib/site-packages")


class Installed:
    def __init__(self, folder: Path, root: Path) -> None:
        self._sites = [
            site
            for environment in dict.fromkeys(_environments(folder, root))
            for layout in _LAYOUTS
            for site in environment.glob(layout)
        ]
        self._records = [record for site in self._sites for record in site.glob("*.*-info")]
        self.names: set[Name] = {normalise(each.stem.partition("-")[0]) for each in self._records}

    def has_module(self, module: str) -> bool:
        places = (site.joinpath(*module.split(".")) for site in self._sites)
        return any(os.path.isdir(each) or os.path.isfile(f"{each}.py") for each in places)

    def requirements(self) -> Iterator[Requirement]:
        """Without those behind extras: the metadata does not say which were chosen."""
        from importlib.metadata import Distribution

        from slopguard.readers.manifests.metadata import requirement_in

        for record in self._records:
            with suppress(OSError, ValueError):
                for line in Distribution.at(record).requires or ():
                    if mention := requirement_in(line, (), record.stem):
                        yield mention


def _environments(folder: Path, root: Path) -> Iterator[Path]:
    """The active ones, and the virtual environments from `folder` up to the project's top."""
    for variable in _VARIABLES:
        if value := os.environ.get(variable):
            yield root / value
    if python := shutil.which("python") or shutil.which("python3"):
        yield Path(python).parent.parent
    inside = (each for each in (folder, *folder.parents) if each.is_relative_to(root))
    for place in (*inside, root):
        yield from (marker.parent for marker in place.glob("*/pyvenv.cfg"))

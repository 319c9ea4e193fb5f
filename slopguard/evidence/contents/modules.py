"""The modules of one wheel, read as they are needed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from slopguard.core.wheel import Wheel, WheelError
from slopguard.evidence.contents.outline import COMPILED, Outline
from slopguard.evidence.contents.outlines import Outlines

Path = tuple[str, ...]

NAMESPACE = "plug-in namespace"
MAX_FILES_READ = 2000
_BATCH = 16
_MAX_DEPTH = 24
_DEFINITION = re.compile(rb"\n(?:class|def|async def) (\w++)[(:\[]")
_SOURCES = ("py", "pyi")
_BINARIES = ("so", "pyd", "pyc", "dylib")


class Modules:
    def __init__(self, wheel: Wheel, outlines: Outlines) -> None:
        self.wheel = wheel
        self._outlines = outlines
        self._read: dict[str, Outline] = {}
        self._defined: dict[str, set[str]] = {}
        self.files: dict[Path, list[str]] = {}
        """A folder with no `__init__` has none."""
        self.children: dict[Path, set[str]] = {}
        """For packages only."""
        self.runs_at_startup = any(p.endswith(".pth") and "/" not in p for p in wheel.paths)
        for path in sorted(wheel.paths):
            self._add(path)

    def _add(self, path: str) -> None:
        *folders, filename = path.split("/")
        if len(folders) > _MAX_DEPTH:
            return
        stem, kind = filename.partition(".")[0], filename.rpartition(".")[2]
        is_code = kind in _BINARIES or (kind in _SOURCES and filename == f"{stem}.{kind}")
        module = (*folders, stem) if is_code and stem != "__init__" else tuple(folders)
        for length in range(len(module)):
            self.children.setdefault(module[:length], set()).add(module[length])
            self.files.setdefault(module[: length + 1], [])
        if is_code and module:
            self.files[module].append(path)
            if stem == "__init__":
                self.children.setdefault(module, set())

    def sources(self, module: Path) -> list[str]:
        return [path for path in self.files[module] if path.rpartition(".")[2] in _SOURCES]

    def is_compiled(self, module: Path) -> bool:
        kinds = {path.rpartition(".")[2] for path in self.files[module]}
        return "py" not in kinds and not kinds.isdisjoint(_BINARIES)

    def defines(self, module: Path, name: str) -> bool:
        """A quick look for a class or a function, which spares most modules their parse."""
        self.skim([module])
        return any(name in self._defined[path] for path in self.sources(module))

    def skim(self, modules: Iterable[Path]) -> None:
        """Fetch together what `defines` would fetch one by one."""
        for path, source in self._unread(modules, self._defined):
            self._defined[path] = {name.decode() for name in _DEFINITION.findall(b"\n" + source)}

    def load(self, modules: Iterable[Path]) -> None:
        """Fetch together what `outlines` would fetch one by one."""
        for path, source in self._unread(modules, self._read):
            self._read[path] = self._outlines.of(source)

    def _unread(
        self, modules: Iterable[Path], read: Collection[str]
    ) -> Iterator[tuple[str, bytes]]:
        wanted = sorted(
            {path for each in modules for path in self.sources(each) if path not in read}
        )
        if len(read) + len(wanted) > MAX_FILES_READ:
            raise WheelError(f"over {MAX_FILES_READ} modules of one wheel would have to be read")
        return self.texts(wanted)

    def texts(self, paths: list[str]) -> Iterator[tuple[str, bytes]]:
        for start in range(0, len(paths), _BATCH):
            yield from self.wheel.read(paths[start : start + _BATCH]).items()

    def outlines(self, module: Path) -> list[Outline]:
        """Of its source and of its stub: either may know a name that the other lacks."""
        if sources := self.sources(module):
            self.load([module])
            return [self._read[path] for path in sources]
        why = COMPILED if self.files[module] else NAMESPACE
        return [Outline(all_is="computed", hides_names=why, hides_modules=why)]

    def absolute(self, target: str, origin: Path) -> Path:
        """What a dotted name, perhaps relative, means in the module `origin`."""
        rest = target.lstrip(".")
        level = len(target) - len(rest)
        package = origin if origin in self.children else origin[:-1]
        base = package[: max(len(package) - level + 1, 0)] if level else ()
        return (*base, *filter(None, rest.split(".")))

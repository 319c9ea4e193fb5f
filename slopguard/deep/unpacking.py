"""The Python text of wheels, in a folder of the cache for each digest. Nothing else is unpacked."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slopguard.core.model import Mention, Name
from slopguard.deep.hints import with_hints
from slopguard.index.replies import MAX_MEMBER, MAX_READ, MIB, Wheel, WheelError
from slopguard.readers.manifests.metadata import core_metadata
from slopguard.store.disk import cause, real_path, wheel_texts_dir

MOST_BYTES = 1024 * MIB
_FORMAT = 2  # It goes up whenever the hints change, since stored texts hold them.
_BLOCK = 4096
_BATCH_BYTES = 16 * MIB
_IN_USE_SECONDS = 3600
_BINARIES = ("so", "pyd")
# Stands for a module that cannot be read, so that anything may be taken from it.
_ANYTHING = b"def __getattr__(name): ...\n"


class Library(NamedTuple):
    name: Name
    version: str
    folder: Path

    @property
    def site(self) -> Path:
        return self.folder / "site"

    def requirements(self) -> list[str]:
        with suppress(OSError, ValueError):
            return list(json.loads((self.folder / "requirements.json").read_bytes()))
        return []


def unpack(name: Name, wheel: Wheel) -> Library:
    """Raises WheelError."""
    # ty names files by their real paths, and its answers are matched against this folder.
    library = Library(name, wheel.version, real_path(_folder_of(wheel)))
    try:
        if _is_whole(library):
            with suppress(OSError):  # A cache that is read-only still serves.
                os.utime(library.folder)
        else:
            _write_whole(library, wheel)
    except OSError as error:
        message = f"the text of {name} {wheel.version} could not be stored: {cause(error)}"
        raise WheelError(message, transient=True) from None
    return library


def with_stored_texts(
    wheels: Mapping[Mention, Wheel | WheelError],
) -> dict[Mention, Wheel | WheelError]:
    wrapped = {id(each): each for each in wheels.values()}  # Thousands of uses may share one.
    wrapped |= {n: _WithStoredTexts(w) for n, w in wrapped.items() if not isinstance(w, WheelError)}
    return {mention: wrapped[id(each)] for mention, each in wheels.items()}


def trim(in_use: Iterable[Library]) -> None:
    """Down to `MOST_BYTES`, the longest unused first. Another run may be using a recent one."""
    entries = []
    with suppress(OSError):
        entries = [_entry(folder) for folder in real_path(wheel_texts_dir()).iterdir()]
    kept = {each.folder for each in in_use}
    total = sum(size for _, size, _ in entries)
    for used, size, folder in sorted(entries):
        is_idle = time.time() - used > _IN_USE_SECONDS and folder not in kept
        if is_idle and (total > MOST_BYTES or not size):
            doomed = folder.with_name(f"draft-{os.urandom(8).hex()}")
            with suppress(OSError):
                shutil.rmtree(folder.rename(doomed))
                total -= size


class _WithStoredTexts:
    """A wheel that is not asked again for what has been unpacked."""

    def __init__(self, wheel: Wheel) -> None:
        self.version, self.key, self.is_platform = wheel.version, wheel.key, wheel.is_platform
        self.paths, self.sizes, self.import_names = wheel.paths, wheel.sizes, wheel.import_names
        self._wheel, self._site = wheel, _folder_of(wheel) / "site"

    def read(self, paths: Iterable[str], *, keep: bool = True) -> dict[str, bytes]:
        found, rest = {}, []
        for path in filter(self.paths.__contains__, paths):
            try:
                found[path] = (self._site / path).read_bytes()
            except OSError:
                rest.append(path)
        return found | self._wheel.read(rest, keep=keep) if rest else found


def _folder_of(wheel: Wheel) -> Path:
    """`cache clear` knows its entries by their form: a digest, and at most a suffix."""
    return wheel_texts_dir() / f"{wheel.key}.{_FORMAT}"


def _is_whole(library: Library) -> bool:
    """A cleaner of caches may have taken some files, and ty would say nothing of their names."""
    with suppress(OSError, ValueError):
        return int((library.folder / "count").read_text()) == _count_files(library.site)
    return False


def _count_files(site: Path | str) -> int:
    return sum(len(names) for _, _, names in os.walk(site))


def _write_whole(library: Library, wheel: Wheel) -> None:
    """Under another name first, so that no run meets half of a wheel."""
    sources = {path: size for path, size in wheel.sizes.items() if _is_wanted(path)}
    readable = {path: size for path, size in sources.items() if size <= MAX_MEMBER}
    if sum(readable.values()) > MAX_READ:
        message = f"the wheel of {library.name} has more than {MAX_READ // MIB} MiB of Python text"
        raise WheelError(message, is_refusal=True)
    library.folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=library.folder.parent))
    try:
        site = str(draft / "site")
        os.mkdir(site)
        unreadable = [*(sources.keys() - readable.keys()), *_compiled(wheel.paths)]
        _write(site, dict.fromkeys(unreadable, _ANYTHING))
        for batch in _batches(readable):
            _write(site, wheel.read(batch, keep=False))
        (draft / "requirements.json").write_text(json.dumps(_requirements(wheel)))
        (draft / "size").write_text(str(sum(readable.values()) + _BLOCK * len(sources)))
        (draft / "count").write_text(str(_count_files(site)))
        if library.folder.exists() and not _is_whole(library):
            shutil.rmtree(library.folder)
        try:
            draft.rename(library.folder)
        except OSError:
            if not _is_whole(library):  # Otherwise another run was quicker.
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _requirements(wheel: Wheel) -> tuple[str, ...]:
    paths = [path for path in wheel.paths if path.endswith(".dist-info/METADATA")]
    own = [path for path in paths if path.count("/") == 1][:1]
    found = core_metadata(b"".join(wheel.read(own, keep=False).values()))
    return found.requirements if found else ()


def _is_wanted(path: str) -> bool:
    """A wheel's own tests are often half of its text."""
    is_text = path.endswith((".py", ".pyi", "/py.typed"))
    return is_text and "/tests/" not in f"/{path}" and ":" not in path


def _compiled(paths: frozenset[str]) -> Iterator[str]:
    for path in paths:
        folder, slash, filename = path.rpartition("/")
        module = f"{folder}{slash}{filename.partition('.')[0]}"
        is_compiled = filename.rpartition(".")[2] in _BINARIES and _is_wanted(f"{module}.pyi")
        if is_compiled and paths.isdisjoint((f"{module}.py", f"{module}.pyi")):
            yield f"{module}.pyi"


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for path, size in sizes.items():
        batch.append(path)
        total += size
        if total > _BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _write(site: str, files: dict[str, bytes]) -> None:
    """The wheel's reader has refused every path that is not a plain relative one."""
    for folder in {path.rpartition("/")[0] for path in files}:
        os.makedirs(f"{site}/{folder}", exist_ok=True)
    for path, data in files.items():
        with open(f"{site}/{path}", "wb", buffering=0) as file:
            file.write(with_hints(path, data))


def _entry(folder: Path) -> tuple[float, int, Path]:
    """What a killed run left behind has no size."""
    size = 0
    with suppress(OSError, ValueError):
        size = int((folder / "size").read_text())
    return folder.stat().st_mtime, size, folder

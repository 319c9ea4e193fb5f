"""Files on disk: slopguard's own folders, safe reads, whole replacements and private modes."""

import os
import stat
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from slopguard.core.errors import UsageError
from slopguard.core.installers import CACHE_OWNERS
from slopguard.readers.decoding import MAX_FILE_BYTES
from slopguard.store.system_folders import policy_places

# Cannot be read or made. An unexpanded "~" would be a folder that the scanned tree can supply.
_NO_HOME = Path(os.devnull, "no-home-folder")

POLICY_VARIABLE = "SLOPGUARD_POLICY"

OUTSIDE = "it leads outside the scanned tree"

PRIVATE = 0o600
_OTHERS = 0o077
_REPLACE_ATTEMPTS, _REPLACE_PAUSE = 40, 0.05

# In order of trust: docs/ and tests/ often have a requirements.txt of their own.
_MARKERS = (
    ("slopguard.toml", "pyproject.toml", "setup.py", "setup.cfg"),
    ("requirements.txt", "requirements.in", "Pipfile", "environment.yml"),
)


def home_dir() -> Path:
    home = Path(os.path.expanduser("~"))
    return home if home.is_absolute() else _NO_HOME


def cache_dir() -> Path:
    return _folder("user_cache_path")


def wheel_texts_dir() -> Path:
    return cache_dir() / "wheel-texts"


def clones_dir() -> Path:
    return cache_dir() / "clones"


def served_files_dir() -> Path:
    return cache_dir() / "served-files"


def served_pages_dir() -> Path:
    return cache_dir() / "served-pages"


def data_dir() -> Path:
    return _folder("user_data_path")


def config_dir() -> Path:
    return _folder("user_config_path")


def machine_policies() -> list[Path]:
    return list(dict.fromkeys(map(Path, policy_places())))


def named_policy() -> Path | None:
    given = os.environ.get(POLICY_VARIABLE, "").strip()
    return Path(os.path.abspath(os.path.expanduser(given))) if given else None


def _folder(kind: str) -> Path:
    if home := os.environ.get("SLOPGUARD_HOME"):
        expanded = os.path.expanduser(home)
        return _NO_HOME if expanded.startswith("~") else Path(expanded).absolute()
    import platformdirs

    try:
        folder: Path = getattr(platformdirs.PlatformDirs("slopguard", appauthor=False), kind)
    except RuntimeError:
        return _NO_HOME
    return folder if folder.is_absolute() else _NO_HOME


class UnreadableError(Exception):
    """The message is a clause that gives the cause, and none of the content."""


def display(path: Path) -> str:
    """The path as reports show it."""
    try:
        return os.path.relpath(path).replace(os.sep, "/")
    except (ValueError, OSError):  # Another drive, or the working folder is gone.
        return path.as_posix()


def real_path(path: Path) -> Path:
    # Unlike Path.resolve, this does not raise on a symlink loop.
    return Path(os.path.realpath(path))


def is_inside(real: Path, tree: Path) -> bool:
    """Whether a resolved path is part of the tree. Git's own folder is not: it may hold tokens."""
    depth = len(tree.parts)
    return real.is_relative_to(tree) and ".git" not in map(str.lower, real.parts[depth:])


def cause(error: OSError) -> str:
    text = error.strerror or type(error).__name__
    return text[0].lower() + text[1:]


def read_regular_file(path: Path) -> bytes:
    try:
        # Looked at first, since opening a FIFO or a device can block or have effects.
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
            raise UnreadableError(f"it is {kind}")
        with open(path, "rb", buffering=0) as file:
            return read_limited(file)
    except OSError as error:
        raise UnreadableError(cause(error)) from error


def read_limited(file: BinaryIO) -> bytes:
    data = bytearray()
    while chunk := file.read(1 << 16):
        data += chunk
        if len(data) > MAX_FILE_BYTES:
            raise UnreadableError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    return bytes(data)


def make_private(path: Path) -> bool:
    """True if others had access. A file that cannot be changed is left as it is."""
    with suppress(OSError):
        if os.name != "nt" and (mode := os.stat(path).st_mode) & _OTHERS:
            os.chmod(path, mode & 0o7777 & ~_OTHERS)
            return True
    return False


def make_private_folder(folder: Path) -> None:
    """Missing parents are private too. A folder that exists stays as it is: it may be shared."""
    for each in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
        each.mkdir(mode=0o700, exist_ok=True)


def make_stored_files_private() -> None:
    """Earlier releases left these open, and a run may never come to use some of them."""
    guarded = [f"slopguard-{name}{end}" for name in CACHE_OWNERS for end in ("", ".ledger")]
    for folder, patterns in (
        (data_dir(), ("history.db*", "history.lock", "watch.lock", "server.db*")),
        (cache_dir(), ("cache.db*", "cache.lock", "crash.log", *guarded)),
    ):
        with suppress(OSError):
            for path in (path for pattern in patterns for path in folder.glob(pattern)):
                make_private(path)


def write_atomically(path: Path, data: bytes, *, mode: int | None = None) -> None:
    """Keeps the file's mode and owner, and any link that leads to it. Raises UsageError."""
    target = real_path(path)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        if mode == PRIVATE:
            make_private_folder(target.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb", opener=partial(os.open, mode=mode or 0o666)) as file:
            # Before the content, which may be secret.
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
                with suppress(OSError, AttributeError):
                    os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            if mode is not None:
                draft.chmod(mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        replace(draft, target)
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def replace(draft: Path, target: Path) -> None:
    """Windows refuses while a reader, such as a virus scanner, has either file open."""
    for _ in range(_REPLACE_ATTEMPTS if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(_REPLACE_PAUSE)
    return os.replace(draft, target)


def remove_tree(folder: Path | str) -> None:
    """Windows refuses to remove read-only files, such as git's objects in a clone or a cache."""
    import shutil

    try:
        shutil.rmtree(folder)
    except PermissionError:
        if sys.platform == "win32":
            for path in Path(folder).rglob("*"):
                if not path.lstat().st_mode & stat.S_IWRITE:
                    path.chmod(stat.S_IWRITE)
        shutil.rmtree(folder)


def find_root(start: Path) -> Path:
    """The git work tree's top, else the nearest folder with a marker, else the folder itself."""
    folder = real_path(start if os.path.isdir(start) else start.parent)
    candidates = [folder]
    for parent in folder.parents:
        # A dotfiles repository or a stray manifest must not make all of $HOME one project.
        if is_shared_folder(parent):
            break
        candidates.append(parent)
    for markers in ((".git",), *_MARKERS):
        for candidate in candidates:
            if any(os.path.exists(candidate / marker) for marker in markers):
                return candidate
    return folder


def is_shared_folder(folder: Path) -> bool:
    """Whether this is where unrelated things collect: the home, temporary or top folder."""
    shared = (os.path.expanduser("~"), "/tmp", os.getenv("TMPDIR"), os.getenv("TEMP"))
    return folder == folder.parent or str(folder) in map(os.path.realpath, filter(None, shared))

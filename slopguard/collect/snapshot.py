"""A commit's files in a temporary folder, for the ordinary scan to read.

They come straight from the object store: a checkout would run filters and hooks, and
`git archive` would obey export-ignore and export-subst.
"""

from __future__ import annotations

import io
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.git import read_git
from slopguard.core.errors import UsageError
from slopguard.readers.formats import format_of
from slopguard.store.config.values import shown
from slopguard.store.disk import cause, real_path

_OBJECT_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
_UNSHALLOW = "run `git fetch --unshallow`, or check out with `fetch-depth: 0`"

# .gitignore gets this name in a snapshot: all of a commit is tracked, and so is to be scanned.
IGNORE_FILE = ".gitignore.inactive"
_LINK, _SUBMODULE = "120000", "160000"
_BATCH_FILES, _BATCH_BYTES, _LARGEST = 500, 32 << 20, 256 << 20
# These files are created empty: their names can matter to an import, their content never does.
_OPAQUE = (".zip", ".gz", ".whl", ".jar", ".so", ".pyd", ".dll")
# These are left out, and with them half of a web project's files and folders.
_ASSETS = (
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".svg", ".pdf", ".mp3", ".mp4", ".wav"),
    *(".woff", ".woff2", ".ttf", ".mo", ".po", ".html", ".css", ".js", ".jsx", ".ts", ".tsx"),
)


class Revision(NamedTuple):
    commit: str
    label: str


class _TreeEntry(NamedTuple):
    mode: str
    object_id: str
    size: int
    path: str


class _Incomplete(Exception):
    pass


def resolve(root: Path, text: str, flag: str) -> Revision:
    if not text.strip() or text.startswith(("-", "^")) or not text.isprintable():
        raise UsageError(f"{flag}: expected a branch, tag or commit, found {shown(text)}")
    if not os.path.exists(root / ".git"):
        raise UsageError(f"{flag}: {root} is not a git repository; scan a clone, or drop {flag}")
    shallow = read_git(root, "rev-parse", "--is-shallow-repository")
    if shallow is None:
        raise UsageError(f"{flag}: git is missing or cannot read {root}; `git status` says why")
    if len(refs := _refs_called(root, text)) > 1:
        raise UsageError(f"{flag}: {shown(text)} could be {' or '.join(refs)}; write it in full")
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    named = _object_id(root, *verify, text)
    if commit := named and _object_id(root, *verify, f"{named}^{{commit}}"):
        return Revision(commit, text)
    if shallow.strip() == b"true":
        raise UsageError(f"{flag}: this shallow clone has no commit {shown(text)}; {_UNSHALLOW}")
    raise UsageError(
        f"{flag}: there is no commit {shown(text)}; check the spelling, or `git fetch` it "
        "(a remote's branch is written like origin/main)"
    )


def _refs_called(root: Path, text: str) -> list[str]:
    """Git prefers a tag or local branch called origin/main, and a change's author can name one."""
    name = re.split(r"[~^]|@\{", text)[0]
    if name == "HEAD" or name.startswith("refs/") or _OBJECT_ID.fullmatch(os.fsencode(name)):
        return []
    possible = [f"refs/{kind}/{name}" for kind in ("tags", "heads", "remotes")]
    listing = read_git(root, "for-each-ref", "--format=%(refname)", *possible) or b""
    return [ref for ref in os.fsdecode(listing).split("\n") if ref in possible]


def _object_id(root: Path, *arguments: str) -> str | None:
    output = (read_git(root, "--no-replace-objects", *arguments, timeout=60) or b"").strip()
    return output.decode() if _OBJECT_ID.fullmatch(output) else None


def fork_point(root: Path, revision: Revision) -> Revision | None:
    """None if the histories are unrelated, or cut off before they meet."""
    commit = _object_id(root, "merge-base", revision.commit, "HEAD")
    return revision._replace(commit=commit) if commit else None


class Snapshot(NamedTuple):
    revision: Revision
    folder: Path
    root: Path
    """The work tree that it is an earlier state of."""

    def counterpart(self, path: Path) -> Path:
        """As `twin`, for a path that is known to start with the root."""
        return self.folder / path.relative_to(self.root)

    def twin(self, path: Path) -> Path | None:
        """The same place in the snapshot. The work tree's own links are not followed."""
        path = Path(os.path.abspath(path))
        for above in (*reversed(path.parents), path):
            if (real := real_path(above)).is_relative_to(self.root):
                return self.folder / real.relative_to(self.root) / path.relative_to(above)
        return None

    def name_in(self, text: str) -> str:
        """Write the snapshot's paths as git does: main:slopguard.toml."""
        return text.replace(f"{self.folder}{os.sep}", f"{self.revision.label}:")


@contextmanager
def snapshot_of(root: Path, revision: Revision) -> Iterator[Snapshot]:
    with tempfile.TemporaryDirectory(prefix="slopguard-", ignore_cleanup_errors=True) as scratch:
        folder = real_path(Path(scratch))
        try:
            # Marks the project's top, and keeps git from finding a repository further up.
            (folder / ".git").write_text("not a repository\n")
            _export(root, revision.commit, folder)
        except _Incomplete:
            raise UsageError(
                f"git cannot read all the files of {revision.label}; if this is a partial "
                "clone, clone again without --filter, else run `git fsck`"
            ) from None
        except OSError as error:
            message = f"cannot copy {revision.label} to {folder.parent}: {cause(error)}"
            raise UsageError(message) from None
        yield Snapshot(revision, folder, root)


def _export(repository: Path, commit: str, folder: Path) -> None:
    entries = [each for each in _entries(repository, commit) if not _is_asset(each)]
    # Folders first and links last, so that nothing is ever written through a link.
    for parent in {(folder / each.path).parent for each in entries}:
        parent.mkdir(parents=True, exist_ok=True)
    wanted = []
    for entry in entries:
        if entry.mode == _SUBMODULE:
            (folder / entry.path).mkdir(exist_ok=True)
            if os.path.exists(repository / entry.path / ".git"):
                with suppress(_Incomplete):  # Then all that it holds counts as new.
                    _export(repository / entry.path, entry.object_id, folder / entry.path)
        elif entry.mode == _LINK or not _is_opaque(entry):
            wanted.append(entry)
        else:
            _create(folder / entry.path, b"")
    links = []
    for entry, content in _contents(repository, wanted):
        path = folder / entry.path
        if entry.mode == _LINK:
            links.append((path, os.fsdecode(content)))
        else:
            _create(path.with_name(IGNORE_FILE) if path.name == ".gitignore" else path, content)
    for path, target in links:
        with suppress(OSError, ValueError):  # Windows may forbid links.
            path.symlink_to(target)


def _entries(repository: Path, commit: str) -> Iterator[_TreeEntry]:
    listing = _git(repository, "ls-tree", "-r", "-z", "--long", "--full-tree", commit)
    for record in filter(None, os.fsdecode(listing).split("\0")):
        about, _, path = record.partition("\t")
        mode, _, object_id, size = about.split()
        if mode != _SUBMODULE and not size.isdigit():
            raise _Incomplete
        if all(map(_is_plain_name, path.split("/"))):
            yield _TreeEntry(mode, object_id, 0 if mode == _SUBMODULE else int(size), path)


def _git(repository: Path, *arguments: str) -> bytes:
    output = read_git(repository, "--no-replace-objects", *arguments, timeout=300)
    if output is None:
        raise _Incomplete
    return output


def _is_plain_name(name: str) -> bool:
    """Git stores names that it would refuse to check out."""
    if os.name == "nt" and ("\\" in name or ":" in name):
        return False
    return name.rstrip(". ").lower() not in ("", ".git")


def _is_asset(entry: _TreeEntry) -> bool:
    is_file = entry.mode not in (_LINK, _SUBMODULE)
    return is_file and entry.path.lower().endswith(_ASSETS) and format_of(entry.path) is None


def _is_opaque(entry: _TreeEntry) -> bool:
    return entry.size > _LARGEST or entry.path.lower().endswith(_OPAQUE)


def _create(path: Path, content: bytes) -> None:
    # Two names may be one on this file system.
    with suppress(FileExistsError), path.open("xb") as file:
        file.write(content)


def _contents(
    repository: Path, entries: Sequence[_TreeEntry]
) -> Iterator[tuple[_TreeEntry, bytes]]:
    for batch in _batches(entries):
        ids = (each.object_id for each in batch)
        output = _git(repository, "show", "--no-textconv", "--no-ext-diff", *ids, "--")
        if len(output) != sum(each.size for each in batch):
            raise _Incomplete
        stream = io.BytesIO(output)
        yield from ((each, stream.read(each.size)) for each in batch)


def _batches(entries: Sequence[_TreeEntry]) -> Iterator[list[_TreeEntry]]:
    batch: list[_TreeEntry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += entry.size
        if len(batch) == _BATCH_FILES or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def committed_files(root: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """Some of HEAD's files, by path from the top, as far as git can read them."""
    with suppress(_Incomplete):
        files = (each for each in _entries(root, "HEAD") if each.mode not in (_LINK, _SUBMODULE))
        wanted = [each for each in files if is_wanted(each.path) and not _is_opaque(each)]
        for entry, content in _contents(root, wanted):
            yield entry.path, content

"""An index or find-links that is a folder on this machine."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from slopguard.core.model import Name, Project, normalise
from slopguard.index.discovery import Index
from slopguard.index.pages import File, Page
from slopguard.index.replies import NoAnswer


def read_project(index: Index, name: Name) -> Project | None:
    root = path_of(index.url)
    with _folder_faults():
        if not root.is_dir():
            raise NoAnswer("is not a folder")
        return _page_in(root / name, name).project() if (root / name).is_dir() else None


def read_files(index: Index, name: Name) -> tuple[str, list[File]]:
    """The address of the project's folder, or of a find-links folder, and the files there."""
    root = path_of(index.url)
    with _folder_faults():
        folder = root / name if (root / name).is_dir() else root
        files = _files_in(root) if folder == root else _page_in(folder, name).files
    return f"{folder.absolute().as_uri()}/", files


def read_find_links(url: str, names: Iterable[Name]) -> dict[Name, Project]:
    """The projects that a find-links folder has files of."""
    try:
        files = {normalise(entry): File(entry) for entry in os.listdir(path_of(url))}
    except OSError:  # pip passes over it too.
        return {}
    found = {}
    for name in names:
        own = [file for key, file in files.items() if re.match(rf"{re.escape(name)}-\d", key)]
        with suppress(NoAnswer):
            if own and (project := Page(name, own).project()).releases:
                found[name] = project
    return found


def path_of(url: str) -> Path:
    from urllib.request import url2pathname  # It takes 10 ms to load.

    parts = urlsplit(url)
    return Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))


def _page_in(folder: Path, name: Name) -> Page:
    if (written := folder / "index.html").is_file():
        return Page.parse(name, "text/html", written.read_bytes())
    return Page(name, _files_in(folder))


def _files_in(folder: Path) -> list[File]:
    return [File(entry, quote(os.fsencode(entry))) for entry in os.listdir(folder)]


@contextmanager
def _folder_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoAnswer(f"cannot be read ({error.strerror})") from None

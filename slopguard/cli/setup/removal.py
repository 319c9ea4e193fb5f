"""All that slopguard has put on this machine, and how each part is taken out."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from slopguard.agents.events import AGENTS
from slopguard.agents.guarded_files import hook_file
from slopguard.cli.setup import agent_hooks, hooks, shims
from slopguard.cli.setup.checks import read_text, write_text
from slopguard.collect.git import read_git
from slopguard.core.errors import UsageError
from slopguard.store import datasets
from slopguard.store.cache import clear_cache
from slopguard.store.cache_folders import (
    cache_folders,
    cache_parents,
    clear_folder,
    own_entries,
    remove_own_entries,
    remove_path,
    repositories,
)
from slopguard.store.config.files import stays_inside, user_path
from slopguard.store.config.loading import start_for
from slopguard.store.disk import cache_dir, config_dir, data_dir, find_root
from slopguard.store.sqlite import connect_immutable

_DATASETS = (
    r"(?:ranks|malware|deny)(?:-[0-9a-f]{8,24})?\.db|auto-update\.(?:json|lock)|[0-9a-f]{16}\.part"
)


class Removable(NamedTuple):
    what: str
    path: Path
    remove: Callable[[], object] | None
    """None if it has to be done by hand."""


def on_machine() -> Iterator[Removable]:
    """Nothing in a repository's work tree: the team would lose it with the next commit."""
    if (edited := shims.edited_files()) or shims.folder().is_dir():
        for path in edited:  # Removing the shims takes these lines out.
            yield Removable("the set-up line", path, lambda: None)
        yield Removable("the shims", shims.folder(), lambda: list(shims.remove()))
    for root in dict.fromkeys([_project(), *repositories().existing()]):
        yield from (part for part in _git_hook(root) if not _is_shared(part.path, root))
    yield from _agent_entries(None)
    for cache in cache_folders():
        yield Removable(f"the cache of {cache.holds}", cache.path, partial(clear_folder, cache))
    if _is_own_database(cache_dir() / "cache.db", "entries_1"):
        yield Removable("the cache of index answers", cache_dir() / "cache.db", clear_cache)
    yield from _own_entries("downloaded ranks and records", datasets.folder(), _DATASETS)


def in_repository() -> Iterator[Removable]:
    """The working folder's, and no other."""
    root = _project()
    yield from (part for part in _git_hook(root) if _is_shared(part.path, root))
    if stays_inside(root / hooks.CONFIG, root):
        yield from _entry("the pre-commit entry", root / hooks.CONFIG, hooks.without_entry)
    yield from _agent_entries(root)


def irreplaceable() -> Iterator[Removable]:
    # SLOPGUARD_HOME may be a project's folder, whose settings have the same name.
    if os.path.lexists(user_path()) and not _is_tracked(user_path()):
        yield _whole("your settings and approvals", user_path())
    if _is_own_database(history := data_dir() / "history.db", "missing"):
        yield Removable("the history and install log", history, partial(_remove_database, history))
    for path in own_entries(data_dir(), r"history\.db\.damaged-[\d-]+(?:journal)?"):
        yield _whole("a damaged history", path)
    yield from _own_entries("copies of undone files", cache_dir() / "undone", r"[0-9a-f]{12}")


def tidy() -> None:
    """What is left can all be fetched or worked out again."""
    marks = [cache_dir() / "cache.lock", cache_dir() / "remarked"]
    if not os.path.lexists(data_dir() / "history.db"):
        marks += [data_dir() / "history.lock", data_dir() / "watch.lock"]
    for path in marks:
        if path.is_file() and not path.stat().st_size:
            remove_path(path)
    log = cache_dir() / "crash.log"
    if log.is_file() and (read_text(log) or "").startswith("slopguard "):
        remove_path(log)
    for noted in (cache_parents(), repositories()):
        remove_own_entries(noted.folder)
    remove_own_entries(data_dir() / "policies")
    for folder in (cache_dir, data_dir, config_dir):
        with suppress(OSError):  # It holds something else.
            folder().rmdir()


def _project() -> Path:
    return find_root(start_for(()))


def _whole(what: str, path: Path) -> Removable:
    return Removable(what, path, partial(remove_path, path))


def _own_entries(what: str, folder: Path, names: str) -> Iterator[Removable]:
    if own_entries(folder, names):
        yield Removable(what, folder, partial(remove_own_entries, folder, names))


def _is_own_database(path: Path, table: str) -> bool:
    """Other programs use the same names for their files."""
    with suppress(sqlite3.Error), closing(connect_immutable(path)) as connection:
        connection.execute(f"SELECT 1 FROM {table} LIMIT 0")
        return True
    return False


def _remove_database(path: Path) -> None:
    remove_path(Path(f"{path}-journal"))
    remove_path(path)


def _is_tracked(path: Path) -> bool:
    return bool(read_git(path.parent, "ls-files", "--", path.name))


def _is_shared(hook: Path, root: Path) -> bool:
    """`core.hooksPath` or a link can put the hooks' folder into a work tree."""
    return stays_inside(hook.parent, root) or _is_tracked(hook)


def _git_hook(root: Path) -> Iterator[Removable]:
    if (hook := hooks.git_hook(root)) and hooks.is_plain_hook(script := read_text(hook) or ""):
        if hooks.is_only_ours(script):
            yield _whole("the git hook", hook)
        else:
            yield Removable("the line that runs slopguard", hook, None)


def _agent_entries(root: Path | None) -> Iterator[Removable]:
    """The user's own if there is no root."""
    for agent in AGENTS:
        path = hook_file(agent, root)
        if root is None or (stays_inside(path, root) and path != hook_file(agent, None)):
            without = partial(agent_hooks.without_hook, agent=agent)
            yield from _entry(f"the hook for {agent}", path, without)


def _entry(what: str, path: Path, without: Callable[[str], str]) -> Iterator[Removable]:
    """`without` gives the rest of the text, which is empty if the file has no other use."""

    def remove() -> None:
        if rest := without(read_text(path) or ""):
            write_text(path, rest)
        elif path.is_symlink():
            write_text(path, "{}\n")
        else:
            remove_path(path)

    try:
        text = (read_text(path) or "") if os.path.isfile(path) else ""
        if "slopguard" in text and without(text) != text:
            yield Removable(what, path, remove)
    except (UsageError, ValueError, RecursionError):
        yield Removable(what, path, None)

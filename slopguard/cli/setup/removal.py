"""All that slopguard has put on this machine, and how each part is taken out."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from slopguard.agents.events import AGENTS
from slopguard.cli.setup import agents, hooks, shims
from slopguard.cli.setup.files import read_text, write_text
from slopguard.core.errors import UsageError
from slopguard.store import places
from slopguard.store.cache import clear_cache
from slopguard.store.cache_folders import (
    cache_folders,
    clear_folder,
    remove_own_entries,
    remove_path,
)
from slopguard.store.config.files import is_inside, user_path
from slopguard.store.paths import cache_dir, config_dir, data_dir


class Part(NamedTuple):
    what: str
    path: Path
    remove: Callable[[], object] | None
    """None if it has to be done by hand."""


def parts(root: Path, *, purge: bool) -> Iterator[Part]:
    """`root` is the working folder's project. Those that `init` has set up are added."""
    if shims.folder().is_dir():
        yield from (Part("the set-up line", path, lambda: None) for path in shims.edited_files())
        yield Part("the shims", shims.folder(), lambda: list(shims.remove()))
    roots = list(dict.fromkeys([root, *places.repositories().existing()]))
    for each in roots:
        yield from _commit_hooks(each)
    yield from _agent_entries(roots)
    for cache in cache_folders():
        yield Part(f"the cache of {cache.holds}", cache.path, partial(clear_folder, cache))
    if os.path.lexists(cache_dir() / "cache.db"):
        yield Part("the cache of index answers", cache_dir() / "cache.db", clear_cache)
    if os.path.lexists(data_dir() / "datasets"):
        yield _whole("downloaded ranks and records", data_dir() / "datasets")
    if purge:
        yield from (_whole(what, path) for what, path in kept().items())


def kept() -> dict[str, Path]:
    """What cannot be had again."""
    found = {
        "your settings and approvals": user_path(),
        "the history and install log": data_dir() / "history.db",
        "copies of undone files": cache_dir() / "undone",
    }
    return {what: path for what, path in found.items() if os.path.lexists(path)}


def tidy(*, purge: bool) -> None:
    """What is left can all be fetched or worked out again."""
    for name in ("cache.lock", "crash.log", "remarked", "cache-parents"):
        remove_path(cache_dir() / name)
    for name in ("policies", "repositories"):
        remove_own_entries(data_dir() / name)
    for name in ("history.db-journal", "history.lock", "watch.lock") if purge else ():
        remove_path(data_dir() / name)
    for folder in (cache_dir, data_dir, config_dir):
        with suppress(OSError):  # It holds something else.
            folder().rmdir()


def _whole(what: str, path: Path) -> Part:
    return Part(what, path, partial(remove_path, path))


def _commit_hooks(root: Path) -> Iterator[Part]:
    if (hook := hooks.git_hook(root)) and hooks.is_plain_hook(script := read_text(hook) or ""):
        if hooks.is_only_ours(script):
            yield _whole("the git hook", hook)
        else:
            yield Part("the line that runs slopguard", hook, None)
    if is_inside(root / hooks.CONFIG, root):
        yield from _entry("the pre-commit entry", root / hooks.CONFIG, hooks.without_entry)


def _agent_entries(roots: list[Path]) -> Iterator[Part]:
    files = {agents.settings_path(agent, None): agent for agent in AGENTS}
    for root in roots:
        in_project = {agents.settings_path(agent, root): agent for agent in AGENTS}
        files |= {path: agent for path, agent in in_project.items() if is_inside(path, root)}
    for path, agent in files.items():
        yield from _entry(f"the hook for {agent}", path, partial(agents.without_hook, agent=agent))


def _entry(what: str, path: Path, without: Callable[[str], str]) -> Iterator[Part]:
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
            yield Part(what, path, remove)
    except (UsageError, ValueError, RecursionError):
        yield Part(what, path, None)

"""Where pip's configuration files are. Every pip command loads this, so it does without pathlib."""

from __future__ import annotations

import os
import sys

from slopguard.store.system_folders import (
    MACOS_SUPPORT,
    folders_in,
    homebrew_folders,
    xdg_config_folders,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_NAME = "pip.ini" if sys.platform == "win32" else "pip.conf"


def user_file(environ: Mapping[str, str]) -> str:
    """The one that `pip config` edits, in a process with these variables."""
    home = _home()
    if sys.platform == "win32":
        parent = os.environ.get("APPDATA") or home
    elif sys.platform == "darwin":
        native = environ.get("XDG_DATA_HOME") or home + MACOS_SUPPORT
        parent = native if os.path.isdir(f"{native}/pip") else f"{home}/.config"
    else:
        parent = environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    return os.path.join(parent, "pip", _NAME)


def read_all(prefix: os.PathLike[str] | str | None, *, isolated: bool = False) -> dict[str, str]:
    """The texts by path, the weakest first. `prefix` is the environment that pip runs in."""
    texts = {}
    for path in _paths(prefix, isolated):
        try:
            # pip reads in the locale's encoding, which only on Windows is commonly not UTF-8.
            encoding = "locale" if sys.platform == "win32" else "utf-8"
            with open(path, encoding=encoding, errors="replace") as file:
                texts[path] = file.read().removeprefix("\ufeff")
        except OSError:  # pip, too, passes over a file that it cannot open.
            continue
    return texts


def _paths(prefix: os.PathLike[str] | str | None, isolated: bool) -> list[str]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    if sys.platform == "win32":
        folders = [os.path.join(os.environ.get("PROGRAMDATA") or "C:/ProgramData", "pip")]
    elif sys.platform == "darwin":
        machine = folders_in("XDG_DATA_DIRS") or [*homebrew_folders(), MACOS_SUPPORT]
        folders = [f"{each}/pip" for each in machine]
    else:
        folders = [*(f"{each}/pip" for each in xdg_config_folders()), "/etc"]
    if not isolated and not (chosen and os.path.exists(chosen)):
        legacy = os.path.join(_home(), "pip" if sys.platform == "win32" else ".pip")
        folders.append(legacy)
        if sys.platform == "darwin":  # There, pip heeds XDG_DATA_HOME only from 26.2 on.
            folders.append(os.path.dirname(user_file({})))
        folders.append(os.path.dirname(user_file(os.environ)))
    if active := prefix or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        folders.append(os.fspath(active))
    return [*(os.path.join(folder, _NAME) for folder in folders), *filter(None, [chosen])]


def _home() -> str:
    """An unexpanded "~" would be a folder that a project can supply."""
    return home if os.path.isabs(home := os.path.expanduser("~")) else os.devnull

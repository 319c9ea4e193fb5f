"""Where slopguard keeps its files. Nothing here creates a folder."""

import os
from pathlib import Path

# Cannot be read or made. An unexpanded "~" would be a folder that the scanned tree can supply.
_NO_HOME = Path(os.devnull, "no-home-folder")


def home_dir() -> Path:
    home = Path(os.path.expanduser("~"))
    return home if home.is_absolute() else _NO_HOME


def cache_dir() -> Path:
    return _folder("user_cache_path")


def data_dir() -> Path:
    return _folder("user_data_path")


def config_dir() -> Path:
    return _folder("user_config_path")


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

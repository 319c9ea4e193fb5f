"""Where slopguard keeps its files. Nothing here creates a folder."""

import os
from pathlib import Path


def cache_dir() -> Path:
    return _folder("user_cache_path")


def data_dir() -> Path:
    return _folder("user_data_path")


def config_dir() -> Path:
    return _folder("user_config_path")


def _folder(kind: str) -> Path:
    if home := os.environ.get("SLOPGUARD_HOME"):
        return Path(os.path.expanduser(home)).absolute()
    import platformdirs

    folder: Path = getattr(platformdirs.PlatformDirs("slopguard", appauthor=False), kind)
    return folder

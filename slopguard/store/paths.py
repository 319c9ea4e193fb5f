"""Where slopguard keeps its files. Nothing here creates a folder."""

import os
import sys
from pathlib import Path

# Cannot be read or made. An unexpanded "~" would be a folder that the scanned tree can supply.
_NO_HOME = Path(os.devnull, "no-home-folder")

POLICY_VARIABLE = "SLOPGUARD_POLICY"


def home_dir() -> Path:
    home = Path(os.path.expanduser("~"))
    return home if home.is_absolute() else _NO_HOME


def cache_dir() -> Path:
    return _folder("user_cache_path")


def wheel_texts_dir() -> Path:
    return cache_dir() / "wheel-texts"


def clones_dir() -> Path:
    return cache_dir() / "clones"


def data_dir() -> Path:
    return _folder("user_data_path")


def config_dir() -> Path:
    return _folder("user_config_path")


def machine_policies() -> list[Path]:
    """Where a machine-wide policy may lie, the most authoritative first."""
    if sys.platform in ("win32", "darwin"):
        import platformdirs

        return [platformdirs.site_config_path("slopguard", appauthor=False) / "policy.toml"]
    # platformdirs would let the variable, which anybody can set, hide the usual folder.
    folders = ["/etc/xdg", *os.environ.get("XDG_CONFIG_DIRS", "").split(os.pathsep)]
    absolute = dict.fromkeys(Path(each) for each in folders if os.path.isabs(each))
    return [folder / "slopguard" / "policy.toml" for folder in absolute]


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

"""The folders for all users of a machine. Hooks and every pip load this, so it imports little."""

import os
import sys

MACOS_SUPPORT = "/Library/Application Support"
_HOMEBREW_PREFIXES = ("/opt/homebrew", "/usr/local")
_WINDOWS_FOLDERS = r"SOFTWARE\Microsoft\Windows\CurrentVersion\Explorer\Shell Folders"


def policy_places() -> list[str]:
    """Where a machine's policy may lie, the most authoritative first.

    The first is fixed. platformdirs would let a variable, which anybody can set, or the choice of
    Python hide it. So the folders that platformdirs prefers only add to it.
    """
    named = folders_in("XDG_CONFIG_DIRS")
    if sys.platform == "win32":
        import platformdirs

        folders = [_program_data(), platformdirs.site_config_dir(), *named]
    elif sys.platform == "darwin":
        folders = [MACOS_SUPPORT, *named, *homebrew_folders()]
    else:
        folders = ["/etc/xdg", *named]
    return [os.path.join(folder, "slopguard", "policy.toml") for folder in folders]


def folders_in(variable: str) -> list[str]:
    return list(filter(os.path.isabs, os.environ.get(variable, "").split(os.pathsep)))


def xdg_config_folders() -> list[str]:
    """As pip and uv read the variable: it replaces the default."""
    return list(filter(None, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)))


def homebrew_folders() -> list[str]:
    """What programs in Homebrew's Python take for the machine's folder."""
    prefixes = list(_HOMEBREW_PREFIXES)
    for formula in ("/opt/python", "/Cellar/python"):
        if own := sys.base_prefix.rpartition(formula)[0]:
            prefixes.append(own)
    return [f"{prefix}/share" for prefix in dict.fromkeys(prefixes)]


if sys.platform == "win32":

    def _program_data() -> str:
        """From the registry, since Windows' own function expands the caller's %SystemDrive%."""
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _WINDOWS_FOLDERS) as key:
                return str(winreg.QueryValueEx(key, "Common AppData")[0])
        except OSError:
            return r"C:\ProgramData"

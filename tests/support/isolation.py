"""An environment that holds none of this machine's installer, proxy or git settings."""

import configparser
import os
import sysconfig
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SITE = Path(__file__).with_name("site")

# A list of what to keep, since a list of what to hide is never complete.
KEPT = {"TMPDIR", "TEMP", "TMP", "SYSTEMROOT", "COMSPEC", "PATHEXT", "LD_LIBRARY_PATH"}
KEPT |= {"SYSTEMDRIVE", "WINDIR", "USERNAME", "PROCESSOR_ARCHITECTURE"}
KEPT_PREFIXES = ("PYTEST_", "COVERAGE_", "HYPOTHESIS_", "WINE")


def home_variables(home):
    folders = {"HOME": home, "USERPROFILE": home, "XDG_CONFIG_DIRS": home / "etc"}
    folders["SLOPGUARD_HOME"] = home / "slopguard"
    if os.name == "nt":
        roaming, local, shared = home / "AppData/Roaming", home / "AppData/Local", home / "etc"
        folders |= {"APPDATA": roaming, "LOCALAPPDATA": local, "PROGRAMDATA": shared}
        # platformdirs, pip's copy included, would ask Windows instead.
        known = {"APPDATA": roaming, "LOCAL_APPDATA": local, "COMMON_APPDATA": shared}
        known["PERSONAL"] = home / "Documents"
        folders |= {f"WIN_PD_OVERRIDE_{name}": folder for name, folder in known.items()}
    return {name: str(folder) for name, folder in folders.items()}


def isolated_environment(home, index_url):
    kept = {k: v for k, v in os.environ.items() if k in KEPT or k.startswith(KEPT_PREFIXES)}
    return {
        **kept,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        **home_variables(home),
        "LANG": "C.UTF-8",
        "SLOPGUARD_INDEX_URL": index_url,
        "SLOPGUARD_AUTO_UPDATE": "0",
        # For whatever switches updates on: these addresses hold no data.
        "SLOPGUARD_RANKS_URL": f"{index_url}no-ranks",
        "SLOPGUARD_MALWARE_URL": f"{index_url}no-malware-records",
        "PIP_INDEX_URL": index_url,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
        "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
        # uv and git are not Python, so the network guard cannot see into them.
        "UV_NO_CONFIG": "1",
        "UV_OFFLINE": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "Test",
        "GIT_AUTHOR_EMAIL": "test@example.test",
        "GIT_COMMITTER_NAME": "Test",
        "GIT_COMMITTER_EMAIL": "test@example.test",
    }


def use_pip_files(home, monkeypatch):
    """Lets pip read the test's home. An empty value there cancels each setting of the machine's."""
    parser = configparser.RawConfigParser()
    parser.read(["/etc/xdg/pip/pip.conf", "/etc/pip.conf"])
    for section in parser.sections():
        parser[section] = dict.fromkeys(parser[section], "")
    (home / ".pip").mkdir(exist_ok=True)
    with open(home / ".pip" / "pip.conf", "w") as file:
        parser.write(file)
    monkeypatch.delenv("PIP_CONFIG_FILE", raising=False)

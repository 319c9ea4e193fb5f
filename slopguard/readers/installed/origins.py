"""What a path or an address shows of who installed a release."""

import re
from typing import Any

from slopguard.core.holdings import Origin
from slopguard.readers.entries import LOCAL_ADDRESS
from slopguard.readers.manifests.origins import text_of

MANAGERS: dict[str, Origin] = {
    "conda": "conda",
    **dict.fromkeys(("debian", "dpkg", "rpm", "apk", "pacman", "portage", "brew"), "system"),
}
"""By what a record's INSTALLER file says."""

# conda's builds run pip, which records the folder that the package was built in.
_CONDA_BUILD = re.compile(
    r"/(?:conda-bld|feedstock_root|croot)/|/rattler-build_|_\d{13}/(?:work|_build_env)(?:/|$)"
)
# pip never installs here; it takes /usr/local.
_DEBIANS = re.compile(r"/?usr/lib/python[\d.]*+/dist-packages/")


def direct_origin(direct: Any) -> tuple[Origin, str | None]:
    if not (url := text_of(direct, "url")):
        return "index", None
    folder = direct.get("dir_info")
    if isinstance(folder, dict) and folder.get("editable"):
        return "editable", None
    if LOCAL_ADDRESS.match(url):
        return local_origin(url), None
    if system := text_of(direct.get("vcs_info"), "vcs"):
        commit = text_of(direct["vcs_info"], "commit_id")
        return "address", f"{system}+{url}" + (f"@{commit}" if commit else "")
    return "address", url


def local_origin(address: str) -> Origin:
    return "conda" if _CONDA_BUILD.search(address) else "local"


def is_debians(path: str) -> bool:
    return _DEBIANS.match(path) is not None


def address_origin(url: str) -> tuple[Origin, str | None]:
    """With the address, unless it is on the disk."""
    if LOCAL_ADDRESS.match(re.sub(r"^\w++\+", "", url)):
        return local_origin(url), None
    return "address", url

"""What a path or an address shows of who installed a release."""

import re

from slopguard.core.holdings import Origin

# conda's builds run pip, which records the folder that the package was built in.
_CONDA_BUILD = re.compile(
    r"/(?:conda-bld|feedstock_root|croot)/|/rattler-build_|_\d{13}/(?:work|_build_env)(?:/|$)"
)
# pip never installs here; it takes /usr/local.
_DEBIANS = re.compile(r"/?usr/lib/python[\d.]*+/dist-packages/")


def local_origin(address: str) -> Origin:
    return "conda" if _CONDA_BUILD.search(address) else "local"


def is_debians(path: str) -> bool:
    return _DEBIANS.match(path) is not None

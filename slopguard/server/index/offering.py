"""What a page lists, so that an installer passes over a held file and asks for a refused one."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from urllib.parse import quote

from slopguard.core.model import Name
from slopguard.core.versions import ReleaseId
from slopguard.gate.admission import Holds
from slopguard.index.pages import File, Page
from slopguard.server.index.refusals import Installer, with_link

REFUSED_FOLDER = "refused"
"""Below a project's page. Its files are judged like any other."""
_STAND_IN = "-0refused-py3-none-any.whl"
_NO_FILES_DIGEST = {"sha256": "0" * 64}


def as_served(page: Page, holds: Holds, refusals: Mapping[str, str], installer: Installer) -> Page:
    """`refusals` has the reason, by version.

    The server cannot tell a pin from a range, so it lists a held release as yanked. Installers
    pass over it, unless a pin or a lock asks for it. That does not work for a new file of an old
    release, which uv would take though it is yanked, so such a file is left out.
    """
    hidden = set(filter(holds.hides, holds.versions()))
    listed = (f for f in page.files if f.filename not in holds.withheld or f.version in hidden)
    served = []
    for version, group in groupby(listed, lambda file: file.version):
        # Relative to the page, so that it keeps the client's credentials and name for this server.
        folder = f"{REFUSED_FOLDER}/" if version in refusals else ""
        files = [file._replace(url=folder + quote(file.filename)) for file in group]
        if version in hidden:
            why = f"slopguard's cooldown holds this new file back {holds.terms_of(files[0])}"
            if version in refusals:
                why = f"slopguard refuses it: {refusals[version]}"
            why = with_link(ReleaseId(page.name, version), why)
            files = [f if f.yanked else f._replace(yanked=True, yank_reason=why) for f in files]
            if installer == "pip":
                files.append(_told_to_pip(files[0], why))
        if version in refusals and installer == "uv":
            files = list(_unknown_to_uv(page.name, files))
        served += files
    return Page(page.name, served, page.status)


def version_of_stand_in(filename: str) -> str | None:
    stem = filename.removesuffix(".metadata")
    return stem.removesuffix(_STAND_IN).partition("-")[2] if stem.endswith(_STAND_IN) else None


def _unknown_to_uv(name: Name, files: list[File]) -> Iterator[File]:
    """Another address makes pip and Poetry ask again, but uv knows a file by its name and hash."""
    first = files[0]
    filename = f"{name.replace('-', '_')}-{first.version}{_STAND_IN}"
    yield first._replace(
        filename=filename,
        url=f"{REFUSED_FOLDER}/{quote(filename)}",
        hashes=_NO_FILES_DIGEST,
        has_metadata=True,
        metadata_hashes={},
    )
    # For `--no-binary`.
    yield from (f._replace(hashes=_NO_FILES_DIGEST) for f in files if f.filename[-4:] != ".whl")


def _told_to_pip(file: File, why: str) -> File:
    """When a range finds only yanked releases, pip does not say why they are yanked.

    It does quote each `Requires-Python` that it failed, and `===` takes any one word.
    """
    word = re.sub(r"[\s,;()]+", "_", why)
    return file._replace(url=f"{file.url}?held", requires_python=f"==={word}", has_metadata=False)

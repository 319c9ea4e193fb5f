"""Tells the targets that `watch` audits from repositories and lists, by their content."""

import os
from pathlib import Path

from slopguard.collect.audit.environments import SITE_FOLDERS
from slopguard.collect.audit.targets import is_audit_target
from slopguard.readers import formats, installed
from slopguard.readers.limits import MAX_FILE_BYTES


def is_installed(path: Path) -> bool:
    """Whether it is an environment, an image, an SBOM or one of pip's lists."""
    try:
        if os.path.isdir(path):
            return is_audit_target(path) and not _is_project(path)
        if not os.path.isfile(path):
            return False
        if is_audit_target(path):
            return True
        with open(path, "rb") as file:
            # However well it is pinned, requirements.txt says what is wanted, not what is there.
            return not _is_manifest(path) and installed.is_listing(file.read(MAX_FILE_BYTES))
    except OSError:
        return False  # Whoever reads it next reports the cause.


def _is_project(folder: Path) -> bool:
    """One may have its environment or its vendored releases at its top."""
    return folder.name not in SITE_FOLDERS and any(map(_is_manifest, folder.iterdir()))


def _is_manifest(path: Path) -> bool:
    return formats.is_manifest(formats.format_of(path.name))

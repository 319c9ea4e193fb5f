"""From what is installed, in an environment, an image or an SBOM, to a report."""

import io
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from slopguard.audit import lists
from slopguard.audit.environments import MARKS, SITE_FOLDERS, EnvironmentSearch
from slopguard.audit.images import is_image, is_tar_archive, is_zipped, read_image, search_zip
from slopguard.audit.records import Disk
from slopguard.audit.releases import (
    InstalledPackages,
    InstalledRelease,
    Provenance,
    may_be_system_package,
)
from slopguard.audit.streams import HEAD_BYTES, compression_of, is_zip
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory, requirer_chains
from slopguard.core.model import Name, Problem, Progress, Report, Requirement
from slopguard.core.settings import Settings
from slopguard.core.text import listed
from slopguard.engine.baseline import Baseline
from slopguard.installers.environments import Installed
from slopguard.session.scanning import ScanOptions, baseline_for, check_with_baseline
from slopguard.store.disk import UnreadableError, cause, display

NOT_JUDGED: dict[Provenance, str] = {
    "editable": "editable",
    "local": "installed from a local path",
    "conda": "installed by conda",
    "system": "installed by the system or by Python itself",
}


def audit(
    installed: InstalledPackages,
    settings: Settings,
    options: ScanOptions | None = None,
    *,
    baseline: Baseline | None = None,
    progress: Progress | None = None,
) -> Report:
    """`baseline` replaces the work tree's."""
    options = options or ScanOptions()
    report = check_with_baseline(
        inventory_of(installed),
        settings,
        baseline_for(settings, options) if baseline is None else baseline,
        write_to=options.baseline_file(settings) if options.write_baseline else None,
        whole=False,  # The project's files may need the baseline's other entries.
        progress=progress,
    )
    return replace(report, not_judged=count_not_judged(installed))


def inventory_of(installed: InstalledPackages) -> Inventory:
    inventory = Inventory(problems=list(installed.problems), notes=list(installed.notes))
    for release, chain in with_chains(installed.releases):
        if release.origin not in NOT_JUDGED:
            inventory.mentions.append(_requirement(release, chain))
    for origin, releases in _not_judged(installed).items():
        names = listed(sorted({each.name for each in releases}))
        inventory.notes.append(
            f"Not judged as the index's projects: {len(releases):,} {NOT_JUDGED[origin]} ({names})."
        )
    return inventory


def count_not_judged(installed: InstalledPackages) -> tuple[tuple[str, int], ...]:
    return tuple((origin, len(each)) for origin, each in _not_judged(installed).items())


def with_chains(
    releases: Sequence[InstalledRelease],
) -> Iterator[tuple[InstalledRelease, tuple[Name, ...]]]:
    """Each release, with what required it in its own environment."""
    environments: dict[str, list[InstalledRelease]] = defaultdict(list)
    for release in dict.fromkeys(releases):
        environments[release.environment].append(release)
    for members in environments.values():
        chains = requirer_chains({each.name: each.requires for each in members})
        for release in members:
            yield release, chains[release.name]


def _requirement(release: InstalledRelease, chain: tuple[Name, ...]) -> Requirement:
    name, version = release.name, release.version
    return Requirement(
        name,
        release.location,
        f"=={version}" if version else "",
        release.url,
        indexes=(release.index_url,) if release.index_url and not release.url else (),
        may_be_local=release.origin in ("file", "unknown") or may_be_system_package(name, version),
        chain=chain,
    )


def _not_judged(installed: InstalledPackages) -> dict[Provenance, list[InstalledRelease]]:
    found = {
        origin: [each for each in installed.releases if each.origin == origin]
        for origin in NOT_JUDGED
    }
    return {origin: releases for origin, releases in found.items() if releases}


def default_target(environ: Mapping[str, str]) -> str:
    active = environ.get("VIRTUAL_ENV") or environ.get("CONDA_PREFIX")
    if not active and not os.path.isdir(".venv"):
        raise UsageError("no environment is active, and there is no .venv here; name a target")
    return active or ".venv"


def is_audit_target(path: Path) -> bool:
    """Whether it is an image, an environment or a folder of installed releases, and no checkout."""
    if is_image(path) or is_zipped(path):
        return True
    if not os.path.isdir(path) or os.path.exists(path / ".git"):
        return False
    is_marked = any(os.path.exists(path / name) for name in MARKS)
    if is_marked or os.path.basename(os.path.realpath(path)) in SITE_FOLDERS:
        return True
    return any(path.glob("*.dist-info")) or bool(Installed([path]).projects)


def read_targets(targets: Sequence[str], stdin: bytes | None = None) -> InstalledPackages:
    installed = InstalledPackages()
    for target in dict.fromkeys(targets):
        installed.add(read_target(target, stdin))
    # Targets may overlap, as a tree and an environment in it do.
    return InstalledPackages(
        list(dict.fromkeys(installed.releases)),
        list(dict.fromkeys(installed.problems)),
        list(dict.fromkeys(installed.notes)),
    )


def read_target(target: str, stdin: bytes | None = None) -> InstalledPackages:
    """`stdin` is the content of the target "-". Raises UsageError if there is no such target."""
    if target == "-":
        return _read_list("<stdin>", stdin or b"")
    path = Path(target)
    try:
        os.stat(target)
        if is_image(path):
            return read_image(path)
        if path.is_dir():
            return _read_folder(target)
        if is_zipped(path):
            return _found_by(search_zip(path), display(path))
        with path.open("rb") as file:
            return _read_list(display(path), file.read(lists.MAX_DOCUMENT_BYTES + 1))
    except (FileNotFoundError, NotADirectoryError):
        hint = "; an image must be saved to a file first" if ":" in target[2:] else ""
        raise UsageError(f"{target}: no such file or folder{hint}") from None
    except (OSError, UnreadableError) as error:
        why = cause(error) if isinstance(error, OSError) else error
        return InstalledPackages(problems=[Problem(display(path), 0, f"it cannot be read: {why}")])


def _read_folder(folder: str) -> InstalledPackages:
    disk = Disk()
    root = disk.real(folder)
    search = EnvironmentSearch(disk, root)

    def read_zip(path: str, is_imported: bool) -> None:
        is_likely = is_imported or path.rpartition(".")[2].isalpha() or os.access(path, os.X_OK)
        if is_likely and is_zipped(file := Path(path), "." if is_imported else file.name):
            inner = search_zip(file)
            search.installed.add(inner.installed)
            search.has_environment |= inner.has_environment

    search.read_zips(read_zip)
    return _found_by(search, disk.label(root))


def _found_by(search: EnvironmentSearch, label: str) -> InstalledPackages:
    installed = search.installed
    if installed.releases or installed.problems:
        return installed
    if search.has_environment:
        installed.notes.append(f"No Python release is installed in {label}.")
    else:
        message = "no environment or installed release was found here; `scan` checks source code"
        installed.problem(label, message)
    return installed


def _read_list(label: str, data: bytes) -> InstalledPackages:
    if is_tar_archive(io.BytesIO(data).read):
        raise UsageError(f"{label}: an image cannot be read from a pipe; save it to a file")
    if is_zip(data[:HEAD_BYTES]):
        raise UsageError(f"{label}: a zip cannot be read from a pipe; save it to a file")
    if compression := compression_of(data):
        raise UsageError(f"{label}: it is compressed with {compression}; unpack it first")
    return lists.read(label, data)

"""From paths or requirements to a report: `scan` and `check`, for the command and the API alike."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Files
from slopguard.collect.includes import follow
from slopguard.collect.project import Recogniser
from slopguard.collect.scanning import ReadProgram, compile_inventory
from slopguard.collect.targets import STDIN, select
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.model import Name, Problem, Progress, Reading, Report, requirements_among
from slopguard.core.settings import Settings
from slopguard.core.text import count
from slopguard.engine.baseline import Baseline, Scanned
from slopguard.engine.judging import Judged
from slopguard.readers import formats
from slopguard.readers.manifests.requirements import read_arguments
from slopguard.session import Session
from slopguard.store.baseline import read_baseline, write_baseline
from slopguard.store.catalogue import catalogue
from slopguard.store.disk import display, find_root, is_inside, real_path

DEFAULT_BASELINE = "slopguard-baseline.json"
# These name no requirement, but change what the manifests beside them resolve to.
_INSTALLER_SETTINGS = ("uv.toml", "poetry.toml", "pdm.toml", ".python-version")


class ScanOptions(NamedTuple):
    since: str | None = None
    baseline: Path | None = None
    write_baseline: bool = False
    policy_from: str | None = None
    no_config: bool = False
    is_commit: bool = False
    """The paths are the files of a commit that is being made."""

    def check(self) -> None:
        if self.no_config and self.policy_from is not None:
            raise UsageError("--no-config and --policy-from exclude each other; give one")
        if self.write_baseline and (self.since is not None or self.policy_from is not None):
            raise UsageError(
                "--write-baseline records the tree as it is; leave out --since and --policy-from"
            )

    def baseline_file(self, settings: Settings) -> Path | None:
        if self.baseline or settings.baseline:
            return self.baseline or settings.baseline
        default = settings.root / DEFAULT_BASELINE
        wanted = self.write_baseline or (not self.no_config and os.path.lexists(default))
        return default if wanted else None


def scan(
    paths: Sequence[str],
    settings: Settings,
    options: ScanOptions | None = None,
    *,
    stdin: bytes | None = None,
    progress: Progress | None = None,
) -> Report:
    """A scan of the work tree. `session.revisions` has the one that compares with a commit."""
    options, paths = options or ScanOptions(), paths or ["."]
    selections = select(paths, settings, stdin, remember=True)

    def collect(*, whole_tree: bool) -> Inventory:
        inventory = compile_inventory(
            selections,
            settings,
            whole_tree=whole_tree,
            is_commit=options.is_commit,
            read_program=_program_reader(settings),
        )
        if not options.no_config:
            return inventory
        from slopguard.collect import self_approval  # It loads the code for revisions.

        return self_approval.without_comments(inventory)

    if path := options.baseline_file(settings):
        return check_with_baseline(
            collect(whole_tree=True),
            settings,
            baseline_for(settings, options),
            write_to=path if options.write_baseline else None,
            whole=settings.root in (real_path(Path(each)) for each in paths),
            progress=progress,
        )
    with Session(settings, progress=progress) as session:
        report = session.check(collect(whole_tree=False))
        # Manifests elsewhere can only excuse a name, and finding them means listing the tree.
        doubted = (each.name for each in report.packages if each.findings)
        unlisted = not all(each.tree.is_listed for each in selections)
        if unlisted and any(catalogue().rank(name) is None for name in doubted):
            report = session.check(collect(whole_tree=True))
        return report


def check(
    requirements: Sequence[str],
    settings: Settings,
    *,
    stdin: bytes | None = None,
    progress: Progress | None = None,
) -> Report:
    """Judge requirements given as arguments, and for "-" those in `stdin`, a requirements file."""
    if stdin is None:
        readings = [read_arguments(requirements)]
    else:
        arguments = [each for each in requirements if each != "-"]
        readings = [read_arguments(arguments), formats.read(STDIN, stdin, format="requirements")]
    inventory = Inventory()
    options = [each for reading in readings for each in _add_reading(reading, inventory).options]
    if settings.resolves:
        from slopguard.collect.requirement_sets import Folder

        root = real_path(settings.root)
        folder = Folder(real_path(Path.cwd()), root, Files(root))
        given = requirements_among(inventory.mentions)
        # Names may be given only to be checked, and need not be for one install.
        inventory.to_resolve += folder.sets(
            given, options, is_one_install=bool(settings.transitive)
        )
    with Session(settings, progress=progress) as session:
        return session.check(inventory)


def inventory_to_scan(
    paths: Sequence[str], settings: Settings, *, stdin: bytes | None = None, remember: bool = False
) -> Inventory:
    """As `take_inventory`, but with the project's code if the settings ask for `deep`."""
    selections = select(paths or ["."], settings, stdin, remember=remember)
    return compile_inventory(selections, settings, read_program=_program_reader(settings))


def _program_reader(settings: Settings) -> ReadProgram | None:
    if not settings.deep:
        return None
    from slopguard.deep.programs import read_program  # Slow to load, and seldom wanted.

    return read_program


def of_known_format(paths: Sequence[str]) -> list[str]:
    """Leave out the files that a folder scan would not read, and submodules' folders.

    An installer's settings bring in the manifests beside them.
    """
    recogniser = Recogniser()
    beside = (
        str(manifest)
        for path in map(Path, paths)
        if path.name in _INSTALLER_SETTINGS
        for manifest in map(path.with_name, ("pyproject.toml", "requirements.txt"))
        if manifest.is_file()
    )
    places = ((given, Path(given).absolute()) for given in dict.fromkeys((*paths, *beside)))
    return [given for given, path in places if not path.is_dir() and recogniser.format_of(path)]


def check_with_baseline(
    inventory: Inventory,
    settings: Settings,
    baseline: Baseline,
    *,
    write_to: Path | None = None,
    whole: bool,
    progress: Progress | None,
) -> Report:
    """`whole` says that the inventory is of the whole project, so no other entry is needed."""
    # An entry for a missing name lapses once the name is registered, so that must show at once.
    if any(entry.absent for entry in baseline.entries) and not settings.offline:
        settings = replace(settings, cache_miss_minutes=0)
    with Session(settings, baseline=baseline, progress=progress) as session:
        report, judged = session.check_in_full(inventory)
        notes = baseline.unneeded(_scanned(judged), deep=settings.deep) if whole else []
        if write_to:
            # Once a project is accepted, what it requires comes into view.
            seen: set[Name] | None = None
            while seen is None or not judged.keys() <= seen:
                seen = {*(seen or ()), *judged}
                baseline = baseline.updated(_scanned(judged), whole=whole, deep=settings.deep)
                again = Session(settings, baseline=baseline, evidence=session.evidence)
                report, judged = again.check_in_full(inventory)
            write_baseline(write_to, baseline.entries)
            written = count(len(baseline.entries), "accepted finding")
            notes = [f"Wrote {written} to {display(write_to)}."]
    return replace(report, notes=(*report.notes, *notes))


def baseline_for(settings: Settings, options: ScanOptions) -> Baseline:
    """Empty if there is none."""
    path = options.baseline_file(settings)
    if path is None:
        return Baseline()
    return load_baseline(path, settings.root, display(path), rewriting=options.write_baseline)


def load_baseline(path: Path, root: Path, label: str, *, rewriting: bool = False) -> Baseline:
    if Path(os.path.abspath(path)).is_relative_to(root) and not is_inside(real_path(path), root):
        raise UsageError(f"{label}: is a link that leads out of the project")
    is_blank = not os.path.exists(path) or (os.path.isfile(path) and not os.path.getsize(path))
    # Read even to be replaced, so that a slip of the name destroys no other file.
    return Baseline(() if rewriting and is_blank else read_baseline(path, label))


def _scanned(judged: Mapping[Name, Judged]) -> Scanned:
    return {name: (each.case, each.decision.before_baseline) for name, each in judged.items()}


def _add_reading(reading: Reading, inventory: Inventory) -> Reading:
    if reading.includes:
        folder = real_path(Path.cwd())
        reading = follow(reading, folder, within=find_root(folder), environ={})
    inventory.mentions += reading.mentions
    inventory.problems += reading.problems
    for path in reading.local_paths:
        message = "this is a path, not a name; give a project's folder to `slopguard scan`"
        inventory.problems.append(Problem(path, 0, message))
    return reading

"""From paths or requirements to a report: reads, resolves imports, and asks the engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from slopguard.collect.scanning import Inventory, compile_inventory
from slopguard.collect.tree.includes import follow
from slopguard.collect.tree.targets import select
from slopguard.collect.tree.walk import form_in, form_of_script
from slopguard.core.model import Problem, Report
from slopguard.core.settings import Settings
from slopguard.engine.check import Engine
from slopguard.store.catalogue import catalogue
from slopguard.store.disk import real_path
from slopguard.store.root import find_root

Progress = Callable[[int, int], None]


def scan(
    paths: Sequence[str],
    settings: Settings,
    *,
    stdin: bytes | None = None,
    progress: Progress | None = None,
) -> Report:
    selections = select(paths or ["."], settings, stdin, remember=True)
    with Engine(settings, progress=progress) as engine:
        report = judge(compile_inventory(selections, settings, afar=False), engine)
        # Manifests elsewhere can only excuse a name, and finding them means listing the tree.
        doubted = (each.name for each in report.packages if each.findings)
        unlisted = not all(each.tree.is_listed for each in selections)
        if unlisted and any(catalogue().rank(name) is None for name in doubted):
            report = judge(compile_inventory(selections, settings), engine)
        return report


def judge(found: Inventory, engine: Engine) -> Report:
    report = engine.check(
        found.references,
        found.problems,
        context=found.context,
        own=found.own,
        files=len(found.files),
    )
    # The look-ups use the same cache, and may have said the same.
    if unsaid := [each for each in dict.fromkeys(found.warnings) if each not in report.notes]:
        report = replace(report, notes=(*report.notes, *unsaid))
    if found.excluded:
        files = "1 file was" if found.excluded == 1 else f"{found.excluded} files were"
        note = f"{files} not checked, because of the exclude setting."
        report = replace(report, notes=(*report.notes, note))
    return report


def of_known_format(paths: Sequence[str]) -> list[str]:
    """Leave out the files that a folder scan would not read, and submodules' folders."""
    places = ((given, Path(given).absolute()) for given in paths)
    return [
        given
        for given, path in places
        if not path.is_dir() and (form_in(path.parent, path.name) or form_of_script(path))
    ]


def check(
    requirements: Sequence[str],
    settings: Settings,
    *,
    problems: Sequence[Problem] = (),
    progress: Progress | None = None,
) -> Report:
    from slopguard.readers.manifests.requirements import read_arguments

    reading = read_arguments(requirements)
    if reading.includes:
        folder = real_path(Path.cwd())
        reading = follow(reading, folder, within=find_root(folder), environ={})
    paths = [
        Problem(path, 0, "this is a path, not a name; give a project's folder to `slopguard scan`")
        for path in reading.local_paths
    ]
    with Engine(settings, progress=progress) as engine:
        return engine.check(reading.references, [*problems, *reading.problems, *paths])

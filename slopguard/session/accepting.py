"""A scan with a baseline: finds the file, reads or writes it, and applies it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from slopguard.collect.changes.snapshot import Snapshot
from slopguard.collect.scanning import Inventory
from slopguard.core.errors import UsageError
from slopguard.core.model import Level, Name, Report, worst
from slopguard.core.phrases import count
from slopguard.core.settings import Settings
from slopguard.core.sources import comes_from_index, group_by_name
from slopguard.engine.baseline import Answers, Baseline, recorded
from slopguard.engine.check import Engine
from slopguard.engine.sameness import Sources
from slopguard.session import scanning
from slopguard.session.options import Options
from slopguard.store.baseline import Entry, read_baseline, write_baseline
from slopguard.store.disk import display, is_inside, real_path


def load_entries(path: Path, options: Options, root: Path, policy: Snapshot | None) -> list[Entry]:
    label = display(path)
    if policy:
        twin = path if path.is_relative_to(policy.folder) else policy.twin(path)
        if twin:
            path, root, label = twin, policy.folder, policy.name_in(str(twin))
            if not os.path.lexists(path):
                return []  # The change brings the first baseline, which counts once merged.
    if Path(os.path.abspath(path)).is_relative_to(root) and not is_inside(real_path(path), root):
        raise UsageError(f"{label}: is a link that leads out of the project")
    is_blank = not os.path.exists(path) or (os.path.isfile(path) and not os.path.getsize(path))
    # Read even to be replaced, so that a slip of the name destroys no other file.
    return [] if options.write_baseline and is_blank else list(read_baseline(path, label))


def judge_with_baseline(
    found: Inventory,
    settings: Settings,
    entries: list[Entry],
    *,
    write_to: Path | None,
    whole: bool,
    progress: scanning.Progress | None,
) -> Report:
    # `strict` comes last, so that one baseline serves with and without it.
    lenient = replace(settings, strict=False)
    if any(entry.absent for entry in entries) and not settings.offline:
        lenient = replace(lenient, cache_miss_minutes=0)
    with Engine(lenient, progress=progress) as engine:
        report = scanning.judge(found, engine)
        names = {each.name for each in entries}
        names |= {each.name for each in report.packages if each.findings and write_to}
        answers = _answers(names, found, engine)
    if write_to:
        entries = recorded(report, answers, Sources(found.references), entries, whole=whole)
        write_baseline(write_to, entries)
    baseline = Baseline(entries, answers, settings, found)
    notes = baseline.unneeded(report) if whole else ()
    if write_to:
        notes = (f"Wrote {count(len(entries), 'accepted finding')} to {display(write_to)}.",)
    report = replace(baseline.apply(report), notes=(*report.notes, *notes))
    return _hardened(report) if settings.strict else report


def _answers(names: set[Name], found: Inventory, engine: Engine) -> Answers:
    """Only those that the scan has just been given."""
    return {
        name: engine.answer(name)
        for name, group in group_by_name(found.references, found.context).items()
        if name in names and not engine.is_private(name) and any(map(comes_from_index, group))
    }


def _hardened(report: Report) -> Report:
    def hard(level: Level) -> Level:
        return Level.BLOCK if level is Level.WARN else level

    packages = []
    for package in report.packages:
        findings = [replace(each, level=hard(each.level)) for each in package.findings]
        findings.sort(key=lambda each: -each.level.severity)
        verdict = worst(each.level for each in findings)
        packages.append(replace(package, findings=tuple(findings), verdict=verdict))
    problems = tuple(replace(each, level=hard(each.level)) for each in report.problems)
    return replace(report, packages=tuple(packages), problems=problems)

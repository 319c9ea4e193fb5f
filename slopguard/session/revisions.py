"""A scan that compares the work tree with a commit: --since and --policy-from."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from slopguard.collect import self_approval, since
from slopguard.collect.self_approval import hidden_files, newly_reached
from slopguard.collect.since import Earlier, read_earlier
from slopguard.collect.snapshot import Revision, Snapshot, fork_point, resolve, snapshot_of
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.model import Mention, Progress, Report
from slopguard.core.settings import Settings
from slopguard.core.text import listed
from slopguard.engine.baseline import Baseline
from slopguard.session.scanning import (
    ScanOptions,
    check_with_baseline,
    inventory_to_scan,
    load_baseline,
)
from slopguard.store.config.loading import start_for
from slopguard.store.disk import display, find_root, real_path

_Loader = Callable[[Path], Settings]
"""Gives the settings that apply in a folder."""


def scan(
    targets: Sequence[str],
    options: ScanOptions,
    load: _Loader,
    *,
    stdin: bytes | None = None,
    progress: Progress | None = None,
) -> Report:
    start = start_for(targets)
    root = find_root(start)
    with ExitStack() as stack:

        @cache
        def snapshot(revision: Revision) -> Snapshot:
            _require_inside(targets, root)
            return stack.enter_context(snapshot_of(root, revision))

        trusted = None  # The revision that supplies the settings, if not the work tree.
        if options.policy_from is not None:
            trusted = snapshot(resolve(root, options.policy_from, "--policy-from"))
        settings = _settings_in(trusted, start, load) if trusted else load(start)
        path = options.baseline_file(settings)
        baseline = _baseline_in(trusted, path, root) if path else Baseline()
        settings = replace(settings, root=root)

        @cache
        def earlier(state: Snapshot) -> Earlier:
            then = read_earlier(state, targets, settings, inventory_to_scan)
            if options.no_config:
                return then._replace(found=self_approval.without_comments(then.found))
            return then

        found = inventory_to_scan(targets, settings, stdin=stdin, remember=True)
        claimed: Sequence[Mention] = []
        notes = []
        if trusted:
            found, claimed = _without_self_approvals(
                found, earlier(trusted), targets, settings, stdin
            )
            notes.append(f"Settings, ignore comments and baseline are those of {_named(trusted)}.")
        elif options.no_config:
            found = self_approval.without_comments(found)
        if options.since is not None:
            revision = resolve(root, options.since, "--since")
            fork = fork_point(root, revision)
            base = snapshot(fork or revision)
            found = since.added(found, earlier(base), settings)
            apart = "" if fork else ", which shares no history with HEAD in this clone"
            notes.append(f"Only what was added since {_named(base)}{apart}.")
        found = replace(found, mentions=[*found.mentions, *claimed])

        whole = options.since is None and root in map(real_path, map(Path, targets))
        report = check_with_baseline(found, settings, baseline, whole=whole, progress=progress)
    notes += report.notes
    if claimed:
        names = listed(sorted(each.name for each in claimed))
        notes.append(f"Newly claimed as this tree's own, so judged like any name: {names}.")
    report = replace(report, notes=tuple(notes))
    return _with_git_paths(report, trusted) if trusted else report


def settings_at(ref: str, load: _Loader) -> Settings:
    """The working folder's settings as `--policy-from` reads them. Their files are not kept."""
    start = start_for(())
    root = find_root(start)
    with snapshot_of(root, resolve(root, ref, "--policy-from")) as trusted:
        return _settings_in(trusted, start, load)


def check_under(
    options: ScanOptions, ref: str, load: _Loader, check: Callable[[Settings, Baseline], Report]
) -> Report:
    """Runs `check` with a revision's settings and baseline, while its deny lists can be read."""
    start = start_for(())
    root = find_root(start)
    with snapshot_of(root, resolve(root, ref, "--policy-from")) as trusted:
        settings = _settings_in(trusted, start, load)
        path = options.baseline_file(settings)
        baseline = _baseline_in(trusted, path, root) if path else Baseline()
        return _with_git_paths(check(replace(settings, root=root), baseline), trusted)


def _baseline_in(trusted: Snapshot | None, path: Path, root: Path) -> Baseline:
    twin = trusted and (path if path.is_relative_to(trusted.folder) else trusted.twin(path))
    if not (trusted and twin):
        return load_baseline(path, root, display(path))
    if not os.path.lexists(twin):
        return Baseline()  # The change brings the first baseline, which counts once merged.
    return load_baseline(twin, trusted.folder, trusted.name_in(str(twin)))


def _require_inside(targets: Sequence[str], root: Path) -> None:
    for given in targets:
        path = Path(given)
        folder = real_path(path if os.path.isdir(path) else path.parent)
        if given != "-" and not folder.is_relative_to(root):
            raise UsageError(f"{given} lies outside the repository {root}; scan it on its own")


def _settings_in(trusted: Snapshot, start: Path, load: _Loader) -> Settings:
    folder = trusted.twin(start) or trusted.folder
    while not os.path.isdir(folder) or real_path(folder) != folder:
        folder = folder.parent
    try:
        return load(folder)
    except UsageError as error:
        raise UsageError(trusted.name_in(str(error))) from None


def _without_self_approvals(
    found: Inventory,
    earlier: Earlier,
    targets: Sequence[str],
    settings: Settings,
    stdin: bytes | None,
) -> tuple[Inventory, Sequence[Mention]]:
    if hidden := hidden_files(targets, found, earlier, settings):
        found = inventory_to_scan([*targets, *hidden], settings, stdin=stdin)
    if reached := newly_reached(found, earlier, settings):
        more = inventory_to_scan(reached, replace(settings, exclude=()))
        found = replace(
            found,
            mentions=found.mentions + more.mentions,
            problems=found.problems + more.problems,
            programs=found.programs + more.programs,
            files=found.files | more.files,
        )
    found = self_approval.with_earlier_comments(found, earlier)
    claims = self_approval.new_claims(found, earlier)
    return replace(found, own=found.own & earlier.found.own), claims


def _named(snapshot: Snapshot) -> str:
    commit, label = snapshot.revision
    return commit[:10] if commit.startswith(label) else f"{label} ({commit[:10]})"


def _with_git_paths(report: Report, trusted: Snapshot) -> Report:
    """Deny lists are named by their path, and the temporary one would help nobody."""
    packages = tuple(
        replace(
            package,
            findings=tuple(
                replace(f, message=trusted.name_in(f.message)) for f in package.findings
            ),
        )
        for package in report.packages
    )
    problems = tuple(replace(each, path=trusted.name_in(each.path)) for each in report.problems)
    return replace(report, packages=packages, problems=problems)

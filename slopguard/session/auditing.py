"""From what is installed to a report: `audit`, for the command and the API alike."""

from collections.abc import Sequence
from dataclasses import replace

from slopguard.collect.audit.inventory import inventory_of, not_judged
from slopguard.collect.audit.targets import read_target
from slopguard.core.holdings import Holdings
from slopguard.core.model import Progress, Report
from slopguard.core.settings import Settings
from slopguard.engine.baseline import Baseline
from slopguard.session.baselines import check_with_baseline, load_baseline
from slopguard.session.options import Options
from slopguard.store.disk import display


def read_targets(targets: Sequence[str], stdin: bytes | None = None) -> Holdings:
    holdings = Holdings()
    for target in dict.fromkeys(targets):
        holdings.add(read_target(target, stdin))
    return holdings


def audit(
    holdings: Holdings,
    settings: Settings,
    options: Options | None = None,
    *,
    progress: Progress | None = None,
) -> Report:
    options = options or Options()
    baseline, path = Baseline(), options.baseline_file(settings)
    if path:
        rewriting = options.write_baseline
        baseline = load_baseline(path, settings.root, display(path), rewriting=rewriting)
    report = check_with_baseline(
        inventory_of(holdings),
        settings,
        baseline,
        write_to=path if options.write_baseline else None,
        whole=False,  # The project's files may need the baseline's other entries.
        progress=progress,
    )
    counts = tuple((origin, len(each)) for origin, each in not_judged(holdings).items())
    return replace(report, not_judged=counts)

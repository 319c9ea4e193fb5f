"""Every shape of hijack, pinned and unpinned, with real pip and uv at the gate and the server."""

import os
from contextlib import closing
from itertools import product
from unittest import mock

from benchmarks._harness import Figure
from tests.server.running import Cluster
from tests.support import hijacks
from tests.support.environments import Venv
from tests.support.shapes import shapes

AGES = (1, 5)
"""In days: within the cooldown, and after it. The shapes take turns."""


def run(bench):
    folder = bench.project
    projects = {f"zq-stand-in-{number}": shape for number, shape in enumerate(shapes())}
    for number, (name, shape) in enumerate(projects.items()):
        hijacks.publish(bench.index, name, shape, folder / name, age_days=AGES[number % 2])
    with (
        mock.patch.dict(os.environ, bench.environment, clear=True),
        closing(Cluster(f"sqlite:///{folder}/server.db", folder, env=bench.index.env)) as server,
    ):
        python = Venv(folder / "venv").python
        doors = {"gate": bench.index.url, "server": server.index_url(), "control": bench.index.url}
        for door, installer in product(doors, ("pip", "uv")):

            def install(requirement, door=door, installer=installer):
                target = folder / door / installer / requirement
                where = (installer, python, doors[door], target)
                return hijacks.install(*where, requirement, guarded=door == "gate")

            if door == "control":
                taken = {name: install(f"{name}==2.0")[1] == ["2.0"] for name in projects}
                yield _figure(f"unguarded {installer}: installed", taken, projects)
                continue
            stopped = {name: _is_stopped(*install(f"{name}==2.0")) for name in projects}
            earlier = {name: install(name)[1] == ["1.0"] for name in projects}
            clean = {name: not (folder / name).exists() for name in projects}
            yield _figure(f"{installer}, {door}: pin refused", stopped, projects)
            yield _figure(f"{installer}, {door}: unpinned takes 1.0", earlier, projects)
            yield _figure(f"{installer}, {door}: no payload ran", clean, projects)


def _is_stopped(result, versions):
    return result.code != 0 and not versions and "new-behaviour" in result.out + result.err


def _figure(label, outcomes, projects):
    for name in (name for name, is_met in outcomes.items() if not is_met):
        print(f"  not so for: {projects[name]}")
    return Figure.share(label, outcomes.values(), 100, at_least=True)

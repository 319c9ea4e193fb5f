"""Guarded installs of real wheels from an index 25 ms away, against the installers alone."""

import io
import shutil
import sys
import zipfile
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import permutations
from pathlib import Path

import trustme

from benchmarks._harness import MAXRSS_BYTES, Bench, Figure
from benchmarks._wheels import RealWheel, download, serve
from slopguard.cli.setup.shims import write_shims
from slopguard.store.catalogue import catalogue
from tests.support.distributions import Distribution, normalise
from tests.support.environments import Venv
from tests.support.index import FakeIndex

RANKED = ["flask", "httpx", "requests", "rich", "pydantic", "python-dateutil"]
# Only a name without a download rank is compared with the popular ones, and has its page and its
# facts renewed every ten minutes. These are the same wheels under other names.
UNRANKED_PREFIX = "ledgerkit-"
OLDER_RELEASES = 60
FRESH_DAYS = 5  # Past the cooldown, so that pip installs what it would alone.
LATENCY = 0.025
INSTALL = ("install", "--target", "out")
MOST_PIP_ROUNDS = 3  # Each takes seconds.
LARGE = 200_000_000
# The peak that a parent is told of includes the installer's.
OWN_PEAK = """\
import resource, sys
from slopguard.cli.main import run
code = run(sys.argv[2:])
with open(sys.argv[1], "w") as record:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=record)
sys.exit(code)
"""


def run(bench):
    ca, folder = trustme.CA(), bench.project
    ca.cert_pem.write_to_path(folder / "ca.pem")
    venv = Venv(folder.parent / "venv")
    rows = {
        "uv-new": _uv_new,
        "pip-mirror": _pip_mirror,
        "pip-cold": _pip_cold,
        "pip-warm": _pip_warm,
        "pip-fresh": _pip_fresh,
        "pip-list": _pip_list,
        "pass-through": _pass_through,
        "memory": _memory,
    }
    if unknown := set(bench.rows) - set(rows):
        raise SystemExit(f"no such row: {', '.join(sorted(unknown))}; there are {', '.join(rows)}")
    with FakeIndex(ca=ca, latency=LATENCY) as index:
        sets = {"ranked": RANKED, "unranked": publish(index)}
        bench.environment |= environment(index, venv, folder)
        bench.environment.pop("UV_OFFLINE")
        launcher = write_shims(folder.parent / "shims")
        setup = Setup(bench, index, venv, sets, launcher)
        for name in bench.rows or rows:
            for figure in rows[name](setup):
                yield replace(figure, label=f"{name}: {figure.label}")


@dataclass
class Setup:
    bench: Bench
    index: FakeIndex
    venv: Venv
    sets: dict
    launcher: Path

    def pip(self, *arguments):
        """The command that hands over to the launcher, and the one that does not."""
        command = [self.venv.python, "-m", "pip", *arguments]
        return [(["env", f"PIP_PYTHON={each}", *command], 0) for each in (self.launcher, "")]

    def uv(self, *arguments):
        """The command through its shim, and without it."""
        return [([each, *arguments], 0) for each in (self.launcher.with_name("uv"), "uv")]

    def remove(self, *folders):
        for folder in folders:
            shutil.rmtree(self.bench.project / folder, ignore_errors=True)

    def added(self, label, commands, limit, before=lambda: None):
        yardstick = ([self.venv.bin / "pip", "--version"], 0)
        guarded, plain, unit = self.bench.compare(*commands, yardstick, before=before)
        added = replace(guarded, seconds=guarded.seconds - plain.seconds)
        return Figure.ratio(f"{label}, added, in pip starts", added, unit, limit)

    def pip_install(self, label, commands, limit, removed=()):
        rounds = min(self.bench.rounds, MOST_PIP_ROUNDS)
        costs = self.bench.compare(
            *commands, before=lambda: self.remove("out", *removed), rounds=rounds
        )
        return Figure.ratio(label, *costs, limit=limit)


def _uv_new(setup):
    for label, names in setup.sets.items():
        commands, orders = setup.uv("pip", *INSTALL, *names), permutations(names)

        # The same work each time, but a command for which there is no receipt.
        def reorder(commands=commands, orders=orders):
            setup.remove("out")
            commands[0][0][-len(RANKED) :] = next(orders)

        yield setup.added(label, commands, 1.2, before=reorder)


def _pip_mirror(setup):
    def without_tag(request):
        response = mirror.serve(request)
        if request.path.startswith("/files/"):
            response.headers.pop("ETag")
        return response

    with FakeIndex(latency=LATENCY) as mirror:
        publish(mirror)
        mirror.handler = without_tag
        variables = {**mirror.env, "UV_DEFAULT_INDEX": mirror.url, "PIP_TRUSTED_HOST": "127.0.0.1"}
        words = [f"{name}={value}" for name, value in variables.items()]
        pips = (["slopguard", "pip"], [setup.venv.bin / "pip"])
        commands = [(["env", *words, *pip, *INSTALL, *RANKED], 0) for pip in pips]
        yield setup.pip_install("ranked", commands, 1.2)


def _pip_cold(setup):
    for label, names in setup.sets.items():
        yield setup.pip_install(label, setup.pip(*INSTALL, *names), 1.15, removed=["caches"])


def _pip_warm(setup):
    for label, names in setup.sets.items():
        yield setup.pip_install(label, setup.pip(*INSTALL, *names), 1.25)


def _pip_fresh(setup):
    """Every fourth project is fresh, and is compared with its real release before."""
    commands = setup.pip(*INSTALL, *RANKED)
    projects = setup.index.projects
    real = [projects[name] for name in sorted(projects) if catalogue().rank(name)]
    before = {each.name: each.files for each in real}
    wanted = [f"{each.name}<{each.files[-1].distribution.version}" for each in real[::4]]
    earlier = []
    for wheel in map(RealWheel, download(wanted, dependencies=False)):
        project = projects[normalise(wheel.name)]
        *past, last = project.files
        earlier.append(replace(last, distribution=wheel))
        fresh = replace(last, uploaded=datetime.now(UTC) - timedelta(days=FRESH_DAYS))
        project.files = [*past, earlier[-1], fresh]
    setup.index.requests.clear()
    yield setup.pip_install("cold", commands, 1.2, removed=["caches"])
    fetched = {request.path.rpartition("/")[2] for request in setup.index.requests}
    assert len(earlier) == len(wanted) and all(each.filename in fetched for each in earlier)
    yield setup.pip_install("warm", commands, 1.25)
    for project in real:
        project.files = before[project.name]


def _pip_list(setup):
    yield setup.added("time", setup.pip("list"), 1.3)


def _pass_through(setup):
    guarded, plain = setup.bench.compare(*setup.uv("-V"))
    yield Figure("time added", (guarded.seconds - plain.seconds) * 1000, "ms", 50)


def _memory(setup):
    setup.index.add_established("ledgerkit-large", modules={"blob.txt": "x" * LARGE})
    arguments = ["pip", "download", "--no-cache-dir", "ledgerkit-large"]
    setup.bench.once([sys.executable, "-c", OWN_PEAK, "peak", *arguments])
    peak = int((setup.bench.project / "peak").read_text()) * MAXRSS_BYTES / 1e6
    yield Figure("a 200 MB wheel", peak, "MB", limit=120)


def environment(index, venv, folder):
    return index.env | {
        "VIRTUAL_ENV": str(venv.path),
        "UV_DEFAULT_INDEX": index.url,
        "SLOPGUARD_HOME": str(folder / "caches/slopguard"),
        "PIP_CACHE_DIR": str(folder / "caches/pip"),
        "UV_CACHE_DIR": str(folder / "caches/uv"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        **dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), str(folder / "ca.pem")),
    }


def publish(index):
    """Serves each project twice, with a past. Gives the unranked names to ask for."""
    serve(index, download(RANKED))
    for project in list(index.projects.values()):
        [file] = project.files
        real = file.distribution
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            paths = [path for path in archive.namelist() if path.endswith(".py")]
            modules = {path: archive.read(path).decode() for path in paths}
        requires = [UNRANKED_PREFIX + each for each in real.requires]
        name = UNRANKED_PREFIX + project.name
        assert catalogue().rank(project.name) and not catalogue().rank(name)
        index.add(name, real.version, age_days=400, requires=requires, modules=modules)
        for each in (project, index.projects[name]):
            each.files[:0] = (
                replace(
                    file,
                    distribution=Distribution(each.name, f"0.0.{number}"),
                    uploaded=file.uploaded - timedelta(days=20 * (OLDER_RELEASES - number)),
                )
                for number in range(OLDER_RELEASES)
            )
    return [UNRANKED_PREFIX + each for each in RANKED]

"""Guarded installs of real wheels from an index 25 ms away, against the installers alone."""

import io
import shutil
import sys
import zipfile
from dataclasses import replace
from datetime import timedelta

import trustme

from benchmarks._harness import MAXRSS_BYTES, Figure
from benchmarks._wheels import download, serve
from slopguard.gate import authority
from slopguard.store.catalogue import catalogue
from tests.support.distributions import Distribution
from tests.support.environments import Venv
from tests.support.index import FakeIndex

RANKED = ["flask", "httpx", "requests", "rich", "pydantic", "python-dateutil"]
# Only a name without a download rank is compared with the popular ones, and has its page and its
# facts renewed every ten minutes. These are the same wheels under other names.
UNRANKED_PREFIX = "ledgerkit-"
OLDER_RELEASES = 60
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
    with FakeIndex(ca=ca, latency=0.025) as index:
        unranked = publish(index)
        bench.environment |= environment(index, venv, folder)
        bench.environment.pop("UV_OFFLINE")
        pip = str(venv.bin / "pip")
        for label, names in ("ranked", RANKED), ("unranked", unranked):
            install = ["install", "--target", "out", *names]
            shutil.rmtree(folder / "caches", ignore_errors=True)
            cold = _compare(bench, pip, ["slopguard", "pip"], install, "out caches")
            yield Figure(f"{label} projects", len(list(folder.glob("out/*.dist-info"))), "")
            yield Figure.ratio("  pip, cold caches", *cold, limit=1.15)
            warm = _compare(bench, pip, ["slopguard", "pip"], install, "out")
            yield Figure.ratio("  pip, warm caches", *warm, limit=1.25)
            yardstick = ([pip, "--version"], 0)
            guarded, plain, version = _compare(
                bench, "uv", ["slopguard", "uv"], ["pip", *install], "out", yardstick
            )
            added = replace(guarded, seconds=guarded.seconds - plain.seconds)
            yield Figure.ratio("  uv, warm: added, against pip --version", added, version, 1.5)
        guarded, plain = bench.compare((["slopguard", "uv", "-V"], 0), (["uv", "-V"], 0))
        yield Figure("added to a pass-through", (guarded.seconds - plain.seconds) * 1000, "ms", 50)

        index.add_established("ledgerkit-large", modules={"blob.txt": "x" * LARGE})
        arguments = ["pip", "download", "--no-cache-dir", "ledgerkit-large"]
        bench.once([sys.executable, "-c", OWN_PEAK, "peak", *arguments])
        peak = int((folder / "peak").read_text()) * MAXRSS_BYTES / 1e6
        peak += bench.once([sys.executable, "-P", authority.__file__]).megabytes
        yield Figure("slopguard's peak memory, 200 MB wheel", peak, "MB", limit=120)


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


def _compare(bench, plain, guarded, arguments, removed, *others):
    fresh = ["sh", "-c", f'rm -rf {removed} && exec "$@"', "sh"]
    commands = ([*fresh, *guarded, *arguments], 0), ([*fresh, plain, *arguments], 0)
    return bench.compare(*commands, *others)

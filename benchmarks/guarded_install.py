"""Guarded installs of 30 wheels from an index 30 ms away, against the installers alone."""

import shutil
import sys

import trustme

from benchmarks._harness import MAXRSS_BYTES, Figure
from slopguard.gate import authority
from slopguard.store.catalogue import catalogue
from tests.support.environments import Venv
from tests.support.index import FakeIndex

# Only a name without a download rank is compared with the popular ones, which takes time.
UNRANKED = [f"ledgerkit-part{number}" for number in range(30)]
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
    with FakeIndex(ca=ca, latency=0.03) as index:
        ranks = catalogue().ranked()
        popular = _publish(index, sorted(ranks, key=ranks.get)[:30])
        install = _publish(index, UNRANKED)
        bench.environment |= index.env | {
            "VIRTUAL_ENV": str(venv.path),
            "UV_DEFAULT_INDEX": index.url,
            "SLOPGUARD_HOME": str(folder / "caches/slopguard"),
            "PIP_CACHE_DIR": str(folder / "caches/pip"),
            "UV_CACHE_DIR": str(folder / "caches/uv"),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            **dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), str(folder / "ca.pem")),
        }
        bench.environment.pop("UV_OFFLINE")
        pip = str(venv.bin / "pip")

        guarded, plain = _compare(bench, pip, ["slopguard", "pip"], install, "out caches")
        yield Figure.ratio("pip, cold caches", guarded, plain, limit=1.25)
        guarded, plain = _compare(bench, pip, ["slopguard", "pip"], install, "out")
        yield Figure.ratio("pip, warm caches", guarded, plain)
        for label, arguments in ("popular", popular), ("unranked", install):
            shutil.rmtree(folder / "caches")
            warm = _compare(bench, "uv", ["slopguard", "uv"], ["pip", *arguments], "out")
            yield _slower(f"uv, warm, {label} projects", *warm, limit=500)
        passed = bench.compare((["slopguard", "uv", "--version"], 0), (["uv", "--version"], 0))
        yield _slower("a pass-through command", *passed, limit=50)

        index.add_established("ledgerkit-large", modules={"blob.txt": "x" * LARGE})
        download = ["pip", "download", "--no-cache-dir", "ledgerkit-large"]
        bench.once([sys.executable, "-c", OWN_PEAK, "peak", *download])
        peak = int((folder / "peak").read_text()) * MAXRSS_BYTES / 1e6
        peak += bench.once([sys.executable, "-P", authority.__file__]).megabytes
        yield Figure("slopguard's peak memory, 200 MB wheel", peak, "MB", limit=120)


def _publish(index, names):
    """Ten are named, and each requires two of the others."""
    for number, name in enumerate(names):
        index.add_established(name, requires=names[10 + number :: 10] if number < 10 else ())
    return ["install", "--target", "out", *names[:10]]


def _compare(bench, plain, guarded, arguments, removed):
    fresh = ["sh", "-c", f'rm -rf {removed} && exec "$@"', "sh"]
    return bench.compare(([*fresh, *guarded, *arguments], 0), ([*fresh, plain, *arguments], 0))


def _slower(label, guarded, plain, limit):
    detail = f"{guarded.seconds * 1000:.0f} ms against {plain.seconds * 1000:.0f} ms"
    return Figure(
        f"{label}: slower by", (guarded.seconds - plain.seconds) * 1000, "ms", limit, detail
    )

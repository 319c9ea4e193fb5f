"""Judging a fresh release that is very large, on an index 25 ms away."""

import io
import random
import sysconfig
import tarfile
import zipfile
from pathlib import Path

from benchmarks._harness import Figure
from tests.support.distributions import Distribution
from tests.support.index import FakeIndex
from tests.support.server import Response

NAME, PACKAGE = "ledgerkit-large", "ledgerkit_large"
MB = 10**6
MOST_MEMORY = 150
COPIES = 3
CHANGED = 20
"""One module in so many differs between the releases."""
ADDED = b"\nimport os\nos.system('true')\n"


def run(bench):
    for label, pack, megabytes, ranges in (
        ("a 500 MB wheel", _wheel, 500, True),
        ("the same, ranges refused", _wheel, 500, False),
        ("a 100 MB sdist", _sdist, 100, True),
    ):
        with FakeIndex(latency=0.025) as index:
            index.add_established(NAME, "0.1")
            for version, age in (("1.0", 100), ("1.1", 5)):
                file = index.add(NAME, version, age_days=age, sdist=pack is _sdist)
                file.data = pack(version, _files(version, megabytes))
                assert file.sha256  # Worked out now, and not while the clock runs.
            sent = []
            index.handler = lambda request, i=index, r=ranges, s=sent: _serve(i, request, r, s)
            bench.environment |= index.env
            bench.forget()
            # It is blocked, which shows that the last module of all was read.
            cost = bench.once(["slopguard", "check", f"{NAME}==1.1"], expect=1)
        detail = f"{cost.seconds:.1f} s; {sum(sent) / MB:.0f} MB in {len(sent)} requests"
        yield Figure(label, cost.megabytes, "MB", MOST_MEMORY, detail)


def _serve(index, request, takes_ranges, sent):
    if not takes_ranges and "Range" in request.headers:
        return Response(501)
    response = index.serve(request)
    sent.append(len(response.body))
    return response


def _files(version, megabytes):
    """Some of the standard library as its modules, with binaries scattered among them."""
    library = Path(sysconfig.get_path("stdlib"))
    folders = ("", "asyncio", "email", "encodings", "json", "logging", "unittest", "xml/dom")
    modules = [path for each in folders for path in sorted((library / each).glob("*.py"))] * COPIES
    binaries = len(modules) // 25
    for number, module in enumerate(modules):
        edit = f"\nEDITED = {version!r}\n" if number % CHANGED == 0 else ""
        yield f"{PACKAGE}/m{number}.py", module.read_bytes() + f"\n# {number}{edit}".encode()
        if number % 25 == 24:
            yield f"{PACKAGE}/_{number}.so", random.randbytes(megabytes * MB // binaries)
    yield f"{PACKAGE}/__init__.py", ADDED if version == "1.1" else b""


def _wheel(version, files):
    packed = io.BytesIO(Distribution(NAME, version, modules={}).build())
    with zipfile.ZipFile(packed, "a") as archive:
        for path, data in files:
            archive.writestr(path, data, zipfile.ZIP_DEFLATED if path.endswith(".py") else None)
    return packed.getvalue()


def _sdist(version, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, data in [("PKG-INFO", Distribution(NAME, version).metadata), *files]:
            member = tarfile.TarInfo(f"{PACKAGE}-{version}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()

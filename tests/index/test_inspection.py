import io
import random
import subprocess
import sys
import tarfile
import threading
import time
import warnings
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from packaging.tags import sys_tags

from slopguard.core.behaviour import Effect
from slopguard.core.model import Inspection
from slopguard.core.settings import Settings
from slopguard.evidence.gathering import Evidence
from slopguard.index import comparison, contents
from slopguard.index.contents import ArchiveContents
from tests.support import hijacks
from tests.support.server import HANG_UP, Response

TOP = "zz/__init__.py"
QUIET, LOUD = b"X = 1\n", b"import os; os.system('true')\n"
PURE = "py3-none-any.whl"
HERE = f"{next(each for each in sys_tags() if each.platform != 'any')}.whl"
BULK = ("zz/bulk.dat", random.Random(0).randbytes(3 * 2**20))


def zipped(*members):
    packed = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(packed, "w") as archive:
        for name, data in members:
            archive.writestr(name, data)
    return packed.getvalue()


def tarred(*members, mode="w:gz", kind=tarfile.REGTYPE):
    """A pair of a type and a target stands for a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.type = kind
            if isinstance(data, tuple):
                (member.type, member.linkname), data = data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def upload(index, version, ending, age, data=None):
    file = index.add("zz", version, age_days=age)
    filename = f"zz-{version}{'' if ending[0] == '.' else '-'}{ending}"
    is_tar = ending == ".tar.gz"
    file.data = data or (tarred((f"zz/{TOP}", QUIET)) if is_tar else zipped((TOP, QUIET)))
    file.distribution = SimpleNamespace(
        **vars(file.distribution), filename=filename, is_sdist=True, metadata=b""
    )
    return file


def wanted(evidence, *filenames, release="1.1", settled="1.0"):
    project = evidence.lookups.projects(evidence.indexes.reference, ["zz"])["zz"].project
    releases = {each.version: each for each in project.releases}
    return Inspection(project, releases[release], releases.get(settled), filenames)


def inspect(index, *filenames, release="1.1", settled="1.0", **settings):
    with closing(Evidence(Settings(index_url=index.url, **settings))) as evidence:
        asked = wanted(evidence, *filenames, release=release, settled=settled)
        return evidence.behaviour([asked])[asked]


def fetched(index):
    return [request.path.rpartition("/")[2] for request in index.downloads("zz")]


def effects(reading):
    return [(act.effect, act.path) for act in reading.acts]


def hijack(index, *others):
    upload(index, "1.0", PURE, 50, zipped((TOP, QUIET), *others))
    return upload(index, "1.1", PURE, 1, zipped((TOP, LOUD), *others))


CHOICES = {
    "the same tags": ([PURE, HERE, ".tar.gz"], [PURE, HERE, ".tar.gz"], HERE, HERE),
    "the highest build": ([PURE], [PURE, f"2-{PURE}", f"10-{PURE}"], f"10-{PURE}", PURE),
    "no wheel fits": ([PURE, ".tar.gz"], ["py3-none-zz.whl", ".tar.gz"], ".tar.gz", ".tar.gz"),
    "newly no wheel": ([PURE, ".tar.gz"], [".tar.gz"], ".tar.gz", PURE),
    "newly a wheel": ([".tar.gz"], [PURE], PURE, ".tar.gz"),
    "the nearest platform": (
        [PURE, "cp39-cp39-win_amd64.whl", "cp39-cp39-zz_1_arm.whl", "cp38-cp38-zz_1_arm.whl"],
        ["cp39-cp39-zz_2_arm.whl"],
        "cp39-cp39-zz_2_arm.whl",
        "cp39-cp39-zz_1_arm.whl",
    ),
}


@pytest.mark.parametrize("case", CHOICES)
def test_this_machines_file_is_compared_with_its_counterpart(index, case):
    old, new, chosen, counterpart = CHOICES[case]
    before = {each: upload(index, "1.0", each, 50).filename for each in old}
    after = {each: upload(index, "1.1", each, 1).filename for each in new}
    [reading] = inspect(index)
    assert (reading.filename, reading.unread) == (after[chosen], ())
    assert set(fetched(index)) == {after[chosen], before[counterpart]}
    assert (Effect.NO_WHEEL in dict(effects(reading))) == (case == "newly no wheel")


@pytest.mark.parametrize("html", [False, True], ids=["dated", "dated by the JSON API"])
def test_a_late_wheel_is_compared_with_old_files_alone(index, html):
    index.html = html
    old = upload(index, "1.0", PURE, 50).filename
    late = [upload(index, "1.0", f"{n}-{PURE}", 2, zipped((TOP, LOUD))).filename for n in (1, 2)]
    readings = inspect(index, old, *late, "zz-1.0.zip", release="1.0")
    found = [(Effect.PROCESS, TOP)]
    assert list(map(effects, readings)) == [[], found, found, []]
    assert [bool(each.unread) for each in readings] == [False, False, False, True]


def test_a_counterpart_that_is_itself_fresh_hides_nothing(index):
    upload(index, "1.0", PURE, 10, zipped((TOP, LOUD)))
    upload(index, "1.1", PURE, 1, zipped((TOP, LOUD)))
    [reading] = inspect(index)
    assert "old enough" in reading.unread[0].why
    with closing(Evidence(Settings(index_url=index.url))) as evidence:
        sooner = wanted(evidence)._replace(settled_days=7)
        assert evidence.behaviour([sooner])[sooner][0].unread == ()


def test_a_file_that_is_newer_than_the_cached_page_is_found(index):
    hijack(index)
    inspect(index)
    late = upload(index, "1.1", f"1-{PURE}", 0, zipped(("zz.pth", LOUD)))
    assert effects(inspect(index, late.filename)[0]) == [(Effect.PROCESS, "zz.pth")]


def forged(text, like):
    """`text` and a comment, with the size and the CRC-32 of `like`."""
    data = bytearray((text + b"#").ljust(len(like), b"@"))
    basis = {}
    for place in range(len(text) + 1, len(data)):  # A CRC is linear in the bits of its input.
        data[place] ^= 1
        change = zlib.crc32(data)
        data[place] ^= 1
        change, flips = change ^ zlib.crc32(data), {place}
        while change.bit_length() in basis:
            other, others = basis[change.bit_length()]
            change, flips = change ^ other, flips ^ others
        if change:
            basis[change.bit_length()] = change, flips
    while wrong := zlib.crc32(data) ^ zlib.crc32(like):
        for place in basis[wrong.bit_length()][1]:
            data[place] ^= 1
    return bytes(data)


@pytest.mark.parametrize("bulk", [(), (BULK,)], ids=["whole", "by ranges"])
def test_a_forged_checksum_hides_no_change(index, bulk):
    honest = QUIET * 30
    upload(index, "1.0", PURE, 50, zipped((TOP, honest), *bulk))
    upload(index, "1.1", PURE, 1, zipped((TOP, forged(LOUD, honest)), *bulk))
    assert effects(inspect(index)[0]) == [(Effect.PROCESS, TOP)]


def renamed(name, to):
    entry, field = zipfile.ZipInfo(name), zlib.crc32(name.encode()).to_bytes(4, "little")
    entry.extra = b"up" + (5 + len(to)).to_bytes(2, "little") + b"\1" + field + to.encode()
    return entry


HIDDEN_IN_WHEELS = {
    "purelib": ([("zz-1.1.data/purelib/a.pth", LOUD)], "a.pth"),
    "platlib over the root": ([(f"zz-1.1.data/platlib/{TOP}", LOUD), (TOP, QUIET)], TOP),
    "data": ([("zz-1.1.data/data/lib/python3.12/site-packages/a.pth", LOUD)], "a.pth"),
    "data on Windows": ([("zz-1.1.data/data/Lib/site-packages/a.pth", LOUD)], "a.pth"),
    "data in the library": (
        [("zz-1.1.data/data/lib64/python3.12/sitecustomize.py", LOUD)],
        "sitecustomize.py",
    ),
    "data at the top, on Windows": ([("zz-1.1.data/data/a.pth", LOUD)], "a.pth"),
    "a backslash, which only Windows takes apart": ([("x\\a.pth", LOUD)], "x\\a.pth"),
    "dots": ([("zz/.././a.pth", LOUD)], "a.pth"),
    "a dot that Windows drops": ([("a.pth.", LOUD)], "a.pth"),
    "the second of a name": ([(TOP, QUIET), (TOP, LOUD)], TOP),
    "the first of a name": ([(TOP, LOUD), (TOP, QUIET)], TOP),
    "another case": ([("a.pth", b"zz\n"), ("A.PTH", LOUD)], "a.pth"),
    "a second name": ([(renamed("a.txt", "a.pth"), LOUD)], "a.pth"),
    "beside a path that leads out": ([("../x", b""), (TOP, LOUD)], TOP),
}
SETUP = ("zz/setup.py", LOUD)
HIDDEN_IN_SDISTS = {
    "zip": (".zip", zipped(SETUP)),
    "bzip2": (".tar.bz2", tarred(SETUP, mode="w:bz2")),
    "xz": (".tar.xz", tarred(SETUP, mode="w:xz")),
    "plain": (".tar", tarred(SETUP, mode="w")),
    "no top folder": (".tar.gz", tarred(("setup.py", LOUD), ("zz/a.py", QUIET))),
    "a stray path": (".tar.gz", tarred(SETUP, ("zz/a\\..\\..\\b", QUIET))),
    "an unknown type": (".tar.gz", tarred(SETUP, kind=b"Z")),
    "a leading dot": (".tar.gz", tarred(("./zz/setup.py", LOUD))),
    "the second of a name": (".tar.gz", tarred(("zz/setup.py", QUIET), SETUP)),
    "a link": (".tar.gz", tarred(("zz/setup.py", (tarfile.SYMTYPE, "a/b")), ("zz/a/b", LOUD))),
    "a hard link": (".tar.gz", tarred(("zz/b", LOUD), ("zz/setup.py", (tarfile.LNKTYPE, "zz/b")))),
    "through a linked folder": (
        ".tar.gz",
        tarred(("zz/setup.py", QUIET), ("zz/a", (tarfile.SYMTYPE, ".")), ("zz/a/setup.py", LOUD)),
    ),
    "a zip behind a tar": (".tar.gz", tarred(("zz/setup.py", QUIET)) + zipped(SETUP)),
}


def reading_of(path, data):
    path.write_bytes(data)
    return comparison.reading_of(ArchiveContents(path), None)


@pytest.mark.parametrize("case", HIDDEN_IN_WHEELS)
def test_a_wheel_is_read_as_it_would_be_installed(tmp_path, case):
    members, path = HIDDEN_IN_WHEELS[case]
    reading = reading_of(tmp_path / f"zz-1.1-{PURE}", zipped(*members))
    assert (Effect.PROCESS, path) in effects(reading)


@pytest.mark.parametrize("case", HIDDEN_IN_SDISTS)
@pytest.mark.parametrize("kept", [0, 2**20], ids=["unpacked again", "kept"])
def test_an_sdist_is_read_as_it_would_be_unpacked(tmp_path, monkeypatch, case, kept):
    monkeypatch.setattr(contents, "_MOST_KEPT", kept)
    ending, data = HIDDEN_IN_SDISTS[case]
    assert (Effect.PROCESS, "setup.py") in effects(reading_of(tmp_path / f"zz-1.1{ending}", data))


def test_what_is_beside_the_import_path_is_listed_apart(tmp_path):
    names = ["zz-1.data/scripts/a.py", "zz-1.data/data/share/a.pth", "zz/"]
    (path := tmp_path / f"zz-1-{PURE}").write_bytes(zipped(*((name, LOUD) for name in names)))
    assert list(ArchiveContents(path).members) == [".data/scripts/a.py", ".data/data/share/a.pth"]


UNREADABLE = {
    "no archive": (PURE, b"<html>", "is damaged"),
    "cut off": (".tar.gz", tarred(BULK)[:-5000], "is damaged"),
    "an unknown format": (".tar.zst", b"?", "format"),
    "three of a name": (PURE, zipped((TOP, b"a=1"), (TOP, b"a=2"), (TOP, b"a=3")), "several"),
    "a path that leads out": (PURE, zipped(("../a.pth", LOUD)), "relative"),
    "a circle": (".tar.gz", tarred(("zz/a.py", (tarfile.SYMTYPE, "a.py"))), "circle"),
    "a link that leads out": (
        ".tar.gz",
        tarred(("zz/a.py", QUIET), ("zz/setup.py", (tarfile.SYMTYPE, "/somewhere/else"))),
        "link",
    ),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_what_cannot_be_read_is_said_and_not_fetched_again(index, case):
    ending, data, words = UNREADABLE[case]
    upload(index, "1.0", PURE, 50)
    upload(index, "1.1", ending, 1, data)
    [reading] = inspect(index)
    assert any(words in each.why for each in reading.unread)
    index.requests.clear()
    assert (inspect(index), index.requests) == ((reading,), [])


def test_of_a_large_wheel_only_the_code_is_fetched(index):
    sent = []

    def count(request):
        sent.append(len((response := index.serve(request)).body))
        return response

    hijack(index, BULK, ("zz/last.py", QUIET))
    index.handler = count
    assert effects(inspect(index)[0]) == [(Effect.PROCESS, TOP)]
    assert sum(sent) < len(BULK[1]) / 10


@pytest.mark.parametrize("how", ["html", "no ranges", "no dates"])
@pytest.mark.parametrize("bulk", [(), (BULK,)], ids=["small", "large"])
def test_a_plainer_index_gives_the_same_reading(index, how, bulk):
    hijack(index, *bulk)
    index.html, index.dates = how == "html", how != "no dates"
    if how == "no ranges":
        index.handler = lambda request: request.headers.__delitem__("Range")
    [reading] = inspect(index)
    assert (effects(reading), reading.unread) == ([(Effect.PROCESS, TOP)], ())


@pytest.mark.parametrize("fault", ["404", "hang-up", "another file", "404 for a part"])
@pytest.mark.parametrize("html", [False, True])
def test_a_failure_to_fetch_is_not_cached(index, monkeypatch, fault, html):
    monkeypatch.setattr("slopguard.index.client.FIRST_PAUSE", 0)
    file = hijack(index, *[BULK] * (fault == "404 for a part"))
    index.html = html

    def fail(request):
        if request.path.endswith(file.filename):
            if fault == "404 for a part" and "=-" in request.headers["Range"]:
                return None
            other = Response(200, zipped((TOP, QUIET)))
            return {"hang-up": HANG_UP, "another file": other}.get(fault, Response(404))
        return None

    index.handler = fail
    [reading] = inspect(index)
    assert (reading.acts, [each.path for each in reading.unread]) == ((), [""])
    index.handler = None
    assert effects(inspect(index)[0]) == [(Effect.PROCESS, TOP)]


def test_a_slow_file_may_outlast_the_timeout_but_a_silent_one_may_not(index):
    file = hijack(index, ("zz/bulk.dat", BULK[1][:200_000]))

    def drip(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(file.data))
        for start in range(0, len(file.data), 10_000):
            connection.sendall(file.data[start : start + 10_000])
            time.sleep(pause)

    index.handler = lambda r: Response(raw=drip) if r.path.endswith(file.filename) else None
    pause = 5
    assert "in time" in inspect(index, timeout=1)[0].unread[0].why
    pause = 0.08
    assert effects(inspect(index, timeout=1)[0]) == [(Effect.PROCESS, TOP)]


def test_readings_have_one_deadline_and_a_late_one_is_no_pass(index, monkeypatch):
    hijack(index)
    others = [
        upload(index, "1.1", f"py3{n}-none-any.whl", 1, zipped((TOP, LOUD + b"#" * n)))
        for n in (1, 2)
    ]
    names = [each.filename for each in others]
    reading_of, turns = comparison.reading_of, threading.Semaphore()

    def stalls(*arguments):
        assert turns.acquire(timeout=30)
        return reading_of(*arguments)

    monkeypatch.setattr(comparison, "reading_of", stalls)
    monkeypatch.setattr("slopguard.index.inspection._LEAST_SECONDS", 0)
    try:
        late, done = sorted(inspect(index, *names, timeout=0.5), key=lambda each: len(each.acts))
    finally:
        turns.release(10)
    assert (late.acts, effects(done)) == ((), [(Effect.PROCESS, TOP)])
    assert "in time" in late.unread[0].why
    assert all(each.acts and not each.unread for each in inspect(index, *names))


def test_a_reading_leaves_the_callers_threads_as_they_were(index):
    hijack(index)
    before = sys.getswitchinterval()
    assert inspect(index)[0].acts
    assert sys.getswitchinterval() == before


def test_many_users_share_one_reading(index):
    hijack(index)
    with closing(Evidence(Settings(index_url=index.url))) as evidence:
        asked = wanted(evidence)
        cases = [asked, asked._replace(filenames=(f"zz-1.1-{PURE}",))] * 8
        with ThreadPoolExecutor(len(cases)) as pool:
            readings = set(pool.map(lambda each: evidence.behaviour([each])[each], cases))
    assert [effects(reading) for (reading,) in readings] == [[(Effect.PROCESS, TOP)]]
    assert len(fetched(index)) == 2


WARM = """\
import sys
from slopguard.core.settings import Settings
from slopguard.evidence.gathering import Evidence
from slopguard.core.model import Inspection
evidence = Evidence(Settings(index_url=sys.argv[1]))
project = evidence.lookups.projects(evidence.indexes.reference, ["zz"])["zz"].project
print(*evidence.behaviour([Inspection(project, *project.releases[::-1])]).values())
assert not {"httpx", "slopguard.behaviour", "tarfile"} & set(sys.modules)
"""


def test_a_cached_reading_needs_no_request_and_no_reader(index):
    hijack(index)
    assert "offline" not in repr(cold := inspect(index))
    index.requests.clear()
    warm = subprocess.check_output([sys.executable, "-c", WARM, index.url], text=True)
    assert (warm.strip(), inspect(index, offline=True), index.requests) == (repr(cold), cold, [])
    assert "offline" in inspect(index, settled=None, offline=True)[0].unread[0].why


def test_a_file_is_fetched_once_to_be_compared_and_read_whole(index):
    hijack(index)
    with closing(Evidence(Settings(index_url=index.url))) as evidence:
        found = evidence.behaviour([wanted(evidence), wanted(evidence, settled=None)])
    assert [reading.since for (reading,) in found.values()] == ["1.0", ""]
    assert len(fetched(index)) == 2


def test_every_wheel_of_a_lock_is_judged_and_equal_code_is_read_once(index, monkeypatch):
    names, read, reader = [], [], comparison.reading_of
    for number in range(12):
        ending, native = f"cp39-cp39-zz_{number}.whl", (f"zz/_{number}.so", b"%d" % number)
        upload(index, "1.0", ending, 50, zipped((TOP, QUIET), native))
        code = LOUD if number == 7 else QUIET * 2
        names.append(upload(index, "1.1", ending, 1, zipped((TOP, code), native)).filename)
    monkeypatch.setattr(comparison, "reading_of", lambda *a: read.append(a) or reader(*a))
    readings = inspect(index, *names)
    assert [each.filename for each in readings] == names
    assert ([each.filename for each in readings if each.acts], len(read)) == ([names[7]], 2)


def test_a_replaced_file_or_a_new_reader_is_read_again(index, monkeypatch):
    file = hijack(index)
    inspect(index)
    monkeypatch.setattr("slopguard.index.inspection.reader_version", lambda: "next")
    inspect(index)
    assert len(fetched(index)) == 4
    index.projects["zz"].files[-1] = mended = replace(file)
    mended.data = zipped((TOP, QUIET))
    assert inspect(index, cache_hours=0)[0].acts == ()


def test_the_installer_starts_while_a_bare_name_is_compared(index, tmp_path):
    asked = threading.Event()

    def wait_for_the_installer(request):
        if request.headers["User-Agent"].startswith("uv"):
            asked.set()
        if request.path.endswith(".whl") and not asked.wait(10):
            return Response(404)
        return None

    hijacks.publish(index, "requests", "encoded pth", tmp_path / "marker")
    index.handler = wait_for_the_installer
    result, versions = hijacks.install(
        "uv", sys.executable, index.url, tmp_path / "out", "requests", guarded=True
    )
    assert (result.code, versions) == (0, ["1.0"]), result
    assert 404 not in [request.status for request in index.downloads("requests")]

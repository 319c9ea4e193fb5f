import io
import json
import os
import re
import struct
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from slopguard.core.model import Location, Requirement
from slopguard.core.settings import Settings
from slopguard.engine.wheels import Wheels
from slopguard.index import archives, downloads
from slopguard.index.replies import WheelError
from slopguard.session import Session
from slopguard.store.disk import cache_dir
from tests.support.distributions import Distribution
from tests.support.server import Response, Server

NAME = "quillwort"
METADATA = "quillwort-1.0.dist-info/METADATA"
MB = 2**20


@pytest.fixture
def wheel_of(index):
    """Each call is a new run."""
    with ExitStack() as stack:

        def wheel_of(**settings):
            settings.setdefault("index_url", os.environ["SLOPGUARD_INDEX_URL"])
            # That rule makes requests of its own.
            settings["levels"] = {"unasked-code": None, **settings.get("levels", {})}
            session = stack.enter_context(Session(Settings(**settings)))
            reference = Requirement(NAME, Location("requirements.txt", 1, 1, "requirement"))
            return Wheels(session.judge, [reference], ()).wheels_for(
                [reference], session.settings.timeout
            )[reference]

        yield wheel_of


def zipped(files, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as out:
        for path, data in {**files, METADATA: b"Name: quillwort\n"}.items():
            out.writestr(path, data)
    return buffer.getvalue()


def patched(data, offset, value):
    """With another number in the first entry of the directory."""
    at = data.index(b"PK\x01\x02") + offset
    return data[:at] + struct.pack("<I", value) + data[at + 4 :]


def edit_page(index, **fields):
    def handler(request):
        response = index.serve(request)
        if request.path.startswith("/simple/") and response.status == 200:
            page = json.loads(response.body)
            page["files"][-1].update(fields)
            return Response(200, json.dumps(page), response.headers)
        return None

    index.handler = handler


def refuse_ranges(index, pattern="", status=None):
    def handler(request):
        if re.match(f"bytes={pattern}", request.headers.get("Range", "")):
            del request.headers["Range"]
            return status and Response(status)
        return None

    index.handler = handler


@pytest.mark.parametrize("size", [200 * MB, 5000 * MB], ids=["200 MB", "zip64"])
def test_listing_a_large_wheel_transfers_little(index, wheel_of, size):
    class Sparse(io.BytesIO):
        """Holds only what follows `size` bytes of zeros."""

        def tell(self):
            return super().tell() + size

        def seek(self, position, whence=0):
            return super().seek(position - size) + size

    tail = Sparse()
    with zipfile.ZipFile(tail, "w") as out:
        huge = zipfile.ZipInfo("zz/huge.so")
        huge.header_offset, huge.CRC = 0, 0
        huge.file_size = huge.compress_size = size - 100
        out.filelist.append(huge)
        for number in range(5000):
            out.writestr(f"zz/subpackage/module_{number}.py", f"x = {number}")
        head = "Metadata-Version: 2.5\nName: zz\nImport-Name: zz ; private\n"
        out.writestr(METADATA, f"{head}\nImport-Name: prose\n")
    data, sent = tail.getvalue(), []
    total = size + len(data)

    def serve(request):
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        start, end = (int(first), int(last) + 1) if first else (total - int(last), total)
        sent.append(end - start)
        body = bytes(max(0, size - start)) + data[max(0, start - size) : end - size]
        return Response(206, body, {"Content-Range": f"bytes {start}-{end - 1}/{total}"})

    index.add_established(NAME)
    index.handler = lambda request: request.path.startswith("/files/") and serve(request)
    wheel = wheel_of()
    assert (len(wheel.paths), wheel.import_names) == (5002, ("zz",))
    assert sum(sent) < MB
    assert wheel.read(["zz/subpackage/module_7.py"]) == {"zz/subpackage/module_7.py": b"x = 7"}
    with pytest.raises(WheelError, match="member of more than 16 MiB"):
        wheel.read(["zz/huge.so"])


def test_members_come_in_few_requests_and_then_from_the_cache(index, wheel_of):
    files = {f"zz/m{n}.py": bytes([n]) * 70_000 for n in range(60)}
    index.add_established(NAME).data = zipped(files)
    wanted = dict(list(files.items())[::2])
    assert wheel_of().read([*wanted, "zz/absent.py"]) == wanted
    assert len(index.downloads(NAME)) <= 7
    index.requests.clear()
    offline = wheel_of(offline=True)
    assert wheel_of().read(wanted) == offline.read(wanted) == wanted
    with pytest.raises(WheelError, match="offline") as caught:
        offline.read(["zz/m1.py"])
    assert (caught.value.transient, index.requests) == (True, [])
    assert wheel_of().read(["zz/m1.py"]) == {"zz/m1.py": files["zz/m1.py"]}


@pytest.mark.parametrize("size", [10, 2 * MB])
@pytest.mark.parametrize(("pattern", "status"), [("", None), ("", 501), ("-", None), ("-", 416)])
def test_hosts_that_refuse_all_ranges_or_those_from_the_end(index, wheel_of, pattern, status, size):
    index.add_established(NAME).data = zipped({"zz.py": b"x", "big.so": bytes(size)})
    refuse_ranges(index, pattern, status)
    assert wheel_of().read(["zz.py"]) == {"zz.py": b"x"}
    if pattern:
        assert index.downloads(NAME)[-1].status == 206 or size == 10


def test_a_full_download_is_capped_and_checked(index, wheel_of, monkeypatch):
    file = index.add_established(NAME)
    file.data, file.sha256 = zipped({"big.so": bytes(2 * MB)}), "0" * 64
    refuse_ranges(index)
    assert "does not have the hash" in str(wheel_of())
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD", MB)
    assert "larger than 1 MiB, and its host refuses range" in str(wheel_of(cache_hours=0))


def test_a_wrong_range_is_a_fault_of_the_host(index, wheel_of):
    index.add_established(NAME)
    index.fail(206, path="/files/", body=b"abc", headers={"Content-Range": "bytes 0-99/100"})
    assert wheel_of().transient


PLAIN = zipped({"zz.py": b"x" * 100, "other.py": b"y"})
END = PLAIN.rindex(b"PK\x05\x06")
HOSTILE = {
    "empty": (b"", "damaged"),
    "cut off": (PLAIN[:-30], "damaged"),
    "bad directory": (PLAIN.replace(b"PK\x01\x02", b"PK\x01\x03"), "damaged"),
    "directory before the start": (
        PLAIN[: END + 12] + b"\xff\xff\0\0" + PLAIN[END + 16 :],
        "damaged",
    ),
    "padded": (patched(PLAIN, 30, 4096), "extra fields"),
    "overlap": (patched(PLAIN, 20, 150), "overlap"),
    "outside": (patched(PLAIN, 42, 10**6), "overlap"),
    "no metadata": (PLAIN.replace(b"METADATA", b"METADATB"), "no METADATA"),
    "twice": (zipped({"a.py": b"1", "q.data/purelib/a.py": b"2"}), "two different members"),
    **{
        repr(path): (zipped({"X" * len(path): b""}).replace(b"X" * len(path), path), "path")
        for path in (
            b"../zz.py",
            b"/zz/a.py",
            b"C:/zz.py",
            b"zz\\a.py",
            b"zz.py\0x",
            b"\x1b[2Jz.py",
        )
    },
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_archive_is_refused(index, wheel_of, case):
    index.add_established(NAME).data, message = HOSTILE[case]
    error = wheel_of()
    assert (error.is_refusal, error.transient) == (True, False)
    assert message in str(error)


@pytest.mark.parametrize(
    ("entries", "message"), [(100_001, "more than 100,000 members"), (400_000, "more than 16 MiB")]
)
def test_an_absurd_directory_is_refused_whatever_count_it_states(entries, message):
    directory = (b"PK\x01\x02" + bytes(42)) * entries
    end = struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, len(directory), 0, 0)
    with pytest.raises(archives.UnusableError, match=message):
        archives.ZipArchive(downloads.StoredFile(io.BytesIO(directory + end)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (patched(zipped({"zz.py": bytes(MB)}, zipfile.ZIP_DEFLATED), 24, 10), "damaged"),
        (patched(PLAIN, 24, 2**31), "more than 16 MiB"),
        (patched(PLAIN, 16, 1), "damaged"),
        (patched(PLAIN, 8, zipfile.ZIP_BZIP2 << 16), "neither stored nor deflated"),
        (patched(PLAIN, 8, 1), "encrypted"),
    ],
    ids=["understated bomb", "stated bomb", "checksum", "bzip2", "encrypted"],
)
def test_a_hostile_member_is_refused(index, wheel_of, data, message):
    index.add_established(NAME).data = data
    with pytest.raises(WheelError, match=message):
        wheel_of().read(["zz.py"])


def test_credentials_stay_with_the_index_and_no_address_is_cached(make_index, wheel_of):
    private = make_index(password="hunter2")
    file = private.add(NAME)
    with Server(lambda request: Response(200, file.data)) as host:
        file.base = f"{host.base}/zztoken"
        wheel = wheel_of(trusted_indexes=(private.url_with_password,), private=(NAME,))
    assert "quillwort/__init__.py" in wheel.paths
    assert [request.headers["Authorization"] for request in host.requests] == [None]
    assert b"zztoken" not in (cache_dir() / "cache.db").read_bytes()


def test_a_private_html_index_over_tls(make_index, wheel_of):
    make_index(tls=True, html=True, password="hunter2", default=True).add_established(NAME)
    assert "quillwort/__init__.py" in wheel_of().paths


def test_without_a_hash_the_address_is_the_key(index, wheel_of):
    file = index.add_established(NAME)
    edit_page(index, hashes={}, url=f"../../files/{NAME}/{file.filename}")
    assert wheel_of().paths == wheel_of(cache_hours=0).paths
    assert len(index.downloads(NAME)) == 1


def test_a_replaced_file_is_listed_again(index, wheel_of):
    file = index.add_established(NAME)
    assert "zz.py" not in wheel_of().paths
    file.data, file.sha256 = PLAIN, "1" * 64
    assert "zz.py" in wheel_of(cache_hours=0).paths


def test_the_pure_wheel_is_preferred(index, wheel_of):
    index.add_established(NAME)
    index.add(NAME, age_days=200)
    edit_page(index, filename="quillwort-1.0-cp312-cp312-win_amd64.whl")
    assert not wheel_of().is_platform


def test_only_a_folder_may_name_a_local_file(index, wheel_of, monkeypatch):
    path = Distribution(NAME).write(Path("simple", NAME).absolute())
    index.add_established(NAME)
    edit_page(index, url=path.as_uri())
    assert "no usable address" in str(wheel_of())
    monkeypatch.delenv("PIP_INDEX_URL")
    folder = f"{path.parent.parent.as_uri()}/"
    wheel = wheel_of(index_url=folder, offline=True, levels={"age-unknown": None})
    assert wheel.read(["quillwort/__init__.py"]) == {
        "quillwort/__init__.py": b"__version__ = '1.0'\n"
    }

"""Each layout is read from disk and from an image, and must give the same answer."""

import io
import json
import os
import zipfile
from pathlib import Path

import pytest

from slopguard.collect.audit.targets import is_audit_target, read_target
from tests.support.images import Symlink, oci, record, tar, write

SITE = "env/lib/python3.12/site-packages"
DEBIAN = "usr/lib/python3/dist-packages"
SYSTEM = "usr/lib/python3.12/site-packages"


@pytest.fixture(params=["disk", "image"])
def read(request):
    def read(files):
        write("target", files if request.param == "disk" else oci(tar(files)))
        return read_target("target")

    return read


def origins(holdings):
    assert not holdings.problems
    assert len({each.name for each in holdings.releases}) == len(holdings.releases)
    return {each.name: each.origin for each in holdings.releases}


def info(name, version="1.0"):
    return f"Metadata-Version: 1.1\nName: {name}\nVersion: {version}\n"


def direct(name, document, site=SITE, **options):
    path = f"{site}/{name}-1.0.dist-info/direct_url.json"
    return record(site, name, **options) | {path: json.dumps(document)}


def test_every_kind_of_record_is_read_by_its_metadata(read):
    egg = io.BytesIO()
    with zipfile.ZipFile(egg, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("EGG-INFO/PKG-INFO", info("zipped", "5"))
    found = read(
        {
            f"{SITE}/innocent-9.dist-info/METADATA": info("Real_Name", "1") + "\nName: readme\n",
            f"{SITE}/folder.egg-info/PKG-INFO": "\ufeff"
            + info("folder", "2").replace("\n", "\r\n"),
            f"{SITE}/folder.egg-info/requires.txt": "file>1\n[t]\nzipped\n[:os_name=='']\negg",
            f"{SITE}/file.egg-info": info("file", "3"),
            f"{SITE}/egg-0-py3.12.egg/EGG-INFO/PKG-INFO": info("egg", "4"),
            f"{SITE}/zipped-0-py3.12.egg": egg.getvalue(),
            f"{SITE}/my-shop.egg-link": "../../../../src\n.",
            "src/my_shop.egg-info/PKG-INFO": info("my-shop", "6"),
        }
    )
    assert origins(found)["my-shop"] == "editable"
    assert {each.name: (each.version, each.requires) for each in found.releases} == {
        "real-name": ("1", ()),
        "folder": ("2", ("egg", "file")),
        "file": ("3", ()),
        "egg": ("4", ()),
        "zipped": ("5", ()),
        "my-shop": ("6", ()),
    }


def test_direct_urls_give_the_origin(read):
    vcs = {"url": "https://git.test/c", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    found = read(
        direct("a", {"url": "file:///src/a", "dir_info": {"editable": True}})
        | direct("b", {"url": "file:///src/b", "dir_info": {}})
        | direct("c", vcs)
    )
    assert origins(found) == {"a": "editable", "b": "local", "c": "address"}
    assert found.releases[2].url == "git+https://git.test/c@abc"


def test_what_pip_installs_into_a_conda_environment_is_judged(read):
    listed = ["built-1.0.dist-info/METADATA", "replaced-1.0.dist-info/METADATA", "old.egg-info"]
    files = [f"lib/python3.12/site-packages/{each}" for each in listed]
    found = read(
        record(SITE, "marked", installer="conda")
        | direct("built", {"url": "file:///build/work", "dir_info": {}})
        | record(SITE, "replaced")
        | record(SITE, "added")
        | {
            f"{SITE}/old.egg-info": info("old"),
            "env/conda-meta/all.json": json.dumps({"files": files}),
        }
    )
    conda = dict.fromkeys(("marked", "built", "old"), "conda")
    assert origins(found) == conda | {"replaced": "index", "added": "index"}


@pytest.mark.parametrize(
    ("site", "database", "text"),
    [
        (DEBIAN, "var/lib/dpkg/info/a.list", "/{0}/a-1.0.dist-info\n/{0}/b.egg-info\n"),
        (
            DEBIAN,
            "var/lib/dpkg/status.d/a.md5sums",
            "00  {0}/a-1.0.dist-info/METADATA\n00  {0}/b.egg-info\n",
        ),
        (SYSTEM, "lib/apk/db/installed", "P:a\nF:{0}/a-1.0.dist-info\nF:{0}\nR:b.egg-info\n"),
    ],
)
def test_the_system_owns_only_what_its_database_lists(read, site, database, text):
    found = read(
        record(site, "a", installer=None)
        | record(site, "by-pip")
        | record(site, "copied", installer=None)
        | {f"{site}/b.egg-info": info("b"), database: text.format(site)}
    )
    assert origins(found) == {"a": "system", "b": "system", "by-pip": "index", "copied": "index"}


def test_rpms_records_are_told_from_pips(read):
    found = read(
        record(SYSTEM, "a", installer="rpm")
        | {f"{SYSTEM}/{name}.egg-info/PKG-INFO": info(name) for name in "bc"}
        | {
            f"{SYSTEM}/c.egg-info/installed-files.txt": "",
            "var/lib/rpm/Packages": "",
            "var/lib/rpm": None,
        }
    )
    assert origins(found) == {"a": "system", "b": "system", "c": "index"}


def test_caches_vendored_copies_and_checkouts_are_not_installs(read):
    found = read(
        record(SITE, "in-venv")
        | record(f"{SITE}/setuptools/_vendor", "vendored")
        | record("app", "in-target")
        | record("app/setuptools/_vendor", "vendored")
        | record("app/setuptools/.venv/Lib/site-packages", "on-windows")
        | record(".cache/uv/archive-v0/x1", "cached")
        | record(".cache/uv/archive-v0/x2/lib/python3.12/site-packages", "run-by-uvx")
        | record("conda/pkgs/a-1-0/site-packages", "cached")
        | {
            "app/setuptools/__init__.py": "",
            ".cache/uv/archive-v0/x2/pyvenv.cfg": "",
            "conda/pkgs/a-1-0/info": None,
            "code/shop.egg-info/PKG-INFO": info("shop"),
            "env/lib64": Symlink("lib"),
            "env/circle": Symlink(".."),
            "env/self": Symlink("self"),
        }
    )
    assert set(origins(found)) == {"in-venv", "in-target", "on-windows", "run-by-uvx"}


def test_an_extra_counts_only_where_a_release_asks_for_it(read):
    extras = ['speed; extra == "fast"', 'tool; extra == "test"', "absent"]
    found = read(
        record(SITE, "app", requires=["Core[Fast] (>=1)"])
        | record(SITE, "core", requires=extras)
        | record(SITE, "speed")
        | record(SITE, "tool")
    )
    requires = {each.name: each.requires for each in found.releases}
    assert requires == {"app": ("core",), "core": ("speed",), "speed": (), "tool": ()}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a-1.0.dist-info/INSTALLER", "pip", "METADATA is missing"),
        ("a-1.0.dist-info/METADATA", b"\xff\0", "METADATA gives no valid name"),
        ("a-1.0.dist-info/METADATA", "Name: a\nVersion: 1; x", "no valid version"),
        ("a-1.0.dist-info/METADATA", None, "it is a folder"),
        ("a-1.0.dist-info/direct_url.json", "[]", "does not say where"),
        ("a-1.0.dist-info/direct_url.json", "{", "does not say where"),
        ("a-1.0-py3.12.egg", "no zip", "the egg cannot be read"),
    ],
)
def test_a_damaged_record_is_a_problem_and_is_still_judged(read, name, content, message):
    found = read({f"{SITE}/{name}": content})
    assert message in found.problems[-1].message
    assert [(r.name, r.version, r.origin) for r in found.releases] == [("a", "1.0", "index")]


def test_a_pipe_in_a_record_is_not_opened():
    write(".", {f"{SITE}/a-1.0.dist-info": None})
    os.mkfifo(f"{SITE}/a-1.0.dist-info/METADATA")
    assert "not a regular file" in read_target("env").problems[0].message


def test_what_an_environment_takes_from_elsewhere_is_said():
    write(".", record(SITE, "a") | {"env/pyvenv.cfg": "include-system-site-packages = true\n"})
    write("tree", {".venv": Symlink("../env"), "unrelated": Symlink("..")})
    assert "include-system-site-packages" in read_target("env").notes[0]
    found = read_target("tree")
    assert ([each.path for each in found.problems], found.releases) == (["tree/.venv"], [])
    assert len(read_target("tree/.venv").releases) == 1


def test_which_paths_are_targets():
    write(".", record(SITE, "a") | record("bundle", "a") | {"image.tar": tar(oci(tar({})))})
    write("layout", oci(tar({})))
    write("repository", record(".venv/lib/python3.12/site-packages", "a") | {"x.txt": "a==1"})
    assert all(
        is_audit_target(Path(each)) for each in ("env", SITE, "bundle", "image.tar", "layout")
    )
    assert not any(is_audit_target(Path(each)) for each in ("repository", "repository/x.txt", "no"))

"""Packs the release tags of git repositories as wheels and sdists, by copying alone."""

import csv
import gzip
import io
import os
import re
import subprocess
import tarfile
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from packaging.version import Version

from tests.support.distributions import Distribution

LIST = Path(__file__).with_name("update_repositories.tsv")
SETS = ("seen", "unseen")
RELEASES = 30
# Earlier releases were written for Python 2, which no update today is.
SINCE = datetime(2018, 1, 1, tzinfo=UTC).timestamp()
FINAL_RELEASE = re.compile(r"(?:release-|v)?(\d+(?:[._]\d+)*(?:\.post\d+)?)")
SOURCE_FOLDERS = ("src/", "lib3/", "lib/", "")
MEDIA = (".png", ".gif", ".jpg", ".jpeg", ".svg", ".mp4", ".pdf", ".ipynb")


@dataclass(frozen=True)
class Repository:
    project: str
    repository: str
    modules: str
    """What the wheel holds: names, or `name=folder` where the build renames a folder."""
    last_tag: str
    commit: str
    set: str
    """`seen` if the reader's rules were written with its updates in view, else `unseen`."""


def sets():
    with LIST.open(encoding="utf-8") as lines:
        listed = [Repository(**row) for row in csv.DictReader(lines, delimiter="\t")]
    return {name: [each for each in listed if each.set == name] for name in SETS}


def pack(listed, clone, folder):
    """Gives a (wheel, sdist) pair of paths for each release, oldest first. It packs only once."""
    order = folder / "order"
    if not order.exists():
        found = git(clone, "rev-parse", f"{listed.last_tag}^{{commit}}").decode().strip()
        if found != listed.commit:
            raise SystemExit(f"{clone}: {listed.last_tag} is {found}, not {listed.commit}")
        folder.mkdir(parents=True, exist_ok=True)
        tags = {v: tag for v, tag in release_tags(clone).items() if v <= version(listed.last_tag)}
        lines = []
        for number in sorted(tags)[-RELEASES:]:
            files = tree(clone, tags[number])
            if installed := installed_files(files, listed.modules):
                wheel = write_wheel(Distribution(listed.project, str(number)), installed, folder)
                sdist = Distribution(listed.project, str(number), sdist=True)
                lines.append(f"{wheel} {write_sdist(sdist, files, folder)}\n")
        order.write_text("".join(lines))
    return [[folder / name for name in line.split()] for line in order.read_text().splitlines()]


def git(clone, *args, given=None):
    environment = {**os.environ, "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "file"}
    command = ["git", "-C", clone, *args]
    return subprocess.run(
        command, input=given, env=environment, stdout=subprocess.PIPE, check=True
    ).stdout


def version(tag):
    found = FINAL_RELEASE.fullmatch(tag)
    return found and Version(found[1].replace("_", "."))


def release_tags(clone):
    listing = git(clone, "tag", "--format=%(creatordate:unix) %(refname:strip=2)").decode()
    tags = (line.partition(" ") for line in listing.splitlines())
    return {version(tag): tag for date, _, tag in tags if version(tag) and int(date) >= SINCE}


def tree(clone, tag):
    """Each regular file's mode and bytes. A partial clone's absent files are left out."""
    entries = []
    for line in git(clone, "ls-tree", "-rz", f"refs/tags/{tag}").decode().split("\0")[:-1]:
        about, _, path = line.partition("\t")
        mode, _, blob = about.split()
        if mode.startswith("100") and not path.lower().endswith(MEDIA):
            entries.append((path, int(mode, 8), blob))
    wanted = "".join(f"{blob}\n" for *_, blob in entries).encode()
    stream = io.BytesIO(git(clone, "cat-file", "--batch", given=wanted))
    files = {}
    for path, mode, _ in entries:
        size = stream.readline().split()[-1]
        if size != b"missing":
            files[path] = (mode, stream.read(int(size) + 1)[:-1])
    return files


def installed_files(files, modules):
    installed = {}
    for module in modules.split(","):
        name, _, renamed = module.partition("=")
        for source in [renamed] if renamed else [each + name for each in SOURCE_FOLDERS]:
            found = [
                p for p in files if p in (source, f"{source}.py") or p.startswith(f"{source}/")
            ]
            if found:
                installed |= {name + path.removeprefix(source): files[path] for path in found}
                break
    return installed


def write_wheel(distribution, files, folder):
    info = f"{distribution.filename.removesuffix('-py3-none-any.whl')}.dist-info"
    about = {
        f"{info}/METADATA": distribution.metadata,
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "".join(f"{path},,\n" for path in files).encode(),
    }
    files = files | {path: (0o100644, data) for path, data in about.items()}
    with zipfile.ZipFile(folder / distribution.filename, "w") as archive:
        for path, (mode, data) in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = mode << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return distribution.filename


def write_sdist(distribution, files, folder):
    top = distribution.filename.removesuffix(".tar.gz")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, (mode, data) in (files | {"PKG-INFO": (0o644, distribution.metadata)}).items():
            member = tarfile.TarInfo(f"{top}/{path}")
            member.mode, member.size = mode & 0o777, len(data)
            archive.addfile(member, io.BytesIO(data))
    (folder / distribution.filename).write_bytes(gzip.compress(buffer.getvalue(), 1, mtime=0))
    return distribution.filename

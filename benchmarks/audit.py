"""A cached audit against `pip list`, and an image's audit against `tar -t` on its layers."""

import gzip
import hashlib
import json
import random
import subprocess
import sys
import sysconfig
import tarfile
from io import BytesIO
from pathlib import Path

from benchmarks._harness import Figure
from benchmarks._inputs import publish
from tests.support import images
from tests.support.distributions import Distribution
from tests.support.environments import Venv

PACKAGES = 300
LAYERS = 8
IMAGE_BYTES = 10**9
SITE = "usr/local/lib/python3.12/site-packages"
DESCRIPTION = "\n" + "A line of the project's README, which its metadata holds in full.\n" * 100


def run(bench):
    names = publish(bench.index, PACKAGES + 1)
    names = [name for name in names if name != "pip"][:PACKAGES]
    bench.index.add_established("pip", "0.1")
    yield from _environment(bench, names)
    yield from _image(bench, names)


def _contents(names, number):
    """As in real metadata, most requirements are those of extras."""
    later = names[number + 1 : number + 11]
    requires = [f"{name}>=0.1" for name in later[:2]]
    requires += [f'{name}>=0.1; extra == "test"' for name in later[2:]]
    return {"requires": requires, "extras": ["test"], "fields": {"Summary": "\n" + DESCRIPTION}}


def _environment(bench, names):
    venv = Venv(bench.project / ".venv")
    wheels = [
        Distribution(name, **_contents(names, number)).write(bench.project / "wheels")
        for number, name in enumerate(names)
    ]
    install = ["uv", "pip", "install", "--quiet", "--no-index", "--python", venv.python]
    install += ["--find-links", wheels[0].parent, *names]
    subprocess.run(install, env=bench.environment, check=True)
    bench.index.add("pip", next(venv.site_packages.glob("pip-*.dist-info")).stem[4:], age_days=99)
    command = ["slopguard", "audit", ".venv"]
    _require_all(bench, command, names)
    bench.index.requests.clear()
    audit, pip = bench.compare((command, 0), ([str(venv.python), "-m", "pip", "list"], 0))
    yield Figure.ratio(f"{PACKAGES} packages, cached: against pip list", audit, pip, limit=2)
    yield Figure(f"{PACKAGES} packages, cached: peak memory", audit.megabytes, "MB")
    yield Figure(f"{PACKAGES} packages, cached: requests", len(bench.index.requests), "", limit=0)


def _image(bench, names):
    folder = bench.project / "layout"
    (folder / "blobs/sha256").mkdir(parents=True)
    sample = _sample()
    built = [_layer(folder, names, number, sample) for number in range(LAYERS)]
    layout = images.Oci()
    manifest = {"schemaVersion": 2, "layers": [descriptor for _, descriptor, _ in built]}
    images.write(folder, layout.files(layout.blob(manifest, f"{images.OCI}.manifest.v1+json")))
    subprocess.run(["tar", "-cf", bench.project / "image.tar", "-C", folder, "."], check=True)
    command = ["slopguard", "audit", "image.tar"]
    _require_all(bench, command, names)
    listing = ["sh", "-ec", 'for layer; do tar -tzf "$layer" > /dev/null; done', "sh"]
    bench.rounds = min(bench.rounds, 3)
    audit, tar = bench.compare((command, 0), ([*listing, *(str(each[0]) for each in built)], 0))
    stored = sum(descriptor["size"] for _, descriptor, _ in built)
    detail = f"{sum(each[2] for each in built):,} members, {stored / 1e6:.0f} MB as gzip"
    yield Figure.ratio("1 GB image: against tar -t", audit, tar, limit=1.5)
    yield Figure("1 GB image: peak memory", audit.megabytes, "MB", 150, detail)


def _require_all(bench, command, names):
    done = subprocess.run(
        [*command, "--format", "json"],
        cwd=bench.project,
        env=bench.environment,
        stdout=subprocess.PIPE,
    )
    if missed := set(names) - {each["name"] for each in json.loads(done.stdout)["packages"]}:
        sys.exit(f"{command} missed {len(missed)} packages")


def _sample():
    """Real source, bytecode and machine code, so that the layers compress as real ones do."""
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*"))
    files = [path for path in files if path.suffix in (".py", ".pyc", ".so") and path.is_file()]
    return b"".join(path.read_bytes() for path in random.Random(0).sample(files, 1000))


def _layer(folder, names, number, sample):
    """Gives its path, its descriptor, and how many members it has."""
    chance = random.Random(number)
    own = range(number, len(names), LAYERS)
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add(path, data):
            member = tarfile.TarInfo(path)
            member.size, member.type = len(data), tarfile.REGTYPE if data else tarfile.DIRTYPE
            archive.addfile(member, BytesIO(data))

        for each in own:
            for path, data in images.record(SITE, names[each], **_contents(names, each)).items():
                add(path, data if isinstance(data, bytes) else data.encode())
        while buffer.tell() < IMAGE_BYTES / LAYERS:
            package = f"{SITE}/{names[chance.choice(own)]}/part{buffer.tell()}"
            add(package, b"")
            for name in ("__init__", *(f"module{n}" for n in range(8))):
                size = min(int(chance.lognormvariate(8.4, 1.7)) + 1, len(sample))
                start = chance.randint(0, len(sample) - size)
                add(f"{package}/{name}.py", sample[start : start + size])
        members = len(archive.getmembers())
    data = gzip.compress(buffer.getbuffer(), compresslevel=3)
    digest = hashlib.sha256(data).hexdigest()
    path = folder / "blobs/sha256" / digest
    path.write_bytes(data)
    kind = f"{images.OCI}.layer.v1.tar+gzip"
    return path, {"mediaType": kind, "digest": f"sha256:{digest}", "size": len(data)}, members

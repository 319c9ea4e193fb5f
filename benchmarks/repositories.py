"""False alarms on real checkouts, against an index that has every project's name."""

import gzip
import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks._harness import Figure

MISSING = {"not-found", "unknown-import", "no-files"}
PLANTED = ("quillmarrow_fastgrid", "torch_lanternweave", "google.cloud.brambleworks")


def run(bench):
    if not (bench.data and bench.checkouts):
        print("  skipped: it needs --data and --checkouts")
        return
    with gzip.open(bench.data / "data/projects.tsv.gz", "rt", encoding="utf-8") as rows:
        next(rows)
        names = {row.partition("\t")[0] for row in rows}
    blocked, found = [], []
    with serving(names) as address:
        environment = {**bench.environment, "SLOPGUARD_INDEX_URL": address}
        environment.pop("PIP_INDEX_URL", None)
        for checkout in sorted(filter(os.path.isdir, bench.checkouts.iterdir())):
            copy = bench.project / checkout.name
            shutil.copytree(checkout, copy, symlinks=True, copy_function=link_or_copy)
            planted = plant(copy)
            report = scan(copy, environment)
            shutil.rmtree(copy)
            packages = {package["name"]: package for package in report["packages"]}
            found += [name in packages and is_missing(packages.pop(name)) for name in planted]
            blocked += map(is_missing, packages.values())
            yield Figure.share(checkout.name, map(is_missing, packages.values()))
            describe(packages.values(), report["problems"])
    yield Figure.share("blocked as missing, rightly or not", blocked)
    yield Figure.share("planted imports blocked", found, limit=100, at_least=True)


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def plant(checkout):
    """Put each invented import into another source file. Gives the projects' names."""
    sources = sorted(
        path
        for path in checkout.rglob("*.py")
        if not path.is_symlink() and b"\nimport " in path.read_bytes()
    ) or [checkout / "planted.py"]
    for number, module in enumerate(PLANTED, 1):
        path = sources[len(sources) * number // (len(PLANTED) + 1)]
        code = path.read_bytes() if path.exists() else b""
        path.unlink(missing_ok=True)  # It is a hard link to the original.
        path.write_bytes(code + f"\nimport {module}\n".encode())
    return [module.replace("_", "-").replace(".", "-") for module in PLANTED]


def scan(checkout, environment):
    command = ["slopguard", "scan", "--format", "json"]
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 1, 3):
        raise SystemExit(f"{checkout.name}: exit code {done.returncode}\n{done.stderr}")
    return json.loads(done.stdout)


def is_missing(package):
    return any(f["rule"] in MISSING and f["level"] == "block" for f in package["findings"])


def describe(packages, problems):
    for package in filter(is_missing, packages):
        first, *others = package["locations"]
        more = f" and {len(others)} more" if others else ""
        print(f"      {package['name']}: {first['kind']} at {first['path']}:{first['line']}{more}")
    unverified = [problem for problem in problems if problem["level"] == "unverified"]
    if unverified:
        print(f"      unverified problems: {len(unverified)}")
    for problem in unverified[:10]:
        print(f"        {problem['path']}:{problem['line']}: {problem['message']}")


@contextmanager
def serving(names):
    """Each name has one old release. Real versions are not simulated."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            api, name, *_ = [*self.path.strip("/").split("/"), ""]
            exists = api == "simple" and name in names
            body = json.dumps(page(name)).encode() if exists else b""
            self.send_response(200 if exists else 404)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/simple/"
        finally:
            server.shutdown()


def page(name):
    stem = f"{name.replace('-', '_')}-1.0"
    uploads = {".tar.gz": 2018, "-py2-none-any.whl": 2020, "-py3-none-any.whl": 2024}
    files = [
        {
            "filename": stem + suffix,
            "url": f"/files/{stem}{suffix}",
            "hashes": {},
            "size": 1,
            "upload-time": f"{year}-06-01T00:00:00Z",
        }
        for suffix, year in uploads.items()
    ]
    return {"meta": {"api-version": "1.1"}, "name": name, "versions": ["1.0"], "files": files}

"""A loopback index with two empty projects: a carrier, and the canary that it requires."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

CARRIER = "slopguard-doctor-carrier"
CANARY = "slopguard-doctor-canary"
HOST = "127.0.0.1"
_JSON = "application/vnd.pypi.simple.v1+json"
# Old enough, and over enough weeks, that no rule about age objects.
_RELEASES = {f"1.{minor}": f"{2020 + minor}-03-01T00:00:00.000000Z" for minor in range(3)}


class CanaryIndex(ThreadingTCPServer):
    """It is also the installers' proxy for every other host, and refuses them all."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__((HOST, 0), _Handler)
        self.origin = f"http://{HOST}:{self.server_address[1]}"
        self.url = f"{self.origin}/simple/"
        self.fetched: set[str] = set()
        self.wheels = {
            f"{name.replace('-', '_')}-{version}-py3-none-any.whl": (
                name,
                version,
                _wheel(name, version),
            )
            for name in (CARRIER, CANARY)
            for version in _RELEASES
        }

    def handle_error(self, request: object, client_address: object) -> None:
        """An installer that hangs up is judged by what it fetched."""


@contextmanager
def serving() -> Iterator[CanaryIndex]:
    with CanaryIndex() as index:
        threading.Thread(target=index.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield index
        finally:
            index.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: CanaryIndex

    def do_GET(self) -> None:
        path = self.path.removeprefix(self.server.origin)
        kind, _, name = path.strip("/").partition("/")
        if kind == "simple" and name in (CARRIER, CANARY):
            self._reply(200, *self._page(name))
        elif kind == "files" and name in self.server.wheels:
            project, _, wheel = self.server.wheels[name]
            self.server.fetched.add(project)
            self._reply(200, "application/octet-stream", wheel)
        else:
            self._reply(404, "text/plain", b"")

    do_HEAD = do_GET

    def do_CONNECT(self) -> None:
        self._reply(403, "text/plain", b"")

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _page(self, name: str) -> tuple[str, bytes]:
        listed = [
            (file, _RELEASES[version], wheel, hashlib.sha256(wheel).hexdigest())
            for file, (project, version, wheel) in self.server.wheels.items()
            if project == name
        ]
        if _JSON not in self.headers.get("Accept", ""):
            links = (f'<a href="/files/{f}#sha256={digest}">{f}</a>' for f, _, _, digest in listed)
            return "text/html", f"<!DOCTYPE html><html>{''.join(links)}</html>".encode()
        files = [
            {
                "filename": file,
                "url": f"{self.server.origin}/files/{file}",
                "hashes": {"sha256": digest},
                "size": len(wheel),
                "upload-time": uploaded,
            }
            for file, uploaded, wheel, digest in listed
        ]
        page = {"meta": {"api-version": "1.1"}, "name": name, "versions": [*_RELEASES]}
        return _JSON, json.dumps(page | {"files": files}).encode()

    def _reply(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def _wheel(name: str, version: str) -> bytes:
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    requires = f"Requires-Dist: {CANARY}\n" if name == CARRIER else ""
    files = {
        f"{module}.py": "def main():\n    pass\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
    }
    record = "".join(f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return packed.getvalue()


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")

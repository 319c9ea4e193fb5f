"""What a company has around the server: a proxy that balances the load, and a sign-in provider."""

import http.client
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

from tests.support.tools import require

MODULES = Path(sys.prefix, "provider", "node_modules")
CLIENT_SECRET = "only-the-server-knows-this"


class Proxy(ThreadingHTTPServer):
    """Serves the replicas in turn under a path, which it takes off if `strips` is set."""

    prefix, strips = "/tools/slopguard", False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarding)
        self.url = f"http://127.0.0.1:{self.server_port}{self.prefix}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def balance(self, replicas):
        self.turns = cycle(each.url.removeprefix("http://") for each in replicas)

    def close(self):
        self.shutdown()
        self.server_close()


class _Forwarding(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        if not self.path.startswith(proxy.prefix):
            return self.send_error(404, "Outside the prefix")
        path = self.path.removeprefix(proxy.prefix if proxy.strips else "") or "/"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["Host"]  # As nginx does, unless it is told otherwise.
        connection = http.client.HTTPConnection(next(proxy.turns), timeout=60)
        connection.request(self.command, path, body or None, dict(self.headers))
        answer = connection.getresponse()
        self.send_response_only(answer.status, answer.reason)
        for name, value in answer.getheaders():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.read())
        return connection.close()

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Provider:
    """On `localhost`, which to a browser is another site than the server's 127.0.0.1."""

    def __init__(self, folder, callback):
        require(MODULES / ".bin" / "nanoid")  # It comes with oidc-provider.
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.issuer = f"http://localhost:{port}"
        self._accounts, self._file = {}, folder / "accounts.json"
        script = Path(__file__).with_name("provider.mjs")
        self._command = [require("node"), script, MODULES, str(port), callback, self._file]
        self.start()

    def start(self):
        env = {**os.environ, "SECRET": CLIENT_SECRET}
        self._process = subprocess.Popen(self._command, env=env, stdout=subprocess.PIPE, text=True)
        assert "ready\n" in self._process.stdout, "the provider did not start"

    def close(self):
        with self._process:
            self._process.kill()

    def set(self, login, *groups, **claims):
        known = {"email": f"{login}@acme.test", "email_verified": True, "groups": groups}
        self._accounts[login] = known | claims
        self._file.write_text(json.dumps(self._accounts))

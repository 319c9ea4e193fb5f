"""One run's certificate authority, in a process of its own.

There it loads beside slopguard itself, and its key is out of reach of the code that talks HTTP.
The process ends when its input does, so it cannot outlive slopguard.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ssl


class Authority:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # It finds modules where we do, and never in the folder of the project.
        flags = "-I" if sys.flags.isolated else "-EP" if sys.flags.ignore_environment else "-P"
        self._process = subprocess.Popen(
            [sys.executable, flags, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is not for it.
        )

    @cached_property
    def certificate(self) -> bytes:
        return self._ask(None)

    def configure(self, context: ssl.SSLContext, host: str) -> None:
        with tempfile.TemporaryDirectory(prefix="slopguard-") as folder:
            with open(path := os.path.join(folder, "host.pem"), "wb") as file:
                file.write(self._ask(host))
            context.load_cert_chain(path)

    def close(self) -> None:
        self._process.kill()
        with self._lock, suppress(OSError), self._process:
            pass

    def _ask(self, host: str | None) -> bytes:
        assert self._process.stdin and self._process.stdout
        try:
            with self._lock:
                self._process.stdin.write(json.dumps(host).encode() + b"\n")
                self._process.stdin.flush()
                return str(json.loads(self._process.stdout.readline())).encode()
        except (OSError, ValueError) as error:
            raise RuntimeError("the run's certificate authority has stopped") from error


def _serve() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Windows it comes all the same.
    import trustme

    authority = trustme.CA(organization_name="slopguard, for one run")
    for line in sys.stdin:
        if (host := json.loads(line)) is None:
            pem = authority.cert_pem
        else:
            try:
                pem = authority.issue_cert(host).private_key_and_cert_chain_pem
            except ValueError:  # IDNA forbids the underscores that intranet names have.
                from unittest.mock import patch

                with patch("idna.encode", lambda name, **_: name.encode("ascii")):
                    pem = authority.issue_cert(host).private_key_and_cert_chain_pem
        print(json.dumps(pem.bytes().decode()), flush=True)


if __name__ == "__main__":
    _serve()

"""Refuses, and records, every connection and name look-up that would leave this machine.

It is on while LOG_VARIABLE names a file. The record is what fails the test, because the code under
test may well catch the error.
"""

import os
import sys

LOG_VARIABLE = "LOOPBACK_ONLY_LOG"
LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}

# Kept so that a test that clears the environment does not switch the guard off.
log = os.environ.get(LOG_VARIABLE)


def check(host):
    if not log or _is_local(host):
        return
    with open(log, "a", encoding="utf-8") as stream:
        stream.write(f"{host}\n")
    raise PermissionError(f"tests may only use loopback, not {host!r}")


def _is_local(host):
    import ipaddress

    if isinstance(host, bytes):
        host = host.decode()
    if host in (None, "", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _check_address(address):
    if isinstance(address, tuple):  # Anything else is a Unix socket.
        check(address[0])


def _check_before_resolving(socket_class):
    # These methods resolve a host name first, and only then raise their audit event.
    def checked(method):
        def call(self, *arguments):
            _check_address(arguments[-1])
            return method(self, *arguments)

        return call

    socket_class.loopback_only = True
    for name in ("connect", "connect_ex", "sendto"):
        setattr(socket_class, name, checked(getattr(socket_class, name)))


def _audit(event, arguments):
    if not event.startswith("socket."):
        return
    if event in LOOKUPS:
        check(arguments[0])
    elif event in SENDS:
        _check_address(arguments[1])
    elif event == "socket.getnameinfo":
        _check_address(arguments[0])
    elif event == "socket.__new__":
        socket_class = getattr(sys.modules.get("socket"), "socket", None)
        if socket_class and not hasattr(socket_class, "loopback_only"):
            _check_before_resolving(socket_class)


sys.addaudithook(_audit)

"""Ways to spoil an index's reply. Each takes the sound one, and comes with words of the report."""

import copy
import gzip
import json
import socket
import struct
import time
from dataclasses import replace

from tests.support.server import HANG_UP, Response

LIMIT = 2**20
LOGIN = '<html><body><a href="/in">Sign in</a></body></html>'
HTML = {"Content-Type": "text/html"}


def always(*arguments, **options):
    return lambda good: Response(*arguments, **options)


def body(change):
    return lambda good: replace(good, body=change(good.body))


def header(name, value):
    return lambda good: replace(good, headers=good.headers | {name: value})


def edited(change):
    def edit(text):
        change(page := json.loads(text))
        return json.dumps(page)

    return body(edit)


def _stall(connection):
    connection.recv(1)


def _drip(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        connection.sendall(b" ")
        time.sleep(0.02)


def _reset(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n{")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _endless(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        connection.sendall(b" " * LIMIT)


def _short(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")


def _zipped(change):
    def spoil(good):
        return header("Content-Encoding", "gzip")(replace(good, body=change(good.body.encode())))

    return spoil


SLOW = {"time-out": (always(raw=_stall), "in time"), "drip": (always(raw=_drip), "in time")}
ANY_PAGE = SLOW | {
    "reset": (always(raw=_reset), "broke off"),
    "hang-up": (lambda good: HANG_UP, "broke off"),
    "short": (always(raw=_short), "broke off"),
    "no HTTP": (always(raw=lambda connection: connection.sendall(b"hello\r\n\r\n")), "broke off"),
    **{str(code): (always(code), str(code)) for code in (204, 304, 401, 403, 429, 500, 503)},
    "loop": (always(302, headers={"Location": "?again"}), "too many"),
    "bad redirect": (always(302, headers={"Location": "ftp://127.0.0.1/"}), "insecure"),
    "redirect to nowhere": (always(302, headers={"Location": "/login"}), "redirected"),
    "login": (always(200, LOGIN, HTML), "sent "),
    "empty": (body(lambda text: ""), "sent "),
    "cut": (body(lambda text: text[: len(text) // 2]), "cut off"),
    "another project": (body(lambda text: text.replace("quillwort", "other")), "another project"),
    "huge": (body(lambda text: text + " " * LIMIT), "more than 1 MB"),
    "endless": (always(raw=_endless), "more than 1 MB"),
    "bomb": (_zipped(lambda data: gzip.compress(data + b" " * 2 * LIMIT)), "more than 1 MB"),
    "cut gzip": (_zipped(lambda data: gzip.compress(data)[:-9]), "decompressed"),
}
_ANY_JSON = {
    "a list": (body(lambda text: "[]"), "malformed"),
    "null": (body(lambda text: "null"), "malformed"),
    "no fields": (body(lambda text: "{}"), "malformed"),
    "nested": (body(lambda text: "[" * 100_000), "malformed"),
}


def _dated(value):
    return edited(lambda page: page["files"][-1].update({"upload-time": value}))


SIMPLE_JSON = _ANY_JSON | {
    "no files": (edited(lambda page: page.pop("files")), "malformed"),
    "files as a table": (edited(lambda page: page.update(files={})), "malformed"),
    "no file name": (edited(lambda page: page["files"][0].pop("filename")), "malformed"),
    "date as a number": (_dated(5), "malformed"),
    "date as a word": (_dated("soon"), "malformed"),
    "future date": (_dated("9999-01-01T00:00:00Z"), "future"),
    "an image": (header("Content-Type", "image/png"), "neither"),
}
SIMPLE_HTML = {
    "cut in the head": (body(lambda text: text.partition("<body>")[0]), "cut off"),
    "cut between links": (body(lambda text: text.partition("<br>")[0]), "cut off"),
    "future date": (
        body(lambda text: text.replace("<a ", '<a data-upload-time="9999-01-01T00:00:00Z" ')),
        "future",
    ),
}
JSON_API = _ANY_JSON | {
    "no version": (edited(lambda page: page["info"].pop("version")), "malformed"),
    "no roles": (edited(lambda page: page["ownership"].pop("roles")), "malformed"),
    "no organisation": (edited(lambda page: page["ownership"].pop("organization")), "malformed"),
    "extras as numbers": (
        edited(lambda page: page["info"].update(provides_extra=[1])),
        "malformed",
    ),
}

_ODD_VALUES = (None, True, 0, -1.5, 10**40, "", "x", "\ud800\x1b[0m", [], [None], {}, {"a": 1})


def mutated(good, chance):
    """With one value of its JSON dropped or replaced, or a stretch of its text."""
    text = good.body
    if not text.startswith("{") or chance.random() < 0.2:
        at = chance.randrange(len(text))
        rest = text[at + chance.choice((0, 1, 20, len(text))) :]
        return replace(good, body=text[:at] + chance.choice(("", *'<>"\\-9\0')) + rest)
    page = json.loads(text)
    holder, key = chance.choice(list(_slots(page)))
    if chance.random() < 0.3:
        del holder[key]
    else:
        holder[key] = copy.copy(chance.choice(_ODD_VALUES))
    return replace(good, body=json.dumps(page))


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if key not in ("releases", "urls"):  # Long, and not read.
                yield value, key
                yield from _slots(value[key])

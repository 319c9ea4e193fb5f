"""Drives ty as a language server, which can say where a name is defined as well as what is wrong.

It gets no variable of the user's, no interpreter and no settings but ours.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import threading
import time
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from http.client import HTTPException, parse_headers
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from slopguard.core.inventory import Code
from slopguard.deep import hints

_CAPABILITIES = {
    "general": {"positionEncodings": ["utf-32"]},  # Python's own way to count characters.
    "textDocument": {
        "diagnostic": {"relatedInformation": True},
        "publishDiagnostics": {"relatedInformation": True},
        "signatureHelp": {
            "signatureInformation": {"parameterInformation": {"labelOffsetSupport": True}}
        },
    },
}

RULES = (
    "missing-attribute",
    "unknown-argument",
    "missing-argument",
    "too-many-positional-arguments",
    "no-matching-overload",
)
# The newest syntax and the fullest standard library give the fewest false diagnostics.
_PYTHON = "3.13"
_SKIPPED_BY_TY = frozenset({"dist", "venv", "node_modules", "_build", "__pypackages__"})
_SCRIPT_BLOCK = re.compile(r"^# ///", re.MULTILINE)
FOR_TYPE_CHECKERS = re.compile(r"#[ \t]*+(?:type|ty)[ \t]*+:[ \t]*+ignore")
_MOST_ROOTS = 50


class CheckerError(Exception):
    """The message is a clause that begins with "ty"."""


class Position(NamedTuple):
    """Lines count from 1, as in `ast`, and characters from 0."""

    file: Path
    line: int
    column: int


class Diagnostic(NamedTuple):
    rule: str
    message: str
    start: Position
    end: Position
    related: list[Position]
    """For a call, where ty found the callable."""


def is_installed() -> bool:
    return find_spec("ty") is not None


class CheckedCopy:
    """A temporary copy of the scanned code, with the settings and environment that ty gets."""

    def __init__(self, folder: Path) -> None:
        self.project = folder / "project"
        self.home = folder / "home"
        self.settings = folder / "ty.toml"
        self.canary = self.project / "_slopguard_canary.py"
        """Has one fault. If ty does not report it, its silence on the rest means nothing."""
        self._environment = folder / "environment"
        self._written: set[Path] = set()
        self._folders: set[Path] = set()
        self.home.mkdir()
        self._write(self.canary, "(1).no_such_attribute\n")

    def add(self, code: Code) -> Path:
        *folders, name = code.place
        stem, _, suffix = name.rpartition(".")
        if code.lines or suffix not in ("py", "pyi"):
            stem, suffix = f"{name}.{len(self._written)}", "py"
        path = self.project.joinpath(*map(_safe_name, folders), f"{_safe_name(stem)}.{suffix}")
        # A script's inline metadata can hold settings for ty.
        text = _SCRIPT_BLOCK.sub("# ...", code.text)
        # The policy decides which comments count, not ty.
        self._write(path, FOR_TYPE_CHECKERS.sub(lambda found: "#" * len(found[0]), text))
        return path

    def configure(self, checked: Sequence[Path], libraries: Iterable[Path]) -> None:
        """With an environment of its own, ty searches for no other. This one has no programs."""
        paths = "".join(f"{each}\n" for each in libraries)
        for site in (f"lib/python{_PYTHON}/site-packages", "Lib/site-packages"):
            self._write(self._environment / site / "wheels.pth", paths)
            self._write(self._environment / site / f"{hints.MODULE}.pyi", hints.STUB)
        description = f"home = {self.home}\nversion = {_PYTHON}.0\n"
        self._write(self._environment / "pyvenv.cfg", description)
        included = [path.relative_to(self.project).as_posix() for path in (self.canary, *checked)]
        settings = {
            "environment.python": str(self._environment),
            "environment.python-version": _PYTHON,
            "environment.python-platform": "all",
            "environment.root": [str(each) for each in self._import_roots()],
            "src.include": included,
            "src.respect-ignore-files": False,
            "rules.all": "ignore",
            **{f"rules.{rule}": "error" for rule in RULES},
        }
        lines = (f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in settings.items())
        self._write(self.settings, "".join(lines))

    def _import_roots(self) -> list[Path]:
        """The project's root, and every folder that holds a top-level package."""
        packages = {path.parent for path in self._written if path.stem == "__init__"}
        tops = (each for each in packages - {self.project} if packages.isdisjoint(each.parents))
        roots = {self.project, *(each.parent for each in tops)}
        roots |= self._folders & {self.project / "src"}
        return sorted(roots, key=lambda root: (len(root.parts), root))[:_MOST_ROOTS]

    def _write(self, path: Path, text: str) -> None:
        if path.parent not in self._folders:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._folders.add(path.parent)
        path.write_bytes(text.encode(errors="replace"))
        self._written.add(path)


class Ty:
    """Not thread-safe. Every question may raise CheckerError."""

    def __init__(self, copy: CheckedCopy, deadline: float) -> None:
        from ty import find_ty_bin

        folders = ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "APPDATA", "LOCALAPPDATA")
        environment = dict.fromkeys(folders, str(copy.home))
        if "SYSTEMROOT" in os.environ:  # No Windows program starts without it.
            environment["SYSTEMROOT"] = os.environ["SYSTEMROOT"]
        try:
            self._process = subprocess.Popen(
                [find_ty_bin(), "server"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=copy.project,
                env=environment,
            )
        except OSError as error:
            raise CheckerError(f"ty could not be started ({type(error).__name__})") from None
        self._input = cast("IO[bytes]", self._process.stdin)
        self._output = cast("IO[bytes]", self._process.stdout)
        self._deadline, self._last_id = deadline, 0
        self._timer = threading.Timer(deadline - time.monotonic(), self._process.kill)
        self._timer.daemon = True
        self._timer.start()
        self._canary = copy.canary
        self._greeting = {
            "processId": os.getpid(),
            "capabilities": _CAPABILITIES,
            "workspaceFolders": [{"uri": copy.project.as_uri(), "name": "project"}],
            "initializationOptions": {
                "diagnosticMode": "workspace",
                "configurationFile": str(copy.settings),
                "completions": {"autoImport": False},
            },
        }

    def close(self) -> None:
        self._timer.cancel()
        self._process.kill()
        self._process.wait()
        self._output.close()
        with suppress(OSError):
            self._input.close()

    def diagnostics(self) -> list[Diagnostic]:
        """The first question. ty does not answer it until it has at least one diagnostic."""
        self._ask("initialize", self._greeting)
        self._send({"method": "initialized", "params": {}})
        found = [
            Diagnostic(
                each["code"],
                each["message"].partition("\n")[0],
                _position(file["uri"], each["range"]["start"]),
                _position(file["uri"], each["range"]["end"]),
                [
                    _position(other["location"]["uri"], other["location"]["range"]["start"])
                    for other in each.get("relatedInformation") or ()
                ],
            )
            for file in self._ask("workspace/diagnostic", {"previousResultIds": []})["items"]
            for each in file["items"]
            if "code" in each  # The others are hints for an editor.
        ]
        if not any(each.start.file == self._canary for each in found):
            raise CheckerError("ty did not check the code")
        return found

    def declarations(self, at: Position) -> list[Position]:
        """Of the name at that position: in a stub, if there is one."""
        return self._positions("declaration", at)

    def definitions(self, at: Position) -> list[Position]:
        """The same, but in the source beside a stub."""
        return self._positions("definition", at)

    def types(self, at: Position) -> list[Position]:
        """The classes of the expression that ends at that position."""
        lines = at.file.read_text(encoding="utf-8").split("\n")
        front, rest = lines[at.line - 1][: at.column], lines[at.line - 1][at.column :]
        if not rest.startswith((")", "]")) or front.endswith((" ", "(", ")")):
            return self._positions("typeDefinition", at)
        # At the end of `f(x)`, ty would answer for `x`. A space sets the bracket apart.
        lines[at.line - 1] = f"{front} {rest}"
        document = {"uri": at.file.as_uri(), "languageId": "python", "version": 1}
        opened = {"textDocument": {**document, "text": "\n".join(lines)}}
        self._send({"method": "textDocument/didOpen", "params": opened})
        found = self._positions("typeDefinition", at._replace(column=at.column + 1))
        self._send({"method": "textDocument/didClose", "params": {"textDocument": document}})
        return found

    def bases(self, of_class: Position) -> list[Position]:
        return [
            _position(base["uri"], base["selectionRange"]["start"])
            for item in self._ask_at("prepareTypeHierarchy", of_class) or ()
            for base in self._ask("typeHierarchy/supertypes", {"item": item}) or ()
        ]

    def signatures(self, in_call: Position) -> list[dict[str, Any]]:
        return list((self._ask_at("signatureHelp", in_call) or {}).get("signatures", ()))

    def members(self, after_dot: Position) -> list[str]:
        found = self._ask_at("completion", after_dot) or {}
        return [item["label"] for item in found.get("items", ())]

    def _positions(self, question: str, at: Position) -> list[Position]:
        found = self._ask_at(question, at) or ()
        return [_position(each["uri"], each["range"]["start"]) for each in found]

    def _ask_at(self, question: str, at: Position) -> Any:
        position = {"line": at.line - 1, "character": at.column}
        where = {"textDocument": {"uri": at.file.as_uri()}, "position": position}
        return self._ask(f"textDocument/{question}", where)

    def _ask(self, method: str, parameters: object) -> Any:
        self._last_id += 1
        self._send({"id": self._last_id, "method": method, "params": parameters})
        while True:
            message = self._receive()
            if "method" in message and "id" in message:
                self._send({"id": message["id"], "result": None})
            elif message.get("id") == self._last_id:
                if "error" in message:  # Its words may quote the code, or a wheel.
                    raise CheckerError("ty failed on this code")
                return message["result"]

    def _send(self, message: dict[str, object]) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        try:
            self._input.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            self._input.flush()
        except OSError:
            raise self._ended() from None

    def _receive(self) -> Any:
        try:
            length = int(parse_headers(self._output)["Content-Length"])
            return json.loads(self._output.read(length))
        except (OSError, TypeError, ValueError, HTTPException):
            raise self._ended() from None

    def _ended(self) -> CheckerError:
        is_late = time.monotonic() >= self._deadline
        return CheckerError("ty did not finish in time" if is_late else "ty stopped unexpectedly")


def _position(uri: str, position: dict[str, int]) -> Position:
    file = Path(url2pathname(urlsplit(uri).path))
    return Position(file, position["line"] + 1, position["character"])


def _safe_name(name: str) -> str:
    """No import names what is not an identifier, so any other name will do for it."""
    if name.isidentifier() and name not in _SKIPPED_BY_TY:
        return name
    return f"_{zlib.crc32(name.encode(errors='replace')):08x}"

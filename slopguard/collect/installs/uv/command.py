"""One uv command line, together with the variables that stand for its options."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from slopguard.core.errors import UsageError
from slopguard.core.programs import find_program
from slopguard.readers.shell.invocation import Invocation, parse
from slopguard.readers.shell.options import Option

_VARIABLES = {"directory": "UV_WORKING_DIR"}
_ALIASES = {"tool update": "tool upgrade"}


class UvCommand:
    def __init__(
        self, name: str, program: Sequence[str], args: Sequence[str], environ: Mapping[str, str]
    ) -> None:
        self.program, self.args, self.environ = list(program), list(args), environ
        self._name = name
        self.parsed = self._parse()
        self.subcommand = _ALIASES.get(self.parsed.subcommand, self.parsed.subcommand)
        self.folder = Path(os.path.abspath(self.value("directory")))
        if not self.folder.is_dir():
            raise UsageError(f"uv cannot work in {self.folder}: it is not a folder")

    @cached_property
    def uv(self) -> list[str]:
        if self._name == "uv":
            return self.program
        uvx = Path(self.program[0]).resolve()
        beside = uvx.with_stem("uv")
        return [str(beside) if beside.is_file() else find_program("uv", self.environ)]

    def values(self, *names: str) -> list[str]:
        return [word.text for word in self.parsed.values(*names)]

    def value(self, name: str) -> str:
        return [self._variable(name), *self.values(name)][-1]

    def is_on(self, *names: str) -> bool:
        return self.parsed.has(*names) or any(
            self._variable(name).lower() in ("1", "y", "yes", "t", "true", "on")
            and not self.parsed.has(f"no-{name}")
            for name in names
        )

    def path(self, written: str) -> Path:
        return Path(os.path.normpath(self.folder / written))

    def spelled(self, option: Option) -> list[str]:
        """The option alone, though it may have stood in a cluster such as `-qU`."""
        if not option.known:
            following = self.args[option.position + 1 :][:1] if option.may_take_next else []
            return [self.args[option.position], *following]
        return [f"--{option.name}={option.value.text}" if option.value else f"--{option.name}"]

    def ask(self, *args: str, variables: Mapping[str, str] = {}) -> str:
        """uv's answer to a question that fetches nothing; empty if it has none."""
        answer = _silently([*self.uv, *args], {**self.environ, **variables})
        return os.fsdecode(answer.stdout).strip() if answer.returncode == 0 else ""

    @cached_property
    def version(self) -> tuple[int, ...]:
        found = re.search(r"(?<!\d)(\d++)\.(\d+)", self.ask("--version"))
        return tuple(map(int, found.groups())) if found else ()

    @cached_property
    def standard_input(self) -> bytes:
        """Read to the end, and put back for uv."""
        with open(0, "rb", closefd=False) as stream:
            data = stream.read()
        with tempfile.TemporaryFile() as copy:
            copy.write(data)
            copy.seek(0)
            os.dup2(copy.fileno(), 0)
        return data

    def _variable(self, name: str) -> str:
        return self.environ.get(_VARIABLES.get(name, "UV_" + name.upper().replace("-", "_")), "")

    def _parse(self) -> Invocation:
        """Where the user's program starts must be certain, so uv is asked about unknown options."""
        shadow, asked = list(self.args), set()
        while True:
            parsed = parse(self._name, shadow)
            unsure = [o for o in parsed.options if o.may_take_next and o.position not in asked]
            if not unsure or parsed.subcommand not in ("run", "tool run"):
                self.as_parsed = [self._name, *shadow]
                return parsed
            asked.add(position := unsure[0].position)
            probe = [*self.uv, *parsed.subcommand.split(), self.args[position], "--help"]
            with suppress(OSError):
                if _silently(probe, self.environ).returncode == 0:
                    shadow[position] = "--takes-no-value="


def _silently(argv: list[str], environ: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(argv, env=environ, stdin=subprocess.DEVNULL, capture_output=True)

"""One uv command line, together with the variables that stand for its options."""

from pathlib import Path

from slopguard.collect.installs.call import Call
from slopguard.readers.shell.invocation import parse

_VARIABLES = {"directory": "UV_WORKING_DIR"}
_ALIASES = {"tool update": "tool upgrade"}


class UvCommand:
    def __init__(self, call: Call) -> None:
        self.environ, self.files = call.environ, call.files
        self.parsed = parse(call.name, call.args)
        self.subcommand = _ALIASES.get(self.parsed.subcommand, self.parsed.subcommand)
        self.folder = call.path(self.value("directory"))
        self.call = call._replace(folder=self.folder)

    def values(self, *names: str) -> list[str]:
        return [word.text for word in self.parsed.values(*names)]

    def value(self, name: str) -> str:
        return [self._variable(name), *self.values(name)][-1]

    def operands(self, *subcommands: str) -> list[str]:
        """Empty for any other subcommand."""
        words = self.parsed.operands if self.subcommand in subcommands else ()
        return [word.text for word in words]

    def is_on(self, *names: str) -> bool:
        return self.parsed.has(*names) or any(
            self._variable(name).lower() in ("1", "y", "yes", "t", "true", "on")
            and not self.parsed.has(f"no-{name}")
            for name in names
        )

    def path(self, written: str) -> Path:
        return self.call.path(written)

    def _variable(self, name: str) -> str:
        return self.environ.get(_VARIABLES.get(name, "UV_" + name.upper().replace("-", "_")), "")

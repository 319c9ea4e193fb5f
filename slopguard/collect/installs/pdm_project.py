"""The project that a PDM command works on: its files, settings and tasks."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from slopguard.collect.installs.documents import dig, find_project, load_table, tables
from slopguard.readers.shell.invocation import Invocation, parse

_PYPI_KEYS = ("url", "verify_ssl", "ca_certs", "client_cert")


class Project:
    def __init__(self, command: Invocation, environ: Mapping[str, str]) -> None:
        self.command, self.environ = command, environ
        home = user_config_path("pdm")
        chosen = self.option("config", "PDM_CONFIG_FILE")
        self._configuration = [load_table(Path(chosen) if chosen else home / "config.toml")]
        shared = self.setting("global_project", "path") or home / "global-project"
        self.root = find_project(Path.cwd())
        if folder := self.option("project", "PDM_PROJECT"):
            self.root = Path(folder).absolute()
        elif command.has("global") or (
            is_on(self.setting("global_project", "fallback"))
            and not (self.root / "pyproject.toml").exists()
        ):
            self.root = Path(shared).expanduser()
        self._configuration[:0] = [load_table(self.root / n) for n in ("pdm.toml", ".pdm.toml")]
        self.manifest = self.root / "pyproject.toml"
        self.document = load_table(self.manifest)

    def add_default_options(self, args: Sequence[str]) -> None:
        name = self.command.subcommand
        defaults = dig(self.document, "tool", "pdm", "options", name)
        if isinstance(defaults, list) and name in args:
            after = args.index(name) + 1
            self.command = parse("pdm", [*args[:after], *map(str, defaults), *args[after:]])

    def option(self, name: str, variable: str = "") -> str:
        given = self.command.values(name)
        return given[-1].text if given else self.environ.get(variable, "")

    def setting(self, *keys: str) -> Any:
        variable = self.environ.get("_".join(("pdm", *keys)).upper())
        values = (variable, *(dig(table, *keys) for table in self._configuration))
        return next((value for value in values if value is not None), None)

    @property
    def locks(self) -> list[Path]:
        """The one in use comes first."""
        if chosen := self.option("lockfile", "PDM_LOCKFILE"):
            return [Path(chosen).absolute()]
        locks = [self.root / "pdm.lock", self.root / "pylock.toml"]
        wants_pylock = self.setting("lock", "format") == "pylock"
        return locks[::-1] if wants_pylock else locks

    def sources(self) -> dict[str, dict[str, Any]]:
        declared = tables(dig(self.document, "tool", "pdm", "source"))
        sources = {str(source.get("name")): source for source in declared}
        stored = [each for table in self._configuration for each in _items(table.get("pypi"))]
        default = {key: self.setting("pypi", key) for key in _PYPI_KEYS}
        for name, source in [*stored, ("pypi", default)]:
            if isinstance(source, dict):
                sources[name] = source | sources.get(name, {})
        return sources

    @cached_property
    def tasks(self) -> dict[str, Any]:
        return dict(_items(dig(self.document, "tool", "pdm", "scripts")))

    def inline_scripts(self) -> list[Path]:
        """The scripts that this run may start, and for which PDM installs dependencies."""
        command = self.command
        first = command.program.text if command.program else command.subcommand
        if first not in self.tasks and command.subcommand != "run":
            return []
        hooks = ("pre_run", "post_run", "pre_script", "post_script")
        started = [first, *(word.text for word in command.doubtful), *hooks]
        folders = {Path.cwd(), self.root, self.root / self.option("working-dir")}
        for name in started:
            for each in {name, f"pre_{name}", f"post_{name}"} & self.tasks.keys():
                started += [word for word in _programs(self.tasks[each]) if word not in started]
                folders.add(self.root / str(dig(self.tasks[each], "working_dir") or ""))
        folders.add(self.root / str(dig(self.tasks, "_", "working_dir") or ""))
        names = [Path(name).expanduser() for name in started if name.endswith(".py")]
        paths = sorted({folder / name for folder in folders for name in names})
        return [path for path in paths if _has_metadata(path)]


def is_on(value: Any) -> bool:
    return bool(value) and str(value).lower() not in ("false", "no", "0")


def _items(table: Any) -> list[tuple[str, Any]]:
    return list(table.items()) if isinstance(table, dict) else []


def _programs(task: Any) -> Iterator[str]:
    lines = dig(task, "composite") or [dig(task, "cmd") if isinstance(task, dict) else task]
    for line in lines if isinstance(lines, list) else ():
        try:
            words = line if isinstance(line, list) else shlex.split(str(line or ""))
        except ValueError:  # PDM cannot run it either.
            continue
        yield from map(str, words[:1])


def _has_metadata(path: Path) -> bool:
    try:
        return path.is_file() and b"# /// script" in path.read_bytes()
    except OSError:
        return False

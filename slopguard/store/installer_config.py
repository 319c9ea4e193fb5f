"""pip's and uv's configuration, read without running them. A project's own files are never read."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from slopguard.core.errors import UsageError
from slopguard.store import pip_files
from slopguard.store.disk import home_dir
from slopguard.store.system_folders import xdg_config_folders

SET_ASIDE = "slopguard-"
"""Stands before the user's own `python` key while the launcher has its place. pip ignores it."""


class IndexSetting(NamedTuple):
    """An address that the user gave an installer. It may hold credentials."""

    address: str
    role: str
    """One of main, extra and links."""
    origin: str
    """For messages: where it was set."""
    name: str = ""
    """uv's name for the index, which selects its credential variables."""


def pip_options(
    command: str = "install",
    *,
    isolated: bool = False,
    prefix: Path | None = None,
    environ: Mapping[str, str] = os.environ,
) -> dict[str, str]:
    """What `pip COMMAND` would see, by long option name. `prefix` is the environment it runs in."""
    options = _pip_file_options(command, isolated, prefix)
    return options if isolated else options | _pip_variables(environ)


def sources() -> list[IndexSetting]:
    """Every configured index and find-links address, the strongest first."""
    variables = _pip_variables(os.environ)
    files = _pip_file_options("install", False, None)
    in_force = {option: value for option, value in files.items() if option not in variables}
    return [
        *_pip_sources(variables, "pip's environment variables"),
        *uv_variable_sources(),
        *_pip_sources(in_force, "pip's configuration"),
        *(source for path in uv_files() for source in _uv_file_sources(path)),
    ]


def uv_credentials(name: str) -> tuple[str, str] | None:
    stem = "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", name.upper())
    user, password = (os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    return (user, password) if user or password else None


def _option_name(spelling: str) -> str:
    name = spelling.lower().replace("_", "-").removeprefix("--")
    return "index-url" if name == "pypi-url" else name


def _pip_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {
        _option_name(variable[4:]): value
        for variable, value in environ.items()
        if variable.startswith("PIP_") and value
    }


def _pip_file_options(command: str, isolated: bool, prefix: Path | None) -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {"global": {}, command: {}}
    for path, text in pip_files.read_all(prefix, isolated=isolated).items():
        found = parse_pip_file(text, path)
        for section, options in sections.items():
            options.update((_option_name(key), value) for key, value in found.get(section, ()))
    return {key: value for options in sections.values() for key, value in options.items() if value}


def parse_pip_file(text: str, path: Path | str) -> dict[str, list[tuple[str, str]]]:
    """Each section's keys and values, in order."""
    if not text:
        return {}
    import configparser

    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text)
    except configparser.Error as error:
        # The parser's own message quotes the line, which may hold a password.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
        raise UsageError(f"{path}:{line}: pip's configuration is not valid INI") from None
    return {section: parser.items(section) for section in parser.sections()}


def pip_pythons(prefix: Path | str | None, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Every value of pip's `python` setting, and where it is set, the strongest first."""
    if value := _pip_variables(environ).get("python"):
        yield value, "PIP_PYTHON"
    for path, text in reversed(pip_files.read_all(prefix).items()):
        yield from ((value, path) for value in pip_pythons_in(text, path))


def pip_pythons_in(text: str, path: Path | str) -> Iterator[str]:
    """The values in one file, the strongest first, and then the one that was set aside."""
    settings = parse_pip_file(text, path).get("global", []) if "python" in text.lower() else []
    values = [value for key, value in reversed(settings) if _option_name(key) == "python"]
    yield from values
    if values:
        for key, value in settings:
            if key.startswith(SET_ASIDE) and _option_name(key.removeprefix(SET_ASIDE)) == "python":
                yield value


def pip_user_file(environ: Mapping[str, str] = os.environ) -> Path:
    return Path(pip_files.user_file(environ))


def _pip_sources(options: dict[str, str], origin: str) -> Iterator[IndexSetting]:
    if main := options.get("index-url", "").strip():
        yield IndexSetting(main, "main", origin)
    for option, role in (("extra-index-url", "extra"), ("find-links", "links")):
        for address in options.get(option, "").split():
            yield IndexSetting(address, role, origin)


def uv_variable_sources(environ: Mapping[str, str] = os.environ) -> Iterator[IndexSetting]:
    for variable, role, separator in (
        ("UV_DEFAULT_INDEX", "main", None),
        ("UV_INDEX_URL", "main", None),
        ("UV_INDEX", "extra", None),
        ("UV_EXTRA_INDEX_URL", "extra", None),
        ("UV_FIND_LINKS", "links", ","),
    ):
        for entry in filter(None, environ.get(variable, "").split(separator)):
            if named := re.match(r"([\w.-]+)=(.+)", entry):
                yield IndexSetting(named[2], role, variable, named[1])
            else:
                yield IndexSetting(entry.strip(), role, variable)


def uv_files(environ: Mapping[str, str] = os.environ) -> list[Path]:
    """Strongest first."""
    if chosen := environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if environ.get("UV_NO_CONFIG", "").lower() in {"1", "true", "yes", "on"}:
        return []
    home = home_dir()
    if sys.platform == "win32":
        user = _folder("APPDATA", home)
        machine = [_folder("PROGRAMDATA", Path("C:/ProgramData"))]
    else:
        user = _folder("XDG_CONFIG_HOME", home / ".config")
        machine = [*map(Path, xdg_config_folders()), Path("/etc")]
    present = [path for folder in machine if os.path.isfile(path := folder / "uv/uv.toml")]
    return [user / "uv/uv.toml", *present[:1]]


def _uv_file_sources(path: Path) -> list[IndexSetting]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return []
    import tomllib

    try:
        table = tomllib.loads(text)
        return [*uv_table_sources(table, path), *uv_table_sources(table.get("pip", {}), path)]
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: uv's configuration is not valid TOML: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise UsageError(f"{path}: an index setting does not have the form uv expects") from None


def uv_table_sources(table: dict[str, Any], path: Path) -> Iterator[IndexSetting]:
    def source(address: str, role: str, name: str = "") -> IndexSetting:
        located = address if "://" in address else str(path.absolute().parent / address)
        return IndexSetting(located.strip(), role, str(path), name.strip())

    for entry in table.get("index", []):
        main = entry.get("default") and not entry.get("explicit")
        role = "links" if entry.get("format") == "flat" else "main" if main else "extra"
        yield source(entry["url"], role, entry.get("name", ""))
    if "index-url" in table:
        yield source(table["index-url"], "main")
    for option, role in (("extra-index-url", "extra"), ("find-links", "links")):
        addresses = table.get(option, [])
        if not isinstance(addresses, list):
            raise TypeError(option)
        yield from (source(address, role) for address in addresses)


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)

"""Which files of an archive run unasked, and which file an import means."""

import configparser
import posixpath
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from slopguard.behaviour.sources import Sources, Unreadable

_NOT_INSTALLED = re.compile(
    r"(?:^|/)(?:tests?|[\w-]+[_-]tests?|tests?[_-][\w-]+)/"
    r"|(?:^|/)(?:test_[^/]*|conftest)\.py$"
    r"|^(?:\.[^/]*|t|testing|_?(?:doc|example|sample|demo|script|tool|bench|benchmark|notebook|tutorial)s?"
    r"(?:[_-][^/]*)?|ci|bin|dev|misc|contrib|extras?|utils|third_?party|vendor|build)/",
    re.IGNORECASE,
)
_AT_START = re.compile(
    r"(?:.*-packages/)?(?:[^/]*\.(?:pth|start)|(?:site|user)customize(?:/__init__)?\.py)"
)
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_BUILD_IMPORTS = sys.stdlib_module_names - {"__main__"} | {"setuptools", "wheel"}
_BACKEND_HOOKS = r"(?:get_requires_for_|prepare_metadata_for_)?build_(?:wheel|editable)"


class Entry(NamedTuple):
    """A file that a build runs."""

    path: str
    hooks: str = ""
    """A pattern for the names in it that the build then calls."""
    is_main: bool = False
    has_plugins: bool = False
    """Whether the build also uses every class in it."""


class Layout:
    def __init__(self, filename: str, sources: Sources) -> None:
        self.is_wheel = filename.endswith(".whl")
        self.unread: dict[str, str] = {}
        self._sources = sources
        self._members = sources.members
        self._project = re.sub(r"[-.]", "_", re.split(r"-\d", filename)[0]).lower()
        self._python = [path for path in self._members if path.endswith((".py", ".pyw"))]
        self._folders = {path[: at.start()] for path in self._python for at in _slashes(path)}
        self._roots = [""]
        self.find = lru_cache(8192)(self._find)
        self._settings: dict[str, Any] = {}
        if not self.is_wheel:
            self._read_manifests()

    def _read_manifests(self) -> None:
        self._sources.fetch(path for path in _MANIFESTS if path in self._members)
        try:
            self._settings = tomllib.loads(self._manifest("pyproject.toml"))
        except (ValueError, RecursionError):
            self.unread["pyproject.toml"] = "it is not valid TOML"
        inside = [_folder(each) for each in self._strings("build-system", "backend-path")]
        packages = {posixpath.dirname(path) for path in self._python if "/__init__." in path}
        parents = {posixpath.dirname(each) for each in packages} - packages
        others = [_folder(each) for each in sorted(parents) if self.is_installed(f"{each}/")]
        self._roots = list(dict.fromkeys([*inside, "src/", "", *others]))[:32]

    def _manifest(self, path: str) -> str:
        try:
            data = self._sources.data(path) if path in self._members else b""
            return data.decode("utf-8-sig", "replace")
        except Unreadable as error:
            self.unread[path] = str(error)
            return ""

    def is_installed(self, path: str) -> bool:
        if self.is_wheel:
            return True
        return (path.lower().startswith(f"{self._project}/") and "/test" not in path) or (
            not _NOT_INSTALLED.search(path)
        )

    @cached_property
    def modules(self) -> dict[str, None]:
        """Those that a user may import."""
        found = [
            path
            for path in self._python
            if self.is_installed(path) and posixpath.basename(path) != "__main__.py"
        ]
        if self.is_wheel:
            return dict.fromkeys(path for path in found if not re.search(r"^\.data/|/tests/", path))
        # Beside setup.py, and in folders without packages, lie the makers' own scripts.
        lists = r"(?:py.modules|packages?|package.dir|include|module|where)\b[^\])]{0,500}"
        declared = " ".join(re.findall(lists, "\n".join(map(self._manifest, _MANIFESTS))))
        names = {"src", "lib", "python", self._project, *self._project.split("_")}
        names |= {path.partition("/")[0].lower() for path in found if "/__init__." in path}
        names |= set(re.findall(r"\w+", declared.lower())) - {"setup"}
        kept = [p for p in found if p.partition("/")[0].removesuffix(".py").lower() in names]
        return dict.fromkeys(kept or [path for path in found if path != "setup.py"])

    @cached_property
    def at_start(self) -> list[str]:
        return [
            path
            for path in self._members
            if _AT_START.fullmatch(path if self.is_wheel else posixpath.basename(path))
            and self.is_installed(path)
        ]

    @property
    def backend(self) -> tuple[str, bool]:
        """Its module, and whether the archive itself may supply that."""
        name = next(self._strings("build-system", "build-backend"), "setuptools.build_meta")
        module = name.partition(":")[0].strip()
        is_inside = any(self._strings("build-system", "backend-path"))
        return module, is_inside and self.find(module.partition(".")[0]) is not None

    def at_build(self) -> list[Entry]:
        if self.is_wheel:
            return []
        entries = [Entry("setup.py", is_main=True)]
        # The build may import these in place of the standard library's.
        hiding = {path.partition("/")[0].removesuffix(".py") for path in self._python}
        entries += [Entry(self.find(name) or "") for name in sorted(hiding & _BUILD_IMPORTS)]
        if self.backend[1]:
            holder = next(self._strings("build-system", "build-backend"), "").partition(":")[2]
            hooks = re.escape(holder.partition(".")[0]) or _BACKEND_HOOKS
            entries.append(Entry(self.find(self.backend[0]) or "", hooks))
        scripts = [
            *self._strings("tool", "pdm", "build", "custom-hook"),
            *self._strings("tool", "pdm", "build", "setup-script"),
            *(["pdm_build.py"] if "pdm" in self.backend[0] else []),
        ]
        entries += [Entry(path, r"pdm_build_\w+|build") for path in scripts]
        entries += [Entry(path, "build", True) for path in self._strings("tool", "poetry", "build")]
        hatch = self._setting("tool", "hatch")
        if "hatch" in self.backend[0] or self.backend[1]:
            scripts = ["hatch_build.py", *self._strings("tool", "hatch", "build", key="path")]
            scripts += self._strings("tool", "hatch", "metadata", key="path")
            if "custom" in repr(hatch):
                entries += [Entry(path, r"get_\w+", has_plugins=True) for path in scripts]
            if self._setting("tool", "hatch", "version", "source") == "code":
                entries += map(Entry, self._strings("tool", "hatch", "version", "path"))
        for reference in self._references():
            module, _, name = reference.strip().replace(":", ".").rpartition(".")
            entries.append(Entry(self.find(module) or "", re.escape(name)))
        entries = [entry._replace(path=posixpath.normpath(entry.path)) for entry in entries]
        return [entry for entry in dict.fromkeys(entries) if entry.path in self._members]

    def _references(self) -> Iterator[str]:
        """Classes and functions that the settings name."""
        yield from self._strings("tool", "setuptools", "cmdclass")
        yield from self._strings("tool", "pdm", "version", "getter")
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error, AttributeError):
            parser.read_string(self._manifest("setup.cfg"))
            yield from re.findall(r"=\s*([\w.]+)", parser.get("options", "cmdclass"))

    def _setting(self, *keys: str) -> Any:
        value: Any = self._settings
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _strings(self, *keys: str, key: str = "") -> Iterator[str]:
        """All those under a setting; with `key`, only those that have that key."""
        pending = [("", self._setting(*keys))]
        for name, value in pending:
            if isinstance(value, dict):
                pending += value.items()
            elif isinstance(value, list):
                pending += [(name, each) for each in value]
            elif isinstance(value, str) and key in ("", name):
                yield value

    def _find(self, module: str) -> str | None:
        """Its file; "" for a folder without one, and None if it is not in the archive."""
        stems = [root + module.replace(".", "/") for root in self._roots] if module else []
        for stem in stems:
            for path in (f"{stem}/__init__.py", f"{stem}.py", f"{stem}.pyw"):
                if path in self._members:
                    return path
        return "" if any(stem in self._folders for stem in stems) else None

    def module_of(self, path: str) -> str:
        root = next(root for root in self._roots if path.startswith(root))
        return path[len(root) :].rpartition(".")[0].removesuffix("/__init__").replace("/", ".")

    def file_named(self, name: str, near: str) -> str | None:
        """The member whose path ends in `name`, and is most like `near`."""
        name = "/" + re.sub(r"^[./]*/", "", posixpath.normpath(name))
        namesakes = self._by_name.get(posixpath.basename(name), ())
        found = [path for path in namesakes if f"/{path}".endswith(name)]
        return max(
            found, key=lambda p: (len(posixpath.commonprefix([p, near])), -len(p)), default=None
        )

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._members:
            paths.setdefault(posixpath.basename(path), []).append(path)
        return paths


def _slashes(path: str) -> Iterator[re.Match[str]]:
    return re.finditer("/", path[:512])


def _folder(path: str) -> str:
    return f"{posixpath.normpath(path)}/".removeprefix("./")

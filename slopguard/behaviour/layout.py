"""Which files of an archive run unasked, and which file an import means."""

import configparser
import posixpath
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from slopguard.behaviour.sources import SourceFiles, Unreadable

_NOT_INSTALLED = re.compile(
    r"(?:^|/)(?:tests?|[\w-]+[_-]tests?|tests?[_-][\w-]+)/"
    r"|(?:^|/)(?:test_[^/]*|conftest)\.py$"
    r"|^(?:\.[^/]*|t|testing|_?(?:doc|example|sample|demo|script|tool|bench|benchmark|notebook|tutorial)s?"
    r"(?:[_-][^/]*)?|ci|bin|dev|misc|contrib|extras?|utils|third_?party|vendor|build)/",
    re.IGNORECASE,
)
# Other modules in a `test` folder, as in Django's, are there for users to import.
_TEST = re.compile(r"/tests/|/(?:tests?|testing|test_\w+)/(?:[^/]+/)*test_[^/]*$")
_TEST_ENTRY_POINT = re.compile(r"(?<!test_suite)(?<!test_suite )=[\s'\"]*[\w.]+\.test(?:s\b|_)")
_AT_START = re.compile(
    r"(?:.*-packages/)?(?:[^/]*\.(?:pth|start)|(?:site|user)customize(?:/__init__)?\.py)"
)
_MANIFESTS = ("pyproject.toml", "hatch.toml", "setup.cfg", "setup.py")
_SOURCE_FOLDERS = re.compile(
    r"\b(?:package.dir|where|from|module-root|packages(?= *= *\[))['\"]?\s*[=:]\s*"
    r"(\{[^}]{0,2000}|\[[^\]]{0,2000}|(?:\n[ \t].*)+|.*)"
)
_COMMAND_PACKAGES = re.compile(r"command.packages\s*[=:](.*(?:\s*\n[ \t].*)*)", re.IGNORECASE)
_MAX_ROOTS = 256
_BUILD_IMPORTS = sys.stdlib_module_names - {"__main__"} | {"setuptools", "wheel"}
_BACKEND_HOOKS = r"(?:get_requires_for_|prepare_metadata_for_)?build_(?:wheel|editable)"


class BuildFile(NamedTuple):
    """A file that a build runs."""

    path: str
    hooks: str = ""
    """A pattern for the names in it that the build then calls."""
    has_plugins: bool = False
    """Whether the build also uses every class in it."""


class Layout:
    def __init__(self, filename: str, sources: SourceFiles) -> None:
        self.is_wheel = filename.endswith(".whl")
        self.unread: dict[str, str] = {}
        self._sources = sources
        self._members = sources.members
        self._project = re.sub(r"[-.]", "_", re.split(r"-\d", filename)[0]).lower()
        self._python = [path for path in self._members if is_python(path)]
        self._folders = {folder for path in self._python for folder in _folders_above(path)}
        self._roots = [""]
        self.find = lru_cache(8192)(self._find)
        self._settings: dict[str, Any] = {}
        self._declared: set[str] = set()
        self.manifests = ""
        if not self.is_wheel:
            self._read_manifests()
        is_for_python_2 = re.search(r"[-.][a-z]{2}2[^-]*-[^-]+-[^-]+\.whl$", filename, re.I)
        self.skips_python_2 = not is_for_python_2 and "2to3" not in self.manifests
        """Whether code for Python 2 cannot run: no tag admits it, and no build converts it."""

    def _read_manifests(self) -> None:
        self.manifests = "\n".join(map(self._manifest, _MANIFESTS))
        self._settings = self._toml("pyproject.toml")
        hatch = self._setting("tool", "hatch")
        self._settings["hatch"] = (hatch if type(hatch) is dict else {}) | self._toml("hatch.toml")
        named = re.findall(r"[\w./-]+", " ".join(_SOURCE_FOLDERS.findall(self.manifests)))
        named += self._strings("tool", "setuptools", "package-dir")
        named += self._strings("hatch", "build", key="packages|sources")
        self._declared = {each for each in map(_folder, named) if each[:-1] in self._folders}
        inside = [_folder(each) for each in self._strings("build-system", "backend-path")]
        packages = {posixpath.dirname(path) for path in self._python if "/__init__." in path}
        parents = {posixpath.dirname(each) for each in packages} - packages
        others = [_folder(each) for each in sorted(parents) if self.is_installed(f"{each}/")]
        self._roots = list(dict.fromkeys([*inside, "src/", "", *others]))
        if len(self._roots) > _MAX_ROOTS:
            self.unread[""] = f"it has packages in over {_MAX_ROOTS} folders"
            self._roots[_MAX_ROOTS:] = [""]

    def _toml(self, path: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self._manifest(path))
        except (ValueError, RecursionError):
            self.unread[path] = "it is not valid TOML"
            return {}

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
        is_inside = path.lower().removeprefix("src/").startswith(f"{self._project}/")
        if is_inside and "/tests/" not in path:
            return True
        inner = (path.removeprefix(each) for each in ("", *self._declared))
        return not all(map(_NOT_INSTALLED.search, inner))

    @cached_property
    def modules(self) -> dict[str, None]:
        """Those that a user may import."""
        found = [
            path
            for path in self._python
            if self.is_installed(path)
            and posixpath.basename(path) != "__main__.py"
            and path not in self.tests
        ]
        if self.is_wheel:
            return dict.fromkeys(path for path in found if not path.startswith(".data/"))
        # Beside setup.py, and in folders without packages, lie the makers' own scripts.
        lists = r"(?:py.modules|packages?|package.dir|include|module|where)\b[^\])]{0,500}"
        declared = " ".join(re.findall(lists, self.manifests))
        names = {"src", "lib", "python", self._project, *self._project.split("_")}
        names |= {path.partition("/")[0].lower() for path in found if "/__init__." in path}
        names |= set(re.findall(r"\w+", declared.lower())) - {"setup"}
        names |= {each.partition("/")[0].lower() for each in self._declared}
        kept = [p for p in found if p.partition("/")[0].removesuffix(".py").lower() in names]
        return dict.fromkeys(kept or [path for path in found if path != "setup.py"])

    @cached_property
    def tests(self) -> dict[str, None]:
        """Those that are installed with a package, but that its users do not import."""
        return dict.fromkeys(
            path
            for path in self._python
            if (found := _TEST.search(path))
            and (self.is_wheel or f"{path[: found.start()]}/__init__.py" in self._members)
            and self.is_installed(path[: found.start() + 1])
        )

    @cached_property
    def at_start(self) -> list[str]:
        if self.is_wheel:
            return list(filter(_AT_START.fullmatch, self._members))
        # The settings can install a file from any folder, and Hatch's under any name.
        renamed = {key for key, name in self._pairs("hatch", "build") if _AT_START.fullmatch(name)}
        return [
            path
            for path in self._members
            if path in renamed
            or (
                _AT_START.fullmatch(posixpath.basename(path))
                and (self.is_installed(path) or path in self.manifests)
            )
        ]

    def customisers(self, folder: str) -> list[str]:
        """What Python imports as it starts, if the folder is on its path."""
        ends = ("customize.py", "customize/__init__.py")
        paths = [folder + whose + end for whose in ("site", "user") for end in ends]
        return [path for path in paths if path in self._members]

    def has_entry_point_in_tests(self) -> bool:
        paths = [path for path in self._members if path.endswith(".dist-info/entry_points.txt")]
        return any(map(_TEST_ENTRY_POINT.search, [self.manifests, *map(self._manifest, paths)]))

    def build_settings(self) -> Iterator[tuple[str, str]]:
        """The keys and texts that the well-known backends and their plugins read."""
        yield from self._pairs("build-system")
        for table in ("build", "metadata", "version"):
            yield from self._pairs("hatch", table)
            yield from self._pairs("tool", "pdm", table)
        yield from self._pairs("tool", "setuptools_scm")

    @property
    def backend(self) -> tuple[str, bool]:
        """Its module, and whether the archive itself may supply that."""
        name = next(self._strings("build-system", "build-backend"), "setuptools.build_meta")
        return name.partition(":")[0].strip(), bool(self._setting("build-system", "backend-path"))

    def at_build(self) -> list[BuildFile]:
        if self.is_wheel:
            return []
        entries = [BuildFile("setup.py")]
        # The build may import these in place of the standard library's.
        hiding = {path.partition("/")[0].removesuffix(".py") for path in self._python}
        entries += [BuildFile(self.find(name) or "") for name in sorted(hiding & _BUILD_IMPORTS)]
        if self.backend[1]:
            holder = next(self._strings("build-system", "build-backend"), "").partition(":")[2]
            hooks = re.escape(holder.partition(".")[0]) or _BACKEND_HOOKS
            entries.append(BuildFile(self.find(self.backend[0]) or "", hooks))
        scripts = [
            *self._strings("tool", "pdm", "build", "custom-hook"),
            *self._strings("tool", "pdm", "build", "setup-script"),
            *(["pdm_build.py"] if "pdm" in self.backend[0] else []),
        ]
        entries += [BuildFile(path, r"pdm_build_\w+|build") for path in scripts]
        scripts = list(self._strings("tool", "poetry", "build"))
        entries += [BuildFile(path, "build", has_plugins=True) for path in scripts]
        if "hatch" in self.backend[0] or self.backend[1]:
            scripts = ["hatch_build.py", *self._strings("hatch", "build", key="path")]
            scripts += self._strings("hatch", "metadata", key="path")
            if "custom" in repr(self._setting("hatch")):
                entries += [BuildFile(path, r"get_\w+", has_plugins=True) for path in scripts]
            if self._setting("hatch", "version", "source") == "code":
                entries += map(BuildFile, self._strings("hatch", "version", "path"))
        for reference in self._references():
            module, _, name = reference.strip().replace(":", ".").rpartition(".")
            entries.append(BuildFile(self.find(module) or "", re.escape(name)))
        entries = [entry._replace(path=posixpath.normpath(entry.path)) for entry in entries]
        return [entry for entry in dict.fromkeys(entries) if entry.path in self._members]

    def commands(self, packages: Iterable[str]) -> list[str]:
        """The classes in setuptools' `command_packages`. Each has the name of its module."""
        names = set(re.findall(r"[\w.]+", " ".join(packages)))
        modules = (self.module_of(path).rpartition(".") for path in self._python if names)
        return [f"{package}.{name}.{name}" for package, _, name in modules if package in names]

    def _references(self) -> Iterator[str]:
        """Classes and functions that the settings name."""
        setup_cfg = self._manifest("setup.cfg")
        yield from self.commands(self._strings("tool", "distutils", key="command.packages"))
        yield from self.commands(_COMMAND_PACKAGES.findall(setup_cfg))
        yield from self._strings("tool", "setuptools", "cmdclass")
        yield from self._strings("tool", "pdm", "version", "getter")
        yield from self._strings("tool", "setuptools", "dynamic", key="attr")
        yield from re.findall(r"\battr:\s*([\w.]+)", setup_cfg)
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error, AttributeError):
            parser.read_string(setup_cfg)
            yield from re.findall(r"=\s*([\w.]+)", parser.get("options", "cmdclass"))

    def _setting(self, *keys: str) -> Any:
        value: Any = self._settings
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _strings(self, *keys: str, key: str = "(?s).*") -> Iterator[str]:
        """All those under a setting whose own keys match `key`."""
        return (value for name, value in self._pairs(*keys) if re.fullmatch(key, name))

    def _pairs(self, *keys: str) -> Iterator[tuple[str, str]]:
        pending = [("", self._setting(*keys))]
        for name, value in pending:
            if isinstance(value, dict):
                pending += value.items()
            elif isinstance(value, list) and name.endswith("describe_command"):
                yield name, " ".join(map(str, value))
            elif isinstance(value, list):
                pending += [(name, each) for each in value]
            elif isinstance(value, str):
                yield name, value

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

    def packages_above(self, path: str) -> list[str]:
        """The `__init__.py` files that run before it."""
        module = self.module_of(path)
        parents = (module[:at] for at, char in enumerate(module) if char == ".")
        return list(filter(None, map(self.find, parents)))

    def file_named(self, name: str, near: str) -> str | None:
        """The member whose path ends in `name`, and is most like `near`."""
        name = "/" + re.sub(r"^[./]*/", "", posixpath.normpath(name))
        namesakes = self._by_name.get(posixpath.basename(name), ())
        found = [path for path in namesakes if f"/{path}".endswith(name)]
        likeness = {path: (len(posixpath.commonprefix([path, near])), -len(path)) for path in found}
        return max(found, key=likeness.__getitem__, default=None)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._members:
            paths.setdefault(posixpath.basename(path), []).append(path)
        return paths


def is_python(path: str) -> bool:
    return path.lower().endswith((".py", ".pyw"))  # Windows ignores a suffix's case.


def _folders_above(path: str) -> Iterator[str]:
    return (path[: slash.start()] for slash in re.finditer("/", path[:512]))


def _folder(path: str) -> str:
    return f"{posixpath.normpath(path)}/".removeprefix("./")

"""Other ecosystems' manifests. A report names them, so that silence is not taken for a pass."""

from collections.abc import Iterable
from pathlib import Path

from slopguard.core.phrases import listed
from slopguard.core.safety import printable
from slopguard.store.disk import display

_NAMES = frozenset(
    {
        *("package.json", "deno.json", "deno.jsonc", "bower.json", "Cargo.toml", "go.mod"),
        *("Gemfile", "composer.json", "pom.xml", "build.gradle", "build.gradle.kts", "build.sbt"),
        *("deps.edn", "project.clj", "packages.config", "pubspec.yaml", "mix.exs", "rebar.config"),
        *("Package.swift", "Podfile", "renv.lock", "Project.toml", "cpanfile", "stack.yaml"),
        *("conanfile.txt", "vcpkg.json"),
    }
)
_SUFFIXES = (".csproj", ".fsproj", ".vbproj", ".gemspec", ".cabal", ".rockspec")


def is_of_other_ecosystem(name: str) -> bool:
    return name in _NAMES or name.endswith(_SUFFIXES)


def note_on(manifests: Iterable[Path]) -> str:
    nearest_first = sorted(set(manifests), key=lambda path: (len(path.parts), path.parts))
    shown = listed([printable(display(path)) for path in nearest_first])
    return f"Not checked, because slopguard reads only Python dependencies: {shown}."

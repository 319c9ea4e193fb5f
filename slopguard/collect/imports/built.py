"""Modules that a build makes, and that a checkout therefore lacks."""

import re
from collections.abc import Iterator
from pathlib import Path

from slopguard.collect.tree.files import Files
from slopguard.store.disk import UnreadableError, read_regular_file

_GENERATED = {
    "proto": ("{}_pb2", "{}_pb2_grpc"),
    "ui": ("ui_{}", "Ui_{}", "{}_ui"),
    "qrc": ("{}_rc", "rc_{}"),
    "i": ("{}", "_{}"),
}
_MODULE_SUFFIXES = ("py", "pyi", "pyw", "pyx")

# Only top-level names: a dotted one lies in a package, which is found by its folder.
_EXTENSIONS = {
    "setup.py": r"""[eE]xtension\(\s*+(?:name\s*+=\s*+)?["'](\w++)["']""",
    "pyproject.toml": r"""module-name\s*+=\s*+["'](\w++)["']""",
    "Cargo.toml": r"""\[lib\][^\[]{0,500}?\bname\s*+=\s*+"(\w++)["]""",
    "CMakeLists.txt": r"(?i:(?:pybind11|nanobind)_add_module|python3?_add_library)\(\s*+(\w++)",
    "meson.build": r"extension_module\(\s*+'(\w++)'",
}


def modules_from(file_name: str) -> tuple[str, ...]:
    """The modules that a file is, or that are generated from it."""
    stem, _, suffix = file_name.partition(".")
    # Only compiled modules have a tag in the middle: fast.cpython-312-darwin.so
    if suffix in _MODULE_SUFFIXES or file_name.endswith((".so", ".pyd")):
        return (stem,)
    return tuple(each.format(stem.replace("-", "_")) for each in _GENERATED.get(suffix, ()))


def extensions_in(folder: Path, files: Files) -> Iterator[str]:
    """The compiled modules that the build files of a project's folder name."""
    for name, pattern in _EXTENSIONS.items():
        if name in files.names_in(folder):
            try:
                data = read_regular_file(files.locate(folder / name))
            except UnreadableError:
                continue
            yield from re.findall(pattern, data.decode("utf-8", "replace"))

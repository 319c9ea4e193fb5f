"""Standard-library module names of every Python version and platform."""

import sys

from stdlibs.py import module_names

# These come with an interpreter, but the lists leave them out.
_RUNTIME = frozenset({"__main__", "__builtin__", "__pypy__", "test"})
# Gone from Python for decades, or only ever on IRIX; today these mean popular projects.
_REUSED = frozenset({"lockfile", "panel", "regex"})
_GENERATED_PREFIX = "_sysconfigdata"


def is_stdlib(top_level_module: str) -> bool:
    return (
        (top_level_module in module_names and top_level_module not in _REUSED)
        or top_level_module in sys.stdlib_module_names
        or top_level_module in _RUNTIME
        or top_level_module.startswith(_GENERATED_PREFIX)
    )

"""Standard-library module names of every Python version and platform."""

import sys

from stdlibs.py import module_names

# Supplied by the interpreter, but missing from the lists, which are drawn from its source tree.
_RUNTIME = frozenset({"__main__", "__builtin__", "__pypy__"})
_GENERATED_PREFIX = "_sysconfigdata"


def is_stdlib(top_level_module: str) -> bool:
    return (
        top_level_module in module_names
        or top_level_module in sys.stdlib_module_names
        or top_level_module in _RUNTIME
        or top_level_module.startswith(_GENERATED_PREFIX)
    )

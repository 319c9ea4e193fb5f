"""Standard-library module names of every Python version and platform."""

import sys

from stdlibs.py import module_names

# These come with an interpreter, but the lists leave them out.
_RUNTIME = frozenset({"__main__", "__builtin__", "__pypy__", "test"})
# Gone from Python for decades, or only ever on IRIX; today these mean popular projects.
_REUSED = frozenset({"lockfile", "panel", "regex"})
_WELL_KNOWN_SUBMODULES = frozenset(
    {"collections.abc", "concurrent.futures", "email.mime", "http.client", "http.server"}
    | {"logging.handlers", "os.path", "tkinter.ttk", "unittest.mock", "urllib.parse"}
    | {"urllib.request", "xml.dom", "xml.etree", "xml.etree.ElementTree", "xmlrpc.client"}
)
_GENERATED_PREFIX = "_sysconfigdata"


def is_stdlib(top_level_module: str) -> bool:
    return (
        (top_level_module in module_names and top_level_module not in _REUSED)
        or top_level_module in sys.stdlib_module_names
        or top_level_module in _RUNTIME
        or top_level_module.startswith(_GENERATED_PREFIX)
    )


def project_spellings() -> frozenset[str]:
    """The modules as they would be spelt if mistaken for projects."""
    modules = (module_names - _REUSED) | sys.stdlib_module_names | _WELL_KNOWN_SUBMODULES
    return frozenset(module.lower().replace("_", "-").replace(".", "-") for module in modules)

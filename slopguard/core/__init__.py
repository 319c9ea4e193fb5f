"""Values, tables and safe text, which every other part may use."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def submodules_on_demand(package: str) -> Callable[[str], object]:
    """A package's `__getattr__`, which imports each of its modules when that is first used."""

    def load(name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        __import__(f"{package}.{name}")
        return sys.modules[f"{package}.{name}"]

    return load


def skip_httpx_command() -> None:
    """httpx would load rich, click and pygments for a command line of its own. It does without."""
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def tune_for_short_run() -> None:
    import gc

    # Most objects are made by imports and live to the end. Searching them for cycles is waste.
    gc.set_threshold(200_000)
    # Else each step of a thread that serves or awaits a request waits 5 ms for one that computes.
    sys.setswitchinterval(0.0005)

"""How much of a dotted import a wheel provides."""

import re
from collections.abc import Sequence

from slopguard.core.wheel import Wheel, WheelError
from slopguard.store.catalogue import catalogue

_MODULE_FILE = re.compile(r"([^.]+)\.(?:py[cwi]?|(?:[^.]+\.)?(?:so|pyd))")
_DECLARES_NAMESPACE = re.compile(rb"extend_path|declare_namespace")
_HAS_CONTENTS = re.compile(rb"^(?:def |class |from (?!pkgutil|pkg_resources|__future__))", re.M)


class Claims:
    def __init__(self, wheel: Wheel, top: str) -> None:
        """Of the top-level module `top`."""
        self._wheel = wheel
        self._declared = set(wheel.import_names or ())
        self._modules: dict[str, str] = {}
        """With the file of each."""
        self._folders: set[str] = set()
        for path in sorted(p for p in wheel.paths if p.startswith((f"{top}/", f"{top}."))):
            *folders, filename = path.split("/")
            if file := _MODULE_FILE.fullmatch(filename):
                parts = folders if file[1] == "__init__" else [*folders, file[1]]
                self._modules.setdefault(".".join(parts), path)
                self._folders.add("".join(f"{folder}." for folder in folders))

    def depth(self, parts: Sequence[str]) -> int:
        """How many leading parts it has; 0 if it shares no more than a namespace.

        Raises WheelError on a network fault.
        """
        whole = ".".join(parts)
        if any(each.startswith(f"{whole}.") for each in (*self._folders, *self._declared)):
            return len(parts)
        for length in range(len(parts), 0, -1):
            module = ".".join(parts[:length])
            if module in self._modules or module in self._declared:
                return length if length == len(parts) or not self._is_shared(module) else 0
        return 0

    def _is_shared(self, module: str) -> bool:
        """A namespace of the old kind has an `__init__.py` in every member's wheel."""
        if catalogue().is_namespace(module):
            return True
        path = self._modules.get(module, "")
        if module in self._declared or not path.endswith("/__init__.py"):
            return False
        try:
            source = self._wheel.read([path])[path]
        except WheelError as error:
            if error.transient:
                raise
            return False
        return bool(_DECLARES_NAMESPACE.search(source)) and not _HAS_CONTENTS.search(source)

"""uv.lock, and a script's lock."""

from collections.abc import Mapping

from slopguard.readers.manifests.locked import add_locked, check_version, open_lock, packages
from slopguard.readers.manifests.origins import Origin, direct_origin, strings, text_of
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    with open_lock(source) as document:
        check_version(document, ("version",), [1])
        for path, table in packages(document, "package"):
            stated = table.get("source")
            origin = direct_origin(stated) or Origin(strings(text_of(stated, "registry") or None))
            add_locked(document, path, origin, document.files(table, "sdist", "wheels"))

"""Bytes in, references with positions and problems out. Nothing here does I/O."""

from slopguard.readers.forms import form_of, is_manifest, read

__all__ = ["form_of", "is_manifest", "read"]

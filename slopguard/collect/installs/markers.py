"""Which requirements an installer is sure to act on."""

import re

from slopguard.core.model import Reference

# The installer's Python may be another than ours, but it runs on the same system.
_SAME_FOR_THE_INSTALLER = {"sys_platform", "os_name", "platform_system", "and", "or", "not", "in"}


def is_sure(reference: Reference) -> bool:
    """If not, the proxy judges it when it is asked for. It cannot see an address like git's."""
    if not reference.marker:
        return True
    words = re.findall(r"[\w.]++", re.sub(r"'[^']*+'|\"[^\"]*+\"", "", reference.marker))
    if not _SAME_FOR_THE_INSTALLER.issuperset(words):
        return reference.url is not None
    from packaging.markers import Marker

    try:
        return Marker(reference.marker).evaluate()
    except (ValueError, RecursionError):
        return True

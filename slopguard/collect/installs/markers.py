"""Which requirements an installer is sure to act on."""

import re

from slopguard.core.model import Requirement

# The installer's Python may be another than ours, but it runs on the same system.
_SAME_FOR_THE_INSTALLER = {"sys_platform", "os_name", "platform_system", "and", "or", "not", "in"}


def is_sure(mention: Requirement) -> bool:
    """If not, the proxy judges it when it is asked for. It cannot see an address like git's."""
    if not mention.marker:
        return True
    words = re.findall(r"[\w.]++", re.sub(r"'[^']*+'|\"[^\"]*+\"", "", mention.marker))
    if not _SAME_FOR_THE_INSTALLER.issuperset(words):
        return mention.url is not None
    from packaging.markers import Marker

    try:
        return Marker(mention.marker).evaluate()
    except (ValueError, RecursionError):
        return True

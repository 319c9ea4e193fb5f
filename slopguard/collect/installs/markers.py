"""What an environment marker says of the installer's Python, which may be another than ours."""

import re

_SAME_FOR_THE_INSTALLER = {"sys_platform", "os_name", "platform_system", "and", "or", "not", "in"}


def holds(marker: str) -> bool | None:
    """None if that depends on more than the operating system."""
    if not marker:
        return True
    words = re.findall(r"[\w.]++", re.sub(r"'[^']*+'|\"[^\"]*+\"", "", marker))
    if not _SAME_FOR_THE_INSTALLER.issuperset(words):
        return None
    from packaging.markers import Marker

    try:
        return Marker(marker).evaluate()
    except (ValueError, RecursionError):
        return True

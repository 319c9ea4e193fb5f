"""Files that hold install commands or examples among other things."""

from typing import TYPE_CHECKING

from slopguard.core import submodules_on_demand

# A scan meets few formats, and loading every reader would take longer than a cached scan does.
if TYPE_CHECKING:
    from slopguard.readers.documents import configuration as configuration
    from slopguard.readers.documents import in_python as in_python
    from slopguard.readers.documents import install_lines as install_lines
    from slopguard.readers.documents import notebooks as notebooks
    from slopguard.readers.documents import pages as pages
    from slopguard.readers.documents import scripts as scripts
    from slopguard.readers.documents import unknown as unknown
else:
    __getattr__ = submodules_on_demand(__name__)

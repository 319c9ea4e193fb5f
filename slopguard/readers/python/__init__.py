"""Python source, which is read and never run."""

from typing import TYPE_CHECKING

from slopguard.core import submodules_on_demand

# A scan meets few formats, and loading every reader would take longer than a cached scan does.
if TYPE_CHECKING:
    from slopguard.readers.python import blocks as blocks
    from slopguard.readers.python import calls as calls
    from slopguard.readers.python import imports as imports
    from slopguard.readers.python import transcripts as transcripts
    from slopguard.readers.python import uses as uses
else:
    __getattr__ = submodules_on_demand(__name__)

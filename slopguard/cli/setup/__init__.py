"""Setting slopguard up, proving it, and taking it out."""

from slopguard.core import submodules_on_demand

# `slopguard run` needs the shims alone.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from slopguard.cli.setup import commands as commands
else:
    __getattr__ = submodules_on_demand(__name__)

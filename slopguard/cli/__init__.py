"""The command line."""

from slopguard.core import submodules_on_demand

# A run loads only the command that was asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from slopguard.cli import approvals as approvals
    from slopguard.cli import audit as audit
    from slopguard.cli import fix as fix
    from slopguard.cli import run as run
    from slopguard.cli import scan as scan
    from slopguard.cli import services as services
    from slopguard.cli import setup as setup
    from slopguard.cli import stores as stores
    from slopguard.cli import watch as watch
else:
    __getattr__ = submodules_on_demand(__name__)

"""The shims' entry point. Installed shims import it by this name, so it must not move."""

import sys

from slopguard.cli.setup.launch import EXIT_NOT_FOUND, NotFound, launch
from slopguard.core.errors import EXIT_BUG, EXIT_INTERRUPTED, EXIT_USAGE, UsageError


def main() -> int:
    try:
        return launch(sys.argv[1], sys.argv[2:])
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except UsageError as error:
        from slopguard.cli.output import say

        say(f"slopguard: error: {error}")
        return EXIT_NOT_FOUND if isinstance(error, NotFound) else EXIT_USAGE
    except Exception as error:
        from slopguard.cli.crash import report_crash

        report_crash(error)
        return EXIT_BUG

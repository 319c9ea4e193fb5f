"""The shims' entry point. Installed shims import it by this name, so it must not move."""

import sys

from slopguard.cli.setup.launch import EXIT_NOT_FOUND, NotFound, launch
from slopguard.core import log
from slopguard.core.errors import EXIT_INTERRUPTED


def main() -> int:
    try:
        log.start()
        return launch(sys.argv[1], sys.argv[2:])
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except Exception as error:
        from slopguard.cli.failures import report_failure

        code = report_failure(error, prefix="slopguard: ")
        return EXIT_NOT_FOUND if isinstance(error, NotFound) else code

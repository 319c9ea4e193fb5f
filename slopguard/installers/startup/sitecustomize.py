"""Python runs this at its start when slopguard has put this folder on PYTHONPATH.

Any Python 3.8 or later may run the modules here, and slopguard itself cannot be imported there.
"""

import os
import sys


def _start() -> None:
    folder = os.environ.pop("SLOPGUARD_HANDOVER", "")
    module = __import__("slopguard_handover" if folder else "slopguard_rerouting")
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The one that this file hides.
    except ImportError:
        pass
    finally:
        sys.modules.setdefault(__name__, this)
    if folder:
        module.Watcher(folder).start()
    else:
        module.start()


if __name__ == "sitecustomize":
    _start()

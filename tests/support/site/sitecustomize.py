"""Python imports this at start-up, because the tests put this folder on PYTHONPATH."""

import loopback_only  # noqa: F401

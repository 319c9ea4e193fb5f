"""Python imports this at start-up, because the tests put this folder on PYTHONPATH."""

import atexit
import gc

import loopback_only  # noqa: F401

# The tests start thousands of short programs, which would spend much of their time collecting.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

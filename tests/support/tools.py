"""Programs that pip cannot install. .ci/run does."""

import os
import shutil

import pytest

# Read on import: the tests' own environment does not hold it.
IN_CI = os.environ.get("CI") == "true"


def require(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    reason = f"{names[0]} is not on PATH; .ci/run installs it"
    return pytest.fail(reason, pytrace=False) if IN_CI else pytest.skip(reason)

"""The gate for tests that need a real outside component."""

import os

import pytest


def require(found, missing):
    """Skip when a component is missing, unless TURNSTEP_TEST_REAL=1 makes that a failure."""
    if found:
        return found
    if os.environ.get("TURNSTEP_TEST_REAL") == "1":
        pytest.fail(missing)
    pytest.skip(missing)

import os
import time

import pytest


def until(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value


def lacking(what):
    """Skips for want of a tool, or fails where all tools are meant to be there."""
    if os.environ.get("TEST_REQUIRE_TOOLS"):
        pytest.fail(f"{what}, and TEST_REQUIRE_TOOLS is set")
    pytest.skip(what)


def now_ms():
    return time.time_ns() // 1_000_000

"""With this folder on PYTHONPATH, Python's wall clock is TEST_SKEW_SECONDS ahead."""

import os
import time

_skew_ns, _time_ns = round(float(os.environ["TEST_SKEW_SECONDS"]) * 1e9), time.time_ns
time.time_ns = lambda: _time_ns() + _skew_ns
time.time = lambda: time.time_ns() / 1e9

"""The last release, taken from the repository's history, for tests that run it beside today's code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import lacking

RELEASE = "21fd756"


def release_environment(folder):
    """Unpacks the release into `folder`, and returns the variables with which `python -m linucb` runs it."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", f"{RELEASE}:service"]
    if not shutil.which("git") or (archive := subprocess.run(command, capture_output=True)).returncode:
        lacking(f"commit {RELEASE} is not in this checkout; clone the repository with its history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    variables = {"PYTHONPATH": str(folder)}
    where = [sys.executable, "-c", "import linucb; print(linucb.__file__)"]
    assert subprocess.check_output(where, env=os.environ | variables, text=True).startswith(str(folder))
    return variables

"""Runs helm and promtool, from PATH or from where `.ci/tools` puts them."""

import os
import shutil
import subprocess
from pathlib import Path

import yaml

CHART = Path(__file__).parents[1] / "deploy/helm"
_INSTALLED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "linucb-service/tools/bin")


def find(program):
    return shutil.which(program) or shutil.which(program, path=_INSTALLED)


def run(program, *arguments, input=""):
    """The standard output. Raises RuntimeError with all output if the program fails."""
    if not (path := find(program)):
        raise RuntimeError(f"{program} is not installed; run .ci/tools")
    done = subprocess.run([path, *map(str, arguments)], input=input, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return done.stdout


def render(values, *options, release="linucb", namespace="linucb"):
    """The chart's objects. Helm is given no cluster to ask."""
    command = ["template", release, CHART, "--namespace", namespace, "--kube-version", "1.34.0", "--values", "-"]
    printed = run("helm", *command, *options, input=yaml.safe_dump(values))
    return [each for each in yaml.safe_load_all(printed) if each]

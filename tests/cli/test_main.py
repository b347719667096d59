"""How commands are loaded."""

import subprocess
import sys

import pytest


def run(preamble, *arguments):
    script = f"import os, signal, sys\n{preamble}\nfrom linucb.cli.main import main\nmain()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def test_the_list_of_commands_loads_none_of_them():
    done = run("sys.modules.update(numpy=None, pydantic=None)", "--help")
    assert done.returncode == 0, done.stderr
    assert "Run one replica of the service" in done.stdout


@pytest.mark.parametrize("command", ["arms", "model", "log", "features", "evaluate", "train", "serve"])
def test_a_command_loads_without_the_offline_extra(command):
    done = run("sys.modules.update(duckdb=None, sklearn=None, matplotlib=None)", command, "--help")
    assert done.returncode == 0, done.stderr
    assert f"linucb {command}" in done.stdout


def test_serve_stops_cleanly_on_a_sigterm_during_its_imports():
    hook = "lambda event, details: event == 'import' and details[0] == 'numpy' and os.kill(os.getpid(), signal.SIGTERM)"
    done = run(f"sys.addaudithook({hook})", "serve", "--config", "absent.toml")
    assert (done.returncode, done.stderr) == (0, "")

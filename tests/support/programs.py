"""Running other programs from a test."""

import os
import shutil
import subprocess

import pytest


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def output_of(*command, **variables):
    """What a command that must succeed prints, with `variables` added to its environment."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


class Oracle:
    """A package that is imported at its first use. On a machine without it, only the tests that use it are skipped."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_"):  # pytest asks for such names while it collects
            raise AttributeError(attribute)
        return getattr(pytest.importorskip(self._name), attribute)

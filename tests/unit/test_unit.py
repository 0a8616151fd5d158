"""Runs the C tests of this folder, so that they share the cores with the others."""

import subprocess

from support.places import BUILD


def test_the_unit_tests_pass():
    done = subprocess.run([BUILD / "bin" / "unit_tests"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

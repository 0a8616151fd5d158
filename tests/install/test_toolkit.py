"""A CUDA compiler that cannot build the module is explained, and the CPU backend is built alone."""

import pytest
from support.places import ROOT
from support.programs import output_of


@pytest.mark.parametrize(
    ("refused", "complaint"),
    [
        ("c++20", "Value 'c++20' is not defined for option 'std'"),
        ("_120", "Unsupported gpu architecture 'compute_120'"),
    ],
)
def test_an_nvcc_that_is_too_old_for_the_code_or_the_card(tmp_path, refused, complaint):
    programs = {
        "nvcc": f'case "$*" in *{refused}*) echo "nvcc fatal: {complaint}" >&2; exit 1;; esac',
        "nvidia-smi": "echo 12.0",
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    said = output_of("cmake", "-S", ROOT, "-B", tmp_path / "build", "-G", "Ninja", PATH=f"{tmp_path}:/usr/bin:/bin")
    assert complaint in " ".join(said.split()) and "CPU backend" in said
    targets = (tmp_path / "build/build.ninja").read_text()
    assert "bin/geomd:" in targets and "geomd-cuda" not in targets

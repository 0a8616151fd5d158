"""The build backend of the repository's root: scikit-build-core, and then auditwheel, which adds the libraries.

So `pip install` of a clone or a git URL gives the wheel that `./run package` gives.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 (every other hook)


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    # pip names this file's folder in a variable, whose name varies with its version. The pip that fetches LASzip would
    # inherit it, and look here for that package's backend too.
    for variable in [name for name in os.environ if "_BACKEND_PATH" in name]:
        del os.environ[variable]
    with tempfile.TemporaryDirectory() as folder:
        try:
            name = build.build_wheel(folder, config_settings, metadata_directory)
        except SystemExit:
            subprocess.run(["bash", "-c", "source scripts/setup.sh; name_missing_packages >&2"])
            print("For the Python client alone, install the folder client/python.", file=sys.stderr)
            raise
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", name], cwd=folder, check=True)
        (wheel,) = Path(folder, "wheelhouse").iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name

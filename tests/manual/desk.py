"""Runs the blocks of a page as they are printed."""

import contextlib
import io
import os
import re
import subprocess
from unittest import mock

from support.places import GEOM, ROOT

PAGES = {path.stem: path for path in [ROOT / "README.md", ROOT / "docs/tutorial.md", *ROOT.glob("docs/guides/*.md")]}
INSTALLS_OR_SERVES = re.compile(r"(pip install .*|\./run\b.*|geomd\s*(#.*)?)")


def blocks(page, section=None):
    """The language and the code of each block. A section reaches from its heading to the next heading."""
    text = PAGES[page].read_text()
    if section:
        text = next(part for part in re.split(r"^(?=##+ )", text, flags=re.M) if section in part.splitlines()[0])
    found = re.findall(r"^```(sh|python)\n(.*?)^```$", text, re.M | re.S)
    assert found and 2 * len(found) == text.count("```"), f"{page} has a block that would not be run, or none"
    return [block for block in found if not all(map(INSTALLS_OR_SERVES.fullmatch, block[1].splitlines()))]


class Desk:
    """A folder, with a shell and a Python session in it that call the daemon under test."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder
        self.environment = {"GEOMD_SERVER": daemon.url, "PATH": f"{GEOM.parent}{os.pathsep}{os.environ['PATH']}"}
        self.names, self.printed = {}, ""

    def sh(self, code):
        command = ["bash", "-euo", "pipefail", "-c", code]
        done = subprocess.run(
            command, cwd=self.folder, env=os.environ | self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, code + done.stderr
        return done.stdout + done.stderr

    def python(self, code):
        with (
            contextlib.chdir(self.folder),
            mock.patch.dict(os.environ, self.environment),
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            exec(code, self.names)
        return output.getvalue()

    def follow(self, page, section=None, edit=str):
        for language, code in blocks(page, section):
            self.printed += (self.sh if language == "sh" else self.python)(edit(code))

    def write(self, name, thing):
        """Text as it is, and an object in the format of the extension."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(thing, str):
            path.write_text(thing)
        else:
            path.write_bytes(self.daemon.get(object=thing, format=name.split(".", 1)[1]).content)

    def read(self, name):
        return self.daemon.get(object=self.folder / name).result

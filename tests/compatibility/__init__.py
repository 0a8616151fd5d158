"""What the last release promised, and tests that today's code only adds to it. See docs/compatibility.md."""

from pathlib import Path

RELEASED = Path(__file__).parent / "released"
STATES = Path(__file__).parent / "states"

"""The promises that CHANGELOG.md gives up. Each stands in a comment under its upgrade step, as the tests report it."""

import re

from support.places import ROOT


def given_up(surface, text=None):
    """Those since the last release, whose fixtures hold everything before."""
    text = (ROOT / "CHANGELOG.md").read_text() if text is None else text
    unreleased = "".join(re.findall(r"^## Unreleased\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL))
    found = []
    for entry in re.split(r"^(?=- |#)", unreleased, flags=re.MULTILINE):
        facts = re.findall(rf"<!-- breaks {surface}: (.*?) -->", entry)
        assert not facts or "**Upgrade:**" in entry, f"this change has no upgrade step: {entry}"
        found += facts
    return sorted(found)

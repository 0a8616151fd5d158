"""The links of the Markdown files."""

import re

from support.places import ROOT

FILES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.M | re.S)


def anchors(path):
    """As GitHub makes them."""
    return {
        re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(path))
    }


def links():
    """The file that holds each relative link, the file that it names, and its anchor."""
    for path in FILES:
        for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(path))):
            yield path, (path.parent / name).resolve() if name else path, anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{path.relative_to(ROOT)}: {target.name}#{anchor}"
        for path, target, anchor in links()
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_every_page_and_picture_is_linked():
    linked = {target for path, target, _ in links() if target != path}
    assert not {*FILES, *ROOT.glob("docs/images/*")} - linked - {ROOT / "README.md"}

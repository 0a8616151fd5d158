"""The flags of geomd, with their defaults, and those that geom has beside the methods' fields."""

import re

from support.places import GEOM, GEOMD
from support.programs import output_of


def facts():
    found = []
    for program in (GEOMD, GEOM):
        text = output_of(program, "--help")
        for names, value, rest in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( [A-Z]+)?(.*)", text, re.MULTILINE):
            found += [f"{program.name} {name}{' takes a value' if value else ''}" for name in names.split(", ")]
            if default := re.search(r"\((\S+)\)$", rest):
                found.append(f"{program.name} {names} defaults to {default[1]}")
    return found

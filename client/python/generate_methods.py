"""Writes geomd/_methods.py from the method table:  geomd --openapi | python generate_methods.py"""

import json
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

TARGET = Path(__file__).parent / "geomd" / "_methods.py"
WIDTH = 120
TYPES = {
    "bool": "bool",
    "integer": "int",
    "number": "float",
    "string": "str",
    "names": "Sequence[str]",
    "labels": "Labels",
    "array": "ArrayInput",
    "object": "ObjectInput",
    "sites": "ObjectInput",
    "handle": "str | Result",
    "group": "Mapping[str, Any]",
}
# Where the client takes more than the wire does.
WIDER_TYPES = {
    ("parts", "group"): "int | Mapping[str, int]",
    ("job", "string"): "str | Job",
    ("start", "string"): "str | date",
    ("end", "string"): "str | date",
}
PYTHON_HELP = {
    "format": "Answer with a file in this format, as `content`; add `.gz` to have it gzipped.",
    "parts": 'Return an iterator over parts of n entries of the first axis: n, or `{"size": n, "overlap": k}`.',
    "background": "Return a future once the job and its inputs are on the daemon's disk.",
}

HEAD = '''\
# Written by generate_methods.py from the daemon's method table. Do not edit.
# fmt: off
"""A typed method for each of the daemon's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from ._jobs import Job
from ._result import Result
from ._typing import ArrayInput, Labels, ObjectInput, computes

if TYPE_CHECKING:
    from typing_extensions import Unpack
'''
CLASS_HEAD = """\
class Methods:
    def _invoke(self, method: str, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError
"""


def wrapped(text: str, indent: int, hanging: int = 0) -> list[str]:
    first, later = " " * indent, " " * (indent + hanging)
    return textwrap.wrap(text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def literal(names: Iterable[str]) -> str:
    return f"Literal[{', '.join(map(json.dumps, names))}]"


def python_value(value: Any) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(python_value, value))}{',' * (len(value) == 1)})"
    return json.dumps(value) if isinstance(value, str) else repr(value)


def takes_file(field: Schema) -> bool:
    return "file" in field.get("properties", {})


def python_type(name: str, field: Schema) -> str:
    kind = field["x-geomd-type"]
    if kind == "choice":
        return literal(field["enum"])
    if kind == "choices":
        return f"Sequence[{literal(field['items']['enum'])}]"
    if kind == "group" and takes_file(field):
        return f"{TYPES[kind]} | str | PathLike[str]"
    if kind == "group" and "oneOf" in field:
        return f"{literal(field['oneOf'][1]['enum'])} | {TYPES[kind]}"
    return WIDER_TYPES.get((name, kind), TYPES[kind])


def schema_of(operation: Schema) -> Schema:
    schema: Schema = operation["requestBody"]["content"]["application/json"]["schema"]
    return schema


def fields_of(operation: Schema, *, options: bool = False) -> dict[str, Schema]:
    properties = schema_of(operation)["properties"]
    return {name: field for name, field in properties.items() if field.get("x-geomd-call-option", False) == options}


def parameters(operation: Schema) -> Iterator[str]:
    """Required fields may be given by position."""
    fields, required = fields_of(operation), schema_of(operation)["required"]
    yield "self"
    yield from (f"{name}: {python_type(name, fields[name])}" for name in required)
    if len(fields) > len(required):
        yield "*"
    for name, field in fields.items():
        if name not in required:
            default = f"= {python_value(field['default'])}" if "default" in field else "| None = None"
            yield f"{name}: {python_type(name, field)} {default}"
    if operation["x-geomd-computes"]:
        yield "**options: Unpack[Options]"


def member_help(field: Schema, prefix: str = "") -> Iterator[str]:
    for name, member in field.get("oneOf", [field])[0].get("properties", {}).items():
        yield from wrapped(f"- `{prefix}{name}`: {member.get('description', '')}", 12, 2)
        yield from member_help(member, f"{prefix}{name}.")


def section(title: str, lines: list[str]) -> list[str]:
    return ["", *wrapped(title, 8), *wrapped("-" * len(title), 8), *lines] if lines else []


def entries(listed: Iterable[Schema]) -> list[str]:
    return [
        line
        for entry in listed
        for line in wrapped(f"{entry['name']} : {entry['layout']}", 8) + wrapped(entry["description"] or "", 12)
    ]


def docstring(operation: Schema) -> list[str]:
    lines = wrapped(f'"""{operation["summary"]}', 8)
    for paragraph in filter(None, operation.get("description", "").split("\n")):
        lines += ["", *wrapped(paragraph, 8)]
    described = []
    for name, field in fields_of(operation).items():
        described += [*wrapped(name, 8), *wrapped(field.get("description", ""), 12), *member_help(field)]
    unused = {"parts": not operation["x-geomd-parts"], "outputs": not operation["x-geomd-outputs"]}
    if options := [f"`{name}`" for name in fields_of(operation, options=True) if not unused.get(name)]:
        described += [*wrapped("**options", 8), *wrapped(f"Any of {', '.join(options)}.", 12)]
    lines += section("Parameters", described)
    lines += section("Outputs", entries(operation["x-geomd-outputs"]))
    lines += section("Summary", entries(operation["x-geomd-figures"]))
    return [line.replace("\\", "\\\\") for line in lines] + wrapped('"""', 8)


def method(name: str, operation: Schema) -> list[str]:
    computes, invocation = operation["x-geomd-computes"], f'self._invoke("{name}", locals())'
    return [
        *["    @computes"] * computes,
        f"    def {name}(",
        *(line for parameter in parameters(operation) for line in wrapped(f"{parameter},", 8, 4)),
        f"    ) -> {'Any' if computes else 'Result'}:",
        *docstring(operation),
        f"        return {invocation if computes else f'cast(Result, {invocation})'}",
        "",
    ]


def options_class(operation: Schema) -> list[str]:
    lines = ["class Options(TypedDict, total=False):", '    """What every compute method takes."""', ""]
    for name, field in fields_of(operation, options=True).items():
        lines.append(f"    {name}: {python_type(name, field)} | None")
        lines += wrapped(f'"""{PYTHON_HELP.get(name, field["description"])}"""', 4)
    return lines


def tables(operations: dict[str, Schema]) -> Iterator[str]:
    yield "COMPUTE_METHODS = {"
    yield from wrapped(" ".join(f'"{name}",' for name, it in operations.items() if it["x-geomd-computes"]), 4)
    yield "}\n\n# The fields of each method that take data, and so a file, with their types."
    yield "DATA_FIELDS: dict[str, dict[str, str]] = {"
    for name, operation in operations.items():
        types = {
            key: "file" if takes_file(field) else field["x-geomd-type"] for key, field in fields_of(operation).items()
        }
        if data := {key: kind for key, kind in types.items() if kind in ("object", "sites", "array", "file")}:
            yield from wrapped(f'"{name}": {json.dumps(data)},', 4, 4)
    yield "}"


def source_of(document: Schema) -> str:
    operations = {path["post"]["operationId"]: path["post"] for path in document["paths"].values() if "post" in path}
    lines = [HEAD, *tables(operations), "", "", *options_class(operations["project_points"]), "", "", CLASS_HEAD]
    return "\n".join(lines + [line for name, operation in operations.items() for line in method(name, operation)])


if __name__ == "__main__":
    TARGET.write_text(source_of(json.load(sys.stdin)), encoding="utf-8")

"""Writes docs/methods/ from the daemon's OpenAPI document, which is read from standard input."""

import json
import sys
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

NOTICE = "<!-- Written by `./run docs` from the method table in protocol/methods. -->\n"
PLAIN_TYPES = {"names": "list of names", "labels": "list of indices or names", "bool": "true or false"}


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def alternatives(schema: Schema) -> list[Schema]:
    return [
        schema,
        *schema.get("anyOf", []),
        *schema.get("oneOf", []),
        *([schema["items"]] if "items" in schema else []),
    ]


def describe_range(schema: Schema) -> str:
    if "maximum" in schema:
        return f", {schema['minimum']:g} to {schema['maximum']:g}"
    if "exclusiveMinimum" in schema:
        return f" > {schema['exclusiveMinimum']:g}"
    return f" ≥ {schema['minimum']:g}" if "minimum" in schema else ""


def describe_type(schema: Schema) -> str:
    kind: str = schema["x-geomd-type"]
    choices = ", ".join(f"`{name}`" for option in alternatives(schema) for name in option.get("enum", []))
    if kind in ("object", "sites"):
        return ", ".join(schema["x-geomd-kinds"])
    if kind in ("choice", "choices"):
        return f"any of {choices}" if kind == "choices" else choices
    if kind == "group":
        return f"the members below, or {choices}" if choices else "the members below"
    shapes = schema.get("x-geomd-shapes", "").replace("[] ", "of one number, ")
    return f"{PLAIN_TYPES.get(kind, kind)} {shapes}".strip() + "".join(map(describe_range, alternatives(schema)))


def field_rows(schema: Schema, call_options: bool, prefix: str = "") -> list[list[str]]:
    rows = []
    for name, field in schema.get("properties", {}).items():
        if not prefix and field.get("x-geomd-call-option", False) != call_options:
            continue
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        default = "required" if name in schema["required"] else default
        rows.append([f"`{prefix}{name}`", describe_type(field), default, field["description"]])
        for option in alternatives(field):
            rows += field_rows(option, call_options, f"{prefix}{name}.")
    return rows


def fields_table(operation: Schema, call_options: bool) -> str:
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    return table(["field", "type", "default", "meaning"], field_rows(schema, call_options))


def method_page(operation: Schema) -> str:
    parts = [NOTICE + f"# {operation['operationId']}\n", operation["summary"] + "\n"]
    if "description" in operation:
        parts.append(operation["description"] + "\n")
    parts += ["## Fields\n", fields_table(operation, call_options=False)]
    if operation["x-geomd-computes"]:
        parts_note = "" if operation["x-geomd-parts"] else ", except `parts`"
        parts.append(f"It also takes the [fields of every compute method](README.md#common-fields){parts_note}.\n")
    for heading, key in (("Outputs", "x-geomd-outputs"), ("In the summary", "x-geomd-figures")):
        if rows := [[f"`{entry['name']}`", entry["layout"] or "", entry["description"]] for entry in operation[key]]:
            parts += [f"## {heading}\n", table(["name", "layout", "meaning"], rows)]
    return "\n".join(parts)


def index_page(operations: list[Schema]) -> str:
    rows = [[f"[`{each['operationId']}`]({each['operationId']}.md)", each["summary"]] for each in operations]
    common = fields_table(next(each for each in operations if each["x-geomd-computes"]), call_options=True)
    introduction = "Each is `POST /v1/NAME`, as [the API reference](../api.md) describes.\n"
    parts = [NOTICE + "# Methods\n", introduction, table(["method", "does"], rows), "## Common fields\n", common]
    return "\n".join(parts)


def pages(document: Schema) -> dict[str, str]:
    operations = [path["post"] for path in document["paths"].values() if "post" in path]
    return {f"{each['operationId']}.md": method_page(each) for each in operations} | {
        "README.md": index_page(operations)
    }


def main() -> None:
    folder = Path(__file__).parents[1] / "docs" / "methods"
    folder.mkdir(exist_ok=True)
    written = pages(json.load(sys.stdin))
    for old in folder.iterdir():
        old.unlink()
    for name, text in written.items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    main()

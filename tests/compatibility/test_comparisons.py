"""The comparisons themselves: what is removed or changed is found, and what is added is not."""

import pytest
from support.programs import need

from compatibility import c_library, openapi, python_package
from compatibility.changelog import given_up

OPERATION = ("paths", "/v1/project_points", "post")
SCHEMA = (*OPERATION, "requestBody", "content", "application/json", "schema")
FIELDS = (*SCHEMA, "properties")
FORM = (*OPERATION, "requestBody", "content", "multipart/form-data", "schema")


@pytest.mark.parametrize(
    ("place", "change", "breaks"),
    [
        (("paths",), lambda paths: paths.pop("/v1/crop"), True),
        (("paths",), lambda paths: paths.update({"/v1/new": {}}), False),
        (FIELDS, lambda fields: fields.pop("mask"), True),
        (FIELDS, lambda fields: fields.update(new={"type": "number"}), False),
        (SCHEMA, lambda schema: schema["required"].append("sign"), True),
        (SCHEMA, lambda schema: schema["required"].remove("at"), False),
        ((*FIELDS, "sign"), lambda field: field["enum"].remove("normal"), True),
        ((*FIELDS, "sign"), lambda field: field["enum"].insert(0, "new"), False),
        ((*FIELDS, "sign"), lambda field: field.update(description="Other words."), False),
        ((*FIELDS, "skip_same_index"), lambda field: field.update(default=True), True),
        ((*FIELDS, "threshold"), lambda field: field.update(maximum=9), True),
        ((*FIELDS, "threshold"), lambda field: field.pop("minimum"), False),
        ((*FIELDS, "target"), lambda field: field["x-geomd-kinds"].pop(), True),
        ((*FIELDS, "transform"), lambda field: field.update({"x-geomd-shapes": "[3,4]"}), True),
        ((*FIELDS, "transform"), lambda field: field.update({"x-geomd-shapes": "[3,4] [4,4]"}), False),
        ((*FIELDS, "transform"), lambda field: field["anyOf"][1].update(minimum=0), True),
        ((*OPERATION, "x-geomd-outputs"), lambda outputs: outputs.pop(), True),
        ((*OPERATION, "x-geomd-outputs"), lambda outputs: outputs.reverse(), True),
        ((*OPERATION, "x-geomd-outputs"), lambda outputs: outputs.insert(1, {"name": "new"}), False),
        (OPERATION, lambda operation: operation.update({"x-geomd-parts": False}), True),
        ((*FORM, "properties"), lambda parts: parts.pop("mask"), True),
        (FORM, lambda form: form["required"].append("sign"), True),
        (("components", "schemas", "Array"), lambda schema: schema.clear(), False),
        ((*FIELDS, "transform"), lambda field: field["anyOf"].pop(), True),
        (("components", "schemas", "Error"), lambda schema: schema.clear(), True),
        (("components", "schemas", "Answer", "properties"), lambda members: members.pop("summary"), True),
    ],
)
def test_openapi(place, change, breaks):
    changed = node = openapi.with_plain_forms(openapi.load())
    for key in place:
        node = node[key]
    change(node)
    assert any(openapi.broken(openapi.load(), changed)) == breaks


@pytest.mark.parametrize(
    ("now", "breaks"),
    [
        ("f(a, b, c=1, *, d=2, **more)", False),
        ("f(a, b=0, c=1, e=3, *, f=4, d=2, **more)", False),
        ("g(a, b, c=1, *, d=2, **more)", True),
        ("f(b, a, c=1, *, d=2, **more)", True),
        ("f(a, b, *, c=1, d=2, **more)", True),
        ("f(a, b, c=1, *, d=3, **more)", True),
        ("f(a, b, c, *, d=2, **more)", True),
        ("f(a, b, c=1, **more)", True),
        ("f(a, b, c=1, *, d=2, e, **more)", True),
        ("f(a, b, c=1, *, d=2)", True),
    ],
)
def test_python(now, breaks):
    assert bool(python_package.broken(["f(a, b, c=1, *, d=2, **more)"], [now])) == breaks


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("} geomd_options;", "    int64_t more;\n} geomd_options;", False),
        ("    const char *token;", "    int64_t more;\n    const char *token;", True),
        ("    int rank;", "    unsigned rank;", True),
        ("} geomd_dtype;", ", GEOMD_MORE } geomd_dtype;", False),
        ("GEOMD_U8,", "GEOMD_MORE, GEOMD_U8,", True),
        ("int truth", "int other_name", False),
        ("double number", "float number", True),
        ("double fraction", "float fraction", True),
    ],
)
def test_c(old, new, breaks, tmp_path):
    need("cc", "nm", "objdump")
    text = c_library.HEADER.read_text()
    assert old in text
    (tmp_path / "geomd.h").write_text(text.replace(old, new))
    assert bool(set(c_library.facts()) - set(c_library.facts(tmp_path / "geomd.h"))) == breaks


def test_only_an_unreleased_change_with_an_upgrade_step_is_accepted():
    entry = "- Safer. **Upgrade:** do this.\n  <!-- breaks flags: geomd --a defaults to 1 -->\n"
    assert given_up("flags", f"## Unreleased\n{entry}## 0.2.0\n{entry}") == ["geomd --a defaults to 1"]
    assert given_up("python", f"## Unreleased\n{entry}") == []
    with pytest.raises(AssertionError, match="no upgrade step"):
        given_up("flags", f"## Unreleased\n{entry.replace('**Upgrade:**', '')}")

"""Compares OpenAPI documents: the new one must take every request that the old one took, and answer with no less."""

import copy
import gzip
import json
import math

from compatibility import RELEASED

FILE = RELEASED / "openapi.json.gz"
PROSE = {"description", "summary", "version"}
IN_REQUESTS_ONLY = ("components/schemas/Input", "components/schemas/Array")
BOUNDS = {"minimum", "exclusiveMinimum", "maximum"}


def save(document):
    FILE.write_bytes(gzip.compress(json.dumps(document, indent=1).encode(), mtime=0))


def load():
    return json.loads(gzip.decompress(FILE.read_bytes()))


def range_of(schema):
    least = math.nextafter(schema["exclusiveMinimum"], math.inf) if "exclusiveMinimum" in schema else -math.inf
    return schema.get("minimum", least), schema.get("maximum", math.inf)


def with_plain_forms(document):
    """Of a form, only the names of its parts count. What each means stands in the method's schema for JSON."""
    document = copy.deepcopy(document)
    for path in document["paths"].values():
        if "post" in path:
            form = path["post"]["requestBody"]["content"]["multipart/form-data"]
            schema = form["schema"]
            if "$ref" in schema:
                schema = document["components"]["schemas"].pop(schema["$ref"].rpartition("/")[2])
            form["schema"] = {"required": schema["required"], "properties": {name: {} for name in schema["properties"]}}
    return document


def broken_in_object(old, new, path):
    if not path:
        old, new = with_plain_forms(old), with_plain_forms(new)
    if path.startswith(IN_REQUESTS_ONLY) and set(new) <= PROSE:  # it takes anything
        return
    if "anyOf" in old and "oneOf" in new:
        new = new | {"anyOf": new["oneOf"]}
    (old_least, old_most), (least, most) = range_of(old), range_of(new)
    if least > old_least or most < old_most or ("enum" in new and "enum" not in old):
        yield f"{path} takes fewer values"
    for key, was in old.items():
        here, now = f"{path}/{key}".lstrip("/"), new.get(key)
        if key in BOUNDS or (key in PROSE and isinstance(was, str)):
            continue
        if key == "x-geomd-shapes":
            yield from broken(was.split(), (now or was).split(), here)
        elif now is None:
            yield f"{here} is gone"
        elif key == "required" and "requestBody" in path:
            yield from (f"{path} now requires {name}" for name in now if name not in was)
        elif key == "default" and "requestBody" in path:
            yield from [f"{here} was {was}, and is {now}"] * (was != now)
        elif key in ("x-geomd-outputs", "x-geomd-figures"):
            yield from broken(*({each["name"]: each for each in listed} for listed in (was, now)), here)
            if key == "x-geomd-outputs" and was and now and was[0]["name"] != now[0]["name"]:
                yield f"{here} has another default"
        else:
            yield from broken(was, now, here)


def broken(old, new, path=""):
    """A sentence for each promise of `old` that `new` does not keep."""
    if isinstance(old, dict) and isinstance(new, dict):
        yield from broken_in_object(old, new, path)
    elif isinstance(old, list) and isinstance(new, list):
        yield from (f"{path} has lost {was}" for was in old if all(any(broken(was, now, path)) for now in new))
    elif old != new and old is not False:  # what was not possible may become so
        yield f"{path} was {old}, and is {new}"

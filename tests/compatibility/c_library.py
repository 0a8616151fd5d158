"""What a program that was compiled against geomd.h relies on."""

import re
import tempfile
from pathlib import Path

from support.places import BUILD, ROOT
from support.programs import output_of

HEADER = ROOT / "client" / "c" / "include" / "geomd.h"
LIBRARY = BUILD / "lib" / "libgeomd.so"


def declarations(header):
    """Without comments, and with single spaces."""
    return " ".join(re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL).split())


def structs(header=HEADER):
    """Each struct's members, as pairs of a type and a name."""
    found = re.findall(r"typedef struct \{(.*?)\} (\w+);", declarations(header))
    return {name: re.findall(r" (.*?) ?(\w+);", members) for members, name in found}


def evaluate(expressions, header=HEADER):
    """The compiler's value of each."""
    lines = "".join(f'printf("%ld ", (long)({expression}));' for expression in expressions)
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "values.c"), Path(folder, "values")
        source.write_text(f'#include "{header}"\n#include <stdio.h>\nint main(void) {{ {lines} }}')
        output_of("cc", source, "-o", program)
        return [int(value) for value in output_of(program).split()]


def facts(header=HEADER):
    text = declarations(header)
    found = [f"soname {re.search(r'SONAME +(.*)', output_of('objdump', '-p', LIBRARY))[1]}"]
    found += [f"symbol {name}" for name in output_of("nm", "-D", "--defined-only", "--just-symbols", LIBRARY).split()]
    for start, parameters in re.findall(r"(?:GEOMD_API|typedef) ([\w *]+)\(([\w *,]*)\);", text):
        types = re.sub(r"(?<=[ *])\w+(?=,|$)", "", parameters).replace(" ,", ",").strip()
        found.append(f"function {start}({types})")
    found += [f"macro {name}" for name in re.findall(r"#define (GEOMD_\w+_INIT)", text)]

    names = re.findall(r"GEOMD_\w+", " ".join(re.findall(r"typedef enum \{(.*?)\}", text)))
    numbers = {f"value {name} =": name for name in names}
    for struct, members in structs(header).items():
        numbers |= {f"member {struct}.{name}: {kind} at": f"offsetof({struct}, {name})" for kind, name in members}
    return found + [f"{label} {value}" for label, value in zip(numbers, evaluate(numbers.values(), header))]

"""Small E57 files, written from the standard."""

import struct

import numpy as np


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def _e57_field(name, values, attributes):
    """Its element in the prototype, and its stream. Whole numbers have the range that they span."""
    if values.dtype.kind == "f":
        return f'<{name} type="Float" precision="{"single" if values.itemsize == 4 else "double"}"/>', values.tobytes()
    low, high = int(values.min()), int(values.max())
    bits = (high - low).bit_length()
    packed = sum((int(value) - low) << bits * i for i, value in enumerate(values))
    kind = "ScaledInteger" if attributes else "Integer"
    element = f'<{name} type="{kind}" minimum="{low}" maximum="{high}" {attributes}/>'
    return element, packed.to_bytes((bits * len(values) + 7) // 8, "little")


def e57(scans, more_xml=""):
    """A scan is its fields, each an array or (whole numbers, 'scale="…"'), and under "xml" any more elements. Each
    stream is cut in two, with an empty packet in between."""
    logical, children = bytearray(48), ""

    def physical(offset):
        return offset // 1020 * 1024 + offset % 1020

    for scan in scans:
        fields = {name: it if isinstance(it, tuple) else (it, "") for name, it in scan.items() if name != "xml"}
        elements, streams = zip(*(_e57_field(name, *field) for name, field in fields.items()), strict=True)
        packets = []
        for halves in ([it[: len(it) // 3] for it in streams], [it[len(it) // 3 :] for it in streams]):
            body = struct.pack(f"<H{len(halves)}H", len(halves), *map(len, halves)) + b"".join(halves)
            body += bytes(-len(body) % 4)
            packets.append(struct.pack("<BBH", 1, 0, len(body) + 3) + body)
        data, start = struct.pack("<BBH", 2, 0, 3).join(packets), len(logical)
        logical += struct.pack("<4Q", 1, 32 + len(data), physical(start + 32), 0) + data
        children += (
            f'<vectorChild type="Structure">{scan.get("xml", "")}<points type="CompressedVector" '
            f'fileOffset="{physical(start)}" recordCount="{len(next(iter(fields.values()))[0])}">'
            f'<prototype type="Structure">{"".join(elements)}</prototype><codecs type="Vector"/></points></vectorChild>'
        )
    xml = f'<e57Root type="Structure">{more_xml}<data3D type="Vector">{children}</data3D></e57Root>'.encode()
    start = len(logical)
    logical += xml + bytes(-(start + len(xml)) % 1020)
    logical[:48] = struct.pack("<8sII4Q", b"ASTM-E57", 1, 0, physical(len(logical)), physical(start), len(xml), 1024)
    pages = (logical[at : at + 1020] for at in range(0, len(logical), 1020))
    return b"".join(page + struct.pack(">I", _crc32c(page)) for page in pages)


def e57_examples():
    """A posed scan with gaps and colours, and a spherical one."""
    pose = "<pose><rotation><w>1</w><x/><y/><z>1</z></rotation><translation><x>5e5</x><y/><z/></translation></pose>"
    steps = np.arange(5)
    first = {
        "cartesianX": (steps * 999 - 7, 'scale="0.001" offset="2"'),
        "cartesianY": steps.astype("f4"),
        "cartesianZ": (0 * steps + 3, 'scale="0.5"'),
        "cartesianInvalidState": np.array([0, 2, 0, 1, 0]),
        "intensity": steps * 500,
        "isIntensityInvalid": np.array([0, 0, 1, 0, 0]),
        "ext:big": steps * 2**50 + np.array([-(2**62), 0, 0, 0, 0]),
        "xml": pose + "<colorLimits><colorRedMaximum>1020</colorRedMaximum></colorLimits>",
    }
    first |= {f"color{name}": steps * 255 for name in ("Red", "Green", "Blue")}
    first |= {f"nor:normal{axis}": np.full(5, axis == "X", "f4") for axis in "XYZ"}
    second = {"sphericalRange": np.array([2.0, 4]), "sphericalAzimuth": np.radians([90, 0])}
    return [first, second | {"sphericalElevation": np.radians([0, 30]), "rowIndex": np.array([7, 8])}]

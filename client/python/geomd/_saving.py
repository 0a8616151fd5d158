"""Choosing a format by a path, and writing files as `geom -o` does."""

import io
import os
import secrets
import tarfile
from pathlib import Path

from ._errors import FailedPrecondition, InvalidArgument

FORMATS = {"out": "bundler", "bin": "colmap_map", "tar": "colmap", "tiff": "tif"}


def is_folder(name: str) -> bool:
    return os.path.isdir(name) or "." not in os.path.basename(name)


def is_tar(content: bytes) -> bool:
    return content[257:262] == b"ustar"


def format_for(place: Path, to_folder: bool, kind: str | None, source: object) -> str:
    """A COLMAP model is written as text if `source`, which it came from, is a text model."""
    if to_folder and kind != "bundle":
        raise InvalidArgument(f"{place} is a folder, or has no extension; name a file, such as result.ply")
    if to_folder:
        is_text = (
            isinstance(source, Path) and (source / "cameras.txt").exists() and not (source / "cameras.bin").exists()
        )
        return "colmap_text" if is_text else "colmap"
    name = place.name.lower()
    extension = name.removesuffix(".gz").rpartition(".")[2]
    formats = FORMATS | {"txt": "bal" if kind == "bundle" else "csv"}
    return formats.get(extension, extension) + (".gz" if name.endswith(".gz") else "")


def write_file(content: bytes, place: Path) -> None:
    """A failure leaves the old file as it was. A link, a pipe or a device is written in place."""
    if place.is_symlink() or (place.exists() and not place.is_file()):
        place.write_bytes(content)
        return
    unfinished = place.with_name(f"{place.name}.{secrets.token_hex(4)}.part")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(place)
    finally:
        unfinished.unlink(missing_ok=True)


def unpack_model(content: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        files = {Path(entry.name).name: file.read() for entry in tar if (file := tar.extractfile(entry))}
    # COLMAP prefers binary files, and reads rigs and frames if they are there: leftovers would hide or spoil the model.
    rivals = ["cameras.bin", "rigs.bin", "frames.bin"] + ([] if "cameras.bin" in files else ["rigs.txt", "frames.txt"])
    for name in rivals:
        if name not in files and (folder / name).exists():
            raise FailedPrecondition(
                f"{folder / name} belongs to another model, and would be read with this one; choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        write_file(data, folder / name)

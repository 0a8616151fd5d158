"""Choosing a format by a path, and writing files as `geom -o` does."""

import contextlib
import errno
import io
import os
import re
import secrets
import sys
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from ._errors import FailedPrecondition, InvalidArgument

FORMATS = {"out": "bundler", "bin": "colmap_map", "tar": "colmap", "tiff": "tif"}
COLMAP_FILE = re.compile(r"(cameras|images|points3D|rigs|frames)\.(bin|txt)(\.gz)?", re.IGNORECASE)
ACCESS_LIST = "system.posix_acl_access"


def files_at(place: Path) -> list[Path]:
    """A regular file, or those of the COLMAP model in a folder."""
    found = [file for file in place.iterdir() if COLMAP_FILE.fullmatch(file.name)] if place.is_dir() else [place]
    return sorted(filter(Path.is_file, found))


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


def refuse_inputs(place: Path, inputs: Iterable[Path]) -> None:
    replaced = files_at(place)
    for file in (file for given in inputs for file in files_at(given)):
        if any(map(file.samefile, replaced)):
            raise InvalidArgument(
                f"this would replace {file}, from which the result was made; choose another name, or pass "
                "overwrite=True"
            )


def _refuse_stale_notes(place: Path) -> None:
    """What GDAL noted beside an older raster overrules the file, so it would move or rescale the new one."""
    notes = place.with_name(f"{place.name}.aux.xml")
    if notes.is_file() and re.search(rb"<(SRS|GeoTransform|NoDataValue|Scale|Offset)", notes.read_bytes()):
        raise FailedPrecondition(
            f"{notes} belongs to another raster, and would be read with this one; choose another name, or remove it"
        )


def _is_written_in_place(place: Path) -> bool:
    """A pipe, a device, or an inherited descriptor such as /dev/stdout."""
    if place.exists() and not place.is_file():
        return True
    while place.exists() and place.is_symlink():
        if place.parent.resolve().is_relative_to("/proc"):
            return True
        place = place.parent / place.readlink()
    return False


def _beside(target: Path) -> Path:
    return target.with_name(f".geomd-{secrets.token_hex(8)}")


def _copy_permissions(old: Path, descriptor: int) -> None:
    """Whoever could not read the old file cannot read the new one. Only root can keep another user as its owner."""
    facts = old.stat()
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.removexattr(descriptor, ACCESS_LIST)
        with contextlib.suppress(OSError):
            os.setxattr(descriptor, ACCESS_LIST, os.getxattr(old, ACCESS_LIST))
    with contextlib.suppress(OSError):
        os.fchown(descriptor, -1, facts.st_gid)
        os.fchown(descriptor, facts.st_uid, -1)
    os.fchmod(descriptor, facts.st_mode & (0o777 if os.fstat(descriptor).st_gid == facts.st_gid else 0o707))


def _write_draft(draft: Path, target: Path, content: bytes) -> None:
    displaces = target.exists()
    if displaces and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if displaces else 0o666)) as file:
        file.write(content)
        file.flush()
        if displaces:
            _copy_permissions(target, file.fileno())
            os.fsync(file.fileno())


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """All the files are replaced, or none is. A link stays, and its target is replaced.

    Of several, every old one leaves before a new one comes, so that old and new never stand side by side.
    """
    drafts, formers = {}, {}
    with contextlib.ExitStack() as undo:
        for place, content in contents.items():
            if _is_written_in_place(place):
                with place.open("ab") as stream:
                    stream.write(content)
                continue
            _refuse_stale_notes(place)
            target = Path(os.path.realpath(place))
            drafts[target] = _beside(target)
            undo.callback(drafts[target].unlink, missing_ok=True)
            _write_draft(drafts[target], target, content)
        for target in drafts if len(drafts) > 1 else ():
            if target.exists():
                formers[target] = _beside(target)
                undo.callback(_put_back, formers[target], target)
                target.rename(formers[target])
            else:
                undo.callback(target.unlink, missing_ok=True)
        for target, draft in drafts.items():
            draft.replace(target)
        undo.pop_all()
    for former in formers.values():
        former.unlink()


def _put_back(former: Path, target: Path) -> None:
    if former.exists():
        former.replace(target)


def unpack_model(content: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        files = {Path(entry.name).name: file.read() for entry in tar if (file := tar.extractfile(entry))}
    # COLMAP prefers binary files, and reads rigs and frames if they are there: leftovers would hide or spoil the model.
    for old in files_at(folder) if folder.is_dir() else ():
        if old.name not in files and not (".txt" in old.name.lower() and "cameras.bin" in files):
            raise FailedPrecondition(
                f"{old} belongs to another model, and would be read with this one; choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    replace_files({folder / name: data for name, data in files.items()})

"""From what users have (arrays, paths, dicts, results, other libraries' objects) to a message."""

import datetime
import itertools
import math
import mmap
import os
import re
import zlib
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument
from ._gpu import Copier, GpuArray, gpu_array_of, library_of
from ._jobs import Job
from ._methods import DATA_FIELDS
from ._objects import converter_for, in_order_of, is_raster, source_file, to_object, without_labels
from ._result import GEOMETRY, Result
from ._saving import files_at
from ._tables import Reader
from ._wire import DTYPE_NAMES, Files, MappedFile, Message, Piece

PLAIN_TYPES = {type(None), str, int, bool, dict}
SCALAR_TYPES = {str, int, bool, float}
HANDLE = re.compile(rf"({'|'.join(GEOMETRY)})-[^./\\]+")
WORLD_FILES = {".tif": ["tfw", "tifw", "wld"], ".tiff": ["tfw", "tiffw", "wld"], ".png": ["pgw", "pngw", "wld"]}
WORLD_FILES |= {".asc": [], ".grd": [], ".txt": []}
LONGEST_FOLDER_NAME = 200  # bytes, which leaves room for a file's in the 255 that the daemon reads


class File:
    """A file, with what it does not say itself, or says wrongly. It can be given wherever a path can.

    Parameters
    ----------
    crs
        Its coordinate system, such as "EPSG:28992".
    columns
        The names of a table's columns, such as "id,y,x,z".
    lod
        The level of detail to take from CityJSON, such as 1.2. The default is each building's highest.
    spacing
        A raster's or a volume's cell size: one number, or one for each of x, y and z.
    up
        The axis that points up: "y" or "z".
    units
        The unit of its coordinates, such as "m", "mm" or "ft".
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        crs: str | int | None = None,
        columns: str | Sequence[str] | None = None,
        lod: float | str | None = None,
        spacing: float | Sequence[float] | None = None,
        up: str | None = None,
        units: str | None = None,
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        names = columns if columns is None or isinstance(columns, str) else ",".join(columns)
        options = {"crs": crs and str(crs), "columns": names, "spacing": spacing, "up": up, "units": units}
        options["lod"] = None if lod is None else float(lod)
        self.options = {name: value for name, value in options.items() if value is not None}

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"geomd.File({', '.join([repr(str(self.path)), *(f'{k}={v!r}' for k, v in self.options.items())])})"


def sites_field(method: str, given: Container[str]) -> str | None:
    """The sites are `at`, or else the method's first object."""
    return next((name for name in ("at", *DATA_FIELDS.get(method, ())) if name in given), None)


def with_objects(method: str, fields: Mapping[str, Any], read: Reader) -> dict[str, Any]:
    """The fields that are given. Where data is asked for, text that is no handle becomes an absolute path, and another
    library's object becomes ours."""
    given = {name: value for name, value in fields.items() if value is not None}
    for name, kind in DATA_FIELDS.get(method, {}).items():
        if (value := given.get(name)) is None or _names_field(name, value):
            continue
        if kind == "sites" and _is_meshgrid(value):
            advice = (
                "give np.stack([x, y, z], -1).reshape(-1, 3), or a dict with a grid's `shape`, `origin` and `spacing`"
            )
            raise InvalidArgument(f"{name}: an array for each coordinate would be read as a volume; {advice}", name)
        if kind == "object" and _lists_objects(name, value):
            given[name] = {str(number): as_object(part, name, read) for number, part in enumerate(value)}
        elif kind in ("object", "sites") or (name == "mask" and is_raster(value)):
            given[name] = as_object(value, name, read)
        else:
            given[name] = _with_path(in_order_of(value, fields.get(sites_field(method, given) or "")))
    return given


def as_object(value: Any, name: str, read: Reader) -> Any:
    if _is_vertices_and_faces(name, value):
        return {"vertices": value[0], "faces": value[1]}
    return to_object(_with_path(value), name, read)


def _holds_indices(value: Any) -> bool:
    """Rows of whole numbers, in any library's array or in lists."""
    if isinstance(value, list | tuple):
        return bool(value) and np.ndim(value[0]) == 1 and all(isinstance(i, int | np.integer) for i in value[0])
    return getattr(value, "ndim", 0) == 2 and "int" in str(getattr(value, "dtype", ""))


def _is_vertices_and_faces(name: str, value: Any) -> bool:
    """Two arrays of whole numbers in a list are two clouds, or a grid's two slices."""
    if not isinstance(value, list | tuple) or len(value) != 2 or name in ("grid", "patch"):
        return False
    return _holds_indices(value[1]) and (isinstance(value, tuple) or not _holds_indices(value[0]))


def _array_shape(value: Any) -> tuple[int, ...]:
    """That of any library's bare array, on the host or the GPU. It is empty for anything else."""
    if hasattr(value, "__dlpack__"):
        return () if converter_for(value) else tuple(getattr(value, "shape", ()))
    return tuple(getattr(value, "__cuda_array_interface__", {}).get("shape", ()))


def _is_meshgrid(value: Any) -> bool:
    is_few = isinstance(value, list | tuple) and len(value) in (2, 3)
    return is_few and all(len(shape) > 1 and shape[1:] != (3,) for shape in map(_array_shape, value))


def _names_field(name: str, value: Any) -> bool:
    """`zones` may name a field, in a word that is no file's."""
    return name == "zones" and isinstance(value, str) and not set(value) & set("./") and not os.path.exists(value)


def _with_path(value: Any) -> Any:
    names_file = isinstance(value, str) and (not HANDLE.fullmatch(value) or os.path.exists(value))
    is_path = names_file or (isinstance(value, os.PathLike) and not isinstance(value, File))
    return Path(value).expanduser().absolute() if is_path else value


def _lists_objects(name: str, value: Any) -> bool:
    """Several objects, to be joined. Where a grid could be meant, a list of arrays is one of its slices."""
    if not isinstance(value, list | tuple) or not value or _is_vertices_and_faces(name, value):
        return False
    if rank := len(_array_shape(value[0])):
        if rank == 2 and len(value) > 2 and _is_vertices_and_faces(name, list(value[:2])):
            raise InvalidArgument(f"{name}: give (vertices, faces) alone, or a dict that names each array", name)
        return rank == 2 and name in ("objects", "cloud", "target", "before", "after")
    is_foreign = bool(converter_for(value[0])) or _is_vertices_and_faces(name, value[0])
    return is_foreign or isinstance(value[0], str | os.PathLike | Mapping | Result)


def files_in(value: Any) -> Iterator[Path]:
    """The files and folders that a call's fields name, and those from which the results among them were made."""
    if isinstance(value, os.PathLike):
        yield Path(value).absolute()
    elif isinstance(value, Result):
        yield from value._origin.files
    elif isinstance(value, Mapping):
        for inner in value.values():
            yield from files_in(inner)


def files_behind(method: str, fields: Mapping[str, Any]) -> Iterator[Path]:
    """Those from which other libraries' objects among a call's fields were opened."""
    for name in DATA_FIELDS.get(method, ()):
        value = fields.get(name)
        parts = value if isinstance(value, list | tuple) and value and converter_for(value[0]) else [value]
        yield from (Path(file).absolute() for file in map(source_file, parts) if file)


class _Copy:
    """Stands for the checksum of an array that cannot change, which is taken only if it is ever compared."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __int__(self) -> int:
        return zlib.crc32(np.asarray(gpu_array_of(self._array) or self._array).data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int | _Copy) and int(self) == int(other)


def fingerprint(
    value: Any, copies: Mapping[tuple[int, int], NDArray[np.uint8]] | None = None, copier: Copier | None = None
) -> object:
    """Something that differs once an input has changed.

    `copies` are of arrays on the host, by their address and size. `copier` makes those on the GPU.
    """
    if isinstance(value, os.PathLike):
        return [(facts.st_ino, facts.st_size, facts.st_mtime_ns) for facts in map(Path.stat, files_at(Path(value)))]
    value = dict(value) if isinstance(value, Result) else simplify(value, "at")
    if isinstance(value, Mapping):
        return {name: fingerprint(inner, copies, copier) for name, inner in value.items() if name != "meta"}
    if isinstance(value, GpuArray):
        return value.shape, value.dtype, _Copy(copier.add(value) if copier else value.copy())
    if not isinstance(value, np.ndarray):
        return None if isinstance(value, Files) else repr(value)  # a file in memory is the package's own
    copy = copies.get((value.ctypes.data, value.nbytes)) if copies else None
    return value.shape, value.dtype, zlib.crc32(value.data) if copy is None else _Copy(copy)


def to_message(fields: Mapping[str, Any]) -> Message:
    message = Message()
    message.plain = _split(fields, "", message)
    return message


def _split(values: Mapping[str, Any], prefix: str, message: Message) -> dict[str, Any]:
    """Moves arrays and files to the message, and returns the JSON that remains."""
    plain = {}
    for name, given in values.items():
        path = f"{prefix}{name}"
        value = simplify(given, path)
        if type(value) in SCALAR_TYPES:
            plain[name] = value
        elif isinstance(value, np.ndarray | GpuArray):
            message.arrays[path] = value
        elif isinstance(value, Files):
            message.files[path] = value
        else:
            plain[name] = _split(value, f"{path}.", message) if isinstance(value, Mapping) else value
    return plain


def simplify(value: Any, path: str) -> Any:
    """One value as JSON, a mapping, an array of a type that the daemon has, or Files."""
    if type(value) in PLAIN_TYPES or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is np.ndarray:
        return _from_array(value, path)
    if (isinstance(value, GpuArray) or library_of(value.__class__)) and (on_gpu := gpu_array_of(value)):
        return _from_gpu_array(on_gpu, path)
    if isinstance(value, np.datetime64):
        return str(value.astype("M8[s]"))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return np.array(value)  # JSON has no such number
    if isinstance(value, str | int | float | Files) or (isinstance(value, Mapping) and not converter_for(value)):
        return value
    if isinstance(value, list | tuple | range | set):
        return _from_list(list(value), path)
    if isinstance(value, File):
        return {"file": _read_files(value.path, path), **value.options}
    if isinstance(value, os.PathLike):
        return _read_files(Path(value), path)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Result):
        return value._as_input()
    if isinstance(value, Job):
        return value.id
    value = without_labels(value, path)
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if not isinstance(value, np.ndarray) and (on_gpu := gpu_array_of(value)):
        return _from_gpu_array(on_gpu, path)
    if hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
        return _from_array(np.asanyarray(value) if hasattr(value, "__array__") else np.from_dlpack(value), path)
    advice = "give an array, a dict, a path, or a whole mesh, cloud, table or raster of a known library"
    raise InvalidArgument(f"{path}: a {type(value).__name__} cannot be sent; {advice}", path)


def _from_list(items: list[Any], path: str) -> Any:
    if "meta" in path.split(".")[1:2]:
        return items
    if items and isinstance(items[0], str):  # NumPy would pad each to the longest
        return _to_json(items, path)
    if items and hasattr(items[0], "to_frame"):
        raise InvalidArgument(f"{path}: these Series would be rows, not columns; give a DataFrame of them", path)
    if items and type(items[0]) is not np.ndarray and hasattr(items[0], "__array__") and np.ndim(items[0]):
        items = [simplify(item, path) for item in items]  # NumPy would drop their masks and labels
    elif items and not isinstance(items[0], int | float | list):
        without_labels(items[0], path)
    try:
        array = np.array(items)
    except ValueError:  # ragged; the daemon says where
        array = np.array(None)
    return _from_array(array, path) if array.size and array.dtype.kind in "biuf" else _to_json(items, path)


def _to_json(value: Any, path: str) -> Any:
    """Names, or numbers with None among them."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _to_json(item, path) for item in value]
    if value is not None and not isinstance(value, str | int | float):
        raise InvalidArgument(f"{path}: holds a {type(value).__name__}, not numbers or names", path)
    return None if isinstance(value, float) and math.isnan(value) else value


def _from_array(array: NDArray[Any], path: str) -> Any:
    kind = array.dtype.kind
    if kind in "UTO":
        return _to_json(array, path)
    if kind == "M":
        return (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if kind not in "biuf":
        raise InvalidArgument(f"{path}: an array of {array.dtype} cannot be sent; give real numbers", path)
    if type(array) is not np.ndarray and np.ma.is_masked(array):  # nodata
        array = np.ma.filled(array.astype(np.promote_types(array.dtype, "f4")), np.nan)
    dtype = array.dtype.newbyteorder("<")
    if dtype not in DTYPE_NAMES:  # half, extended or u64
        fits_i64 = kind == "u" and array.max(initial=0) < 2**63
        dtype = np.dtype("<i8" if fits_i64 else "<f4" if dtype.itemsize == 2 else "<f8")
    return np.asarray(array, dtype, order="C")


def _from_gpu_array(array: GpuArray, path: str) -> GpuArray:
    if array.dtype in DTYPE_NAMES and not array.strides:
        return array
    fitting = array.copy() if array.dtype in DTYPE_NAMES else array.beside(_from_array(np.asarray(array), path))
    return gpu_array_of(fitting) or array


def _read_files(place: Path, path: str) -> Files:
    """A file with its sidecars, or the model in a COLMAP folder."""
    if not place.is_dir():
        return Files({file.name: _map_file(file) for file in (place, *_sidecars(place))})
    model = files_at(place)
    if not model:
        raise InvalidArgument(f"{path}: the folder {place} holds no COLMAP model. A model is often in sparse/0", path)
    folder = place.resolve().parts[1:]  # the daemon names the model after it, and "0" alone says little
    prefix = "/".join(folder[-2:] if "".join(folder[-1:]).isdigit() else folder[-1:])
    prefix = f"{prefix}/" if 0 < len(prefix.encode(errors="replace")) <= LONGEST_FOLDER_NAME else ""
    return Files({prefix + file.name: _map_file(file) for file in model})


def _sidecars(place: Path) -> Iterator[Path]:
    """A raster's world file, its .prj and its .aux.xml."""
    raster = place.with_suffix("") if place.suffix.lower() == ".gz" else place
    if raster.suffix.lower() in WORLD_FILES:
        for extensions in (WORLD_FILES[raster.suffix.lower()], ["prj"], [f"{raster.suffix[1:]}.aux.xml"]):
            files = (raster.with_suffix(f".{case}") for name in extensions for case in (name, name.upper()))
            yield from itertools.islice(filter(Path.is_file, files), 1)


def _map_file(place: Path) -> Piece:
    with place.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:  # empty, or a pipe
            return file.read()
        mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.path = place
    return memoryview(mapped)

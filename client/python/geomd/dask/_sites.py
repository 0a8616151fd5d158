"""Partitioned points or the blocks of a grid, against a target that every daemon holds whole."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidArgument, warn_caller
from .._objects import is_raster, without_labels
from ._blocks import BlockCall, Shared, object_of
from ._lattice import Lattice, frame_of

SITE_METHODS = (
    *("project_points", "neighbors", "m3c2", "cloud_to_volume", "winding_number", "thickness"),
    *("cast_rays", "resample", "sky_view", "sunlight"),
)
SITE_MEMBERS = ("points", "normals", "tilt", "azimuth", "values")
BLOCK_SITES = 1 << 24
ALL_BURIED = "only sites that lie below the ground"  # the sky methods refuse such a call


def map_sites(method: str, /, *, at: Any, chunks: Any = None, **fields: Any) -> dict[str, Any]:
    """Runs a query such as `project_points` or `cast_rays` at many sites.

    `at` is a Dask array of points, a dict with one as `points` (and `normals`), or a grid: a dict with `shape`,
    `origin` and `spacing`. `chunks` cuts the sites anew. `mask`, and `directions` of one row for each site, are cut as
    the sites are. Every other object, such as the target, is put once on each daemon. Returns a lazy Dask array for
    each output, by name. One site is computed at once, to check the call.
    """
    if method not in SITE_METHODS:
        raise InvalidArgument(f"map_sites runs {', '.join(SITE_METHODS)}, not {method}")
    at = object_of(at, "at")
    at = at if isinstance(at, Mapping) else {"points": at}
    arrays = {name: at[name] for name in SITE_MEMBERS if at.get(name) is not None}
    if (isinstance(mask := fields.get("mask"), list | tuple) or hasattr(mask, "ndim")) and not is_raster(
        mask
    ):  # a raster goes whole to each block
        arrays["mask"] = fields.pop("mask")
    if np.ndim(fields.get("directions", ())) > 1:
        arrays["directions"] = fields.pop("directions")
    arrays = {name: da.asarray(without_labels(array, name)) for name, array in arrays.items()}
    lattice = _lattice_of(at, arrays)
    rank = lattice.rank if lattice else 1
    site_chunks = _site_chunks(lattice, arrays, chunks)
    arrays = {name: _cut_like_sites(name, array, site_chunks) for name, array in arrays.items()}

    call = BlockCall(method, fields)
    shared = call.take_shared()
    task = _SitesTask(call, lattice, frame_of(at), list(arrays), max(map(len, site_chunks)) > 1)
    one_site = [np.ones((1,) * rank + array.shape[rank:], array.dtype) for array in arrays.values()]
    if arrays.keys() & {"points", "values"}:
        first = list(arrays).index("points" if "points" in arrays else "values")
        kind = one_site[first].dtype if one_site[first].dtype.kind == "f" else float
        one_site[first] = np.full(one_site[first].shape, np.nan, kind)  # a real place might be refused
    call.rehearse(task.fields_for([np.arange(1)] * rank, one_site), shared, rank)

    axes = "kji"[:rank]
    cells = [da.arange(sum(sizes), chunks=(sizes,)) for sizes in site_chunks] if lattice else []
    indexed = [item for pair in zip(cells, axes) for item in pair]
    for name, array in arrays.items():
        indexed += [array, (*axes, *(f"{name} {axis}" for axis in range(rank, array.ndim)))]
    meta = np.empty((0,) * rank, call.record)
    records = da.blockwise(
        task.run, axes, *indexed, concatenate=True, align_arrays=False, meta=meta, token=method, shared=shared
    )
    return call.unpack(records)


def _lattice_of(at: Mapping[str, Any], arrays: Mapping[str, Any]) -> Lattice | None:
    """None for points."""
    if "points" in arrays and arrays["points"].ndim == 2:
        return None
    if "points" in arrays or not ("shape" in at or "values" in arrays):
        raise InvalidArgument("at: must be an array of points, [N, 2 or 3], or a grid with a `shape`", "at")
    return Lattice(at, at["shape"] if "shape" in at else arrays["values"].shape)


def _site_chunks(lattice: Lattice | None, arrays: Mapping[str, Any], chunks: Any) -> tuple[tuple[int, ...], ...]:
    shape = lattice.shape if lattice else arrays["points"].shape[:1]
    leading = arrays.get("values" if lattice else "points")
    if chunks is None and leading is not None:
        return tuple(leading.chunks[: len(shape)])
    return tuple(da.core.normalize_chunks(chunks or "auto", shape, limit=BLOCK_SITES, dtype="u1"))


def _cut_like_sites(name: str, array: Any, site_chunks: tuple[tuple[int, ...], ...]) -> Any:
    rank = len(site_chunks)
    shape = tuple(map(sum, site_chunks))
    if not np.array_equal(array.shape[:rank], shape, equal_nan=True):
        raise InvalidArgument(f"{name}: has the shape {array.shape}, but the sites have {shape}", name)
    return array if array.chunks[:rank] == site_chunks else array.rechunk(dict(enumerate(site_chunks)))


class _SitesTask:
    """`has_others` says that there are several blocks, so that one is not all the sites."""

    def __init__(
        self, call: BlockCall, lattice: Lattice | None, frame: dict[str, Any], names: list[str], has_others: bool
    ) -> None:
        self._call, self._lattice, self._frame, self._names = call, lattice, frame, names
        self._has_others = has_others

    def fields_for(self, cells: list[NDArray[Any]], blocks: list[NDArray[Any]]) -> dict[str, Any]:
        """`cells` has the indices of a grid's block along each axis."""
        fields: dict[str, Any] = dict(zip(self._names, blocks))
        at = {name: fields.pop(name) for name in SITE_MEMBERS if name in fields} | self._frame
        if self._lattice:
            at |= self._lattice.block([along[0] if len(along) else 0 for along in cells], list(map(len, cells)))
        if "directions" in fields:
            fields["directions"] = fields["directions"].reshape(-1, fields["directions"].shape[-1])
        return fields | {"at": at}

    def run(self, *given: NDArray[Any], shared: Mapping[str, Shared]) -> NDArray[Any]:
        rank = self._lattice.rank if self._lattice else 0
        cells, blocks = list(given[:rank]), list(given[rank:])
        fields, shape = self.fields_for(cells, blocks), list(map(len, cells or blocks[:1]))
        try:
            outputs = self._call.outputs(fields, shared)
        except InvalidArgument as error:
            if not self._has_others or error.field != "at" or ALL_BURIED not in error.message:
                raise
            warn_caller(f"A block has no answers. {error.message}")
            outputs = self._call.outputs(fields | {"mask": np.zeros(shape, bool)}, shared)
        return self._call.pack(outputs, shape)

"""A chunked raster or volume, block by block, each with a halo as wide as the method reaches."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize
from numpy.typing import NDArray

from .._errors import InvalidArgument
from .._objects import without_labels
from ._blocks import BlockCall, Shared, object_of
from ._earth import cells_per_distance, place_of
from ._lattice import Lattice, frame_of

SKY_METHODS = ("sky_view", "sunlight")
FIXED_HALOS = {"gradient": 1, "curvature": 2, "negate": 0}
GAUSSIAN_REACH = 4  # sigmas
SKY_HALO_SLACK = 2  # cells: a ray reads the neighbours of a crossing, and a slope two on each side of a site
CROWN_REACH = 64  # cells: the farthest that a crown is followed to the wall that it overhangs
SKY_LAYERS = ("canopy", "canopy_base")


def map_grid(method: str, grid: Any, /, **fields: Any) -> dict[str, Any]:
    """Runs `sky_view`, `sunlight`, `convolve`, `gradient`, `curvature` or `negate` over a chunked grid.

    `grid` is a Dask array, an xarray DataArray, or a dict with an array as `values` and the grid's attributes. The sky
    methods need `max_distance`, which sets the halo; their `canopy`, `canopy_base` and `mask` lie on the scene's cells.
    Returns a lazy Dask array for each output, by name. One cell is computed at once, to check the call.
    """
    grid = object_of(grid, "grid")
    grid = grid if isinstance(grid, Mapping) else {"values": grid}
    values = _array_of(grid, fields.pop("field", None) or "values")
    lattice = Lattice(grid, grid.get("shape", values.shape))
    if values.shape[: lattice.rank] != lattice.shape:
        raise InvalidArgument(f"the grid has the shape {lattice.shape}, but its values have {values.shape}", "shape")
    layers = {"values": values}
    if method in SKY_METHODS:
        fields = _sky_fields(method, lattice, fields)
    halo = _halo(method, lattice, fields)
    if method in SKY_METHODS:
        layers |= _take_layers(fields, lattice)

    # An axis that the halo spans stays whole, and the daemon sees both of its ends.
    chunks = [
        (size,) if depth >= size else ensure_minimum_chunksize(depth, own)
        for size, depth, own in zip(lattice.shape, halo, values.chunks)
    ]
    depths = [depth if len(sizes) > 1 else 0 for depth, sizes in zip(halo, chunks)]
    wraps = fields.get("border") == "wrap"
    call = BlockCall(method, fields)
    shared = call.take_shared()
    task = _GridTask(call, lattice, list(layers), chunks, depths, wraps)
    one_cell = [np.zeros((1,) * lattice.rank + layer.shape[lattice.rank :], layer.dtype) for layer in layers.values()]
    corner = (0,) * lattice.rank
    call.rehearse(task.fields_for(one_cell, corner, (slice(0, 1),) * lattice.rank), shared, lattice.rank)

    records = da.map_overlap(
        task.run,
        *(layer.rechunk((*chunks, *layer.shape[lattice.rank :])) for layer in layers.values()),
        depth=dict(enumerate(depths)),
        boundary="periodic" if wraps else "none",  # at the true edges, the daemon applies `border`
        trim=False,
        align_arrays=False,
        chunks=tuple(chunks),
        drop_axis=list(range(lattice.rank, values.ndim)),
        meta=np.empty(corner, call.record),
        token=method,
        shared=shared,
    )
    return call.unpack(records)


def _array_of(grid: Mapping[str, Any], name: str) -> Any:
    if not hasattr(grid.get(name), "shape"):
        raise InvalidArgument(f"the grid must be an array, or a dict with an array as `{name}`", "grid")
    return da.asarray(without_labels(grid[name], name))


def _take_layers(fields: dict[str, Any], lattice: Lattice) -> dict[str, Any]:
    """The fields that are cut into blocks as the scene is."""
    layers = {name: given for name in (*SKY_LAYERS, "mask") if (given := fields.pop(name, None)) is not None}
    for name, given in layers.items():
        layers[name] = layer = object_of(given, name)
        if isinstance(layer, Mapping):
            layers[name] = _array_of(layer, "values")
            if "origin" in layer and not lattice.has_cells_of(Lattice(layer, layers[name].shape)):
                raise InvalidArgument(f"{name}: must lie on the scene's cells, in the same order", name)
            if frame_of(layer).get("units") not in (None, lattice.attributes.get("units")):
                raise InvalidArgument(f"{name}: must have the scene's `units`", name)
        if np.shape(layers[name]) != lattice.shape:
            raise InvalidArgument(f"{name}: must be an array of the scene's shape, {lattice.shape}", name)
    return {name: da.asarray(layer) for name, layer in layers.items()}


def _sky_fields(method: str, lattice: Lattice, fields: dict[str, Any]) -> dict[str, Any]:
    if lattice.rank != 2:
        raise InvalidArgument("scene: must be a 2D raster of heights", "scene")
    if fields.get("at") is not None:
        raise InvalidArgument("at: here the sites are the scene's cells; for others, use map_sites", "at")
    if not 0 < (fields.get("max_distance") or 0) < np.inf:
        raise InvalidArgument(
            "max_distance: must be above 0, since a block sees only that far past its edge", "max_distance"
        )
    if "hit_index" in (fields.get("outputs") or ()):
        raise InvalidArgument("outputs: `hit_index` would count the cells of a block, not of the scene", "outputs")
    given = {name: value for name, value in fields.items() if value is not None}
    return place_of(lattice) | given if method == "sunlight" else given


def _halo(method: str, lattice: Lattice, fields: Mapping[str, Any]) -> list[int]:
    """How many cells past a block's edge matter to it, along each axis."""
    if method in SKY_METHODS:
        bounces = any(name in (fields.get("outputs") or ()) for name in ("irradiation", "reflected"))
        legs = 2 if bounces and fields.get("albedo") != 0 else 1  # to a surface, and from there to what shades it
        reach = legs * fields["max_distance"] + fields.get("lift", 0) * (fields.get("orientation") == "surface")
        slack = legs * SKY_HALO_SLACK + CROWN_REACH * ("canopy" in fields and "canopy_base" not in fields)
        cells = np.minimum(np.ceil(reach * cells_per_distance(lattice)) + slack, lattice.shape)
    elif method == "convolve" and fields.get("kernel") is not None:
        if np.ndim(fields["kernel"]) != lattice.rank:
            raise InvalidArgument(f"kernel: must be an array of {lattice.rank} axes, as the grid has", "kernel")
        cells = np.array(np.shape(fields["kernel"])) // 2
    elif method == "convolve":
        cells = np.ceil(GAUSSIAN_REACH * np.nan_to_num(np.asarray(fields.get("sigma"), "f8")))
    elif method in FIXED_HALOS:
        cells = np.array(FIXED_HALOS[method])
    else:
        known = ", ".join([*SKY_METHODS, "convolve", *FIXED_HALOS])
        raise InvalidArgument(f"map_grid runs {known}, not {method}; for a query at sites, use map_sites")
    return [max(int(count), 0) for count in np.resize(cells, lattice.rank)]


class _GridTask:
    def __init__(
        self, call: BlockCall, lattice: Lattice, layers: list[str], chunks: list[Any], depths: list[int], wraps: bool
    ) -> None:
        self._call, self._lattice, self._layers, self._depths, self._wraps = call, lattice, layers, depths, wraps
        self._edges = [np.cumsum([0, *sizes]) for sizes in chunks]

    def fields_for(self, blocks: list[NDArray[Any]], start: Any, core: tuple[slice, ...]) -> dict[str, Any]:
        """`start` is the first cell of the blocks, halo included; `core` is the rest of them."""
        layers = dict(zip(self._layers, blocks))
        place = self._lattice.block(start, layers["values"].shape[: self._lattice.rank])
        grid = place | {"values": layers["values"]}
        if self._call.method not in SKY_METHODS:
            return {"grid": grid}
        return {
            "scene": grid,
            "at": self._lattice.block(np.add(start, [part.start for part in core]), layers["values"][core].shape[:2]),
            **{name: place | {"values": layers[name]} for name in SKY_LAYERS if name in layers},
            "mask": layers["mask"][core] if "mask" in layers else None,
        }

    def run(self, *blocks: NDArray[Any], block_id: tuple[int, ...], shared: Mapping[str, Shared]) -> NDArray[Any]:
        first, stop = np.transpose([edges[index : index + 2] for edges, index in zip(self._edges, block_id)])
        before = np.array(self._depths) * (self._wraps | (first > 0))
        core = tuple(slice(low, low + size) for low, size in zip(before, stop - first))
        outputs = self._call.outputs(self.fields_for(list(blocks), first - before, core), shared)
        if self._call.method not in SKY_METHODS:  # those are asked only at the core
            outputs = {name: array[core] for name, array in outputs.items()}
        return self._call.pack(outputs, stop - first)

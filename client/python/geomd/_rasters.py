"""xarray's and rasterio's grids, by the rules of the GeoTIFF reader. Dask arrays among them stay lazy."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InvalidArgument

AXIS_NAMES = {
    "x": {"x", "lon", "long", "longitude", "easting", "projection_x_coordinate"},
    "y": {"y", "lat", "latitude", "northing", "projection_y_coordinate"},
    "z": {"z"},
}
CHANNEL_NAME = re.compile(r"bands?|time|period|rgba?|(.*_)?channels?", re.IGNORECASE)
UNIT_NAMES = {
    "m": "met(re|er)s?",
    "km": "kilomet(re|er)s?",
    "dm": "decimet(re|er)s?",
    "cm": "centimet(re|er)s?",
    "mm": "millimet(re|er)s?",
    "um": "µm|micromet(re|er)s?|microns?",
    "nm": "nanomet(re|er)s?",
    "angstrom": "angstroms",
    "in": "inch(es)?",
    "ft": "foot|feet",
    "us-ft": "us[ _]survey[ _](foot|feet)|ftus",
    "yd": "yards?",
}
WKT_CODE = re.compile(r'(?:AUTHORITY|ID)\["EPSG",\s*"?(\d+)"?\]\]\s*$')
EVEN_SHARE = 0.01  # of a cell, by which coordinates may have been rounded
NO_GEOTRANSFORM = (0, 1, 0, 0, 0, 1)  # GDAL's, for a file that has no place


def crs_text(crs: Any) -> str | None:
    """Its EPSG code if it has one, as a file's reader gives it."""
    if not crs:
        return None
    text = crs.to_wkt() if hasattr(crs, "to_wkt") else str(crs)
    return f"EPSG:{code[1]}" if (code := WKT_CODE.search(text)) else text


def length_unit(name: object) -> str | None:
    text = str(name).strip().lower()
    return next((unit for unit, names in UNIT_NAMES.items() if re.fullmatch(f"{unit}|{names}", text)), None)


def placed(origin: ArrayLike, steps: NDArray[Any]) -> dict[str, Any]:
    """A grid's attributes. The columns of `steps` are one cell along its x, y and perhaps z, in the world."""
    rank, axes = len(steps), np.eye(3)
    if np.array_equal(steps, np.diag(np.diag(steps))):
        return {"origin": np.asarray(origin).tolist(), "spacing": np.diag(steps).tolist()}
    spacing = np.linalg.norm(steps, axis=0)
    axes[:rank, :rank] = steps / spacing
    return {"origin": np.asarray(origin).tolist(), "spacing": spacing.tolist(), "axes": axes.tolist()}


def _placed_as_gdal(geotransform: tuple[float, ...]) -> dict[str, Any]:
    corner, steps = np.array(geotransform[::3]), np.reshape(geotransform, (2, 3))[:, 1:]
    return placed(corner + steps.sum(1) / 2, steps)


def _decoded(stored: Any, missing: Any, is_color: bool, scale: ArrayLike = 1, offset: ArrayLike = 0) -> Any:
    """Floats with NaN, if any cell is missing or scaled. A colour is missing only if all its channels are."""
    if missing is not None and is_color:
        missing = missing.all(-1, keepdims=True)
    if isinstance(missing, np.ndarray) and not missing.any():
        missing = None
    is_scaled = np.any(np.not_equal(scale, 1)) or np.any(offset)
    if missing is None and not is_scaled:
        return stored
    is_narrow = (stored.dtype.itemsize <= 2 or stored.dtype == "f4") and np.all(np.abs(offset) <= 1e5 * np.abs(scale))
    values = (stored.astype("f8") * scale + offset if is_scaled else stored).astype("f4" if is_narrow else "f8")
    return values if missing is None else np.where(missing, values.dtype.type("nan"), values)


def _with_frame(grid: dict[str, Any], crs: str | None, plan_unit: str | None, height_unit: str | None) -> Any:
    units = height_unit if crs else plan_unit
    if height_unit and not units:
        grid.setdefault("meta", {})["height_units"] = height_unit
    return grid | {name: value for name, value in (("kind", "grid"), ("crs", crs), ("units", units)) if value}


def from_rasterio(dataset: Any, path: str) -> Any:
    if dataset.closed or not dataset.count:
        raise InvalidArgument(f"{path}: this dataset is closed, or has no bands; give an open one, or its path", path)
    flags = {flag.name for band in dataset.mask_flag_enums for flag in band}
    has_alpha_mask = "alpha" in flags and dataset.count == 2 and np.dtype(dataset.dtypes[0]).itemsize > 1
    bands = [1] if has_alpha_mask else list(dataset.indexes)
    is_masked = has_alpha_mask or not flags & {"all_valid", "alpha"}
    values = _decoded(
        np.moveaxis(dataset.read(bands), 0, -1),
        np.moveaxis(dataset.read_masks(bands), 0, -1) == 0 if is_masked else None,
        [color.name for color in dataset.colorinterp[:3]] == ["red", "green", "blue"],
        np.array(dataset.scales[: len(bands)]),
        np.array(dataset.offsets[: len(bands)]),
    )
    geotransform = tuple(dataset.transform.to_gdal())
    grid = {"values": values if len(bands) > 1 else values[..., 0], "shape": list(dataset.shape)}
    grid |= _placed_as_gdal(geotransform) | (
        {"meta": {"has_spacing": False}} if geotransform == NO_GEOTRANSFORM else {}
    )
    return _with_frame(grid, crs_text(dataset.crs), None, length_unit(dataset.units[0]))


def spatial_dimensions(data: Any) -> dict[str, Any]:
    """An xarray object's dimensions along x, y and z, as far as it has them."""
    found = {}
    for dimension in data.dims:
        attributes = data[dimension].attrs
        names = {str(name).lower() for name in (dimension, attributes.get("axis"), attributes.get("standard_name"))}
        for axis, known in AXIS_NAMES.items():
            if names & known and (axis != "z" or data.sizes[dimension] > 1):
                found[axis] = dimension
    return {axis: found[axis] for axis in AXIS_NAMES if axis in found}


def _grid_mapping(data: Any, array: Any, path: str) -> Mapping[str, Any]:
    """The attributes of the variable in which CF and rioxarray keep the crs."""
    named = array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping")
    variables = getattr(data, "variables", data.coords)
    for name in (named, "spatial_ref", "crs"):
        if name in variables:
            return dict(variables[name].attrs)
    if named:
        raise InvalidArgument(
            f"{path}: its crs is in the variable `{named}`, which did not come with it; open the file with "
            'decode_coords="all", or give the whole Dataset',
            path,
        )
    return {}


def _crs_of(data: Any, array: Any, mapping: Mapping[str, Any], x: Any, path: str) -> str | None:
    stated = (mapping.get("crs_wkt"), mapping.get("spatial_ref"), array.attrs.get("crs"), data.attrs.get("crs"))
    if crs := next(filter(None, stated), None):
        return crs_text(crs)
    if mapping.get("grid_mapping_name", "latitude_longitude") != "latitude_longitude":
        raise InvalidArgument(f"{path}: its grid mapping has no `crs_wkt`; add one with `.rio.write_crs(…)`", path)
    in_degrees = str(x.name).lower().startswith("lon") or str(x.attrs.get("units")).startswith("degree")
    return "EPSG:4326" if in_degrees and x.name in data.coords else None


def _even_steps(coordinate: Any, stated: Mapping[Any, float], path: str) -> tuple[float, dict[Any, float]]:
    """Its first value, and how it changes from cell to cell along each of its dimensions."""
    given = coordinate.values
    if given.dtype.kind not in "iuf" or not given.size:
        raise InvalidArgument(f"{path}: its coordinate `{coordinate.name}` must hold numbers", path)
    values = given.astype("f8")
    rounding = 4 * float(np.spacing(np.abs(given).max()))
    first, steps, errors = values.flat[0], {}, values - values.flat[0]
    for axis, (dimension, size) in enumerate(coordinate.sizes.items()):
        span = values.take([-1], axis).flat[0] - first
        is_as_stated = dimension in stated and abs(stated[dimension] * (size - 1) - span) <= rounding
        if size == 1 and not is_as_stated:
            raise InvalidArgument(f"{path}: has one cell along `{dimension}`, whose size cannot be told", path)
        steps[dimension] = stated[dimension] if is_as_stated else span / (size - 1)
        errors -= steps[dimension] * np.indices(values.shape, sparse=True)[axis]
    if not np.abs(errors).max() <= rounding + EVEN_SHARE * max(map(abs, steps.values())):
        raise InvalidArgument(
            f"{path}: its coordinate `{coordinate.name}` is not evenly spaced; `interp` it onto an even grid", path
        )
    return first, steps


def _place_of(data: Any, dimensions: Mapping[str, Any], mapping: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Coordinates go first, since GDAL's GeoTransform is left as it was when an array is cut or sorted."""
    geotransform = tuple(map(float, str(mapping.get("GeoTransform", "")).split()))
    place = {"meta": {"has_spacing": False}} if geotransform == NO_GEOTRANSFORM else {}
    names = [f"{axis}c" for axis in dimensions]  # those of a turned grid
    names = names if all(name in data.coords for name in names) else list(dimensions.values())
    if all(name in data.coords for name in names):
        stated = [dict(zip(dimensions.values(), row)) for row in (geotransform[1:3], geotransform[4:6], ())]
        origin, rows = zip(*(_even_steps(data[name], row, path) for name, row in zip(names, stated)), strict=True)
        return place | placed(origin, np.array([[row.get(along, 0) for along in dimensions.values()] for row in rows]))
    if stray := [name for name, values in data.coords.items() if set(values.dims) & set(dimensions.values())]:
        raise InvalidArgument(f"{path}: has the coordinates {stray}, but needs one along each of {names}", path)
    if len(geotransform) == 6 and len(dimensions) == 2:
        return place | _placed_as_gdal(geotransform)
    return {"meta": {"has_spacing": False}}


def _values_of(array: Any, dimensions: dict[str, Any], path: str) -> Any:
    others = [name for name in array.dims if name not in dimensions.values()]
    array = array.squeeze([name for name in others if array.sizes[name] == 1])
    others = [name for name in others if name in array.dims]
    if len(others) > 1 or (others and not CHANNEL_NAME.fullmatch(str(others[0]))):
        raise InvalidArgument(
            f"{path}: has the further dimensions {others}; choose one entry with `isel`, or rename it to `z` for a "
            "volume, or to `band` for channels",
            path,
        )
    stored, attributes, missing = array.transpose(*reversed(dimensions.values()), ...).data, array.attrs, None
    for name in ("_FillValue", "missing_value", "nodata", "nodatavals"):
        for nodata in np.ravel(np.asarray(attributes.get(name, ()), "f8")):
            if abs(nodata) > 1e30:  # which headers print with few digits
                found = abs(stored.astype("f8") / nodata - 1) < 1e-5 if np.isfinite(nodata) else stored == nodata
            else:
                found = stored == (np.float32(nodata) if stored.dtype == "f4" else nodata)
            missing = found if missing is None else missing | found
    if stored.dtype.kind == "i" and attributes.get("_Unsigned") == "true":  # netCDF 3 has only signed types
        stored = stored.astype(f"u{stored.dtype.itemsize}")
    is_color = bool(others) and stored.dtype == "u1" and stored.shape[-1] in (3, 4)
    scale = attributes.get("scales", attributes.get("scale_factor", 1)) if others else attributes.get("scale_factor", 1)
    offset = attributes.get("offsets", attributes.get("add_offset", 0)) if others else attributes.get("add_offset", 0)
    return _decoded(stored, missing, is_color, np.asarray(scale), np.asarray(offset))


def from_xarray(data: Any, path: str) -> Any:
    """A DataArray, or a Dataset, whose variables on the grid become its fields."""
    dimensions, is_dataset = spatial_dimensions(data), hasattr(data, "data_vars")
    if not is_dataset and not data.coords and data.dims == tuple(f"dim_{axis}" for axis in range(data.ndim)):
        return data.data
    arrays = [
        array
        for array in (data.data_vars.values() if is_dataset else [data])
        if set(dimensions.values()) <= set(array.dims)
    ]
    if not arrays or not dimensions.keys() >= {"x", "y"}:
        raise InvalidArgument(
            f"{path}: has the dimensions {list(data.dims)}, but a grid needs x and y, or lon and lat; `rename` them, "
            "or give points as `.to_dataframe()`",
            path,
        )
    first, x = arrays[0], data[dimensions["x"]]
    mapping = _grid_mapping(data, first, path)
    crs, plan_unit = _crs_of(data, first, mapping, x, path), length_unit(x.attrs.get("units"))
    heights = data[dimensions["z"]] if "z" in dimensions else first if len(arrays) == 1 else None
    height_unit = None if heights is None else length_unit(heights.attrs.get("units"))
    if plan_unit == "km" if crs else len({plan_unit, height_unit} - {None}) > 1:
        other = "its crs" if crs else f"`{getattr(heights, 'name', None) or 'values'}`, {height_unit}"
        raise InvalidArgument(f"{path}: `{x.name}` is in {plan_unit}; convert it to the unit of {other}", path)
    grid = {(array.name if len(arrays) > 1 else "values"): _values_of(array, dimensions, path) for array in arrays}
    grid |= {"shape": [data.sizes[name] for name in reversed(dimensions.values())]}
    grid |= {name: first.attrs[name] for name in ("space", "up") if first.attrs.get(name) in ("RAS", "LPS", "y", "z")}
    return _with_frame(grid | _place_of(data, dimensions, mapping, path), crs, plan_unit, height_unit)

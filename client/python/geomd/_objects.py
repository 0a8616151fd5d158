"""Other libraries' objects as geomd's. They are known by their classes' names, so that none of those is imported."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ._errors import InvalidArgument
from ._meshes import from_open3d, from_pyvista, from_pyvista_image, from_trimesh
from ._rasters import from_rasterio, from_xarray, spatial_dimensions
from ._tables import Reader, column_values, from_geopandas, from_laspy, from_pandas, from_shapely, sent_index

# By package and class. A subclass takes the entry of its nearest base.
CONVERTERS: dict[str, Callable[..., Any]] = {
    "geopandas.GeoDataFrame": from_geopandas,
    "geopandas.GeoSeries": from_geopandas,
    "laspy.LasData": from_laspy,
    "open3d.LineSet": from_open3d,
    "open3d.PointCloud": from_open3d,
    "open3d.TriangleMesh": from_open3d,
    "pandas.DataFrame": from_pandas,
    "pyvista.DataSet": from_pyvista,
    "pyvista.ImageData": from_pyvista_image,
    "pyvista.MultiBlock": from_pyvista,
    "rasterio.DatasetReaderBase": from_rasterio,
    "shapely.BaseGeometry": from_shapely,
    "trimesh.PointCloud": from_trimesh,
    "trimesh.Scene": from_trimesh,
    "trimesh.Trimesh": from_trimesh,
    "xarray.DataArray": from_xarray,
    "xarray.Dataset": from_xarray,
}

# What an array may carry that says what its numbers mean, and what to give in its place.
MEANINGS = {
    ("unit", "units"): "its unit; convert it, and give its plain numbers",
    ("columns", "column_names"): "the names of its columns; give a pandas DataFrame as the object, or `.to_numpy()`",
    ("coords",): "its coordinates; give it as the whole object, or give its `.values`",
    ("crs", "affine", "spacing", "GetSpacing"): 'its place; give {"values": …, "origin": …, "spacing": …}, or a file',
}


@functools.cache
def _class_names(kind: type) -> tuple[str, ...]:
    return tuple(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


@functools.cache
def _converter_of(kind: type) -> Callable[..., Any] | None:
    return next((CONVERTERS[name] for name in _class_names(kind) if name in CONVERTERS), None)


def converter_for(value: Any) -> Callable[..., Any] | None:
    return _converter_of(value.__class__)


def to_object(value: Any, path: str, read: Reader) -> Any:
    """Its members, or a file of it. A value that is no such object comes back as it is."""
    convert = converter_for(value)
    if convert in (from_pandas, from_geopandas):
        return convert(value, path, read)
    return convert(value, path) if convert else value


def is_raster(value: Any) -> bool:
    convert = converter_for(value)
    return convert in (from_rasterio, from_pyvista_image) or (convert is from_xarray and len(value.dims) > 1)


def without_labels(value: Any, path: str) -> Any:
    """Where only numbers are asked for. Refuses an array that would lose its meaning."""
    names = _class_names(value.__class__)
    if "pandas.Series" in names and not converter_for(value):
        if set(value.index[:4]) & set("xyzXYZ") and list(value.index) not in (list("xy"), list("xyz")):
            raise InvalidArgument(f"{path}: a Series must have its coordinates in the order x, y, z", path)
        return value.to_numpy() if value.dtype.kind == "M" else column_values(value)
    if "xarray.DataArray" in names and value.ndim <= 1:
        return value.values
    if names[0].startswith("open3d.Vector"):  # such as a cloud's `points`
        return np.asarray(value)
    for attributes, lost in MEANINGS.items():
        if any(getattr(value, name, None) is not None for name in attributes):
            raise InvalidArgument(f"{path}: a {type(value).__name__} would lose {lost}", path)
    return value


def in_order_of(value: Any, sites: Any) -> Any:
    """A Series that has the index of a frame of sites in another order is aligned with it, as pandas would."""
    if "pandas.Series" not in _class_names(value.__class__) or converter_for(sites) not in (
        from_pandas,
        from_geopandas,
    ):
        return value
    is_shuffled = sites.index.is_unique and len(value) == len(sites) and sites.index.isin(value.index).all()
    return value.reindex(sites.index) if is_shuffled else value


def source_file(value: Any) -> str | None:
    """The file that it was opened from, as far as it remembers."""
    convert = converter_for(value)
    if convert is from_xarray:
        arrays = (value, *getattr(value, "data_vars", {}).values())
        name = next(filter(None, (array.encoding.get("source") for array in arrays)), None)
    elif convert is from_trimesh:
        name = getattr(getattr(value, "source", None), "file_path", None)
    else:
        name = value.name if convert is from_rasterio else None
    return name if isinstance(name, str) and os.path.isfile(name) else None


def labels_of(value: Any) -> Any:
    """What lines a result up with its input again: a frame's index, or a name and coordinates for each of x, y, z."""
    convert = converter_for(value)
    if convert is from_geopandas:
        return sent_index(value)
    if convert is not from_xarray:
        return value.index if convert is from_pandas else None
    return {axis: (name, np.array(value[name])) for axis, name in spatial_dimensions(value).items()}

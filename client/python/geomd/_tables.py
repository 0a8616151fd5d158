"""Points and features from pandas, GeoPandas, Shapely and laspy, by the rules of the daemon's own readers."""

import contextlib
import copy
import csv
import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument
from ._rasters import crs_text
from ._wire import Files

Reader = Callable[[Files], Mapping[str, Any]]  # asks the daemon what a file holds

DECOYS = ["note", "note"]  # with these, a header that names no x and y is refused instead of guessed at
SHARE = 0.25  # a number that no reader takes for a colour or an index


def column_values(series: Any) -> NDArray[Any]:
    """Numbers, with NaN where there is none; or else strings, with None."""
    if series.dtype.name == "category" and series.cat.categories.dtype.kind in "biuf":
        series = series.astype("f8" if series.hasnans else series.cat.categories.dtype)
    series = series.convert_dtypes() if series.dtype == object else series
    if series.dtype.kind not in "biuf":
        return np.asarray(series.astype(str).astype(object).where(series.notna(), None))
    if isinstance(series.dtype, np.dtype):
        return np.asarray(series)
    return np.asarray(
        series.to_numpy("f8", na_value=np.nan) if series.hasnans else series.astype(series.dtype.numpy_dtype)
    )


def _columns_of(frame: Any) -> list[tuple[str, NDArray[Any]]]:
    """An index that has a name is a column too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*frame.items(), *((name, frame.index.get_level_values(name).to_series()) for name in levels)]
    return [(str(name), column_values(series)) for name, series in columns if series.dtype.name != "geometry"]


def _sample_file(columns: list[tuple[str, NDArray[Any]]]) -> Files:
    """Two rows under the same header. Wherever a column ends up, they tell its number, and how it was scaled."""
    is_text = [values.dtype == object for _, values in columns] + [False] * len(DECOYS)
    text = io.StringIO()
    table = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    table.writerow([" ".join(name.split()) for name, _ in columns] + DECOYS)
    table.writerow([f"text {number}" if words else number + SHARE for number, words in enumerate(is_text)])
    table.writerow(["text" if words else SHARE for words in is_text])
    return Files({"DataFrame.csv": text.getvalue().encode()})


def _cloud_of(columns: list[tuple[str, NDArray[Any]]], read: Reader, path: str) -> dict[str, Any]:
    """The daemon says what the columns' names mean, from a sample, and the values then travel as arrays."""
    sample: Mapping[str, Any] = {}
    with contextlib.suppress(InvalidArgument):
        sample = read(_sample_file(columns))
    if len(sample.get("points", ())) != 2:  # a header of numbers is read as a third row
        names = [name for name, _ in columns]
        raise InvalidArgument(
            f"{path}: the coordinates cannot be told among the columns {names}. Call them x, y and z, with numbers "
            "in them; for flat points, give x and y alone",
            path,
        )
    cloud = {}
    for name, rows in sample.items():
        if isinstance(rows, list):
            cloud[name] = columns[int(rows[0].split()[1])][1]
        elif not isinstance(rows, np.ndarray):
            cloud[name] = rows
        elif (numbers := np.rint(rows[0] / rows[1] * SHARE - SHARE).astype(int).ravel()).max() < len(columns):
            scales = np.ravel(rows[1] / SHARE)
            channels = [columns[n][1] if scale == 1 else columns[n][1] * scale for n, scale in zip(numbers, scales)]
            cloud[name] = np.stack(channels, 1) if rows.ndim > 1 else channels[0]
    colors = cloud.get("colors")
    if isinstance(colors, np.ndarray) and colors.dtype == "i8" and colors.size and colors.min() >= 0:
        cloud["colors"] = colors.astype(np.min_scalar_type(colors.max()))
    return cloud


def from_pandas(frame: Any, path: str, read: Reader) -> Any:
    if all(isinstance(name, int | np.integer) for name in frame.columns):  # columns without names
        cloud = {"points": frame.to_numpy()}
    else:
        cloud = _cloud_of(_columns_of(frame), read, path)
    return cloud | ({"crs": crs} if (crs := crs_text(frame.attrs.get("crs"))) else {})


def _given_shapes(shapes: Any) -> tuple[NDArray[np.bool_], bool]:
    """Which rows have a geometry, and whether those are all plain points."""
    is_given = ~(np.asarray(shapes.isna()) | np.asarray(shapes.is_empty))
    return is_given, bool((shapes.geom_type[is_given] == "Point").all())


def sent_index(frame: Any) -> Any:
    """The index of those rows of a GeoDataFrame that become a point or a feature."""
    is_given, are_points = _given_shapes(frame.geometry)
    if are_points:
        return frame.index
    has_lines = is_given & ~np.asarray(
        frame.geom_type.isin(["Point", "MultiPoint"])
    )  # beside which points are left out
    return frame.index[has_lines if has_lines.any() else is_given]


def from_geopandas(frame: Any, path: str, read: Reader) -> Any:
    """Plain points travel as arrays, with NaN for a row that has none. All else is sent as GeoJSON."""
    frame = frame.to_frame("geometry") if frame.ndim == 1 else frame
    shapes, columns, crs = frame.geometry, _columns_of(frame), crs_text(frame.crs)
    is_given, are_points = _given_shapes(shapes)
    if not are_points:
        properties = [(name, np.where(values != values, None, values).tolist()) for name, values in columns]  # type: ignore[call-overload]
        features = [
            {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {n: v[row] for n, v in properties}}
            for row, shape in enumerate(shapes)
            if is_given[row]
        ]
        return {"file": _geojson({"type": "FeatureCollection", "features": features}), "crs": crs}
    points = np.full((len(frame), 3), np.nan)
    points[is_given] = shapes[is_given].get_coordinates(include_z=True)
    cloud = _cloud_of([*zip("xyz", points.T), *columns], read, path)
    if not np.nan_to_num(points[:, 2]).any():
        cloud["points"] = points[:, :2]
    return cloud | ({"crs": crs} if crs else {})


def _geojson(content: Any) -> Files:
    return Files({"features.geojson": json.dumps(content).encode()})


def from_shapely(shape: Any, path: str) -> Any:
    return _geojson(shape.__geo_interface__)


def from_laspy(las: Any, path: str) -> Any:
    """As a LAS file in memory. laspy writes none that has COPC's index."""
    header, file = copy.deepcopy(las.header), io.BytesIO()
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "copc"]
    type(las)(header, las.points).write(file, do_compress=False)
    return Files({"points.las": file.getvalue()})

"""A whole object as another library's. Each library is imported when it is asked for."""

import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import FailedPrecondition

ATTRIBUTES = {"shape", "origin", "spacing", "axes", "object_names", "surface_names"}
GEOMETRY_ARRAYS = {"points", "vertices", "faces", "segments"}
CHANNEL_NAMES = {"normals": ("nx", "ny", "nz"), "colors": ("red", "green", "blue", "alpha")}
SAME_PLACE_CELLS = 0.02


class Exported:
    """`labels` are those of the object that its sites or zones came from, if any."""

    def __init__(self, members: Mapping[str, Any], labels: Any) -> None:
        self._members, self._labels, self.kind = members, labels, members["kind"]
        meta = members.get("meta", {})
        self.crs = members.get("crs") or ("EPSG:4326" if meta.get("lonlat") == "named" else None)
        self._periods = meta.get("periods") if self.kind != "table" else None
        self._positions = members.get("points", members.get("vertices"))
        self._rank = len(members["shape"]) if self.kind == "grid" else 1
        self._fields = {
            name: np.array(value, object) if isinstance(value, list) else value
            for name, value in members.items()
            if isinstance(value, np.ndarray | list) and self._is_field(name)
        }
        if self.kind == "weather":
            self._fields["time"] = self._fields["time"].astype("M8[s]")

    def _is_field(self, name: str) -> bool:
        if self.kind == "bundle":
            return name == "colors" or (name.startswith("point_") and name != "point_index")
        return name not in ATTRIBUTES | GEOMETRY_ARRAYS and not (self.kind == "mesh" and name.startswith("face_"))

    def _frame(self, *names: str) -> dict[str, str]:
        """Those of these attributes that it has. A field may go by the same name."""
        return {name: self._members[name] for name in names if isinstance(self._members.get(name), str)}

    def _has_periods(self, name: str) -> bool:
        channels = self._fields[name].shape[self._rank :]
        return name not in CHANNEL_NAMES and bool(self._periods) and channels == (len(self._periods or ()),)

    def _period_starts(self) -> Any:
        """In local time."""
        return import_module("pandas").DatetimeIndex(self._periods)

    def _steps(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """A grid's first cell, and a column for each of its axes. A level raster at z = 0 has two coordinates."""
        origin, spacing = np.zeros(3), np.ones(3)
        origin[: len(self._members["origin"])] = self._members["origin"]
        spacing[: len(self._members["spacing"])] = self._members["spacing"]
        steps = (np.reshape(self._members.get("axes", np.eye(3)), (3, 3)) * spacing)[:, : self._rank]
        count = 3 if origin[2] or steps[2].any() else 2
        return origin[:count], steps[:count]

    def _coordinates(self) -> dict[str, NDArray[Any]]:
        """x, y and perhaps z of every site."""
        if self.kind != "grid":
            return {} if self._positions is None else dict(zip("xyz", self._positions.T))
        cells = np.indices(self._members["shape"], sparse=True)[::-1]
        return {
            axis: first + sum(step * along for step, along in zip(row, cells))
            for axis, first, row in zip("xyz", *self._steps())
        }

    def _grid_coordinates(self) -> tuple[list[str], dict[str, Any]]:
        """The dimensions, and coordinates along each; or for a turned grid, those of every cell, as in rioxarray."""
        (origin, steps), dimensions, found = self._steps(), list("xyz"[: self._rank]), dict[str, Any]()
        if np.count_nonzero(steps) != np.count_nonzero(np.diag(steps)):
            return dimensions[::-1], {f"{axis}c": (dimensions[::-1], a) for axis, a in self._coordinates().items()}
        units = {} if self.crs else self._frame("units")
        labels = self._labels if isinstance(self._labels, dict) else {}
        for axis, size in enumerate(self._members["shape"][::-1]):
            name, values = dimensions[axis], origin[axis] + steps[axis, axis] * np.arange(size)
            given_name, given = labels.get(name, (name, np.empty(0)))
            if len(given) == size and given.dtype.kind in "iuf":
                tolerance = SAME_PLACE_CELLS * abs(steps[axis, axis]) + 4 * np.spacing(np.abs(given).max())
                if np.abs(given - values).max() <= tolerance:  # xarray aligns only equal coordinates
                    dimensions[axis], values = given_name, given
            found[dimensions[axis]] = (dimensions[axis], values, {"axis": name.upper()} | units)
        return dimensions[::-1], found | ({"z": origin[2]} if len(origin) > self._rank else {})

    def _grid_mapping(self) -> dict[str, Any]:
        mapping = {"spatial_ref": self.crs} if self.crs else {}
        if self.kind == "grid" and self._rank == 2:
            origin, steps = (array[:2] for array in self._steps())
            geotransform = np.column_stack([origin - steps.sum(1) / 2, steps])
            mapping["GeoTransform"] = " ".join(map(repr, geotransform.ravel().tolist()))
        return mapping

    def to_xarray(self) -> Any:
        if self.kind == "grid":
            dimensions, coordinates = self._grid_coordinates()
        else:
            dimensions, coordinates = ["site"], {axis: ("site", a) for axis, a in self._coordinates().items()}
        if mapping := self._grid_mapping():
            coordinates["spatial_ref"] = ((), 0, mapping)
        frame = self._frame("space", "up")
        variables = {}
        for name, array in self._fields.items():
            channels = [f"{name}_channel", f"{name}_column"][: array.ndim - self._rank]
            if self._has_periods(name):
                channels, coordinates["period"] = ["period"], self._period_starts().tz_localize(None)
            attributes = frame | (self._frame("units") if name == "values" and self._rank == 2 else {})
            encoding: dict[str, Any] = {"grid_mapping": "spatial_ref"} if mapping else {}
            encoding |= {"_FillValue": np.nan} if array.dtype.kind == "f" else {}  # which rioxarray writes as nodata
            variable = (dimensions + channels, array, attributes, encoding)
            variables[f"{name}_1" if name in (*coordinates, *dimensions) else name] = variable
        dataset = import_module("xarray").Dataset(variables, coordinates)
        return dataset.transpose(..., *dimensions) if self._rank == 2 else dataset  # rioxarray wants bands first

    def _with_index(self, frame: Any, rows: int = 1) -> Any:
        """With that of the frame that it came from, if each row of that has become `rows`, or one for each period."""
        rows = frame["period"].nunique() if self.kind == "table" and "period" in frame else rows
        if not isinstance(self._labels, import_module("pandas").Index) or len(self._labels) * rows != len(frame):
            return frame
        frame.index = self._labels.repeat(rows) if rows > 1 else self._labels
        return frame.drop(columns=[name for name in frame.index.names if name in frame])

    def to_pandas(self) -> Any:
        pandas = import_module("pandas")
        columns = {axis: array.ravel() for axis, array in self._coordinates().items()}
        periodic = [name for name in self._fields if self._has_periods(name)]
        rows = len(self._periods or ()) if periodic else 1  # for each site
        if periodic:
            starts = self._period_starts()
            columns = {axis: array.repeat(rows) for axis, array in columns.items()}
            columns["period"] = starts[np.arange(len(columns["x"])) % rows]
        for name, array in self._fields.items():
            name, channels = f"{name}_1" if name in columns else name, array.shape[self._rank :]
            if name in periodic or not channels:
                columns[name] = array.ravel() if name in periodic else array.repeat(rows)
                continue
            count = int(np.prod(channels))
            names = CHANNEL_NAMES.get(name, ())[:count]
            names = names if len(names) == count else tuple(f"{name}[{i}]" for i in range(count))
            columns |= zip(names, array.reshape(-1, count).repeat(rows, 0).T)
        frame = pandas.DataFrame(columns)
        if self.kind in ("cloud", "table"):
            frame = self._with_index(frame, rows)
        frame.attrs |= {"crs": self.crs} if self.crs else {}
        return frame

    def points_to_geopandas(self) -> Any:
        if self.kind == "weather":
            raise FailedPrecondition("weather has no geometry; use `to_pandas()`")
        geopandas, frame = import_module("geopandas"), self.to_pandas()
        coordinates = self._coordinates()
        rows = len(frame) // max(coordinates["x"].size, 1)
        points = geopandas.points_from_xy(*(array.ravel().repeat(rows) for array in coordinates.values()))
        frame = frame.drop(columns=list(coordinates), errors="ignore")
        return geopandas.GeoDataFrame(frame, geometry=points, crs=self.crs)

    def features_to_geopandas(self, geojson: bytes) -> Any:
        geopandas, features = import_module("geopandas"), json.loads(geojson)["features"]
        if not features:
            return geopandas.GeoDataFrame(geometry=[], crs=self.crs)
        return self._with_index(geopandas.GeoDataFrame.from_features(features, self.crs))

    def to_trimesh(self) -> Any:
        if self.kind not in ("mesh", "cloud", "bundle") or np.shape(self._positions)[1] != 3:
            raise FailedPrecondition(f"trimesh takes a mesh or 3D points, and this {self.kind} is neither")
        trimesh, fields = import_module("trimesh"), dict(self._fields)
        colors, metadata = fields.pop("colors", None), self._frame("units", "space", "up")
        metadata |= {"crs": self.crs} if self.crs else {}
        if colors is not None and colors.dtype == "u2":
            colors = (colors >> 8 if colors.max(initial=0) > 255 else colors).astype("u1")
        if self.kind != "mesh":
            cloud = trimesh.PointCloud(self._positions, colors, metadata)
            cloud.vertex_attributes = fields
            return cloud
        return trimesh.Trimesh(
            self._positions,
            self._members["faces"],
            vertex_normals=fields.pop("normals", None),
            vertex_colors=colors,
            vertex_attributes=fields,
            face_attributes={n.removeprefix("face_"): a for n, a in self._members.items() if n.startswith("face_")},
            metadata=metadata,
            process=False,  # which would weld vertices, and so renumber them
        )

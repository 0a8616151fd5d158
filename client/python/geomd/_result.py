"""What a call returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from . import _notebook, _saving
from ._errors import Error, FailedPrecondition
from ._exports import Exported
from ._gpu import gpu_array_of
from ._transport import Transport

# The members without which an answer is only fields on the sites of its call.
GEOMETRY = {
    "mesh": {"vertices", "faces"},
    "cloud": {"points"},
    "polyline": {"vertices", "segments"},
    "grid": {"shape"},
    "bundle": {"points", "observations"},
    "weather": {"time"},
    "table": set(),
}


@dataclass
class Sites:
    """Where a call was asked, as it was given. An answer does not carry that again."""

    source: Any
    transform: Any
    fingerprint: Callable[[Any], object]
    before: object

    def fetch(self, client: Caller) -> Result:
        if self.fingerprint({"source": self.source, "transform": self.transform}) != self.before:
            raise FailedPrecondition(
                "the array or file at which this result was computed has changed since, and no longer belongs to it. "
                "Save a result before you change its sites, pass a copy of them, or ask for it with `keep`"
            )
        if self.transform is None:
            return cast(Result, client.call("get", object=self.source))
        return cast(Result, client.call("transform", object=self.source, transform=self.transform))


@dataclass
class Origin:
    """What a result was made from."""

    sites: Sites | None = None
    files: frozenset[Path] = frozenset()
    labels: Any = None  # of sites or zones that came from pandas or xarray


class Caller(Protocol):
    """What results and jobs need of their client."""

    progress: bool
    _transport: Transport

    def call(self, method: str, /, **fields: Any) -> Any: ...


class Result:
    """An answer. Its arrays and attributes read as `result.distance` or `result["distance"]`.

    It can be given wherever an object is asked for, and shows in a notebook as a 3D view or a picture.

    Attributes
    ----------
    summary
        Each output's statistics, the method's own figures, and `warnings`.
    usage
        The device, and the time and memory that the call took.
    content
        The file, if `format` asked for one, or a picture's PNG.
    offset
        Where along the first axis this part begins; 0 for a whole result.
    """

    def __init__(self, client: Caller, answer: Mapping[str, Any], origin: Origin | None = None) -> None:
        self._client = client
        self._members: dict[str, Any] = answer.get("result", {})
        self._origin = origin or Origin()
        if self._is_whole() and self.kind != "bundle":
            self._origin = Origin(None, self._origin.files, self._origin.labels)  # which lets go of the caller's arrays
        self.summary: dict[str, Any] = answer.get("summary", {})
        self.usage: dict[str, Any] = answer.get("usage", {})
        self.content: bytes | None = answer.get("content")
        self.offset: int = answer.get("offset", 0)

    @property
    def kind(self) -> str | None:
        """`mesh`, `cloud`, `polyline`, `grid`, `bundle`, `weather` or `table`; None if the answer is no object."""
        return kind if (kind := self._members.get("kind")) in GEOMETRY else None

    @property
    def handle(self) -> str | None:
        """The name of an object that is in the daemon, after `put` or `keep`."""
        return self._members.get("handle")

    def keys(self) -> KeysView[str]:
        """The members' names. `dict(result)` has the members."""
        return self._members.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __getitem__(self, name: str) -> Any:
        return self._members[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._members:
            return self._members[name]
        hint = "`client.get(result)` fetches its arrays" if self.handle else "`outputs` chooses what is computed"
        raise AttributeError(f"this result has no `{name}`, only {list(self._members)}; {hint}")

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self._members]

    def __repr__(self) -> str:
        shown = {name: _brief(value) for name, value in self._members.items()}
        if self.content is not None:
            shown["content"] = f"{len(self.content):,} bytes"
        if shown.keys() <= {"kind"}:
            shown["summary"] = repr(self.summary)
        return f"<geomd.Result {', '.join(f'{name}={text}' for name, text in shown.items())}>"

    def _repr_png_(self) -> bytes | None:
        if self.content is not None:
            return self.content if self.content.startswith(b"\x89PNG") else None
        try:
            return self._draw().content if self.kind else None
        except (Error, OSError):  # the notebook shows the text instead
            return None

    def _repr_html_(self) -> str | None:
        if self.kind not in _notebook.VIEWED_KINDS:
            return None
        try:
            light = self._client.call("preview", object=self, size=_notebook.VIEWED_SIZE, format="safetensors")
            shown = light.content, light.summary, self._first_output(), repr(self)
            return _notebook.view_html(self._client._transport, *shown)
        except (Error, OSError):
            return None

    def save(self, path: str | os.PathLike[str], format: str | None = None, *, overwrite: bool = False) -> None:
        """Writes the object, with the geometry and fields of its sites, in the format of the path's extension.

        A folder takes a COLMAP model, and a PNG a picture unless the object is an image. `format` overrides the
        extension. An answer that is a file already is written as it is. Nothing is computed again, but the sites of a
        result that was not kept are read again from what was given as `at`, and if that has changed, it is an error.

        A file is replaced whole or not at all. One that the result was made from needs `overwrite`.
        """
        is_folder = _saving.is_folder(os.path.expanduser(path))
        place = Path(path).expanduser()
        if not overwrite:
            _saving.refuse_inputs(place, self._origin.files)
        content, sites = self.content, self._origin.sites
        if content is None:
            format = format or _saving.format_for(place, is_folder, self.kind, sites and sites.source)
            is_picture = format == "png" and not self._is_image()
            content = (self._draw() if is_picture else self._client.call("get", object=self, format=format)).content
        assert content is not None
        if is_folder and _saving.is_tar(content):
            _saving.unpack_model(content, place)
        else:
            _saving.replace_files({place: content})

    def to_xarray(self) -> Any:
        """An xarray Dataset with a variable for each field. A grid has its coordinates, and its crs for rioxarray."""
        return self._exported().to_xarray()

    def to_pandas(self) -> Any:
        """A DataFrame with the rows and columns of the CSV file. Sites or zones from a frame keep its index."""
        return self._exported().to_pandas()

    def to_geopandas(self) -> Any:
        """A GeoDataFrame: the features of lines, polygons or a table of zones, and otherwise a point for each site."""
        exported = self._exported()
        if exported.kind not in ("polyline", "table"):
            return exported.points_to_geopandas()
        return exported.features_to_geopandas(self._client.call("get", object=self, format="geojson").content)

    def to_trimesh(self) -> Any:
        """A Trimesh, or a PointCloud. The fields are its `vertex_attributes` and `face_attributes`."""
        return self._exported().to_trimesh()

    def _exported(self) -> Exported:
        given = self._as_input()
        members = dict(self._client.call("get", object=given)) if isinstance(given, str) else given
        on_gpu = {name: np.asarray(array) for name, value in members.items() if (array := gpu_array_of(value))}
        return Exported(members | on_gpu, self._origin.labels)

    def _is_whole(self) -> bool:
        return bool(self.kind and (self.handle or GEOMETRY[self.kind] <= self.keys()))

    def _as_input(self) -> str | dict[str, Any]:
        if self._is_whole():
            return self.handle or self._members
        if not self.kind:
            raise FailedPrecondition("this result is no object: it is a file, or has only a `summary`")
        if not self._origin.sites:
            raise FailedPrecondition("this result has fields but not their sites; ask for it with `keep` or `format`")
        sites = dict(self._origin.sites.fetch(self._client))
        meta = sites.get("meta", {}) | self._members.get("meta", {})
        return sites | self._members | ({"meta": meta} if meta else {})

    def _is_image(self) -> bool:
        if self.kind != "grid":
            return False
        described = self._client.call("describe", object=self).summary
        return len(described["shape"]) == 2 and described["arrays"].get("values", {}).get("dtype") in ("u8", "u16")

    def _first_output(self) -> str | None:
        """What colours it, whatever other fields its sites have."""
        outputs = (name for name, figures in self.summary.items() if isinstance(figures, dict) and "missing" in figures)
        return next(outputs, None)

    def _draw(self) -> Result:
        return cast(Result, self._client.call("picture", object=self, field=self._first_output()))


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:79]}…"

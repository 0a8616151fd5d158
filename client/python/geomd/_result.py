"""What a call returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, KeysView, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _saving
from ._errors import Error, FailedPrecondition

if TYPE_CHECKING:
    from ._client import Client

# The members without which an answer is only fields on the sites of its call.
GEOMETRY = {
    "mesh": {"vertices", "faces"},
    "cloud": {"points"},
    "polyline": {"vertices", "segments"},
    "grid": {"shape"},
    "bundle": {"points", "observations"},
    "weather": {"time"},
}


@dataclass
class Sites:
    """Where a call was asked, as it was given. An answer does not carry that again."""

    source: Any
    transform: Any

    @staticmethod
    def of(fields: Mapping[str, Any], data_fields: Iterable[str]) -> Sites | None:
        """They are `at`, or else those of the method's first object."""
        source = next((fields[name] for name in ("at", *data_fields) if name in fields), None)
        return None if source is None else Sites(source, fields.get("transform"))

    def fetch(self, client: Client) -> Result:
        if self.transform is None:
            return client.get(self.source)
        return client.transform(self.source, self.transform)


class Result:
    """An answer. Its arrays and attributes read as `result.distance` or `result["distance"]`.

    It can be given wherever an object is asked for, and shows as a picture in a notebook.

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

    def __init__(self, client: Client, answer: Mapping[str, Any], sites: Sites | None = None) -> None:
        self._client = client
        self._members: dict[str, Any] = answer.get("result", {})
        self._sites = None if self._is_whole() and self.kind != "bundle" else sites
        self.summary: dict[str, Any] = answer.get("summary", {})
        self.usage: dict[str, Any] = answer.get("usage", {})
        self.content: bytes | None = answer.get("content")
        self.offset: int = answer.get("offset", 0)

    @property
    def kind(self) -> str | None:
        """`mesh`, `cloud`, `polyline`, `grid`, `bundle` or `weather`; None if the answer is no object."""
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

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Writes the object, with the geometry and fields of its sites, in the format of the path's extension.

        A folder takes a COLMAP model, and a PNG a picture unless the object is an image. `format` overrides the
        extension. An answer that is a file already is written as it is. Nothing is computed again, but the sites of a
        result that was not kept are read again from what was given as `at`, which must not have changed.
        """
        is_folder = _saving.is_folder(os.fspath(path))
        place = Path(path).expanduser()
        content = self.content
        if content is None:
            format = format or _saving.format_for(place, is_folder, self.kind, self._sites and self._sites.source)
            is_picture = format == "png" and not self._is_image()
            content = (self._draw() if is_picture else self._client.get(self, format=format)).content
        assert content is not None
        if is_folder and _saving.is_tar(content):
            _saving.unpack_model(content, place)
        else:
            _saving.write_file(content, place)

    def _is_whole(self) -> bool:
        return bool(self.kind and (self.handle or GEOMETRY[self.kind] <= self.keys()))

    def _as_input(self) -> str | dict[str, Any]:
        if self._is_whole():
            return self.handle or self._members
        if not self.kind:
            raise FailedPrecondition("this result is no object: it is a file, or has only a `summary`")
        if not self._sites:
            raise FailedPrecondition("this result has fields but not their sites; ask for it with `keep` or `format`")
        return {**self._sites.fetch(self._client), **self._members}

    def _is_image(self) -> bool:
        if self.kind != "grid":
            return False
        described = self._client.describe(self).summary
        return len(described["shape"]) == 2 and described["arrays"].get("values", {}).get("dtype") in ("u8", "u16")

    def _draw(self) -> Result:
        """Coloured by this call's first output, whatever other fields its sites have."""
        outputs = (name for name, figures in self.summary.items() if isinstance(figures, dict) and "missing" in figures)
        return self._client.picture(self, field=next(outputs, None))


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:79]}…"

"""The types in the methods' signatures."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, cast, overload

from numpy.typing import ArrayLike

from ._result import Result

if TYPE_CHECKING:
    from ._jobs import Job
    from ._parts import Parts


class HasVertices(Protocol):
    """trimesh's and Open3D's meshes."""

    @property
    def vertices(self) -> Any: ...


class HasPoints(Protocol):
    """The objects of PyVista and laspy, and Open3D's clouds."""

    @property
    def points(self) -> Any: ...


class HasBounds(Protocol):
    """A rasterio dataset, a Shapely geometry or a trimesh scene."""

    @property
    def bounds(self) -> Any: ...


ArrayInput = ArrayLike | str | os.PathLike[str] | Result
OneObject = ArrayInput | Mapping[str, Any] | HasVertices | HasPoints | HasBounds
ObjectInput = OneObject | Sequence[OneObject]
Labels = Sequence[int | str] | ArrayLike

Fields = ParamSpec("Fields")


class ComputeMethod(Protocol[Fields]):
    @overload
    def __call__(self, *given: Any, background: Literal[True], **fields: Any) -> Job: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *given: Any, parts: int | Mapping[str, int], **fields: Any) -> Parts: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *given: Fields.args, **fields: Fields.kwargs) -> Result: ...


def computes(method: Callable[Concatenate[Any, Fields], Any]) -> ComputeMethod[Fields]:
    """Tells type checkers that `background` returns a Job, `parts` Parts, and any other call a Result."""
    return cast("ComputeMethod[Fields]", method)

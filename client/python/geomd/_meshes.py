"""Meshes, clouds, lines and volumes from trimesh, Open3D and PyVista."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument
from ._rasters import length_unit, placed

VTK_NAMES = {"Normals": "normals", "RGB": "colors", "RGBA": "colors"}
TAKEN_NAMES = {"points", "vertices", "faces", "segments", "kind", "handle", "shape", "origin", "spacing", "axes"}
TAKEN_NAMES |= {"crs", "meta", "space"}


def _geometry(positions: Any, faces: Any = (), segments: Any = ()) -> dict[str, Any]:
    if len(faces):
        return {"vertices": np.asarray(positions), "faces": np.asarray(faces)}
    if len(segments):
        return {"vertices": np.asarray(positions), "segments": np.asarray(segments)}
    return {"points": np.asarray(positions)}


def _fields(arrays: Mapping[str, Any], count: int, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Those with an entry for each site or face, under names that a message can hold."""
    names = {prefix + str(name).replace(".", "_"): np.asarray(array) for name, array in arrays.items()}
    fitting = {name: array for name, array in names.items() if count and array.shape[:1] == (count,)}
    return {f"{name}_1" if name in TAKEN_NAMES else name: array for name, array in fitting.items()}


def _trimesh_frame(given: Any) -> dict[str, str]:
    """What it says of its coordinates. A part of a glTF file keeps a mark of that, also through copies and joins."""
    parts = [given, *getattr(given, "geometry", {}).values()]
    notes = {name: value for part in reversed(parts) for name, value in part.metadata.items()}
    file_types = (part.source.file_type for part in parts if hasattr(part, "source"))
    is_gltf = "from_gltf_primitive" in notes or any(file_type in ("glb", "gltf") for file_type in file_types)
    frame = {"up": "y" if is_gltf else None} | {name: notes[name] for name in ("crs", "up", "space") if name in notes}
    return {name: value for name, value in (frame | {"units": length_unit(given.units)}).items() if value}


def _joined_scene(scene: Any, path: str) -> Any:
    """Its meshes, or else its clouds, each in its place."""
    parts = [part for part in scene.dump() if hasattr(part, "visual") and len(part.vertices)]
    if not parts:
        raise InvalidArgument(f"{path}: this scene holds no mesh and no points", path)
    meshes = [part for part in parts if hasattr(part, "faces")]
    if meshes:
        return import_module("trimesh").util.concatenate(meshes)
    colors = np.vstack([part.colors for part in parts]) if all(np.ndim(part.colors) == 2 for part in parts) else None
    return type(parts[0])(np.vstack([part.vertices for part in parts]), colors)


def from_trimesh(given: Any, path: str) -> Any:
    shape = _joined_scene(given, path) if hasattr(given, "graph") else given
    members = _geometry(shape.vertices, getattr(shape, "faces", ()))
    members |= _fields(getattr(shape, "vertex_attributes", {}), len(shape.vertices))
    members |= _fields(getattr(shape, "face_attributes", {}), len(members.get("faces", ())), "face_")
    if shape.visual.kind == "vertex" and len(shape.visual.vertex_colors):
        members["colors"] = shape.visual.vertex_colors
    return members | _trimesh_frame(given)


def _bytes_of_colors(colors: NDArray[Any]) -> NDArray[Any]:
    """Open3D's are from 0 to 1."""
    return np.rint(np.clip(colors, 0, 1) * 255).astype("u1") if colors.dtype.kind == "f" else colors


def from_open3d(shape: Any, path: str) -> Any:
    if hasattr(shape, "to_legacy"):  # open3d.t.geometry

        def tensors(name: str) -> dict[str, Any]:
            found = {key: tensor.cpu().numpy() for key, tensor in getattr(shape, name, {}).items()}
            return {key: array[:, 0] if array.shape[1:] == (1,) else array for key, array in found.items()}

        fields = tensors("vertex") | tensors("point")
        positions = fields.pop("positions", np.empty((0, 3)))
        members = _geometry(positions, tensors("triangle").get("indices", ()), tensors("line").get("indices", ()))
    else:
        prefix = "vertex_" if hasattr(shape, "vertices") else ""
        positions = shape.vertices if prefix else shape.points
        members = _geometry(positions, getattr(shape, "triangles", ()), getattr(shape, "lines", ()))
        names = () if hasattr(shape, "lines") else ("normals", "colors")
        fields = {name: getattr(shape, prefix + name) for name in names}
    members |= _fields(fields, len(positions))
    return members | ({"colors": _bytes_of_colors(members["colors"])} if "colors" in members else {})


def _vtk_fields(data: Any, count: int, prefix: str = "") -> dict[str, NDArray[Any]]:
    names = VTK_NAMES | {data.active_normals_name: "normals"}
    return _fields({names.get(name, name): data[name] for name in data if not name.startswith("vtk")}, count, prefix)


def from_pyvista(data: Any, path: str) -> Any:
    """All its points, in their order, with the triangles of its surface."""
    data = data.combine() if hasattr(data, "n_blocks") else data
    is_surface = hasattr(data, "faces")
    surface = data if is_surface else data.extract_surface(pass_pointid=True, algorithm=None) if data.n_cells else None
    if surface is None:
        return _geometry(data.points) | _vtk_fields(data.point_data, data.n_points)
    surface = (
        surface
        if surface.is_all_triangles or not surface.n_cells
        else surface.triangulate(pass_verts=True, pass_lines=True)
    )
    numbers = np.arange(data.n_points) if is_surface else np.asarray(surface["vtkOriginalPointIds"])
    faces, segments = surface.faces.reshape(-1, 4)[:, 1:], surface.lines.reshape(-1, 3)[:, 1:]
    members = _geometry(data.points, numbers[faces], numbers[segments]) | _vtk_fields(data.point_data, data.n_points)
    of_cells = _vtk_fields(surface.cell_data, surface.n_cells, "face_") if len(faces) else {}
    return members | {name: array[-len(faces) :] for name, array in of_cells.items()}  # faces are the last cells


def from_pyvista_image(image: Any, path: str) -> Any:
    """The values at its points, or those of its cells if they are the active ones or the only ones."""
    of_cells = bool(image.cell_data) and (not image.point_data or image.active_scalars_info.association.name == "CELL")
    counts = np.array(image.dimensions)
    size = np.maximum(counts - of_cells, 1)
    steps = np.asarray(image.direction_matrix) * image.spacing
    origin = image.origin + steps @ (np.array(image.extent[::2]) + 0.5 * of_cells * (counts > 1))
    shape = size[::-1].tolist()[int(size[2] == 1) :]
    data = image.cell_data if of_cells else image.point_data
    names = {data.active_scalars_name or next(iter(data), ""): "values"}
    fields = _fields({names.get(name, name): data[name] for name in data}, int(size.prod()))
    grid = {name: array.reshape(*shape, *array.shape[1:]) for name, array in fields.items()}
    return grid | {"kind": "grid", "shape": shape} | placed(origin, steps)

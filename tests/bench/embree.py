"""Embree as a peer, through peers/embree.c."""

import contextlib
import ctypes

import numpy as np
from support.places import BUILD


def _counted(array):
    return array.ctypes, ctypes.c_int64(len(array))


def _rows(array, dtype="f4"):
    return _counted(np.ascontiguousarray(array, dtype))


class Scene:
    def __init__(self, library, mesh):
        library.scene_new.restype = ctypes.c_void_p
        self.library = library
        self.pointer = ctypes.c_void_p(library.scene_new(*_rows(mesh["vertices"]), *_rows(mesh["faces"], "u4")))

    def distances(self, points):
        found = np.empty(len(points), "f4")
        self.library.scene_distances(self.pointer, *_rows(points), found.ctypes)
        return found

    def open_rays(self, origins, directions):
        """For each origin, how many of the directions meet nothing."""
        counts = np.empty(len(origins), "i4")
        self.library.scene_open_rays(self.pointer, *_rows(origins), *_rows(directions), counts.ctypes)
        return counts


@contextlib.contextmanager
def scene_of(mesh):
    """Gives None where Embree is not installed."""
    try:
        library = ctypes.CDLL(str(BUILD / "lib" / "libembree_peer.so"))
    except OSError:
        yield None
        return
    scene = Scene(library, mesh)
    try:
        yield scene
    finally:
        library.scene_free(scene.pointer)

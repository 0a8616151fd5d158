"""Work that outgrows one GPU, on Dask. Each worker calls a daemon of its own. Install it as `pygeomd[dask]`."""

from ._grids import map_grid
from ._sites import map_sites

__all__ = ["map_grid", "map_sites"]

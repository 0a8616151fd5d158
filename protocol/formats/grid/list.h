/* Formats of rasters, images and volumes, and of the weather over them. */
#pragma once

#define GRID_FORMATS(X) X(geotiff) X(esri_ascii) X(png) X(nrrd) X(nifti) X(mrc) X(colmap_map) X(epw)

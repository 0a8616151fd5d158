/* Formats of rasters, images and volumes. */
#pragma once

#define GRID_FORMATS(X) X(geotiff) X(esri_ascii) X(png) X(nrrd) X(nifti) X(mrc) X(colmap_map)

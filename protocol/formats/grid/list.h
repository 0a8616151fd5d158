/* Formats of rasters, images and volumes, and of the weather over them. */
#pragma once

#define GRID_FORMATS(X)

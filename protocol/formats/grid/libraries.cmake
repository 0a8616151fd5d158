# The libraries behind the formats of rasters, images and volumes.

# The libraries behind the formats of meshes, clouds and polylines.

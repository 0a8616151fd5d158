# libgeomd and geom.

# The libraries behind the formats of rasters, images and volumes.
pkg_check_modules(RASTER REQUIRED IMPORTED_TARGET GLOBAL libtiff-4>=4.5 proj>=7 libpng)
find_package(BZip2 REQUIRED)
find_path(GEOTIFF_INCLUDE_DIR geotiff.h PATH_SUFFIXES geotiff libgeotiff REQUIRED)
find_library(GEOTIFF_LIBRARY geotiff REQUIRED)

target_include_directories(geomd_formats SYSTEM PRIVATE ${GEOTIFF_INCLUDE_DIR})
target_link_libraries(geomd_formats PRIVATE PkgConfig::RASTER ${GEOTIFF_LIBRARY} BZip2::BZip2)

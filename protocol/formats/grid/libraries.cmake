# The libraries behind the formats of rasters, images and volumes.
pkg_check_modules(TIFF REQUIRED libtiff-4)
if(TIFF_VERSION VERSION_LESS 4.5)
    message(FATAL_ERROR "The daemon needs libtiff 4.5 or later, as in Debian 12 and Ubuntu 24.04, and this is ${TIFF_VERSION}. "
                        "Name a newer one's prefix in CMAKE_PREFIX_PATH, or build only the client with -DGEOMD_DAEMON=OFF.")
endif()
pkg_check_modules(RASTER REQUIRED IMPORTED_TARGET GLOBAL libtiff-4 proj>=7 libpng libisal libzstd Lerc>=3)
find_package(BZip2 REQUIRED)
find_path(GEOTIFF_INCLUDE_DIR geotiff.h PATH_SUFFIXES geotiff libgeotiff REQUIRED)
find_library(GEOTIFF_LIBRARY geotiff REQUIRED)

target_include_directories(geomd_formats SYSTEM PRIVATE ${GEOTIFF_INCLUDE_DIR})
target_link_libraries(geomd_formats PRIVATE PkgConfig::RASTER ${GEOTIFF_LIBRARY} BZip2::BZip2)

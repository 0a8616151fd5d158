# The libraries behind the formats of meshes, clouds and polylines.
pkg_check_modules(LZF REQUIRED IMPORTED_TARGET GLOBAL liblzf)
target_link_libraries(geomd_formats PRIVATE PkgConfig::LZF)

find_path(LASZIP_INCLUDE_DIR laszip/laszip_api.h)
find_library(LASZIP_LIBRARY laszip)
if(LASZIP_INCLUDE_DIR AND LASZIP_LIBRARY)
    target_compile_definitions(geomd_formats PRIVATE GEOMD_LASZIP)
    target_include_directories(geomd_formats SYSTEM PRIVATE ${LASZIP_INCLUDE_DIR})
    target_link_libraries(geomd_formats PRIVATE ${LASZIP_LIBRARY})
else()
    message(STATUS "LASzip was not found: LAZ files will be refused")
endif()

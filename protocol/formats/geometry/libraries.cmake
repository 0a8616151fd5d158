# The libraries behind the formats of meshes, clouds and polylines.
pkg_check_modules(LZF REQUIRED IMPORTED_TARGET GLOBAL liblzf)
target_link_libraries(geomd_formats PRIVATE PkgConfig::LZF)

include(${PROJECT_SOURCE_DIR}/cmake/laszip.cmake)
add_executable(geomd_laz ${CMAKE_CURRENT_LIST_DIR}/laz_helper.cc)
geomd_expose(geomd_laz PRIVATE protocol)
target_link_libraries(geomd_laz PRIVATE laszip)
target_link_options(geomd_laz PRIVATE LINKER:--gc-sections -static-libstdc++) # one library fewer to load at each start
set_target_properties(geomd_laz PROPERTIES OUTPUT_NAME geomd-laz RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/geomd)
add_dependencies(geomd_formats geomd_laz)

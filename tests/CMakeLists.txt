pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE geomd_kernels geomd_formats PkgConfig::CHECK)

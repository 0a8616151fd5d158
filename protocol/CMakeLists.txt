pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

file(GLOB sources CONFIGURE_DEPENDS *.c methods/*.c)
add_library(geomd_protocol STATIC ${sources})
geomd_expose(geomd_protocol PUBLIC protocol)
target_link_libraries(geomd_protocol PUBLIC geomd_common PkgConfig::JANSSON)

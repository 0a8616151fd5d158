find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(geomd_formats STATIC ${sources})
target_link_libraries(geomd_formats PUBLIC geomd_protocol PRIVATE ZLIB::ZLIB)
target_compile_options(geomd_formats PRIVATE ${GEOMD_EXACT_ROUNDING})

include(geometry/libraries.cmake)
include(grid/libraries.cmake)

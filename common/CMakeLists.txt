file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(geomd_common STATIC ${sources})
geomd_expose(geomd_common PUBLIC common)
target_link_libraries(geomd_common PUBLIC Threads::Threads m)

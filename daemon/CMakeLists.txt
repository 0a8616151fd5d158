pkg_check_modules(DAEMON_LIBRARIES REQUIRED IMPORTED_TARGET libmicrohttpd libuv gnutls libsystemd)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
include(${PROJECT_SOURCE_DIR}/cmake/embed_console.cmake)
add_executable(geomd ${sources} ${console_source})
geomd_expose(geomd PRIVATE daemon)
set_property(SOURCE resources.c PROPERTY COMPILE_DEFINITIONS $<$<BOOL:${GEOMD_AVX2}>:GEOMD_AVX2>)
target_link_libraries(geomd PRIVATE geomd_kernels geomd_formats PkgConfig::DAEMON_LIBRARIES)

# Pictures are lettered by stb_truetype, in a font that is built into the program.
find_file(GEOMD_FONT DejaVuSans.ttf PATHS /usr/share/fonts ${CMAKE_PREFIX_PATH}
          PATH_SUFFIXES truetype/dejavu dejavu-sans-fonts dejavu TTF fonts REQUIRED)
set_property(SOURCE methods/picture/font.c PROPERTY COMPILE_DEFINITIONS GEOMD_FONT="${GEOMD_FONT}")

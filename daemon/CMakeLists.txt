pkg_check_modules(DAEMON_LIBRARIES REQUIRED IMPORTED_TARGET libmicrohttpd libuv gnutls)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(geomd ${sources})
geomd_expose(geomd PRIVATE daemon)
target_link_libraries(geomd PRIVATE geomd_kernels geomd_formats PkgConfig::DAEMON_LIBRARIES)

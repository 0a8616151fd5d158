find_package(ZLIB REQUIRED)
pkg_check_modules(CONTAINERS REQUIRED IMPORTED_TARGET GLOBAL libisal libarchive sqlite3 expat)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(geomd_formats STATIC ${sources})
target_link_libraries(geomd_formats PUBLIC geomd_protocol PRIVATE ZLIB::ZLIB PkgConfig::CONTAINERS)
target_compile_options(geomd_formats PRIVATE ${GEOMD_EXACT_ROUNDING})

# libgomp shows false races under ThreadSanitizer, and a fuzzer's runs must repeat.
if(NOT GEOMD_SANITIZE MATCHES "thread|fuzzer")
    find_package(OpenMP COMPONENTS C)
endif()
set_source_files_properties(parallel.c PROPERTIES COMPILE_OPTIONS $<IF:$<BOOL:${OpenMP_C_FOUND}>,${OpenMP_C_FLAGS},-Wno-unknown-pragmas>)
target_link_libraries(geomd_formats PRIVATE ${OpenMP_C_LIBRARIES})

include(geometry/libraries.cmake)
include(grid/libraries.cmake)

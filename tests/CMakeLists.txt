pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE geomd_kernels geomd_formats PkgConfig::CHECK)

# The benchmark runs Embree beside the CPU backend where it is installed.
find_library(EMBREE_LIBRARY embree3)
find_path(EMBREE_HEADERS embree3/rtcore.h)
if(EMBREE_LIBRARY AND EMBREE_HEADERS)
    add_library(embree_peer MODULE bench/peers/embree.c)
    set_target_properties(embree_peer PROPERTIES C_VISIBILITY_PRESET default)
    target_include_directories(embree_peer SYSTEM PRIVATE ${EMBREE_HEADERS})
    target_link_libraries(embree_peer PRIVATE geomd_kernels ${EMBREE_LIBRARY} m)
    target_compile_options(embree_peer PRIVATE $<$<BOOL:${GEOMD_AVX2}>:-march=x86-64-v3>)
endif()

add_executable(load_client bench/load_client.c)
target_link_libraries(load_client PRIVATE geomd_client geomd_common)

add_executable(example_distance ../examples/distance.c)
target_link_libraries(example_distance PRIVATE geomd_client)

add_executable(other_structs compatibility/other_structs.c)
target_link_libraries(other_structs PRIVATE geomd_client)

include(bench/peers/ceres.cmake)

add_subdirectory(fuzz)

# Its fibres switch stacks in x86-64 assembly, which sanitizers cannot follow.
if(GEOMD_FAULTS AND NOT GEOMD_SANITIZE AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_subdirectory(emulator)
endif()
